"""Drift in a pytest run."""

import os
from argparse import Namespace
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec import convert, to_builtins

from pytest_klaus.base.errors import DefinitionError
from pytest_klaus.base.files import shown_path
from pytest_klaus.engine.context import Context
from pytest_klaus.engine.engine import Engine
from pytest_klaus.features.drift import text
from pytest_klaus.features.drift.baseline import baseline_path
from pytest_klaus.features.drift.check import DriftCheck, FlowDrift
from pytest_klaus.features.drift.past_shapes import PastShapes
from pytest_klaus.features.drift.stable_values import StableValues
from pytest_klaus.flow.cases import Case
from pytest_klaus.flow.config import Config
from pytest_klaus.history.store import FOLDER
from pytest_klaus.model.identity import flow_id, step_fields
from pytest_klaus.model.records import JsonObject, StepRecord
from pytest_klaus.model.run_records import RunProblem, ValueChange
from pytest_klaus.model.runs import Run
from pytest_klaus.plugin.events import FeatureNews
from pytest_klaus.plugin.feature import Feature, Tell
from pytest_klaus.plugin.live_run import LiveRun
from pytest_klaus.render.problems import problem_line

if TYPE_CHECKING:
    from pytest_klaus.features.drift.baseline.checking import Baseline

_MAX_CHANGES = 200


class _Baselines:
    """Those of one process. Each is read once, and a bad one is reported once."""

    def __init__(self, engine: Engine, tell: Tell) -> None:
        self._engine = engine
        self._tell = tell
        self._by_config: dict[Path | None, Baseline | DefinitionError | None] = {}

    def of(self, config: Config) -> "Baseline | DefinitionError | None":
        if config.path not in self._by_config:
            self._by_config[config.path] = self._read(config)
        return self._by_config[config.path]

    def _read(self, config: Config) -> "Baseline | DefinitionError | None":
        path, folder = baseline_path(config, self._engine.rootdir), self._engine.folder
        if not (config.baseline.file or os.path.lexists(path)):
            return None
        from pytest_klaus.features.drift.baseline.checking import Baseline
        from pytest_klaus.features.drift.baseline.file import read_baseline

        try:
            if config.baseline.file and not os.path.lexists(path):
                message = f'the baseline "{config.baseline.file}" does not exist'
                raise DefinitionError.at(config.baseline.place("file"), message, "klaus accept writes it")
            return Baseline(read_baseline(path), config.baseline)
        except DefinitionError as error:
            problems = [
                RunProblem(shown_path(p.place.file, folder), None, problem_line(p, folder)) for p in error.problems
            ]
            self._tell(FeatureNews("drift", problems))
            return error


class DriftFeature(Feature):
    def __init__(self, options: Namespace, folder: Path) -> None:
        super().__init__(options, folder)
        self._baselines: _Baselines | None = None
        # The reporter's side.
        self._problems: list[RunProblem] = []
        self._stable: StableValues | None = None
        self._changes: dict[object, list[ValueChange]] = {}
        self._has_baseline = False
        self._unlisted: list[str] = []

    def join(self, engine: Engine, tell: Tell) -> None:
        if not engine.responder.is_live:
            return
        past, baselines = PastShapes(engine.folder / FOLDER, engine.run_id), _Baselines(engine, tell)
        self._baselines = baselines

        def check(context: Context) -> DriftCheck | None:
            mode = self._mode(context.case)
            if mode == "off" or isinstance(baseline := baselines.of(context.case.config), DefinitionError):
                return None
            fails = mode == "fail" or (mode is None and baseline is not None)
            if context.watched:
                return DriftCheck(past, baseline, fails=fails)
            return FlowDrift(past, baseline, context, fails=fails)

        engine.checks.append(check)

    def _mode(self, case: Case) -> str | None:
        mode: str | None = self.options.klaus_drift or case.config.run.drift
        return mode

    def prepare(self, cases: Sequence[Case], selection: Sequence[object], tell: Tell) -> None:
        for case in cases:
            for member in case.with_needs() if self._baselines and self._mode(case) != "off" else ():
                assert self._baselines is not None
                self._baselines.of(member.config)

    def receive(self, news: Any) -> None:
        self._problems += (p for p in convert(to_builtins(news), list[RunProblem]) if p not in self._problems)

    def step_ended(self, record: StepRecord, run: LiveRun) -> None:
        if run.selection and not record.replayed:
            self._stable = self._stable or StableValues(self.folder / FOLDER, run.run_id, run.selection)
            # A later try replaces an earlier one.
            if (changes := self._stable.changes(record)) or self._changes:
                self._changes[step_fields(record)] = changes

    def finish(self, run: LiveRun) -> None:
        run.file_problems += self._problems
        notes = [outcome.notes["drift"] for outcome in run.outcomes if "drift" in outcome.notes]
        self._has_baseline = bool(notes)
        self._unlisted = sorted({name for _, names in notes for name in names})
        if self._unlisted and not any(checked for checked, _ in notes):
            run.problems["baseline"] = "no response had an entry in the baseline, so nothing was checked"
        if any(outcome.record.uncompared for outcome in run.outcomes):
            if self._has_no_past(run.run_id):
                run.problems["drift"] = text.NOTHING_TO_COMPARE
            else:
                run.notes |= dict.fromkeys(text.uncompared_notes(run.conclude().run))
        # What drift has told is not told again.
        told = {
            (flow_id(outcome.record), drift.step, drift.path)
            for outcome in run.outcomes
            for drift in outcome.record.drift
        }
        changes = (change for found in self._changes.values() for change in found)
        run.end.changes = [c for c in changes if (flow_id(c), c.step, c.path) not in told][:_MAX_CHANGES]

    def _has_no_past(self, run_id: str) -> bool:
        from pytest_klaus.history.reader import Reader
        from pytest_klaus.history.runs import newest_runs

        try:
            reader = Reader(self.folder / FOLDER)
            return all(run.run_id == run_id for run in newest_runs(reader)) and not reader.damage()
        except OSError:
            return False

    def summary(self, run: Run) -> Iterable[str]:
        drift = text.drift_summary(run, self._unlisted, has_baseline=self._has_baseline)
        return [*text.changes_summary(run), *drift]

    def as_json(self, run: Run) -> JsonObject:
        return {"drift": text.drift_json(run.drift), "changes": text.changes_json(run.changes)}


plugin = DriftFeature
