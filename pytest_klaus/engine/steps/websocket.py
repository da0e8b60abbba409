"""A WebSocket step: sends its messages, and receives until its script ends or a limit is reached."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from typing import Any, NamedTuple, Protocol

from pytest_klaus.base.errors import StepError
from pytest_klaus.base.values import compact
from pytest_klaus.engine.checks.assertions import ItemJudge, JudgeMaker
from pytest_klaus.engine.checks.results import Result
from pytest_klaus.engine.context import Context
from pytest_klaus.engine.steps.web import WebAction
from pytest_klaus.flow.model import Step
from pytest_klaus.transport.address import split_url
from pytest_klaus.transport.base import Close
from pytest_klaus.transport.deadline import Stop
from pytest_klaus.transport.websocket import connected

_NORMAL_CLOSE_CODES = (None, 1000, 1001)


class _Wait(NamedTuple):
    kind: str
    judge: ItemJudge


class Peer(Protocol):
    closed: Close | None

    def send(self, text: str) -> None: ...

    def receive(self) -> str | None: ...


class WebSocketAction(WebAction):
    def __init__(self, step: Step, context: Context) -> None:
        super().__init__(step, context)
        assert step.ws is not None
        self.sent: list[Any] = []
        self._ws = step.ws

    def send(self, stop: Stop) -> list[Result]:
        return self.converse(partial(self._connect, stop))

    def converse(self, connect: Callable[[ExitStack], Peer], judge: JudgeMaker = ItemJudge) -> list[Result]:
        started = time.perf_counter()
        script = self._script(judge)
        asserts_close = bool(self.step.checks and self.step.checks.close_code is not None)
        self.exchange.response.overhead_seconds = time.perf_counter() - started
        with ExitStack() as stack:
            peer = connect(stack)
            try:
                results = self._run_script(peer, script)
                self.on_listening(True)
                ends_on_a_match = bool(script) and isinstance(script[-1], _Wait)
                if all(result.ok for result in results) and (asserts_close or not ends_on_a_match):
                    for _ in self._incoming(peer):
                        pass
            finally:
                self.exchange.close_code, reason = peer.closed or (None, "")
            self._ended_at = time.perf_counter()
        if (code := self.exchange.close_code) not in _NORMAL_CLOSE_CODES and not asserts_close:
            self.broke_off, reason = False, reason and f" ({reason})"
            raise StepError(f"the peer closed the WebSocket with code {code}{reason}; if it should, assert closeCode")
        return results

    def _connect(self, stop: Stop, stack: ExitStack) -> Peer:
        """Repeats the handshake if the server answers with a Digest challenge."""
        ws, request, response, tries = self._ws, self.request, self.exchange.response, 0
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

    def _script(self, judge: JudgeMaker) -> list[Any]:
        """Each message to send and each wait, in order."""
        ws, scope = self._ws, self.context.scope
        script = [scope.value(message) for message in ws.send]
        for line in ws.script:
            script.append(_Wait("expect", judge(line.expect, scope)) if line.expect else scope.value(line.send))
        return script + ([_Wait("until", judge(ws.until, scope))] if ws.until else [])

    def _run_script(self, peer: Peer, script: list[Any]) -> list[Result]:
        """Stops at the first `expect` or `until` that no message matches."""
        results, request = [], self.exchange.request
        assert request is not None
        unsent = sum(not isinstance(action, _Wait) for action in script)
        for action in script:
            if isinstance(action, _Wait):
                self.on_listening(len(self.sent) == unsent)
                before = len(self.exchange.messages)
                matched = next(filter(action.judge.matches, self._incoming(peer)), None)
                results.append(action.judge.outcome(action.kind, "message", matched, self.exchange.messages[before:]))
                if matched is None:
                    break
            else:
                peer.send(action if isinstance(action, str) else compact(action))
                self.sent.append(action)
                request.body = self.sent
                self.exchange.sent_after.append(len(self.exchange.messages))
        return results

    def _incoming(self, peer: Peer) -> Iterator[str]:
        while len(self.exchange.messages) < self._ws.max_messages and (message := peer.receive()) is not None:
            self.exchange.messages.append(message)
            yield message
