"""What a well-shaped request or capture can still get wrong, short of other files."""

from collections.abc import Iterator

from msgspec.structs import replace

from pytest_klaus.errors import Problem
from pytest_klaus.flow.assertion_rules import matcher_problems, syntax_problems
from pytest_klaus.flow.assertions import Assertions
from pytest_klaus.flow.definition import HTTP_TOKEN, one_of
from pytest_klaus.flow.model import Step, StepKind
from pytest_klaus.flow.references import named_variables
from pytest_klaus.flow.requests import Auth, Capture, HttpDefaults, RequestBlock, Sse, Upload, WebSocket
from pytest_klaus.flow.source import Node
from pytest_klaus.language.jsonpath import compile_path
from pytest_klaus.language.patterns import compile_pattern
from pytest_klaus.language.template import GENERATED, OS_PREFIX, has_placeholder, parse, with_samples
from pytest_klaus.records import header_value

_KIND_NAMES = {"http": "an HTTP step", "sse": "an SSE step", "ws": "a WebSocket step"}
_ONLY_FOR = {
    **dict.fromkeys(("body", "bodySchema", "bodyText"), "http"),
    **dict.fromkeys(("eventCount", "events"), "sse"),
    **dict.fromkeys(("messageCount", "messages", "closeCode"), "ws"),
}
_INSTEAD = {"http": '"body" or "bodyText"', "sse": '"events" or "eventCount"', "ws": '"messages" or "messageCount"'}


def request_problems(step: Step) -> Iterator[Problem]:
    if step.request:
        yield from _request_problems(step.request)
    if step.sse and step.sse.until:
        yield from matcher_problems(step.sse.until)
    if step.ws:
        yield from _websocket_problems(step.ws)


def with_implied_stream(step: Step, defaults: HttpDefaults | None) -> Step:
    """A request that accepts an event stream is read as one."""
    assert step.request is not None
    accept = header_value(step.request.headers, "accept") or header_value(
        defaults.headers if defaults else {}, "accept"
    )
    return replace(step, sse=Sse()) if step.sse is None and "text/event-stream" in (accept or "").lower() else step


def uploads(request: RequestBlock) -> Iterator[tuple[Node, str]]:
    """The files that the request names without a template."""
    named = [(request.written("bodyFile"), request.body_file)]
    named += [
        (part.written("file"), part.file) for part in (request.multipart or {}).values() if isinstance(part, Upload)
    ]
    return ((node, name) for node, name in named if node and name and not has_placeholder(name))


def credential_variables(settings: HttpDefaults | RequestBlock | None) -> Iterator[str]:
    """The variables that the credentials of an `auth` are made of."""
    if settings and isinstance(auth := settings.auth, Auth):
        for scheme, key in ((auth.basic, "password"), (auth.bearer, "token"), (auth.oauth2, "clientSecret")):
            yield from named_variables(scheme.written(key) if scheme else None, [])


def assertion_blocks(step: Step) -> list[Assertions]:
    return [block for block in (step.checks, step.retry and step.retry.abort_if) if block]


def misplaced(step: Step, kind: StepKind) -> Iterator[Problem]:
    """Assertions and captures that cannot apply to a step of this kind."""
    for block in assertion_blocks(step):
        for key in block.node.value:
            if _ONLY_FOR.get(key, kind) != kind:
                yield Problem(block.place(key), f'"{key}" cannot apply to {_KIND_NAMES[kind]}', f"use {_INSTEAD[kind]}")
    for name, capture in step.capture.items():
        reads_body = isinstance(capture, str) or capture.regex
        if reads_body if kind != "http" else isinstance(capture, Capture) and capture.received:
            remedy = "use a JSONPath" if kind == "http" else 'use {received: "$[0].id"}'
            place = step.node.value["capture"].value[name].key_place
            yield Problem(place, f"this capture cannot apply to {_KIND_NAMES[kind]}", remedy)


