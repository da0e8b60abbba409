"""What a well-shaped step can still get wrong, short of other files."""

import re
from collections.abc import Callable, Iterator
from typing import Any

from pytest_klaus.errors import Problem
from pytest_klaus.flow.assertions import MATCHERS, Assertions, CountCheck, Matchers, Range
from pytest_klaus.flow.condition import parse_condition
from pytest_klaus.flow.definition import Definition
from pytest_klaus.flow.jsonpath import compile_path
from pytest_klaus.flow.model import Auth, Capture, HttpDefaults, RequestBlock, Step, StepKind, WebSocket
from pytest_klaus.flow.patterns import compile_pattern
from pytest_klaus.flow.shape import nearest
from pytest_klaus.flow.source import Node
from pytest_klaus.flow.template import GENERATED, OS_PREFIX, has_placeholder, with_samples
from pytest_klaus.records import STATUSES
from pytest_klaus.values import as_number

STATUS_PATTERN = re.compile(r"[1-9](?:[0-9]{2}|xx|XX)")

_HTTP_TOKEN = re.compile(r"[!#$%&'*+.^_`|~0-9A-Za-z-]+")
_KIND_NAMES = {"http": "an HTTP step", "sse": "an SSE step", "ws": "a WebSocket step"}
_ONLY_FOR = {
    **dict.fromkeys(("body", "bodySchema", "bodyText"), "http"),
    **dict.fromkeys(("eventCount", "events"), "sse"),
    **dict.fromkeys(("messageCount", "messages", "closeCode"), "ws"),
}
_INSTEAD = {"http": '"body" or "bodyText"', "sse": '"events" or "eventCount"', "ws": '"messages" or "messageCount"'}


def step_problems(step: Step) -> Iterator[Problem]:
    """The problems of a step as written, before `use` is resolved."""
    yield from _one_of(step, ("request", "ws", "use"), "a step")
    if step.sse and step.request is None and (step.ws or step.use):
        yield Problem(step.place("sse"), '"sse" needs a "request" beside it')
    if step.request:
        yield from _request_problems(step.request)
    if step.sse and step.sse.until:
        yield from _matcher_problems(step.sse.until)
    if step.ws:
        yield from _websocket_problems(step.ws)
    for block in assertion_blocks(step):
        yield from _assertion_problems(block)
    for name, capture in step.capture.items():
        yield from _capture_problems(name, capture, step.node.value["capture"].value[name])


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


def condition_problems(step: Step, earlier_steps: set[str], captured: set[str]) -> Iterator[Problem]:
    if step.condition is None:
        return
    try:
        condition = parse_condition(step.condition)
    except ValueError as error:
        yield Problem(step.place("if"), str(error))
        return
    if condition.capture is not None and condition.capture not in captured:
        message = f'no earlier step captures "{condition.capture}"'
        yield Problem(step.place("if"), message, nearest(condition.capture, captured))
    if condition.step is not None and condition.step not in earlier_steps:
        message = f'no earlier step is named "{condition.step}"'
        yield Problem(step.place("if"), message, nearest(condition.step, earlier_steps))
    if condition.step is not None and condition.literal not in STATUSES:
        remedy = f"a status is one of {', '.join(STATUSES)}"
        yield Problem(step.place("if"), f'no step ever has the status "{condition.literal}"', remedy)


def http_problems(settings: HttpDefaults | RequestBlock) -> Iterator[Problem]:
    yield from _header_problems(settings)
    if isinstance(settings.auth, Auth):
        yield from _one_of(settings.auth, ("basic", "bearer", "oauth2"), '"auth"')


def _one_of(owner: Definition, keys: tuple[str, ...], what: str, *, optional: bool = False) -> Iterator[Problem]:
    given = [key for key in owner.node.value if key in keys]
    if len(given) > 1:
        yield Problem(owner.place(given[1]), f'{what} cannot have both "{given[0]}" and "{given[1]}"')
    elif not (given or optional or owner.flawed):
        yield Problem(owner.place(), f"{what} needs one of {', '.join(keys)}")


def _header_problems(owner: HttpDefaults | RequestBlock | WebSocket) -> Iterator[Problem]:
    seen = set()
    for name in owner.headers:
        node = owner.node.value["headers"].value[name]
        if not _HTTP_TOKEN.fullmatch(name):
            yield Problem(node.key_place, f'"{name}" is not a valid header name')
        elif name.lower() in seen:
            yield Problem(node.key_place, f'the header "{name}" is given twice')
        seen.add(name.lower())


def _url_problems(owner: RequestBlock | WebSocket, *schemes: str) -> Iterator[Problem]:
    known_start = owner.url.partition("{{")[0].strip().lower()
    prefixes = [f"{scheme}://" for scheme in schemes]
    if not any(known_start.startswith(prefix) or prefix.startswith(known_start) for prefix in prefixes):
        remedy = "or with a variable that does, written like {{baseUrl}}"
        yield Problem(owner.place("url"), f"the URL must start with {' or '.join(prefixes)}", remedy)


