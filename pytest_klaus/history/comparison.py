"""Two runs, step by step."""

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from pytest_klaus.differences import Difference, can_be_learnt, differences, noisy_places, with_noise_marked
from pytest_klaus.history.baselines import RecentPasses
from pytest_klaus.history.entries import Entry
from pytest_klaus.history.moves import Moves
from pytest_klaus.history.reader import Reader
from pytest_klaus.identity import StepId, step_id
from pytest_klaus.values import as_text

_Pair = tuple[Entry | None, Entry | None]


class StepComparison(NamedTuple):
    id: StepId
    state: Literal["same", "different", "added", "removed"]
    differences: list[Difference]
    hidden: int = 0
    # Whether values changed before the step had passed often enough for noise to be told from news.
    is_learning: bool = False
    error: str = ""


def compare_runs(
    reader: Reader, a: list[Entry], b: list[Entry], *, ignored: re.Pattern[str] | None = None, show_noise: bool = False
) -> list[StepComparison]:
    pairs = list(_pairs(reader, a, b))
    firsts = [min(old, new, key=Entry.order) for old, new in pairs if old and new]
    until = {step_id(entry).in_flow(file=None): entry.started_at for entry in sorted(firsts, key=Entry.order)}
    passes = RecentPasses(reader, max(until.values()), until.get, bounded=False) if until else None
    steps = []
    for old, new in pairs:
        if not (old and new and passes):
            steps.append(StepComparison(step_id(old or new), "removed" if old else "added", []))
            continue
        record = new.record()
        found = [d for d in differences(old.record(), record) if not (ignored and ignored.match(d.path))]
        marked, is_learning = with_noise_marked(found, set()), False
        if any(map(can_be_learnt, found)):
            history = passes.of(step_id(min(old, new, key=Entry.order)))
            marked = with_noise_marked(found, noisy_places(map(Entry.record, history), found))
            is_learning = len(history) < 2
        shown = [difference for difference in marked if show_noise or not difference.is_noise]
        state: Literal["different", "same"] = "different" if shown else "same"
        error = as_text(record.error or "")
        steps.append(StepComparison(step_id(new), state, shown, len(marked) - len(shown), is_learning, error))
    return steps


def _pairs(reader: Reader, a: list[Entry], b: list[Entry]) -> Iterator[_Pair]:
    """Runs in two environments can be compared: the environment only tells a step's executions in one run apart."""
    moves = Moves(reader.root)
    for entry in (*a, *b):
        moves.see(entry.flow, entry.file, entry.started_at, entry.run_id)
    sides: dict[StepId, tuple[dict[str | None, Entry], dict[str | None, Entry]]] = {}
    for side, entries in ((1, b), (0, a)):
        for entry in entries:
            sides.setdefault(moves.present(step_id(entry)).in_flow(env=None), ({}, {}))[side][entry.env] = entry
    for old, new in sides.values():
        if len(old) == len(new) == 1:
            yield old.popitem()[1], new.popitem()[1]
        else:
            yield from ((old.get(env), new.get(env)) for env in new | old)
