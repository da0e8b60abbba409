"""Merging and pruning. One only appends and the other removes whole files, so neither loses a running test's line."""

import codecs
import hashlib
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import date
from pathlib import Path

from pytest_klaus.history.locks import locked
from pytest_klaus.history.reader import Reader
from pytest_klaus.history.run_log import as_line, lock_files, run_log_lines
from pytest_klaus.history.runs import LONGEST_GAP, summarize_file
from pytest_klaus.history.store import RUNS, DayFile, day_files
from pytest_klaus.history.writer import append_line, open_private
from pytest_klaus.model.records import VERSION
from pytest_klaus.model.run_records import PartEnd
from pytest_klaus.model.runs import NOT_GREEN, Run


def merge(source: Reader, target: Reader) -> int:
    """Appends the lines that `target` lacks, and returns how many those were."""
    added = 0
    with _one_at_a_time(target.root):
        for file in source.all_files:
            into = DayFile(target.root / file.path.parent.name / file.path.name, file.day)
            if into.path.exists() and into.path.samefile(file.path):
                continue
            known = set(map(_digest, _lines(target, into)))
            for line in _lines(source, file):
                if (digest := _digest(line)) not in known:
                    known.add(digest)
                    append_line(into.path, line)
                    added += 1
    return added


@contextmanager
def _one_at_a_time(root: Path) -> Iterator[None]:
    """Two merges at once would each add the lines that both found missing."""
    root.mkdir(0o700, exist_ok=True)
    descriptor = open_private(root / "merge.lock")
    try:
        with locked(descriptor):
            yield
    finally:
        os.close(descriptor)


def _lines(reader: Reader, file: DayFile) -> Iterator[bytes]:
    lines = run_log_lines(reader, file) if file.is_run_log else reader.lines(file)
    return (line.removeprefix(codecs.BOM_UTF8).strip() for line, _ in lines)


def _digest(line: bytes) -> bytes:
    return hashlib.blake2b(line, digest_size=16).digest()


# A process creates its lock file just before locking it, so a new unlocked file may not be stale.
_NEW_LOCK_SECONDS = 60


def expired_files(root: Path, keep_days: int) -> list[DayFile]:
    """The day files from more than `keep_days` days ago, oldest first. Today's is never among them."""
    today = date.today()
    return [file for file in reversed(day_files(root)) if file.day and (today - file.day).days > keep_days]


def carry_over_statuses(reader: Reader, expired: list[DayFile]) -> None:
    """A run that goes on in a later day's file keeps its run log: the steps that are left may all have passed."""
    last = max(file.latest for file in expired)
    kept = [file for file in reversed(reader.all_files) if file not in expired and file.earliest < last + LONGEST_GAP]
    first_kept = {run_id: file for file in reversed(kept) for run_id in summarize_file(reader, file)}
    earlier = (file for file in expired if kept and file.latest + LONGEST_GAP > kept[0].earliest)
    runs: dict[str, Run] = {}
    for file in earlier:
        for run_id, run in summarize_file(reader, file).items():
            if run_id in first_kept:
                runs[run_id] = runs[run_id].joined(run) if run_id in runs else run
    for run_id, run in runs.items():
        # One that is running will write its own end.
        lines = [line for part in run.parts if not part.is_running for line in (part.start, *part.flows, part.end)]
        if not run.parts and run.status in NOT_GREEN:
            lines = [PartEnd(VERSION, run_id, "0", run.started_at, run.status, 0)]
        target = DayFile(reader.root / RUNS / first_kept[run_id].path.name, first_kept[run_id].day)
        known = set(_lines(reader, target)) if target.path.exists() else set()
        for line in map(as_line, filter(None, lines)):
            if line not in known:
                append_line(target.path, line)


def remove_stale_locks(root: Path) -> None:
    for path, is_held in lock_files(root).items():
        with suppress(FileNotFoundError):
            if not is_held and time.time() - path.stat().st_mtime > _NEW_LOCK_SECONDS:
                path.unlink()
