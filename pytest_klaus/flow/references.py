"""The variables that the templates in a file name."""

from collections.abc import Iterable, Iterator
from contextlib import suppress

from pytest_klaus.base.errors import Problem
from pytest_klaus.flow.source import Node
from pytest_klaus.language.template import has_placeholder, names


def named_variables(node: Node | None, problems: list[Problem], *, required_only: bool = False) -> Iterator[str]:
    """The names that the templates below `node` refer to. Bad templates are added to `problems`."""
    pending = [node] if node else []
    while pending:
        node = pending.pop()
        if node.typed is None:
            pending += node.children()
            if type(node.value) is dict and has_placeholder("\0".join(node.value)):
                yield from _in_keys(node.value, required_only)
        elif has_placeholder(node.typed):
            try:
                yield from names(node.typed, required_only=required_only)
            except ValueError as error:
                problems.append(Problem(node.place, str(error)))


def _in_keys(keys: Iterable[str], required_only: bool) -> Iterator[str]:
    """A key with braces that does not parse is not an error: it may be a template that the API itself takes."""
    for key in keys:
        with suppress(ValueError):
            yield from names(key, required_only=required_only)
