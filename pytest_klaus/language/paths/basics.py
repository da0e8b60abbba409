"""What plain paths and paths with wildcards or filters have in common."""

import re
from collections.abc import Callable
from typing import Any, Final, NamedTuple

from pytest_klaus.base.values import ABSENT

# The result of a wildcard on an empty list, or of a filter that selects nothing. `is` tells it from a real [].
NO_MATCHES: Final[list[Any]] = []


class Unsound(list[Any]):
    """The result of a path that could not have matched, and may be misspelt. Not even `exists: false` holds for it."""

    def __init__(self, why: str) -> None:
        self.why = why


NAME = r"""(?![@$](?![\w@$]))[^\s.\[\]()'"=!<>&|*?,\\{}]+"""


class CompiledPath(NamedTuple):
    # Takes a document. Returns the value (a list of them unless `is_singular`), NO_MATCHES, Unsound or ABSENT.
    select: Callable[[Any], Any]
    is_singular: bool = True
    # Whether it has a filter or `..`. Such a path is often meant to find a single value.
    is_search: bool = False


def dotted_member(value: Any, name: str) -> Any:
    if isinstance(value, dict):
        return value.get(name, ABSENT)
    if name == "length" and isinstance(value, list | str):
        return len(value)
    return item_at(value, int(name)) if is_index(name) else ABSENT


def is_index(name: str) -> bool:
    return re.fullmatch(r"0|[1-9][0-9]{0,14}", name) is not None


def item_at(value: Any, index: int) -> Any:
    return value[index] if isinstance(value, list) and -len(value) <= index < len(value) else ABSENT


def with_root(path: str) -> str:
    """Adds the leading `$` if it is missing."""
    path = path.strip()
    return path if path.startswith("$") else ("$" if path.startswith(("[", ".")) else "$.") + path
