"""Two runs, step by step."""

import re
from collections.abc import Iterator

from pytest_klaus.findings import StepComparison
from pytest_klaus.history.baselines import RecentPasses
from pytest_klaus.history.differences import differences, noisy_places, with_noise_marked
from pytest_klaus.history.entries import Entry
from pytest_klaus.history.reader import Reader
from pytest_klaus.values import as_text

_Pair = tuple[Entry | None, Entry | None]


def compare_runs(
    reader: Reader, a: list[Entry], b: list[Entry], *, ignored: re.Pattern[str] | None = None, show_noise: bool = False
) -> list[StepComparison]:
    pairs = list(_pairs(a, b))
    earlier = {(first := min(old, new, key=Entry.order)).key: first.started_at for old, new in pairs if old and new}
    passes = RecentPasses(reader, max(earlier.values()), earlier.get, bounded=False) if earlier else None
    steps = []
    for old, new in pairs:
        if not (old and new and passes):
            only = old or new
            assert only is not None
            steps.append(StepComparison(only.flow, only.step, only.iteration, "removed" if old else "added", []))
            continue
        record = new.record()
        found = [d for d in differences(old.record(), record) if not (ignored and ignored.match(d.path))]
        marked, is_learning = with_noise_marked(found, set()), False
        if any(d.kind == "changed" and not d.is_noise and d.path != "status" for d in marked):
            history = passes.of(min(old, new, key=Entry.order).key)
            marked, is_learning = with_noise_marked(found, noisy_places(map(Entry.record, history))), len(history) < 2
        shown = [difference for difference in marked if show_noise or not difference.is_noise]
        step = StepComparison(new.flow, new.step, new.iteration, "different" if shown else "same", shown)
        steps.append(
            step._replace(hidden=len(marked) - len(shown), is_learning=is_learning, error=as_text(record.error or ""))
        )
    return steps


def _pairs(a: list[Entry], b: list[Entry]) -> Iterator[_Pair]:
    """Of a step that was rerun, the last execution counts. Namesakes are told apart by file and environment."""
    sides: dict[object, tuple[dict[object, Entry], dict[object, Entry]]] = {}
    for side, entries in ((1, b), (0, a)):
        for entry in entries:
            sides.setdefault(entry.key[:3], ({}, {}))[side][entry.file, entry.env] = entry
    for old, new in sides.values():
        if len(old) == len(new) == 1:
            yield old.popitem()[1], new.popitem()[1]
        else:
            yield from ((old.get(where), new.get(where)) for where in new | old)
