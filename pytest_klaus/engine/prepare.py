"""Turns a step's templates into a request."""

import re
from urllib.parse import quote, unquote_plus, urlencode

from pytest_klaus.engine.bodies import Body, build_body, render_parameters
from pytest_klaus.engine.context import Context
from pytest_klaus.errors import StepError
from pytest_klaus.flow.model import Auth, Parameters, Step
from pytest_klaus.records import MASK, Record, header_value
from pytest_klaus.transport.deadline import Stop
from pytest_klaus.transport.http import SAFE_METHODS
from pytest_klaus.transport.messages import Request
from pytest_klaus.transport.sse import MEDIA_TYPE as EVENT_STREAM


def prepare(step: Step, context: Context) -> tuple[Request, Record]:
    """The request to send, as yet without `auth`, and the request to record."""
    scope = context.scope
    written = step.ws or step.request
    assert written is not None
    by_name = {
        name.lower(): (name, value)
        for layer in (*context.header_layers, written.headers)
        for name, value in layer.items()
    }
    headers = {name: scope.text(value) for name, value in by_name.values()}
    url = scope.url(written.url).strip()
    method, body, timeout_ms = "WS", Body(None, None, {}), context.timeout_ms
    if step.request:
        method = (step.request.method or "POST").upper()
        url = with_query(url, render_parameters(step.request.query, scope))
        body = build_body(step.request, scope, context.case.project)
        timeout_ms = step.request.timeout_ms or timeout_ms
    sent = _with_content_type(headers, body)
    if step.sse and "accept" not in by_name:
        sent["Accept"] = EVENT_STREAM
    request = Request(method, url, sent, body.data, timeout_ms, context.max_bytes, context.max_redirects, context.jar)
    return request, {"method": method, "url": url, "headers": headers} | body.recorded


def refuse_if_read_only(request: Request, context: Context) -> None:
    if context.read_only and request.method not in SAFE_METHODS:
        what = "a WebSocket" if request.method == "WS" else request.method
        name = context.case.environment.name
        raise StepError(f'the environment "{name}" is protected as readonly: {what} needs --allow-protected')


def authorize(step: Step, request: Request, recorded: Record, context: Context, stop: Stop) -> None:
    """The nearest choice wins: the step's `auth`, its own Authorization header, then the flow's `auth`."""
    written = step.ws or step.request
    assert written is not None
    auth: Auth | str | None = step.request.auth if step.request else None
    if auth is None and context.auth and header_value(written.headers, "authorization") is None:
        auth = context.auth
    if isinstance(auth, Auth):
        value = context.authorizer.header(auth, context.scope, context.network(), request.timeout_ms, stop)
        for headers, entry in ((request.headers, value), (recorded["headers"], f"{value.split()[0]} {MASK}")):
            headers[next((name for name in headers if name.lower() == "authorization"), "Authorization")] = entry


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
        return dict(headers)
    name = next((name for name in headers if name.lower() == "content-type"), "Content-Type")
    content_type = headers.get(name, body.implied_type)
    if body.recorded.get("bodyKind") == "multipart":
        boundary = body.implied_type.partition(";")[2]
        content_type = re.sub(r"(?i);\s*boundary=[^;]*", "", content_type) + f";{boundary}"
    return headers | {name: content_type}
