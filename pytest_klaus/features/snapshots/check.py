"""Evaluates `assert.snapshot`. It only reads: the process that reports the run writes the files."""

import json
import os
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

from msgspec.structs import replace

from pytest_klaus.base.errors import DefinitionError, StepError
from pytest_klaus.base.files import shown_path
from pytest_klaus.base.paths import BODY
from pytest_klaus.base.values import ABSENT, brief, compact, counted
from pytest_klaus.compare.differences import Difference, differences, more_masked_after
from pytest_klaus.compare.record_view import Keys
from pytest_klaus.engine.attempt import Attempt
from pytest_klaus.engine.checks.results import Result, result
from pytest_klaus.engine.execution import FlowCheck, StepResult
from pytest_klaus.engine.loops import why_no_iteration
from pytest_klaus.engine.recording import Recorder
from pytest_klaus.engine.responder import Responder
from pytest_klaus.engine.variables.scope import Scope
from pytest_klaus.features.snapshots.advice import snapshot_advice
from pytest_klaus.features.snapshots.content import as_record, block_of, entry_of, path_in_record, stored_entry
from pytest_klaus.features.snapshots.files import (
    Entries,
    key_prefix,
    keys_past,
    read_entries,
    snapshot_key,
    snapshot_path,
    stored_for,
)
from pytest_klaus.flow.model import Step
from pytest_klaus.masking.masked_values import is_masked
from pytest_klaus.masking.names import Rank, meaning_of
from pytest_klaus.masking.replacing import mask_value
from pytest_klaus.masking.secrets import Secrets
from pytest_klaus.masking.shapes import is_remark
from pytest_klaus.model.outcomes import FlowOutcome
from pytest_klaus.model.records import MASK, JsonObject, StepRecord

_MAX_DIFFERENCES = 50
_NOT_ASCII = re.compile(r"[^\0-\x7f]+")
# Azure Pipelines, Jenkins, TeamCity, Bamboo, CodeBuild and Cloud Build do not set CI.
CI_VARIABLES = (
    "CI", "TF_BUILD", "JENKINS_URL", "HUDSON_COOKIE", "TEAMCITY_VERSION", "bamboo_buildKey", "CODEBUILD_BUILD_ID",
    "BUILDER_OUTPUT", "GO_PIPELINE_NAME", "BUILD_NUMBER",
)  # fmt: skip
_ACCEPT = "--klaus-update-snapshots (klaus run -u)"


class SnapshotUse(NamedTuple):
    key: str
    # What to store, if the step passes.
    entry: JsonObject | None = None
    # Whether a recorded response has masks that the snapshot lacks. Those match any text.
    has_more_masks: bool = False
    # When updating: the loop no longer gets as far as this entry.
    is_gone: bool = False


