"""Runs the steps of one flow in order: conditions, loops, retries, background steps and cleanup."""

from collections.abc import Awaitable, Callable, Mapping
from contextlib import nullcontext
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from pytest_klaus.base.errors import StepError
from pytest_klaus.engine import skipping
from pytest_klaus.engine.attempt import Attempt
from pytest_klaus.engine.background import Background
from pytest_klaus.engine.context import Context
from pytest_klaus.engine.interrupts import Stops
from pytest_klaus.engine.journal import Caller, Held, Journal, name_and_loop
from pytest_klaus.engine.loops import Iterations, evaluate, reads_own_names
from pytest_klaus.engine.steps import action_for
from pytest_klaus.engine.steps.base import Action
from pytest_klaus.engine.steps.flow import FlowAction, InnerOutcome
from pytest_klaus.engine.variables.generated import OF_A_FLOW, Generated
from pytest_klaus.engine.variables.settings import with_numbers
from pytest_klaus.flow.loader import Flow
from pytest_klaus.flow.model import Step, cleanup_start
from pytest_klaus.model.records import Status, worst
from pytest_klaus.transport.deadline import Stop, Stopped

if TYPE_CHECKING:
    from pytest_klaus.engine.replay_protocol import Playback
    from pytest_klaus.features.openapi.check import FlowChecks
    from pytest_klaus.features.snapshots.check import SnapshotChecks


class Dependencies(NamedTuple):
    """What a flow's steps take from outside its variables."""

    # For each inner flow, the captures of the flows that it needs.
    needed_captures: Mapping[Flow, dict[str, Any]]
    fixtures: Mapping[str, Any]
    # Runs a coroutine.
    wait: Callable[[Awaitable[Any], Stop], Any]
    snapshots: Callable[[], "SnapshotChecks"]
    # Runs the lifespan of the app that the flow is for, since a `call` may need what that sets up.
    start_app: Callable[[Stop], None] | None = None
    playback: "Playback | None" = None
    openapi: "FlowChecks | None" = None


