"""The earlier executions of steps. History is read from its end, and only as far as a question needs."""

import threading
from collections.abc import Callable, Hashable, Iterator
from datetime import datetime
from itertools import islice
from operator import attrgetter
from typing import Generic, TypeVar

from pytest_klaus.history.entries import Entry
from pytest_klaus.history.moves import Moves
from pytest_klaus.history.reader import Reader
from pytest_klaus.history.store import DayFile
from pytest_klaus.model.identity import StepId, step_fields, step_id

T = TypeVar("T")

# How much is searched while a run goes on.
PASSING_RUNS = 10
_MAX_DAYS = 60
_MAX_BYTES = 256 * 2**20
# If the executions found are larger than this together, only the latest are parsed, but at least MIN_PARSED.
MAX_PARSED_BYTES = 16 * 2**20
MIN_PARSED = 3

_BATCH = 2000
_WINDOW_BYTES = 2**19
_RUN_OF_A_FLOW = attrgetter("flow", "file", "run_id")


class Timeline(Generic[T]):
    """Reads lines on demand, and files what its caller keeps of them by step and flow file, following moved flows."""

    def __init__(self, reader: Reader, files: list[DayFile], *, bounded: bool, from_the_end: bool = False) -> None:
        """`files` are newest first. Each is read from its start, unless the last lines are likely to be enough."""
        self.moves = Moves(reader.root)
        self._reader = reader
        self._unread = (files[:_MAX_DAYS] if bounded else files)[::-1]
        self._bytes_left = _MAX_BYTES if bounded else 2**63
        self._batches = self._read(self._windows if from_the_end else self._in_order)
        self._by_file: dict[Hashable, dict[str | None, T]] = {}

    def read_on(self) -> list[Entry] | None:
        """Some more lines. None at the end of history, or of the bounds."""
        if entries := next(self._batches, None):
            for entry in dict(zip(map(_RUN_OF_A_FLOW, entries), entries, strict=True)).values():
                self.moves.see(entry.flow, entry.file, entry.started_at, entry.run_id)
        return entries

    def stop(self) -> None:
        self._batches = iter(())

    def has_read_all_since(self, moment: datetime) -> bool:
        return not self._unread or moment > self._unread[-1].latest

    def files_of(self, step: Hashable) -> dict[str | None, T]:
        """`step` is its identity without the file."""
        return self._by_file.setdefault(step, {})

    def of(self, step: Hashable, flow: str, file: str | None) -> list[T]:
        """What is held for the step in `file`, and in the files that its flow was moved from or to."""
        present = self.moves.present_file(flow, file)
        by_file = self._by_file.get(step, {})
        return [held for other, held in by_file.items() if self.moves.present_file(flow, other) == present]

    def _read(self, batches: Callable[[DayFile, int, int], Iterator[list[Entry]]]) -> Iterator[list[Entry]]:
        while self._unread and self._bytes_left > 0:
            size = (file := self._unread[-1]).version()[0]
            yield from batches(file, max(size - self._bytes_left, 0), size)
            self._bytes_left -= size
            self._unread.pop()
            # Lets the caller stop before the next file is opened.
            yield []

    def _in_order(self, file: DayFile, start: int, stop: int) -> Iterator[list[Entry]]:
        entries = self._reader.entries(file, start)
        while batch := list(islice(entries, _BATCH)):
            yield batch

    def _windows(self, file: DayFile, start: int, stop: int) -> Iterator[list[Entry]]:
        size = _WINDOW_BYTES
        while stop > start:
            entries = list(self._reader.entries(file, cut := max(stop - size, start), stop))
            yield entries
            # A window without a line start lies within one long line, so the next is made larger.
            stop, size = cut, _WINDOW_BYTES if entries else 2 * size


class LatestExecutions:
    """The last few executions of each step, among the lines that `accepts` takes."""

    def __init__(self, timeline: Timeline[list[Entry]], count: int, accepts: Callable[[Entry], bool]) -> None:
        self.moves = timeline.moves
        self._timeline = timeline
        self._count = count
        self._accepts = accepts
        self._lists: dict[Hashable, list[Entry]] = {}
        self._lock = threading.Lock()

    def of(self, step: StepId) -> list[Entry]:
        """Oldest first."""
        with self._lock:
            while True:
                lists = self._timeline.of(step.in_flow(file=None), step.flow.name, step.flow.file)
                found = self._trimmed([entry for entries in lists for entry in entries])
                is_enough = len(found) == self._count and self._timeline.has_read_all_since(found[0].started_at)
                if is_enough or (entries := self._timeline.read_on()) is None:
                    return found
                for entry in filter(self._accepts, entries):
                    self._keep(entry)

    def _keep(self, entry: Entry) -> None:
        if (entries := self._lists.get(key := step_fields(entry))) is None:
            entries = self._lists[key] = self._timeline.files_of(step_id(entry).in_flow(file=None))[entry.file] = []
        entries.append(entry)
        if len(entries) > 2 * self._count:
            self._trimmed(entries)

    def _trimmed(self, entries: list[Entry]) -> list[Entry]:
        entries.sort(key=Entry.order)
        del entries[: -self._count]
        return entries


def files_until(reader: Reader, moment: datetime, *, with_errors: bool = False) -> list[DayFile]:
    return [file for file in reader.files if file.earliest <= moment and (with_errors or not file.is_error_log)]


def passes_before(reader: Reader, moment: datetime) -> LatestExecutions:
    timeline = Timeline[list[Entry]](reader, files_until(reader, moment), bounded=True)
    return LatestExecutions(timeline, PASSING_RUNS, lambda e: e.has_passed and e.started_at <= moment)
