"""JSON numbers that keep their digits. One is a plain int or float if that prints the same, and otherwise Digits."""

import math
import operator
import re
from collections.abc import Callable
from decimal import Decimal, InvalidOperation
from functools import lru_cache
from typing import Any

import msgspec

# Above this, a float's binary value can differ from its digits: 1e23 != 10**23 in Python.
_EXACT_BELOW = 2.0**53
_JSON_NUMBER = r"-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?"
_MAX_WRITTEN_OUT = 400
_encode = msgspec.json.encode


def _by_digits(compare: Callable[[Any, Any], bool]) -> Callable[["Digits", object], bool]:
    def method(self: "Digits", other: object) -> Any:
        if isinstance(other, int):
            return compare(Decimal(self.text), other)
        if not isinstance(other, float):
            return NotImplemented
        left, right = float(self), float(other)
        return compare(left, right) if left != right else compare(Decimal(self.text), Decimal(repr(other)))

    return method


class Digits(float):
    """A JSON number such as 45.00, 1E5 or 0.1000000000000000001. It is written as it was read, and compares exactly.

    It is a float, and not a Decimal, so that the JSONPath and JSON Schema libraries take it for a number.
    """

    __slots__ = ("_spelling",)

    def __init__(self, text: str) -> None:
        # A float preserves 15 digits, so a short number needs only its count of decimals. That saves memory.
        point = text.find(".")
        is_short = point > 0 and len(text) <= 16 and "e" not in text and "E" not in text
        self._spelling = len(text) - point - 1 if is_short else text

    @property
    def text(self) -> str:
        spelling = self._spelling
        return spelling if isinstance(spelling, str) else float.__format__(self, f".{spelling}f")

    @property
    def is_rounded(self) -> bool:
        """Whether the nearest float has another value."""
        return isinstance(self._spelling, str) and self != float(self)

    __eq__ = _by_digits(operator.eq)
    __ne__ = _by_digits(operator.ne)
    __lt__ = _by_digits(operator.lt)
    __le__ = _by_digits(operator.le)
    __gt__ = _by_digits(operator.gt)
    __ge__ = _by_digits(operator.ge)

    def __hash__(self) -> int:
        return float.__hash__(self) if abs(self) < _EXACT_BELOW else hash(Decimal(self.text))

    def __repr__(self) -> str:
        return self.text

    def __reduce__(self) -> tuple[Any, ...]:
        return Digits, (self.text,)

    def is_integer(self) -> bool:
        exact = Decimal(self.text)
        return exact == exact.to_integral_value()


def from_json(text: str) -> float:
    """Parses a JSON number with a fraction or an exponent. It runs for each one in a body, so it must be fast."""
    if text[-1] != "0" or text[-2] == ".":
        number = float(text)
        if _encode(number) == text.encode() and -_EXACT_BELOW < number < _EXACT_BELOW:
            return number
    return _digits(text)


@lru_cache(maxsize=2**14)
def _digits(text: str) -> Digits:
    """Cached, so that the many prices of a large body share few objects."""
    if "e" in text or "E" in text:
        # Refuses an exponent that is too large to compare.
        _decimal(text)
    return Digits(text)


def from_text(text: str) -> float:
    """Also accepts forms that JSON does not, such as `.5` and `+1.`. Raises ValueError if `text` is not a number."""
    return from_json(text if re.fullmatch(_JSON_NUMBER, text) else str(_decimal(text)))


def _decimal(text: str) -> Decimal:
    try:
        if (exact := Decimal(text)).is_finite():
            return exact
    except InvalidOperation:
        pass
    raise ValueError("not a number, or out of range")


def as_decimal(number: float) -> Decimal:
    """The number as it is written. Decimal(0.1) would give the float's binary value."""
    return Decimal(number if isinstance(number, int) else repr(number))


def from_python(number: float) -> float:
    """Makes a float from the user's code compare as the digits that Python prints for it."""
    is_large = type(number) is float and _EXACT_BELOW <= abs(number) < math.inf
    return Digits(_encode(number).decode()) if is_large else number


def shortest(number: float) -> float:
    """The same value in the fewest digits, as JavaScript writes it: 12.5 for 12.50, and 2 for 2.0.

    A number that a float would round is left as it is.
    """
    plain = float(number)
    if type(number) is Digits and number.is_rounded:
        return number
    return int(Decimal(repr(plain))) if plain.is_integer() and abs(plain) < 1e21 else plain


def written_out(text: str) -> str:
    """The JSON number `text` without an exponent or trailing zeros. One with a huge exponent is left as it is."""
    exact = Decimal(text)
    if abs(exact.adjusted()) > _MAX_WRITTEN_OUT:
        return text
    whole, _, fraction = format(exact, "f").partition(".")
    return f"{whole}.{fraction}".rstrip("0").rstrip(".")
