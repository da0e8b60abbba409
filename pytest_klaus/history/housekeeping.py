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
from pytest_klaus.history.run_log import lock_files, run_log_lines
from pytest_klaus.history.store import DayFile, day_files
from pytest_klaus.history.writer import append_line, open_private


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


def expired_files(root: Path, keep_days: int) -> list[Path]:
    """The day files from more than `keep_days` days ago, oldest first. Today's is never among them."""
    today = date.today()
    return [file.path for file in reversed(day_files(root)) if file.day and (today - file.day).days > keep_days]


def remove_stale_locks(root: Path) -> None:
    for path, is_held in lock_files(root).items():
        with suppress(FileNotFoundError):
            if not is_held and time.time() - path.stat().st_mtime > _NEW_LOCK_SECONDS:
                path.unlink()
