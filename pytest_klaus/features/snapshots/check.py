"""Evaluates `assert.snapshot`. It only reads: the process that reports the run writes the files."""

import json
import os
import re
import unicodedata
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from pytest_klaus.base.errors import DefinitionError, StepError
from pytest_klaus.base.files import shown_path
from pytest_klaus.base.values import ABSENT, brief, compact
from pytest_klaus.compare.differences import Difference, differences
from pytest_klaus.engine.attempt import Attempt
from pytest_klaus.engine.checks.results import Result, result
from pytest_klaus.engine.execution import FlowCheck, StepResult
from pytest_klaus.engine.recording import Recorder
from pytest_klaus.features.snapshots.advice import snapshot_advice
from pytest_klaus.features.snapshots.content import block_of, entry_of, stored_entry
from pytest_klaus.features.snapshots.files import Entries, read_entries, snapshot_key, snapshot_path
from pytest_klaus.model.outcomes import FlowOutcome
from pytest_klaus.model.records import MASK, JsonObject, RecordedResponse, StepRecord

_MAX_DIFFERENCES = 50
_NOT_ASCII = re.compile(r"[^\0-\x7f]+")
_ACCEPT = "--klaus-update-snapshots (klaus run -u)"


class SnapshotUse(NamedTuple):
    key: str
    # What to store, if the step passes.
    entry: JsonObject | None = None
    # Whether a recorded response has masks that the snapshot lacks. Those match any text.
    has_more_masks: bool = False


class SnapshotCheck(FlowCheck):
    """Unlike other checks it works on masked values, since those are what the file holds."""

    def __init__(self, folder: Path, *, updates: bool) -> None:
        self._folder = folder
        self._updates = updates
        self._is_ci = os.environ.get("CI", "").lower() not in ("", "0", "false")
        self._read = cache(read_entries)

    def after_attempt(self, attempt: Attempt, recorder: Recorder) -> list[Result]:
        checks = attempt.step.checks
        if not (checks and checks.snapshot and attempt.error is None and attempt.exchange.was_answered):
            return []
        block, record = block_of(checks.snapshot), recorder.masked_exchange(attempt)
        path, key = snapshot_path(attempt.context.case.flow.path), snapshot_key(attempt.id, block.name)
        entry, stored = entry_of(record, block), self._entries(path).get(key)

        def verdict(ok: bool, words: str, expected: object = ABSENT, actual: object = ABSENT) -> Result:
            return result(checks, "snapshot", "snapshot", ok, expected, actual, f"snapshot: {words}")

        takes = self._updates or (stored is None and not self._is_ci)
        attempt.notes[SnapshotCheck] = SnapshotUse(key, entry if takes else None)
        if takes:
            return [verdict(True, "taken anew" if stored else "taken")]
        if stored is None:
            where = shown_path(path, self._folder)
            return [
                verdict(False, f'{where} has none for "{key}", and CI is set; take it with {_ACCEPT} and commit it')
            ]
        found = _between(stored := stored_entry(stored, record, block, recorder.masker), entry, record)
        has_more_masks = record.replayed and compact(entry).count(MASK) > compact(stored).count(MASK)
        attempt.notes[SnapshotCheck] = SnapshotUse(key, None, has_more_masks)
        results = [
            verdict(False, _in_words(change), change.before, change.after).reading(_in_record(change.path, record))
            for change in found[:_MAX_DIFFERENCES]
        ]
        if len(found) > _MAX_DIFFERENCES:
            results.append(verdict(False, f"{len(found) - _MAX_DIFFERENCES:,} more differences"))
        return results or [verdict(True, "the same")]

    def after_flow(self, results: Sequence[StepResult], outcome: FlowOutcome) -> None:
        """A step that is skipped for a check that could not be made still has its response, so its entry counts."""
        uses = ((step.notes[SnapshotCheck], step.evidence) for step in results if SnapshotCheck in step.notes)
        outcome.notes["snapshots"] = [SnapshotUse(use.key) if went_wrong else use for use, went_wrong in uses]

    def advice(self, record: StepRecord, noisy_paths: Iterable[str]) -> list[str]:
        return snapshot_advice(record, noisy_paths)

    def _entries(self, path: Path) -> Entries:
        try:
            return self._read(path)
        except DefinitionError as error:
            place, message, remedy = error.problems[0]
            where = shown_path(place.file, self._folder) + (f":{place.line}" if place.line else "")
            raise StepError("; ".join(filter(None, [f"{where}: {message}", remedy]))) from None


def _between(stored: JsonObject, entry: JsonObject, record: StepRecord) -> list[Difference]:
    """The entries are compared as bodies, so that the paths start with their parts."""
    old, new = (
        replace(record, kind="http", events=None, response=RecordedResponse(body=side)) for side in (stored, entry)
    )
    return [found._replace(path=found.path.removeprefix("response.body.")) for found in differences(old, new)]


def _in_record(path: str, record: StepRecord) -> str:
    """The `body` of an entry holds the events of an event stream."""
    is_of_events = record.kind == "sse" and record.stream is not None and path.startswith("body")
    return "events" + path.removeprefix("body") if is_of_events else f"response.{path}"


def _in_words(change: Difference) -> str:
    if change.before is ABSENT:
        return f"{change.path}: added {brief(change.after)}"
    if change.after is ABSENT:
        return f"{change.path}: removed, was {brief(change.before)}"
    if change.kind == "reordered":
        return f'{change.path}: the same items in another order; if that may change, list it under "unordered"'
    before, after = brief(change.before), brief(change.after)
    if _as_it_looks(before) == _as_it_looks(after):
        before, after = (_NOT_ASCII.sub(lambda run: json.dumps(run[0])[1:-1], text) for text in (before, after))
    return f"{change.path}: {before} -> {after}"


def _as_it_looks(text: str) -> str:
    """Equal for texts that differ only in how an accent is encoded, in a kind of space, or in invisible characters."""
    return "".join(char for char in unicodedata.normalize("NFKC", text) if unicodedata.category(char) != "Cf")
