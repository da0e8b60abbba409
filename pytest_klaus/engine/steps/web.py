"""What HTTP, SSE and WebSocket steps share: a request made from templates, and the head of a response."""

import re
import time
from abc import abstractmethod
from collections.abc import Iterable, Iterator
from typing import Any
from urllib.parse import quote, unquote_plus, urlencode

from pytest_klaus.engine import checks
from pytest_klaus.engine.auth import Asking
from pytest_klaus.engine.bodies import NO_BODY, Body, build_body, render_parameters
from pytest_klaus.engine.context import Context
from pytest_klaus.engine.method_overrides import body_fields, query_fields, unsafe_override
from pytest_klaus.engine.results import Result
from pytest_klaus.engine.scope import Scope
from pytest_klaus.engine.steps.base import Action
from pytest_klaus.engine.url_secrets import url_to_record
from pytest_klaus.errors import StepError
from pytest_klaus.flow.assertions import Assertions
from pytest_klaus.flow.definition import HTTP_TOKEN
from pytest_klaus.flow.model import Step
from pytest_klaus.flow.requests import Auth, Capture, Headers, Parameters
from pytest_klaus.records import MASK, RecordedRequest, RecordedResponse, StepRecord
from pytest_klaus.transport.base import SAFE_METHODS
from pytest_klaus.transport.cookies import name_and_value
from pytest_klaus.transport.deadline import Stop
from pytest_klaus.transport.headers import readable
from pytest_klaus.transport.messages import Request, Response
from pytest_klaus.values import ABSENT


class WebAction(Action):
    request: Request

    def __init__(self, step: Step, context: Context) -> None:
        super().__init__(step, context)
        self.response = Response()
        self.recorded: RecordedRequest | None = None
        # When the exchange ended, if `exchange` went on after that.
        self.ended_at: float | None = None
        written = step.ws or step.request
        assert written is not None
        self._written = written
        self._has_own_authorization = False

    @abstractmethod
    def exchange(self, stop: Stop) -> list[Result]:
        """Sends `request` and fills in `response`."""

    @abstractmethod
    def capture_content(self, source: str | Capture, as_list: bool) -> Any:
        """A capture from anything but the status, a header or a cookie."""

    def prepare(self) -> None:
        context, scope, written = self.context, self.context.scope, self.step.request
        own = _by_name(self._written.headers, scope)
        self._has_own_authorization = "authorization" in own
        by_name = {
            key: header for layer in context.header_layers for key, header in _by_name(layer, scope).items()
        } | own
        headers = {name: scope.text(value) for name, value in by_name.values()}
        url = scope.url(self._written.url).strip()
        method, body, timeout_ms = "WS", NO_BODY, context.timeout_ms
        if written:
            method = (written.method or "POST").upper()
            url = with_query(url, render_parameters(written.query, scope))
            body = build_body(written, scope, context.case.project, declares_encoding="content-encoding" in by_name)
            timeout_ms = written.timeout_ms or timeout_ms
        sent = {name: context.wire_text(headers[name], template) for name, template in by_name.values()}
        sent = _with_content_type(sent, body)
        self.request = Request(
            method, url, sent, body.data, timeout_ms, context.max_bytes, context.max_redirects, context.jar
        )
        self.recorded = RecordedRequest(method, url, body.kind, headers=headers, body=body.recorded)
        if context.read_only:
            if method not in SAFE_METHODS:
                context.refuse(method if written else "a WebSocket")
            if override := unsafe_override([*headers.items(), *query_fields(url), *body_fields(body.recorded)]):
                context.refuse(override)

    def perform(self, stop: Stop) -> list[Result]:
        self._authorize(stop)
        self.context.client()
        started = time.perf_counter()
        try:
            return self.exchange(stop)
        finally:
            seconds = (self.ended_at or time.perf_counter()) - started - self.response.overhead_seconds
            self.duration_ms = round(seconds * 1000, 2)

    def _authorize(self, stop: Stop) -> None:
        """The nearest choice wins: the step's `auth`, its own Authorization header, then the flow's `auth`."""
        assert self.recorded is not None
        context = self.context
        auth: Auth | str | None = self.step.request.auth if self.step.request else None
        if auth is None and context.auth and not self._has_own_authorization:
            auth = context.auth
        if isinstance(auth, Auth):
            asking = Asking(context.client(), self.request.timeout_ms, stop, self.response.tracebacks)
            value = context.authorizer.header(auth, context.scope, asking)
            for headers, entry in (
                (self.request.headers, context.wire_text(value, auth.bearer.token if auth.bearer else "")),
                (self.recorded.headers, f"{value.split()[0]} {MASK}"),
            ):
                headers[next((name for name in headers if name.lower() == "authorization"), "Authorization")] = entry

    @property
    def was_answered(self) -> bool:
        return bool(self.response.status)

    def check_head(self, block: Assertions) -> Iterator[Result]:
        return checks.on_head(block, self.response, self.context.scope)

    def capture(self, source: str | Capture, *, as_list: bool = False) -> Any:
        if isinstance(source, str) or not (source.status or source.header or source.cookie):
            return self.capture_content(source, as_list)
        found = self._capture_from_head(source)
        return [found] if as_list else found

    def _capture_from_head(self, source: Capture) -> Any:
        if source.header:
            if source.header.lower() not in self.response.headers:
                raise StepError(f"the response has no header {source.header}")
            return ", ".join(map(self.context.captured_text, self.response.header_values[source.header.lower()]))
        if source.cookie:
            pairs = (*self._jar_values().items(), *map(name_and_value, self.response.set_cookies))
            cookies = {readable(name): value for name, value in pairs}
            if source.cookie not in cookies:
                raise StepError(f"no cookie {source.cookie} was set")
            return self.context.captured_text(cookies[source.cookie])
        return self.response.status

    def response_variable(self) -> dict[str, Any]:
        response = self.response
        fields = {"status": response.status, "headers": response.headers}
        if response.content is None:
            return fields
        binary, body = response.fingerprint(), response.text if response.json is ABSENT else response.json
        return fields | {"body": body, "text": response.text, "size": binary.size, "sha256": binary.sha256}

    def describe(self, record: StepRecord) -> None:
        if self.recorded:
            self.recorded.url = url_to_record(self.request.url, self.context.secrets)
        record.request = self.recorded
        record.traceback = "\n\n".join(self.response.tracebacks) or record.traceback
        record.redirects = self.response.redirects or None
        if self.was_answered:
            record.response = RecordedResponse(self.response.status, headers=self.response.headers)

    def cookies(self) -> Iterable[str]:
        yield from (readable(line.partition(";")[0]) for line in self.response.set_cookies)
        yield from (readable(f"{name}={value}") for name, value in self._jar_values().items())

    def _jar_values(self) -> dict[str, str]:
        return self.context.jar.values() if self.context.jar else {}


