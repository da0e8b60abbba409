"""Snapshot checks in a replay. Snapshots are masked too, so only a mask that the snapshot lacks is a problem."""

from pytest_klaus.base.errors import StepError
from pytest_klaus.base.values import compact
from pytest_klaus.engine.attempt import Attempt
from pytest_klaus.features.replay.responses import shortened
from pytest_klaus.features.replay.step_replay import StepReplay
from pytest_klaus.features.snapshots.check import SnapshotCheck
from pytest_klaus.features.snapshots.content import block_of, entry_of, stored_entry
from pytest_klaus.features.snapshots.files import read_entries, snapshot_path
from pytest_klaus.flow.assertions import Snapshot
from pytest_klaus.model.records import MASK, StepRecord
from pytest_klaus.model.size_limits import cut_of


def require_whole(line: StepRecord, written: bool | Snapshot) -> None:
    """Raises StepError if the snapshot includes a body that history shortened."""
    if line.response and "body" in block_of(written).include:
        cuts = [cut_of(line.response, "body"), cut_of(line.response, "text")]
        for cut in filter(None, [*cuts, *(cut_of(event, "data") for event in line.events or ())]):
            raise StepError(f"snapshot: {shortened('the body', cut.size)}")


def drop_if_mask_decides(attempt: Attempt, replay: StepReplay) -> None:
    use, line, checks = attempt.notes.get(SnapshotCheck), replay.line, attempt.step.checks
    passed = next((result for result in attempt.results if result.entry.kind == "snapshot" and result.ok), None)
    if not (passed and use and use.entry is None and line and line.response and checks and checks.snapshot):
        return
    if MASK in compact([line.response, line.events]):
        block, stored = block_of(checks.snapshot), read_entries(snapshot_path(attempt.context.case.flow.path))
        masker = attempt.context.scope.masker
        sides = entry_of(masker.record(line), block), stored_entry(stored[use.key], line, block, masker)
        if compact(sides[0]).count(MASK) > compact(sides[1]).count(MASK):
            attempt.results = [result for result in attempt.results if result is not passed]
            replay.mark_not_checked(passed)
