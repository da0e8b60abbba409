"""A run from history, with each step line under the execution that it belongs to."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from functools import cache, cached_property, partial
from itertools import accumulate
from typing import TYPE_CHECKING

from pytest_klaus.base.errors import UsageError
from pytest_klaus.history.entries import Entry
from pytest_klaus.history.listing import name_list, steps_named
from pytest_klaus.model.identity import FlowId, distinct_titles, flow_id, step_id, without_loop_numbers
from pytest_klaus.model.run_records import Drift, RunStatus
from pytest_klaus.model.runs import FlowTry, Run

if TYPE_CHECKING:
    from pytest_klaus.masking.masker import Masker


@dataclass(eq=False)
class StoredFlow:
    execution: FlowTry
    status: RunStatus
    steps: list[Entry] = field(default_factory=list)
    # Unique among the run's flows: it includes the file if two have the same name.
    title: str = ""
    # Such as "try 1 of 2", if the flow was rerun.
    try_note: str = ""
    # How many of its steps have no line in history.
    missing: int = 0

    @property
    def started_at(self) -> datetime:
        return self.execution.record.started_at if self.execution.record else self.steps[0].started_at

    @property
    def went_wrong(self) -> bool:
        return self.status in ("failed", "error")

    @property
    def file_note(self) -> str:
        """Its file, unless the title names it."""
        file = self.execution.id.file or ""
        return "" if f"({file})" in self.title else file

    @property
    def drift(self) -> list[Drift]:
        return self.execution.record.drift if self.execution.record else []

    def drift_of(self, entry: Entry) -> list[Drift]:
        """How this very line's response changed shape."""
        return self._drift_by_step.get((entry.step, entry.loop), [])

    def drift_of_loop(self, entry: Entry) -> list[Drift]:
        """How the passes of its loop, taken together, changed shape. This pass may be as it was."""
        whole = without_loop_numbers(entry.step), None
        return [] if whole == (entry.step, entry.loop) else self._drift_by_step.get(whole, [])

    @cached_property
    def _drift_by_step(self) -> dict[tuple[str, int | None], list[Drift]]:
        found: dict[tuple[str, int | None], list[Drift]] = {}
        for drift in self.drift:
            found.setdefault((drift.step, drift.loop), []).append(drift)
        return found

    @property
    def remark(self) -> str:
        """Why the flow was skipped, or another note that neither its steps nor the run's problems give."""
        if (record := self.execution.record) is None:
            return ""
        if record.expected_to_fail:
            return "expected to fail"
        return (record.problem if self.execution.is_replaced else None) or record.reason or ""


