"""A step that sends a request over HTTP, made from templates."""

import re
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any
from urllib.parse import quote, unquote_plus

from pytest_klaus.base.errors import StepError
from pytest_klaus.base.urls import form_text
from pytest_klaus.base.values import as_text
from pytest_klaus.engine.checks.results import Result
from pytest_klaus.engine.context import Context
from pytest_klaus.engine.recording import learn_credentials
from pytest_klaus.engine.request.auth import TokenClient
from pytest_klaus.engine.request.bodies import NO_BODY, Body, as_texts, build_body, render_parameters
from pytest_klaus.engine.request.method_overrides import body_fields, query_fields, unsafe_override
from pytest_klaus.engine.request.routes import route_and_service
from pytest_klaus.engine.request.url_secrets import url_to_record
from pytest_klaus.engine.steps.base import Action
from pytest_klaus.engine.variables.scope import Scope
from pytest_klaus.engine.variables.settings import token
from pytest_klaus.flow.definition import HTTP_TOKEN
from pytest_klaus.flow.model import Step
from pytest_klaus.flow.requests import Auth, Fields, Headers
from pytest_klaus.model.records import MASK, RecordedRequest, header_value
from pytest_klaus.transport.base import SAFE_METHODS, Request
from pytest_klaus.transport.deadline import Stop
from pytest_klaus.transport.headers import Repeated
from pytest_klaus.transport.http import fetch


class WebAction(Action):
    """An HTTP or GraphQL step. The kinds of stream override `send`."""

    request: Request

    def __init__(self, step: Step, context: Context) -> None:
        super().__init__(step, context)
        written = step.ws or step.request
        assert written is not None
        self.exchange.response.parse_as = step.request.parse_as if step.request else None
        self.jar = context.jar(step.request.cookies if step.request else None)
        # When the exchange ended, if `send` went on after that.
        self._ended_at: float | None = None
        self._written = written
        self._has_own_authorization = False

    def send(self, stop: Stop) -> list[Result]:
        fetch(self.context.client(), self.request, self.exchange.response, stop)
        return []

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
            if written.graphql and method in ("GET", "HEAD"):
                url, body = with_query(url, {name: as_text(v) for name, v in body.recorded.items()}), NO_BODY
        self.request = Request(
            method,
            url,
            _with_content_type(sent, body),
            body.data,
            (written.timeout_ms if written else None) or context.timeout_ms,
            context.max_bytes,
            context.max_redirects(written.follow_redirects if written else None),
            self.jar,
            redirects_as_get=context.redirects_as_get,
        )
        shown_url = url_to_record(url, context.secrets.declared)
        self.exchange.request = RecordedRequest(
            shown_method, shown_url, body.kind, body.upload_sha256, headers=headers, body=body.recorded
        )
        if context.read_only:
            if method not in SAFE_METHODS:
                context.refuse(shown_method if written else "a WebSocket")
            fields = [*headers.items(), *query_fields(url), *body_fields(body.recorded)]
            if isinstance(auth := self.auth(), Auth) and auth.oauth2:
                fields += render_parameters(auth.oauth2.params, scope).items()
            if override := unsafe_override(fields):
                context.refuse(override)

    def _method(self, typed: str) -> tuple[str, str]:
        """The method to send, and the one to record. Masking skips that field, so one from a secret is hidden here."""
        filled = token(typed, "the method", self.context.scope)
        return filled.upper(), MASK if filled != typed and self.context.secrets.spans(filled) else filled.upper()

    def perform(self, stop: Stop) -> list[Result]:
        exchange = self.exchange
        self._authorize(stop)
        self.context.client()
        if self.context.apps:
            # An app in this process may print them, or warn of them, while it answers.
            learn_credentials(exchange, self.context.scope.masker)
        started, self.broke_off = time.perf_counter(), True
        try:
            results = self.send(stop)
        finally:
            seconds = (self._ended_at or time.perf_counter()) - started - exchange.response.overhead_seconds
            exchange.duration_ms, exchange.cookies = round(seconds * 1000, 2), self.jar.values() if self.jar else {}
        self.broke_off = False
        self._note_route()
        return results

    def _note_route(self) -> None:
        exchange = self.exchange
        exchange.response.url = exchange.response.url or self.request.url
        route, exchange.service = route_and_service(self._written.url, exchange.response, self.context.scope)
        exchange.route = f"{'WS' if self.step.ws else exchange.response.method} {route}"

    def auth(self) -> Auth | str | None:
        """The nearest choice wins: the step's `auth`, its own Authorization header, then the flow's `auth`."""
        own = self.step.request.auth if self.step.request else None
        return own or (None if self._has_own_authorization else self.context.auth)

    def _authorize(self, stop: Stop) -> None:
        assert self.exchange.request is not None
        context, sent, recorded = self.context, self.request.headers, self.exchange.request.headers
        if not isinstance(auth := self.auth(), Auth):
            return
        name = next((name for name in sent if name.lower() == "authorization"), "Authorization")
        if auth.digest:
            sent.pop(name, None), recorded.pop(name, None)
            note = partial(recorded.update, {name: f"Digest {MASK}"})
            self.request.answer_challenge = context.authorizer.digest(auth.digest, context.scope, note)
        else:
            tracebacks = self.exchange.response.tracebacks
            token_client = TokenClient(context.client(), self.request.timeout_ms, stop, tracebacks, context.user_tokens)
            value = context.authorizer.header(auth, context.scope, token_client)
            sent[name] = context.wire_text(value, auth.bearer.token if auth.bearer else "")
            recorded[name] = f"{value.split()[0]} {MASK}"