def _by_name(headers: Headers, scope: Scope) -> dict[str, tuple[str, str]]:
    """Each header's name, filled, and the template of its value, by its name in lower case."""
    by_name = {}
    for typed, value in headers.items():
        name = scope.text(typed)
        if name != typed and not HTTP_TOKEN.fullmatch(name):
            raise StepError(f'the header name "{typed}" came out as "{name}", which is not a valid one')
        if name.lower() in by_name:
            raise StepError(f'with its templates filled, the header "{name}" is given twice')
        by_name[name.lower()] = name, value
    return by_name


def with_query(url: str, query: Parameters) -> str:
    """Merges `query` in. A key that the URL has keeps its position; the URL's other pairs stay as typed."""
    if not query:
        return url
    rest, hash_sign, fragment = url.partition("#")
    base, _, own = rest.partition("?")
    pending = {key: urlencode({key: value}, True, quote_via=quote, errors="replace") for key, value in query.items()}
    pairs = []
    for pair in own.split("&"):
        key = unquote_plus(pair.partition("=")[0])
        pairs.append(pending.pop(key, "") if key in query else pair)
    merged = "&".join(filter(None, [*pairs, *pending.values()]))
    return base + (f"?{merged}" if merged else "") + hash_sign + fragment


def _with_content_type(headers: dict[str, str], body: Body) -> dict[str, str]:
    if body.implied_type is None:
        return headers
    name = next((name for name in headers if name.lower() == "content-type"), "Content-Type")
    content_type = headers.get(name, body.implied_type)
    if body.kind == "multipart":
        boundary = body.implied_type.partition(";")[2]
        content_type = re.sub(r"(?i);\s*boundary=[^;]*", "", content_type) + f";{boundary}"
    return headers | {name: content_type}
