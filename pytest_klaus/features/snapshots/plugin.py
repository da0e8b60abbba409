"""Writes the snapshots that a run has taken. Only the controller does, once, so workers and jobs cannot collide."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from pytest_klaus.base.errors import DefinitionError
from pytest_klaus.base.files import shown_path, to_os
from pytest_klaus.base.values import counted, json_equal
from pytest_klaus.features.snapshots.files import Entries, read_entries, snapshot_path, write_entries
from pytest_klaus.model.outcomes import FlowOutcome

# Marks the key of a snapshot taken through `klaus.run`. It is never pruned: its test may just not be selected.
_OF_A_PYTHON_TEST = ".py::"


class Written(NamedTuple):
    notes: list[str]
    problems: list[str]


def write_snapshots(flows: list[FlowOutcome], folder: Path, whole_files: Mapping[str, int]) -> Written:
    """`whole_files` counts the tests of each flow file that was selected in full. It is empty unless updating."""
    by_file: dict[str, list[FlowOutcome]] = {}
    for flow in flows:
        by_file.setdefault(flow.record.file or "", []).append(flow)
    counts, problems = dict.fromkeys(("written", "updated", "removed"), 0), list[str]()
    for file, outcomes in by_file.items():
        path = snapshot_path(folder / to_os(file))
        taken = _taken(outcomes, shown_path(path, folder), problems)
        prunes = _ran_whole(outcomes, whole_files.get(file))
        if not (taken or prunes):
            continue
        try:
            old = read_entries(path)
            used = {step.snapshot.key for flow in outcomes for step in flow.steps if step.snapshot}
            kept = {key: entry for key, entry in old.items() if not prunes or key in used or _OF_A_PYTHON_TEST in key}
            changed = {key: entry for key, entry in taken.items() if not json_equal(old.get(key), entry)}
            if changed or len(kept) < len(old):
                write_entries(path, kept | changed)
        except (DefinitionError, OSError) as error:
            why = error.strerror if isinstance(error, OSError) else error.problems[0].message
            problems.append(f"cannot write the snapshots in {shown_path(path, folder)}: {why}")
            continue
        counts["written"] += len(changed.keys() - old.keys())
        counts["updated"] += len(changed.keys() & old.keys())
        counts["removed"] += len(old) - len(kept)
    said = ", ".join(f"{counted(count, 'snapshot')} {verb}" for verb, count in counts.items() if count)
    return Written([f"{said}; review and commit __snapshots__"] if said else [], problems)


def _taken(outcomes: list[FlowOutcome], shown: str, problems: list[str]) -> Entries:
    taken: Entries = {}
    conflicting = set()
    # In a replay, a step that is skipped for a check that could not be made still has its response.
    for step in (step for flow in outcomes for step in flow.steps if not step.went_wrong):
        if step.snapshot and (entry := step.snapshot.entry) is not None:
            key = step.snapshot.key
            if not json_equal(taken.setdefault(key, entry), entry) and key not in conflicting:
                conflicting.add(key)
                problems.append(
                    f'the snapshot "{key}" of {shown} had two different values in this run, so it was not written;'
                    ' list what varies under "ignore"'
                )
    return {key: entry for key, entry in taken.items() if key not in conflicting}


def _ran_whole(outcomes: list[FlowOutcome], tests: int | None) -> bool:
    has_all = tests is not None and len({flow.record.key for flow in outcomes if not flow.record.needed}) >= tests
    statuses = {flow.record.status for flow in outcomes} | {step.status for flow in outcomes for step in flow.steps}
    return has_all and statuses == {"passed"}
