"""What is kept of a run once its records are written: enough for summaries and reports. All of it is masked."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from pytest_klaus.errors import Place
from pytest_klaus.records import JsonObject, Status, StepRecord, worst

UNFINISHED = "the flow did not finish"


@dataclass(frozen=True, slots=True)
class Evidence:
    """Why a step did not pass, fit for a CI log: credential headers are hidden as well as secrets."""

    record: StepRecord
    step_place: Place
    assertion_places: list[Place]


@dataclass(slots=True)
class StepOutcome:
    name: str
    status: Status
    duration_ms: float
    line: int
    headline: str = ""
    text: str = ""
    # The other fields of its record, kept only for the JSON of `klaus run`.
    record: JsonObject | None = None
    skipped_by_condition: bool = False

    @property
    def went_wrong(self) -> bool:
        return self.status in ("failed", "error")


@dataclass(slots=True)
class FlowOutcome:
    """`problem` is what went wrong outside the steps: a fixture, a needed flow, a protected environment."""

    key: str
    name: str
    file: str
    status: Status
    iteration: int | None = None
    duration_ms: float = 0
    steps: list[StepOutcome] = field(default_factory=list)
    problem: str = ""
    expected_to_fail: bool = False

    @classmethod
    def from_dict(cls, fields: dict[str, Any]) -> "FlowOutcome":
        flow = cls(**fields)
        flow.steps = [StepOutcome(**step) for step in fields["steps"]]
        return flow

    @property
    def is_pending(self) -> bool:
        return self.problem == UNFINISHED

    @property
    def title(self) -> str:
        return self.name if self.iteration is None else f"{self.name} #{self.iteration}"

    @property
    def went_wrong(self) -> bool:
        return self.status in ("failed", "error")

    @property
    def verdict(self) -> Status:
        """The status as it counts for the run."""
        return "skipped" if self.expected_to_fail else self.status


@dataclass(slots=True)
class RunOutcome:
    run_id: str
    started_at: str
    duration_ms: float
    flows: list[FlowOutcome]

    @property
    def status(self) -> Status:
        return worst({flow.verdict for flow in self.flows})


def step_counts(flows: Iterable[FlowOutcome]) -> Counter[Status]:
    return Counter(step.status for flow in flows for step in flow.steps)
