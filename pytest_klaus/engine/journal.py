"""Checks, records and emits the steps of one execution, those of its inner flows included."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from datetime import UTC, datetime

from msgspec.structs import replace

from pytest_klaus.base.errors import Place
from pytest_klaus.engine.attempt import Attempt
from pytest_klaus.engine.execution import Evidence, FlowCheck, StepResult
from pytest_klaus.engine.interrupts import CtrlC
from pytest_klaus.engine.recording import Recorder
from pytest_klaus.masking.detector import Find
from pytest_klaus.masking.replacing import mask_text
from pytest_klaus.masking.secrets import Secrets
from pytest_klaus.model.identity import StepId
from pytest_klaus.model.records import StepRecord, timestamp

# A loop that goes on after each failure would otherwise keep every response.
_FAILURES_WITH_EXCHANGE = 50

Held = list[tuple[StepRecord, StepResult]]


class Journal:
    def __init__(
        self,
        recorder: Recorder,
        checks: Sequence[FlowCheck],
        announce: Callable[[StepId], None],
        emit: Callable[[StepRecord], None],
        ctrl_c: CtrlC,
    ) -> None:
        self.recorder = recorder
        # Takes each step as it begins.
        self.announce = announce
        self.results: list[StepResult] = []
        # What was raised into the flow from outside: Ctrl-C, or a test timeout.
        self.interruption: BaseException | None = None
        # Why no further step may run, not even for cleanup.
        self.abandoned: str | None = None
        self._checks = checks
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

    def cleaning_up(self) -> AbstractContextManager[None]:
        """A first Ctrl-C is noted, and takes effect after the block."""
        return nullcontext() if self.interruption else self._ctrl_c.diverted(self.interrupt)

    def check_attempt(self, attempt: Attempt) -> None:
        for check in self._checks:
            attempt.results += check.after_attempt(attempt, self.recorder)

    def add(self, attempt: Attempt) -> None:
        try:
            with self._ctrl_c.deferred():
                self.release([self._entry(attempt)])
        except BaseException as error:
            self.interrupt(error)
        if attempt.status == "error":
            _let_clock_pass(attempt.started_at)

    @property
    def position(self) -> int:
        return len(self.results if self._held is None else self._held)

    def check_loop(self, last: Attempt, start: int) -> bool:
        """Checks the loop that began at position `start`. A failure adds a line. True if the flow is to halt."""
        if self.interruption or not self._checks:
            return False
        results = self.results[start:] if self._held is None else [result for _, result in self._held[start:]]
        try:
            failures = [failure for check in self._checks for failure in check.after_loop(last, results)]
        except KeyboardInterrupt as error:
            self.interrupt(error)
            return False
        for attempt in failures:
            self.add(attempt)
        return not all(attempt.only_broke_a_contract for attempt in failures)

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

    def _entry(self, attempt: Attempt) -> tuple[StepRecord, StepResult]:
        record, shown, finds = self.recorder.record(attempt)
        return record, StepResult(
            attempt.id,
            attempt.callers[0].place.line if attempt.callers else attempt.step.line("name"),
            record.status,
            attempt.cause,
            attempt.started_at,
            record.duration_ms,
            record if record.status == "skipped" else None,
            self._evidence(attempt, shown, finds) if shown else None,
            attempt.notes,
        )

    def _evidence(self, attempt: Attempt, record: StepRecord, finds: list[Find]) -> Evidence:
        self._failures += 1
        if self._failures > _FAILURES_WITH_EXCHANGE and record.loop:
            record = replace(record, request=None, response=None, events=None)
        found = Secrets.of_words(find.text for find in finds if find.may_recur and len(find.text) > 2)

        def shown(place: Place) -> Place:
            return place._replace(source=mask_text(self.recorder.masker.text(place.source), found))

        places = [
            shown((failed.owner or attempt.step).place(failed.key)) for failed in attempt.results if not failed.ok
        ]
        return Evidence(record, shown(attempt.step.place("name")), places, tuple(c.place for c in attempt.callers))


def _let_clock_pass(moment: datetime) -> None:
    """Waits for the next millisecond. Errors go to a file of their own, so only `startedAt` orders them among steps."""
    while timestamp(datetime.now(UTC)) == timestamp(moment):
        time.sleep(0.0005)
