"""Matches the items of two versions of a list, in linear time."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise, zip_longest
from operator import ne
from typing import Any, NamedTuple

from pytest_klaus.base.values import dump_json
from pytest_klaus.model.records import MASK

# Indexes in the old and the new list. None where the item is missing.
Pair = tuple[int | None, int | None]

_ID_MEMBERS = ("id", "_id", "ID", "Id", "uuid", "key", "sku", "slug", "code", "name")
_OTHER_ID_MEMBER = re.compile(r".*(?:_id|[a-z]Id|[a-z]ID)")
_MASK = MASK.encode()
# The budget for pairing unmatched items by similarity: a fixed number of comparisons, plus some per item.
_COMPARISONS = 2000
_COMPARISONS_PER_ITEM = 4


class Alignment(NamedTuple):
    pairs: list[Pair]
    id_member: str | None = None
    is_reordered: bool = False


def align(before: list[Any], after: list[Any]) -> Alignment:
    """Matches by an id member, or else by content. Unmatched items at the same position are paired as changed."""
    if not (before and after) or len(before) == len(after) == 1:
        return _by_position(before, after)
    for member in _id_members(before[0]):
        if (old := _ids(before, member)) and (new := _ids(after, member)):
            same = {index: old[key] for key, index in new.items() if key in old and key != MASK}
            # If few ids are shared, they are probably generated in each run and identify nothing.
            if 2 * len(same) >= min(len(old), len(new)):
                return _around(same, before, after, member)
    return _by_content(before, after)


def _by_position(before: list[Any], after: list[Any]) -> Alignment:
    return Alignment(list(zip_longest(range(len(before)), range(len(after)))))


def _id_members(item: Any) -> list[str]:
    if type(item) is not dict:
        return []
    return [name for name in _ID_MEMBERS if name in item] + list(filter(_OTHER_ID_MEMBER.fullmatch, item))[:3]


def _ids(items: list[Any], member: str) -> dict[str, int] | None:
    """Maps ids to indexes, or None unless every item has a unique id. 1 and "1" are the same id."""
    ids = [item.get(member) if type(item) is dict else None for item in items]
    if not set(map(type, ids)) <= {int, str}:
        return None
    indexes = dict(zip(map(str, ids), range(len(ids)), strict=True))
    return indexes if len(indexes) == len(ids) else None


def _by_content(before: list[Any], after: list[Any]) -> Alignment:
    old, new = (list(map(dump_json, items)) for items in (before, after))
    is_same_length = len(old) == len(new)
    mismatches = sum(map(ne, old, new))
    if is_same_length and mismatches < 2:
        return _by_position(before, after)
    old_counts, new_counts = Counter(old), Counter(new)
    if old_counts.items() == new_counts.items():
        indexes: dict[bytes, list[int]] = {}
        for index in reversed(range(len(old))):
            indexes.setdefault(old[index], []).append(index)
        return Alignment([(indexes[key].pop(), index) for index, key in enumerate(new)], is_reordered=True)
    # Two items that are masked alike need not be the same.
    unique = {key: i for i, key in enumerate(old) if old_counts[key] == 1 and not (is_same_length and _MASK in key)}
    same = {index: unique[key] for index, key in enumerate(new) if key in unique and new_counts[key] == 1}
    found = _around(same, before, after, None)
    if is_same_length:
        # Among values that change anyway, such as counters, two may be equal by chance.
        moves = sum(first > second for first, second in pairwise(same.values()))
        if moves + sum(i is None or j is None or old[i] != new[j] for i, j in found.pairs) >= mismatches:
            return _by_position(before, after)
    return found


def _around(same: dict[int, int], before: list[Any], after: list[Any], member: str | None) -> Alignment:
    """`same` maps new indexes to old. Pairs up the unmatched items that follow the same matched item in each list."""
    old_stretches = _stretches(len(before), {index: index for index in same.values()})
    new_stretches = _stretches(len(after), same)
    pairs: list[Pair] = []
    for new, old in [(-1, -1), *same.items()]:
        if new >= 0:
            pairs.append((old, new))
        if old in old_stretches or old in new_stretches:
            stretches = old_stretches.get(old, []), new_stretches.get(old, [])
            pairs += _paired(*stretches, before, after, has_ids=member is not None)
    return Alignment(pairs, member, any(first > second for first, second in pairwise(same.values())))


def _stretches(length: int, known: dict[int, int]) -> dict[int, list[int]]:
    """Groups the unmatched indexes by the old index of the matched item before them, or -1 at the start."""
    stretches: dict[int, list[int]] = {}
    last = -1
    for index in range(length):
        if index in known:
            last = known[index]
        else:
            stretches.setdefault(last, []).append(index)
    return stretches


def _paired(old: list[int], new: list[int], before: list[Any], after: list[Any], *, has_ids: bool) -> Iterator[Pair]:
    if len(old) > len(new):
        yield from ((i, j) for j, i in _paired(new, old, after, before, has_ids=has_ids))
        return
    end = 0
    while end < len(old) and before[old[-end - 1]] == after[new[-end - 1]]:
        end += 1
    rest, spare = len(old) - end, len(new) - len(old)
    comparisons = _COMPARISONS + _COMPARISONS_PER_ITEM * len(new)
    at = 0
    for position, index in enumerate(old[:rest]):
        choices = range(at, position + spare + 1)
        if spare and comparisons > 0 and before[index] != after[new[at]]:
            comparisons -= len(choices)
            best = max(choices, key=lambda choice: _likeness(before[index], after[new[choice]]))
            yield from ((None, skipped) for skipped in new[at:best])
            at = best
        if has_ids and spare and _likeness(before[index], after[new[at]]) < 0.5:
            yield index, None
        else:
            yield index, new[at]
            at += 1
    yield from ((None, index) for index in new[at : rest + spare])
    yield from zip(old[rest:], new[rest + spare :], strict=True)


def _likeness(before: Any, after: Any) -> float:
    """From 0 to 1."""
    if before == after:
        return 1
    if type(before) is dict and type(after) is dict:
        shared = before.keys() & after.keys()
        return sum(_likeness(before[key], after[key]) for key in shared) / max(len(before), len(after))
    if type(before) is list and type(after) is list:
        return sum(map(_likeness, before, after)) / max(len(before), len(after))
    return 0
