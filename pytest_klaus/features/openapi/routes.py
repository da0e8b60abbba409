"""Finds the operation that a request is for, by its method and path."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from itertools import islice, product
from typing import NamedTuple
from urllib.parse import unquote, urljoin, urlsplit

from pytest_klaus.base.urls import ROUTE_VARIABLE, URL, sent_target
from pytest_klaus.features.openapi.document import Document, Operation, Server
from pytest_klaus.model.records import MASK

_MAX_SERVER_URLS = 2000
# The start of a server's URL, up to its path. Authors also leave the scheme out, or make a variable of it all.
_HOST = re.compile(r"[^/]*//[^/]*|[^/]+(?:\.[A-Za-z]|:)[^/]*|\{[^/]*")

_Segments = tuple[str, ...]


class Match(NamedTuple):
    """Compared as a tuple: the greater match is the better one."""

    # Only tells documents apart: whether the request's host is one that the document names or came from.
    is_own_host: bool
    # A base path that is all variables, such as /{version}, fits any path and so shows nothing.
    has_fixed_base_path: bool
    # For each segment, how much of it is fixed text.
    concreteness: tuple[float, ...]
    has_base_path: bool
    # The operation's index in its document.
    position: int


class _RouteNode:
    __slots__ = ("ends", "fixed", "templates")

    def __init__(self) -> None:
        self.fixed: dict[str, _RouteNode] = {}
        self.templates: dict[str, _RouteNode] = {}
        # By method: whether the route has a fixed base path, whether it has any, and the operation's position.
        self.ends: dict[str, tuple[bool, bool, int]] = {}


class Routes:
    """`url` is where the document was fetched, which is what a relative server URL starts from."""

    def __init__(self, document: Document, url: str = "") -> None:
        self._root = _RouteNode()
        self._routes: list[tuple[str, _Segments, int]] = []
        self._hosts = {_host(url)} - {""}
        self._url = url
        shared = self._base_paths(document.servers)
        for position, operation in enumerate(document.operations):
            is_shared = operation.servers is document.servers
            for base in shared if is_shared else self._base_paths(operation.servers):
                self._add(base, operation, position, has_base_path=True)
            # A base path is often a proxy's, which a server on the developer's machine does not have.
            if is_shared and () not in shared:
                self._add((), operation, position, has_base_path=False)

    def find(self, method: str, url: str) -> Match | None:
        if (parts := URL.match(url)) is None:
            return None
        segments = _segments(sent_target(parts).partition("?")[0])
        is_own_host = _host(url) in self._hosts
        found = (Match(is_own_host, *end) for end in _ends(self._root, method, segments, ()))
        return max(found, key=lambda match: (match[:-1], -match.position), default=None)

    def guess(self, method: str, masked_url: str) -> int | None:
        """The index of the operation that best fits a URL with `***` in it. None if there is none, or a tie."""
        parts = URL.match(masked_url)
        if not parts and not masked_url.startswith(MASK):
            return None
        start, slash, path = (parts[2] + parts[3] if parts else re.split("[?#]", masked_url)[0]).partition("/")
        if not slash:
            return None
        segments, may_hide_more = _segments(f"/{path}"), start.endswith(MASK)
        scores: dict[int, tuple[int, int]] = {}
        for own_method, route, position in self._routes:
            hidden = len(route) - len(segments)
            if own_method == method and (hidden == 0 or (hidden > 0 and may_hide_more)):
                fixed = _fixed_count(route[hidden:], segments)
                if fixed:
                    scores[position] = max(scores.get(position, (0, 0)), (fixed, -hidden))
        best = [position for position, score in scores.items() if score == max(scores.values())]
        return best[0] if len(best) == 1 else None

    def _add(self, base: _Segments, operation: Operation, position: int, *, has_base_path: bool) -> None:
        route = (*base, *_segments(operation.path))
        is_fixed = has_base_path and not (base and all(map(ROUTE_VARIABLE.fullmatch, base)))
        for segments in (route, base) if base and operation.path == "/" else (route,):
            node = self._root
            for segment in segments:
                children = node.templates if "{" in segment else node.fixed
                node = children.get(segment) or children.setdefault(segment, _RouteNode())
            if operation.method not in node.ends or node.ends[operation.method][:2] < (is_fixed, has_base_path):
                node.ends[operation.method] = is_fixed, has_base_path, position
            self._routes.append((operation.method, segments, position))

    def _base_paths(self, servers: Sequence[Server]) -> list[_Segments]:
        paths = []
        for url in (url for server in servers for url in islice(_server_urls(server), _MAX_SERVER_URLS)):
            self._hosts.add(_host(url))
            if host := _HOST.match(url):
                url = url[host.end() :]
            elif not url.startswith("/"):
                url = urljoin(urlsplit(self._url).path or "/", url)
            paths.append(_segments(url.rstrip("/")) if url.strip("/") else ())
        return list(dict.fromkeys(paths))


def best_match(documents: Sequence[Routes], method: str, url: str) -> tuple[int, int] | None:
    """The index of the document, and of the operation in it. In a tie, the first document wins."""
    found = [(index, match) for index, routes in enumerate(documents) if (match := routes.find(method, url))]
    best = max(found, key=lambda pair: pair[1][:-1], default=None)
    return best and (best[0], best[1].position)


def request_name(method: str, masked_url: str) -> str:
    """`METHOD /path`, for a request with no operation. Mask the URL first: cutting it may split a secret."""
    parts = URL.match(masked_url)
    return f"{method} {parts[3] or '/' if parts else re.split('[?#]', masked_url)[0]}"


def _server_urls(server: Server) -> Iterator[str]:
    """One for each combination of its variables' values. A variable with no `enum` also stays a template."""
    choices = [
        [*values, *([f"{{{name}}}"] if name in server.open_variables else [])] for name, values in server.values.items()
    ]
    for chosen in product(*choices):
        url = server.url
        for name, value in zip(server.values, chosen, strict=True):
            url = url.replace(f"{{{name}}}", value)
        yield url


