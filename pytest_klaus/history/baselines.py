"""Compares a failure with the step's last pass. Noise is learnt from the passes before that."""

from datetime import datetime
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

from msgspec.structs import replace

from pytest_klaus.base.garbage import collector_paused
from pytest_klaus.base.values import ABSENT
from pytest_klaus.compare.differences import Difference, differences
from pytest_klaus.compare.grouping import grouped
from pytest_klaus.compare.noise import noisy_paths, with_noise_marked
from pytest_klaus.compare.path_patterns import AssertedPaths
from pytest_klaus.history.entries import Entry
from pytest_klaus.history.timeline import MAX_PARSED_BYTES, MIN_PARSED, LatestExecutions
from pytest_klaus.masking.masked_values import is_masked
from pytest_klaus.masking.masker import Masker
from pytest_klaus.masking.replacing import mask_record, mask_value
from pytest_klaus.masking.secrets import Secrets
from pytest_klaus.model.identity import step_id
from pytest_klaus.model.records import StepRecord


class LastPass(NamedTuple):
    """A step's last passing execution, which may lack its body, and how a later response differs from it."""

    record: StepRecord
    entry: Entry
    # Without noise, and with the same change in many items as one.
    differences: list[Difference]
    noise: list[Difference]

    @property
    def hidden(self) -> int:
        return len(self.noise)


@collector_paused()
def since_last_pass(passes: LatestExecutions, record: StepRecord, masker: Masker | None = None) -> LastPass | None:
    """None if the step has no pass in the part of history that is searched.

    `masker` has today's secrets and settings, which the stored line may be older than.
    """
    passes.moves.see(record.flow, record.file, datetime.fromisoformat(record.started_at).astimezone(), record.run_id)
    entries = passes.of(step_id(record))
    if not entries:
        return None
    parse = Entry.stored_record
    while len(entries) > MIN_PARSED and sum(entry.size for entry in entries) > MAX_PARSED_BYTES:
        del entries[0]
        parse = Entry.rough_record
    stored = replace(entries[-1].record(), assertions=[])
    has_secrets = masker is not None and not record.replayed
    masker = masker or Masker()
    if masker.rules.members or masker.rules.headers:
        stored = masker.record(stored)
    # Masking is slower than comparing, so a JSON body is compared first and only the differences are masked.
    masks_late = all(side.response and isinstance(side.response.body, dict | list) for side in (stored, record))
    last = mask_record(_with_body(stored, ABSENT) if masks_late else stored, masker.secrets)
    compared = _with_body(last, stored.response.body) if masks_late and stored.response else last
    explains = partial(_is_masked_now, masker.secrets) if has_secrets else None
    changes = [found for found in differences(compared, record, explains) if found.path != "status"]
    noisy = noisy_paths(chain(map(parse, entries[:-1]), [stored]), changes)
    # Snapshots are left out: they read every path, so nothing would count as noise. They list their own differences.
    read = AssertedPaths([replace(record, assertions=[a for a in record.assertions if a.kind != "snapshot"])])
    changes = with_noise_marked(changes, noisy, read)
    changes = [
        *grouped(found for found in changes if not found.is_noise),
        *(found for found in changes if found.is_noise),
    ]
    if masks_late:
        masked = zip(changes, mask_value([[d.path, d.before] for d in changes], masker.secrets), strict=True)
        changes = [d._replace(path=path, before=old, keys=(), replacement=()) for d, (path, old) in masked]
    news, noise = ([found for found in changes if found.is_noise is wanted] for wanted in (False, True))
    return LastPass(last, entries[-1], news, noise)


def _is_masked_now(secrets: Secrets, keys: object, old: Any, new: Any) -> bool:
    return is_masked(new) and mask_value(old, secrets) == new


def _with_body(record: StepRecord, body: Any) -> StepRecord:
    return replace(record, response=replace(record.response, body=body)) if record.response else record
