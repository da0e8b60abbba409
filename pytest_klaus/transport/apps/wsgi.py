"""A WSGI app, called on the thread that asks: a test's database transaction belongs to that thread."""

import io
import sys
import traceback
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any
from urllib.parse import unquote
from wsgiref.util import is_hop_by_hop

from pytest_klaus.base import tracebacks
from pytest_klaus.base.errors import StepError
from pytest_klaus.transport.apps import frameworks
from pytest_klaus.transport.apps.call import (
    CLIENT,
    CURRENT,
    ERROR_BODY,
    ERROR_HEADERS,
    Call,
    checked_body,
    checked_head,
    peer,
    request_headers,
)
from pytest_klaus.transport.apps.monitor import Monitor
from pytest_klaus.transport.base import Answer, Channel, HeaderLines, Hop
from pytest_klaus.transport.deadline import Stop


class WsgiServer:
    def __init__(self, app: Callable[..., Iterable[bytes]], monitor: Monitor) -> None:
        self._app = app
        self._monitor = monitor
        self._signals = frameworks.FrameworkSignals()

    def start(self, stop: Stop, limit_ms: int = 0) -> None:
        """WSGI has no startup."""

    def send(self, hop: Hop, root_path: str) -> Answer:
        self._signals.listen()
        call = _WsgiCall(hop, self._monitor)
        try:
            call.begin(self._app, _environ(hop, root_path))
        except BaseException:
            call.close()
            raise
        return call

    def open_websocket(self, hop: Hop, root_path: str) -> Channel:
        raise StepError(f"{peer(hop.address)} is a WSGI app, and WSGI has no WebSockets; use an ASGI app or a server")

    def close(self) -> None:
        self._signals.close()


class _Raised(Exception):
    """The app raised `error`, and its traceback has already been recorded."""

    def __init__(self, error: BaseException) -> None:
        self.error = error


class _WsgiCall(Call):
    def __init__(self, hop: Hop, monitor: Monitor) -> None:
        super().__init__(hop, monitor)
        self._iterable: Iterable[bytes] = ()
        self._iterator: Iterator[bytes] | None = None
        self._pending: deque[bytes] = deque()
        self._head_is_sent = False
        self._is_closing = False

    def begin(self, app: Callable[..., Iterable[bytes]], environ: dict[str, Any]) -> None:
        """Runs the app up to the first bytes of the body. Until then, it may still change its status and headers."""

        def call() -> None:
            self._iterable = app(environ, self._start_response)
            if isinstance(self._iterable, bytes | str) or not hasattr(self._iterable, "__iter__"):
                raise TypeError(f"a WSGI app must return an iterable of bytes, not {type(self._iterable).__name__}")
            self._iterator = iter(self._iterable)

        try:
            self._in_app(call)
            self._read()
        except _Raised as raised:
            if self._head_is_sent:
                raise self.broke_off(raised.error) from None
            self.status, self.header_lines, self._iterator = 500, ERROR_HEADERS, None
            self._pending.append(ERROR_BODY)
        if not self.status:
            raise self.failure("returned without calling start_response")
        self._head_is_sent = True

    def chunks(self) -> Iterator[bytes]:
        return self.framed(self._chunks())

    def close(self) -> None:
        self._is_closing = True
        try:
            if close := getattr(self._iterable, "close", None):
                self.hop.deadline.as_overhead(lambda: self._in_app(close))
        except _Raised:
            pass
        finally:
            self._is_closed = True

    def _looks_fine(self) -> bool:
        return self._is_closing and self._head_is_sent and self.status < 500

    def _chunks(self) -> Iterator[bytes]:
        try:
            while self._pending:
                yield self._pending.popleft()
                self._read()
        except _Raised as raised:
            raise self.broke_off(raised.error) from None

    def _read(self) -> None:
        """Runs the app until it yields bytes or ends. The deadline can be checked only between its yields."""
        self.clock.remaining()
        while not self._pending and self._iterator is not None:
            self._in_app(self._advance)
            self.clock.remaining()

    def _advance(self) -> None:
        assert self._iterator is not None
        try:
            self._write(next(self._iterator))
        except StopIteration:
            self._iterator = None

    def _in_app(self, work: Callable[[], object]) -> None:
        token = CURRENT.set(self)
        try:
            with frameworks.KEEPING_CONNECTIONS:
                work()
        except (Exception, SystemExit) as error:
            self.raised(error)
            raise _Raised(error) from None
        except BaseException as interruption:
            # Ctrl-C or pytest-timeout. Nothing else can stop a WSGI app that hangs, so show where it was.
            stack = traceback.walk_tb(interruption.__traceback__)
            self.hop.tracebacks.append(tracebacks.stack_text("Interrupted", stack, self.monitor.folder))
            raise
        finally:
            CURRENT.reset(token)

    def _start_response(self, status: str, headers: HeaderLines, exc_info: Any = None) -> Callable[[bytes], None]:
        if exc_info and exc_info[1] is not None:
            if self._head_is_sent:
                raise exc_info[1]
            self.raised(exc_info[1])
        elif self.status:
            raise RuntimeError("start_response was called twice")
        if not (isinstance(status, str) and status[:3].isdecimal()):
            raise ValueError(f'the status must be text such as "200 OK", not {status!r}')
        self.status, self.header_lines = checked_head(int(status[:3]), list(headers))
        if name := next((name for name, _ in self.header_lines if is_hop_by_hop(name)), None):
            raise ValueError(f"a WSGI app may not set the header {name!r}, which is the server's (PEP 3333)")
        return self._write

    def _write(self, chunk: bytes) -> None:
        if data := checked_body(chunk):
            self._pending.append(data)
            self._head_is_sent = True


def _environ(hop: Hop, root_path: str) -> dict[str, Any]:
    origin = hop.address.origin
    path, _, query = hop.address.target.partition("?")
    environ: dict[str, Any] = {
        "REQUEST_METHOD": hop.method,
        "SCRIPT_NAME": unquote(root_path, "latin-1"),
        "PATH_INFO": unquote(path.removeprefix(root_path), "latin-1"),
        "QUERY_STRING": query,
        "REQUEST_URI": hop.address.target,
        "SERVER_NAME": origin.host,
        "SERVER_PORT": str(origin.port),
        "SERVER_PROTOCOL": "HTTP/1.1",
        "REMOTE_ADDR": CLIENT[0],
        "REMOTE_PORT": str(CLIENT[1]),
        "wsgi.version": (1, 0),
        "wsgi.url_scheme": "https" if origin.secure else "http",
        "wsgi.input": io.BytesIO(hop.body or b""),
        "wsgi.input_terminated": True,
        "wsgi.errors": sys.stderr,
        "wsgi.multithread": True,
        "wsgi.multiprocess": False,
        "wsgi.run_once": False,
    }
    for name, value in request_headers(hop).items():
        key = name.upper().replace("-", "_")
        environ[key if name in ("content-type", "content-length") else f"HTTP_{key}"] = value
    return environ
