"""Each kind of step, answered from its history line. Assertions and captures use the same code as in a real run."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, TypeVar

from msgspec.structs import replace

from pytest_klaus.base.errors import StepError
from pytest_klaus.base.values import ABSENT, as_text, compact
from pytest_klaus.engine.checks.body import ResponseBody
from pytest_klaus.engine.checks.results import ReadableBody, Result, result
from pytest_klaus.engine.checks.that import named_in
from pytest_klaus.engine.context import Context
from pytest_klaus.engine.replay_protocol import RunInner
from pytest_klaus.engine.steps.check import CheckAction
from pytest_klaus.engine.steps.flow import FlowAction
from pytest_klaus.engine.steps.http import HttpAction
from pytest_klaus.engine.steps.value import JsonBody, ValueAction
from pytest_klaus.engine.steps.web import WebAction
from pytest_klaus.features.replay import requests
from pytest_klaus.features.replay.checks import ReplayedAction
from pytest_klaus.features.replay.masked_matching import has_mask, may_match
from pytest_klaus.features.replay.responses import PartlyKept, ReplayedResponse, shortened
from pytest_klaus.flow.assertions import Assertions
from pytest_klaus.flow.model import Step
from pytest_klaus.flow.requests import Capture
from pytest_klaus.model.records import MASK, RecordedRequest, StepRecord
from pytest_klaus.model.size_limits import cut_of
from pytest_klaus.transport.cookies import name_and_value
from pytest_klaus.transport.deadline import Stop

T = TypeVar("T")

_KINDS = {"http": "a request", "sse": "an event stream", "ws": "a WebSocket", "call": "a call"}


class ReplayedExchange(ReplayedAction):
    """A step that would send a request or call a function, and so needs a recorded answer."""

    def as_recorded(self, recorded: RecordedRequest) -> RecordedRequest:
        """The request as it is now, to be compared with `recorded`."""
        raise NotImplementedError

    def find_line(self) -> StepRecord:
        """If the flow was recorded several times, from a recording that made the same request. Raises StepError."""
        replay, first_error = self.replay, None
        recordings = list(replay.recordings)
        for index in range(len(recordings) or 1):
            if index:
                replay.use_recordings(recordings[index:])
                self.prepare()
            try:
                self.require_same(line := replay.answer(), self.as_recorded)
            except StepError as error:
                first_error = first_error or error
                continue
            self.line, self.duration_ms = line, line.duration_ms
            return line
        replay.use_recordings(recordings)
        raise first_error or StepError("the step has no recording")

    def require_same(self, line: StepRecord, now: Callable[[RecordedRequest], RecordedRequest]) -> None:
        assert line.request is not None
        kind = self.step.kind
        # Older lines have no `kind`, so an event stream that got no response reads as a plain request.
        if line.kind != kind and (line.response or kind != "sse"):
            raise StepError(f"the step is {_KINDS[kind]}, but was recorded as {_KINDS.get(line.kind, line.kind)}")
        request = now(line.request)
        if requests.changes(line.request, request) or requests.differs_past_the_cut(line.request, request):
            masked = [self.context.scope.masker.request(side) for side in (line.request, request)]
            if changes := requests.changes(*masked):
                raise StepError(f"the request is not the recorded one; {'; '.join(changes)}")
            if requests.differs_past_the_cut(*masked):
                self.replay.not_checked["the end of the request's body"] = None

    def recorded_error(self) -> StepError:
        assert self.line is not None
        words = as_text(self.line.error or "history has no response")
        return StepError(f"as recorded: {words}", traceback=self.line.traceback)


class ReplayedWeb(ReplayedExchange, WebAction):
    def __init__(self, step: Step, context: Context) -> None:
        super().__init__(step, context)
        # The cookies that earlier steps received. FlowReplay replaces this with one dict for the whole flow.
        self.cookies_so_far: dict[str, str] = {}

    @property
    def document(self) -> ReadableBody:
        return self.body

    def as_recorded(self, recorded: RecordedRequest) -> RecordedRequest:
        assert self.recorded is not None
        return self.recorded

    def perform(self, stop: Stop) -> list[Result]:
        line = self.find_line()
        if line.response is None:
            raise self.recorded_error()
        self.response = ReplayedResponse(line, line.response)
        self.body = ResponseBody(self.response, self.step.request.parse_as if self.step.request else None)
        if self._jar is not None:
            self.cookies_so_far.update(map(name_and_value, self.response.set_cookies))
            if line.redirects:
                # History has only the last response, so any cookie may have been set.
                self.cookies_so_far[MASK] = ""
        self.replay.is_answered = True
        return self.exchange(stop) + self.replay.failures_to_repeat()

    def own_results(self, block: Assertions) -> Iterator[Result]:
        own = super().own_results
        return iter(self._for_each_text(lambda: [*own(block)], _oks)) if block.body_text else own(block)

    def own_capture(self, source: str | Capture, as_list: bool) -> Any:
        take = partial(super().own_capture, source, as_list)
        reads_text = isinstance(source, Capture) and source.regex and not (source.header or source.cookie)
        if not reads_text:
            return take()
        try:
            return self._for_each_text(take, compact)
        except StepError:
            recorded = self.recorded_capture(source, as_list)[1]
            if recorded is ABSENT or not (has_mask(recorded) or self._some_layout_gives(take, recorded)):
                raise
            return recorded

    def _some_layout_gives(self, take: Callable[[], Any], recorded: Any) -> bool:
        """Whether a regex capture gives the recorded value on any usual formatting of the JSON body."""
        response = self.response
        for text in response.layouts() if isinstance(response, ReplayedResponse) else ():
            response.text = text
            try:
                if may_match(take(), recorded):
                    return True
            except StepError:
                continue
            finally:
                del response.text
        return False

    def _for_each_text(self, evaluate: Callable[[], T], outcome: Callable[[T], Any]) -> T:
        """Evaluates on each formatting of a JSON body that fits its length. Raises StepError if they disagree."""
        response = self.response
        first = evaluate()
        if isinstance(response, ReplayedResponse) and response.content is not None:
            for text in response.texts[1:]:
                response.text = text
                try:
                    if outcome(evaluate()) != outcome(first):
                        response.only_text()
                finally:
                    response.text = response.texts[0]
        return first

    def _jar_values(self) -> dict[str, str]:
        return self.cookies_so_far if self._jar is not None else {}

    def headers_may_hide(self, source: Capture) -> bool:
        if source.header:
            return MASK in self.response.headers.get(self.context.scope.text(source.header).lower(), "")
        cookies = [*self.response.set_cookies, *(f"{name}={value}" for name, value in self._jar_values().items())]
        return bool(self.response.redirects) or any(
            MASK in name or (name == source.cookie and MASK in value) for name, value in map(name_and_value, cookies)
        )

    def members(self) -> dict[str, Callable[[], Any]]:
        """A getter for each member of `response` except status and headers. It raises if history lacks the data."""
        response = self.response
        if not isinstance(response, ReplayedResponse) or response.content is None:
            return {}
        return {
            "body": lambda: response.text if self.body.json is ABSENT else self.body.json,
            "text": response.only_text,
            "size": response.size,
            "sha256": lambda: response.fingerprint().sha256,
        }

    def response_variable(self) -> dict[str, Any]:
        return _partly_kept({"status": self.response.status, "headers": self.response.headers}, self.members())

    def describe(self, record: StepRecord) -> None:
        WebAction.describe(self, record)
        if line := self.line:
            assert line.request is not None
            # Only the recorded request has what `auth` added, and the real origin.
            record.request = line.request
            record.response = line.response and replace(line.response)
            record.traceback = line.traceback


class ReplayedHttp(ReplayedWeb, HttpAction):
    def exchange(self, stop: Stop) -> list[Result]:
        if self.response.content is None:
            raise self.recorded_error()
        return []


class ReplayedValue(ReplayedAction, ValueAction):
    @property
    def document(self) -> ReadableBody:
        return JsonBody(self.value)

    @property
    def _answer_has_mask(self) -> bool:
        return has_mask(self.value)


class ReplayedCall(ReplayedExchange, ReplayedValue):
    _arguments: Any = ABSENT

    def prepare(self) -> None:
        self._arguments = self.context.scope.typed(self.step.arguments)
        for name, value in self._arguments.items():
            self.context.scope.learn(name, value)

    def as_recorded(self, recorded: RecordedRequest) -> RecordedRequest:
        return RecordedRequest("CALL", self.step.call or "", body=self._arguments)

    def perform(self, stop: Stop) -> list[Result]:
        line = self.find_line()
        if line.response is None:
            if failed := next((entry for entry in line.assertions if entry.kind == "call"), None):
                self.is_cut_short = True
                return [result(self.step, "call", "call", False, ABSENT, ABSENT, failed.message or "")]
            raise self.recorded_error()
        self.replay.is_answered, self.value = True, line.response.body
        if (cut := cut_of(line.response, "body")) and self._reads_result():
            raise StepError(shortened("the result", cut.size))
        return self.replay.failures_to_repeat()

    def _reads_result(self) -> bool:
        step, block = self.step, self.step.checks
        checks_it = block and (block.reads_body or block.snapshot or "response" in named_in(block))
        return bool(step.capture or step.collect or checks_it)

    def describe(self, record: StepRecord) -> None:
        if line := self.line:
            record.request, record.traceback = line.request, line.traceback
            record.response = line.response and replace(line.response)
        elif self._arguments is not ABSENT:
            record.request = RecordedRequest("CALL", self.step.call or "", body=self._arguments)


class ReplayedFlow(ReplayedValue, FlowAction):
    def __init__(self, step: Step, context: Context, run: RunInner, steps_not_checked: Callable[[], int]) -> None:
        FlowAction.__init__(self, step, context, run)
        self.has_steps_not_checked = False
        self._steps_not_checked = steps_not_checked

    def perform(self, stop: Stop) -> list[Result]:
        before = self._steps_not_checked()
        try:
            return super().perform(stop)
        finally:
            self.has_steps_not_checked = self._steps_not_checked() > before
            self.replay.is_answered = True
            if line := self.replay.line:
                self.duration_ms = line.duration_ms
            elif self.step.checks and self.step.checks.duration and not self.is_cut_short:
                self.replay.answer()


class ReplayedCheck(ReplayedAction, CheckAction):
    def perform(self, stop: Stop) -> list[Result]:
        self.replay.is_answered = True
        return []


def _oks(results: list[Result]) -> list[bool]:
    return [found.ok for found in results]


def _partly_kept(known: dict[str, Any], makers: dict[str, Callable[[], Any]]) -> PartlyKept:
    missing = {}
    for name, make in makers.items():
        try:
            known[name] = make()
        except StepError as error:
            missing[name] = str(error)
    return PartlyKept(known, missing)
