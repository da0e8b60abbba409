"""Snapshots in a pytest run. Only the reporter writes the files, once."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from pytest_klaus.base.errors import DefinitionError
from pytest_klaus.base.files import shown_path, to_os
from pytest_klaus.base.values import counted, json_equal
from pytest_klaus.engine.engine import Engine
from pytest_klaus.features.snapshots.check import SnapshotCheck, SnapshotUse
from pytest_klaus.features.snapshots.files import Entries, read_entries, snapshot_path, write_entries
from pytest_klaus.history.locks import one_writer
from pytest_klaus.model.outcomes import FlowOutcome
from pytest_klaus.plugin.collect.flow_test import FlowTest
from pytest_klaus.plugin.events import FeatureNews
from pytest_klaus.plugin.feature import Feature, Tell
from pytest_klaus.plugin.live_run import LiveRun

# Marks the key of a snapshot taken through `klaus.run`. It is never pruned: its test may just not be selected.
_OF_A_PYTHON_TEST = ".py::"


class SnapshotsFeature(Feature):
    # When updating: the files whose tests are all selected, with how many those are.
    _whole_files: dict[str, int] | None = None

    def join(self, engine: Engine, tell: Tell) -> None:
        check = SnapshotCheck(engine.folder, updates=self.options.klaus_update_snapshots)
        engine.checks.append(lambda context: check)

    def prepare(self, cases: Sequence[object], selection: Sequence[FlowTest], tell: Tell) -> None:
        if selection and self.options.klaus_update_snapshots and not self.options.klaus_data:
            counts = Counter(test.case.file for test in selection)
            whole = {t.case.file: t.tests_in_file for t in selection if counts[t.case.file] >= t.tests_in_file}
            tell(FeatureNews("snapshots", whole))

    def receive(self, news: Any) -> None:
        self._whole_files = news

    def finish(self, run: LiveRun) -> None:
        by_file: dict[str, list[FlowOutcome]] = {}
        for flow in run.conclude().flows:
            by_file.setdefault(flow.record.file or "", []).append(flow)
        counts, problems = Counter(written=0, updated=0, removed=0), list[str]()
        for file, outcomes in by_file.items():
            counts.update(self._write(file, outcomes, problems))
        if said := ", ".join(f"{counted(count, 'snapshot')} {verb}" for verb, count in counts.items() if count):
            run.notes[f"{said}; review and commit __snapshots__"] = None
        run.problems |= {problem: problem for problem in problems}

    def _write(self, file: str, outcomes: list[FlowOutcome], problems: list[str]) -> dict[str, int]:
        """Returns how many snapshots it wrote, updated and removed."""
        uses = [SnapshotUse(*use) for flow in outcomes for use in flow.notes.get("snapshots", ())]
        folder = self.folder.resolve()
        path = snapshot_path(folder / to_os(file))
        taken = _taken(uses, shown_path(path, folder), problems)
        prunes = _ran_whole(outcomes, (self._whole_files or {}).get(file))
        used = {use.key for use in uses if not use.is_gone}
        gone = {use.key for use in uses} - used
        if not (taken or gone or (prunes and path.exists())):
            return {}
        try:
            # Other processes, such as shards, may be updating other entries.
            with one_writer(path):
                old = read_entries(path)
                gone |= {key for key in old.keys() - used if prunes and _OF_A_PYTHON_TEST not in key}
                kept = {key: entry for key, entry in old.items() if key not in gone}
                changed = {key: entry for key, entry in taken.items() if not json_equal(old.get(key), entry)}
                if changed or len(kept) < len(old):
                    write_entries(path, kept | changed)
        except (DefinitionError, OSError) as error:
            why = error.strerror if isinstance(error, OSError) else error.problems[0].message
            problems.append(f"cannot write the snapshots in {shown_path(path, folder)}: {why}")
            return {}
        updated = len(changed.keys() & old.keys())
        return {"written": len(changed) - updated, "updated": updated, "removed": len(old) - len(kept)}


def _taken(uses: list[SnapshotUse], shown: str, problems: list[str]) -> Entries:
    taken: Entries = {}
    conflicting = set()
    for key, entry, *_ in uses:
        if entry is not None and not json_equal(taken.setdefault(key, entry), entry) and key not in conflicting:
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


plugin = SnapshotsFeature
