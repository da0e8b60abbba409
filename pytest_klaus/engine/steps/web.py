"""What HTTP, SSE and WebSocket steps share: a request made from templates, and the head of a response."""

import re
import time
from abc import abstractmethod
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any
from urllib.parse import quote, unquote_plus

from pytest_klaus.base.errors import NothingToCapture
from pytest_klaus.base.forms import form_text
from pytest_klaus.base.values import ABSENT
from pytest_klaus.engine.checks import assertions as checks
from pytest_klaus.engine.checks import captures
from pytest_klaus.engine.checks.body import ResponseBody
from pytest_klaus.engine.checks.results import Result
from pytest_klaus.engine.context import Context
from pytest_klaus.engine.request.auth import TokenClient
from pytest_klaus.engine.request.bodies import NO_BODY, Body, build_body, render_parameters
from pytest_klaus.engine.request.method_overrides import body_fields, query_fields, unsafe_override
from pytest_klaus.engine.request.url_secrets import url_to_record
from pytest_klaus.engine.steps.base import Action
from pytest_klaus.engine.steps.headers import filled_headers
from pytest_klaus.engine.variables.settings import token
from pytest_klaus.flow.assertions import Assertions, ItemMatch
from pytest_klaus.flow.model import Step
from pytest_klaus.flow.requests import Auth, Capture, Parameters
from pytest_klaus.model.records import MASK, RecordedRequest, RecordedResponse, StepRecord, header_value
from pytest_klaus.transport.base import SAFE_METHODS
from pytest_klaus.transport.cookies import name_and_value
from pytest_klaus.transport.deadline import Stop
from pytest_klaus.transport.headers import readable
from pytest_klaus.transport.messages import Request, Response


