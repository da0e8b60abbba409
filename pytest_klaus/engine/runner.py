"""Runs the steps of one flow in order: conditions, loops, retries, background steps and cleanup."""

from collections.abc import Callable, Mapping
from contextlib import nullcontext
from functools import partial
from typing import Any

from pytest_klaus.base.errors import StepError
from pytest_klaus.engine.attempt import Attempt, Caller, step_id_in
from pytest_klaus.engine.background import Background
from pytest_klaus.engine.checks.results import Result
from pytest_klaus.engine.context import Context
from pytest_klaus.engine.interrupts import Stops
from pytest_klaus.engine.journal import Held, Journal
from pytest_klaus.engine.loops import (
    Iterations,
    evaluate,
    false_condition,
    never_captured,
    reads_own_names,
    why_no_iteration,
)
from pytest_klaus.engine.responder import FlowResponder
from pytest_klaus.engine.steps import action_for
from pytest_klaus.engine.steps.flow import FlowAction, InnerOutcome
from pytest_klaus.engine.variables.generated import OF_A_FLOW
from pytest_klaus.engine.variables.settings import with_numbers
from pytest_klaus.flow.loader import Flow
from pytest_klaus.flow.model import Step, cleanup_start
from pytest_klaus.model.records import Status, worst
from pytest_klaus.transport.deadline import Stop, Stopped


