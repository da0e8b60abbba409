"""Compares values, and infers their types, when parts of them are masked."""

import re
from bisect import bisect_left
from collections.abc import Callable, Iterator
from itertools import zip_longest
from typing import Any

from pytest_klaus.base import lazy
from pytest_klaus.base.paths import member_path
from pytest_klaus.base.values import ABSENT, as_text, compact, parse_json, parsed_if_json, type_name
from pytest_klaus.model.records import MASK

# Whether masking explains how two values differ.
Explains = Callable[[Any, Any], bool]

ANY_TYPE = frozenset({"string", "number", "boolean", "null", "array", "object"})

_MASK = lazy.pattern(re.escape(MASK))
_MASKED_NUMBER = lazy.pattern(r"[-+.0-9eE*]*")
# In JSON text: a string, or a bare word that holds a mask.
_STRING_OR_MASKED_WORD = lazy.pattern(r'"(?:[^"\\]++|\\.)*+"?|(?<![\w.+*-])[\w.+-]*+\*[\w.+*-]*+')
_BARE = "\0"
_RENAMED_KEY = lazy.pattern(r" \(\d+\)\Z")
# The most characters that one mask is assumed to hide, and how many alignments are tried before giving up.
_MAX_HIDDEN = 8192
_MAX_GUESSES = 2000
_KEYS_TRIED = 20


def is_masked(value: Any) -> bool:
    return type(value) is str and MASK in value


def may_be_number(text: str) -> bool:
    """Whether masking could have made this text of a number."""
    return MASK in text and bool(_MASKED_NUMBER.fullmatch(text))


def types_in_doubt(real: Any, masked: Any, path: str = "$") -> Iterator[tuple[str, str]]:
    """The path and real type of each masked value, such as "55***9", that could have been a number or a string."""
    if type(masked) is str:
        if masked != real and may_be_number(masked):
            yield path, type_name(real)
    elif type(masked) is dict:
        for value, (key, shown) in zip(real.values(), masked.items(), strict=False):
            if shown is not value:
                yield from types_in_doubt(value, shown, member_path(path, key))
    elif type(masked) is list:
        for index, (value, shown) in enumerate(zip(real, masked, strict=True)):
            if shown is not value:
                yield from types_in_doubt(value, shown, member_path(path, index))


def may_be_equal(left: Any, right: Any) -> bool:
    """Whether masking alone can explain how two values differ, whatever their types."""
    masked, other = (left, right) if is_masked(left) else (right, left)
    return is_masked(masked) and any(_line_up(masked, text) for text in _spellings(other))


def may_hide(masked: Any, value: Any) -> bool:
    """Whether masking more of `value` can give `masked`. A mask in `value` stands for nothing but a mask."""
    return is_masked(masked) and any(_line_up(masked, text, is_one_way=True) for text in _spellings(value))


def _spellings(value: Any) -> set[str]:
    return {value} if isinstance(value, str) else {as_text(value), compact(value)}


def may_start_alike(left: str, right: str) -> bool:
    """For the starts of two texts, which may have been cut at different offsets, even within a mask."""
    return _line_up(left.rstrip("*"), right.rstrip("*"), are_cut=True)


def _line_up(left: str, right: str, *, are_cut: bool = False, is_one_way: bool = False) -> bool:
    """Whether the texts match if each mask stands for a mask or for some text on the other side.

    `is_one_way`: only the masks in `left` may stand for text.
    """
    if left == MASK or (right == MASK and not is_one_way):
        return bool(left and right)
    left_masks, right_masks = ([*(m.start() for m in _MASK.finditer(text)), len(text)] for text in (left, right))

    def next_offsets(i: int, j: int) -> Iterator[tuple[int, int]]:
        left_stop, right_stop = left_masks[bisect_left(left_masks, i)], right_masks[bisect_left(right_masks, j)]
        size = min(left_stop - i, right_stop - j)
        if size:
            # Compare 32 characters first: most guesses are wrong, and the whole stretch may be megabytes.
            if all(left.startswith(right[j : j + length], i) for length in (min(size, 32), size)):
                yield i + size, j + size
        elif i == left_stop < len(left) and j == right_stop < len(right):
            yield i + len(MASK), j + len(MASK)
        elif i == left_stop < len(left):
            yield from ((i + len(MASK), end) for end in _ends(right, j, right_stop, left, i + len(MASK)))
        elif j == right_stop < len(right) and not is_one_way:
            yield from ((end, j + len(MASK)) for end in _ends(left, i, left_stop, right, j + len(MASK)))

    pending: list[Iterator[tuple[int, int]]] = [iter([(0, 0)])]
    seen: set[tuple[int, int]] = set()
    while pending and len(seen) < _MAX_GUESSES + 10 * (len(left_masks) + len(right_masks)):
        if (offsets := next(pending[-1], None)) is None:
            pending.pop()
        elif offsets not in seen:
            seen.add(offsets)
            if (any if are_cut else all)((offsets[0] == len(left), offsets[1] == len(right))):
                return True
            pending.append(next_offsets(*offsets))
    return False


