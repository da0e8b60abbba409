"""A WebSocket to an ASGI app."""

import asyncio
import base64
import os
from typing import Any

from pytest_klaus.transport.apps.asgi_call import AsgiCall, Disconnected, Ended, ResponseStart, header_lines, scope_for
from pytest_klaus.transport.apps.call import ERROR_HEADERS, checked_body, request_headers
from pytest_klaus.transport.apps.monitor import Monitor
from pytest_klaus.transport.apps.tasks import App, Message
from pytest_klaus.transport.base import Close, Hop, is_close_code
from pytest_klaus.transport.loop import Loop

_NORMAL = 1000
_DROPPED = 1006
_UPGRADE = {"upgrade": "websocket", "connection": "Upgrade"}


class WebSocketCall(AsgiCall):
    def __init__(self, hop: Hop, monitor: Monitor, loop: Loop, app: App, root_path: str, state: dict[str, Any]) -> None:
        handshake = {"sec-websocket-key": base64.b64encode(os.urandom(16)).decode(), "sec-websocket-version": "13"}
        headers = request_headers(hop) | _UPGRADE
        headers |= {name: value for name, value in handshake.items() if name not in headers}
        offered = [name for word in headers.get("sec-websocket-protocol", "").split(",") if (name := word.strip())]
        own = {"subprotocols": offered, "state": state, "extensions": {"websocket.http.response": {}}}
        super().__init__(hop, monitor, loop, app, scope_for("websocket", "ws", hop, headers, root_path) | own)
        self._inbox: asyncio.Queue[Message] = asyncio.Queue()
        self._inbox.put_nowait({"type": "websocket.connect"})

    def open(self) -> None:
        first = self.begin()
        if isinstance(first, ResponseStart):
            self.status, self.header_lines = first
        elif first.error is None:
            raise self.failure("returned without accepting or refusing the WebSocket")
        else:
            self.status, self.header_lines = 500, ERROR_HEADERS

    def send(self, text: str) -> None:
        message = {"type": "websocket.receive", "text": text.encode("utf-8", "replace").decode()}
        self._loop.call_soon(self._inbox.put_nowait, message)

    def receive(self, room: int) -> str | bytes | Close:
        item: str | bytes | Close | Ended = self._next(hangs_if_late=False)
        if isinstance(item, Ended):
            if item.error is not None:
                raise self.broke_off(item.error, "while the WebSocket was open")
            raise self.failure("returned without closing the WebSocket, so a server would drop the connection")
        if not isinstance(item, Close):
            self._took_a_piece()
        return item

    def close(self, *, in_good_order: bool) -> None:
        self._end(_NORMAL if in_good_order else _DROPPED)

    async def _receive(self) -> Message:
        message = await self._inbox.get()
        if message["type"] == "websocket.disconnect":
            self._inbox.put_nowait(message)
        return message

    async def _send(self, message: Message) -> None:
        kind, is_open = message["type"], self._sent_status == 101 and not self._is_complete
        if self._is_disconnected:
            await asyncio.sleep(0)
            if kind != "websocket.close":
                raise Disconnected
        elif kind == "websocket.send" and is_open:
            text = message.get("text")
            await self._put_piece(
                text.encode().decode() if isinstance(text, str) else checked_body(message.get("bytes"))
            )
        elif kind == "websocket.close" and is_open:
            if not is_close_code(code := int(message.get("code") or _NORMAL)):
                raise ValueError(f"{code} is not a code that a WebSocket can be closed with")
            self._outbox.put(Close(code, message.get("reason") or ""))
            self._finish(code)
        elif kind == "websocket.accept" and not self._sent_status:
            chosen = [("sec-websocket-protocol", message["subprotocol"])] if message.get("subprotocol") else []
            self._answer(101, [*_UPGRADE.items(), *chosen, *header_lines(message.get("headers"))])
        elif kind in ("websocket.close", "websocket.http.response.start") and not self._sent_status:
            self._answer(message.get("status", 403), header_lines(message.get("headers")))
            self._finish(_DROPPED)
        elif kind != "websocket.http.response.body" or self._sent_status in (0, 101):
            state = "open" if is_open else "closed" if self._sent_status else "not yet accepted"
            raise RuntimeError(f"the app sent the ASGI message {kind} to a WebSocket that is {state}")

    def _answer(self, status: int, lines: list[tuple[str, str]]) -> None:
        head = ResponseStart.checked(status, lines)
        self._sent_status = head.status
        self._outbox.put(head)

    def _finish(self, code: int) -> None:
        self._is_complete = True
        self._tell_disconnect(code)

    def _tell_disconnect(self, code: int) -> None:
        self._inbox.put_nowait({"type": "websocket.disconnect", "code": code, "reason": ""})
