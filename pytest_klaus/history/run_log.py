"""Writes and reads the run log. A part holds a lock while it works, which tells a running part from a killed one."""

import os
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from pathlib import Path

import msgspec

from pytest_klaus.base.values import dump_json, parse_line
from pytest_klaus.history.locks import is_held, lock, unlock
from pytest_klaus.history.reader import Reader
from pytest_klaus.history.store import RUNS, DayFile
from pytest_klaus.history.writer import LineFile, open_private
from pytest_klaus.model.identity import FlowId, StepId
from pytest_klaus.model.records import VERSION, timestamp
from pytest_klaus.model.run_records import AnyRunLogLine, FlowRecord
from pytest_klaus.model.runs import Part, Run

_LOCK_SUFFIX = ".lock"


def as_line(line: AnyRunLogLine) -> bytes:
    return dump_json(line.as_json() | {"startedAt": timestamp(line.started_at)})


class PartWriter:
    """All lines of a part go to the file of the day on which it started. Raises OSError."""

    def __init__(self, root: Path, part: str, started_at: datetime) -> None:
        self._file = LineFile(root / RUNS / f"{started_at.astimezone().date()}.jsonl")
        self._lock_path = root / RUNS / f"{part}{_LOCK_SUFFIX}"
        self._lock: int | None = open_private(self._lock_path)
        lock(self._lock)
        if hasattr(os, "register_at_fork"):
            # A forked child shares the lock, and might outlive the run.
            os.register_at_fork(after_in_child=self._let_go)

    def write(self, line: AnyRunLogLine) -> None:
        self._file.append(as_line(line))

    def note_step(self, step: StepId) -> None:
        """The lock file lists the steps as they begin. It is no record, so this never raises."""
        if self._lock is not None:
            with suppress(OSError):
                os.write(self._lock, dump_json(step) + b"\n")

    def close(self) -> None:
        self._file.close()
        if self._lock is not None:
            unlock(self._lock)
            self._let_go()
            with suppress(OSError):
                self._lock_path.unlink()

    def _let_go(self) -> None:
        if self._lock is not None:
            os.close(self._lock)
            self._lock = None


def last_steps_begun(root: Path, part: Part) -> dict[FlowId, StepId]:
    """The step that each flow began last, in a part that is running or was killed."""
    steps = {}
    with suppress(OSError), (root / RUNS / f"{part.id}{_LOCK_SUFFIX}").open("rb") as file:
        for line in file:
            with suppress(ValueError):
                step = msgspec.json.decode(line, type=StepId)
                steps[step.flow] = step
    return steps


def lock_files(root: Path) -> dict[Path, bool]:
    """Whether each is still held. A part that was killed leaves its file behind."""
    return {path: is_held(path) for path in sorted((root / RUNS).glob(f"*{_LOCK_SUFFIX}"))}


def logged_runs(reader: Reader, file: DayFile) -> dict[str, Run]:
    parts: dict[tuple[str, str], Part] = {}
    size = file.version()[0]
    _read(reader, file, parts)
    unended = [key for key, part in parts.items() if part.end is None]
    gone = {key for key in unended if not is_held(file.path.with_name(key[1] + _LOCK_SUFFIX))}
    if gone and file.version()[0] != size:
        # A part may have ended, and let go of its lock, since the file was read.
        parts.clear()
        _read(reader, file, parts)
    runs: dict[str, Run] = {}
    for key, part in parts.items():
        part.is_running = part.end is None and key not in gone
        run = Run.of_part(key[0], part)
        runs[run.run_id] = runs[run.run_id].joined(run) if run.run_id in runs else run
    return runs


def _read(reader: Reader, file: DayFile, parts: dict[tuple[str, str], Part]) -> None:
    for _, record in run_log_lines(reader, file):
        if record is not None:
            part = parts.get((record.run_id, record.part))
            if part is None:
                part = parts[record.run_id, record.part] = Part(record.part, record.started_at)
            elif not isinstance(record, FlowRecord):
                part.started_at = record.started_at
            part.add(record)


def run_log_lines(reader: Reader, file: DayFile) -> Iterator[tuple[bytes, AnyRunLogLine | None]]:
    """Each sound line. One of an unknown version or kind comes without a record."""
    decode = msgspec.json.Decoder(AnyRunLogLine).decode
    try:
        for line in reader.raw_lines(file):
            record: AnyRunLogLine | None
            try:
                record = decode(line)
            except (ValueError, RecursionError):
                try:
                    record = _decode_with_care(line)
                except ValueError:
                    reader.note_damage(file, line)
                    continue
            if record is None or 1970 < record.started_at.year < 9000:
                yield line, record
            else:
                reader.note_damage(file, line)
    except OSError:
        reader.note_damage(file, b"unreadable")


def _decode_with_care(line: bytes) -> AnyRunLogLine | None:
    stored = parse_line(line)
    if not isinstance(stored, dict) or stored.get("v") is None:
        raise ValueError
    if stored["v"] != VERSION or stored.get("kind", "start") not in ("start", "flow", "end"):
        return None
    record: AnyRunLogLine = msgspec.convert(stored, AnyRunLogLine)
    return record
