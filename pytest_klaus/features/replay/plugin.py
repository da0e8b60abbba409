"""--klaus-replay and --klaus-record in a pytest run."""

import os
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

from pytest_klaus.base.errors import UsageError
from pytest_klaus.base.files import from_os
from pytest_klaus.base.values import counted
from pytest_klaus.features.replay.record_folder import FolderWriter
from pytest_klaus.features.replay.recordings import ReplaySource
from pytest_klaus.history.store import FOLDER
from pytest_klaus.model.identity import StepId, distinct_titles, step_id
from pytest_klaus.model.records import JsonObject, StepRecord
from pytest_klaus.model.runs import Run
from pytest_klaus.plugin.events import Remark
from pytest_klaus.plugin.feature import Feature, Tell
from pytest_klaus.plugin.live_run import LiveRun
from pytest_klaus.render.text import clipped, printable

if TYPE_CHECKING:
    from rich.text import Text

    from pytest_klaus.engine.responder import RunResponder

_LISTED = 10


def plugin(options: Namespace, folder: Path) -> Feature:
    return (_Replaying if options.klaus_record is None else _Recording)(options, folder)


class _Replaying(Feature):
    def __init__(self, options: Namespace, folder: Path) -> None:
        super().__init__(options, folder)
        try:
            self._source = ReplaySource(options.klaus_replay, folder)
        except UsageError as error:
            raise pytest.UsageError(printable(f"cannot replay: {error}")) from None
        self._not_checked: dict[StepId, list[str]] = {}
        options.klaus_no_history = True

    def responder(self, tell: Tell) -> "RunResponder":
        from pytest_klaus.features.replay.responder import RunReplay

        if self._source.damage:
            tell(Remark(self._source.damage, is_warning=True))
        return RunReplay(self._source)

    def step_ended(self, record: StepRecord, run: LiveRun) -> None:
        if record.not_checked:
            self._not_checked[step_id(record)] = record.not_checked

    @property
    def _count(self) -> int:
        return sum(map(len, self._not_checked.values()))

    def finish(self, run: LiveRun) -> None:
        unmade = f", and {counted(self._count, 'check')} could not be made" if self._count else ""
        run.banners["replay"] = f"this was a replay of {printable(self._source.title)}: nothing was sent{unmade}"

    def as_json(self, run: Run) -> JsonObject:
        return {"replay": {"source": self._source.title, "notChecked": self._count}}

    def details(self) -> Iterator["Text"]:
        from rich.text import Text

        if self._not_checked:
            yield Text("\nnot checked in this replay, because a value that they need is masked or cut", "yellow")
        titles = distinct_titles(step.flow for step in self._not_checked)
        for step, names in self._not_checked.items():
            yield Text(f"  {clipped(titles[step.flow], 160)} > {clipped(step.title, 80)}")
            yield from (Text(f"    {clipped(name, 400)}") for name in names[:_LISTED])
            if more := len(names[_LISTED:]):
                yield Text(f"    ... {more:,} more; --json lists them all", "dim")


class _Recording(Feature):
    wants_credentials = True

    def __init__(self, options: Namespace, folder: Path) -> None:
        super().__init__(options, folder)
        target = Path(os.path.normpath(folder / options.klaus_record))
        if options.klaus_replay is not None:
            raise pytest.UsageError("--klaus-record and --klaus-replay cannot be used together")
        if options.klaus_until is not None:
            raise pytest.UsageError("--klaus-record needs whole flows, so it cannot be used with --klaus-until")
        if target.name == FOLDER or os.path.exists(target / FOLDER):
            raise pytest.UsageError("--klaus-record needs a folder apart from history, such as recordings")
        if target == folder or (os.path.exists(target) and not os.path.isdir(target)):
            message = f'--klaus-record needs a folder of its own, not "{options.klaus_record}"'
            raise pytest.UsageError(printable(message))
        self._writer = FolderWriter(target)

    def step_ended(self, record: StepRecord, run: LiveRun) -> None:
        self._writer.steps.add(record)

    def finish(self, run: LiveRun) -> None:
        folder = from_os(self.options.klaus_record)
        try:
            if run.has_flows:
                count, kept = self._writer.write(run.conclude().run, run.credentials)
                run.notes[f"{counted(count, 'flow')} recorded in {folder}"] = None
                if titles := [clipped(title, 80) for title in distinct_titles(kept).values()]:
                    names = ", ".join(titles[:_LISTED]) + (", ..." if titles[_LISTED:] else "")
                    said = f"{counted(len(kept), 'flow')} did worse than when recorded, so the old recording is kept"
                    run.notes[f"{said}: {names}; to replace one anyway, delete its file"] = None
        except OSError as error:
            run.problems["record"] = f"cannot write the recording in {folder}: {error.strerror}"
