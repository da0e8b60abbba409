"""The lines of the run log, version 1. They say how a run ended, which its steps cannot."""

from datetime import datetime
from typing import Annotated, Any, Literal

from msgspec import Meta, json

from pytest_klaus.model.coverage import FlowCoverage, OpenApiUse
from pytest_klaus.model.records import Git, JsonObject, Recorded, Status, always_written, doc

RunStatus = Literal["passed", "failed", "error", "skipped", "incomplete", "running"]
FlowStatus = Literal["passed", "failed", "error", "skipped", "incomplete"]
DriftKind = Literal["status", "removed", "type", "format", "empty", "null", "added"]

_Moment = Annotated[datetime, Meta(tz=True)]
_Offset = Annotated[int, Meta(ge=-(10**11), le=10**11)]
_Milliseconds = Annotated[float, Meta(ge=0, le=1e11)]


class RunProblem(Recorded):
    """Something that went wrong outside the steps."""

    file: Annotated[str | None, doc("The file that it concerns, if any.")]
    flow: Annotated[str | None, doc("The flow's name, if it concerns a flow that loaded.")]
    message: Annotated[str, doc("What went wrong.")]


class Drift(Recorded):
    """A change in the shape of a step's answer, since it last passed."""

    step: Annotated[str, doc("The step's name.")]
    path: Annotated[str, doc("The place, with * for any item of a list or a map.")]
    kind: Annotated[str, doc("status, removed, type, format, empty, null or added.")]
    before: Annotated[str | int | None, doc("The status, the type or the format that it had; null if it is new.")]
    after: Annotated[str | int | None, doc("The one that it has; null if it is gone.")]
    loop: Annotated[int | None, doc("The iteration of a loop, if only one changed so.")] = None
    failed: Annotated[bool, doc("Whether it failed the step.")] = False
    operation: Annotated[str | None, doc("The operation and status, if the change is told by that.")] = None

    @property
    def in_words(self) -> str:
        return self.kind if self.before is None or self.after is None else f"{self.before} to {self.after}"


class ValueChange(Recorded):
    """A value in a passing step's answer that had been the same in its last runs, and no longer is."""

    flow: Annotated[str, doc("The flow's name.")]
    step: Annotated[str, doc("The step's name.")]
    path: Annotated[str, doc("The place, with * for any item of a list or a map.")]
    kind: Annotated[str, doc("changed, length or reordered.")]
    before: Annotated[Any, doc("The value or the length that it had; for reordered, some values in their order.")]
    after: Annotated[Any, doc("The one that it has.")]
    items: Annotated[int, doc("In how many items it changed.")] = 1
    file: Annotated[str | None, doc("The flow's file.")] = None
    env: Annotated[str | None, doc("The environment's name.")] = None
    iteration: Annotated[int | None, doc("The data row, from 1.")] = None
    param: Annotated[str | None, doc("The id of its fixture parameters.")] = None
    loop: Annotated[int | None, doc("The iteration of a loop.")] = None


class SelectedFlow(Recorded, gc=False):
    """A test that a part set out to run."""

    key: Annotated[str, doc("A digest of the test's id, environment, variables and row. Its tries share it.")]
    flow: Annotated[str, doc("The flow's name.")]
    file: Annotated[str | None, doc("Its file.")] = None
    iteration: Annotated[int | None, doc("The data row, from 1.")] = None


class RunLogLine(Recorded, tag_field="kind"):
    v: Annotated[Literal[1], doc("The version of this format.")]
    run_id: Annotated[str, doc("The runId of the run's steps.")]
    part: Annotated[str, Meta(pattern="^[0-9a-f]{1,64}$"), doc("The id of one pytest process's part of the run.")]
    started_at: Annotated[_Moment, doc("When the part started or, on a flow's line, the flow.")]


