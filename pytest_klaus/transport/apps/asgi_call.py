"""The base of HTTP and WebSocket calls to an ASGI app: passing messages between two threads, and ending the call."""

import asyncio
import queue
import re
from abc import abstractmethod
from collections.abc import Iterable
from typing import Any, NamedTuple
from urllib.parse import unquote

from pytest_klaus.base.tracebacks import first_cause
from pytest_klaus.transport.apps.call import CLIENT, CURRENT, Call, checked_head
from pytest_klaus.transport.apps.monitor import Monitor
from pytest_klaus.transport.apps.tasks import App, AppTask, Message
from pytest_klaus.transport.base import HeaderLines, Hop
from pytest_klaus.transport.deadline import Expired
from pytest_klaus.transport.headers import as_lines
from pytest_klaus.transport.loop import Loop

# How long a step waits for the app's call to return: for its background tasks, or for it to see the disconnect.
LINGER_SECONDS = 0.25
# After a 500, the exception is still on its way out through the app's middleware.
_ERROR_LINGER_SECONDS = 2
# An app that streams is paused once the step has this many chunks left to read.
_MAX_UNREAD = 32
_UNSENDABLE = re.compile(r"\A[ \t]|[ \t]\Z|[\f\v]")


class ResponseStart(NamedTuple):
    status: int
    lines: HeaderLines

    @classmethod
    def checked(cls, status: int, lines: HeaderLines) -> "ResponseStart":
        """Raises for what uvicorn refuses, which is more than a WSGI server does."""
        head = cls(*checked_head(status, lines))
        if head.status > 599:
            raise ValueError(f"{status} is not the status of an HTTP response")
        for name, value in lines:
            if _UNSENDABLE.search(value):
                raise ValueError(f"the response header {name!r} has white space at an end, or a page break")
            if name.lower() == "transfer-encoding" and value.lower() != "chunked":
                raise ValueError("Transfer-Encoding can only be chunked")
        return head


class Ended(NamedTuple):
    """The app's call has returned, or raised `error`."""

    error: BaseException | None


class Disconnected(OSError):
    """What an app gets for sending to a WebSocket that is closed."""


class AsgiCall(Call):
    """Coroutines, and methods marked "On the loop", run on the event loop. The rest run on the step's thread."""

    def __init__(self, hop: Hop, monitor: Monitor, loop: Loop, app: App, scope: dict[str, Any]) -> None:
        super().__init__(hop, monitor)
        self.task = AppTask(loop, monitor, self._call, self._ended)
        self._loop = loop
        self._app = app
        self._scope = scope
        self._outbox: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._unread = 0
        self._has_room: asyncio.Event | None = None
        # The status that the app has sent, and whether it has sent all that it had to.
        self._sent_status = 0
        self._is_complete = False
        self._is_disconnected = False

    @abstractmethod
    async def _receive(self) -> Message: ...

    @abstractmethod
    async def _send(self, message: Message) -> None: ...

    @abstractmethod
    def _tell_disconnect(self, code: int) -> None:
        """On the loop."""

    def begin(self) -> ResponseStart | Ended:
        """Calls the app, and waits until it starts a response or returns."""
        self.task.start()
        try:
            first: ResponseStart | Ended = self._next(hangs_if_late=True)
        except BaseException:
            self._end(1006)
            raise
        return first

    def _next(self, *, hangs_if_late: bool) -> Any:
        try:
            return self.clock.next_of(self._outbox)
        except BaseException as error:
            if hangs_if_late or not isinstance(error, Expired):
                self.hop.tracebacks.extend(self.hop.deadline.as_overhead(self.task.stacks))
            raise

    def _took_a_piece(self) -> None:
        self._loop.call_soon(self._make_room)

    def _end(self, code: int) -> None:
        """After a complete response the app may keep working. Otherwise it gets a disconnect, then is cancelled."""
        try:
            if not self.task.done.is_set():
                self.hop.deadline.as_overhead(lambda: self._linger(code))
        finally:
            self._is_closed = True

    def _linger(self, code: int) -> None:
        if not self._is_complete:
            self._loop.call_soon(self._disconnect, code)
        seconds = _ERROR_LINGER_SECONDS if self._sent_status == 500 else LINGER_SECONDS
        if not self.monitor.wait(self.task.done, seconds) and not self._is_complete:
            self.task.cancel()

    def _looks_fine(self) -> bool:
        return (self._is_complete or self._is_disconnected) and 0 < self._sent_status < 500

    async def _call(self) -> None:
        CURRENT.set(self)
        await self._app(self._scope, self._receive, self._send)

    async def _put_piece(self, piece: object) -> None:
        """Queues a chunk of a stream, and yields, so that an endless one cannot fill memory or block the loop."""
        if not self._is_disconnected:
            self._outbox.put(piece)
            self._unread += 1
        await asyncio.sleep(0)
        while self._unread >= _MAX_UNREAD and not self._is_disconnected:
            self._has_room = self._has_room or asyncio.Event()
            await self._has_room.wait()

    def _make_room(self) -> None:
        """On the loop."""
        self._unread -= 1
        if self._has_room:
            self._has_room.set()
            self._has_room = None

    def _disconnect(self, code: int) -> None:
        """On the loop."""
        self._is_disconnected = True
        self._make_room()
        self._tell_disconnect(code)

    def _ended(self, error: BaseException | None) -> None:
        """On the loop. An exception such as ClientDisconnect, after the client has left, is a normal end."""
        has_left = self._is_disconnected or self._is_complete
        if error is not None and has_left and "Disconnect" in type(first_cause(error)).__name__:
            error = None
        if error is not None:
            self.raised(error)
        self._outbox.put(Ended(error))


def scope_for(kind: str, scheme: str, hop: Hop, headers: dict[str, str], root_path: str) -> dict[str, Any]:
    origin = hop.address.origin
    path, _, query = hop.address.target.partition("?")
    return {
        "type": kind,
        # From 2.4 on, Starlette would notice a disconnect only when a stream next has something to send.
        "asgi": {"version": "3.0", "spec_version": "2.3"},
        "http_version": "1.1",
        "scheme": f"{scheme}s" if origin.secure else scheme,
        "path": unquote(path),
        "raw_path": path.encode(),
        "query_string": query.encode(),
        "root_path": unquote(root_path),
        "headers": [(name.encode("latin-1"), value.encode("latin-1")) for name, value in as_lines(headers)],
        "client": CLIENT,
        "server": (origin.host, origin.port),
    }


def header_lines(headers: Iterable[tuple[bytes, bytes]] | None) -> HeaderLines:
    try:
        return [(name.decode("latin-1"), value.decode("latin-1")) for name, value in headers or ()]
    except AttributeError:
        raise TypeError("the names and values of response headers must be bytes") from None
