"""What the engine returns for a flow, and how a feature checks one. Apart from `captures`, all of it is masked."""

import threading
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple

from pytest_klaus.base.errors import Place
from pytest_klaus.engine.attempt import Attempt
from pytest_klaus.engine.checks.results import Result
from pytest_klaus.engine.recording import Check, Recorder
from pytest_klaus.flow.cases import Case
from pytest_klaus.model.identity import StepId
from pytest_klaus.model.outcomes import FlowOutcome
from pytest_klaus.model.records import Cause, JsonObject, Status, StepRecord


class Evidence(NamedTuple):
    """Why a step went wrong, fit for a CI log."""

    record: StepRecord
    step_place: Place
    assertion_places: list[Place]
    # For a step of an inner flow: the steps that called it, outermost first.
    callers: tuple[Place, ...]


class StepResult(NamedTuple):
    id: StepId
    line: int
    status: Status
    cause: Cause | None
    started_at: datetime
    duration_ms: float
    # The record of a step that passed has been emitted, and is not kept.
    skipped: StepRecord | None
    evidence: Evidence | None
    notes: dict[type, Any]


class FlowCheck(Check):
    """A check of one execution of a flow, which may also take part in its retries, its loops and its outcome."""

    def after_attempt(self, attempt: Attempt, recorder: Recorder) -> Iterable[Result]:
        """Unlike one of `after_step`, a failure from here has the step tried again. May raise StepError."""
        return ()

    def after_loop(self, last: Attempt, results: Sequence[StepResult]) -> Iterable[Attempt]:
        """Gives a failed attempt, to be recorded after the loop, for each failure of its iterations as a whole."""
        return ()

    def after_flow(self, results: Sequence[StepResult], outcome: FlowOutcome) -> None:
        """May add to the outcome, which goes to the run log and the reporter."""

    def advice(self, record: StepRecord, noisy_paths: Iterable[str]) -> list[str]:
        """Lines for the end of a step's failure text."""
        return []


@dataclass(eq=False, repr=False)
class Execution:
    case: Case
    param: str | None
    started_at: datetime
    status: Status
    duration_ms: float = 0
    steps: list[StepResult] = field(default_factory=list)
    checks: Sequence[FlowCheck] = ()
    # What went wrong outside the steps.
    problem: str | None = None
    was_interrupted: bool = False
    # Whether it went wrong only by drift or OpenAPI, so that the flows that need it can still run.
    is_usable: bool = False
    # Why the steps did not run.
    reason: str | None = None
    row: JsonObject | None = None
    warnings: list[str] = field(default_factory=list)
    captures: dict[str, Any] = field(default_factory=dict)

    @property
    def went_wrong(self) -> bool:
        return self.status in ("failed", "error")


@dataclass(repr=False)
class Executions:
    """A flow's execution, after those of the flows that it needs. Other tests may have been given the same ones."""

    needed: list[Execution]
    own: Execution
    # What was raised into a flow from outside: Ctrl-C, or a test timeout. The caller raises it again.
    interruption: BaseException | None = None


class Prerequisites:
    """The flows that others need. One execution serves all the tests for which it would read the same values."""

    def __init__(self) -> None:
        self._executions: dict[Case, dict[Hashable, Execution]] = {}
        self._locks: dict[tuple[Case, Hashable], threading.Lock] = {}

    def __contains__(self, case: Case) -> bool:
        return case in self._executions

    def add(self, case: Case) -> None:
        self._executions.setdefault(case, {})

    def shared(self, case: Case, inputs: Hashable, execute: Callable[[], Execution]) -> Execution:
        with self._locks.setdefault((case, inputs), threading.Lock()):
            executions = self._executions[case]
            if (execution := executions.get(inputs)) is None:
                execution = executions[inputs] = execute()
            return execution

    def forget_failures(self, case: Case) -> None:
        executions = self._executions.get(case, {})
        for inputs, execution in list(executions.items()):
            if execution.went_wrong:
                del executions[inputs]
