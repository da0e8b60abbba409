"""How a response may differ from its entry, and how an entry takes in a run's responses."""

from collections.abc import Callable, Container, Iterator
from typing import NamedTuple

from msgspec.structs import replace

from pytest_klaus.base.paths import member_path
from pytest_klaus.compare.ids import is_gibberish
from pytest_klaus.compare.text_formats import EMPTY, FORMATS, MASKED
from pytest_klaus.features.drift.baseline.file import in_words
from pytest_klaus.features.drift.changes import (
    ShapeChange,
    are_alike_objects,
    is_masked_away,
    value_types,
    was_a_map_entry,
)
from pytest_klaus.features.drift.shapes import IN_DOUBT, Shape, merged_shapes
from pytest_klaus.model.records import MASK

Keys = tuple[str | int, ...]

_MAX_ALIKE_MEMBERS = 3


class Spot(NamedTuple):
    """A place in a body: as it is printed, and as `baseline.ignore` is held against it."""

    path: str
    is_ignored: Callable[[Keys], bool]
    keys: Keys = ()

    def member(self, name: str) -> "Spot":
        return Spot(member_path(self.path, name), self.is_ignored, (*self.keys, name))

    @property
    def item(self) -> "Spot":
        return Spot(f"{self.path}[*]", self.is_ignored, (*self.keys, 0))

    @property
    def by_id(self) -> "Spot":
        return Spot(f"{self.path}.*", self.is_ignored, (*self.keys, "*"))


def as_a_body(shape: Shape) -> Shape:
    """No body at all is a type of its own. Random bytes may or may not hold the NUL that makes them binary."""
    if shape.formats == (EMPTY,):
        return Shape(("empty",))
    return Shape(("string",)) if shape.types == ("binary",) else shape


def changes(now: Shape, entry: Shape, spot: Spot) -> Iterator[ShapeChange]:
    """Where only null was ever seen, any value passes."""
    if spot.is_ignored(spot.keys) or not value_types(entry):
        return
    if "null" in now.types and "null" not in entry.types:
        yield ShapeChange(spot.path, "null", in_words(entry), "null")
    if others := _other_types(now, entry):
        yield ShapeChange(spot.path, "type", in_words(entry), " | ".join(sorted(others)))
    if others := _other_formats(now, entry):
        yield ShapeChange(spot.path, "format", in_words(entry), " | ".join(sorted(others)))
    if now.items and entry.items:
        yield from changes(now.items, entry.items, spot.item)
    # An object that was always empty is most likely a map, unless it is the body.
    if "object" in now.types and "object" in entry.types and (entry.members or entry.by_id or not spot.keys):
        yield from _of_members(now, entry, spot)


def _other_types(now: Shape, entry: Shape) -> set[str]:
    others = value_types(now).difference(entry.types)
    if IN_DOUBT in others:
        return others - {IN_DOUBT} | (set() if {"number", "string"}.intersection(entry.types) else {"string"})
    return others


def _other_formats(now: Shape, entry: Shape) -> set[str]:
    return set(now.formats).difference(entry.formats, [MASKED]) if entry.formats else set()


def _of_members(now: Shape, entry: Shape, spot: Spot) -> Iterator[ShapeChange]:
    members, known = now.members or {}, entry.members or {}
    # A few random keys can pass for names when they are accepted. With the next ones there is more to go by.
    if known and _made_way(members, known) and is_gibberish({*members, *known}):
        entry, known = replace(entry, members=None, by_id=merged_shapes([entry.by_id, *known.values()])), {}
    for name, member in known.items():
        is_lacking = name not in members or members[name].optional
        if is_lacking and not (member.optional or is_masked_away(name, members) or spot.is_ignored((*spot.keys, name))):
            yield ShapeChange(spot.member(name).path, "removed", in_words(member), None)
    for name, member in members.items():
        if name in known:
            yield from changes(member, known[name], spot.member(name))
        elif entry.by_id and (not known or was_a_map_entry(member, entry, entry)):
            yield from changes(member, entry.by_id, spot.by_id)
        elif MASK not in name:
            yield from _added(member, spot.member(name))
    if now.by_id and entry.by_id:
        yield from changes(now.by_id, entry.by_id, spot.by_id)
    elif now.by_id and known:
        yield from _added(now.by_id, spot.by_id)


def _made_way(members: dict[str, Shape], known: dict[str, Shape]) -> bool:
    """Whether it has none of the known names, and others in their place that hold the same types."""
    if not members or not known.keys().isdisjoint(members):
        return False
    return len({frozenset(value_types(shape)) for shape in (*members.values(), *known.values())}) == 1


