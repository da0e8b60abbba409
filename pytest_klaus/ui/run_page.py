"""A run, arranged for its page: by flow, with failures first."""

import hashlib
from collections import Counter
from collections.abc import Collection, Iterable
from datetime import timedelta
from functools import cache, cached_property
from typing import NamedTuple

from pytest_klaus.history.baselines import LastPass, since_last_pass
from pytest_klaus.history.entries import Entry
from pytest_klaus.history.progress import progress_of
from pytest_klaus.history.reader import Reader
from pytest_klaus.history.stored_run import StoredFlow, StoredRun
from pytest_klaus.history.timeline import LatestExecutions, passes_before
from pytest_klaus.model.identity import FlowId, step_id, without_loop_numbers
from pytest_klaus.model.records import Status, StepRecord, worst
from pytest_klaus.model.run_records import Drift, RunStatus, ValueChange
from pytest_klaus.model.runs import NOT_GREEN, Run
from pytest_klaus.render.curl import curl_lines, may_set_cookies
from pytest_klaus.render.problems import progress_lines
from pytest_klaus.ui.step_rows import Row, locator_of


class Totals(NamedTuple):
    """The status and the step counts of some of a run's flows."""

    status: RunStatus
    counts: Counter[Status]


def totals_of(run: Run, name: str, files: Collection[str] = ()) -> Totals:
    """Those of the flow with this name. `files` are where it is known from, in case it did not load."""
    counted = [execution for execution in run.tries if execution.id.name == name and not execution.is_replaced]
    statuses = {run.status_of(execution) for execution in counted}
    if any(flow.flow == name for flow in run.unended):
        statuses.add("running" if run.status == "running" else "incomplete")
    if run.could_not_load(files):
        statuses.add("error")
    ranked: tuple[RunStatus, ...] = (*NOT_GREEN, "running", "passed", "skipped")
    status: RunStatus = next(filter(statuses.__contains__, ranked), "incomplete")
    return Totals(status, sum((execution.totals for execution in counted), Counter()))


# A run in which everything broke would otherwise make a page of thousands of responses.
_FAILURES_IN_FULL = 20
_STEPS_UNFOLDED = 30


class Curl(NamedTuple):
    # What the command lacks, such as masked values, or why there is none.
    notes: list[str]
    command: str


class Drifted(NamedTuple):
    flow: StoredFlow
    entry: Entry | None
    drift: Drift
    is_of_loop: bool
    # How many more steps had the same change of that operation.
    others: int = 0


class Excerpt(NamedTuple):
    """The heading of an export that --flow or --step limited to part of the run."""

    title: str
    totals: Totals


