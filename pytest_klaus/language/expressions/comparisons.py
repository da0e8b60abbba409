"""Comparisons of JSON values. A likely mix-up of types, such as "1" == 1, is an error rather than false."""

import operator
from collections.abc import Callable
from typing import Any

from pytest_klaus.base.values import is_number, json_equal
from pytest_klaus.language.expressions.kinds import ExpressionError, kind, number_hint


def _mixed_up(left: Any, right: Any) -> ExpressionError:
    hint = number_hint(left, right) if is_number(left) or is_number(right) else ""
    return ExpressionError(f"it compares {kind(left)} with {kind(right)}{hint}")


def equal(left: Any, right: Any) -> bool:
    for text, other in ((left, right), (right, left)):
        if isinstance(text, str) and is_number(other):
            raise _mixed_up(left, right)
        if isinstance(other, bool) and text in ("true", "false"):
            raise ExpressionError(f'{_mixed_up(left, right)}; add "| fromjson" to the text')
    return json_equal(left, right)


def check_order(left: Any, right: Any) -> None:
    if not ((is_number(left) and is_number(right)) or (isinstance(left, str) and isinstance(right, str))):
        if kind(left) == kind(right):
            raise ExpressionError(f"only numbers and texts have an order, not {kind(left)}")
        raise _mixed_up(left, right)


def _ordering(holds: Callable[[Any, Any], bool]) -> Callable[[Any, Any], bool]:
    def compare(left: Any, right: Any) -> bool:
        check_order(left, right)
        return holds(left, right)

    return compare


def is_in(item: Any, holder: Any) -> bool:
    if isinstance(holder, str | dict):
        if not isinstance(item, str):
            raise ExpressionError(f'it looks for {kind(item)} in {kind(holder)}; add "| string"')
        return item in holder
    if not isinstance(holder, list):
        raise ExpressionError(f'"in" needs a list, an object or text on its right, but has {kind(holder)}')
    # Python's own search is quick, but takes true for 1.
    if item in holder:
        return isinstance(item, str) or json_equal(item, holder[holder.index(item)]) or _search(item, holder)
    if holder and (isinstance(item, str) or is_number(item)):
        other = next((other for other in holder if other is not None), None)
        if {kind(item), kind(other)} == {"text", "a number"} and kind(item) not in map(kind, holder):
            raise _mixed_up(item, other)
    return False


def _search(item: Any, items: list[Any]) -> bool:
    return any(json_equal(item, other) for other in items)


# By Jinja's names for the operators.
COMPARISONS: dict[str, Callable[[Any, Any], bool]] = {
    "eq": equal,
    "ne": lambda left, right: not equal(left, right),
    "gt": _ordering(operator.gt),
    "gteq": _ordering(operator.ge),
    "lt": _ordering(operator.lt),
    "lteq": _ordering(operator.le),
    "in": is_in,
    "notin": lambda item, holder: not is_in(item, holder),
}
