"""Suggestions for a misspelt name."""

import os
import re
from collections.abc import Iterable, Iterator

_NEGATIONS = (
    r"(?:does|is|must|should|do)?(?:not|nto|never|without)|(?:does|is|do)n'?t",
    r"^(?:non|un|in|dis(?:able)?|skip|!|n(?=eq))",
    r"^n[ot]",
)
_ANTONYMS = (
    "gt lt, ge le, min max, more less, before after, first last, asc desc, start end, in ex, en de, en dis, true false,"
    " allow deny, allow block, allowed denied, allowed blocked, allowed forbidden, request response, req res,"
    " continue stop, continue fail, continue abort, continue halt, if unless, success error, pass fail, oneof noneof"
)


def is_slip_of(typed: str, word: str) -> bool:
    """Whether `typed` is `word`, or one edit or transposition away from it."""
    shared = len(os.path.commonprefix([typed, word]))
    left, right = typed[shared:], word[shared:]
    swapped = left[1:2] + left[:1] + left[2:]
    return left[1:] == right[1:] or left == right[1:] or left[1:] == right or swapped == right


def nearest(word: str, known: Iterable[str]) -> str:
    """Returns 'did you mean "x"?' for the closest of `known`, or "" if none is close. Never suggests an opposite."""
    import difflib

    typed, by_lower = word.lower(), {name.lower(): name for name in known}
    slips = [name for name in by_lower if len(word) > 2 and is_slip_of(typed, name)]
    close = difflib.get_close_matches(typed, slips or by_lower, 5, 0 if slips else 0.7)
    close = [name for name in close if not are_opposites(typed, name)]
    if not close or any(name in slips and are_opposites(close[0], name) for name in close[1:]):
        # "mix" is as near to min as to max.
        return ""
    return f'did you mean "{by_lower[close[0]]}"?'


def are_opposites(one: str, other: str) -> bool:
    """True for notEquals and equals, or minMs and maxMs: reversing one word's meaning makes the two more alike."""
    from difflib import SequenceMatcher

    def likeness(left: str, right: str) -> float:
        return SequenceMatcher(None, left, right).ratio()

    one, other = (re.sub(r"[-_ $]", "", word.lower()) for word in (one, other))
    return any(
        likeness(opposite, right) > max(likeness(left, right), 0.7)
        for left, right in ((one, other), (other, one))
        for opposite in _reversed_meanings(left)
    )


def _reversed_meanings(word: str) -> Iterator[str]:
    yield from (re.sub(negation, "", word, count=1) for negation in _NEGATIONS)
    for first, second in (pair.split() for pair in _ANTONYMS.split(",")):
        yield from (word.replace(old, new, 1) for old, new in ((first, second), (second, first)) if old in word)
