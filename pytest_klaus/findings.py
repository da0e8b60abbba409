"""What queries find in history, for the command line and the UI to show."""

from collections import Counter
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal, NamedTuple

from pytest_klaus.records import Git, Status, StepRecord, worst


@dataclass(slots=True)
class RunSummary:
    run_id: str
    started_at: datetime
    ended_at: datetime
    counts: Counter[Status] = field(default_factory=Counter)
    # Each flow's name, file and data row.
    flows: set[tuple[str, str | None, int | None]] = field(default_factory=set)
    environments: set[str] = field(default_factory=set)
    git: Git | None = None

    @property
    def status(self) -> Status:
        return worst(set(self.counts))

    @property
    def duration_ms(self) -> float:
        return round((self.ended_at - self.started_at).total_seconds() * 1000, 2)

    @property
    def flow_names(self) -> set[str]:
        return {name for name, _, _ in self.flows}

    @property
    def env(self) -> str:
        return ", ".join(sorted(self.environments))


class Difference(NamedTuple):
    path: str
    kind: Literal["changed", "type", "added", "removed"]
    before: Any
    after: Any
    is_noise: bool = False


class StepComparison(NamedTuple):
    flow: str
    step: str
    iteration: int | None
    state: Literal["same", "different", "added", "removed"]
    differences: list[Difference]
    hidden: int = 0
    # Whether values changed before the step had passed often enough for noise to be told from news.
    is_learning: bool = False
    error: str = ""


class LastPass(NamedTuple):
    """A step's last passing execution, and how a later response differs from it."""

    record: StepRecord
    started_at: datetime
    differences: list[Difference]
    hidden: int


class Sample(NamedTuple):
    started_at: datetime
    status: Status
    duration_ms: float
    run_id: str


@dataclass(slots=True)
class StepStats:
    flow: str
    step: str
    env: str | None
    counts: dict[Status, int]
    retried: int
    p50_ms: float | None
    p95_ms: float | None
    flaky: bool
    slower: bool
    # The latest executions, oldest first.
    trend: list[Sample]


class Exposure(NamedTuple):
    """A place where history holds a credential in the clear."""

    flow: str
    step: str
    place: str
    kind: str
    # The header or the variable that a setting must name to mask it.
    header: str = ""
    variable: str = ""

    @property
    def setting(self) -> str:
        if self.header:
            return f"mask.headers: [{self.header}]"
        return f"secrets: [{self.variable}]" if self.variable else "auth.basic, in place of user:password@"
