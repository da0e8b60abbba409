"""Visits each value that a request sends, decoded: in the path, query, headers, auth and body."""

import re
from collections.abc import Callable
from typing import Any, Literal, NamedTuple
from urllib.parse import quote, unquote, unquote_plus

from pytest_klaus.base.values import is_number
from pytest_klaus.importers.placeholders import expressions, placeholder, rewritten
from pytest_klaus.importers.requests import FORM, media_type
from pytest_klaus.model.records import header_value

Kind = Literal["path", "parameter", "header", "auth", "member", "text"]

_ORIGIN = re.compile(r"(?:\w+://)?[^/?]*")
_NEEDS_NO_ENCODING = re.compile(r"[0-9a-fA-F-]+|[a-z]+[_-][0-9A-Za-z]+")
_RESOURCE = re.compile(r"(?!(?:me|self|current|new|create|add|list|search)$)[^\W\d]\D*")
_FORM_TEXT = re.compile(r"[^\s{<=&]+=")


class Field(NamedTuple):
    kind: Kind
    # For a segment of the path, the segment before it.
    name: str
    # Decoded text, or a number of a JSON body.
    value: Any
    # The name of what holds it: an object, or the resource that the URL names.
    owner: str = ""


Change = Callable[[Field], Any]


def resource(url: str) -> str:
    """The last segment of the path that is a word: `orders` in /orders/7."""
    segments = _split(url)[1].split("/")
    return next((segment for segment in reversed(segments) if _RESOURCE.fullmatch(segment)), "")


def _split(url: str) -> tuple[str, str, str]:
    origin = _ORIGIN.match(url)
    assert origin is not None
    path, mark, query = url[origin.end() :].partition("?")
    return origin[0], path, mark + query


def change_fields(request: dict[str, Any], change: Change) -> None:
    """Replaces each value in `request` with what `change` returns for it."""
    owner = resource(request["url"])
    origin, path, query = _split(request["url"])
    segments = path.split("/")
    path = "/".join(
        _in_url(Field("path", before, unquote(segment)), segment, change)
        for before, segment in zip(["", *segments], segments, strict=False)
    )
    request["url"] = origin + path + query[:1] + _in_pairs(query[1:], owner, change)
    is_form = media_type(str(header_value(request.get("headers", {}), "content-type"))) == FORM
    kinds: dict[str, Kind] = {"query": "parameter", "form": "parameter", "headers": "header", "auth": "auth"}
    for key, value in request.items():
        if key == "body" and isinstance(value, str):
            is_pairs = is_form and _FORM_TEXT.match(value)
            request[key] = _in_pairs(value, owner, change) if is_pairs else change(Field("text", "", value))
        elif key == "multipart":
            request[key] = {name: _in_part(name, part, owner, change) for name, part in value.items()}
        elif key in ("body", "graphql", "send") or (key in kinds and isinstance(value, dict)):
            request[key] = changed(Field(kinds.get(key, "member"), owner if key == "body" else "", value), change)


def changed(field: Field, change: Change) -> Any:
    """`field.value`, with `change` applied to each string and number in it."""
    kind, name, value, owner = field
    if isinstance(value, dict):
        return {key: changed(Field(kind, key, member, name), change) for key, member in value.items()}
    if isinstance(value, list):
        return [changed(Field(kind, name, item, owner), change) for item in value]
    return change(field) if isinstance(value, str) or is_number(value) else value


def _in_part(name: str, part: Any, owner: str, change: Change) -> Any:
    if isinstance(part, list):
        return [_in_part(name, item, owner, change) for item in part]
    if isinstance(part, dict):
        return part | {key: changed(Field("member", name, part[key]), change) for key in part.keys() & {"text", "json"}}
    return change(Field("parameter", name, part, owner))


def _in_pairs(text: str, owner: str, change: Change) -> str:
    return "&".join(
        name + equals + _in_url(Field("parameter", unquote_plus(name), unquote_plus(value), owner), value, change)
        for name, equals, value in (pair.partition("=") for pair in text.split("&"))
    )


def _in_url(field: Field, written: str, change: Change) -> str:
    if not written or (new := change(field)) == field.value:
        return written
    old = expressions(written)

    def encoded(code: str) -> str:
        is_safe = code in old or (_NEEDS_NO_ENCODING.fullmatch(field.value) and not code.startswith("env."))
        return placeholder(code if is_safe else f"{code} | urlencode")

    return rewritten(new, lambda literal: quote(literal, safe="", errors="replace"), encoded)
