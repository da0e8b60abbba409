"""What a well-shaped request or capture can still get wrong, short of other files."""

from collections.abc import Iterator
from contextlib import suppress

from msgspec.structs import replace

from pytest_klaus.base.errors import Problem
from pytest_klaus.flow.assertion_rules import matcher_problems, syntax_problems, xpath_problems
from pytest_klaus.flow.assertions import Assertions
from pytest_klaus.flow.definition import HTTP_TOKEN, is_token, one_of
from pytest_klaus.flow.model import Step, StepKind
from pytest_klaus.flow.requests import (
    Auth,
    Capture,
    HttpDefaults,
    OAuth2,
    Part,
    RequestBlock,
    Sse,
    WebSocket,
    source_of,
)
from pytest_klaus.flow.source import Node
from pytest_klaus.language.paths.jsonpath import compile_path
from pytest_klaus.language.patterns import compile_pattern
from pytest_klaus.language.template import GENERATED, OS_PREFIX, carried_names, has_placeholder, parse, with_samples
from pytest_klaus.model.records import header_value

_KIND_NAMES = {"http": "an HTTP step", "sse": "an SSE step", "ws": "a WebSocket step"}
_ONLY_FOR = {
    **dict.fromkeys(("body", "bodySchema", "bodyText"), "http"),
    **dict.fromkeys(("eventCount", "events"), "sse"),
    **dict.fromkeys(("messageCount", "messages", "closeCode"), "ws"),
}
_CREDENTIALS = {"basic": "password", "digest": "password", "bearer": "token", "oauth2": "password"}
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
    is_implied = step.sse is None and "text/event-stream" in _accepted(step.request, defaults)
    return replace(step, sse=Sse()) if is_implied else step


def _accepted(request: RequestBlock, defaults: HttpDefaults | None) -> str:
    written = (owner.headers for owner in (request, defaults) if owner)
    accept = next(filter(None, (header_value(own, "accept") for own in written if isinstance(own, dict))), None)
    return (", ".join(accept) if isinstance(accept, list) else accept or "").lower()


def uploads(request: RequestBlock) -> Iterator[tuple[Node, str]]:
    """The files that the request names without a template."""
    named = [(request.written("bodyFile"), request.body_file)]
    named += [(part.written("file"), part.file) for part in _parts(request)]
    return ((node, name) for node, name in named if node and name and not has_placeholder(name))


def _parts(request: RequestBlock) -> Iterator[Part]:
    for given in (request.multipart or {}).values():
        yield from (part for part in (given if isinstance(given, list) else [given]) if isinstance(part, Part))


def credential_variables(settings: HttpDefaults | RequestBlock | None) -> Iterator[str]:
    """The variables that the credentials of an `auth` are made of."""
    if settings and isinstance(auth := settings.auth, Auth):
        for scheme, key in (
            (getattr(auth, name), key) for name, key in (*_CREDENTIALS.items(), ("oauth2", "clientSecret"))
        ):
            if node := scheme.written(key) if scheme else None:
                with suppress(ValueError):
                    yield from carried_names(node.typed or "")


def assertion_blocks(step: Step) -> list[Assertions]:
    return [block for block in (step.checks, step.retry and step.retry.abort_if) if block]


def misplaced(
    step: Step, kind: StepKind, request: RequestBlock | None, defaults: HttpDefaults | None
) -> Iterator[Problem]:
    """Assertions and captures that cannot apply to a step of this kind. `request` is the one that it sends."""
    kinds: set[str] = {kind}
    if kind == "sse" and request and "json" in (accepted := _accepted(request, defaults).replace("ndjson", "")):
        # As with MCP, the server chooses between a stream and one answer.
        kinds |= {"http"} if "text/event-stream" in accepted else set()
    for block in assertion_blocks(step):
        for key in block.node.value:
            if _ONLY_FOR.get(key, kind) not in kinds:
                yield Problem(block.place(key), f'"{key}" cannot apply to {_KIND_NAMES[kind]}', f"use {_INSTEAD[kind]}")
    for name, capture in step.capture.items():
        if (_kinds_for(source_of(capture)) or kinds).isdisjoint(kinds):
            remedy = "use a JSONPath" if kind == "http" else 'use {received: "$[0].id"}'
            place = step.node.value["capture"].value[name].key_place
            yield Problem(place, f"this capture cannot apply to {_KIND_NAMES[kind]}", remedy)
    if request and request.parse_as:
        yield from _format_problems(step, request, has_body="http" in kinds)


