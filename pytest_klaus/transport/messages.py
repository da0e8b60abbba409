"""A request as the transports take it, however many its hops."""

from collections.abc import Callable
from dataclasses import dataclass

from pytest_klaus.transport.cookies import Jar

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
