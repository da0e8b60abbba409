"""What the engine returns for a flow. Apart from `captures`, all of it is masked."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import TYPE_CHECKING, Any, NamedTuple

from msgspec.structs import replace

from pytest_klaus.base.errors import Place
from pytest_klaus.flow.cases import Case
from pytest_klaus.model.identity import StepId, without_loop_numbers
from pytest_klaus.model.outcomes import SnapshotUse
from pytest_klaus.model.records import JsonObject, Status, StepRecord
from pytest_klaus.model.run_records import Drift

if TYPE_CHECKING:
    from pytest_klaus.features.drift.shapes import AnswerShape


class Evidence(NamedTuple):
    """Why a step went wrong, fit for a CI log: credential headers are hidden as well as secrets."""

    record: StepRecord
    step_place: Place
    assertion_places: list[Place]


@dataclass(slots=True)
class Shaped:
    """The shape of a passing step's answer, and what comparing it gave."""

    shape: "AnswerShape"
    shape_hash: str
    request_hash: str
    drift: Sequence[Drift] = ()
    is_uncompared: bool = False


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
    shaped: Shaped | None = None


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
    row: JsonObject | None = None
    warnings: list[str] = field(default_factory=list)
    captures: dict[str, Any] = field(default_factory=dict)

    @property
    def went_wrong(self) -> bool:
        return self.status in ("failed", "error")

    @property
    def drift(self) -> list[Drift]:
        """A change that several iterations of a loop show is listed once."""
        found: dict[tuple[object, ...], Drift] = {}
        for drift in (drift for step in self.steps if step.shaped for drift in step.shaped.drift):
            name = without_loop_numbers(drift.step)
            key = name, drift.path, drift.kind, drift.before, drift.after
            found[key] = replace(drift, step=name, loop=None) if key in found else drift
        return list(found.values())

    @property
    def uncompared(self) -> int:
        return sum(step.shaped.is_uncompared for step in self.steps if step.shaped)


@dataclass(repr=False)
class Executions:
    """A flow's execution, after those of the flows that it needs. Other tests may have been given the same ones."""

    needed: list[Execution]
    own: Execution
    # What was raised into a flow from outside: Ctrl-C, or a test timeout. The caller raises it again.
    interruption: BaseException | None = None
