"""A WebSocket step: sends its messages, and receives until its script ends or a limit is reached."""

import time
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from typing import Any, NamedTuple

from pytest_klaus.base.errors import StepError
from pytest_klaus.base.values import ABSENT, compact, parsed_if_json
from pytest_klaus.engine.checks import assertions as checks
from pytest_klaus.engine.checks import captures
from pytest_klaus.engine.checks.assertions import ItemJudge
from pytest_klaus.engine.checks.results import Result
from pytest_klaus.engine.context import Context
from pytest_klaus.engine.steps.web import WebAction
from pytest_klaus.flow.assertions import Assertions
from pytest_klaus.flow.model import Step
from pytest_klaus.flow.requests import Capture
from pytest_klaus.model.records import StepRecord
from pytest_klaus.transport.address import split_url
from pytest_klaus.transport.base import Close
from pytest_klaus.transport.deadline import Stop
from pytest_klaus.transport.websocket import Conversation, connected

_NORMAL_CLOSE_CODES = (None, 1000, 1001)


class _Wait(NamedTuple):
    kind: str
    judge: ItemJudge


class WebSocketAction(WebAction):
    def __init__(self, step: Step, context: Context) -> None:
        super().__init__(step, context)
        assert step.ws is not None
        self._ws = step.ws
        self._sent: list[Any] = []
        self._sent_after: list[int] = []
        self._received: list[str] = []
        self._conversation: Conversation | None = None

    @property
    def item_count(self) -> int:
        return len(self._received)

    @property
    def _close(self) -> Close:
        return (self._conversation and self._conversation.closed) or Close(None, "")

    def exchange(self, stop: Stop) -> list[Result]:
        started = time.perf_counter()
        script = self._script()
        asserts_close = bool(self.step.checks and self.step.checks.close_code is not None)
        self.response.overhead_seconds = time.perf_counter() - started
        with ExitStack() as stack:
            self._conversation = self._connect(stack, stop)
            results = self._run_script(self._conversation, script)
            self.on_listening(True)
            ends_on_a_match = bool(script) and isinstance(script[-1], _Wait)
            if all(result.ok for result in results) and (asserts_close or not ends_on_a_match):
                for _ in self._incoming(self._conversation):
                    pass
            ended_at = time.perf_counter()
        self.ended_at = ended_at
        if self._close.code not in _NORMAL_CLOSE_CODES and not asserts_close:
            reason = f" ({self._close.reason})" if self._close.reason else ""
            raise StepError(
                f"the peer closed the WebSocket with code {self._close.code}{reason}; if it should, assert closeCode"
            )
        return results

    def _connect(self, stack: ExitStack, stop: Stop) -> Conversation:
        """Repeats the handshake if the server answers with a Digest challenge."""
        ws, request, response, tries = self._ws, self.request, self.response, 0
        connect = partial(connected, self.context.client(), request, response, stop)
        while True:
            try:
                return stack.enter_context(connect(max_duration_ms=ws.max_duration_ms, subprotocols=ws.subprotocols))
            except StepError:
                if response.status != 401 or request.answer_challenge is None:
                    raise
                lines, target = response.header_values.get("www-authenticate", []), split_url(request.url, "ws").target
                if (proof := request.answer_challenge(lines, "GET", target, None, tries)) is None:
                    raise
            request.headers["Authorization"], tries = proof, tries + 1
            response.forget_head()

    def _script(self) -> list[Any]:
        """Each message to send and each wait, in order."""
        ws, scope = self._ws, self.context.scope
        script = [scope.value(message) for message in ws.send]
        for line in ws.script:
            script.append(_Wait("expect", self.item_judge(line.expect)) if line.expect else scope.value(line.send))
        return script + ([_Wait("until", self.item_judge(ws.until))] if ws.until else [])

    def _run_script(self, conversation: Conversation, script: list[Any]) -> list[Result]:
        """Stops at the first `expect` or `until` that no message matches."""
        results = []
        unsent = sum(not isinstance(action, _Wait) for action in script)
        for action in script:
            if isinstance(action, _Wait):
                self.on_listening(len(self._sent) == unsent)
                before = len(self._received)
                matched = next(filter(action.judge.matches, self._incoming(conversation)), None)
                results.append(action.judge.outcome(action.kind, "message", matched, self._received[before:]))
                if matched is None:
                    break
            else:
                conversation.send(action if isinstance(action, str) else compact(action))
                self._sent.append(action)
                self._sent_after.append(len(self._received))
        return results

    def _incoming(self, conversation: Conversation) -> Iterator[str]:
        while len(self._received) < self._ws.max_messages and (message := conversation.receive()) is not None:
            self._received.append(message)
            yield message

    def check(self, block: Assertions) -> Iterator[Result]:
        yield from self.check_head(block)
        yield from checks.on_duration(block, self.duration_ms)
        yield from checks.on_items(block.message_count, block.messages, "message", self._received, self.context.scope)
        yield from checks.on_close_code(block, self._close.code)

    def capture_content(self, source: str | Capture, as_list: bool) -> Any:
        return captures.from_items(source, self._received, self.context.scope, as_list)

    def response_variable(self) -> dict[str, Any]:
        return super().response_variable() | {"messages": [parsed_if_json(message) for message in self._received]}

    def describe(self, record: StepRecord) -> None:
        super().describe(record)
        record.close_code = self._close.code
        record.sent_after = self._sent_after or None
        if record.request:
            record.request.body = self._sent or ABSENT
        if record.response and record.response.status == 101:
            record.response.body = self._received