def _kinds_for(capture: str | Capture) -> set[str] | None:
    """The kinds of step that have what it reads. None if all do."""
    if isinstance(capture, str) or capture.xpath or (capture.regex and not (capture.header or capture.cookie)):
        return {"http"}
    return {"sse", "ws"} if capture.received else None


def _format_problems(step: Step, request: RequestBlock, *, has_body: bool) -> Iterator[Problem]:
    setting = f"parseAs: {request.parse_as}"
    if not has_body:
        if request.parse_as != "ndjson":
            yield Problem(request.place("parseAs"), f'"{setting}" cannot apply to a stream', "only ndjson can")
        return
    is_markup = request.parse_as in ("xml", "html")
    wrong, right = ("path", "xpath") if is_markup else ("xpath", "path")
    for block in assertion_blocks(step):
        for check in (check for check in block.body if check.written(wrong)):
            yield Problem(check.place(wrong), f'"{wrong}" cannot apply with "{setting}"', f'use "{right}"')
        if is_markup and block.body_schema is not None:
            yield Problem(block.place("bodySchema"), f'"bodySchema" cannot apply with "{setting}"', 'use "body"')
    for name, capture in step.capture.items():
        if isinstance(source_of(capture), str) if is_markup else isinstance(capture, Capture) and capture.xpath:
            place = step.node.value["capture"].value[name].key_place
            remedy = "use {xpath: ...}" if is_markup else "use a JSONPath"
            yield Problem(place, f'this capture cannot apply with "{setting}"', remedy)


def http_problems(settings: HttpDefaults | RequestBlock) -> Iterator[Problem]:
    yield from _header_problems(settings)
    if isinstance(settings.auth, Auth):
        yield from one_of(settings.auth, tuple(_CREDENTIALS), '"auth"')
        if settings.auth.oauth2:
            yield from _grant_problems(settings.auth.oauth2)
            yield from _token_parameter_problems(settings.auth.oauth2)


def _grant_problems(grant: OAuth2) -> Iterator[Problem]:
    if grant.flawed:
        return
    needed = ["username", "password"] if grant.grant == "password" else ["clientId", "clientSecret"]
    needed += ["clientId"] if grant.written("clientSecret") else []
    for key in dict.fromkeys(key for key in needed if not grant.written(key)):
        yield Problem(grant.place(), f'"oauth2" lacks "{key}"')
    for key in ("username", "password") if grant.grant != "password" else ():
        if grant.written(key):
            yield Problem(grant.place(key), f'"{key}" needs "grant: password"')


def _token_parameter_problems(grant: OAuth2) -> Iterator[Problem]:
    own_keys = {"grant_type": "grant", "client_secret": "clientSecret", "scope": "scope", "audience": "audience"}
    own_keys |= {"username": "username", "password": "password"}
    for name in (name for name in grant.params if grant.written(own_keys.get(name, ""))):
        place = grant.node.value["params"].value[name].key_place
        yield Problem(place, f'"{name}" is set by "{own_keys[name]}"', "remove it here")


def _header_problems(owner: HttpDefaults | RequestBlock | WebSocket) -> Iterator[Problem]:
    seen = set()
    for name in owner.headers if isinstance(owner.headers, dict) else ():
        node = owner.node.value["headers"].value[name]
        if not HTTP_TOKEN.fullmatch(name):
            yield from _header_template_problems(name, node)
        elif name.lower() in seen:
            yield Problem(node.key_place, f'the header "{name}" is given twice')
        seen.add(name.lower())


def _header_template_problems(name: str, node: Node) -> Iterator[Problem]:
    """Braces in a header's name are always our template, since HTTP allows none there."""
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
    if request.method and not is_token(request.method):
        yield Problem(request.place("method"), f'"{request.method}" is not an HTTP method')
    for part in _parts(request):
        yield from one_of(part, ("file", "text", "json"), "a part")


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
    sources: tuple[str, ...] = ("path", "header", "cookie", "regex", "xpath", "status", "received")
    if capture.header or capture.cookie:
        sources = tuple(key for key in sources if key != "regex")
    yield from one_of(capture, sources, "a capture")
    if capture.status is False:
        yield Problem(capture.place("status"), '"status" must be true')
    if capture.path:
        yield from syntax_problems(compile_path, capture.path, node.value["path"])
    if capture.xpath:
        yield from xpath_problems(capture.xpath, node.value["xpath"])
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
