"""Appends lines so that concurrent processes never interleave them and a torn line harms no other."""

import os
from datetime import datetime
from pathlib import Path

from pytest_klaus.history.locks import locked
from pytest_klaus.history.store import ERRORS, HISTORY
from pytest_klaus.records import StepRecord
from pytest_klaus.values import dump_json

_FLAGS = os.O_RDWR | os.O_APPEND | os.O_CREAT | getattr(os, "O_BINARY", 0)


def write_step(root: Path, record: StepRecord) -> None:
    """Raises OSError."""
    day = datetime.fromisoformat(record.started_at).astimezone().date()
    folder = ERRORS if record.status == "error" else HISTORY
    append_line(os.path.join(root, folder, f"{day}.jsonl"), dump_json(record))


def append_line(path: str | Path, line: bytes) -> None:
    was_pruned = True
    while was_pruned:
        descriptor = open_private(path)
        try:
            with locked(descriptor):
                start = b"\n" if _ends_torn(descriptor) else b""
                # A long line is not copied for the sake of its ending.
                for piece in (start, line, b"\n") if len(line) > 2**24 else (b"%b%b\n" % (start, line),):
                    unwritten = memoryview(piece)
                    while unwritten:
                        unwritten = unwritten[os.write(descriptor, unwritten) :]
                was_pruned = os.fstat(descriptor).st_nlink == 0 and not _is_same_file(descriptor, path)
        finally:
            os.close(descriptor)


def _is_same_file(descriptor: int, path: str | Path) -> bool:
    return os.path.exists(path) and os.path.samestat(os.fstat(descriptor), os.stat(path))


def open_private(path: str | Path) -> int:
    try:
        return os.open(path, _FLAGS, 0o600)
    except FileNotFoundError:
        folder = Path(path).parent
        for level in (folder.parent, folder):
            level.mkdir(0o700, exist_ok=True)
        return os.open(path, _FLAGS, 0o600)


def _ends_torn(descriptor: int) -> bool:
    if not (size := os.lseek(descriptor, 0, os.SEEK_END)):
        return False
    os.lseek(descriptor, size - 1, os.SEEK_SET)
    return os.read(descriptor, 1) != b"\n"
