"""The shapes that steps' responses had in their latest passing runs, for drift.

Usually only the last run's lines are read, and of them only the heads, which hold a hash of the shape.
"""

import re
import threading
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from pytest_klaus.base.garbage import collector_paused
from pytest_klaus.base.values import parse_json
from pytest_klaus.features.drift.shapes import AnswerShape, answer_shape, merged
from pytest_klaus.history.entries import Entry
from pytest_klaus.history.reader import Reader
from pytest_klaus.history.store import DayFile
from pytest_klaus.history.timeline import MAX_PARSED_BYTES, MIN_PARSED, PASSING_RUNS, Timeline, files_until
from pytest_klaus.model.identity import WHOLE_LOOP, StepId, step_fields, without_loop_numbers

_TEXT = rb'("(?:[^"\\]|\\.)*+")'
_HEAD = re.compile(rb'"flow": ?%b, ?"step": ?%b.*?"startedAt": ?"([-+\d:.TZ]+)"' % (_TEXT, _TEXT))
_HEAD_BYTES = 2000

# A step's lines by run, newest first.
_Runs = dict[str, list[Entry]]


class _Key(NamedTuple):
    """A step's identity without its file, so that a flow that was moved is still found."""

    flow: str
    iteration: int | None
    param: str | None
    env: str | None
    step: str
    loop: int | None


class _TornLines(Reader):
    """Remembers which steps the damaged lines were of, where their starts still tell."""

    def __init__(self, root: Path) -> None:
        super().__init__(root)
        self.latest: dict[tuple[Any, str], datetime] = {}

    def note_damage(self, file: DayFile, line: bytes) -> None:
        if head := _HEAD.search(line, 0, _HEAD_BYTES):
            flow, step = (str(parse_json(text.decode("utf-8", "replace"))) for text in head.group(1, 2))
            try:
                moment = datetime.fromisoformat(head[3].decode()).astimezone(UTC)
            except (ValueError, OverflowError):
                return
            key = flow, without_loop_numbers(step)
            self.latest[key] = max(moment, self.latest.get(key, moment))


