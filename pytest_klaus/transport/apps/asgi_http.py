"""An HTTP request to an ASGI app."""

import asyncio
from collections.abc import Iterator
from typing import Any

from pytest_klaus.transport.apps.asgi_call import AsgiCall, Ended, ResponseStart, header_lines, scope_for
from pytest_klaus.transport.apps.call import ERROR_BODY, ERROR_HEADERS, checked_body, request_headers
from pytest_klaus.transport.apps.monitor import Monitor
from pytest_klaus.transport.apps.routes import of_starlette
from pytest_klaus.transport.apps.tasks import App, Message
from pytest_klaus.transport.base import Hop
from pytest_klaus.transport.loop import Loop


class HttpCall(AsgiCall):
    def __init__(self, hop: Hop, monitor: Monitor, loop: Loop, app: App, root_path: str, state: dict[str, Any]) -> None:
        scope = scope_for("http", "http", hop, request_headers(hop), root_path) | {"method": hop.method, "state": state}
        super().__init__(hop, monitor, loop, app, scope)
        self._has_asked = False
        # Made only if the app listens for the disconnect.
        self._is_over: asyncio.Event | None = None
        self._is_our_error = False

    def open(self) -> None:
        first = self.begin()
        self.matched = self.matched or of_starlette(self._scope)
        if isinstance(first, ResponseStart):
            self.status, self.header_lines = first
        elif first.error is None:
            raise self.failure("returned without starting a response")
        else:
            self.status, self.header_lines, self._is_our_error = 500, ERROR_HEADERS, True

    def chunks(self) -> Iterator[bytes]:
        return self.framed(iter([ERROR_BODY]) if self._is_our_error else self._chunks())

    def close(self) -> None:
        self._end(0)

    def _chunks(self) -> Iterator[bytes]:
        # For an event stream, running out of time is the usual end.
        is_endless = self.header("content-type").lower().startswith("text/event-stream")
        while True:
            item = self._next(hangs_if_late=not is_endless)
            if isinstance(item, Ended):
                if item.error is None:
                    raise self.failure("returned before its response was complete")
                raise self.broke_off(item.error)
            chunk, has_more = item
            if has_more:
                self._took_a_piece()
            yield chunk
            if not has_more:
                return

    async def _receive(self) -> Message:
        if not self._has_asked:
            self._has_asked = True
            return {"type": "http.request", "body": self.hop.body or b"", "more_body": False}
        if not (self._is_complete or self._is_disconnected):
            self._is_over = self._is_over or asyncio.Event()
            await self._is_over.wait()
        return {"type": "http.disconnect"}

    async def _send(self, message: Message) -> None:
        kind = message["type"]
        if kind == "http.response.start" and not self._sent_status:
            head = ResponseStart.checked(message["status"], header_lines(message.get("headers")))
            self._sent_status = head.status
            self._outbox.put(head)
        elif kind == "http.response.body" and self._sent_status and not self._is_complete:
            chunk = checked_body(message.get("body", b""))
            if message.get("more_body"):
                await self._put_piece((chunk, True))
            else:
                self._is_complete = True
                self._tell_disconnect(0)
                self._outbox.put((chunk, False))
        else:
            due = "nothing" if self._is_complete else f"http.response.{'body' if self._sent_status else 'start'}"
            raise RuntimeError(f"the app sent the ASGI message {kind} where {due} was due")

    def _tell_disconnect(self, code: int) -> None:
        if self._is_over:
            self._is_over.set()
