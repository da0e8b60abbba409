"""Finds what a user meant to type."""

import os
from collections.abc import Iterable


def is_slip_of(typed: str, word: str) -> bool:
    """Whether `typed` is `word`, or one edit or transposition away from it."""
    shared = len(os.path.commonprefix([typed, word]))
    left, right = typed[shared:], word[shared:]
    swapped = left[1:2] + left[:1] + left[2:]
    return left[1:] == right[1:] or left == right[1:] or left[1:] == right or swapped == right


def nearest(word: str, known: Iterable[str]) -> str:
    """A remedy that names the closest of `known`, or nothing if none is close."""
    import difflib

    by_lower = {name.lower(): name for name in known}
    close = [name for name in by_lower if len(word) > 2 and is_slip_of(word.lower(), name)]
    close = difflib.get_close_matches(word.lower(), close or by_lower, 1, 0 if close else 0.7)
    return f'did you mean "{by_lower[close[0]]}"?' if close else ""
