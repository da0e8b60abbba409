"""The route of a request, such as /items/{id}: what stays the same when its ids change."""

import re
from collections.abc import Container, Mapping
from functools import lru_cache
from typing import Any, NamedTuple
from urllib.parse import unquote

from pytest_klaus.base import lazy
from pytest_klaus.base.urls import ROUTE_VARIABLE
from pytest_klaus.compare.ids import is_gibberish
from pytest_klaus.masking.shapes import looks_random

# As Starlette, and as Flask and Django, write a variable.
_VARIABLE = lazy.pattern(r"\{(\w+)(?::[^{}]*)?\}|<(?:[^<>]*:)?(\w+)>")
_NAME = lazy.pattern(r"[._$@~:]?[^\W\d_]+(?:[-_.:]+[^\W\d_]+)*_*")
_NAME_WITH_DIGITS = lazy.pattern(
    r"(?i)(?:api-?)?v\d{1,2}(?:\.\d{1,2})?(?:(?:alpha|beta)\d?)?|oauth[12]|2fa|s3|ec2|k8s|i18n|ipv[46]|base64|x509|[-_~]"
)
# What a few random letters mostly look like, and a word hardly ever does.
_NO_WORD = lazy.pattern(r"[A-Z]{2}[a-z]+[A-Z]|(?:[a-z][A-Z].?){3}|^[a-f]{6,}$|[a-z]{18}")
_SUFFIX = lazy.pattern(r"\.[a-z]{2,5}$")


class Route(NamedTuple):
    """As a framework has it. The template may lack the path's start, under which a router is mounted."""

    template: str
    values: Mapping[str, Any]


@lru_cache(maxsize=4096)
def route_key(route: str) -> str:
    """Without the names of its variables, which a flow, a framework and a document each choose differently."""
    return ROUTE_VARIABLE.sub("{}", route)


def guessed_route(path: str, ids: Container[str] = ()) -> str:
    """Each segment that is no plain name, or is one of `ids`, becomes `{id}`."""
    first, *others = path.removeprefix("/").split("/")
    return "/".join(["", _guessed(first), *("{id}" if unquote(part) in ids else _guessed(part) for part in others)])


@lru_cache(maxsize=4096)
def _guessed(segment: str) -> str:
    text = unquote(segment)
    is_name = _NAME.fullmatch(text) and not (_NO_WORD.search(text) or looks_random(text) or is_gibberish([text]))
    if is_name or not text or _NAME_WITH_DIGITS.fullmatch(text):
        return text
    suffix = None if "@" in text else _SUFFIX.search(text)
    return "{id}" + (suffix[0] if suffix else "")


def framework_route(path: str, template: str, values: Mapping[str, Any]) -> str | None:
    """`template` in braces, after the start of `path` that it lacks. None if it does not fit the path."""
    spanning = frozenset(name for name, value in values.items() if isinstance(value, str) and "/" in value)
    if (match := _pattern(template, spanning).fullmatch(unquote(path))) is None:
        return None
    own = {name for variable in _VARIABLE.findall(template) for name in variable} if match[1] else values
    names = {str(value): f"{{{name}}}" for name, value in values.items() if name not in own}
    start = "".join(f"/{names.get(part) or _guessed(part)}" for part in match[1].split("/")[1:])
    return start + _VARIABLE.sub(lambda variable: f"{{{variable[1] or variable[2]}}}", template) or "/"


@lru_cache(maxsize=1024)
def _pattern(template: str, spanning: frozenset[str]) -> re.Pattern[str]:
    pieces, end = [], 0
    for variable in _VARIABLE.finditer(template):
        is_spanning = (variable[1] or variable[2]) in spanning
        pieces += [re.escape(template[end : variable.start()]), ".*" if is_spanning else "[^/]*"]
        end = variable.end()
    return lazy.pattern(f"((?:/[^/]*)*?){''.join(pieces)}{re.escape(template[end:])}/?", re.DOTALL)
