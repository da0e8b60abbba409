"""SSE and WebSocket steps, fed from their history lines. A recording ends where its step stopped listening."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import Any, cast

from msgspec.structs import replace

from pytest_klaus.base.errors import StepError
from pytest_klaus.base.values import ABSENT, as_text, parsed_if_json
from pytest_klaus.engine.checks.assertions import ItemJudge
from pytest_klaus.engine.checks.results import Result
from pytest_klaus.engine.steps.sse import SseAction
from pytest_klaus.engine.steps.websocket import WebSocketAction
from pytest_klaus.features.replay import masked_matching
from pytest_klaus.features.replay.actions import ReplayedWeb
from pytest_klaus.features.replay.responses import LostItems, PartlyKeptItems, shortened
from pytest_klaus.flow.assertions import ItemMatch
from pytest_klaus.model.records import RecordedRequest, StepRecord
from pytest_klaus.model.size_limits import cut_of
from pytest_klaus.transport.base import Close
from pytest_klaus.transport.deadline import Stop
from pytest_klaus.transport.sse import Event
from pytest_klaus.transport.websocket import Conversation

_WAITS = ("until", "expect")
# These errors came from evaluating the flow, not from the connection, so a replay does not just repeat them.
_AFTER_THE_EXCHANGE = ("cannot capture", "cannot collect", "unknown variable", "{{", "the peer closed the WebSocket")
_ENDED_EARLY = 'the recording ends where its "{}" matched, and the step now listens for longer; record it again'


class _ReplayedItemJudge(ItemJudge):
    """If a mask decides whether an item matches, it matches only if the recorded step stopped at it."""

    def __init__(self, entry: ItemMatch, action: "_Stream") -> None:
        super().__init__(entry, action.context.scope)
        self._action = action
        self._is_undecided = False

    def matches(self, item: str) -> bool:
        if (verdict := masked_matching.item_verdict(self, item)) is not None:
            self._is_undecided &= not verdict
            return verdict
        self._is_undecided = True
        line = self._action.line
        assert line is not None
        return any(wait.kind in _WAITS and wait.ok and wait.actual in (item, ABSENT) for wait in line.assertions)

    def outcome(self, kind: str, noun: str, matched: str | None, seen: list[str]) -> Result:
        result = super().outcome(kind, noun, matched, seen)
        if self._is_undecided:
            self._action.undecided_waits.append(result)
        return result


class _Stream(ReplayedWeb):
    def item_judge(self, entry: ItemMatch) -> ItemJudge:
        return _ReplayedItemJudge(entry, self)

    def perform(self, stop: Stop) -> list[Result]:
        self.undecided_waits: list[Result] = []
        results = super().perform(stop)
        for wait in self.undecided_waits:
            self.replay.mark_not_checked(wait)
        return [result for result in results if not any(result is wait for wait in self.undecided_waits)]

    def reach_the_end(self, last_waits: tuple[str, ...]) -> None:
        """Called when the recorded items run out. Raises StepError if the real stream may have had more."""
        line = self.line
        assert line is not None
        if line.error and not line.assertions and not as_text(line.error).startswith(_AFTER_THE_EXCHANGE):
            raise self.recorded_error()
        last = next((result for result in reversed(line.assertions) if result.kind in _WAITS), None)
        listened_on = any(result.kind == "closeCode" for result in line.assertions)
        if last and last.ok and last.kind in last_waits and not listened_on:
            raise StepError(_ENDED_EARLY.format(last.kind))


class ReplayedSse(_Stream, SseAction):
    def listen(self, stop: Stop, take: Callable[[Event], bool]) -> None:
        assert self.line is not None and self.step.sse is not None
        self._lost: dict[int, str] = {}
        if not self._was_stream:
            return
        self.on_listening(True)
        for index, event in enumerate(self.line.events or ()):
            if cut := cut_of(event, "data"):
                self._lost[index] = shortened(f"event {index}", cut.size)
                if self.step.sse.until:
                    raise StepError(self._lost[index])
            named = {key: text for key, text in (("event", event.event), ("id", event.id)) if text is not None}
            if not take(named | {"data": as_text(event.data)}):
                return
        self.reach_the_end(("until",))

    @property
    def _received(self) -> list[str]:
        return PartlyKeptItems(super()._received, self._lost) if self._lost else super()._received

    @property
    def items(self) -> list[str]:
        return self._received

    def members(self) -> dict[str, Callable[[], Any]]:
        def events() -> list[Any]:
            pairs = zip(self._events, self._received, strict=True)
            return [event.as_json() | {"data": parsed_if_json(data)} for event, data in pairs]

        return super().members() | {"events": events}

    def describe(self, record: StepRecord) -> None:
        super().describe(record)
        if record.response and self.line:
            record.events = (self.line.events or [])[: len(self._events)]


class _RecordedConversation:
    def __init__(self, messages: Iterator[str], at_the_end: Callable[[], Close | None]) -> None:
        self.closed: Close | None = None
        self._messages = messages
        self._at_the_end = at_the_end

    def send(self, text: str) -> None:
        """What was sent is compared with the line afterwards."""

    def receive(self) -> str | None:
        if (message := next(self._messages, None)) is None:
            self.closed = self._at_the_end()
        return message


class ReplayedWebSocket(_Stream, WebSocketAction):
    def as_recorded(self, recorded: RecordedRequest) -> RecordedRequest:
        """Only the URL is compared here. The messages are known only once the script has run."""
        return replace(recorded, url=super().as_recorded(recorded).url)

    def exchange(self, stop: Stop) -> list[Result]:
        line = self.line
        assert line is not None and line.response is not None
        if line.response.status != 101:
            raise self.recorded_error()
        cut = cut_of(line.response, "body")
        if cut and (self._ws.until or any(move.expect for move in self._ws.script)):
            raise StepError(shortened("the messages", cut.size))
        try:
            results = super().exchange(stop)
        except StepError:
            self._compare_messages(is_whole=False)
            raise
        self._compare_messages(is_whole=all(result.ok for result in results))
        if cut:
            self._received = LostItems(shortened("the messages", cut.size))
        return results

    def _compare_messages(self, *, is_whole: bool) -> None:
        """A script that stopped early has sent only the first of them."""

        def now(recorded: RecordedRequest) -> RecordedRequest:
            unsent = recorded.body[len(self._sent) :] if isinstance(recorded.body, list) and not is_whole else []
            return replace(recorded, body=[*self._sent, *unsent] or ABSENT)

        assert self.line is not None
        self.require_same(self.line, now)

    def _connect(self, stack: ExitStack, stop: Stop) -> Conversation:
        line, script = self.line, self._ws.script
        assert line is not None and line.response is not None
        messages = line.response.body if isinstance(line.response.body, list) else []

        def at_the_end() -> Close | None:
            self.reach_the_end(_WAITS if script and script[-1].expect else ("until",))
            return None if line.close_code is None else Close(line.close_code, "")

        return cast(Conversation, _RecordedConversation(map(as_text, messages), at_the_end))

    @property
    def items(self) -> list[str]:
        return self._received

    def members(self) -> dict[str, Callable[[], Any]]:
        return {"messages": lambda: [parsed_if_json(message) for message in self._received]}

    def describe(self, record: StepRecord) -> None:
        super().describe(record)
        record.close_code = self._close.code
        if record.response and isinstance(record.response.body, list):
            record.response.body = record.response.body[: len(self._received)]
