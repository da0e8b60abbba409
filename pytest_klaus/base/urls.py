"""How a URL, a query and a form are sent, and a redirect followed: for the transports, history and exports alike."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any
from urllib.parse import quote, quote_plus

from pytest_klaus.base import lazy
from pytest_klaus.base.values import as_text

# The scheme, the authority, the path, and the query with its `?`.
URL = lazy.pattern(r"([A-Za-z][\w+.-]*)://([^/?#\\]*)([^?#]*)([^#]*)")
ROUTE_VARIABLE = lazy.pattern(r"\{([^{}/]*)\}")
HOST_PATTERN = lazy.pattern(r"(\*|(\*\.)?[\w.-]+|\[[0-9a-fA-F:.]+\])(:\d{1,5})?")
# The only headers of a step that follow a redirect to another origin.
HEADERS_FOR_ANY_ORIGIN = frozenset({"accept", "accept-encoding", "accept-language", "content-type", "user-agent"})

_SEGMENT = lazy.pattern(r"/[^/]*|[^/]+")
_NEEDS_QUOTING = lazy.pattern(r"[^A-Za-z0-9._~!$&'()*+,;=:@/?%-]+|%(?![0-9A-Fa-f]{2})")


def quote_target(path_and_query: str) -> str:
    """Percent-encodes what cannot stand in a URL, and leaves alone what is already encoded."""
    return _NEEDS_QUOTING.sub(lambda run: quote(run[0], safe="", errors="replace"), path_and_query)


def sent_spans(parts: re.Match[str]) -> list[tuple[int, int]]:
    """The stretches of a URL's path and query that are sent: `.` and `..` are resolved, as in RFC 3986."""
    kept: list[tuple[int, int]] = []
    for segment in _SEGMENT.finditer(parts.string, *parts.span(3)):
        if segment[0] == "/..":
            del kept[-1:]
        if segment[0] not in ("/.", "/.."):
            kept.append(segment.span())
        elif segment.end() == parts.end(3):
            kept.append((segment.start(), segment.start() + len("/")))
    return [*kept, parts.span(4)]


def sent_target(parts: re.Match[str]) -> str:
    """The path and query of a match of URL. Empty if it has neither."""
    if "/." not in parts[3]:
        return quote_target(parts[3] + parts[4])
    return quote_target("".join(parts.string[start:end] for start, end in sent_spans(parts)))


def as_sent(url: str) -> str:
    parts = URL.match(url)
    return url[: parts.end(2)] + sent_target(parts) if parts else url


def one_by_one(fields: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    """Yields (name, value) pairs, with one pair for each item of a list."""
    for name, given in fields.items():
        yield from ((name, value) for value in (given if isinstance(given, list) else [given]))


def form_text(fields: Mapping[str, Any], *, safe: str = "", quote: Callable[..., str] = quote_plus) -> str:
    """A value of None gives the name without `=`."""

    def encoded(value: Any) -> str:
        return quote(as_text(value), safe, errors="replace")

    return "&".join(
        [encoded(name) if value is None else f"{encoded(name)}={encoded(value)}" for name, value in one_by_one(fields)]
    )


def path_of(url: str) -> str:
    return (parts[3] if (parts := URL.match(url)) else "") or "/"


def by_name(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    """The pairs as a mapping, in which a repeated name has a list of values."""
    lists: dict[str, list[Any]] = {}
    for name, value in pairs:
        lists.setdefault(name, []).append(value)
    return {name: values if len(values) > 1 else values[0] for name, values in lists.items()}
