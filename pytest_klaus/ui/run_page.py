"""A run, arranged for its page: by flow, with failures first."""

from datetime import timedelta
from functools import cache, cached_property

from pytest_klaus.history.baselines import LastPass, RecentPasses, since_last_pass
from pytest_klaus.history.entries import Entry
from pytest_klaus.history.reader import Reader
from pytest_klaus.history.stored_run import StoredFlow, StoredRun
from pytest_klaus.records import StepRecord
from pytest_klaus.render.curl import curl_lines, may_set_cookies

_MAX_CURL_CHARACTERS = 100_000
# A run in which everything broke would otherwise make a page of thousands of responses.
_FAILURES_IN_FULL = 20


def locator_of(entry: Entry) -> str:
    """Names a line by where it lies, which stays the same while its run grows."""
    return f"{'e' if entry.in_error_log else 'h'}{entry.source.path.stem}-{entry.offset}"


class RunPage:
    def __init__(self, reader: Reader, stored: StoredRun, shown: list[StoredFlow] | None = None) -> None:
        self.summary = stored.run
        flows = stored.flows if shown is None else shown
        self.flows = sorted(flows, key=lambda flow: not flow.went_wrong or flow.execution.is_replaced)
        failures = [step for flow in self.flows for step in flow.steps if step.status in ("failed", "error")]
        self.explained = {locator_of(step) for step in failures[:_FAILURES_IN_FULL]}
        self._reader = reader
        self._flows = {id(entry): flow for flow in stored.flows for entry in flow.steps}
        self._first_given_cookies = cache(_first_given_cookies)
        self._start = min((entry.started_at for entry in stored.entries), default=stored.run.started_at)
        self._length_ms = max(map(self._end_ms, stored.entries), default=0) or 1

    def flow_of(self, entry: Entry) -> StoredFlow:
        return self._flows[id(entry)]

    def span(self, first: Entry, last: Entry) -> tuple[float, float]:
        """Where a bar starts and how wide it is, in percent of the time from the first step to the last."""
        start = (self._end_ms(first) - first.duration_ms) / self._length_ms * 100
        width = min(max(self._end_ms(last) / self._length_ms * 100 - start, 0.8), 100)
        return round(min(start, 100 - width), 2), round(width, 2)

    def _end_ms(self, entry: Entry) -> float:
        return (entry.started_at - self._start) / timedelta(milliseconds=1) + entry.duration_ms

    def last_pass(self, record: StepRecord) -> LastPass | None:
        return since_last_pass(self._passes, record)

    def curl(self, entry: Entry, record: StepRecord) -> str:
        """Empty if it is too long for a page."""
        given_cookies = self._first_given_cookies(self.flow_of(entry))
        may_lack_cookies = given_cookies is not None and given_cookies.order() < entry.order()
        text = "\n".join(curl_lines(record, may_lack_cookies=may_lack_cookies))
        return text if len(text) <= _MAX_CURL_CHARACTERS else ""

    @cached_property
    def _passes(self) -> RecentPasses:
        return RecentPasses.before(self._reader, self.summary.started_at)


def _first_given_cookies(flow: StoredFlow) -> Entry | None:
    return next((step for step in flow.steps if may_set_cookies(step.record())), None)
