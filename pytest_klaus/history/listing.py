"""Finds the latest steps that match a filter, without reading older files than it needs."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from datetime import datetime

from pytest_klaus.history.entries import Entry
from pytest_klaus.history.reader import Reader


@dataclass(frozen=True)
class StepFilter:
    flow: str | None = None
    steps: Collection[str] | None = None
    statuses: Collection[str] = ()
    since: datetime | None = None

    def select(self, entries: Iterable[Entry]) -> Iterable[Entry]:
        if self.flow is not None:
            entries = (entry for entry in entries if entry.flow == self.flow)
        if self.steps is not None:
            entries = (entry for entry in entries if entry.step in self.steps)
        if self.statuses:
            entries = (entry for entry in entries if entry.status in self.statuses)
        if (since := self.since) is not None:
            entries = (entry for entry in entries if entry.started_at >= since)
        return entries


def step_names(reader: Reader, flow: str | None) -> set[str]:
    """Every name that a step of the flow has had. This reads all of history."""
    return {entry.step for file in reader.files for entry in StepFilter(flow).select(reader.entries(file))}


def latest_steps(reader: Reader, wanted: StepFilter, count: int, *, with_errors: bool) -> tuple[list[Entry], int]:
    """Up to `count` entries, newest first, and how many lines of the error log were left out among them."""
    kept: list[Entry] = []
    left_out: list[datetime] = []
    oldest_of_use = wanted.since

    def trim() -> datetime | None:
        kept.sort(key=Entry.order, reverse=True)
        del kept[count:]
        return kept[-1].started_at if len(kept) == count else wanted.since

    for file in reader.files:
        if oldest_of_use and file.latest < oldest_of_use:
            break
        entries = wanted.select(reader.entries(file))
        if file.is_error_log and not with_errors:
            left_out += (entry.started_at for entry in entries)
            continue
        for entry in entries:
            if oldest_of_use is None or entry.started_at >= oldest_of_use:
                kept.append(entry)
                if len(kept) > 2 * count + 10_000:
                    oldest_of_use = trim()
        oldest_of_use = trim()
    return kept, sum(oldest_of_use is None or moment >= oldest_of_use for moment in left_out)
