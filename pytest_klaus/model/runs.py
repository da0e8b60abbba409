"""A run: which executions of its flows count, what went wrong outside them, and its status.

The plugin builds one from the lines that it is writing, and history builds one from those that it reads.
"""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import cached_property
from pathlib import PurePosixPath

from pytest_klaus.base.values import counted
from pytest_klaus.model.coverage import Coverage, OpenApiUse
from pytest_klaus.model.identity import FlowId, flow_id
from pytest_klaus.model.records import Git, Status, worst
from pytest_klaus.model.run_records import (
    AnyRunLogLine,
    Drift,
    FlowRecord,
    FlowStatus,
    PartEnd,
    PartStart,
    RunProblem,
    RunStatus,
    SelectedFlow,
    ValueChange,
)

NOT_GREEN: tuple[RunStatus, ...] = ("error", "failed", "incomplete")

_GONE = "the run has no end on record: it was killed, its disk was full, or it was copied while it ran"


@dataclass(eq=False)
class Part:
    """What one pytest process, with its xdist workers, did of a run. Shards and retried CI jobs each add one."""

    id: str
    started_at: datetime
    start: PartStart | None = None
    flows: list[FlowRecord] = field(default_factory=list)
    end: PartEnd | None = None
    is_running: bool = False

    def add(self, line: AnyRunLogLine) -> None:
        if isinstance(line, FlowRecord):
            self.flows.append(line)
        elif isinstance(line, PartStart):
            self.start = line
        else:
            self.end = line

    @property
    def ended_at(self) -> datetime:
        """For a part that has not ended, the last time that it is known to have run."""
        lines: list[FlowRecord | PartEnd] = [self.end] if self.end else [*self.flows[-1:]]
        return next((_end_of(line) for line in lines), self.started_at)

    @property
    def selected(self) -> set[str]:
        return {flow.key for flow in self.start.flows} if self.start else set()

    @property
    def has_lost_lines(self) -> bool:
        return self.end is not None and (self.start is None or len(self.flows) < self.end.outcomes)


@dataclass(eq=False)
class FlowTry:
    """One execution of a flow. Without a record, it is known by its step lines alone."""

    id: FlowId
    counts: Counter[Status]
    record: FlowRecord | None = None
    is_replaced: bool = False

    @property
    def status(self) -> FlowStatus:
        return self.record.verdict if self.record else worst(set(self.counts))

    @property
    def source(self) -> str | None:
        return self.record.source if self.record else None

    @property
    def totals(self) -> Counter[Status]:
        """`counts`, but a request that raised is no error of a Python test that passed."""
        if self.source and self.counts["error"] and self.status not in NOT_GREEN:
            totals = self.counts.copy()
            totals["skipped"] += totals.pop("error")
            return totals
        return self.counts