def with_query(url: str, query: Fields) -> str:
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


def filled_headers(written: Headers, context: Context) -> tuple[dict[str, Any], dict[str, str], bool]:
    """As recorded, as sent, and whether the step has its own Authorization. Its own replace those of the flow."""
    scope = context.scope
    own = _by_name(written, scope)
    by_name = {key: header for layer in context.header_layers for key, header in _by_name(layer, scope).items()} | own
    recorded: dict[str, Any] = {}
    sent = {}
    for name, template, fill in by_name.values():
        if isinstance(template, str):
            recorded[name] = fill(template)
            sent[name] = context.wire_text(recorded[name], template)
        else:
            recorded[name], sent[name] = _repeated(name, template, fill, context)
    return recorded, sent, "authorization" in own


def _repeated(name: str, templates: list[str], fill: Callable[[str], str], context: Context) -> tuple[Any, str]:
    values = list(map(fill, templates))
    sent = list(map(context.wire_text, values, templates))
    if name.lower() == "cookie":
        # RFC 6265 allows only one such line.
        return "; ".join(values), "; ".join(sent)
    return values, Repeated(sent)


# Its name, its value as written, and what fills that.
_Header = tuple[str, str | list[str], Callable[[str], str]]


def _by_name(headers: Headers, scope: Scope) -> dict[str, _Header]:
    """By its name in lower case."""
    by_name = {}
    for header in _headers(headers, scope):
        if (key := header[0].lower()) in by_name:
            raise StepError(f'with its templates filled, the header "{header[0]}" is given twice')
        by_name[key] = header
    return by_name


def _headers(headers: Headers, scope: Scope) -> Iterator[_Header]:
    if isinstance(headers, dict):
        yield from ((token(typed, "the header name", scope), value, scope.text) for typed, value in headers.items())
        return
    for name, value in scope.members(headers).items():
        if not HTTP_TOKEN.fullmatch(name):
            raise StepError(f'{headers} gave "{name}", which is not a valid header name')
        if value is None or value == []:
            raise StepError(f'{headers} gave no value for the header "{name}"')
        yield name, as_texts(value), str
