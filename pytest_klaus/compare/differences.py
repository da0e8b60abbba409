"""How two executions of a step differ."""

from collections.abc import Callable
from functools import partial
from typing import Any, Literal, NamedTuple

from pytest_klaus.base.paths import member_path
from pytest_klaus.base.values import ABSENT, dump_json, type_name
from pytest_klaus.compare.alignment import align
from pytest_klaus.compare.literal_stars import starred
from pytest_klaus.compare.record_view import Item, Keys, RecordView, cut_fields, in_new, in_old, path_of
from pytest_klaus.masking import masked_values
from pytest_klaus.masking.masked_values import is_masked, may_hide
from pytest_klaus.model.records import MASK, JsonObject, StepRecord
from pytest_klaus.model.size_limits import Cut


class Difference(NamedTuple):
    path: str
    kind: Literal["changed", "type", "added", "removed", "reordered"]
    before: Any
    after: Any
    is_noise: bool = False
    # `path`, split into member names and indexes.
    keys: Keys = ()
    # The old and new type, where the values do not show them: a masked number is stored as text.
    types: tuple[str, str] | None = None
    # If a list item's id changed: the removal and addition to report instead, unless that id is noise.
    replacement: tuple["Difference", ...] = ()
    # After grouping: how many items changed this way, and whether their values differ from `before` and `after`.
    items: int = 1
    varies: bool = False


def _plain(value: Any) -> Any:
    """Replaces the Cut in an event, or in a list of events, by its stored fields, so that it can be printed."""
    if isinstance(value, list) and value and isinstance(value[0], dict) and "data" in value[0]:
        return [_plain(item) for item in value]
    if isinstance(value, dict) and isinstance(cut := value.get("data"), Cut):
        return {key: member for key, member in value.items() if key != "data"} | cut_fields("data", cut)
    return value


# Whether masking explains how a value at those keys differs before and after.
Explains = Callable[[Keys, Any, Any], bool]


def differences(before: StepRecord, after: StepRecord, explains: Explains | None = None) -> list[Difference]:
    """Compares the status, and the response and events if both have a response.

    By default the newer of the two may have more masked. A mask in the older one matches nothing but a mask.
    """
    is_backwards = before.started_at > after.started_at
    comparison = _Comparison(before, after, explains or (_more_masked_before if is_backwards else more_masked_after))
    for name in ("status", "response", "events") if before.response and after.response else ("status",):
        comparison.add(name, (name,), comparison.old.fields[name], comparison.new.fields[name])
    return comparison.found


def more_masked_after(keys: Keys, before: Any, after: Any) -> bool:
    return may_hide(after, before)


def _more_masked_before(keys: Keys, before: Any, after: Any) -> bool:
    return may_hide(before, after)


