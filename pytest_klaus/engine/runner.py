"""Runs the steps of one flow in order: conditions, retries, skipping and cleanup."""

import time
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

from pytest_klaus.engine.attempt import Attempt
from pytest_klaus.engine.context import Context
from pytest_klaus.engine.execution import StepResult
from pytest_klaus.engine.interrupts import CtrlC, Stops
from pytest_klaus.engine.recording import Recorder
from pytest_klaus.flow.cases import Case
from pytest_klaus.flow.model import Step
from pytest_klaus.identity import step_id
from pytest_klaus.language.condition import parse_condition
from pytest_klaus.records import Status, StepRecord, timestamp
from pytest_klaus.transport.deadline import Stopped
from pytest_klaus.values import as_text

# Takes each masked record as its step ends.
Emit = Callable[[Case, StepRecord], None]

_CONDITION_IS_FALSE = "the condition is false"


class Runner:
    def __init__(self, context: Context, recorder: Recorder, emit: Emit, stops: Stops) -> None:
        self.results: list[StepResult] = []
        # Those of its own steps, without what needed flows lent it.
        self.captures: dict[str, Any] = {}
        # What was raised into the flow from outside: Ctrl-C, or a test timeout. Its caller raises it again.
        self.interruption: BaseException | None = None
        self._context = context
        self._recorder = recorder
        self._emit = emit
        self._stops = stops
        self._statuses: dict[str, Status] = {}
        self._halted: str | None = None
        self._abandoned = False

    def skip_all(self, reason: str) -> None:
        self._halted, self._abandoned = reason, True

    def run(self) -> None:
        with CtrlC() as ctrl_c:
            for step in self._context.case.flow.steps:
                self._run_step(step, ctrl_c)

    def _run_step(self, step: Step, ctrl_c: CtrlC) -> None:
        attempt = self._attempt(step)
        status = self._statuses[step.name] = attempt.status
        self._context.scope.captures.update(attempt.captures)
        self.captures.update(attempt.captures)
        if status in ("failed", "error") and not step.continue_on_error and self._halted is None:
            self._halted = f'step "{step.name}" {"failed" if status == "failed" else "ended in an error"}'
        try:
            with ctrl_c.deferred():
                self._record(attempt)
        except BaseException as error:
            self._interrupt(error)
        if status == "error":
            _let_clock_pass(attempt.started_at)

    def _record(self, attempt: Attempt) -> None:
        record, evidence = self._recorder.record(attempt)
        self._emit(self._context.case, record)
        self.results.append(
            StepResult(
                step_id(record),
                attempt.step.line("name"),
                record.status,
                attempt.started_at,
                record.duration_ms,
                skipped=record if record.status == "skipped" else None,
                evidence=evidence,
                skipped_by_condition=(attempt.skip_reason or "").startswith(_CONDITION_IS_FALSE),
            )
        )

    def _attempt(self, step: Step) -> Attempt:
        """The step's last attempt."""
        attempt = Attempt(step, self._context)
        stop = self._stops.cleanup if step.always else self._stops.steps
        try:
            if not self._should_run(attempt):
                return attempt
            if self.interruption and not step.always:
                raise Stopped
            stop.check()
            attempt.run(stop)
            while (
                step.retry
                and attempt.number <= step.retry.count
                and attempt.status != "passed"
                and not attempt.is_final
            ):
                stop.sleep(step.retry.interval_ms / 1000)
                attempt = Attempt(step, self._context, attempt.number + 1)
                attempt.run(stop)
        except Stopped:
            attempt.error = "interrupted: the run was stopped"
            self._halted = self._halted or "the run was stopped"
        except Exception as error:
            attempt.error = f"unexpected {type(error).__name__}: {error}"
        except BaseException as error:
            attempt.error = f"interrupted: {str(error) or 'Ctrl-C'}"
            self._halted = self._halted or "the run was interrupted"
            self._interrupt(error)
        return attempt

    def _interrupt(self, error: BaseException) -> None:
        """The first interruption leaves the cleanup to run; a second does not."""
        if self.interruption:
            self.skip_all("the run was interrupted again")
        # The frames of its traceback hold real values, which --full-trace and --showlocals would print.
        error.__traceback__ = error.__context__ = error.__cause__ = None
        self.interruption = error

    def _should_run(self, attempt: Attempt) -> bool:
        """If not, `attempt` is given the reason."""
        step, scope, flow = attempt.step, self._context.scope, self._context.case.flow
        condition = parse_condition(step.condition) if step.condition else None
        if self._halted and (self._abandoned or not step.always):
            attempt.skip_reason = self._halted
            return False
        if step.always:
            used = {part for name in flow.step_variables[step.name] for part in (name, name.partition(".")[0])}
            used |= {condition.capture} if condition and condition.capture else set()
            never_bound = sorted(name for name in used & flow.captured - step.capture.keys() if not scope.has(name))
            if never_bound:
                attempt.skip_reason = f'"{never_bound[0]}" was never captured'
                return False
        if condition is None:
            return True
        if condition.capture is not None and condition.capture not in scope.captures:
            attempt.error = f'the condition needs "{condition.capture}", which was never captured'
            return False
        value = self._statuses[condition.step] if condition.step else scope.captures[condition.capture or ""]
        if (as_text(value) == condition.literal) == condition.negated:
            attempt.skip_reason = f"{_CONDITION_IS_FALSE}: {step.condition}"
        return attempt.skip_reason is None


def _let_clock_pass(moment: datetime) -> None:
    """An error goes to another file than the steps after it, so only its time can keep it in order among them."""
    while timestamp(datetime.now(UTC)) == timestamp(moment):
        time.sleep(0.0005)
