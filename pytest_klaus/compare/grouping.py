"""Collapses the same change in many items into one difference, for display."""

from collections.abc import Iterable
from functools import lru_cache

from pytest_klaus.base.paths import joined, key_of, steps_of
from pytest_klaus.base.values import json_equal
from pytest_klaus.compare.differences import Difference
from pytest_klaus.compare.text_formats import is_id

# Up to this many changes with different values are listed one by one, since the values are what matters.
_MAX_LISTED = 3


def grouped(differences: Iterable[Difference]) -> list[Difference]:
    """A group has `*` where its paths differ, its size in `items`, and the values of its first difference."""
    groups: dict[tuple[str, str, object, bool], list[Difference]] = {}
    for found in differences:
        is_header = found.path.startswith("response.headers")
        pattern = found.path if is_header else joined(map(_general, steps_of(found.path)))
        groups.setdefault((pattern, found.kind, found.types, found.is_noise), []).append(found)
    shown: list[Difference] = []
    for (pattern, *_), group in groups.items():
        first = group[0]
        varies = not all(_has_same_values(first, other) for other in group[1:])
        tells_values = first.kind == "changed" or pattern.endswith(("[*]", ".*"))
        if len(group) == 1 or (varies and tells_values and first.kind != "type" and len(group) <= _MAX_LISTED):
            shown += group
        else:
            shown.append(first._replace(path=_common_path(group), items=len(group), varies=varies))
    return shown


@lru_cache(maxsize=1024)
def _general(step: str) -> str:
    key = key_of(step)
    return "[*]" if isinstance(key, int) else ".*" if key and is_id(key) else step


def _has_same_values(one: Difference, other: Difference) -> bool:
    return json_equal(one.before, other.before) and json_equal(one.after, other.after)


def _common_path(group: list[Difference]) -> str:
    """Puts `*` only where the paths differ, as in `orders[2].lines[*].price`."""
    columns = zip(*(steps_of(found.path) for found in group), strict=True)
    return joined(column[0] if len(set(column)) == 1 else _general(column[0]) for column in columns)