class RunPage:
    def __init__(self, reader: Reader, stored: StoredRun, shown: list[StoredFlow] | None = None) -> None:
        self.summary = stored.run
        flows = stored.flows if shown is None else shown
        self.flows = sorted(flows, key=lambda flow: not flow.went_wrong or flow.execution.is_replaced)
        failures = [step for flow in self.flows for step in _to_explain(flow)]
        self.explained = {locator_of(step) for step in failures[:_FAILURES_IN_FULL]}
        self._reader = reader
        self._stored = stored
        self._flows = {id(entry): flow for flow in stored.flows for entry in flow.steps}
        self._is_short = sum(len(flow.steps) for flow in flows) <= _STEPS_UNFOLDED
        self._first_given_cookies = cache(_first_given_cookies)
        self._start = min((entry.started_at for entry in stored.entries), default=stored.run.started_at)
        self._length_ms = max(map(self._end_ms, stored.entries), default=0) or 1

    @cached_property
    def excerpt(self) -> Excerpt | None:
        sizes = {flow.execution: len(flow.steps) for flow in self._stored.flows}
        has_whole_flows = all(len(flow.steps) == sizes[flow.execution] for flow in self.flows)
        if has_whole_flows and len(self.flows) == len(sizes):
            return None
        names = {flow.execution.id.name for flow in self.flows}
        if has_whole_flows and len(names) == 1:
            return Excerpt(f"Flow {(name := names.pop())}", totals_of(self.summary, name))
        counts = Counter(step.status for flow in self.flows if not flow.execution.is_replaced for step in flow.steps)
        steps = ", ".join(dict.fromkeys(step.step for flow in self.flows for step in flow.steps))
        title = f"Step {steps}" + (f" of {names.pop()}" if len(names) == 1 else "")
        return Excerpt(title, Totals(worst(set(counts)), counts))

    @cached_property
    def anchors(self) -> dict[StoredFlow, str]:
        """An id for each flow that stays the same while the run grows."""
        seen: Counter[FlowId] = Counter()
        anchors = {}
        for flow in sorted(self.flows, key=lambda flow: flow.started_at):
            seen[identity := flow.execution.id] += 1
            anchors[flow] = hashlib.blake2b(ascii((*identity, seen[identity])).encode(), digest_size=6).hexdigest()
        return anchors

    @cached_property
    def progress(self) -> list[str]:
        return [] if self.excerpt else progress_lines(self.summary, progress_of(self._reader.root, self._stored))

    def flow_of(self, entry: Entry) -> StoredFlow:
        return self._flows[id(entry)]

    def is_unfolded(self, flow: StoredFlow) -> bool:
        if flow.execution.is_replaced:
            return False
        return self._is_short or self._has_explained(flow.steps) or (flow.went_wrong and not flow.steps)

    def is_row_unfolded(self, row: Row) -> bool:
        return (row.kind == "flow" and self._is_short) or self._has_explained(row.lines())

    def _has_explained(self, entries: Iterable[Entry]) -> bool:
        return any(not entry.has_passed and locator_of(entry) in self.explained for entry in entries)

    @cached_property
    def drift(self) -> list[Drifted]:
        found: dict[object, Drifted] = {}
        for flow in self.flows:
            for drift in () if flow.execution.is_replaced else flow.drift:
                entry = next((entry for entry in flow.steps if drift in flow.drift_of(entry)), None)
                is_of_loop = any(drift in flow.drift_of_loop(entry) for entry in flow.steps)
                if known := found.get(key := (drift.operation or id(drift), drift.path, drift.in_words)):
                    found[key] = known._replace(others=known.others + 1)
                elif entry or is_of_loop or not self.excerpt:
                    found[key] = Drifted(flow, entry, drift, is_of_loop)
        return list(found.values())

    @cached_property
    def changes(self) -> list[tuple[Entry | None, ValueChange]]:
        lines = {step_id(entry): entry for flow in self.flows for entry in flow.steps} if self.summary.changes else {}
        pairs = ((lines.get(step_id(change)), change) for change in self.summary.changes)
        return [(entry, change) for entry, change in pairs if entry or not self.excerpt]

    def drift_of(self, entry: Entry) -> list[Drift]:
        return self.flow_of(entry).drift_of(entry)

    def has_drift(self, row: Row) -> bool:
        """A loop's drift as a whole is shown on the outermost rows that hold its passes, and on no pass."""
        first, flow = row.entries[0], self.flow_of(row.entries[0])
        is_in_a_pass = first.step != without_loop_numbers(first.step) or (row.kind != "loop" and first.loop)
        return any(flow.drift_of(line) or (flow.drift_of_loop(line) and not is_in_a_pass) for line in row.lines())

    def span(self, first: Entry, last: Entry) -> tuple[float, float]:
        """Where a bar starts and how wide it is, in percent of the time from the first step to the last."""
        start = (self._end_ms(first) - first.duration_ms) / self._length_ms * 100
        width = min(max(self._end_ms(last) / self._length_ms * 100 - start, 0.8), 100)
        return round(min(start, 100 - width), 2), round(width, 2)

    def _end_ms(self, entry: Entry) -> float:
        return (entry.started_at - self._start) / timedelta(milliseconds=1) + entry.duration_ms

    def last_pass(self, record: StepRecord) -> LastPass | None:
        """None for a step that has no exchange to compare."""
        return None if record.kind in ("flow", "check") else since_last_pass(self._passes, record)

    def curl(self, entry: Entry, record: StepRecord) -> Curl:
        """The notes are not copied with the command, since an interactive zsh would try to run them."""
        if record.source:
            # Its line has all the cookies that were sent.
            return _as_curl(curl_lines(record))
        given_cookies = self._first_given_cookies(self.flow_of(entry))
        may_lack_cookies = given_cookies is not None and given_cookies.order() < entry.order()
        return _as_curl(curl_lines(record, may_lack_cookies=may_lack_cookies))

    @cached_property
    def _passes(self) -> LatestExecutions:
        return passes_before(self._reader, self.summary.started_at)


def _as_curl(lines: list[str]) -> Curl:
    command = "" if lines[-1].startswith("#") else lines.pop()
    return Curl([line.removeprefix("# ") for line in lines], command)


def _to_explain(flow: StoredFlow) -> list[Entry]:
    """Its steps that went wrong or, if a Python test failed by itself, its last request."""
    wrong = [step for step in flow.steps if step.verdict in ("failed", "error")]
    return wrong or [step for step in flow.steps[-1:] if step.test_failed and flow.went_wrong]


def _first_given_cookies(flow: StoredFlow) -> Entry | None:
    return next((step for step in flow.steps if may_set_cookies(step.stored_record())), None)
