"""How the shape of a response differs from its shape in earlier passing runs. A doubtful change is not reported."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from pytest_klaus.base.paths import member_path
from pytest_klaus.compare.ids import is_gibberish
from pytest_klaus.compare.text_formats import EMPTY, FORMATS, MASKED, TEXT
from pytest_klaus.features.drift.shapes import ALL_ITEMS, IN_DOUBT, AnswerShape, Shape
from pytest_klaus.masking.masked_values import may_be_one_key
from pytest_klaus.model.records import MASK
from pytest_klaus.model.run_records import DriftKind

# A path whose type has changed this often in the past is expected to vary, and is not reported.
_CHANGES_THAT_MEAN_IT_VARIES = 2
_WITHOUT_BODY = (204, 205, 304)


class ShapeChange(NamedTuple):
    path: str
    kind: DriftKind
    before: str | int | None
    after: str | int | None


def shape_changes(now: AnswerShape, past_runs: Sequence[AnswerShape]) -> list[ShapeChange]:
    """`past_runs` is newest first. Each path is compared with the latest run in which it had a value."""
    found = list(_of_status(now, past_runs))
    # A 4xx body is not compared with a 2xx body: the change of status is reported instead.
    alike = [answer for answer in past_runs if _sorts_of_status(answer) & _sorts_of_status(now)]
    if now.body:
        found += _at("response.body", now.body, [answer.body for answer in alike if answer.body])
    found += _of_stream("events[*].data", now.events or {}, [answer.events or {} for answer in alike])
    found += _of_stream("response.body[*]", now.messages or {}, [answer.messages or {} for answer in alike])
    distinct: dict[tuple[str, str], ShapeChange] = {}
    for change in found:
        distinct.setdefault((change.path, change.kind), change)
    return list(distinct.values())


def _sorts_of_status(answer: AnswerShape) -> set[int]:
    return {status if status in _WITHOUT_BODY else status // 100 for status in answer.statuses} or {0}


def _of_status(now: AnswerShape, past_runs: Sequence[AnswerShape]) -> Iterator[ShapeChange]:
    past = [set(answer.statuses) for answer in past_runs if answer.statuses]
    if now.statuses and past and _has_changed(set(now.statuses), past, may_grow=False):
        yield ShapeChange("response.status", "status", min(past[0]), min(set(now.statuses) - past[0]))


def _has_changed(now: set[str] | set[int], past: Sequence[set[str] | set[int]], *, may_grow: bool) -> bool:
    """Whether the types or statuses at a path have changed. An added one counts only if all past runs had the same."""
    if sum(older != newer for newer, older in pairwise(past)) >= _CHANGES_THAT_MEAN_IT_VARIES:
        return False
    if now.isdisjoint(past[0]):
        return True
    return not may_grow and now != past[0] and all(len(earlier) == 1 and earlier == past[0] for earlier in past)


def _of_stream(path: str, now: dict[str, Shape], past: list[dict[str, Shape]]) -> Iterator[ShapeChange]:
    for sort in sorted(now, key=lambda sort: sort == ALL_ITEMS):
        yield from _at(path, now[sort], [s[sort] for s in past if sort in s], is_mixed=sort == ALL_ITEMS)


def _at(path: str, now: Shape, past: list[Shape], *, is_mixed: bool = False) -> Iterator[ShapeChange]:
    """`is_mixed`: the path lies in a list of several sorts of item, so a new type may only mean a new sort."""
    if now.labels:
        past = [shape for shape in past if not shape.labels or not set(shape.labels).isdisjoint(now.labels)]
        is_mixed = is_mixed or any(not set(shape.labels).issuperset(now.labels) for shape in past[:1])
    # In a row such as [1, null, "a"], the null may be filled with any type later.
    is_cell = path.endswith("[*][*]") and any("null" in shape.types for shape in past)
    was_ever_null = any("null" in shape.types for shape in past)
    past = [shape for shape in past if value_types(shape)]
    if past and now.types == ("null",) and not (was_ever_null or is_mixed):
        yield ShapeChange(path, "null", in_words(past[0]), "null")
    if not (past and value_types(now)) or now == past[0]:
        return
    if _is_retyped(now, past, may_grow=is_mixed or is_cell):
        yield ShapeChange(path, "type", in_words(past[0]), in_words(now))
        return
    if now.formats and past[0].formats:
        yield from _of_text(path, now, past)
    if "object" in now.types and "object" in past[0].types:
        yield from _of_members(path, now, [shape for shape in past if "object" in shape.types], is_mixed=is_mixed)
    # A short list of mixed types is a row, so it is compared index by index.
    if now.cells and len(now.cells) == len(past[0].cells) and past[0].items and len(value_types(past[0].items)) > 1:
        rows = [shape.cells for shape in past if len(shape.cells) == len(now.cells)]
        for index, cell in enumerate(now.cells):
            yield from _at(f"{path}[{index}]", cell, [row[index] for row in rows], is_mixed=is_mixed)
    elif now.items:
        yield from _at(f"{path}[*]", now.items, [shape.items for shape in past if shape.items], is_mixed=is_mixed)


def value_types(shape: Shape) -> set[str]:
    return set(shape.types) - {"null"}


def in_words(shape: Shape) -> str:
    names = value_types(shape) - {IN_DOUBT} or ({"number", "string"} if IN_DOUBT in shape.types else {"null"})
    return " or ".join(sorted(names))


def _is_retyped(now: Shape, past: list[Shape], *, may_grow: bool) -> bool:
    present, *earlier = (value_types(shape) - {IN_DOUBT} for shape in (now, *past))
    is_in_doubt = [IN_DOUBT in shape.types for shape in (now, past[0])]
    if not any(is_in_doubt):
        return _has_changed(present, [types for types in earlier if types], may_grow=may_grow)
    new, old = (
        t | {"number", "string"} if doubt else t for t, doubt in zip((present, earlier[0]), is_in_doubt, strict=True)
    )
    return _has_changed(new, [old, *filter(None, earlier[1:])], may_grow=True)


def _of_text(path: str, now: Shape, past: list[Shape]) -> Iterator[ShapeChange]:
    """Reports a format only if the path never had it: free text may look like a date once, and a note may be empty."""
    seen = {name for shape in past for name in shape.formats}
    if MASKED in now.formats or IN_DOUBT in now.types or not seen.isdisjoint(now.formats):
        return
    before = next((name for shape in past for name in shape.formats if name in FORMATS and TEXT not in seen), None)
    if now.formats == (EMPTY,):
        yield ShapeChange(path, "empty", before or TEXT, EMPTY)
    elif before:
        yield ShapeChange(path, "format", before, " or ".join(name for name in now.formats if name != EMPTY))


def _of_members(path: str, now: Shape, past: list[Shape], *, is_mixed: bool) -> Iterator[ShapeChange]:
    members, earlier = now.members or {}, [shape.members or {} for shape in past]
    # A member that was ever missing is optional, so its absence is no change.
    gone = [n for n in earlier[0] if n not in members and all(n in old and not old[n].optional for old in earlier)]
    if gone and not is_a_map([members, *earlier]):
        for name in gone:
            if not (is_masked_away(name, members) or was_a_map_entry(earlier[0][name], now, past[0])):
                yield ShapeChange(member_path(path, name), "removed", in_words(earlier[0][name]), None)
    # One that only some items have may have been missing from the others by chance.
    new = [name for name, member in members.items() if not (member.optional or any(name in old for old in earlier))]
    if new and any(earlier) and not (is_mixed or is_a_map([members, *earlier])):
        for name in new:
            if not (is_masked_away(name, earlier[0]) or was_a_map_entry(members[name], past[0], now)):
                yield ShapeChange(member_path(path, name), "added", None, in_words(members[name]))
    for name, member in members.items():
        yield from _at(
            member_path(path, name), member, [old[name] for old in earlier if name in old], is_mixed=is_mixed
        )
    if now.by_id:
        yield from _at(f"{path}.*", now.by_id, [shape.by_id for shape in past if shape.by_id], is_mixed=is_mixed)


def is_masked_away(name: str, members: dict[str, Shape]) -> bool:
    return MASK in name or any(MASK in other and may_be_one_key(name, other) for other in members)


def was_a_map_entry(member: Shape, now: Shape, before: Shape) -> bool:
    """Whether a missing member was an entry of a map keyed by ids, whose key happened to look like a name."""
    if now.members and len(before.members or ()) > 1 and not member.members:
        return False
    others = filter(None, (now.by_id, before.by_id))
    return any(
        value_types(member) <= value_types(o) and set(member.members or ()) <= set(o.members or ()) for o in others
    )


def is_a_map(runs: list[dict[str, Shape]]) -> bool:
    """Whether the object is a map whose keys are data, such as user names. `runs` has its members, newest first."""
    stems = {name.rstrip("0123456789") for members in runs for name in members}
    if len(stems) == 1 and not any(stems & members.keys() for members in runs):
        return True
    values = [shape for members in runs for shape in members.values() if value_types(shape)]
    if len({frozenset(value_types(shape)) for shape in values}) != 1:
        return False
    if is_gibberish({name for members in runs for name in members}):
        return True
    if max(map(len, runs)) > 1 and are_alike_objects(values):
        return True
    return sum(not older.keys() <= newer.keys() for newer, older in pairwise(runs[1:])) >= _CHANGES_THAT_MEAN_IT_VARIES


def are_alike_objects(shapes: Iterable[Shape]) -> bool:
    names = [set(shape.members or ()) for shape in shapes]
    return 2 * len(set.intersection(*names)) > len(set.union(*names))
