"""A run, arranged for its page: by flow, with failures first."""

from dataclasses import dataclass, field
from functools import cached_property

from pytest_klaus.findings import LastPass
from pytest_klaus.history.baselines import RecentPasses, since_last_pass
from pytest_klaus.history.entries import Entry
from pytest_klaus.history.reader import Reader
from pytest_klaus.history.runs import summary_of
from pytest_klaus.records import Status, StepRecord, worst
from pytest_klaus.render.curl import curl_lines, may_set_cookies
from pytest_klaus.render.text import with_row

_MAX_CURL_CHARACTERS = 100_000
# A run in which everything broke would otherwise make a page of thousands of responses.
_FAILURES_IN_FULL = 20


def locator_of(entry: Entry) -> str:
    """Names a line by where it lies, which stays the same while its run grows."""
    return f"{'e' if entry.in_error_log else 'h'}{entry.source.path.stem}-{entry.offset}"


@dataclass
class FlowModel:
    steps: list[Entry] = field(default_factory=list)

    @property
    def title(self) -> str:
        return with_row(self.steps[0].flow, self.steps[0].iteration)

    @property
    def status(self) -> Status:
        return worst({step.status for step in self.steps})

    @property
    def went_wrong(self) -> bool:
        return self.status in ("failed", "error")

    @cached_property
    def first_given_cookies(self) -> Entry | None:
        return next((step for step in self.steps if may_set_cookies(step.record())), None)


class RunModel:
    def __init__(self, reader: Reader, whole: list[Entry], shown: list[Entry] | None = None) -> None:
        self.summary = summary_of(whole)
        self._reader = reader
        self._flows: dict[object, FlowModel] = {}
        for entry in shown or whole:
            self._flows.setdefault(entry.flow_key, FlowModel()).steps.append(entry)
        self.flows = sorted(self._flows.values(), key=lambda flow: not flow.went_wrong)
        failures = [step for flow in self.flows for step in flow.steps if step.status in ("failed", "error")]
        self.explained = {locator_of(step) for step in failures[:_FAILURES_IN_FULL]}

    def flow_of(self, entry: Entry) -> FlowModel:
        return self._flows[entry.flow_key]

    def span(self, first: Entry, last: Entry) -> tuple[float, float]:
        """Where a bar starts and how wide it is, in percent of the run."""
        whole = self.summary.duration_ms or 1
        start, last_start = (
            (entry.started_at - self.summary.started_at).total_seconds() * 1000 for entry in (first, last)
        )
        width = min(max((last_start + last.duration_ms - start) / whole * 100, 0.8), 100)
        return round(min(start / whole * 100, 100 - width), 2), round(width, 2)

    def last_pass(self, record: StepRecord) -> LastPass | None:
        return since_last_pass(self._passes, record)

    def curl(self, entry: Entry, record: StepRecord) -> str:
        """Empty if it is too long for a page."""
        given_cookies = self.flow_of(entry).first_given_cookies
        may_lack_cookies = given_cookies is not None and given_cookies.order() < entry.order()
        text = "\n".join(curl_lines(record, may_lack_cookies=may_lack_cookies))
        return text if len(text) <= _MAX_CURL_CHARACTERS else ""

    @cached_property
    def _passes(self) -> RecentPasses:
        return RecentPasses.before(self._reader, self.summary.started_at)