def http_problems(settings: HttpDefaults | RequestBlock) -> Iterator[Problem]:
    yield from _header_problems(settings)
    if isinstance(settings.auth, Auth):
        yield from one_of(settings.auth, ("basic", "bearer", "oauth2"), '"auth"')


def _header_problems(owner: HttpDefaults | RequestBlock | WebSocket) -> Iterator[Problem]:
    seen = set()
    for name in owner.headers:
        node = owner.node.value["headers"].value[name]
        if not HTTP_TOKEN.fullmatch(name):
            yield from _header_template_problems(name, node)
        elif name.lower() in seen:
            yield Problem(node.key_place, f'the header "{name}" is given twice')
        seen.add(name.lower())


def _header_template_problems(name: str, node: Node) -> Iterator[Problem]:
    """No header's name can hold braces, so here a template cannot be the API's own."""
    try:
        parse(name)
    except ValueError as error:
        yield Problem(node.key_place, str(error))
        return
    if not HTTP_TOKEN.fullmatch(with_samples(name)):
        yield Problem(node.key_place, f'"{name}" is not a valid header name')


def _url_problems(owner: RequestBlock | WebSocket, *schemes: str) -> Iterator[Problem]:
    known_start = owner.url.partition("{{")[0].strip().lower()
    prefixes = [f"{scheme}://" for scheme in schemes]
    if not any(known_start.startswith(prefix) or prefix.startswith(known_start) for prefix in prefixes):
        remedy = "or with a variable that does, written like {{baseUrl}}"
        yield Problem(owner.place("url"), f"the URL must start with {' or '.join(prefixes)}", remedy)


def _request_problems(request: RequestBlock) -> Iterator[Problem]:
    yield from one_of(request, ("body", "graphql", "form", "multipart", "bodyFile"), "a request", optional=True)
    yield from http_problems(request)
    yield from _url_problems(request, "http", "https")
    if request.method is None and request.graphql is None and not request.flawed:
        yield Problem(request.place(), '"request" lacks "method"')
    if request.method and not HTTP_TOKEN.fullmatch(request.method):
        yield Problem(request.place("method"), f'"{request.method}" is not an HTTP method')


def _websocket_problems(ws: WebSocket) -> Iterator[Problem]:
    yield from one_of(ws, ("send", "script"), '"ws"', optional=True)
    yield from _header_problems(ws)
    yield from _url_problems(ws, "ws", "wss")
    for name in (name for name in ws.subprotocols if not HTTP_TOKEN.fullmatch(name)):
        yield Problem(ws.place("subprotocols"), f'"{name}" is not a valid subprotocol name')
    for line in ws.script:
        yield from one_of(line, ("send", "expect"), "a line of a script")
    for match in filter(None, [ws.until, *(line.expect for line in ws.script)]):
        yield from matcher_problems(match)


def capture_problems(name: str, capture: str | Capture, node: Node) -> Iterator[Problem]:
    if name in GENERATED or name.startswith(OS_PREFIX):
        yield Problem(node.key_place, f'"{name}" is a built-in name and cannot be captured')
    if isinstance(capture, str):
        yield from syntax_problems(compile_path, capture, node)
        return
    yield from one_of(capture, ("header", "cookie", "regex", "status", "received"), "a capture")
    if capture.status is False:
        yield Problem(capture.place("status"), '"status" must be true')
    if capture.received:
        yield from syntax_problems(compile_path, capture.received, node.value["received"])
    if capture.regex:
        faults = list(syntax_problems(compile_pattern, capture.regex, node.value["regex"]))
        yield from faults
        if capture.group is not None and not faults:
            compiled = compile_pattern(with_samples(capture.regex))
            if capture.group not in (*range(compiled.groups + 1), *compiled.groupindex):
                yield Problem(capture.place("group"), f'the regex has no group "{capture.group}"')
    elif capture.group is not None and not capture.flawed:
        yield Problem(capture.place("group"), '"group" needs a "regex" beside it')