@dataclass(eq=False)
class StoredRun:
    run: Run
    # All its step lines, errors included, oldest first.
    entries: list[Entry]

    def __post_init__(self) -> None:
        _put_callers_first(self.entries)
        if unmasked := [entry for entry in self.entries if not entry.credentials_masked]:
            masker = cache(partial(_masker_for, unmasked))
            for entry in unmasked:
                entry.run_masker = masker
            _mask_run_log(self.run, masker)

    @cached_property
    def flows(self) -> list[StoredFlow]:
        """In the order in which they started."""
        flows = [StoredFlow(execution, self.run.status_of(execution)) for execution in self.run.tries]
        self._hand_out_steps(flows)
        flows = sorted((flow for flow in flows if flow.steps or flow.execution.record), key=lambda f: f.started_at)
        titles = distinct_titles(flow.execution.id for flow in flows)
        replaced = Counter(flow.execution.id for flow in flows if flow.execution.is_replaced)
        numbers: Counter[FlowId] = Counter()
        missing = self.run.missing_lines
        for flow in flows:
            identity = flow.execution.id
            flow.title = titles[identity]
            flow.missing = min(missing[identity], max(flow.execution.counts.total() - len(flow.steps), 0))
            if replaced[identity]:
                numbers[identity] += flow.execution.is_replaced
                number = numbers[identity] if flow.execution.is_replaced else replaced[identity] + 1
                flow.try_note = f"try {number} of {replaced[identity] + 1}"
        return flows

    @property
    def last_tries(self) -> list[Entry]:
        earlier = {id(entry) for flow in self.flows if flow.execution.is_replaced for entry in flow.steps}
        return [entry for entry in self.entries if id(entry) not in earlier]

    @property
    def why_no_steps(self) -> str:
        remarks = (f'"{flow.title}": {flow.remark}' for flow in self.flows if flow.remark)
        causes = [*(problem.message for problem in self.run.problems), *remarks]
        return causes[0].partition("\n")[0][:300] if causes else f"its status is {self.run.status}"

    @property
    def no_steps_note(self) -> str:
        """Empty if any step ran."""
        has_steps = self.entries or self.run.counts
        return "" if has_steps else f"the run {self.run.run_id[:8]} has no steps: {self.why_no_steps}"

    def select(self, flow: str | None, step: str | None) -> list[Entry]:
        """Raises UsageError for a name that the run does not have, or that is ambiguous."""
        of_flow = [entry for entry in self.entries if flow in (None, entry.flow)]
        if flow is not None and flow not in self.run.flow_names:
            raise _no_such("flow", flow, (found.execution.id.name for found in self.flows))
        names = None if step is None else steps_named(step, (entry.step for entry in of_flow))
        entries = [entry for entry in of_flow if names is None or entry.step in names]
        if step is not None and not entries:
            if note := self.run.missing_lines_note:
                raise UsageError(f'found no step "{step}"; {note}')
            raise _no_such("step", step, (entry.step for entry in of_flow))
        return entries

    def narrowed(self, entries: list[Entry], flow: str | None = None, step: str | None = None) -> list[StoredFlow]:
        """The flows, with only the steps in `entries`. One left empty is kept unless `flow` or `step` excludes it."""
        wanted = set(map(id, entries))
        flows = (replace(found, steps=[e for e in found.steps if id(e) in wanted]) for found in self.flows)
        return [f for f in flows if f.steps or (step is None and flow in (None, f.execution.id.name))]

    def _hand_out_steps(self, flows: list[StoredFlow]) -> None:
        named: dict[tuple[FlowId, datetime, str], list[StoredFlow]] = {}
        takes_the_rest: dict[FlowId, StoredFlow] = {}
        for flow in flows:
            record = flow.execution.record
            if record is None or record.unfinished:
                takes_the_rest[flow.execution.id] = flow
                continue
            for status, offsets in record.steps.items():
                for offset in offsets:
                    started_at = record.started_at + timedelta(milliseconds=offset)
                    named.setdefault((flow.execution.id, started_at, status), []).append(flow)
        last = {flow.execution.id: flow for flow in flows}
        for entry in self.entries:
            identity = flow_id(entry)
            owners = named.get((identity, entry.started_at, entry.status))
            owner = _take_owner(owners, entry) if owners else takes_the_rest.get(identity) or last[identity]
            owner.steps.append(entry)


def _put_callers_first(entries: list[Entry]) -> None:
    """A `flow` step begins before its inner steps, but within one millisecond only its line, written last, tells."""
    names = (name.split(" / ") for name in {entry.step for entry in entries})
    callers = {name for parts in names for name in accumulate(parts[:-1], "{} / {}".format)}
    for index, caller in enumerate(entries if callers else ()):
        if (title := step_id(caller).title) not in callers:
            continue
        place = index
        for earlier in range(index - 1, -1, -1):
            if (inner := entries[earlier]).started_at != caller.started_at:
                break
            if inner.step.startswith(f"{title} / ") and flow_id(inner) == flow_id(caller):
                place = earlier
        if place != index:
            entries.insert(place, entries.pop(index))


def _take_owner(owners: list[StoredFlow], entry: Entry) -> StoredFlow:
    """Picks by duration when xdist workers began the same step, such as a login, in the same millisecond."""
    if owners[0] is not owners[-1]:
        for index, flow in enumerate(owners):
            if flow.execution.record and entry.duration_ms in flow.execution.record.durations:
                return owners.pop(index)
    return owners.pop(0)


def _masker_for(entries: list[Entry]) -> "Masker":
    from pytest_klaus.masking.masker import Masker

    masker = Masker()
    for entry in entries:
        masker.learn(entry.rough_record())
    return masker


def _mask_run_log(run: Run, masker: Callable[[], "Masker"]) -> None:
    for part in run.parts:
        for flow in part.flows:
            if flow.row or flow.problem:
                flow.row, flow.problem = masker().value([flow.row, flow.problem])
        for problem in (problem for line in (part.start, part.end) if line for problem in line.problems):
            problem.message = masker().text(problem.message)


def _no_such(noun: str, name: str, known: Iterable[str]) -> UsageError:
    return UsageError(f'the run has no {noun} "{name}"; it has: {name_list(known) or "none"}')
