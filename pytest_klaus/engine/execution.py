"""What the engine returns for a flow. Apart from `captures`, all of it is masked."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple

from pytest_klaus.errors import Place
from pytest_klaus.flow.cases import Case
from pytest_klaus.identity import StepId
from pytest_klaus.outcomes import SnapshotUse
from pytest_klaus.records import Status, StepRecord


class Evidence(NamedTuple):
    """Why a step went wrong, fit for a CI log: credential headers are hidden as well as secrets."""

    record: StepRecord
    step_place: Place
    assertion_places: list[Place]


class StepResult(NamedTuple):
    id: StepId
    line: int
    status: Status
    started_at: datetime
    duration_ms: float
    # The record of a step that passed has been emitted, and is not kept.
    skipped: StepRecord | None = None
    evidence: Evidence | None = None
    skipped_by_condition: bool = False
    snapshot: SnapshotUse | None = None
    # For a step of an inner flow that went wrong: the steps that called it, outermost first.
    callers: tuple[Place, ...] = ()


@dataclass(eq=False, repr=False)
class Execution:
    case: Case
    param: str | None
    started_at: datetime
    status: Status
    duration_ms: float = 0
    steps: list[StepResult] = field(default_factory=list)
    # What went wrong outside the steps.
    problem: str | None = None
    # Why the steps did not run.
    reason: str | None = None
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
