"""What plain paths and paths with wildcards or filters have in common."""

import re
from collections.abc import Callable
from typing import Any, Final, NamedTuple

from pytest_klaus.values import ABSENT

# What a path gives when it walks an empty list or its filter selects nothing. Told from a real [] by identity.
NO_MATCHES: Final[list[Any]] = []

NAME = r"""(?![@$](?![\w@$]))[^\s.\[\]()'"=!<>&|*?,\\{}]+"""


class CompiledPath(NamedTuple):
    # From a document to the value found, a list if the path is not singular, NO_MATCHES or ABSENT.
    select: Callable[[Any], Any]
    is_singular: bool = True
    # Whether it has a filter or `..`, with which people look for one thing.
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
    """`path` with the `$` that people leave out."""
    path = path.strip()
    return path if path.startswith("$") else ("$" if path.startswith(("[", ".")) else "$.") + path
