"""Runs: listing them, and finding the one that a user names."""

from collections.abc import Callable, Iterable, Iterator
from datetime import datetime, timedelta
from itertools import islice
from pathlib import Path

from pytest_klaus.errors import UsageError
from pytest_klaus.findings import RunSummary
from pytest_klaus.history.entries import Entry
from pytest_klaus.history.listing import Filter
from pytest_klaus.history.reader import Reader
from pytest_klaus.history.store import DayFile
from pytest_klaus.values import counted

Summaries = dict[str, RunSummary]
Summarize = Callable[[Reader, DayFile], Summaries]

# A CI job that is retried days later joins its first run. A listing looks this far back for a run's earlier lines.
LONGEST_GAP = timedelta(days=7)

_POSITIONS = {"latest": 0, "previous": 1}


def _summarize(entries: Iterable[Entry]) -> Summaries:
    runs: Summaries = {}
    for entry in entries:
        started_at = entry.started_at
        if (run := runs.get(entry.run_id)) is None:
            run = runs[entry.run_id] = RunSummary(entry.run_id, started_at, started_at, git=entry.git)
        if started_at < run.started_at:
            run.started_at = started_at
        if (ended_at := started_at + timedelta(0, entry.duration_ms / 1000)) > run.ended_at:
            run.ended_at = ended_at
        run.counts[entry.status] += 1
        run.flows.add(entry.flow_key)
        if entry.env:
            run.environments.add(entry.env)
    return runs


def summary_of(run: list[Entry]) -> RunSummary:
    return _summarize(run).popitem()[1]


def _summarize_file(reader: Reader, file: DayFile) -> Summaries:
    return _summarize(reader.entries(file))


class SummaryCache:
    """For a process that lists runs again and again: reads a file anew only when it has changed."""

    def __init__(self) -> None:
        self._known: dict[Path, tuple[tuple[int, int], Summaries]] = {}

    def __call__(self, reader: Reader, file: DayFile) -> Summaries:
        version = file.version()
        if file.path not in self._known or self._known[file.path][0] != version:
            self._known[file.path] = version, _summarize_file(reader, file)
        return self._known[file.path][1]


def _joined(run: RunSummary, part: RunSummary) -> RunSummary:
    return RunSummary(
        run.run_id,
        min(run.started_at, part.started_at),
        max(run.ended_at, part.ended_at),
        run.counts + part.counts,
        run.flows | part.flows,
        run.environments | part.environments,
        run.git or part.git,
    )


def run_order(run: RunSummary) -> tuple[datetime, str]:
    return run.started_at, run.run_id


def newest_runs(reader: Reader, summarize_file: Summarize = _summarize_file) -> Iterator[RunSummary]:
    """Newest first, reading only as far back as the caller goes."""
    pending: Summaries = {}
    given: set[str] = set()
    for file in [*reader.files, None]:
        whole = [run for run in pending.values() if file is None or run.started_at - LONGEST_GAP > file.latest]
        for run in sorted(whole, key=run_order, reverse=True):
            given.add(run.run_id)
            yield pending.pop(run.run_id)
        for run_id, part in summarize_file(reader, file).items() if file else ():
            if run_id not in given:
                pending[run_id] = _joined(pending[run_id], part) if run_id in pending else part


def find_run(reader: Reader, name: str) -> list[Entry]:
    """The entries of a run, errors included, oldest first. Raises UsageError."""
    if not reader.files:
        raise UsageError(reader.absence())
    if name in _POSITIONS:
        runs = list(islice(newest_runs(reader), _POSITIONS[name] + 1))
        if len(runs) <= _POSITIONS[name]:
            raise UsageError(f"there is no {name} run: history holds {counted(len(runs), 'run')}")
        name = runs[-1].run_id
    found = _runs_starting_with(reader, name) if name else {}
    if name and not found:
        from pytest_klaus.run_ids import run_id_for

        found = _runs_starting_with(reader, run_id_for(name))
    if not found:
        raise UsageError(f'there is no run "{name}"; klaus history runs lists them')
    if len(found) > 1 and name not in found:
        examples = ", ".join(sorted(found)[:3]) + (", ..." if len(found) > 3 else "")
        raise UsageError(f'"{name}" is ambiguous: it starts {len(found)} runs ({examples})')
    return sorted(found.get(name) or found.popitem()[1], key=Entry.order)


def select_steps(run: list[Entry], flow: str | None, step: str | None) -> list[Entry]:
    """Raises UsageError if there are none."""
    of_flow = list(Filter(flow).select(run))
    if entries := list(Filter(step=step).select(of_flow)):
        return entries
    noun, name = ("step", step) if of_flow else ("flow", flow)
    known = list(dict.fromkeys(getattr(entry, noun) for entry in of_flow or run))
    raise UsageError(f'the run has no {noun} "{name}"; it has: {", ".join(known[:8])}{", ..." if known[8:] else ""}')


def _runs_starting_with(reader: Reader, prefix: str) -> dict[str, list[Entry]]:
    found: dict[str, list[Entry]] = {}
    # An id of another tool's making may be stored with escapes, and no search of the bytes would find it.
    needle = b'"' + (prefix.encode() if prefix.isascii() and prefix.replace("-", "").isalnum() else b"")
    for file in reader.files:
        if reader.mentions(file, needle):
            for entry in reader.entries(file):
                if entry.run_id.startswith(prefix):
                    entries = found.setdefault(entry.run_id, [])
                    if len(found) == 1 or entry.run_id == prefix:
                        entries.append(entry)
    return found
