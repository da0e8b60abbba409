"""Drift in a pytest run."""

from collections.abc import Iterable

from pytest_klaus.engine.context import Context
from pytest_klaus.engine.engine import Engine
from pytest_klaus.features.drift.check import DriftCheck, FlowDrift
from pytest_klaus.features.drift.past_shapes import PastShapes
from pytest_klaus.features.drift.text import drift_json, drift_summary, uncompared_notes
from pytest_klaus.history.store import FOLDER
from pytest_klaus.model.records import JsonObject
from pytest_klaus.model.runs import Run
from pytest_klaus.plugin.feature import Feature, Tell
from pytest_klaus.plugin.live_run import LiveRun


class DriftFeature(Feature):
    def join(self, engine: Engine, tell: Tell) -> None:
        past = PastShapes(engine.folder / FOLDER, engine.run_id)

        def check(context: Context) -> DriftCheck | None:
            mode = self.options.klaus_drift or context.case.config.run.drift
            if mode == "off":
                return None
            fails = mode == "fail"
            return DriftCheck(past, fails=fails) if context.watched else FlowDrift(past, context, fails=fails)

        if engine.responder.is_live:
            engine.checks.append(check)

    def finish(self, run: LiveRun) -> None:
        if any(outcome.record.uncompared for outcome in run.outcomes):
            run.notes |= dict.fromkeys(uncompared_notes(run.conclude().run))

    def summary(self, run: Run) -> Iterable[str]:
        return drift_summary(run)

    def as_json(self, run: Run) -> JsonObject:
        return {"drift": drift_json(run.drift)}


plugin = DriftFeature
