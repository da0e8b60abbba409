"""Limits on an expression's time and memory. An operation that can outgrow its input checks them before it runs."""

import time
from typing import Any

from pytest_klaus.language.expressions.kinds import ExpressionError, parts

MAX_SOURCE = 4000
MAX_NESTING = 60
MAX_CHARACTERS = 10_000_000
MAX_ITEMS = 1_000_000
MAX_DIGITS = 1000
MAX_SECONDS = 2
# All that one evaluation builds, counted in characters.
_MAX_TOTAL = 10 * MAX_CHARACTERS


def allow(*, characters: int = 0, items: int = 0) -> None:
    if characters > MAX_CHARACTERS:
        raise ExpressionError(f"the result would pass the limit of {MAX_CHARACTERS:,} characters")
    if items > MAX_ITEMS:
        raise ExpressionError(f"the result would pass the limit of {MAX_ITEMS:,} items")


def allow_copies(value: Any, count: int = 1) -> None:
    """Checks the full size of `count` copies. A list that repeats another is small only until it is serialized."""
    characters, items = 0, -count
    for part in parts(value):
        items += count
        if isinstance(part, str | bytes):
            characters += count * len(part)
        elif isinstance(part, int | float):
            characters += count * len(repr(part))
        if characters > MAX_CHARACTERS or items > MAX_ITEMS:
            allow(characters=characters, items=items)


def too_many_digits() -> ExpressionError:
    return ExpressionError(f"a number would pass the limit of {MAX_DIGITS:,} digits")


class Budget:
    """The total size and time of one evaluation. It counts CPU time, so that a busy machine does not cause errors."""

    def __init__(self) -> None:
        self._built = 0
        self.ends_at = time.thread_time() + MAX_SECONDS

    def spend(self, result: Any) -> None:
        if isinstance(result, str | bytes):
            allow(characters=len(result))
            self._built += len(result)
        elif isinstance(result, list):
            allow(items=len(result))
            self._built += len(result) * (MAX_CHARACTERS // MAX_ITEMS)
        if self._built > _MAX_TOTAL:
            raise ExpressionError(f"all that it builds would pass the limit of {_MAX_TOTAL:,} characters")
        if time.thread_time() > self.ends_at:
            raise ExpressionError(f"it ran longer than the limit of {MAX_SECONDS} s")