class Runner:
    def __init__(
        self,
        flow: Flow,
        context: Context,
        journal: Journal,
        stops: Stops,
        responder: FlowResponder,
        needed_captures: Mapping[Flow, dict[str, Any]],
    ) -> None:
        """`needed_captures` has, for each inner flow, the captures of the flows that it needs."""
        # What its own steps captured, without the captures of the flows that it needs.
        self.captures: dict[str, Any] = {}
        self._flow = flow
        self._context = context
        self._scope = context.scope
        self._journal = journal
        self._stops = stops
        self._responder = responder
        self._needed_captures = needed_captures
        # What the flow's `vars` have generated or read from fixtures; recorded with its first step.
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
        self._has_unchecked_steps = False

    @property
    def has_gone_wrong(self) -> bool:
        """Whether a step has, by more than drift or OpenAPI."""
        return worst(set(self._statuses.values())) in ("failed", "error")

    def set_variables(self) -> None:
        """Evaluates the flow's `vars`. Raises StepError."""
        for name, written in self._flow.written.vars.items():
            if not self._scope.is_given(name):
                self._scope.defaults[name] = evaluate(name, written, self._scope, OF_A_FLOW)
        if not self._callers:
            self._unrecorded = self._scope.generated.values

    def run(self, until: str | None = None) -> None:
        """After the step named `until`, only cleanup runs."""
        cleanup = cleanup_start(self._flow.steps)
        for index, step in enumerate(self._flow.steps):
            if self._listening and step.always and (self._halted or index >= cleanup):
                self._wait_for([name for name, other in self._listening.items() if not other.attempt.step.always])
            with self._journal.cleaning_up() if step.always and not self._is_cleanup else nullcontext():
                if step.wait and (step.always or not self._halted):
                    self._wait_for(step.awaited)
                self._run_step(step)
            if self._journal.interruption and not self._is_cleanup:
                self._halted = self._halted or "the run was interrupted"
            if step.name == until:
                self._cut_short = f'the flow was to run until "{until}"'
        self._wait_for(list(self._listening))

    def _run_step(self, step: Step) -> None:
        iterations, statuses = Iterations(step), set[Status]()
        self._was_stopped = False
        start, last = self._journal.position, None
        while not iterations.is_over and (attempt := self._next_iteration(step, iterations)):
            statuses.add(status := self._end(last := attempt))
            may_go_on = step.continue_on_error or step.always or status in ("passed", "skipped")
            if not may_go_on or self._was_stopped or self._journal.abandoned or self._is_interrupted(step):
                break
        if step.is_loop and last and self._journal.check_loop(last, start):
            statuses.add(self._ended_as(step, "failed"))
        self._statuses[step.name] = worst(statuses)

    def _end(self, attempt: Attempt) -> Status:
        try:
            self._journal.recorder.check(attempt)
        except BaseException as error:
            self._note(error, attempt)
        if (reason := attempt.responder.settle(attempt) or attempt.why_unchecked) and attempt.status == "passed":
            attempt.skip(reason, "unchecked")
            self._has_unchecked_steps = True
        self._bind(attempt.captures)
        for name, items in attempt.collected.items():
            self.captures[name] += items
        for background in self._all_listening():
            background.learn_secrets()
        self._journal.add(attempt)
        goes_on = attempt.cause == "unchecked" or attempt.only_broke_a_contract
        return self._ended_as(attempt.step, "passed" if goes_on else attempt.status)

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
        step_id = step_id_in(self._context.flow_id, self._callers, step.name, iterations.next_number)
        responder = self._responder.for_step(step, step_id)
        self._scope.answer_with(responder)
        responder.generated.values, self._unrecorded = self._unrecorded, []
        attempts = [Attempt(step, self._context, responder, self._stop_of(step), self._callers)]
        try:
            if (context := self._enter_iteration(attempts[0], iterations)) is None:
                return attempts[0] if attempts[0].skip_reason else None
            self._journal.announce(attempts[0].id)
            if step.background:
                return self._open(attempts[0], context)
            self._try(attempts, context)
        except BaseException as error:
            self._note(error, attempts[-1])
        return attempts[-1]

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
            attempt.set_loop(iterations.number)
        if scope is None:
            attempt.set_loop(None)
            iterations.is_over = True
            if iterations.number == 1:
                attempt.skip(why_no_iteration(step), "condition" if step.loop_condition else "flow")
            return None
        if is_per_iteration and (reason := false_condition(step, scope, self._statuses)):
            attempt.skip(reason, "condition")
            return None
        if self._is_interrupted(step):
            raise Stopped
        attempt.stop.check()
        attempt.step = with_numbers(step, scope)
        return self._context if scope is self._scope else self._context.with_scope(scope)

    def _skip_if_due(self, attempt: Attempt, *, by_condition: bool) -> None:
        step = attempt.step
        reason = self._journal.abandoned or (None if step.always else self._halted)
        if step.always and not reason:
            reason = never_captured(step, self._flow, self._capturable, self._scope)
        if reason:
            attempt.skip(reason, "earlier")
        elif self._cut_short and not step.always:
            attempt.skip(self._cut_short, "flow")
        elif by_condition and (reason := false_condition(step, self._scope, self._statuses)):
            attempt.skip(reason, "condition")

    def _try(self, attempts: list[Attempt], context: Context) -> None:
        """Runs the step with its retries. `attempts` holds the latest, so the caller has it even after a raise."""
        step, held, generated = attempts[0].step, Held(), attempts[0].responder.generated
        before_attempts = len(generated.values)
        try:
            while True:
                attempt = attempts[0]
                held.clear()
                with self._journal.holding(held) if step.flow and step.retry else nullcontext():
                    inner = step.flow and FlowAction(step, context, partial(self._run_inner, attempt, context))
                    attempt.prepare(inner or action_for(step, context))
                    self._conclude(attempt, partial(attempt.answer, attempt.stop))
                is_over = attempt.is_final or attempt.status == "passed" or self._is_interrupted(step)
                if step.retry is None or attempt.number > step.retry.count or is_over or self._journal.abandoned:
                    return
                attempt.stop.sleep(step.retry.interval_ms / 1000)
                del generated.values[before_attempts:]
                attempts[0] = attempt.next()
        finally:
            self._journal.release(held)

    def _conclude(self, attempt: Attempt, answer: Callable[[], list[Result]]) -> None:
        attempt.conclude(answer)
        self._journal.check_attempt(attempt)

    def _run_inner(self, attempt: Attempt, context: Context, given: dict[str, Any]) -> InnerOutcome:
        step = attempt.step
        flow = self._flow.inner[step.name]
        scope = context.scope.for_inner_flow(given, flow.captured)
        scope.captures.update(self._needed_captures[flow])
        context = context.for_inner_flow(flow.written.http, scope)
        inner = Runner(flow, context, self._journal, self._stops, self._responder, self._needed_captures)
        inner._callers = (*self._callers, Caller(step.name, attempt.loop, step.place("name")))
        inner._outer = self
        inner._capturable |= self._capturable
        inner._is_cleanup = self._is_cleanup or step.always
        inner.set_variables()
        inner.run()
        self._was_stopped |= inner._was_stopped
        if inner._has_unchecked_steps:
            attempt.why_unchecked = f"not checked in full: see the steps of {step.flow}"
        status = worst(set(inner._statuses.values()))
        first = next(name for name, found in inner._statuses.items() if found == status)
        return InnerOutcome(status, first, inner.captures)

    def _open(self, attempt: Attempt, context: Context) -> Attempt | None:
        """Opens a background stream. Returns the attempt if the stream ended before it was open, and else None."""
        # It gets its own scope, so that values that it generates during later steps are recorded on its own line.
        attempt.prepare(action_for(attempt.step, context.with_scope(context.scope.with_variables({}))))
        background = Background(attempt)
        if background.wait_until_open():
            self._listening[attempt.step.name] = background
            return None
        self._conclude(attempt, background.results)
        return attempt

    def _wait_for(self, names: list[str]) -> None:
        for background in filter(None, (self._listening.pop(name, None) for name in names)):
            attempt = background.attempt
            if self._journal.abandoned or self._is_interrupted(attempt.step):
                background.stop()
            try:
                self._conclude(attempt, background.results)
            except BaseException as error:
                self._note(error, attempt)
            self._statuses[attempt.step.name] = self._end(attempt)

    def _note(self, error: BaseException, attempt: Attempt) -> None:
        if isinstance(error, StepError):
            attempt.fail(str(error), "flow", error.traceback)
        elif isinstance(error, Stopped):
            attempt.fail("interrupted: the run was stopped", "interruption")
            self._was_stopped = True
            self._halted = self._halted or "the run was stopped"
        elif isinstance(error, Exception):
            attempt.fail(f"unexpected {type(error).__name__}: {error}", "exchange")
        else:
            attempt.fail(f"interrupted: {str(error) or 'Ctrl-C'}", "interruption")
            self._halted = self._halted or "the run was interrupted"
            self._journal.interrupt(error)

    def _is_interrupted(self, step: Step) -> bool:
        return self._journal.interruption is not None and not (step.always or self._is_cleanup)

    def _stop_of(self, step: Step) -> Stop:
        return self._stops.cleanup if step.always or self._is_cleanup else self._stops.steps
