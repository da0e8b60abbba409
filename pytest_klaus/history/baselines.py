"""A step's recent passing executions. A failure is compared with the last, and noise is learnt from all."""

import threading
from collections.abc import Callable
from datetime import datetime
from itertools import chain
from typing import Any, NamedTuple

from msgspec.structs import replace

from pytest_klaus.base.garbage import collector_paused
from pytest_klaus.base.values import ABSENT
from pytest_klaus.compare.differences import Difference, differences
from pytest_klaus.compare.grouping import grouped
from pytest_klaus.compare.noise import noisy_paths, with_noise_marked
from pytest_klaus.compare.path_patterns import AssertedPaths
from pytest_klaus.history.entries import Entry
from pytest_klaus.history.moves import Moves
from pytest_klaus.history.reader import Reader
from pytest_klaus.history.search_limits import MAX_BYTES, MAX_DAYS, MAX_PARSED_BYTES, MIN_PARSED, PASSING_RUNS
from pytest_klaus.masking.masker import Masker
from pytest_klaus.masking.replacing import mask_record, mask_value
from pytest_klaus.model.identity import StepId, step_fields, step_id
from pytest_klaus.model.records import StepRecord


class LastPass(NamedTuple):
    """A step's last passing execution, which may lack its body, and how a later response differs from it."""

    record: StepRecord
    started_at: datetime
    # Without noise, and with the same change in many items as one.
    differences: list[Difference]
    noise: list[Difference]

    @property
    def hidden(self) -> int:
        return len(self.noise)


class _Passes(NamedTuple):
    until: datetime | None
    passes: list[Entry]


class RecentPasses:
    """Reads each file at most once, newest first, and only when the files before it had too few passes."""

    def __init__(
        self, reader: Reader, newest: datetime, until: Callable[[StepId], datetime | None], *, bounded: bool
    ) -> None:
        """`until` maps a step id without its file to the latest time wanted, at most `newest`, or to None."""
        files = [file for file in reader.files if not file.is_error_log and file.earliest <= newest]
        self.moves = Moves(reader.root)
        self._reader = reader
        self._until = until
        self._unread = (files[:MAX_DAYS] if bounded else files)[::-1]
        self._bytes_left = MAX_BYTES if bounded else 2**63
        self._series: dict[object, _Passes] = {}
        self._by_file: dict[StepId, dict[str | None, list[Entry]]] = {}
        self._lock = threading.Lock()

    @classmethod
    def before(cls, reader: Reader, moment: datetime) -> "RecentPasses":
        return cls(reader, moment, lambda step: moment, bounded=True)

    def of(self, step: StepId) -> list[Entry]:
        """The step's latest passes, oldest first, including those from before its flow's file was moved."""
        name = step.flow.name
        with self._lock:
            while True:
                file = self.moves.present_file(name, step.flow.file)
                by_file = self._by_file.get(step.in_flow(file=None), {})
                same = (found for old, found in by_file.items() if self.moves.present_file(name, old) == file)
                passes = _trimmed([entry for found in same for entry in found])
                if not self._unread or self._bytes_left <= 0:
                    return passes
                if len(passes) == PASSING_RUNS and passes[0].started_at > self._unread[-1].latest:
                    return passes
                self._read_next()

    def _read_next(self) -> None:
        file = self._unread.pop()
        self._bytes_left -= file.version()[0]
        for entry in self._reader.entries(file, start=max(-self._bytes_left, 0)):
            self.moves.see(entry.flow, entry.file, entry.started_at, entry.run_id)
            if entry.status == "passed":
                until, passes = self._series.get(step_fields(entry)) or self._new_series(entry)
                if until and entry.started_at <= until:
                    passes.append(entry)
                    if len(passes) > 2 * PASSING_RUNS:
                        _trimmed(passes)

    def _new_series(self, entry: Entry) -> _Passes:
        anywhere = step_id(entry).in_flow(file=None)
        series = self._series[step_fields(entry)] = _Passes(self._until(anywhere), [])
        self._by_file.setdefault(anywhere, {})[entry.file] = series.passes
        return series


def _trimmed(passes: list[Entry]) -> list[Entry]:
    passes.sort(key=Entry.order)
    del passes[:-PASSING_RUNS]
    return passes


@collector_paused()
def since_last_pass(passes: RecentPasses, record: StepRecord, masker: Masker | None = None) -> LastPass | None:
    """None if the step has no pass in the part of history that is searched.

    `masker` has today's secrets and settings, which the stored line may be older than.
    """
    passes.moves.see(record.flow, record.file, datetime.fromisoformat(record.started_at).astimezone(), record.run_id)
    entries = passes.of(step_id(record))
    if not entries:
        return None
    parse = Entry.stored_record
    while len(entries) > MIN_PARSED and sum(entry.size for entry in entries) > MAX_PARSED_BYTES:
        del entries[0]
        parse = Entry.rough_record
    stored = replace(entries[-1].record(), assertions=[])
    masker = masker or Masker()
    if masker.rules.members or masker.rules.headers:
        stored = masker.record(stored)
    # Masking is slower than comparing, so a JSON body is compared first and only the differences are masked.
    masks_late = all(side.response and isinstance(side.response.body, dict | list) for side in (stored, record))
    last = mask_record(_with_body(stored, ABSENT) if masks_late else stored, masker.secrets)
    compared = _with_body(last, stored.response.body) if masks_late and stored.response else last
    changes = [found for found in differences(compared, record) if found.path != "status"]
    noisy = noisy_paths(chain(map(parse, entries[:-1]), [stored]), changes)
    # Snapshots are left out: they read every path, so nothing would count as noise. They list their own differences.
    read = AssertedPaths([replace(record, assertions=[a for a in record.assertions if a.kind != "snapshot"])])
    changes = with_noise_marked(changes, noisy, read)
    changes = [
        *grouped(found for found in changes if not found.is_noise),
        *(found for found in changes if found.is_noise),
    ]
    if masks_late:
        masked = zip(changes, mask_value([[d.path, d.before] for d in changes], masker.secrets), strict=True)
        changes = [d._replace(path=path, before=old, keys=(), replacement=()) for d, (path, old) in masked]
    news, noise = ([found for found in changes if found.is_noise is wanted] for wanted in (False, True))
    return LastPass(last, entries[-1].started_at, news, noise)


def _with_body(record: StepRecord, body: Any) -> StepRecord:
    return replace(record, response=replace(record.response, body=body)) if record.response else record
