"""The one reader of a `.klaus` folder. It holds a megabyte or one line at a time."""

import codecs
from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path

import msgspec

from pytest_klaus.base.values import counted
from pytest_klaus.history.entries import Entry, decode_with_care
from pytest_klaus.history.store import DayFile, day_files

_BLOCK_BYTES = 2**18
_NO_END = 2**63


class Reader:
    """Use one per query: it lists the files only once, and counts the damaged lines that it skips."""

    def __init__(self, root: Path, on_progress: Callable[[int], None] = lambda size: None) -> None:
        self.root = root
        self._on_progress = on_progress
        self._damage: dict[Path, int] = {}
        self._in_utf16: set[Path] = set()

    @cached_property
    def all_files(self) -> list[DayFile]:
        """Newest first."""
        return day_files(self.root)

    @cached_property
    def files(self) -> list[DayFile]:
        """The history and error files, without the run log."""
        return [file for file in self.all_files if not file.is_run_log]

    def lines(self, file: DayFile, start: int = 0, stop: int = _NO_END) -> Iterator[tuple[bytes, Entry | None]]:
        """Each valid line that begins between the offsets. The entry is None for a line of an unknown version."""
        decode = msgspec.json.Decoder(Entry).decode
        self._damage[file.path] = 0
        for offset, block in self._blocks(file, start, stop):
            for line in block:
                entry: Entry | str
                try:
                    entry = decode(line)
                except (ValueError, RecursionError):
                    entry = decode_with_care(line)
                if not isinstance(entry, str) and 1970 < entry.started_at.year < 9999:
                    entry.source = file
                    entry.offset = offset
                    entry.size = len(line)
                    yield line, entry
                elif entry == "unknown version":
                    yield line, None
                else:
                    self.note_damage(file, line)
                offset += len(line)

    def raw_lines(self, file: DayFile) -> Iterator[bytes]:
        self._damage[file.path] = 0
        return (line for _, block in self._blocks(file, 0) for line in block)

    def note_damage(self, file: DayFile, line: bytes) -> None:
        """Counts the line as damaged, unless it is blank."""
        if line.removeprefix(codecs.BOM_UTF8).strip():
            self._damage[file.path] += 1
        if line.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            self._in_utf16.add(file.path)

    def entries(self, file: DayFile, start: int = 0, stop: int = _NO_END) -> Iterator[Entry]:
        return (entry for _, entry in self.lines(file, start, stop) if entry is not None)

    def mentions(self, file: DayFile, needle: bytes) -> bool:
        """Searches the raw bytes, so that files without a match need not be decoded."""
        buffer = bytearray(_BLOCK_BYTES + len(needle))
        try:
            with file.path.open("rb", buffering=0) as stream:
                while size := stream.readinto(memoryview(buffer)[len(needle) :]):
                    if buffer.find(needle, 0, len(needle) + size) >= 0:
                        return True
                    buffer[: len(needle)] = buffer[size : size + len(needle)]
                    self._on_progress(size)
        except OSError:
            # The caller then reads the file, and reports the error.
            return True
        return False

    def absence(self) -> str:
        return f"there is no history in {self.root}: run some flows first, or name a folder with --dir"

    def damage(self) -> str:
        """A message about the damaged lines that were skipped. Empty if there were none."""
        names = [f"{path.parent.name}/{path.name}" for path, count in self._damage.items() if count]
        if not names:
            return ""
        where = ", ".join(names[:3]) + (" and more" if len(names) > 3 else "")
        cause = "".join(f"; {path.name} is UTF-16, save it as UTF-8" for path in sorted(self._in_utf16))
        return f"skipped {counted(sum(self._damage.values()), 'damaged line')} in {where}{cause}"

    def _blocks(self, file: DayFile, start: int, stop: int = _NO_END) -> Iterator[tuple[int, list[bytes]]]:
        try:
            stream = file.path.open("rb", buffering=_BLOCK_BYTES)
        except FileNotFoundError:
            # Pruned since the files were listed.
            return
        with stream:
            if start:
                stream.seek(start - 1)
                stream.readline()
            offset = stream.tell()
            # readlines(n) stops once it has more than n bytes, but readlines(0) reads everything.
            while offset < stop and (block := stream.readlines(max(min(_BLOCK_BYTES, stop - offset - 1), 1))):
                yield offset, block
                self._on_progress(stream.tell() - offset)
                offset = stream.tell()
