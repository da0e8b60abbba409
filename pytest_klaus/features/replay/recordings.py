"""Finds the recorded executions of a flow in the run or the folder that `--replay` names."""

import os
import uuid
from collections import Counter
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from functools import cache, cached_property, reduce
from itertools import count, takewhile
from pathlib import Path
from typing import Any

from pytest_klaus.base.errors import StepError, UsageError
from pytest_klaus.base.files import from_os
from pytest_klaus.base.values import compact
from pytest_klaus.history.entries import Entry
from pytest_klaus.history.moves import Moves
from pytest_klaus.history.reader import Reader
from pytest_klaus.history.run_log import logged_runs
from pytest_klaus.history.runs import find_run, summarize
from pytest_klaus.history.store import FOLDER, named_store, nearest_store
from pytest_klaus.history.stored_run import StoredFlow, StoredRun
from pytest_klaus.model.identity import FlowId, flow_fields
from pytest_klaus.model.records import StepRecord
from pytest_klaus.model.runs import Run


def lasting_run_id(flow: FlowId, number: int) -> str:
    """In a `--record` folder, each execution and the flows that it needed are one run, whose id never changes."""
    return str(uuid.uuid5(uuid.NAMESPACE_URL, compact(["klaus", *flow, number])))


class Recording:
    """One execution of a flow."""

    def __init__(self, run: "RecordedRun", stored: StoredFlow, entries: Iterable[Entry]) -> None:
        self.run = run
        self.id = stored.execution.id
        self.outcome = stored.execution.record
        self.is_replaced = stored.execution.is_replaced
        self.entries = {(entry.step, entry.loop): entry for entry in entries}
        # How often it has been replayed.
        self.uses = 0

    @cached_property
    def fingerprint(self) -> int:
        """Equal for the copies of a needed flow that a `--record` folder has, one for each flow that needs it."""
        return hash(tuple((entry.step, entry.started_at, entry.duration_ms) for entry in self.entries.values()))

    def line(self, step: str, loop: int | None) -> StepRecord | None:
        """Raises StepError."""
        entry = self.entries.get((step, loop))
        try:
            return entry.stored_record() if entry else None
        except OSError as error:
            raise StepError(f"cannot read the recording in {error.filename}: {error.strerror}") from None

    @cached_property
    def generated(self) -> dict[str, list[Any]]:
        """Under each key, what all its lines have, in their order, without a line that repeats the one before."""
        found: dict[str, list[Any]] = {}
        for line in filter(None, (self.line(*step) for step in self.entries)):
            for key, values in (line.generated or {}).items():
                if (known := found.setdefault(key, []))[-len(values) :] != values:
                    known += values
        return found

    def needed(self) -> list["Recording"]:
        """The recordings of the flows that it needed. Empty without a run log."""
        if (outcome := self.outcome) is None:
            return []
        found = (self.run.by_number.get((outcome.part, outcome.worker, number)) for number in outcome.needs)
        return [recording for recording in found if recording]


class RecordedRun:
    def __init__(self, stored: StoredRun) -> None:
        self.recordings = [Recording(self, flow, steps) for flow in stored.flows for steps in _executions(flow)]
        self.by_number = {(o.part, o.worker, o.execution): found for found in self.recordings if (o := found.outcome)}
        self._by_flow: dict[FlowId, list[Recording]] = {}
        for recording in self.recordings:
            self._by_flow.setdefault(recording.id, []).append(recording)

    def of(self, flow: FlowId) -> list[Recording]:
        """Without the tries that were rerun. Those as a test come before those as a needed flow."""
        every = self._by_flow.get(flow, [])
        found = [recording for recording in every if not recording.is_replaced] or every
        return sorted(found, key=lambda recording: bool(recording.outcome and recording.outcome.needed))


def _executions(flow: StoredFlow) -> list[list[Entry]]:
    """Splits the lines into executions, latest first. Without a run log, a repeated step is the only sign of one."""
    executions: dict[int, list[Entry]] = {}
    seen: Counter[tuple[str, int | None]] = Counter()
    for entry in reversed(flow.steps):
        executions.setdefault(seen[entry.step, entry.loop], []).append(entry)
        seen[entry.step, entry.loop] += 1
    return [entries[::-1] for entries in executions.values()]


