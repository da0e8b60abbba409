"""Statistics for each step. To bound memory, only the duration is kept of all but the latest executions."""

import math
from array import array
from dataclasses import dataclass
from datetime import datetime
from itertools import pairwise, takewhile
from operator import attrgetter
from statistics import median

from pytest_klaus.history.entries import Entry
from pytest_klaus.history.listing import StepFilter
from pytest_klaus.history.reader import Reader
from pytest_klaus.history.timeline import Timeline
from pytest_klaus.model.identity import FlowId, StepId, step_fields, step_id
from pytest_klaus.model.records import STATUSES, Status

FLAKY_WINDOW = 20
FLAKY_SWITCHES = 3
_RECENT_PASSES = 5
_BASELINE_PASSES = 20
_SLOWER_FACTOR = 1.5
_SLOWER_MS = 20
TREND_LENGTH = 40

_BY_TIME = attrgetter("started_at", "offset")


@dataclass(slots=True)
class StepStats:
    # Has no data row, parameter or loop number. Counts are summed over those; flaky and slower are judged for each.
    id: StepId
    counts: dict[Status, int]
    retried: int
    p50_ms: float | None
    p95_ms: float | None
    # The flaky ones among its data rows, parameters and iterations. Without those, the step itself if it is flaky.
    # Each has its own trend.
    flaky_rows: dict[StepId, list[Entry]]
    slower: bool
    # The latest executions, oldest first. With several data rows or iterations, the worst of each run.
    trend: list[Entry]

    @property
    def flaky(self) -> bool:
        return bool(self.flaky_rows)


class _Series:
    """One step with one data row. Rows are kept apart, since one row that always fails is not flakiness."""

    __slots__ = ("counts", "durations", "id", "latest", "of_use_from", "retried")

    def __init__(self, step: StepId) -> None:
        self.id = step
        self.counts = dict.fromkeys(STATUSES, 0)
        self.retried = 0
        self.durations = array("d")
        self.latest: list[Entry] = []
        self.of_use_from: datetime | None = None

    def trim(self) -> None:
        self.latest.sort(key=_BY_TIME)
        earlier_passes = [entry for entry in self.latest[:-TREND_LENGTH] if entry.status == "passed"]
        del self.latest[:-TREND_LENGTH]
        lacking = _RECENT_PASSES + _BASELINE_PASSES - sum(entry.status == "passed" for entry in self.latest)
        self.latest[:0] = earlier_passes[-lacking:] if lacking > 0 else ()
        if len(self.latest) >= TREND_LENGTH and lacking <= len(earlier_passes):
            self.of_use_from = self.latest[0].started_at

    def absorb(self, other: "_Series") -> None:
        self.counts = {status: count + other.counts[status] for status, count in self.counts.items()}
        self.retried += other.retried
        self.durations += other.durations
        self.latest += other.latest

    def is_flaky(self) -> bool:
        passing = (entry.status == "passed" for entry in self.latest[-FLAKY_WINDOW:])
        return sum(before != after for before, after in pairwise(passing)) >= FLAKY_SWITCHES

    def is_slower(self) -> bool:
        passes = [entry.duration_ms for entry in self.latest if entry.status == "passed"]
        baseline = passes[-_RECENT_PASSES - _BASELINE_PASSES : -_RECENT_PASSES]
        if len(baseline) < _RECENT_PASSES:
            return False
        before, now = median(baseline), median(passes[-_RECENT_PASSES:])
        return now >= before * _SLOWER_FACTOR and now >= before + _SLOWER_MS


def step_stats(reader: Reader, wanted: StepFilter) -> list[StepStats]:
    by_key: dict[object, _Series] = {}
    files = [*takewhile(lambda file: not wanted.since or file.latest >= wanted.since, reader.files)]
    timeline = Timeline[None](reader, files, bounded=False)
    for entries in iter(timeline.read_on, None):
        for entry in wanted.select(entries):
            if (series := by_key.get(key := step_fields(entry))) is None:
                series = by_key[key] = _Series(step_id(entry))
            status = entry.verdict
            series.counts[status] += 1
            if status == "skipped":
                continue
            if status != "error":
                series.durations.append(entry.duration_ms)
            if entry.attempts and entry.attempts > 1:
                series.retried += 1
            if series.of_use_from is None or entry.started_at >= series.of_use_from:
                _slim(entry)
                series.latest.append(entry)
                if len(series.latest) > 2 * TREND_LENGTH:
                    series.trim()
    by_step: dict[StepId, list[_Series]] = {}
    across_moves: dict[StepId, _Series] = {}
    for series in by_key.values():
        if (known := across_moves.setdefault(timeline.moves.present(series.id), series)) is not series:
            known.absorb(series)
    for step, series in across_moves.items():
        series.trim()
        whole = StepId(FlowId(step.flow.name, step.flow.file, env=step.flow.env), step.step)
        by_step.setdefault(whole, []).append(series)
    found = [_combined(step, rows) for step, rows in by_step.items()]
    return sorted(found, key=lambda stats: (stats.id.flow.name, stats.id.flow.file or "", stats.id.flow.env or ""))


def _slim(entry: Entry) -> None:
    """Drops the texts that the series' key already holds; they are most of an entry's memory."""
    entry.flow = entry.step = ""
    entry.file = entry.env = entry.git = None


def _combined(step: StepId, rows: list[_Series]) -> StepStats:
    durations = sorted(duration for row in rows for duration in row.durations)
    latest = sorted(rows[0].latest if len(rows) == 1 else _worst_of_each_run(rows), key=_BY_TIME)[-TREND_LENGTH:]
    return StepStats(
        step,
        counts={status: sum(row.counts[status] for row in rows) for status in STATUSES},
        retried=sum(row.retried for row in rows),
        p50_ms=_percentile(durations, 50),
        p95_ms=_percentile(durations, 95),
        flaky_rows={row.id: row.latest[-TREND_LENGTH:] for row in rows if row.is_flaky()},
        slower=any(row.is_slower() for row in rows),
        trend=latest,
    )


def _worst_of_each_run(rows: list[_Series]) -> list[Entry]:
    """Each run's failed execution, or else its slowest, so that passing rows cannot push a failure off the trend."""
    entries = (entry for row in rows for entry in row.latest)
    ascending = sorted(entries, key=lambda entry: (entry.status != "passed", entry.duration_ms))
    return list({entry.run_id: entry for entry in ascending}.values())


def _percentile(ascending: list[float], percent: int) -> float | None:
    """By nearest rank, so it is always a duration that occurred."""
    return round(ascending[math.ceil(len(ascending) * percent / 100) - 1], 2) if ascending else None
