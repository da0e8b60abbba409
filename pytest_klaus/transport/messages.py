"""A step's request and its response, whatever the transport and however many the hops."""

import hashlib
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from pytest_klaus.base.errors import StepError
from pytest_klaus.base.values import ABSENT, MAX_JSON_DEPTH, parse_json
from pytest_klaus.model.records import Binary
from pytest_klaus.transport.cookies import Jar

CHUNK_BYTES = 2**16
DEFAULT_MAX_BYTES = 100 * 2**20
DEFAULT_TIMEOUT_MS = 30_000

_CHARSET = re.compile(r"""charset\s*=\s*["']?([\w.:-]+)""", re.IGNORECASE)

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


@dataclass(repr=False)
class Response:
    """Filled in as the exchange goes, so that an error still leaves what had arrived. Status 0: nothing did."""

    status: int = 0
    headers: dict[str, str] = field(default_factory=dict)
    # The same headers as a transport gave them: each repeat apart, its bytes as Latin-1 text.
    header_values: dict[str, list[str]] = field(default_factory=dict)
    content: bytes | None = None
    # Why `content` is still compressed, if it is.
    undecoded: str | None = None
    # The Set-Cookie lines of every hop, as a transport gave them.
    set_cookies: list[str] = field(default_factory=list)
    redirects: list[str] = field(default_factory=list)
    # What the server's code raised, if it runs in this process.
    tracebacks: list[str] = field(default_factory=list)
    overhead_seconds: float = 0

    def forget_head(self) -> None:
        """If asking again after a challenge breaks off, the 401 is not the step's response."""
        self.status, self.headers, self.header_values = 0, {}, {}

    @property
    def media_type(self) -> str:
        return self.headers.get("content-type", "").partition(";")[0].partition(",")[0].strip().lower()

    @cached_property
    def text(self) -> str:
        """Raises StepError for a body that could not be decoded, so that no check judges the compressed bytes."""
        if self.undecoded and self.content:
            raise StepError(self.undecoded)
        return self.decoded(self.charset or "utf-8")

    @property
    def charset(self) -> str | None:
        declared = _CHARSET.search(self.headers.get("content-type", ""))
        return declared[1] if declared else None

    def decoded(self, charset: str) -> str:
        content = self.content or b""
        try:
            text = content.decode(charset, "replace")
        except (LookupError, UnicodeError):
            text = content.decode("utf-8", "replace")
        return text.removeprefix("\ufeff")

    @property
    def claims_json(self) -> bool:
        media_type = self.media_type
        return media_type == "application/json" or media_type.endswith("+json")

    @cached_property
    def json(self) -> Any:
        return parse_json(self.text) if self.claims_json else ABSENT

    @cached_property
    def why_not_json(self) -> str:
        if not self.text:
            return "the body is empty, not JSON"
        if self.claims_json:
            return f"the body is not JSON, or passes the limit of {MAX_JSON_DEPTH} levels or the range of numbers"
        content_type = self.headers.get("content-type", "not given")
        if parse_json(self.text) is ABSENT:
            return f"the body is not JSON: its type is {content_type}"
        return (
            f"the body looks like JSON, but its type is {content_type}, so it is read as text;"
            " have the server send application/json, or set parseAs: json on the request"
        )

    @property
    def is_binary(self) -> bool:
        return bool(self.undecoded and self.content) or "\0" in self.text

    def fingerprint(self) -> Binary:
        content = self.content or b""
        return Binary(len(content), hashlib.sha256(content).hexdigest())