def _host(url: str) -> str:
    with suppress(ValueError):
        parts = urlsplit(url)
        return f"{parts.hostname}:{parts.port or (443 if parts.scheme == 'https' else 80)}" if parts.hostname else ""
    return ""


def _segments(path: str) -> _Segments:
    return tuple(map(unquote, path.split("/")[1:] or [""]))


def _ends(
    node: _RouteNode, method: str, segments: _Segments, concreteness: tuple[float, ...]
) -> Iterator[tuple[bool, tuple[float, ...], bool, int]]:
    if not segments:
        if end := node.ends.get(method):
            yield end[0], concreteness, end[1], end[2]
        return
    segment, rest = segments[0], segments[1:]
    if child := node.fixed.get(segment):
        yield from _ends(child, method, rest, (*concreteness, float("inf")))
    for template, child in node.templates.items():
        if _fits(template, segment):
            yield from _ends(child, method, rest, (*concreteness, sum(map(len, _fixed_parts(template)))))


@cache
def _fixed_parts(template: str) -> list[str]:
    return ROUTE_VARIABLE.split(template)[::2]


def _fits(template: str, segment: str) -> bool:
    """Each variable takes one character or more. A regex would backtrack on `{a}-{b}-{c}.json`."""
    first, *others = _fixed_parts(template)
    if not others or not segment.startswith(first):
        return segment == template
    end = len(first)
    for fixed in others[:-1]:
        if (start := segment.find(fixed, end + 1)) < 0:
            return False
        end = start + len(fixed)
    return segment.endswith(others[-1]) and len(segment) - len(others[-1]) > end


def _fixed_count(route: _Segments, masked: _Segments) -> int:
    """How many unmasked segments are the route's own text. 0 if the route does not fit."""
    count = 0
    for template, segment in zip(route, masked, strict=True):
        if MASK in segment:
            start, end = segment.partition(MASK)[0], segment.rpartition(MASK)[2]
            if "{" not in template and not (template.startswith(start) and template.endswith(end)):
                return 0
        elif not _fits(template, segment):
            return 0
        count += template == segment
    return count
