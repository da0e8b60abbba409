"""Decimal arithmetic, so that 0.1 + 0.2 is 0.3."""

import decimal
from collections.abc import Callable
from decimal import Context, Decimal
from functools import reduce
from typing import Any

from pytest_klaus.base import digits
from pytest_klaus.base.values import is_number
from pytest_klaus.language.expressions.kinds import ExpressionError, kind, number_hint
from pytest_klaus.language.expressions.limits import MAX_DIGITS, too_many_digits

Number = int | float

_TRAPS = [decimal.InvalidOperation, decimal.Overflow, decimal.Underflow, decimal.DivisionByZero]
_EXACT = Context(MAX_DIGITS, Emin=-MAX_DIGITS, Emax=MAX_DIGITS - 1, traps=[*_TRAPS, decimal.Inexact])
_ROUNDING = Context(MAX_DIGITS, Emin=-MAX_DIGITS, Emax=MAX_DIGITS - 1, traps=_TRAPS)
_NEAR = Context(34, Emin=-MAX_DIGITS, Emax=MAX_DIGITS - 1, traps=_TRAPS)


def _as_json(number: Decimal) -> Number:
    if not number.is_finite():
        raise ExpressionError("the result is not a number")
    text = format(number if number else number.copy_abs(), "f")
    return digits.from_json(text) if "." in text else int(text)


def _nearest(number: Decimal) -> Decimal:
    """Rounds an inexact result, such as 1 / 3, to the nearest float, which is what a server most likely sends."""
    return Decimal(repr(float(number))) if -300 < number.adjusted() < 15 else number


def _divide(left: Decimal, right: Decimal) -> Decimal:
    try:
        return _EXACT.divide(left, right)
    except decimal.Inexact:
        return _nearest(_NEAR.divide(left, right))


def _floored(left: Decimal, right: Decimal) -> tuple[Decimal, Decimal]:
    """Python's divmod. Decimal's own rounds towards zero."""
    whole, rest = _EXACT.divmod(left, right)
    if rest and (rest < 0) != (right < 0):
        return _EXACT.subtract(whole, 1), _EXACT.add(rest, right)
    return whole, rest


def _power(base: Decimal, exponent: Decimal) -> Decimal:
    if not exponent:
        return Decimal(1)
    if exponent == exponent.to_integral_value():
        try:
            return _EXACT.power(base, exponent)
        except decimal.Inexact:
            pass
    elif base < 0:
        raise ExpressionError("the result is not a number")
    return _nearest(_NEAR.power(_NEAR.plus(base), _NEAR.plus(exponent)))


_OPERATIONS: dict[str, Callable[[Decimal, Decimal], Decimal]] = {
    "+": _EXACT.add,
    "-": _EXACT.subtract,
    "*": _EXACT.multiply,
    "/": _divide,
    "//": lambda left, right: _floored(left, right)[0],
    "%": lambda left, right: _floored(left, right)[1],
    "**": _power,
}


def calculate(operator: str, left: Any, right: Any) -> Number:
    if not (is_number(left) and is_number(right)):
        joining = ', or join texts with "~"' if operator == "+" and number_hint(left, right) else ""
        found = f"{kind(left)} and {kind(right)}"
        raise ExpressionError(f'"{operator}" needs numbers, but has {found}{number_hint(left, right)}{joining}')
    if operator in ("/", "//", "%") and right == 0:
        raise ExpressionError("it divides by zero")
    try:
        return _as_json(_OPERATIONS[operator](digits.as_decimal(left), digits.as_decimal(right)))
    except decimal.DecimalException:
        raise too_many_digits() from None


def total(numbers: list[Any]) -> Number:
    for other in (number for number in numbers if not is_number(number)):
        raise ExpressionError(f'"sum" needs numbers, but has {kind(other)}{number_hint(other)}')
    try:
        return _as_json(reduce(_EXACT.add, map(digits.as_decimal, numbers)))
    except decimal.DecimalException:
        raise too_many_digits() from None


def rounded(number: Number, places: int, rounding: str) -> Number:
    if abs(places) >= MAX_DIGITS:
        raise too_many_digits()
    try:
        return _as_json(digits.as_decimal(number).quantize(Decimal(f"1e{-places}"), rounding, _ROUNDING))
    except decimal.DecimalException:
        raise too_many_digits() from None
