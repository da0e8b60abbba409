"""Which entries of the baseline a response belongs to, whatever its host, environment, test or flow."""

import re
from collections.abc import Iterator
from typing import NamedTuple
from urllib.parse import parse_qsl

from pytest_klaus.base.urls import path_of
from pytest_klaus.compare.routes import guessed_route
from pytest_klaus.features.drift.shapes import ALL_ITEMS, AnswerShape, Shape, merged_shapes
from pytest_klaus.model.records import RecordedRequest, StepRecord

AT = " at "

# A named operation, or else the first field of one without a name.
_GRAPHQL = re.compile(
    r"\b(?:query|mutation|subscription)\s+(\w+)\s*[({@]|^(?:\s|#.*+)*+(?:query|mutation|subscription)?[^{]*\{\s*(\w+)"
)
_MAX_WORD = 80


class Answer(NamedTuple):
    """What a response has for one entry. A stream has one for each sort of event."""

    # Such as `GET /items/{id} 200`.
    name: str
    # What a run without OpenAPI names it, and so a baseline that was accepted from one.
    own_name: str
    # The start of the path to its values, in history.
    root: str
    shape: Shape


def answers(record: StepRecord, shape: AnswerShape) -> Iterator[Answer]:
    if not (record.request and record.response):
        return
    request = record.request
    if record.kind == "call":
        name = own = f"CALL {request.url}"
    else:
        route = record.operation or record.route or f"{request.method} {guessed_route(path_of(request.url))}"
        rest = f"{record.response.status} {_procedure(request)}".rstrip()
        name, own = f"{route} {rest}", f"{record.route or route} {rest}"
    stream = shape.events if shape.messages is None else shape.messages
    root = "events[*].data" if shape.events is not None else "response.body[*]"
    sorts: dict[str, list[Shape]] = {}
    for sort, items in (stream or {}).items():
        if sort != ALL_ITEMS:
            # Without the first key, by which history tells sorts apart: its removal is a change.
            sorts.setdefault(" ".join(sort.rpartition(" ")[0].split()), []).append(items)
    for sort, all_ in sorts.items():
        yield Answer(f"{name} {sort}".rstrip(), f"{own} {sort}".rstrip(), root, merged_shapes(all_) or Shape())
    if stream is None:
        yield Answer(name, own, "response.body", shape.body or Shape())


def _procedure(request: RecordedRequest) -> str:
    """The operation of a GraphQL request, or the method of a JSON-RPC one."""
    body = request.body
    if "query=" in request.url and not isinstance(body, dict):
        body = dict(parse_qsl(request.url.partition("?")[2]))
    if not isinstance(body, dict):
        return ""
    if "jsonrpc" in body:
        word = body.get("method")
    elif isinstance(query := body.get("query"), str) and query.rstrip().endswith("}") and not query.startswith('{"'):
        names = [match for match in _GRAPHQL.findall(query[:10_000]) if any(match)]
        word = body.get("operationName") or next(
            (name for column in zip(*names, strict=True) for name in column if name), ""
        )
    else:
        return ""
    return word[:_MAX_WORD] if isinstance(word, str) and word.isprintable() else ""
