"""Many frameworks let a header or a parameter replace a request's method, so a GET can delete."""

import re
from collections.abc import Iterable, Iterator
from typing import Any
from urllib.parse import unquote_plus

from pytest_klaus.base import lazy
from pytest_klaus.base.values import parse_json
from pytest_klaus.transport.base import SAFE_METHODS

# Behind CGI or WSGI, an underscore in a header's name is as good as a hyphen.
_NAME = lazy.pattern(r"_method(\[.*\])?|x[-_](http[-_]method([-_]override)?|method[-_]override)", re.IGNORECASE)


def unsafe_override(fields: Iterable[tuple[str, Any]]) -> str | None:
    """The first field that asks for a method other than GET, HEAD or OPTIONS, in words."""
    for name, given in fields:
        if _NAME.fullmatch(name.strip()):
            for entry in given if isinstance(given, list) else [given]:
                # A part of a multipart body.
                value = entry.get("text", entry.get("json")) if isinstance(entry, dict) else entry
                if isinstance(value, str) and not SAFE_METHODS.issuperset(value.upper().replace(",", " ").split()):
                    return f'the method override "{name}: {value}"'
    return None


def query_fields(url: str) -> Iterator[tuple[str, str]]:
    return _form_fields(url.partition("#")[0].partition("?")[2])


def body_fields(body: Any) -> Iterable[tuple[str, Any]]:
    """The members of a recorded form or JSON object, also of one that was written as text."""
    if isinstance(body, str):
        parsed = parse_json(body)
        return parsed.items() if isinstance(parsed, dict) else _form_fields(body)
    return body.items() if isinstance(body, dict) else ()


def _form_fields(text: str) -> Iterator[tuple[str, str]]:
    """Some servers also split at a semicolon."""
    for pair in re.split("[&;]", text):
        name, _, value = pair.partition("=")
        yield unquote_plus(name), unquote_plus(value)