class _Comparison:
    def __init__(self, before: StepRecord, after: StepRecord, explains: Explains) -> None:
        self.old = old = RecordView(before)
        self.new = new = RecordView(after)
        self.found: list[Difference] = []
        self._explains = explains
        # The paths at which the server sent stars, on either side.
        self._literal: set[str] = set()
        # Those at which it no longer does, and we mask what it sends instead.
        self._unveiled: set[str] = set()
        if before.literal_stars or after.literal_stars:
            was, now = set(before.literal_stars or ()), set(after.literal_stars or ())
            for general, path, text in starred(new):
                if general in now or general in was:
                    self._literal.add(path)
                if general in was and general not in now and text.endswith(MASK):
                    self._unveiled.add(path)
        retyped = set(old.typed_paths).intersection(new.typed_paths)
        retyped = {path for path in retyped if not old.types(MASK, path) & new.types(MASK, path)}
        # Paths whose values may look equal though they differ, and every prefix of those paths.
        self._look_alike = {path[:end] for path in retyped | self._unveiled for end in range(len(path) + 1)}

    def add(self, path: str, keys: Keys, before: Any, after: Any) -> None:
        kind = type(before)
        if kind is Cut or type(after) is Cut:
            self._add_cut(keys, before, after)
        elif before is ABSENT or after is ABSENT:
            if before is not after:
                verb: Literal["added", "removed"] = "added" if before is ABSENT else "removed"
                self.found.append(Difference(path, verb, _plain(before), _plain(after), keys=keys))
        elif kind is dict and type(after) is dict:
            self._add_members(path, keys, before, after)
        elif kind is list and type(after) is list:
            self._add_items(path, keys, before, after)
        elif kind is type(after) and (kind is not str or (MASK not in before and MASK not in after)):
            if before != after:
                self.found.append(Difference(path, "changed", before, after, False, keys))
        elif difference := self._of_values(path, keys, before, after):
            self.found.append(difference)

    def _of_values(self, path: str, keys: Keys, before: Any, after: Any) -> Difference | None:
        if is_masked(before) or is_masked(after):
            old, new = self.old.types(before, path_of(in_old(keys))), self.new.types(after, path)
            if not old & new:
                return Difference(path, "type", before, after, keys=keys, types=(_likeliest(old), _likeliest(new)))
        elif (types := (type_name(before), type_name(after)))[0] != types[1]:
            return Difference(path, "type", before, after, keys=keys, types=types)
        if before == after and path in self._unveiled:
            return Difference(path, "changed", before, after, keys=keys, types=("stars", "a masked value"))
        is_equal = before == after or (path not in self._literal and self._explains(keys, before, after))
        return None if is_equal else Difference(path, "changed", before, after, keys=keys)

    def _add_members(self, path: str, keys: Keys, before: JsonObject, after: JsonObject) -> None:
        skips_equals = path not in self._look_alike
        for key, old, new in masked_values.paired_members(before, after, partial(self._explains, keys)):
            if not (skips_equals and (old is new or _is_same(old, new))):
                self.add(member_path(path, key), (*keys, key), old, new)

    def _add_items(self, path: str, keys: Keys, before: list[Any], after: list[Any]) -> None:
        """An item's path has its index in the new list or, if it is gone, in the old one."""
        pairs, member, is_reordered = align(before, after)
        if is_reordered:
            orders = ([item[member] for item in items] if member else _plain(items) for items in (before, after))
            self.found.append(Difference(path, "reordered", next(orders), next(orders), keys=keys))
        skips_equals = path not in self._look_alike
        for i, j in pairs:
            if i is None or j is None:
                index = j if i is None else i
                assert index is not None
                old, new = (ABSENT, after[index]) if i is None else (before[index], ABSENT)
                self.add(f"{path}[{index}]", (*keys, index), old, new)
            elif not (skips_equals and _is_same(before[i], after[j])):
                self._add_item(path, keys, Item(i, j), member, before[i], after[j])

    def _add_item(self, path: str, keys: Keys, item: Item, member: str | None, before: Any, after: Any) -> None:
        if member and (own_id := str(before[member])) == str(after[member]):
            item = Item(item.old, item.new, member, own_id)
        start = len(self.found)
        self.add(f"{path}[{item.new}]", (*keys, item), before, after)
        for index in range(start, len(self.found)) if member and not item.id_member else ():
            if (found := self.found[index]).keys[len(keys) + 1 :] == (member,):
                gone = Difference(f"{path}[{item.old}]", "removed", _plain(before), ABSENT, keys=(*keys, item.old))
                come = Difference(f"{path}[{item.new}]", "added", ABSENT, _plain(after), keys=(*keys, item.new))
                self.found[index] = found._replace(replacement=(gone, come))

    def _add_cut(self, keys: Keys, before: Any, after: Any) -> None:
        """Compares by size, start and hash if either value was too large to store. Being cut is not a change."""
        parent, name = keys[:-1], str(keys[-1])
        sides = (self.old, before, in_old(keys)), (self.new, after, in_new(keys))
        cuts = [None if value is ABSENT else view.cut(value, own_keys) for view, value, own_keys in sides]
        old, new = (cut_fields(name, cut) if cut else {} for cut in cuts)
        if cuts[0] and cuts[1]:
            if cuts[0].sha256 and cuts[0].sha256 == cuts[1].sha256:
                return
            # A line of the first release has no hash to compare.
            compared = old.keys() & new.keys()
            if masked_values.may_start_alike(cuts[0].start, cuts[1].start):
                compared.remove(f"{name}Start")
            old, new = ({key: value for key, value in side.items() if key in compared} for side in (old, new))
        self._add_members(path_of(parent), parent, old, new)


def _likeliest(types: frozenset[str]) -> str:
    return next((name for name in ("string", "number") if name in types), min(types))


def _is_same(before: Any, after: Any) -> bool:
    """A fast check with no false positives. In Python True == 1, so containers are also compared as JSON."""
    kind = type(before)
    if kind is not type(after) or before != after:
        return False
    return (kind is not dict and kind is not list) or dump_json(before) == dump_json(after)
