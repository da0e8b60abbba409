"""Compares a value from a response with an expected value whose templates are filled."""

from collections.abc import Callable
from typing import Any, NamedTuple

from pytest_klaus.base.values import as_number, is_number, json_equal, plain_text


class Either(NamedTuple):
    """An expected value that is a single placeholder. With an id of 7, "{{id}}" matches both "7" and 7."""

    text: str
    value: Any


def as_json(wanted: Any) -> Any:
    """`wanted` with each Either replaced by its text."""
    return _chosen(wanted, "text")


def as_own_values(wanted: Any) -> Any:
    """`wanted` with each Either replaced by its value."""
    return _chosen(wanted, "value")


def _chosen(wanted: Any, side: str) -> Any:
    if isinstance(wanted, Either):
        return getattr(wanted, side)
    if isinstance(wanted, dict):
        return {key: _chosen(member, side) for key, member in wanted.items()}
    return [_chosen(item, side) for item in wanted] if isinstance(wanted, list) else wanted


def equals(found: Any, wanted: Any, same: Callable[[Any, Any], bool] | None = None) -> bool:
    if type(found) is type(wanted) and type(found) in (str, int):
        return bool(found == wanted)
    same = same or equals
    if isinstance(wanted, Either):
        return bool(found == wanted.text) or same(found, wanted.value)
    if isinstance(wanted, dict) and isinstance(found, dict):
        return found.keys() == wanted.keys() and all(same(found[key], wanted[key]) for key in wanted)
    if isinstance(wanted, list) and isinstance(found, list):
        return len(found) == len(wanted) and all(map(same, found, wanted))
    return json_equal(found, wanted)


def spells(found: Any, wanted: Any) -> bool:
    """Equality for a source that only has text, such as a header or XML nodes: "12.50" equals the number 12.5."""
    value = wanted.value if isinstance(wanted, Either) else wanted
    if isinstance(found, list):
        return isinstance(value, list) and len(found) == len(value) and all(map(spells, found, value))
    return bool(plain_text(as_json(wanted)) == found or (is_number(value) and as_number(found) == value))


def is_list(wanted: Any) -> bool:
    return isinstance(wanted.value if isinstance(wanted, Either) else wanted, list)


def covers(found: Any, wanted: Any) -> bool:
    """Equality in which an object, at any depth, may have more members than are wanted."""
    if isinstance(wanted, dict) and isinstance(found, dict):
        return all(key in found and covers(found[key], member) for key, member in wanted.items())
    return equals(found, wanted, covers)
