"""The variables that the templates in a file name."""

from collections.abc import Iterator

from pytest_klaus.errors import Problem
from pytest_klaus.flow.source import Node
from pytest_klaus.language.template import Placeholder, has_placeholder, parse


def named_variables(node: Node | None, problems: list[Problem]) -> Iterator[str]:
    """The names that the templates below `node` refer to. Bad templates are added to `problems`."""
    pending = [node] if node else []
    while pending:
        node = pending.pop()
        if node.typed is None:
            pending += node.children()
        elif has_placeholder(node.typed):
            try:
                yield from (part.name for part in parse(node.typed) if isinstance(part, Placeholder))
            except ValueError as error:
                problems.append(Problem(node.place, str(error)))
