"""What happened in a step: what was sent and what came back, with real values.

It may come from a transport, from a stored line or from another client. Checks and captures read nothing else.
"""

import hashlib
import re
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from pytest_klaus.base.errors import StepError
from pytest_klaus.base.values import ABSENT, MAX_JSON_DEPTH, compact, parse_json
from pytest_klaus.model.records import MASK, Binary, RecordedEvent, RecordedRequest, RecordedResponse, StepRecord

_CHARSET = re.compile(r"""charset\s*=\s*["']?([\w.:-]+)""", re.IGNORECASE)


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
    # Of the request that it answers, which after a redirect is not the first.
    method: str = ""
    url: str = ""
    # Its path's template, if an app in this process has told it.
    route: str | None = None
    # The redirects that were followed, without their bodies.
    earlier: list["Response"] = field(default_factory=list)
    # How to read the body, whatever its content type: json, ndjson, xml or html.
    parse_as: str | None = None
    # The body in the forms that checks and captures have asked for.
    parsed: dict[str, Any] = field(default_factory=dict)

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


@dataclass(eq=False, repr=False)
class Exchange:
    """Filled in as it goes, so that an error still leaves what had happened."""

    # As in a record: http, sse, ws, call, flow or check.
    kind: str = "http"
    request: RecordedRequest | None = None
    response: Response = field(default_factory=Response)
    duration_ms: float = 0
    events: list[RecordedEvent] = field(default_factory=list)
    # Of a WebSocket: what was received, how many of those had come when each message was sent, and the peer's code.
    messages: list[str] = field(default_factory=list)
    sent_after: list[int] = field(default_factory=list)
    close_code: int | None = None
    # What a call returned, or an inner flow captured.
    value: Any = ABSENT
    # The client's cookies afterwards.
    cookies: dict[str, str] = field(default_factory=dict)
    # The OpenAPI operation that answered, such as GET /users/{id}, and else the same as the flow tells it.
    operation: str | None = None
    route: str | None = None
    # What tells its API from another one with the same routes.
    service: str | None = None

    @property
    def was_answered(self) -> bool:
        return bool(self.response.status) or self.value is not ABSENT

    @property
    def has_app_raised(self) -> bool:
        """Whether the response is what became of an exception, in an app in this process."""
        return self.response.status >= 500 and bool(self.response.tracebacks)

    @property
    def is_stream(self) -> bool:
        """A request for events may get a plain body."""
        return self.kind == "ws" or (self.kind == "sse" and self.response.content is None)

    @property
    def items(self) -> list[str]:
        """The messages, or the data of the events."""
        return self.messages if self.kind == "ws" else [event.data for event in self.events]

    @property
    def has_stars(self) -> bool:
        """Whether the answer holds what a mask looks like."""
        response = self.response
        texts = [*response.headers.values(), *self.items, "" if self.value is ABSENT else compact(self.value)]
        return b"***" in (response.content or b"") or MASK in "\0".join(texts)

    def describe(self, record: StepRecord) -> None:
        """Adds itself to `record`, unmasked."""
        response = self.response
        record.kind, record.duration_ms, record.request = self.kind, self.duration_ms, self.request
        record.traceback = "\n\n".join(response.tracebacks) or record.traceback
        record.redirects, record.operation = response.redirects or None, self.operation
        record.route, record.service = None if self.route == self.operation else self.route, self.service
        record.close_code, record.sent_after = self.close_code, self.sent_after or None
        # The lines of an inner flow's steps have its captures already.
        if self.was_answered and self.kind != "flow":
            record.response = self._recorded_response()
            record.events = self.events if self.kind == "sse" else None

    def _recorded_response(self) -> RecordedResponse:
        response = self.response
        recorded = RecordedResponse(response.status, headers=response.headers, body=self.value)
        if self.kind == "ws":
            recorded.body = self.messages if response.status == 101 else ABSENT
        elif response.content is None:
            pass
        elif response.is_binary:
            recorded.binary = response.fingerprint()
        elif self.kind == "sse":
            recorded.text = response.text
        else:
            recorded.body = response.text if response.json is ABSENT else response.json
        return recorded
