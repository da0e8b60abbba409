"""The types of an expression's values, missing values, and its error."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from pytest_klaus.base.values import is_number

_KINDS = ((bool, "a boolean"), (str, "text"), (list, "a list"), (dict, "an object"), (bytes, "binary data"))


class ExpressionError(ValueError):
    """Its message names types and never values, because masking would not recognise part of a secret."""


class Missing(NamedTuple):
    """What an unknown name or member gives. Only `default` and `is defined` can take it."""

    # A function if the message is costly to build, since `default` never shows it.
    reason: str | Callable[[], str]


def present(value: Any) -> Any:
    if type(value) is Missing:
        raise ExpressionError(value.reason if isinstance(value.reason, str) else value.reason())
    return value


def kind(value: Any) -> str:
    if is_number(value):
        return "a number"
    return next((name for python_type, name in _KINDS if isinstance(value, python_type)), "null")


def number_hint(*values: Any) -> str:
    return '; if the text spells a number, add "| number"' if any(isinstance(value, str) for value in values) else ""


def parts(value: Any) -> Iterator[Any]:
    """The value and everything nested in it, including keys."""
    pending = [value]
    while pending:
        yield (value := pending.pop())
        if isinstance(value, dict):
            pending += value
            pending += value.values()
        elif isinstance(value, list):
            pending += value


def member(holder: Any, key: Any) -> Any:
    """A member of an object, an item of a list or a character of a text; never an attribute of Python's."""
    if isinstance(holder, dict):
        name = str(key) if type(key) is int else key
        if isinstance(name, str) and name in holder:
            return holder[name]
    elif isinstance(holder, list | str) and type(key) is int and -len(holder) <= key < len(holder):
        return holder[key]
    return Missing("")