class SnapshotCheck(FlowCheck):
    """Unlike other checks it works on masked values, since those are what the file holds."""

    def __init__(self, folder: Path, *, updates: bool) -> None:
        self._folder = folder
        self._updates = updates
        self._ci = _ci_variable()
        self._read = cache(read_entries)

    def after_attempt(self, attempt: Attempt, recorder: Recorder) -> list[Result]:
        checks = attempt.step.checks
        if not (checks and checks.snapshot and attempt.error is None and attempt.exchange.was_answered):
            return []
        block, record = block_of(checks.snapshot), recorder.masked_exchange(attempt)
        flow, in_flow = attempt.context.case.flow, snapshot_key(attempt.id, block.name)
        path, key = snapshot_path(flow.path), key_prefix(flow) + in_flow
        entry, stored = entry_of(record, block), stored_for(self._entries(path), flow, in_flow)

        def verdict(ok: bool, words: str, expected: object = ABSENT, actual: object = ABSENT) -> Result:
            return result(checks, "snapshot", "snapshot", ok, expected, actual, f"snapshot: {words}")

        takes = self._updates or (stored is None and not self._ci)
        attempt.notes[SnapshotCheck] = SnapshotUse(key, entry if takes else None)
        if takes:
            return [verdict(True, "taken anew" if stored else "taken")]
        if stored is None:
            where = shown_path(path, self._folder)
            return [
                verdict(
                    False, f'{where} has none for "{key}", and {self._ci} is set; take it with {_ACCEPT} and commit it'
                )
            ]
        stored = stored_entry(stored, record, block, partial(recorder.masked_like, attempt))
        found = _between(stored, entry, record, attempt.context.scope)
        has_more_masks = record.replayed and compact(entry).count(MASK) > compact(stored).count(MASK)
        attempt.notes[SnapshotCheck] = SnapshotUse(key, None, has_more_masks)
        results = [
            verdict(False, _in_words(change), change.before, change.after).reading(path_in_record(change.path, record))
            for change in found[:_MAX_DIFFERENCES]
        ]
        if len(found) > _MAX_DIFFERENCES:
            results.append(verdict(False, f"{len(found) - _MAX_DIFFERENCES:,} more differences"))
        return results or [verdict(True, "the same")]

    def after_loop(self, last: Attempt, results: Sequence[StepResult]) -> Iterator[Attempt]:
        """A loop that ends early must not pass for having checked less."""
        flow = last.context.case.flow
        ran_out = last.loop or last.skip_reason == why_no_iteration(last.step)
        if not ran_out or last.cause == "earlier" or any(step.evidence for step in results):
            return
        try:
            keys = keys_past(self._entries(snapshot_path(flow.path)), last) if _may_have_snapshots(last.step) else []
        except StepError:
            keys = []
        if keys and self._updates:
            last.notes[SnapshotUse] = [SnapshotUse(key, is_gone=True) for key in keys]
        elif keys:
            attempt = Attempt(replace(last.step, retry=None), last.context, Responder(), last.stop, last.callers)
            times = f"ran {counted(last.loop, 'time')}" if last.loop else "did not run"
            more = f" and {len(keys) - 1:,} more" if keys[1:] else ""
            words = (
                f'the loop {times}, so "{keys[0]}"{more} was not reached; if that is right, accept it with {_ACCEPT}'
            )
            attempt.results = [
                result(None, "name", "snapshot", False, keys[:_MAX_DIFFERENCES], ABSENT, f"snapshot: {words}")
            ]
            yield attempt

    def after_flow(self, results: Sequence[StepResult], outcome: FlowOutcome) -> None:
        """A step that is skipped for a check that could not be made still has its response, so its entry counts."""
        uses = ((step.notes[SnapshotCheck], step.evidence) for step in results if SnapshotCheck in step.notes)
        outcome.notes["snapshots"] = [SnapshotUse(use.key) if went_wrong else use for use, went_wrong in uses]
        outcome.notes["snapshots"] += [use for step in results for use in step.notes.get(SnapshotUse, ())]

    def advice(self, record: StepRecord, noisy_paths: Iterable[str]) -> list[str]:
        return snapshot_advice(record, noisy_paths)

    def _entries(self, path: Path) -> Entries:
        try:
            return self._read(path)
        except DefinitionError as error:
            place, message, remedy = error.problems[0]
            where = shown_path(place.file, self._folder) + (f":{place.line}" if place.line else "")
            raise StepError("; ".join(filter(None, [f"{where}: {message}", remedy]))) from None


def _ci_variable() -> str | None:
    """`CI=false` turns it off on any service."""
    if os.environ.get("CI", "").lower() in ("0", "false"):
        return None
    return next((name for name in CI_VARIABLES if os.environ.get(name)), None)


def _may_have_snapshots(step: Step) -> bool:
    return bool(step.flow or (step.checks and step.checks.snapshot))


def _between(stored: JsonObject, entry: JsonObject, record: StepRecord, scope: Scope) -> list[Difference]:
    """The paths start with the entries' parts. Both sides have today's masks, so a mask is no wildcard."""

    @cache
    def os_values() -> Secrets:
        return Secrets.of(scope.os_values())

    def explains(keys: Keys, old: Any, new: Any) -> bool:
        # A replay does not have the secrets of the recorded run.
        if record.replayed and more_masked_after(keys, old, new):
            return True
        # Another flow may have made a secret of an OS variable, and not be selected now.
        return is_masked(old) and (mask_value(new, os_values()) == old or _was_masked_by_name(keys, old, new))

    found = differences(as_record(stored, record), as_record(entry, record), explains)
    return [change._replace(path=change.path.removeprefix(f"{BODY}.")) for change in found]


def _was_masked_by_name(keys: Keys, old: str, new: Any) -> bool:
    """Version 0.1 masked all that stood under a credential's name, even "This field is required."."""
    name = next(key for key in reversed(keys) if isinstance(key, str))
    is_harmless = not isinstance(new, str) or is_masked(new) or is_remark(new, is_item=name != keys[-1])
    return old == MASK and is_harmless and meaning_of(name).rank >= Rank.CREDENTIAL


def _in_words(change: Difference) -> str:
    if change.before is ABSENT:
        return f"{change.path}: added {brief(change.after)}"
    if change.after is ABSENT:
        return f"{change.path}: removed, was {brief(change.before)}"
    if change.kind == "reordered":
        return f'{change.path}: the same items in another order; if that may change, list it under "unordered"'
    if change.before == change.after:
        return f"{change.path}: the server sent {brief(change.before)} itself, and now sends a value that we mask"
    before, after = brief(change.before), brief(change.after)
    if _as_it_looks(before) == _as_it_looks(after):
        before, after = (_NOT_ASCII.sub(lambda run: json.dumps(run[0])[1:-1], text) for text in (before, after))
    return f"{change.path}: {before} -> {after}"


def _as_it_looks(text: str) -> str:
    """Equal for texts that differ only in how an accent is encoded, in a kind of space, or in invisible characters."""
    return "".join(char for char in unicodedata.normalize("NFKC", text) if unicodedata.category(char) != "Cf")
