"""Evaluates `assert.snapshot`. It only reads: the process that reports the run writes the files."""

import json
import os
import re
import unicodedata
from functools import cache
from pathlib import Path

from msgspec.structs import replace

from pytest_klaus.base.errors import DefinitionError, StepError
from pytest_klaus.base.files import shown_path
from pytest_klaus.base.values import ABSENT, brief
from pytest_klaus.compare.differences import Difference, differences
from pytest_klaus.engine.checks.results import Result, result
from pytest_klaus.features.snapshots.content import block_of, entry_of, stored_entry
from pytest_klaus.features.snapshots.files import Entries, read_entries, snapshot_key, snapshot_path
from pytest_klaus.flow.assertions import Assertions
from pytest_klaus.masking.masker import Masker
from pytest_klaus.model.identity import step_id
from pytest_klaus.model.outcomes import SnapshotUse
from pytest_klaus.model.records import JsonObject, RecordedResponse, StepRecord

_MAX_DIFFERENCES = 50
_NOT_ASCII = re.compile(r"[^\0-\x7f]+")
_ACCEPT = "--klaus-update-snapshots (klaus run -u)"


class SnapshotChecks:
    def __init__(self, folder: Path, *, updates: bool) -> None:
        self._folder = folder
        self._updates = updates
        self._is_ci = os.environ.get("CI", "").lower() not in ("", "0", "false")
        self._read = cache(read_entries)

    def check(
        self, checks: Assertions, record: StepRecord, flow_file: Path, masker: Masker
    ) -> tuple[list[Result], SnapshotUse]:
        """Raises StepError."""
        block = block_of(checks.snapshot)
        path, key = snapshot_path(flow_file), snapshot_key(step_id(record), block.name)
        entry, stored = entry_of(record, block), self._entries(path).get(key)

        def verdict(ok: bool, words: str, expected: object = ABSENT, actual: object = ABSENT) -> Result:
            return result(checks, "snapshot", "snapshot", ok, expected, actual, f"snapshot: {words}")

        if self._updates or (stored is None and not self._is_ci):
            return [verdict(True, "taken anew" if stored else "taken")], SnapshotUse(key, entry)
        if stored is None:
            where = shown_path(path, self._folder)
            words = f'{where} has none for "{key}", and CI is set; take it with {_ACCEPT} and commit it'
            return [verdict(False, words)], SnapshotUse(key)
        found = _between(stored_entry(stored, record, block, masker), entry, record)
        results = [
            verdict(False, _in_words(change), change.before, change.after) for change in found[:_MAX_DIFFERENCES]
        ]
        if len(found) > _MAX_DIFFERENCES:
            results.append(verdict(False, f"{len(found) - _MAX_DIFFERENCES:,} more differences"))
        return results or [verdict(True, "the same")], SnapshotUse(key)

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
