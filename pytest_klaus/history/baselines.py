"""A step's recent passes: what noise is learnt from, and what a failure is compared with."""

import threading
from collections.abc import Callable
from datetime import datetime

from pytest_klaus.findings import LastPass
from pytest_klaus.history.differences import differences, noisy_places, with_noise_marked
from pytest_klaus.history.entries import Entry, StepKey
from pytest_klaus.history.reader import Reader
from pytest_klaus.records import StepRecord

PASSES = 10
# How far back a failing step looks.
MAX_DAYS = 60
MAX_BYTES = 256 * 2**20


class RecentPasses:
    """Reads each file at most once, newest first, and only when the files before it had too few passes."""

    def __init__(
        self, reader: Reader, newest: datetime, until: Callable[[StepKey], datetime | None], *, bounded: bool
    ) -> None:
        """`until` gives a step's latest pass of interest, or None if the step is of none; `newest` bounds them all."""
        files = [file for file in reader.files if not file.is_error_log and file.earliest <= newest]
        self._reader = reader
        self._until = until
        self._unread = (files[:MAX_DAYS] if bounded else files)[::-1]
        self._bytes_left = MAX_BYTES if bounded else 2**63
        self._passes: dict[StepKey, list[Entry]] = {}
        self._lock = threading.Lock()

    @classmethod
    def before(cls, reader: Reader, moment: datetime) -> "RecentPasses":
        return cls(reader, moment, lambda key: moment, bounded=True)

    def of(self, key: StepKey) -> list[Entry]:
        """Oldest first."""
        with self._lock:
            while True:
                passes = _trimmed(self._passes.setdefault(key, []))
                if not self._unread or self._bytes_left <= 0:
                    return list(passes)
                if len(passes) == PASSES and passes[0].started_at > self._unread[-1].latest:
                    return list(passes)
                self._read_next()

    def _read_next(self) -> None:
        file = self._unread.pop()
        self._bytes_left -= file.version()[0]
        for entry in self._reader.entries(file, start=max(-self._bytes_left, 0)):
            if entry.status == "passed" and (until := self._until(entry.key)) and entry.started_at <= until:
                passes = self._passes.setdefault(entry.key, [])
                passes.append(entry)
                if len(passes) > 2 * PASSES:
                    _trimmed(passes)


def _trimmed(passes: list[Entry]) -> list[Entry]:
    passes.sort(key=Entry.order)
    del passes[:-PASSES]
    return passes


def since_last_pass(
    passes: RecentPasses, record: StepRecord, fit_to_show: Callable[[StepRecord], StepRecord] = lambda record: record
) -> LastPass | None:
    """None if the step has not passed within reach."""
    entries = passes.of((record.flow, record.step, record.iteration, record.env))
    if not entries:
        return None
    last = fit_to_show(entries[-1].record())
    changes = [found for found in differences(last, record) if found.path != "status"]
    marked = with_noise_marked(changes, noisy_places(map(Entry.record, entries)) if changes else set())
    news = [found for found in marked if not found.is_noise]
    return LastPass(last, entries[-1].started_at, news, len(marked) - len(news))
