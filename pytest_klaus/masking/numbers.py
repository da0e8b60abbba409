"""A secret that is a number has many spellings: a server may give 1234.50 back as 1234.5 or 1.2345E3."""

import math
from bisect import bisect_right
from collections.abc import Callable
from itertools import accumulate
from typing import Any

from pytest_klaus.base import lazy
from pytest_klaus.base.digits import Digits, written_out
from pytest_klaus.base.values import as_number, compact, leaves, plain_text
from pytest_klaus.masking.needles import Span
from pytest_klaus.masking.secrets import Secrets

_NOT_AN_INTEGER = lazy.pattern(r"[-+]?[0-9]*(?:\.[0-9]+(?:[eE][-+]?[0-9]{1,3})?|[0-9][eE][-+]?[0-9]{1,3})")
# Starts at the letter, which is far quicker to search for than a digit.
_EXPONENT = lazy.pattern(r"[eE](?<=[0-9][eE])[-+]?[0-9]{1,3}(?![\w-])")
_MANTISSA = lazy.pattern(r"(?<![0-9.])[0-9]+(?:\.[0-9]+)?\Z")
_MAX_MANTISSA = 100


def declare_secret(value: Any, secrets: Secrets) -> None:
    """Adds a value that the user calls secret, with the other spellings of the numbers in it."""
    secrets.add_named(value)
    learn = secrets.add if isinstance(value, dict | list) else secrets.add_named
    for leaf in leaves(value):
        for spelling in other_spellings(leaf):
            learn(spelling)


def other_spellings(secret: Any) -> set[str]:
    """What else to take for a secret, if this one is or spells a number with a fraction or an exponent."""
    if isinstance(secret, str) and _NOT_AN_INTEGER.fullmatch(secret):
        secret = as_number(secret)
    if not (isinstance(secret, Digits) or (isinstance(secret, float) and math.isfinite(secret))):
        return set()
    return {compact(secret), plain_text(secret), written_out(compact(secret))}


def behind_exponents(text: str, find_secrets: Callable[[str], list[Span]]) -> list[Span]:
    """The numbers in `text` that show a secret once they are written without their exponent."""
    spans: list[Span] = []
    for exponent in _EXPONENT.finditer(text):
        if mantissa := _MANTISSA.search(text, max(exponent.start() - _MAX_MANTISSA, 0), exponent.start()):
            spans.append((mantissa.start(), exponent.end()))
    if not spans:
        return []
    # The sign is included, since a secret may be a negative number.
    numbers = [("-" if text[start - 1 : start] == "-" else "") + written_out(text[start:end]) for start, end in spans]
    starts = [0, *accumulate(len(number) + 1 for number in numbers)]
    return [spans[bisect_right(starts, start) - 1] for start, _ in find_secrets("\0".join(numbers))]
