"""Appends lines so that concurrent processes never interleave them and a torn line harms no other."""

import os
from contextlib import closing
from datetime import datetime
from pathlib import Path

from pytest_klaus.base.values import dump_json
from pytest_klaus.history.locks import locked
from pytest_klaus.history.store import ERRORS, HISTORY
from pytest_klaus.model.records import StepRecord

_FLAGS = os.O_RDWR | os.O_APPEND | os.O_CREAT | getattr(os, "O_BINARY", 0)
# A longer line is written in pieces, rather than copied to add its line break.
_MAX_COPIED_BYTES = 2**24
_UP_TO_THE_MINUTE = slice(len("2000-01-01T00:00"))


class LineFile:
    """Stays open between lines, but buffers nothing. `append` raises OSError."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._descriptor: int | None = None
        # The file's size after our last line. While it has that size, it ends in a line break.
        self._size = 0

    def append(self, line: bytes) -> None:
        while True:
            if (descriptor := self._descriptor) is None:
                descriptor = self._descriptor = open_private(self._path)
            with locked(descriptor):
                state = os.fstat(descriptor)
                # Some file systems count no links, so a deleted file is also looked for by its name.
                if state.st_nlink or (self._path.exists() and os.path.samestat(state, self._path.stat())):
                    return self._write(descriptor, state.st_size, line)
            self.close()

    def close(self) -> None:
        if (descriptor := self._descriptor) is not None:
            self._descriptor, self._size = None, 0
            os.close(descriptor)

    def _write(self, descriptor: int, size: int, line: bytes) -> None:
        start = b"\n" if size not in (0, self._size) and _last_byte(descriptor, size) != b"\n" else b""
        for piece in (start, line, b"\n") if len(line) > _MAX_COPIED_BYTES else (b"%b%b\n" % (start, line),):
            unwritten = memoryview(piece)
            while unwritten:
                unwritten = unwritten[os.write(descriptor, unwritten) :]
        self._size = size + len(start) + len(line) + 1


class StepWriter:
    """Appends each step to the history or the error log of the local day on which it started."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._file: LineFile | None = None
        self._folder_and_minute = "", ""

    def write(self, record: StepRecord) -> None:
        """Raises OSError."""
        folder, minute = ERRORS if record.status == "error" else HISTORY, record.started_at[_UP_TO_THE_MINUTE]
        if self._file is None or (folder, minute) != self._folder_and_minute:
            self.close()
            day = datetime.fromisoformat(record.started_at).astimezone().date()
            self._file, self._folder_and_minute = LineFile(self._root / folder / f"{day}.jsonl"), (folder, minute)
        self._file.append(dump_json(record))

    def close(self) -> None:
        if self._file:
            self._file.close()


def append_line(path: str | Path, line: bytes) -> None:
    """Leaves no file open. Raises OSError."""
    with closing(LineFile(Path(path))) as file:
        file.append(line)


def open_private(path: Path) -> int:
    try:
        return os.open(path, _FLAGS, 0o600)
    except FileNotFoundError:
        for folder in (path.parent.parent, path.parent):
            folder.mkdir(0o700, exist_ok=True)
        return os.open(path, _FLAGS, 0o600)


def _last_byte(descriptor: int, size: int) -> bytes:
    os.lseek(descriptor, size - 1, os.SEEK_SET)
    return os.read(descriptor, 1)
