"""The results that a run keeps in memory for its summary and reports. All of them are masked."""

from datetime import UTC, datetime
from typing import NamedTuple

from msgspec import Struct

from pytest_klaus.model.records import VERSION, Cause, JsonObject, Status
from pytest_klaus.model.run_records import FlowRecord, PartEnd, PartStart, RunProblem
from pytest_klaus.model.runs import Part, Run


class StepOutcome(Struct):
    name: str
    status: Status
    duration_ms: float
    line: int
    headline: str = ""
    text: str = ""
    # The other fields of its record, kept only for the JSON of `klaus run`.
    details: JsonObject | None = None
    cause: Cause | None = None
    # If it went wrong: the file and line of its first failed assertion, or else its own.
    place: tuple[str, int] | None = None

    @property
    def went_wrong(self) -> bool:
        return self.status in ("failed", "error")


class FlowOutcome(Struct):
    record: FlowRecord
    steps: list[StepOutcome] = []
    # The index of its test in pytest's collection order.
    position: int = 0
    # The values of its data row, if it went wrong.
    row: JsonObject | None = None
    # What a feature's check has to tell the reporter, by the feature's name.
    notes: JsonObject = {}

    @property
    def remark(self) -> str:
        """What went wrong outside the steps, or why the flow was skipped."""
        return self.record.problem or self.record.reason or ""


class RunOutcome(NamedTuple):
    run: Run
    # The outcome of each of `run.flows`, in pytest's order.
    flows: list[FlowOutcome]
    # What every report must say of the run, such as that it sent nothing, by the name of the feature that says it.
    banners: dict[str, str]


def never_ran(messages: list[str]) -> RunOutcome:
    now, problems = datetime.now(UTC), [RunProblem(None, None, message) for message in messages]
    part = Part("0", now, PartStart(VERSION, "", "0", now), end=PartEnd(VERSION, "", "0", now, "error", 0, 0, problems))
    return RunOutcome(Run.of_part("", part), [], {})
