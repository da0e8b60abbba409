"""JSONPath: RFC 9535, plus the shorthands `$.a-b`, `$.items.0`, `$.items.length`, `===` and a missing `$`."""

import re
from functools import lru_cache
from typing import Any

from pytest_klaus.base import lazy
from pytest_klaus.base.errors import StepError
from pytest_klaus.base.values import ABSENT
from pytest_klaus.language.paths.basics import (
    NAME,
    NO_MATCHES,
    CompiledPath,
    Unsound,
    dotted_member,
    item_at,
    with_root,
)

_PLAIN_SEGMENT = lazy.pattern(rf"""\.({NAME})|\[(0|-?[1-9][0-9]{{0,14}})\]|\['([^'\\]*)'\]|\["([^"\\]*)"\]""")


class SoleMatch(list[Any]):
    """A captured list of one match of a filter or `..`. The user probably wanted the match itself, not a list."""


@lru_cache(maxsize=4096)
def compile_path(path: str) -> CompiledPath:
    """Only a path with more than names and indexes imports the JSONPath library. Raises ValueError."""
    path = with_root(path)
    if (segments := _plain_segments(path)) is None:
        from pytest_klaus.language.paths.queries import compile_query

        return compile_query(path)

    def walk(value: Any) -> Any:
        for dotted, index, single_quoted, double_quoted in segments:
            if dotted is not None:
                value = dotted_member(value, dotted)
            elif index is not None:
                value = item_at(value, int(index))
            else:
                value = value.get(single_quoted or double_quoted or "", ABSENT) if isinstance(value, dict) else ABSENT
        return value

    return CompiledPath(walk)


def _plain_segments(path: str) -> list[tuple[str | None, ...]] | None:
    """The groups of each segment after the `$`. None if the path has more than names and indexes."""
    segments, position = [], 1
    while segment := _PLAIN_SEGMENT.match(path, position):
        segments.append(segment.groups())
        position = segment.end()
    return segments if position == len(path) else None


def deepest_match(path: str, document: Any) -> tuple[str, Any]:
    """For a path that finds nothing: its longest prefix that finds a value, and that value."""
    path = with_root(path)
    for segment in reversed(list(re.finditer(r"[.\[]", path))):
        start = path[: segment.start()]
        if _plain_segments(start) is not None and (found := find(start, document)) is not ABSENT:
            return start, found
    return "$", document


def select(path: str, document: Any) -> Any:
    """For assertions: an empty list or filter result gives NO_MATCHES, and a missing name ABSENT."""
    try:
        return compile_path(path).select(document)
    except ValueError as error:
        raise StepError(f"{error}: {path}") from None


def find(path: str, document: Any) -> Any:
    """ABSENT if nothing matches, for whatever reason."""
    found = select(path, document)
    return ABSENT if found is NO_MATCHES or type(found) is Unsound else found