@dataclass(eq=False)
class Run:
    run_id: str
    started_at: datetime
    ended_at: datetime
    parts: list[Part] = field(default_factory=list)
    # How many step lines each flow has in history, by status.
    lines: dict[FlowId, Counter[Status]] = field(default_factory=dict)
    git: Git | None = None

    @classmethod
    def of_part(cls, run_id: str, part: Part) -> "Run":
        return cls(run_id, part.started_at, part.ended_at, [part], git=part.start.git if part.start else None)

    def joined(self, other: "Run") -> "Run":
        lines = self.lines | {flow: counts + self.lines.get(flow, Counter()) for flow, counts in other.lines.items()}
        parts = sorted([*self.parts, *other.parts], key=lambda part: part.started_at)
        span = min(self.started_at, other.started_at), max(self.ended_at, other.ended_at)
        return Run(self.run_id, *span, parts, lines, self.git or other.git)

    @cached_property
    def status(self) -> RunStatus:
        """The run's status. The exit code, the reports, the commands and the UI all take it from here."""
        if any(part.is_running for part in self.parts):
            return "running"
        statuses: set[RunStatus] = {flow.status for flow in self.flows}
        if self._load_problems:
            statuses.add("error")
        if self.shortfalls:
            statuses.add("failed")
        for part in self._standing_parts:
            if part.end is None or self._left_undone(part):
                statuses.add("incomplete")
            if part.end and part.end.problems:
                statuses.add("error")
            if part.end and part.has_lost_lines:
                statuses.add(part.end.status)
        ranked: tuple[RunStatus, ...] = (*NOT_GREEN, "passed")
        return next((status for status in ranked if status in statuses), "skipped")

    @cached_property
    def problems(self) -> list[RunProblem]:
        records = (flow.record for flow in self.flows if flow.record and not flow.record.expected_to_fail)
        of_flows = filter(None, map(_problem_of, records))
        return [*self._load_problems, *of_flows, *self._problems_of_parts, *self.shortfalls]

    @cached_property
    def coverage(self) -> Coverage | None:
        """Each OpenAPI operation with the statuses that the executions that count saw. None if it used no OpenAPI."""
        reached = (flow.record.openapi for flow in self.flows if flow.record and flow.record.openapi)
        return Coverage.of(self._openapi, reached) if self._openapi else None

    @cached_property
    def shortfalls(self) -> list[RunProblem]:
        """What fails the run as a whole. Shards are judged together, and a run that was cut short is not judged."""
        use, parts = self._openapi, self._standing_parts
        if use is None or self._load_problems:
            return []
        if any(not part.end or part.end.problems or part.has_lost_lines or self._left_undone(part) for part in parts):
            return []
        # A listing of runs need not unpack each one's documents.
        if not use.minimum and any(f.record and f.record.openapi and f.record.openapi.reached for f in self.flows):
            return []
        why = self.coverage and self.coverage.shortfall(use.minimum)
        return [RunProblem(None, None, why)] if why else []

    @cached_property
    def _openapi(self) -> OpenApiUse | None:
        return OpenApiUse.joined(part.end.openapi for part in self._standing_parts if part.end)

    def status_of(self, execution: FlowTry) -> RunStatus:
        """A flow that has no outcome has not passed, even if its steps so far have."""
        if execution.record or execution.status in NOT_GREEN or all(part.end for part in self.parts):
            return execution.status
        return "running" if self.status == "running" and not execution.is_replaced else "incomplete"

    @cached_property
    def drift(self) -> list[tuple[FlowId, Drift]]:
        """The drift of each test's last try."""
        return [(flow.id, drift) for flow in self.flows if flow.record for drift in flow.record.drift]

    @cached_property
    def changes(self) -> list[ValueChange]:
        return [change for part in self._standing_parts if part.end for change in part.end.changes]

    @property
    def drifted_steps(self) -> int:
        return len({drift.operation or (flow, drift.step, drift.loop) for flow, drift in self.drift})

    @property
    def problems_outside_flows(self) -> list[RunProblem]:
        return [*self._load_problems, *self._problems_of_parts]

    @cached_property
    def tries(self) -> list[FlowTry]:
        """Every execution, in the order of their outcomes."""
        tries = [found for part in self.parts for found in self._tries_of(part)]
        unnamed = {flow: counts.copy() for flow, counts in self.lines.items()}
        for found in tries:
            if found.id in unnamed:
                unnamed[found.id] -= found.counts
        cut_off = {found.id: found for found in tries if found.record and found.record.unfinished}
        # Steps without an outcome are of a part that has none yet or never will, or of a tool that keeps no run log.
        open_parts = [part for part in self.parts if part.end is None]
        is_over = bool(open_parts) and not set(open_parts) & set(self._standing_parts)
        on_record = {found.id for found in tries}
        for flow, counts in unnamed.items():
            if flow in cut_off:
                cut_off[flow].counts += counts
            elif counts:
                tries.append(FlowTry(flow, counts, is_replaced=is_over and flow in on_record))
        return tries

    @cached_property
    def flows(self) -> list[FlowTry]:
        """The executions that count: each test's last try, if it had its turn."""
        return [found for found in self.tries if not found.is_replaced and found.status != "incomplete"]

    @cached_property
    def counts(self) -> Counter[Status]:
        """The steps of the executions that count."""
        total: Counter[Status] = Counter()
        for flow in self.flows:
            total.update(flow.totals)
        return total

    @cached_property
    def missing_lines(self) -> Counter[FlowId]:
        """How many steps of each flow the run log counts but history has no line for, as after a file was deleted."""
        missing: Counter[FlowId] = Counter()
        for execution in self.tries:
            missing[execution.id] += execution.counts.total()
        missing.subtract({flow: counts.total() for flow, counts in self.lines.items()})
        return +missing

    @property
    def missing_lines_note(self) -> str:
        """Empty if no line is missing."""
        lacks = f"history lacks {counted(self.missing_lines.total(), 'step')} of the run {self.run_id[:8]}"
        why = "a file in .klaus/history or .klaus/errors was deleted, damaged or not written"
        return f"{lacks}: {why}" if self.missing_lines else ""

    @property
    def flow_count(self) -> int:
        without_record = {flow.id._replace(env=None) for flow in self.flows if flow.record is None}
        return len(without_record) + sum(flow.record is not None and flow.source != "fixture" for flow in self.flows)

    @cached_property
    def test_count(self) -> int:
        """How many of its flows are watched Python tests."""
        return sum(flow.source == "python" for flow in self.flows)

    @property
    def step_noun(self) -> str:
        return "request" if self.flows and all(flow.source for flow in self.flows) else "step"

    @property
    def flow_names(self) -> set[str]:
        return {name for name, _ in self.flow_files}

    @cached_property
    def flow_files(self) -> set[tuple[str, str | None]]:
        """The name and the file of each flow that it ran, or meant to."""
        return {(flow.id.name, flow.id.file) for flow in self.tries} | {(f.flow, f.file) for f in self.unended}

    @cached_property
    def unended(self) -> list[SelectedFlow]:
        """The flows that were selected and have no outcome: not yet, or because the run was stopped or killed."""
        return list({flow.key: flow for part in self._standing_parts for flow in self._left_undone(part)}.values())

    @property
    def was_stopped(self) -> bool:
        return any(part.end and part.end.stopped for part in self._standing_parts) and self.status != "running"

    def could_not_load(self, files: Collection[str]) -> bool:
        """Whether one of these files, or a folder that holds it, did not load."""
        failed = [problem.file for problem in self._load_problems if problem.file]
        return any(PurePosixPath(file).is_relative_to(path) for path in failed for file in files)

    @property
    def env(self) -> str:
        return ", ".join(sorted({flow.id.env for flow in self.tries if flow.id.env}))

    @property
    def duration_ms(self) -> float:
        return round((self.ended_at - self.started_at).total_seconds() * 1000, 2)

    def _tries_of(self, part: Part) -> list[FlowTry]:
        tries: dict[tuple[str | None, int], FlowTry] = {}
        # With `--dist each` every worker runs every test. Only a crashed worker's test is tried again by another.
        latest: dict[tuple[str, FlowId], list[FlowTry]] = {}
        for record in part.flows:
            counts = Counter({status: len(offsets) for status, offsets in record.steps.items()})
            found = FlowTry(flow_id(record), counts, record, self._is_tried_again(record.key, part, _end_of(record)))
            tries[record.worker, record.execution] = found
            if record.status != "incomplete":
                earlier = latest.setdefault((record.key, found.id), [])
                for other in earlier:
                    if other.record and (other.record.worker == record.worker or other.record.unfinished):
                        other.is_replaced = True
                earlier.append(found)
        return list(tries.values())

    @cached_property
    def _last_part_by_key(self) -> dict[str, Part]:
        return {
            record.key: part
            for part in self.parts
            for record in part.flows
            if not record.needed and record.status != "incomplete"
        }

    def _is_tried_again(self, key: str, part: Part, after: datetime) -> bool:
        """Shards that run one test at the same time do not replace each other."""
        last = self._last_part_by_key.get(key, part)
        return last is not part and last.started_at >= after

    @cached_property
    def _standing_parts(self) -> list[Part]:
        """How a part ended no longer matters once every flow that it selected has been tried again."""
        return [
            part
            for part in self.parts
            if not (part.selected and all(self._is_tried_again(key, part, part.started_at) for key in part.selected))
        ]

    def _left_undone(self, part: Part) -> list[SelectedFlow]:
        if part.has_lost_lines or part.start is None:
            return []
        done = {key for key, last in self._last_part_by_key.items() if last.started_at >= part.started_at}
        return list({flow.key: flow for flow in part.start.flows if flow.key not in done}.values())

    @cached_property
    def _load_problems(self) -> list[RunProblem]:
        """The files that could not be loaded, without those that a later part did load."""
        problems: list[RunProblem] = []
        for start in (part.start for part in self.parts if part.start):
            files = (PurePosixPath(flow.file) for flow in start.flows if problems and flow.file)
            loaded = {str(path) for file in files for path in (file, *file.parents)}
            problems = [*(problem for problem in problems if problem.file not in loaded), *start.problems]
        return _distinct(problems)

    @cached_property
    def _problems_of_parts(self) -> list[RunProblem]:
        problems = []
        for part in self._standing_parts:
            if part.end:
                problems += part.end.problems
                if self.status == "incomplete" and (undone := self._left_undone(part)):
                    message = f"the run is incomplete: it stopped before {counted(len(undone), 'flow')} had an outcome"
                    problems.append(RunProblem(None, None, message))
            elif not part.is_running:
                problems.append(RunProblem(None, None, _GONE))
        return _distinct(problems)


def _distinct(problems: list[RunProblem]) -> list[RunProblem]:
    return list({(problem.file, problem.flow, problem.message): problem for problem in problems}.values())


def _end_of(line: FlowRecord | PartEnd) -> datetime:
    return line.started_at + timedelta(milliseconds=line.duration_ms)


def _problem_of(record: FlowRecord) -> RunProblem | None:
    return RunProblem(record.file, record.flow, record.problem) if record.problem else None
