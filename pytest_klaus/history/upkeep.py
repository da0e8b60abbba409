"""Merging and pruning. Neither rewrites a file, so neither can lose a line that a running test is appending."""

import codecs
import hashlib
from datetime import date
from pathlib import Path

from pytest_klaus.history.reader import Reader
from pytest_klaus.history.store import DayFile, day_files
from pytest_klaus.history.writer import append_line


def merge(source: Reader, target: Reader) -> int:
    """Appends the lines that `target` lacks, and returns how many those were."""
    added = 0
    for file in source.files:
        into = DayFile(target.root / file.path.parent.name / file.path.name, file.day)
        if into.path.exists() and into.path.samefile(file.path):
            continue
        known = {_digest(_bare(line)) for line, _ in target.lines(into)}
        for line, _ in source.lines(file):
            if (digest := _digest(_bare(line))) not in known:
                known.add(digest)
                append_line(into.path, _bare(line))
                added += 1
    return added


def _bare(line: bytes) -> bytes:
    return line.removeprefix(codecs.BOM_UTF8).strip()


def _digest(line: bytes) -> bytes:
    return hashlib.blake2b(line, digest_size=16).digest()


def expired_files(root: Path, keep_days: int) -> list[Path]:
    """The day files from more than `keep_days` days ago, oldest first. Today's is never among them."""
    today = date.today()
    return [file.path for file in reversed(day_files(root)) if file.day and (today - file.day).days > keep_days]