def _ends(clear: str, start: int, stop: int, masked: str, after_mask: int) -> Iterator[int]:
    """The offsets in `clear` at which the text hidden by a mask in `masked` could end."""
    following = masked[after_mask : after_mask + 1]
    if following == "*" and start < stop:
        yield start + 1
    end = start
    while following and (end := clear.find(following, end + 1, min(stop, start + _MAX_HIDDEN))) >= 0:
        yield end
    if start < stop and (not following or stop - start <= _MAX_HIDDEN):
        yield stop


def _paired_keys(left: list[str], right: list[str], may_be_one: Explains) -> dict[str, str]:
    """Maps keys in `left` to the keys in `right` that may be the same key, masked differently."""
    pairs: dict[str, str] = {}
    masked_right = [key for key in right if MASK in key]
    for own, others, is_left in ((left, masked_right, True), (left, right, True), (right, left, False)):
        taken = {*pairs, *pairs.values()}
        # Last first, since taking from a list's end is cheap.
        free = [key for key in reversed(others) if key not in taken]
        for key in own:
            if MASK in key and key not in taken:
                for index in range(len(free) - 1, max(len(free) - _KEYS_TRIED, 0) - 1, -1):
                    if may_be_one_key(*((key, free[index]) if is_left else (free[index], key)), may_be_one):
                        other = free.pop(index)
                        pairs[key if is_left else other] = other if is_left else key
                        break
    return pairs


def paired_members(
    left: dict[str, Any], right: dict[str, Any], may_be_one: Explains = may_be_equal
) -> Iterator[tuple[str, Any, Any]]:
    """Each key with its value on both sides, or ABSENT. Of two spellings of a key, it gives the more masked one."""
    if left.keys() == right.keys():
        yield from ((key, value, right[key]) for key, value in left.items())
        return
    added = [key for key in right if key not in left]
    renamed = _paired_keys([key for key in left if key not in right], added, may_be_one)
    for key, value in left.items():
        other = renamed.get(key, key)
        yield other if other.count(MASK) >= key.count(MASK) else key, value, right.get(other, ABSENT)
    paired = set(renamed.values())
    yield from ((key, ABSENT, right[key]) for key in added if key not in paired)


def paired_values(left: Any, right: Any, path: str = "$") -> Iterator[tuple[str, Any, Any]]:
    """Walks two values side by side, as far as both are objects or both are lists. A side that lacks one has ABSENT."""
    if isinstance(left, dict) and isinstance(right, dict):
        for key, one, other in paired_members(left, right):
            yield from paired_values(one, other, member_path(path, key))
    elif isinstance(left, list) and isinstance(right, list):
        for index, (one, other) in enumerate(zip_longest(left, right, fillvalue=ABSENT)):
            yield from paired_values(one, other, member_path(path, index))
    else:
        yield path, left, right


def may_be_one_key(left: str, right: str, may_be_one: Explains = may_be_equal) -> bool:
    """Ignores the " (2)" that masking appends when two keys would become equal."""
    left, right = (_RENAMED_KEY.sub("", key) if MASK in key else key for key in (left, right))
    return left == right or may_be_one(left, right)


def parsed_item(item: Any) -> Any:
    """A stored message or event's data, parsed if it is JSON, or was before a number in it was masked."""
    if not isinstance(item, str):
        return item
    value = parse_masked_json(item)[0] if MASK in item else ABSENT
    return parsed_if_json(item) if value is ABSENT else value


def parse_masked_json(text: str) -> tuple[Any, dict[tuple[str | int, ...], frozenset[str]]]:
    """Parses JSON text with unquoted masks, as in {"id": 5***}. Also returns the possible types of masked values."""

    def quoted(match: re.Match[str]) -> str:
        return match[0] if match[0][0] == '"' or MASK not in match[0] else compact(_BARE + match[0])

    types: dict[tuple[str | int, ...], frozenset[str]] = {}

    def unmarked(value: Any, keys: tuple[str | int, ...]) -> Any:
        if isinstance(value, dict):
            return {key.removeprefix(_BARE): unmarked(member, (*keys, key)) for key, member in value.items()}
        if isinstance(value, list):
            return [unmarked(item, (*keys, index)) for index, item in enumerate(value)]
        if not is_masked(value):
            return value
        word = value.removeprefix(_BARE)
        is_part_of_number = word != MASK and may_be_number(word)
        bare = frozenset({"number"}) if is_part_of_number else ANY_TYPE - {"string"}
        types[keys] = frozenset({type_name(value)}) if word == value else bare
        return word

    value = parse_json(_STRING_OR_MASKED_WORD.sub(quoted, text))
    return (unmarked(value, ()), types) if isinstance(value, dict | list) else (ABSENT, {})