class Runner:
    def __init__(
        self,
        flow: Flow,
        context: Context,
        journal: Journal,
        stops: Stops,
        dependencies: Dependencies,
    ) -> None:
        # What its own steps captured, without the captures of the flows that it needs.
        self.captures: dict[str, Any] = {}
        self._flow = flow
        self._context = context
        self._scope = context.scope
        self._journal = journal
        self._stops = stops
        self._dependencies = dependencies
        self._playback = dependencies.playback
        # What the flow's `vars` have generated, until the line of its first step takes it.
        self._unrecorded: list[tuple[str, Any]] = []
        self._callers: tuple[Caller, ...] = ()
        self._outer: Runner | None = None
        self._capturable = flow.captured
        # Whether an `always` step called it.
        self._is_cleanup = False
        self._statuses: dict[str, Status] = {}
        self._listening: dict[str, Background] = {}
        self._halted: str | None = None
        self._cut_short: str | None = None
        self._was_stopped = False

    def set_variables(self) -> None:
        """Evaluates the flow's `vars`. Raises StepError."""
        for name, written in self._flow.written.vars.items():
            if not self._scope.is_given(name):
                self._scope.defaults[name] = evaluate(name, written, self._scope, OF_A_FLOW)
        if not self._callers:
            self._unrecorded = [pair for pair in self._scope.generated.values if pair[0].startswith(OF_A_FLOW)]

    def run(self, until: str | None = None) -> None:
        """After the step named `until`, only cleanup runs."""
        cleanup = cleanup_start(self._flow.steps)
        for index, step in enumerate(self._flow.steps):
            if self._listening and step.always and (self._halted or index >= cleanup):
                self._wait_for([name for name, other in self._listening.items() if not other.attempt.step.always])
            if step.wait and (step.always or not self._halted):
                self._wait_for(step.awaited)
            self._run_step(step)
            if step.name == until:
                self._cut_short = f'the flow was to run until "{until}"'
        self._wait_for(list(self._listening))

    def _run_step(self, step: Step) -> None:
        iterations, statuses = Iterations(step), set[Status]()
        self._was_stopped = False
        start = self._journal.position
        while not iterations.is_over and (attempt := self._next_iteration(step, iterations)):
            statuses.add(status := self._end(attempt))
            may_go_on = step.continue_on_error or step.always or status in ("passed", "skipped")
            if not may_go_on or self._was_stopped or self._journal.abandoned or self._is_interrupted(step):
                break
        if step.is_loop and self._journal.end_loop(step, self._callers, start):
            statuses.add(self._ended_as(step, "failed"))
        self._statuses[step.name] = worst(statuses)

    def _end(self, attempt: Attempt) -> Status:
        if self._dependencies.openapi:
            try:
                self._dependencies.openapi.check(attempt, self._stop_of(attempt.step))
            except BaseException as error:
                self._note(error, attempt)
        # A step that a replay could not check is recorded as skipped, but the flow goes on as if it had passed.
        before_settling = attempt.status if self._playback else None
        if self._playback:
            self._playback.settle(attempt)
        self._bind(attempt.captures)
        for name, items in attempt.collected.items():
            self.captures[name] += items
        for background in self._all_listening():
            background.learn_secrets()
        self._journal.add(attempt, self._callers)
        return self._ended_as(attempt.step, before_settling or attempt.status)

    def _all_listening(self) -> list[Background]:
        """Its own background steps, and those of the flows that called it."""
        return [*self._listening.values(), *(self._outer._all_listening() if self._outer else ())]

    def _ended_as(self, step: Step, status: Status) -> Status:
        if status in ("failed", "error") and not step.continue_on_error and self._halted is None:
            self._halted = f'step "{step.name}" {"failed" if status == "failed" else "ended in an error"}'
        return status

    def _bind(self, captures: Mapping[str, Any]) -> None:
        self._scope.captures.update(captures)
        self.captures.update(captures)

    def _next_iteration(self, step: Step, iterations: Iterations) -> Attempt | None:
        """Runs one iteration, and returns its last attempt.

        None if the loop is over or the step is in the background.
        """
        self._scope.generated = self._generated_for(step, iterations)
        attempts = [Attempt(step, self._context)]
        try:
            if (context := self._enter_iteration(attempts[0], iterations)) is None:
                return attempts[0] if attempts[0].skip_reason else None
            if step.background:
                return self._open(attempts[0], context)
            self._try(attempts, context)
        except BaseException as error:
            self._note(error, attempts[-1])
        return attempts[-1]

    def _generated_for(self, step: Step, iterations: Iterations) -> Generated:
        if self._playback:
            generated = self._playback.begin_iteration(
                step, *name_and_loop(step.name, iterations.next_number, self._callers)
            )
        else:
            generated = Generated()
        if self._unrecorded:
            generated.values, self._unrecorded = self._unrecorded, []
        return generated

    def _enter_iteration(self, attempt: Attempt, iterations: Iterations) -> Context | None:
        """The iteration's context, or None if nothing is to run. A skip that history must show is set on `attempt`."""
        step = attempt.step
        is_per_iteration = step.has_expression_as_condition and reads_own_names(step.condition or "", step)
        if not iterations.has_begun:
            iterations.has_begun = iterations.is_over = True
            self._skip_if_due(attempt, by_condition=not is_per_iteration)
            if attempt.skip_reason:
                return None
            self._bind(iterations.begin(self._scope))
            iterations.is_over = False
        try:
            scope = iterations.next(self._scope)
        finally:
            attempt.loop = iterations.number
        if scope is None:
            attempt.loop, iterations.is_over = None, True
            if iterations.number == 1:
                attempt.skip(iterations.why_none)
            return None
        if is_per_iteration and (reason := skipping.false_condition(step, scope, self._statuses)):
            attempt.skip(reason)
            return None
        if self._is_interrupted(step):
            raise Stopped
        self._stop_of(step).check()
        attempt.step = with_numbers(step, scope)
        return self._context if scope is self._scope else self._context.with_scope(scope)

    def _skip_if_due(self, attempt: Attempt, *, by_condition: bool) -> None:
        step = attempt.step
        reason = self._journal.abandoned or (None if step.always else self._halted)
        if step.always and not reason:
            reason = skipping.never_captured(step, self._flow, self._capturable, self._scope)
        if reason:
            attempt.skip(reason, is_by_choice=False)
        elif self._cut_short and not step.always:
            attempt.skip(self._cut_short)
        elif by_condition and (reason := skipping.false_condition(step, self._scope, self._statuses)):
            attempt.skip(reason)

    def _try(self, attempts: list[Attempt], context: Context) -> None:
        """Runs the step with its retries.

        `attempts` holds the latest attempt, so the caller has it even after a raise.
        """
        step = attempts[0].step
        stop, held = self._stop_of(step), Held()
        generated, before_attempts = attempts[0].generated, len(attempts[0].generated.values)
        try:
            while True:
                attempt = attempts[0]
                if step.flow is None:
                    attempt.run(self._action(step, context), stop)
                    self._check_snapshot(attempt)
                else:
                    held.clear()
                    with self._journal.holding(held) if step.retry else nullcontext():
                        make = self._playback.action if self._playback else FlowAction
                        attempt.run(make(step, context, partial(self._run_inner, attempt, context)), stop)
                is_over = attempt.is_final or self._playback or attempt.status == "passed" or self._is_interrupted(step)
                if step.retry is None or attempt.number > step.retry.count or is_over or self._journal.abandoned:
                    return
                stop.sleep(step.retry.interval_ms / 1000)
                del generated.values[before_attempts:]
                attempts[0] = Attempt(step, context, attempt.loop, attempt.number + 1)
        finally:
            self._journal.release(held)

    def _action(self, step: Step, context: Context) -> Action:
        if self._playback:
            return self._playback.action(step, context)
        if step.call is None:
            action = action_for(step, context)
            return self._dependencies.openapi.watched(action) if self._dependencies.openapi else action
        from pytest_klaus.engine.steps.call import CallAction

        if self._dependencies.start_app:
            self._dependencies.start_app(self._stop_of(step))
        return CallAction(step, context, self._dependencies.fixtures.get(step.call), self._dependencies.wait)

    def _check_snapshot(self, attempt: Attempt) -> None:
        """Unlike other checks it works on masked values, since those are what the file holds."""
        checks = attempt.step.checks
        if checks and checks.snapshot and attempt.error is None and attempt.action.was_answered:
            record = self._journal.for_a_repository(attempt, self._callers)
            results, attempt.snapshot = self._dependencies.snapshots().check(
                checks, record, self._context.case.flow.path, self._scope.masker
            )
            attempt.results += results

    def _run_inner(self, attempt: Attempt, context: Context, given: dict[str, Any]) -> InnerOutcome:
        step = attempt.step
        flow = self._flow.inner[step.name]
        scope = context.scope.for_inner_flow(given, flow.captured)
        scope.captures.update(self._dependencies.needed_captures[flow])
        inner = Runner(
            flow, context.for_inner_flow(flow.written.http, scope), self._journal, self._stops, self._dependencies
        )
        inner._callers = (*self._callers, Caller(step.name, attempt.loop, step.place("name")))
        inner._outer = self
        inner._capturable |= self._capturable
        inner._is_cleanup = self._is_cleanup or step.always
        inner.set_variables()
        inner.run()
        self._was_stopped |= inner._was_stopped
        status = worst(set(inner._statuses.values()))
        first = next(name for name, found in inner._statuses.items() if found == status)
        return InnerOutcome(status, first, inner.captures)

    def _open(self, attempt: Attempt, context: Context) -> Attempt | None:
        """Opens a background stream. Returns the attempt if the stream ended before it was open, and else None."""
        # It gets its own scope, so that values that it generates during later steps are recorded on its own line.
        attempt.prepare(self._action(attempt.step, context.with_scope(context.scope.with_variables({}))))
        background = Background(attempt, self._stop_of(attempt.step))
        if background.wait_until_open():
            self._listening[attempt.step.name] = background
            return None
        attempt.conclude(background.results)
        self._check_snapshot(attempt)
        return attempt

    def _wait_for(self, names: list[str]) -> None:
        for background in filter(None, (self._listening.pop(name, None) for name in names)):
            attempt = background.attempt
            if self._journal.abandoned or self._is_interrupted(attempt.step):
                background.stop()
            try:
                attempt.conclude(background.results)
                self._check_snapshot(attempt)
            except BaseException as error:
                self._note(error, attempt)
            self._statuses[attempt.step.name] = self._end(attempt)

    def _note(self, error: BaseException, attempt: Attempt) -> None:
        if isinstance(error, StepError):
            attempt.error, attempt.traceback = str(error), error.traceback
        elif isinstance(error, Stopped):
            attempt.error, self._was_stopped = "interrupted: the run was stopped", True
            self._halted = self._halted or "the run was stopped"
        elif isinstance(error, Exception):
            attempt.error = f"unexpected {type(error).__name__}: {error}"
        else:
            attempt.error = f"interrupted: {str(error) or 'Ctrl-C'}"
            self._halted = self._halted or "the run was interrupted"
            self._journal.interrupt(error)

    def _is_interrupted(self, step: Step) -> bool:
        return self._journal.interruption is not None and not (step.always or self._is_cleanup)

    def _stop_of(self, step: Step) -> Stop:
        return self._stops.cleanup if step.always or self._is_cleanup else self._stops.steps