class PartStart(RunLogLine, tag="start"):
    """A process has collected its flows."""

    flows: Annotated[list[SelectedFlow], doc("The flows that it selected.")] = always_written([])
    problems: Annotated[list[RunProblem], doc("The flows that did not load.")] = []
    git: Annotated[Git | None, doc("The commit that was checked out.")] = None
    selection: Annotated[str | None, doc("A digest of its tests in their order, and of its workers and jobs.")] = None
    rootdir: Annotated[str, doc("pytest's rootdir, relative to where it started.")] = "."


class FlowRecord(RunLogLine, tag="flow"):
    """A flow has its outcome."""

    flow: Annotated[str, doc("The flow's name.")]
    status: Annotated[FlowStatus, doc("The outcome; incomplete if the run stopped before pytest could report it.")]
    key: Annotated[str, doc("The key of the selected flow that this is or, if needed, that it ran for.")]
    execution: Annotated[int, doc("Counts a worker's executions. A later line with the same number replaces this.")]
    duration_ms: Annotated[_Milliseconds, doc("How long it took.")] = always_written(0)
    file: Annotated[str | None, doc("Its file.")] = None
    env: Annotated[str | None, doc("The environment's name.")] = None
    iteration: Annotated[int | None, doc("The data row, from 1.")] = None
    row: Annotated[JsonObject | None, doc("The values of its data row, if its steps ran.")] = None
    param: Annotated[str | None, doc("The id of its fixture parameters.")] = None
    steps: Annotated[
        dict[Status, list[_Offset]],
        doc("Names its step lines: by status, how many milliseconds after it each started."),
    ] = {}
    problem: Annotated[str | None, doc("What went wrong outside its steps.")] = None
    reason: Annotated[str | None, doc("Why its steps did not run.")] = None
    needed: Annotated[bool, doc("Whether it ran because another flow needs it.")] = False
    needs: Annotated[list[int], doc("The same worker's executions of the flows that it needs.")] = []
    expected_to_fail: Annotated[bool, doc("Whether pytest took it for an expected failure.")] = False
    unfinished: Annotated[bool, doc("Whether it was cut off, so that steps does not name its lines.")] = False
    interrupted: Annotated[bool, doc("Whether Ctrl-C or a timeout ended it early.")] = False
    worker: Annotated[str | None, doc("The xdist worker.")] = None
    durations: Annotated[
        list[float], doc("With xdist, its steps' durationMs: they tell lines that two workers began at once.")
    ] = []
    drift: Annotated[list[Drift], doc("How its steps' answers changed shape.")] = []
    uncompared: Annotated[int, doc("With drift set to fail: how many steps had no passing run to compare with.")] = 0
    openapi: Annotated[FlowCoverage | None, doc("The OpenAPI operations that it reached.")] = None
    source: Annotated[str | None, doc("python for a watched test, and fixture for a fixture that tests share.")] = None

    @property
    def verdict(self) -> FlowStatus:
        """The status as it counts for the run."""
        return "skipped" if self.expected_to_fail else self.status

    @property
    def went_wrong(self) -> bool:
        return self.status in ("failed", "error")


class PartEnd(RunLogLine, tag="end"):
    """The process has done all that it will."""

    status: Annotated[RunStatus, doc("The status of this part alone.")]
    outcomes: Annotated[int, doc("How many flow lines it wrote, so that a lost one shows.")]
    duration_ms: Annotated[_Milliseconds, doc("How long the part took.")] = always_written(0)
    problems: Annotated[list[RunProblem], doc("What went wrong outside its flows.")] = []
    openapi: Annotated[OpenApiUse | None, doc("The OpenAPI documents that it used.")] = None
    stopped: Annotated[bool, doc("Whether Ctrl-C or SIGTERM ended it.")] = False
    changes: Annotated[list[ValueChange], doc("The values that had been stable, and changed.")] = []


AnyRunLogLine = PartStart | FlowRecord | PartEnd


def run_log_schema() -> JsonObject:
    heading = {"$schema": "https://json-schema.org/draft/2020-12/schema", "title": "klaus runs"}
    return heading | json.schema(AnyRunLogLine)
