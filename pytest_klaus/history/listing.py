"""Which steps a filter or `--step NAME` means, and the latest of them, read from no more files than that needs."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from datetime import datetime

from pytest_klaus.base.errors import UsageError
from pytest_klaus.history.entries import Entry
from pytest_klaus.history.reader import Reader
from pytest_klaus.model.identity import without_loop_numbers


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


_NAMES_LISTED = 8


def steps_named(name: str, known: Iterable[str]) -> set[str]:
    """`name` itself if a step has it, or else the one name that ends in " / NAME". Raises UsageError if several do.

    An inner step of a loop has a name for each iteration, and these count as one.
    """
    names = set(known)
    if name in names:
        return {name}
    found = {other for other in names if other.endswith(f" / {name}")}
    if len(distinct := sorted(set(map(without_loop_numbers, found)))) > 1:
        # Whole names are listed, so that each can be given to --step as it is.
        examples = {without_loop_numbers(other): other for other in sorted(found, reverse=True)}
        raise UsageError(f'"{name}" is ambiguous: it ends the names {name_list(examples[key] for key in distinct)}')
    return found


def name_list(known: Iterable[str]) -> str:
    names = list(dict.fromkeys(known))
    return ", ".join(names[:_NAMES_LISTED]) + (", ..." if names[_NAMES_LISTED:] else "")