class WebAction(Action):
    request: Request

    def __init__(self, step: Step, context: Context) -> None:
        super().__init__(step, context)
        self.response = Response()
        self.body = ResponseBody(self.response, step.request.parse_as if step.request else None)
        self.recorded: RecordedRequest | None = None
        # When the exchange ended, if `exchange` went on after that.
        self.ended_at: float | None = None
        written = step.ws or step.request
        assert written is not None
        self._written = written
        self._has_own_authorization = False
        self._jar = context.jar(step.request.cookies if step.request else None)

    @abstractmethod
    def exchange(self, stop: Stop) -> list[Result]:
        """Sends `request` and fills in `response`."""

    @abstractmethod
    def capture_content(self, source: str | Capture, as_list: bool) -> Any:
        """A capture from anything but the status, a header or a cookie."""

    def prepare(self) -> None:
        context, scope, written = self.context, self.context.scope, self.step.request
        headers, sent, self._has_own_authorization = filled_headers(self._written.headers, context)
        url = scope.url(self._written.url).strip()
        method, shown_method, body = "WS", "WS", NO_BODY
        if written:
            method, shown_method = self._method(written.method or "POST")
            url = with_query(url, render_parameters(written.query, scope)) if written.query else url
            is_encoded = header_value(headers, "content-encoding") is not None
            body = build_body(written, scope, context.case.project, declares_encoding=is_encoded)
        self.request = Request(
            method,
            url,
            _with_content_type(sent, body),
            body.data,
            (written.timeout_ms if written else None) or context.timeout_ms,
            context.max_bytes,
            context.max_redirects(written.follow_redirects if written else None),
            self._jar,
        )
        self.recorded = RecordedRequest(shown_method, url, body.kind, headers=headers, body=body.recorded)
        if context.read_only:
            if method not in SAFE_METHODS:
                context.refuse(shown_method if written else "a WebSocket")
            fields = [*headers.items(), *query_fields(url), *body_fields(body.recorded)]
            if isinstance(auth := self._auth(), Auth) and auth.oauth2:
                fields += render_parameters(auth.oauth2.params, scope).items()
            if override := unsafe_override(fields):
                context.refuse(override)

    def _method(self, typed: str) -> tuple[str, str]:
        """The method to send, and the one to record. Masking skips that field, so one from a secret is hidden here."""
        filled = token(typed, "the method", self.context.scope)
        return filled.upper(), MASK if filled != typed and self.context.secrets.spans(filled) else filled.upper()

    def perform(self, stop: Stop) -> list[Result]:
        self._authorize(stop)
        self.context.client()
        if self.context.apps:
            # An app in this process may print them, or warn of them, while it answers.
            self.learn_credentials()
        started = time.perf_counter()
        try:
            return self.exchange(stop)
        finally:
            seconds = (self.ended_at or time.perf_counter()) - started - self.response.overhead_seconds
            self.duration_ms = round(seconds * 1000, 2)

    def _auth(self) -> Auth | str | None:
        """The nearest choice wins: the step's `auth`, its own Authorization header, then the flow's `auth`."""
        own = self.step.request.auth if self.step.request else None
        return own or (None if self._has_own_authorization else self.context.auth)

    def _authorize(self, stop: Stop) -> None:
        assert self.recorded is not None
        context, sent, recorded = self.context, self.request.headers, self.recorded.headers
        if not isinstance(auth := self._auth(), Auth):
            return
        name = next((name for name in sent if name.lower() == "authorization"), "Authorization")
        if auth.digest:
            sent.pop(name, None), recorded.pop(name, None)
            note = partial(recorded.update, {name: f"Digest {MASK}"})
            self.request.answer_challenge = context.authorizer.digest(auth.digest, context.scope, note)
        else:
            token_client = TokenClient(context.client(), self.request.timeout_ms, stop, self.response.tracebacks)
            value = context.authorizer.header(auth, context.scope, token_client)
            sent[name] = context.wire_text(value, auth.bearer.token if auth.bearer else "")
            recorded[name] = f"{value.split()[0]} {MASK}"

    @property
    def was_answered(self) -> bool:
        return bool(self.response.status)

    def item_judge(self, entry: ItemMatch) -> checks.ItemJudge:
        """Matches events or messages against an `until` or an `expect`."""
        return checks.ItemJudge(entry, self.context.scope)

    def check_head(self, block: Assertions) -> Iterator[Result]:
        return checks.on_head(block, self.response, self.context.scope)

    def capture(self, source: str | Capture, *, as_list: bool = False) -> Any:
        if isinstance(source, str) or not (source.status or source.header or source.cookie):
            return self.capture_content(source, as_list)
        found = self._capture_from_head(source)
        return [found] if as_list else found

    def _capture_from_head(self, source: Capture) -> Any:
        if source.header:
            place = f"header {source.header}"
            lines = self.response.header_values.get(self.context.scope.text(source.header).lower())
            if lines is None:
                raise NothingToCapture(f"the response has no {place}")
        elif source.cookie:
            place = f"cookie {source.cookie}"
            pairs = (*self._jar_values().items(), *map(name_and_value, self.response.set_cookies))
            cookies = {readable(name): value for name, value in pairs}
            if source.cookie not in cookies:
                raise NothingToCapture(f"no {place} was set")
            lines = [cookies[source.cookie]]
        else:
            return self.response.status
        text = ", ".join(texts := [*map(self.context.captured_text, lines)])
        if not source.regex:
            return text
        piece = captures.by_regex(source, text, f"the {place}", self.context.scope)
        self.context.note_piece(piece, next((text for text in texts if piece in text), ""))
        return piece

    def response_variable(self) -> dict[str, Any]:
        response = self.response
        fields = {"status": response.status, "headers": response.headers}
        if response.content is None:
            return fields
        binary, body = response.fingerprint(), response.text if self.body.json is ABSENT else self.body.json
        return fields | {"body": body, "text": response.text, "size": binary.size, "sha256": binary.sha256}

    def describe(self, record: StepRecord) -> None:
        if self.recorded:
            self.recorded.url = url_to_record(self.request.url, self.context.secrets.declared)
        record.request = self.recorded
        record.traceback = "\n\n".join(self.response.tracebacks) or record.traceback
        record.redirects = self.response.redirects or None
        if self.was_answered:
            record.response = RecordedResponse(self.response.status, headers=self.response.headers)

    def cookies(self) -> Iterable[str]:
        yield from (readable(line.partition(";")[0]) for line in self.response.set_cookies)
        yield from (readable(f"{name}={value}") for name, value in self._jar_values().items())

    def _jar_values(self) -> dict[str, str]:
        return self._jar.values() if self._jar else {}


def with_query(url: str, query: Parameters) -> str:
    """Merges `query` in. A key that the URL has keeps its position; the URL's other pairs stay as typed."""
    rest, hash_sign, fragment = url.partition("#")
    base, _, own = rest.partition("?")
    pending = {key: form_text({key: value}, quote=quote) for key, value in query.items()}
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
