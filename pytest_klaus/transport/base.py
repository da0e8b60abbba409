"""The Transport protocol: one request to one origin, called a hop.

Redirects, cookies, the host guard, size limits and content decoding lie above it, and so hold for every transport.
Header names and values are the bytes on the wire as Latin-1 text, as in WSGI.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from pytest_klaus.transport.address import Address
from pytest_klaus.transport.cookies import Jar
from pytest_klaus.transport.deadline import Deadline

SAFE_METHODS = frozenset({"GET", "HEAD", "OPTIONS"})

HeaderLines = list[tuple[str, str]]


class Hop(NamedTuple):
    """One request to one origin."""

    method: str
    address: Address
    # The transport adds Content-Length, and Host unless it is here.
    headers: dict[str, str]
    body: bytes | None
    # Bounds every wait, also those for the body or for a message. Its limit may be raised once the head has come.
    deadline: Deadline
    # A transport that runs the server's code adds the traceback of whatever that raises, at any time before `close`.
    tracebacks: list[str]


class Answer(Protocol):
    """A response whose head has come."""

    status: int
    header_lines: HeaderLines
    # The size of the body, if that is known in advance.
    length: int | None

    def chunks(self) -> Iterator[bytes]:
        """The body as it arrives, still in its Content-Encoding."""

    def close(self) -> None:
        """Always called. If the body was not read to its end, the server sees a disconnect."""


class Close(NamedTuple):
    """The peer has closed a WebSocket in good order."""

    code: int | None
    reason: str


def is_close_code(code: int) -> bool:
    """Whether a close frame may have it, by RFC 6455 and its registry."""
    return 3000 <= code <= 4999 or (1000 <= code <= 1014 and code not in (1004, 1005, 1006))


class TooLarge(Exception):
    """A WebSocket message passed the room that was left for it."""


class Channel(Protocol):
    """The answer to a WebSocket handshake. Messages pass only if its status is 101."""

    status: int
    header_lines: HeaderLines

    def send(self, text: str) -> None: ...

    def receive(self, room: int) -> str | bytes | Close:
        """The next whole message. May raise TooLarge rather than gather more than `room` bytes."""

    def close(self, *, in_good_order: bool) -> None:
        """Always called. Unless `in_good_order`, the peer is dropped without a close message."""


class Transport(Protocol):
    """Used by several threads at once.

    It and what it returns raise StepError with the cause in words, or what the hop's deadline raises.
    """

    def send(self, hop: Hop) -> Answer: ...

    def open_websocket(self, hop: Hop) -> Channel:
        """`hop` has the flow's headers and the subprotocols. Those of the upgrade itself are the transport's."""

    def peer(self, address: Address) -> str:
        """Names the other end in a message."""


CHUNK_BYTES = 2**16
DEFAULT_MAX_BYTES = 100 * 2**20
DEFAULT_TIMEOUT_MS = 30_000


# From a 401's WWW-Authenticate lines, the method, target and body, and the count of answers so far, to an Authorization
# header with which to ask again, or None.
Authenticator = Callable[[list[str], str, str, bytes | None, int], str | None]


@dataclass(frozen=True, repr=False)
class ConnectionSettings:
    proxy: str | None = None
    ca: str | None = None
    cert: str | None = None
    key: str | None = None
    insecure: bool = False


@dataclass(repr=False, slots=True)
class Request:
    method: str
    url: str
    headers: dict[str, str]
    body: bytes | None = None
    timeout_ms: int = DEFAULT_TIMEOUT_MS
    max_bytes: int = DEFAULT_MAX_BYTES
    # None: a redirect is the response.
    max_redirects: int | None = None
    jar: Jar | None = None
    answer_challenge: Authenticator | None = None
    # Whether a 301 or 302 makes a GET of any method, and not only of a POST.
    redirects_as_get: bool = False
