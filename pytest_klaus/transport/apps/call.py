"""One call of an app: what is the same for WSGI and ASGI."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextvars import ContextVar

from pytest_klaus.base import tracebacks
from pytest_klaus.base.errors import StepError
from pytest_klaus.compare.routes import Route, framework_route
from pytest_klaus.transport.address import Address
from pytest_klaus.transport.apps.monitor import AppWarning, Clock, Monitor
from pytest_klaus.transport.base import HeaderLines, Hop

CLIENT = "127.0.0.1", 50000
# What servers answer for an app that raised.
ERROR_BODY = b"Internal Server Error"
ERROR_HEADERS = [("content-type", "text/plain; charset=utf-8"), ("content-length", str(len(ERROR_BODY)))]

_METHODS_WITHOUT_BODY = frozenset({"GET", "HEAD", "DELETE", "TRACE", "OPTIONS", "CONNECT"})
_LENGTH = re.compile("[0-9]{1,30}")
_HEADER_NAME = re.compile(r"[!#$%&'*+.^_`|~0-9A-Za-z-]+")
_UNSENDABLE = re.compile("[\0\r\n\u0100-\U0010ffff]")


class Call(ABC):
    def __init__(self, hop: Hop, monitor: Monitor) -> None:
        self.status = 0
        self.header_lines: HeaderLines = []
        self.length: int | None = None
        self.hop = hop
        self.monitor = monitor
        self.clock = Clock(hop.deadline, monitor)
        self._errors: list[BaseException] = []
        self._is_closed = False
        # What a framework has told of it.
        self.matched: Route | None = None

    @property
    def route(self) -> str | None:
        return self.matched and framework_route(self.hop.address.target.partition("?")[0], *self.matched)

    def raised(self, error: BaseException) -> None:
        """Records the exception once: a framework may report it through a signal and then raise it as well."""
        if any(error is known for known in self._errors):
            return
        self._errors.append(error)
        text = tracebacks.exception_text(error, self.monitor.folder)
        if not self._is_closed:
            self.hop.tracebacks.append(text)
        if self._is_closed or self._looks_fine():
            self.monitor.warnings.append(AppWarning("the app raised an exception after it had answered:", [text]))
        self.monitor.on_error(tracebacks.first_cause(error))

    @abstractmethod
    def _looks_fine(self) -> bool:
        """Whether the step already has a good response. An exception then fails nothing, so it needs a warning."""

    def failure(self, what: str) -> StepError:
        return StepError(f"{peer(self.hop.address)} {what}")

    def broke_off(self, error: BaseException, moment: str = "before its response was complete") -> StepError:
        return self.failure(f"raised {type(tracebacks.first_cause(error)).__name__} {moment}")

    def framed(self, chunks: Iterator[bytes]) -> Iterator[bytes]:
        """The body as HTTP would deliver it. A wrong Content-Length breaks a real response, so it must not pass."""
        if self.hop.method == "HEAD" or self.status in (204, 304):
            return
        declared = self.header("content-length")
        length = int(declared) if declared else None
        size = 0
        for chunk in chunks:
            size += len(chunk)
            if length is not None and size > length:
                raise self.failure(f"sent more than the {length:,} bytes of its Content-Length")
            if chunk:
                yield chunk
        if length is not None and size < length:
            raise self.failure(f"sent only {size:,} of the {length:,} bytes of its Content-Length")

    def header(self, wanted: str) -> str:
        return next((value.strip() for name, value in self.header_lines if name.lower() == wanted), "")


# The call that is running. Tasks and threads that a framework starts for it inherit this.
CURRENT: ContextVar[Call | None] = ContextVar("klaus_call", default=None)


def peer(address: Address) -> str:
    return f"the app at {address.label}"


def request_headers(hop: Hop) -> dict[str, str]:
    """With names in lower case, and the Host and Content-Length that a real connection would add."""
    headers = {"host": hop.address.origin.authority} | {name.lower(): value for name, value in hop.headers.items()}
    if hop.body is not None or hop.method not in _METHODS_WITHOUT_BODY:
        headers["content-length"] = str(len(hop.body or b""))
    return headers


def checked_head(status: int, lines: HeaderLines) -> tuple[int, HeaderLines]:
    """Raises for an invalid status or header, as a real server would."""
    if not (isinstance(status, int) and (200 <= status <= 999 or status == 101)):
        raise ValueError(f"{status!r} is not the status of an HTTP response")
    for name, value in lines:
        if not (isinstance(name, str) and isinstance(value, str)):
            raise TypeError(f"the name and the value of the response header {name!r} must be str")
        if not _HEADER_NAME.fullmatch(name) or _UNSENDABLE.search(value):
            raise ValueError(f"the response header {name!r} holds a character that HTTP does not allow")
    lengths = {value.strip() for name, value in lines if name.lower() == "content-length"}
    if len(lengths) > 1 or not all(map(_LENGTH.fullmatch, lengths)):
        raise ValueError(f"Content-Length must be one number of bytes, not {', '.join(map(repr, sorted(lengths)))}")
    return int(status), lines


def checked_body(chunk: object) -> bytes:
    if not isinstance(chunk, bytes | bytearray | memoryview):
        raise TypeError(f"the body of a response must be bytes, not {type(chunk).__name__}")
    return bytes(chunk)
