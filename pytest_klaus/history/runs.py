"""Runs: listing them, and finding the one that a user names."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime, timedelta
from functools import reduce
from itertools import islice
from pathlib import Path
from typing import Any

from pytest_klaus.base.errors import UsageError
from pytest_klaus.base.values import counted
from pytest_klaus.history.entries import Entry
from pytest_klaus.history.reader import Reader
from pytest_klaus.history.run_log import logged_runs
from pytest_klaus.history.store import DayFile
from pytest_klaus.history.stored_run import StoredRun
from pytest_klaus.model.identity import FlowId, flow_fields
from pytest_klaus.model.runs import Run

Runs = dict[str, Run]
Summarize = Callable[[Reader, DayFile], Runs]

# A CI job that is retried days later joins its first run. A listing looks this far back for a run's earlier lines.
LONGEST_GAP = timedelta(days=7)

_POSITIONS = {"latest": 0, "previous": 1}
_GIT = "git:"


def summarize(entries: Iterable[Entry]) -> Runs:
    """Builds runs from step lines alone, without the run log."""
    runs: Runs = {}
    counts: dict[tuple[Any, ...], int] = {}
    for entry in entries:
        started_at = entry.started_at
        if (run := runs.get(entry.run_id)) is None:
            run = runs[entry.run_id] = Run(entry.run_id, started_at, started_at, git=entry.git)
        if started_at < run.started_at:
            run.started_at = started_at
        if (ended_at := started_at + timedelta(0, entry.duration_ms / 1000)) > run.ended_at:
            run.ended_at = ended_at
        key = run, flow_fields(entry), entry.status
        counts[key] = counts.get(key, 0) + 1
    for (run, flow, status), count in counts.items():
        run.lines.setdefault(FlowId._make(flow), Counter())[status] = count
    return runs


def summarize_file(reader: Reader, file: DayFile) -> Runs:
    return logged_runs(reader, file) if file.is_run_log else summarize(reader.entries(file))


class SummaryCache:
    """For a process that lists runs again and again: reads a file anew only when it has changed."""

    def __init__(self) -> None:
        self._known: dict[Path, tuple[tuple[int, int], Runs]] = {}

    def __call__(self, reader: Reader, file: DayFile) -> Runs:
        version = file.version()
        known_version, runs = self._known.get(file.path, (None, {}))
        # Running runs are never cached: one that is killed becomes incomplete without any file changing.
        if known_version != version or any(part.is_running for run in runs.values() for part in run.parts):
            runs = summarize_file(reader, file)
            self._known[file.path] = version, runs
        return runs


def run_order(run: Run) -> tuple[datetime, str]:
    return run.started_at, run.run_id


def newest_runs(reader: Reader, summarize_with: Summarize = summarize_file) -> Iterator[Run]:
    """Newest first, reading only as far back as the caller goes."""
    pending: Runs = {}
    given: set[str] = set()
    for file in [*reader.all_files, None]:
        whole = [run for run in pending.values() if file is None or run.started_at - LONGEST_GAP > file.latest]
        for run in sorted(whole, key=run_order, reverse=True):
            given.add(run.run_id)
            yield pending.pop(run.run_id)
        for run_id, run in summarize_with(reader, file).items() if file else ():
            if run_id not in given:
                pending[run_id] = pending[run_id].joined(run) if run_id in pending else run


def find_run(
    reader: Reader, name: str, summarize_with: Summarize = summarize_file, *, other: Run | None = None
) -> StoredRun:
    """`other` is the run that it is to be compared with, if any. Raises UsageError."""
    if not reader.all_files:
        raise UsageError(reader.absence())
    if name in _POSITIONS:
        runs = list(islice(newest_runs(reader, summarize_with), _POSITIONS[name] + 1))
        if len(runs) <= _POSITIONS[name]:
            raise UsageError(f"there is no {name} run: history holds {counted(len(runs), 'run')}")
        name = runs[-1].run_id
    found = _runs_starting_with(reader, name) if name else {}
    if name and not found:
        from pytest_klaus.model.run_ids import run_id_for

        found = _runs_starting_with(reader, run_id_for(name))
    # A run whose KLAUS_RUN_ID was "passed" or "git:..." takes precedence.
    if not found and is_described(name):
        name = _described_run(reader, name, summarize_with, other).run_id
        found = _runs_starting_with(reader, name)
    if not found:
        raise UsageError(f'there is no run "{name}"; klaus history runs lists them')
    if len(found) > 1 and name not in found:
        examples = ", ".join(sorted(found)[:3]) + (", ..." if len(found) > 3 else "")
        raise UsageError(f'"{name}" is ambiguous: it starts {len(found)} runs ({examples})')
    logged, entries = found.get(name) or found.popitem()[1]
    entries.sort(key=Entry.order)
    return StoredRun(reduce(Run.joined, [*summarize(entries).values(), *logged]), entries)


def is_described(name: str) -> bool:
    """True for `passed` and `git:REF`, whose meaning depends on the other run of a comparison."""
    return name == "passed" or name.startswith(_GIT)


def _described_run(reader: Reader, name: str, summarize_with: Summarize, other: Run | None) -> Run:
    runs = newest_runs(reader, summarize_with)
    if name == "passed":
        for run in runs:
            if run.status == "passed" and (other is None or run_order(run) < run_order(other)):
                return run
        raise UsageError(f"no run before {other.run_id[:8]} has passed" if other else "no run has passed")
    from pytest_klaus.model.git import commit_of

    commit = commit_of(name.removeprefix(_GIT), reader.root.parent)
    at_commit = list(islice((run for run in runs if run.git and run.git.commit.startswith(commit)), 2 if other else 1))
    if not at_commit:
        raise UsageError(f"no run was at {name} ({commit[:7]}); klaus history runs lists their commits")
    return at_commit[-1] if other and at_commit[0].run_id == other.run_id else at_commit[0]


def _runs_starting_with(reader: Reader, prefix: str) -> dict[str, tuple[list[Run], list[Entry]]]:
    """Reads the run log before the steps, so that a run that is logged as ended has all its steps."""
    found: dict[str, tuple[list[Run], list[Entry]]] = {}
    # An unusual id may be stored with JSON escapes, which a byte search would miss. Then every file is read.
    needle = b'"' + (prefix.encode() if prefix.isascii() and prefix.replace("-", "").isalnum() else b"")
    for file in (file for file in reader.all_files if file.is_run_log and reader.mentions(file, needle)):
        for run_id, run in logged_runs(reader, file).items():
            if run_id.startswith(prefix):
                found.setdefault(run_id, ([], []))[0].append(run)
    for file in (file for file in reader.files if reader.mentions(file, needle)):
        for entry in reader.entries(file):
            if entry.run_id.startswith(prefix):
                _, entries = found.setdefault(entry.run_id, ([], []))
                if len(found) == 1 or entry.run_id == prefix:
                    entries.append(entry)
    return found