class ReplaySource:
    """The run or the folder that `--replay` names."""

    def __init__(self, name: str, working_folder: Path) -> None:
        """Raises UsageError."""
        self._working_folder = working_folder
        self._entries: dict[str, list[Entry]] = {}
        self._runs: dict[str, RecordedRun] = {}
        # For each flow, its latest line.
        self._latest: dict[FlowId, Entry] = {}
        self._logged_runs = cache(logged_runs)
        is_folder = bool(name) and os.path.isdir(path := working_folder / name)
        self._reader = Reader(named_store(path) if is_folder else nearest_store(working_folder))
        missing = ""
        try:
            if is_folder:
                self.title = f"the folder {from_os(name)}"
                self._take(entry for file in self._reader.files for entry in self._reader.entries(file))
            else:
                stored = self._find_run(name)
                self.title = f"the run {stored.run.run_id}"
                self._runs[stored.run.run_id] = RecordedRun(stored)
                self._take(stored.entries)
                missing = stored.run.missing_lines_note
        except OSError as error:
            raise UsageError(f"cannot read {error.filename}: {error.strerror}") from None
        self.damage = "; ".join(filter(None, [self._reader.damage(), missing]))
        if not self._latest:
            raise UsageError("; ".join(filter(None, [f"{self.title} has no steps to replay", self.damage])))
        self._by_name: dict[str, list[FlowId]] = {}
        for flow in self._latest:
            self._by_name.setdefault(flow.name, []).append(flow)

    def _find_run(self, name: str) -> StoredRun:
        try:
            return find_run(self._reader, from_os(name))
        except UsageError as error:
            cause = str(error) if self._reader.all_files else f"there is no history in {self._reader.root}"
            raise UsageError(f'"{from_os(name)}" is no folder, and {cause}') from None

    def _take(self, entries: Iterable[Entry]) -> None:
        latest: dict[tuple[object, ...], Entry] = {}
        for entry in entries:
            self._entries.setdefault(entry.run_id, []).append(entry)
            if (known := latest.get(key := flow_fields(entry))) is None or entry.started_at >= known.started_at:
                latest[key] = entry
        self._latest = {FlowId._make(key): entry for key, entry in latest.items()}

    def stored_id(self, flow: FlowId) -> FlowId | None:
        """The flow's id in history. It may have been recorded with no file, or before it was moved."""
        if flow in self._latest:
            return flow
        matches = [other for other in self._namesakes(flow) if other.env == flow.env or not (other.file or other.env)]
        matches = [other for other in matches if (other.iteration, other.param) == (flow.iteration, flow.param)]
        return matches[0] if len(matches) == 1 else None

    def latest(self, flow: FlowId) -> list[Recording]:
        """The recordings from the flow's latest run: several if it ran more than once there."""
        lasting = takewhile(self._entries.__contains__, (lasting_run_id(flow, number) for number in count()))
        runs = list(lasting) or [self._latest[flow].run_id]
        return [recording for run_id in runs for recording in self._run(run_id).of(flow)]

    def why_none(self, flow: FlowId) -> str:
        words, namesakes = f'{self.title} has no recording of the flow "{flow.title}"', list(self._namesakes(flow))
        if envs := sorted({other.env or "" for other in namesakes if other.title == flow.title} - {flow.env or ""}):
            remedy = f"it was recorded with --env {' or '.join(envs)}" if all(envs) else "it was recorded with none"
            return f"{words} {f'in the environment {flow.env}' if flow.env else 'without an environment'}; {remedy}"
        others = sorted(f'"{other.title}" ({other.file})' for other in namesakes)
        return f"{words}; it has {', '.join(others[:3])}" if others else words

    def _namesakes(self, flow: FlowId) -> Iterator[FlowId]:
        """The recorded flows that are this one, in any environment and with any row."""
        moves, others = Moves(self._working_folder / FOLDER), self._by_name.get(flow.name, [])
        # A file that is still there has a recording of its own, so nothing was moved to it.
        for other in (other for other in others if moves.is_gone(other.file)):
            moves.see(flow.name, other.file, self._latest[other].started_at, self._latest[other].run_id)
        moves.see(flow.name, flow.file, datetime.max.replace(tzinfo=UTC), "")
        return (other for other in others if moves.present_file(flow.name, other.file) == flow.file)

    def _run(self, run_id: str) -> RecordedRun:
        if run_id not in self._runs:
            entries = sorted(self._entries[run_id], key=Entry.order)
            logs = (self._logged_runs(self._reader, file) for file in self._reader.all_files if file.is_run_log)
            parts = [*summarize(entries).values(), *(runs[run_id] for runs in logs if run_id in runs)]
            self._runs[run_id] = RecordedRun(StoredRun(reduce(Run.joined, parts), entries))
        return self._runs[run_id]
