"""Records and emits the steps of one execution, those of its inner flows included."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import TYPE_CHECKING, NamedTuple

from msgspec.structs import replace

from pytest_klaus.base.errors import Place
from pytest_klaus.engine.attempt import Attempt
from pytest_klaus.engine.execution import Shaped, StepResult
from pytest_klaus.engine.interrupts import CtrlC
from pytest_klaus.engine.recording import Recorder
from pytest_klaus.flow.model import Step
from pytest_klaus.model.identity import step_id
from pytest_klaus.model.records import StepRecord, timestamp

if TYPE_CHECKING:
    from pytest_klaus.features.drift.check import DriftChecks

# A loop that goes on after each failure would otherwise keep every response.
_FAILURES_WITH_EXCHANGE = 50

Held = list[tuple[StepRecord, StepResult]]


class Caller(NamedTuple):
    """A `flow` step whose inner steps are running."""

    name: str
    loop: int | None
    place: Place


class Journal:
    def __init__(self, recorder: Recorder, emit: Callable[[StepRecord], None], ctrl_c: CtrlC) -> None:
        self.results: list[StepResult] = []
        # What was raised into the flow from outside: Ctrl-C, or a test timeout.
        self.interruption: BaseException | None = None
        # Why no further step may run, not even for cleanup.
        self.abandoned: str | None = None
        self.drift: DriftChecks | None = None
        self._recorder = recorder
        self._emit = emit
        self._ctrl_c = ctrl_c
        self._held: Held | None = None
        self._failures = 0

    def interrupt(self, error: BaseException) -> None:
        """The first interruption leaves the cleanup to run; a second does not."""
        if self.interruption:
            self.abandoned = "the run was interrupted again"
        # The frames of its traceback hold real values, which --full-trace and --showlocals would print.
        error.__traceback__ = error.__context__ = error.__cause__ = None
        self.interruption = error

    def add(self, attempt: Attempt, callers: tuple[Caller, ...]) -> None:
        try:
            with self._ctrl_c.deferred():
                self.release([self._entry(attempt, callers)])
        except BaseException as error:
            self.interrupt(error)
        if attempt.status == "error":
            _let_clock_pass(attempt.started_at)

    @property
    def position(self) -> int:
        return len(self.results if self._held is None else self._held)

    def end_loop(self, step: Step, callers: tuple[Caller, ...], start: int) -> bool:
        """Checks the loop that began at position `start` for drift. If that fails, it adds a line and returns True."""
        if self.drift is None or self.interruption:
            return False
        results = self.results[start:] if self._held is None else [result for _, result in self._held[start:]]
        try:
            failures = list(self.drift.check_loop(step, [caller.name for caller in callers], results))
        except KeyboardInterrupt as error:
            self.interrupt(error)
            return False
        for attempt in failures:
            self.add(attempt, ())
        return bool(failures)

    def for_a_repository(self, attempt: Attempt, callers: tuple[Caller, ...]) -> StepRecord:
        return self._recorder.for_a_repository(attempt, *_name_and_loop(attempt, callers))

    @contextmanager
    def holding(self, held: Held) -> Iterator[None]:
        """Holds steps back from history: of a retried `flow` step, only the last attempt's inner steps are recorded."""
        outer, self._held = self._held, held
        try:
            yield
        finally:
            self._held = outer

    def release(self, entries: Held) -> None:
        if self._held is not None:
            self._held += entries
            return
        for record, result in entries:
            self._emit(record)
            self.results.append(result)

    def _entry(self, attempt: Attempt, callers: tuple[Caller, ...]) -> tuple[StepRecord, StepResult]:
        shaped: Shaped | None = None

        def check_drift(whole: StepRecord) -> None:
            nonlocal shaped
            if self.drift:
                shaped = self.drift.check(whole, attempt, [caller.name for caller in callers])

        record, evidence = self._recorder.record(attempt, *_name_and_loop(attempt, callers), check_drift)
        if self.drift and shaped:
            self.drift.stamp(record, shaped)
        if evidence:
            self._failures += 1
            if self._failures > _FAILURES_WITH_EXCHANGE and record.loop:
                evidence = evidence._replace(record=replace(evidence.record, request=None, response=None, events=None))
        return record, StepResult(
            step_id(record),
            callers[0].place.line if callers else attempt.step.line("name"),
            record.status,
            attempt.started_at,
            record.duration_ms,
            skipped=record if record.status == "skipped" else None,
            evidence=evidence,
            skipped_by_condition=attempt.is_by_choice,
            snapshot=attempt.snapshot,
            callers=tuple(caller.place for caller in callers) if evidence else (),
            shaped=shaped,
        )


def _name_and_loop(attempt: Attempt, callers: tuple[Caller, ...]) -> tuple[str, int | None]:
    return name_and_loop(attempt.step.name, attempt.loop, callers)


def name_and_loop(step: str, own_loop: int | None, callers: tuple[Caller, ...]) -> tuple[str, int | None]:
    """A line has one `loop` number, the innermost. Those of the loops around it go into its step name."""
    if not callers:
        return step, own_loop
    levels = [*((caller.name, caller.loop) for caller in callers), (step, own_loop)]
    innermost = max((index for index, (_, loop) in enumerate(levels) if loop), default=0)
    names = (
        f"{name} (pass {loop})" if loop and index < innermost else name for index, (name, loop) in enumerate(levels)
    )
    return " / ".join(names), levels[innermost][1]


def _let_clock_pass(moment: datetime) -> None:
    """Waits for the next millisecond. Errors go to a file of their own, so only `startedAt` orders them among steps."""
    while timestamp(datetime.now(UTC)) == timestamp(moment):
        time.sleep(0.0005)
