"""Takes into an entry what comes and goes from run to run, so that one `accept` does not undo the one before."""

from collections.abc import Iterable
from itertools import pairwise

from msgspec.structs import replace

from pytest_klaus.features.drift.shapes import Shape, merged_shapes

# Two would also be a mistake and its repair.
_CHANGES_THAT_MEAN_CHANCE = 3


def with_chance(now: Shape, earlier: Iterable[Shape | None]) -> Shape:
    """`earlier` has the same place in the runs before, newest first."""
    runs = [now, *(shape for shape in earlier if shape and shape.types)]
    if len(runs) <= _CHANGES_THAT_MEAN_CHANCE:
        return now
    together = merged_shapes(runs) or now
    if _is_by_chance((run.types, run.formats) for run in runs):
        return replace(together, optional=now.optional)
    objects = [run.members or {} for run in runs if "object" in run.types]
    replaced = sum(bool(one and other) and one.keys().isdisjoint(other) for one, other in pairwise(objects))
    if now.members and replaced >= _CHANGES_THAT_MEAN_CHANCE:
        return replace(now, members=None, by_id=merged_shapes([together.by_id, *(together.members or {}).values()]))
    members = {name: with_chance(own, (o.get(name) for o in objects[1:])) for name, own in (now.members or {}).items()}
    for name, member in (together.members or {}).items() if "object" in now.types else ():
        if _is_by_chance(other[name].optional if name in other else None for other in objects):
            members[name] = member
    return replace(
        now,
        members=members or None,
        items=now.items and with_chance(now.items, (run.items for run in runs[1:])),
        by_id=now.by_id and with_chance(now.by_id, (run.by_id for run in runs[1:])),
    )


def _is_by_chance(states: Iterable[object]) -> bool:
    return sum(one != other for one, other in pairwise(states)) >= _CHANGES_THAT_MEAN_CHANCE
