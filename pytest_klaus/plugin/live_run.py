"""One process's part of a run, as it happens: it takes the events, and writes the three logs."""

import os
from collections.abc import Callable, Iterable
from datetime import UTC, datetime
from pathlib import Path

from msgspec.structs import replace

from pytest_klaus.base.values import counted
from pytest_klaus.history.run_log import PartWriter
from pytest_klaus.history.writer import StepWriter
from pytest_klaus.masking.secrets import Secrets
from pytest_klaus.model.identity import FlowId, StepId, flow_id
from pytest_klaus.model.outcomes import FlowOutcome, RunOutcome
from pytest_klaus.model.records import VERSION, Status
from pytest_klaus.model.run_records import AnyRunLogLine, PartEnd, PartStart, RunProblem
from pytest_klaus.model.runs import Part, Run
from pytest_klaus.plugin import events
from pytest_klaus.render.text import printable


class LiveRun:
    """`root` is None if nothing is to be written. Calls must come one at a time."""

    def __init__(self, run_id: str, root: Path | None, started_at: datetime) -> None:
        self.run_id = run_id
        # What went wrong outside the flows, by cause.
        self.problems: dict[str, str] = {}
        self.file_problems: list[RunProblem] = []
        # Lines for the summary, each shown once.
        self.notes: dict[str, None] = {}
        self.banners: dict[str, str] = {}
        # What the steps have shown to be credentials, if a feature wants to know.
        self.credentials = Secrets()
        self.statuses_written: set[Status] = set()
        self.write_error = ""
        # In the order in which they came.
        self.outcomes: list[FlowOutcome] = []
        self.printer = StepPrinter()
        # By worker and key: the outcome of a flow that has begun, should it never end.
        self.under_way: dict[tuple[str | None, str], FlowOutcome] = {}
        self._root = root
        self._part = Part(os.urandom(8).hex(), started_at.replace(microsecond=started_at.microsecond // 1000 * 1000))
        # The last line of the run log. A feature may set its own fields.
        self.end = PartEnd(VERSION, run_id, self._part.id, self._part.started_at, "skipped", 0)
        self._writer: PartWriter | None = None
        self._steps = StepWriter(root) if root else None
        self.is_on_record = False

    @property
    def has_started(self) -> bool:
        """False until a flow is selected or fails to load. Until then there is no run to record."""
        return self._part.start is not None

    @property
    def selection(self) -> str | None:
        return self._part.start.selection if self._part.start else None

    @property
    def has_flows(self) -> bool:
        return bool(self._part.start and (self._part.start.flows or self._part.flows or self.under_way))

    def start(self, collected: events.Collected) -> None:
        if self.has_started:
            return
        part = self._part
        if self._root and collected.keeps_history:
            try:
                self._writer = PartWriter(self._root, part.id, part.started_at)
            except OSError as error:
                self._cannot_write(error)
        told = collected.flows, collected.problems, collected.git, collected.selection, collected.rootdir
        self._add(PartStart(VERSION, self.run_id, part.id, part.started_at, *told))
        self.is_on_record = self._writer is not None and not self.write_error

    def step_began(self, step: StepId) -> None:
        if self._writer:
            self._writer.note_step(step)

    def step_ended(self, step: events.StepEnded) -> None:
        if self._steps and step.keeps_history:
            try:
                self._steps.write(step.record)
                self.statuses_written.add(step.record.status)
                self.is_on_record = True
            except OSError as error:
                self._cannot_write(error)

    def flow_ended(self, outcome: FlowOutcome, worker: str | None) -> None:
        durations = [step.duration_ms for step in outcome.steps] if worker else []
        record = replace(outcome.record, part=self._part.id, worker=worker, durations=durations)
        if not record.needed:
            self.under_way.pop((worker, record.key), None)
        self.outcomes.append(replace(outcome, record=record))
        self._add(record)
        self.printer.release([flow_id(record)])

    def cut_off(self, worker: str | None, why: str) -> None:
        """Ends the flows that `worker` was running."""
        for outcome in [outcome for (owner, _), outcome in self.under_way.items() if owner == worker]:
            self.flow_ended(replace(outcome, record=replace(outcome.record, problem=why)), worker)

    def note_unchecked_steps(self) -> None:
        if any(step.cause == "unchecked" for outcome in self.outcomes for step in outcome.steps):
            count = sum(step.cause == "unchecked" for flow in self.conclude().flows for step in flow.steps)
            self.notes[f"{counted(count, 'step')} skipped as not fully checked"] = None

    def conclude(self) -> RunOutcome:
        """The run, if it ended now."""
        part = self._part
        took = round((datetime.now(UTC) - part.started_at).total_seconds() * 1000, 2)
        problems = [RunProblem(None, None, message) for message in self.problems.values()] + self.file_problems
        part.end = replace(self.end, outcomes=len(part.flows), duration_ms=max(took, 0), problems=problems)
        run = Run.of_part(self.run_id, part)
        part.end.status = run.status
        by_record = {id(outcome.record): outcome for outcome in self.outcomes}
        flows = [by_record[id(flow.record)] for flow in run.flows]
        return RunOutcome(run, sorted(flows, key=lambda flow: flow.position), self.banners)

    def close(self) -> None:
        """Writes the run's end, as the last `conclude` gave it, and closes the files."""
        if self._part.end:
            self._write(self._part.end)
        if self._writer:
            self._writer.close()
            self._writer = None
        if self._steps:
            self._steps.close()

    def _add(self, line: AnyRunLogLine) -> None:
        self._part.add(line)
        self._write(line)

    def _write(self, line: AnyRunLogLine) -> None:
        if self._writer:
            try:
                self._writer.write(line)
            except OSError as error:
                self._cannot_write(error)

    def _cannot_write(self, error: OSError) -> None:
        self.write_error = self.write_error or f"cannot write history in {self._root}: {error.strerror}"


class StepPrinter:
    """Prints what --klaus-show asks for, a flow at a time, so that the steps of flows that run at once do not mix."""

    def __init__(self) -> None:
        self._waiting: dict[FlowId, list[str]] = {}
        self._ready: list[str] = []

    def add(self, flow: FlowId, text: str) -> None:
        self._waiting.setdefault(flow, []).append(text)

    def release(self, flows: Iterable[FlowId] | None = None) -> None:
        """Makes the steps of these flows ready to print; by default those of all flows."""
        for flow in list(self._waiting) if flows is None else flows:
            if steps := self._waiting.pop(flow, None):
                self._ready.append("\n".join(["", printable(f"--- {flow.title} ({flow.file}) ---"), *steps]))

    def flush(self, write: Callable[[str], object]) -> None:
        while self._ready:
            write(self._ready.pop(0))