class PastShapes:
    """The present run's lines are ignored, so that a retried step has the same baseline as its first try."""

    def __init__(self, root: Path, run_id: str) -> None:
        self._reader = _TornLines(root)
        self._run_id = run_id
        self._now = datetime.now(UTC)
        self._shapes: dict[str, AnswerShape] = {}
        self._complete: set[tuple[Any, ...]] = set()
        self._lock = threading.Lock()

    @cached_property
    def _timeline(self) -> Timeline[_Runs]:
        return Timeline(self._reader, files_until(self._reader, self._now), bounded=True, from_the_end=True)

    def __call__(self, step: StepId, request_hash: str | None, shape_hash: str | None) -> list[AnswerShape] | None:
        """Newest first, back to the last edit of its request. None if the last has the hash `shape_hash`.

        All that a step answered in one run makes one shape, as with the iterations of a loop that are taken together.
        """
        flow = step.flow
        fields = flow.name, flow.iteration, flow.param, flow.env, step.step, step.loop
        with self._lock:
            try:
                if shape_hash and self._is_as_last_seen(fields, flow.file, shape_hash):
                    return None
                key = _Key(*fields)
                last = self._passing_runs(key, flow.file, request_hash, 1)
                if last and shape_hash and last[0][0].shape_hash == shape_hash:
                    return None
                return (
                    self._shapes_of(self._passing_runs(key, flow.file, request_hash, PASSING_RUNS), key) if last else []
                )
            except Exception:
                # Whatever state history is in, it cannot change a run.
                return []

    def _is_as_last_seen(self, key: tuple[Any, ...], file: str | None, shape_hash: str) -> bool:
        """Whether the step last passed with this very shape. That is the usual case, and needs no parsing."""
        runs = self._timeline.files_of(key).get(file)
        last = next(iter(runs.values()))[0] if runs else None
        return last is not None and last.shape_hash == shape_hash and last.has_passed

    def _passing_runs(self, key: _Key, file: str | None, request_hash: str | None, count: int) -> list[list[Entry]]:
        """The lines of each of the last `count` runs in which it passed."""
        while True:
            passing: list[list[Entry]] = []
            runs = self._runs(key, file)
            for lines in runs:
                if key.loop == WHOLE_LOOP and self._has_failed(key, file, lines):
                    continue
                if unedited := [e for e in lines if e.has_passed and e.request_hash in (None, request_hash)]:
                    passing.append(unedited)
                elif lines is not runs[-1] and any(entry.has_passed for entry in lines):
                    return passing
                if len(passing) == count and (lines is not runs[-1] or self._is_whole(key, lines)):
                    return passing
            if not self._read_on():
                return passing

    def _is_whole(self, key: _Key, lines: list[Entry]) -> bool:
        """Whether `lines` reach back to the loop's first iteration."""
        first = lines[-1]
        return key.loop != WHOLE_LOOP or (first.loop == 1 and first.step.replace(" (pass 1) / ", " / ") == key.step)

    def _has_failed(self, key: _Key, file: str | None, lines: list[Entry]) -> bool:
        """Whether the loop failed in that run. A failure by drift is a line of its own, after the iterations."""
        after = (
            e for others in self._runs(key._replace(loop=None), file) for e in others if e.run_id == lines[0].run_id
        )
        return any(entry.status == "failed" for entry in (*lines, *after))

    def _runs(self, key: _Key, file: str | None) -> list[list[Entry]]:
        by_file = self._timeline.files_of(key)
        if len(by_file) == 1 and file in by_file:
            return list(by_file[file].values())
        self._timeline.moves.see(key.flow, file, self._now, self._run_id)
        same = self._timeline.of(key, key.flow, file)
        return sorted((lines for runs in same for lines in runs.values()), key=lambda lines: lines[0].order())[::-1]

    @collector_paused()
    def _read_on(self) -> bool:
        if (entries := self._timeline.read_on()) is None:
            return False
        entries = [entry for entry in entries if entry.run_id != self._run_id and entry.started_at <= self._now]
        # The search for a new step reads all history, so lines of steps that have enough runs already are dropped.
        entries = [entry for entry in entries if entry.loop or step_fields(entry) not in self._complete]
        for entry in sorted(entries, key=Entry.order, reverse=True):
            flow = entry.flow, entry.iteration, entry.param, entry.env
            if entry.status != "skipped":
                self._keep((*flow, entry.step, entry.loop), entry)
            if entry.loop:
                self._keep((*flow, without_loop_numbers(entry.step), WHOLE_LOOP), entry)
        return True

    def _keep(self, key: tuple[Any, ...], entry: Entry) -> None:
        runs = self._timeline.files_of(key).setdefault(entry.file, {})
        if entry.run_id in runs:
            runs[entry.run_id].append(entry)
        elif len(runs) <= PASSING_RUNS or sum(lines[0].has_passed for lines in runs.values()) <= 2 * PASSING_RUNS:
            runs[entry.run_id] = [entry]
        elif not entry.loop:
            self._complete.add(step_fields(entry))

    def _shapes_of(self, passing: list[list[Entry]], key: _Key) -> list[AnswerShape]:
        torn_at = self._reader.latest.get((key.flow, without_loop_numbers(key.step)))
        if torn_at and passing[0][-1].started_at <= torn_at <= self._now:
            # The damaged line may be of the run that accepted a change, so older runs are no baseline.
            return []
        shapes: list[AnswerShape] = []
        parsed_bytes = 0
        for lines in passing:
            distinct = {entry.shape_hash or entry.offset: entry for entry in lines}.values()
            parsed_bytes += sum(entry.size for entry in distinct if entry.shape_hash not in self._shapes)
            if parsed_bytes > MAX_PARSED_BYTES and len(shapes) >= MIN_PARSED:
                break
            found = [self._shape(entry) for entry in distinct]
            if all(found):
                shapes.append(merged([shape for shape in found if shape]))
            elif not shapes:
                break
        return shapes

    def _shape(self, entry: Entry) -> AnswerShape | None:
        """None if the shape cannot be told from the line."""
        if known := self._shapes.get(entry.shape_hash or ""):
            return known
        record = entry.rough_record()
        shape = msgspec.convert(record.shape, AnswerShape) if record.shape else answer_shape(record)
        if shape and entry.shape_hash:
            if shape.hash() != entry.shape_hash:
                # A body that was left out, or a line that was damaged and is still JSON. The status may yet be sound.
                return AnswerShape(shape.statuses) if record.response and record.response.body_size else None
            self._shapes[entry.shape_hash] = shape
        return shape