def _request_problems(request: RequestBlock) -> Iterator[Problem]:
    yield from _one_of(request, ("body", "graphql", "form", "multipart", "bodyFile"), "a request", optional=True)
    yield from http_problems(request)
    yield from _url_problems(request, "http", "https")
    if request.method is None and request.graphql is None and not request.flawed:
        yield Problem(request.place(), '"request" lacks "method"')
    if request.method and not _HTTP_TOKEN.fullmatch(request.method):
        yield Problem(request.place("method"), f'"{request.method}" is not an HTTP method')


def _websocket_problems(ws: WebSocket) -> Iterator[Problem]:
    yield from _one_of(ws, ("send", "script"), '"ws"', optional=True)
    yield from _header_problems(ws)
    yield from _url_problems(ws, "ws", "wss")
    for name in (name for name in ws.subprotocols if not _HTTP_TOKEN.fullmatch(name)):
        yield Problem(ws.place("subprotocols"), f'"{name}" is not a valid subprotocol name')
    for line in ws.script:
        yield from _one_of(line, ("send", "expect"), "a line of a script")
    for match in filter(None, [ws.until, *(line.expect for line in ws.script)]):
        yield from _matcher_problems(match)


def _assertion_problems(block: Assertions) -> Iterator[Problem]:
    if not block.node.value:
        yield Problem(block.place(), "this block checks nothing", "add an assertion, or remove the block")
    for status in block.status if isinstance(block.status, list) else [block.status]:
        if isinstance(status, str) and not has_placeholder(status) and not STATUS_PATTERN.fullmatch(status):
            yield Problem(block.place("status"), f'"{status}" is not a status', 'write 200, [200, 201] or "2xx"')
    for header in (header for header in block.headers if header.name and not _HTTP_TOKEN.fullmatch(header.name)):
        yield Problem(header.place("name"), f'"{header.name}" is not a valid header name')
    for entry in filter(None, [*block.headers, *block.body, block.body_text, *block.events, *block.messages]):
        yield from _matcher_problems(entry)
    for count in filter(None, [block.event_count, block.message_count]):
        yield from _range_problems(count)


def _range_problems(bounds: Range) -> Iterator[Problem]:
    if not bounds.node.value:
        keys = "equals, min or max" if isinstance(bounds, CountCheck) else "min or max"
        yield Problem(bounds.place(), "this block checks nothing", f"add {keys}")
    elif bounds.min is not None and bounds.max is not None and bounds.min > bounds.max:
        yield Problem(bounds.place("min"), '"min" is greater than "max"')


def _matcher_problems(entry: Matchers) -> Iterator[Problem]:
    given = dict(entry.given())
    if not given and not entry.flawed:
        yield Problem(entry.place(), "this entry has no matcher, so it checks nothing", f"add {', '.join(MATCHERS)}")
    if path := getattr(entry, "path", None):
        yield from _syntax_problems(compile_path, path, entry.node.value["path"])
    if entry.regex:
        yield from _syntax_problems(compile_pattern, entry.regex, entry.node.value["regex"])
    for key in given.keys() & {"gt", "gte", "lt", "lte", "length"}:
        if isinstance(bound := given[key], str) and not has_placeholder(bound) and as_number(bound) is None:
            yield Problem(entry.place(key), f'"{key}" must be a number or a template')
    if isinstance(entry.length, Range):
        yield from _range_problems(entry.length)
    if entry.includes == {}:
        yield Problem(entry.place("includes"), "every object includes {}, so this checks nothing")


def _syntax_problems(compiler: Callable[[str], Any], text: str, node: Node) -> Iterator[Problem]:
    try:
        compiler(with_samples(text))
    except ValueError as error:
        yield Problem(node.place, str(error))


def _capture_problems(name: str, capture: str | Capture, node: Node) -> Iterator[Problem]:
    if name in GENERATED or name.startswith(OS_PREFIX):
        yield Problem(node.key_place, f'"{name}" is a built-in name and cannot be captured')
    if isinstance(capture, str):
        yield from _syntax_problems(compile_path, capture, node)
        return
    yield from _one_of(capture, ("header", "cookie", "regex", "status", "received"), "a capture")
    if capture.status is False:
        yield Problem(capture.place("status"), '"status" must be true')
    if capture.received:
        yield from _syntax_problems(compile_path, capture.received, node.value["received"])
    if capture.regex:
        faults = list(_syntax_problems(compile_pattern, capture.regex, node.value["regex"]))
        yield from faults
        if capture.group is not None and not faults:
            compiled = compile_pattern(with_samples(capture.regex))
            if capture.group not in (*range(compiled.groups + 1), *compiled.groupindex):
                yield Problem(capture.place("group"), f'the regex has no group "{capture.group}"')
    elif capture.group is not None and not capture.flawed:
        yield Problem(capture.place("group"), '"group" needs a "regex" beside it')