def _added(shape: Shape, spot: Spot) -> Iterator[ShapeChange]:
    if not spot.is_ignored(spot.keys):
        yield ShapeChange(spot.path, "added", None, in_words(_own(shape)))


def _own(shape: Shape) -> Shape:
    """Its types and formats as an entry has them, without what lies below it."""
    formats = set(shape.formats) - {MASKED}
    is_formatted = formats.issubset(FORMATS) and IN_DOUBT not in shape.types
    return Shape(tuple(sorted(shape.possible_types)), tuple(sorted(formats)) if is_formatted else (), shape.optional)


class Accepting(NamedTuple):
    # The names that the run's bodies had as values, as a user's name: as keys, they are data.
    ids: Container[str]
    # Whether tests that did not run this time use the operation too. They may still get what the entry has.
    only_widens: bool = False

    def entry(self, now: Shape | None, entry: Shape | None, spot: Spot) -> Shape | None:
        """`entry`, changed just enough for all of `now` to pass."""
        if now is None or not now.types or spot.is_ignored(spot.keys):
            return entry
        if entry is None or not value_types(entry):
            own = _own(now)
            types = tuple(sorted({*own.types, *(entry.types if entry else ())}))
            return self._with_inner(now, replace(own, types=types, optional=(entry or now).optional), spot)
        own, is_retyped = _own(now), bool(_other_types(now, entry))
        if is_retyped and value_types(own).isdisjoint(entry.types) and not self.only_widens:
            types = tuple(sorted({*own.types, *({"null"} & set(entry.types))}))
            return self._with_inner(now, replace(own, types=types, optional=entry.optional), spot)
        added = set(own.types) if is_retyped else {"null"} & set(own.types)
        formats = entry.formats if "string" in entry.types else own.formats if is_retyped else ()
        if _other_formats(now, entry):
            keeps = self.only_widens or not set(now.formats).isdisjoint(formats)
            formats = tuple(sorted({*own.formats, *(formats if keeps else ())})) if own.formats else ()
        return self._with_inner(now, replace(entry, types=tuple(sorted({*entry.types, *added})), formats=formats), spot)

    def _with_inner(self, now: Shape, entry: Shape, spot: Spot) -> Shape:
        entry = replace(entry, items=self.entry(now.items, entry.items, spot.item))
        if "object" not in now.types:
            return entry
        known, by_id = entry.members or {}, entry.by_id
        members = {name: member for name, member in (now.members or {}).items() if MASK not in name}
        if self._is_a_map(members, known, by_id):
            entries, members, by_id, known = list(members), {}, merged_shapes([by_id, *known.values()]), {}
        else:
            like = entry if by_id else now
            entries = [name for name in members if name not in known and was_a_map_entry(members[name], like, like)]
        under_ids = merged_shapes([now.by_id, *((now.members or {})[name] for name in entries)])
        by_id = self.entry(under_ids, by_id, spot.by_id)
        members = {name: member for name, member in members.items() if name not in entries}
        members = dict(self._members(members, known, now, spot, is_first=not (entry.members or entry.by_id)))
        entry = replace(entry, members=members or None, by_id=by_id and replace(by_id, optional=False))
        # Beside the members that it now has, a check would not take these for entries of a map.
        for name, member in (now.members or {}).items() if members else ():
            is_stray = name in entries and not was_a_map_entry(member, entry, entry)
            if is_stray and (shape := self.entry(member, None, spot.member(name))):
                members[name] = replace(shape, optional=True)
        return entry

    def _members(
        self, members: dict[str, Shape], known: dict[str, Shape], now: Shape, spot: Spot, *, is_first: bool
    ) -> Iterator[tuple[str, Shape]]:
        for name in members.keys() | known.keys():
            member, old = members.get(name), known.get(name)
            if (shape := self.entry(member, old, spot.member(name))) is None:
                continue
            if spot.is_ignored((*spot.keys, name)) or (member is None and is_masked_away(name, now.members or {})):
                yield name, shape
            elif member or shape.optional or self.only_widens:
                is_new_to_some = old is None and self.only_widens and not is_first
                yield name, replace(shape, optional=shape.optional or not member or member.optional or is_new_to_some)

    def _is_a_map(self, members: dict[str, Shape], known: dict[str, Shape], by_id: Shape | None) -> bool:
        """Whether its keys are data. What an entry has as members stays so, unless they all made way for others."""
        if by_id and not known:
            return True
        if not _made_way(members, known):
            return False
        is_unsteady = len(members) > 2 and all(member.optional for member in members.values())
        # `billing` and `shipping` have one shape too, and the loss of one must not pass.
        are_alike = len(members) > _MAX_ALIKE_MEMBERS and are_alike_objects(members.values())
        return is_gibberish({*members, *known}) or are_alike or is_unsteady or all(name in self.ids for name in members)
