"""Feeds an SSE or WebSocket step from its history line. A recording ends where its step stopped listening."""

from collections.abc import Callable
from typing import Any

from pytest_klaus.base.errors import StepError
from pytest_klaus.base.values import ABSENT, as_text
from pytest_klaus.engine.checks.assertions import ItemJudge
from pytest_klaus.engine.checks.results import Result
from pytest_klaus.engine.steps.sse import SseAction
from pytest_klaus.engine.steps.web import WebAction
from pytest_klaus.engine.steps.websocket import WebSocketAction
from pytest_klaus.engine.variables.scope import Scope
from pytest_klaus.features.replay import masked_matching
from pytest_klaus.features.replay.requests import require_same
from pytest_klaus.features.replay.responses import RecordedExchange, shortened
from pytest_klaus.features.replay.step_replay import StepReplay
from pytest_klaus.flow.assertions import ItemMatch
from pytest_klaus.model.older_lines import cause_of
from pytest_klaus.model.size_limits import cut_of
from pytest_klaus.transport.base import Close
from pytest_klaus.transport.sse import Event

_WAITS = ("until", "expect")
_ENDED_EARLY = 'the recording ends where its "{}" matched, and the step now listens for longer; record it again'


class RecordedStream:
    """It stands in for the event source, or for the WebSocket's peer."""

    closed: Close | None = None

    def __init__(self, action: WebAction, exchange: RecordedExchange, replay: StepReplay) -> None:
        self.line = exchange.line
        self.undecided_waits: list[Result] = []
        self._action = action
        self._exchange = exchange
        self._replay = replay
        self._messages = map(as_text, self.line.stream or ())

    def play(self) -> list[Result]:
        action = self._action
        assert isinstance(action, SseAction | WebSocketAction)
        results = action.read(self._listen, self._judge) if isinstance(action, SseAction) else self._converse(action)
        for wait in self.undecided_waits:
            self._replay.mark_not_checked(wait)
        return [result for result in results if not any(result is wait for wait in self.undecided_waits)]

    def _judge(self, entry: ItemMatch, scope: Scope) -> ItemJudge:
        return _MaskedItemJudge(entry, scope, self)

    def _listen(self, take: Callable[[Event], bool]) -> None:
        limits, lost = self._action.step.sse, self._exchange.lost
        if not self._exchange.is_stream:
            return
        self._action.on_listening(True)
        for index, event in enumerate(self.line.events or ()):
            if cut := cut_of(event, "data"):
                lost[index] = shortened(f"event {index}", cut.size)
                if limits and limits.until:
                    raise StepError(lost[index])
            named = {key: text for key, text in (("event", event.event), ("id", event.id)) if text is not None}
            if not take(named | {"data": as_text(event.data)}):
                return
        self._reach_the_end(("until",))

    def _converse(self, action: WebSocketAction) -> list[Result]:
        response, ws = self.line.response, action.step.ws
        assert response is not None and ws is not None
        if response.status != 101:
            raise self._exchange.error()
        cut = cut_of(response, "body")
        if cut and (ws.until or any(move.expect for move in ws.script)):
            raise StepError(shortened("the messages", cut.size))
        is_whole = False

        def messages(recorded: Any) -> Any:
            """A script that stopped early has sent only the first of them."""
            unsent = recorded[len(action.sent) :] if isinstance(recorded, list) and not is_whole else []
            return [*action.sent, *unsent] or ABSENT

        try:
            results = action.converse(lambda stack: self, self._judge)
            is_whole = all(result.ok for result in results)
        finally:
            require_same(self.line, action, self._replay, messages)
        self._exchange.lost |= {None: shortened("the messages", cut.size)} if cut else {}
        return results

    def send(self, text: str) -> None:
        """What was sent is compared with the line afterwards."""

    def receive(self) -> str | None:
        if (message := next(self._messages, None)) is None:
            ws = self._action.step.ws
            self._reach_the_end(_WAITS if ws and ws.script and ws.script[-1].expect else ("until",))
            self.closed = None if self.line.close_code is None else Close(self.line.close_code, "")
        return message

    def _reach_the_end(self, last_waits: tuple[str, ...]) -> None:
        """Called when the recorded items run out. Raises StepError if the real stream may have had more."""
        line = self.line
        # An error that came from evaluating the flow, and not from the connection, is not just repeated.
        if line.error and not line.assertions and cause_of(line) != "flow":
            raise self._exchange.error()
        last = next((result for result in reversed(line.assertions) if result.kind in _WAITS), None)
        listened_on = any(result.kind == "closeCode" for result in line.assertions)
        if last and last.ok and last.kind in last_waits and not listened_on:
            raise StepError(_ENDED_EARLY.format(last.kind))


class _MaskedItemJudge(ItemJudge):
    """If a mask decides whether an item matches, it matches only if the recorded step stopped at it."""

    def __init__(self, entry: ItemMatch, scope: Scope, stream: RecordedStream) -> None:
        super().__init__(entry, scope)
        self._stream = stream
        self._is_undecided = False

    def matches(self, item: str) -> bool:
        if (verdict := masked_matching.item_verdict(self, item)) is not None:
            self._is_undecided &= not verdict
            return verdict
        self._is_undecided = True
        waits = (result for result in self._stream.line.assertions if result.kind in _WAITS)
        return any(wait.ok and wait.actual in (item, ABSENT) for wait in waits)

    def outcome(self, kind: str, noun: str, matched: str | None, seen: list[str]) -> Result:
        result = super().outcome(kind, noun, matched, seen)
        if self._is_undecided:
            self._stream.undecided_waits.append(result)
        return result
