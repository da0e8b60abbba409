import uuid
from argparse import Namespace

import pytest

from pytest_klaus.engine.engine import Engine, EngineOptions
from pytest_klaus.engine.interrupts import Stops
from pytest_klaus.features.drift.plugin import DriftFeature
from pytest_klaus.history.writer import StepWriter
from pytest_klaus.plugin.collect.flow_test import FlowTest
from pytest_klaus.plugin.run.outcome_builder import OutcomeBuilder
from tests.support.engine import Flows
from tests.support.project import Project, get


class Drifting(Flows):
    """Each `run` is in this process, and has the history of those before it."""

    lines = Project.lines

    def run(self, mode="warn", *, base=None, fixtures=None, variables=None):
        """The drift, as "STEP: PLACE: CHANGE"."""
        run_id, root, base = str(uuid.uuid4()), self.folder / ".klaus", base or self.api.url
        given = {"base": base, "ws": base.replace("http", "ws")} | (variables or {})
        writer = StepWriter(root)
        engine = Engine(run_id, self.folder, given, lambda case, record: writer.write(record), EngineOptions())
        DriftFeature(Namespace(klaus_drift=mode), self.folder).join(engine, print)
        cases = self.cases()
        for case in cases:
            engine.admit(case)
        engine.learn_secrets()
        try:
            executions = [engine.execute(case, [fixtures or {}], Stops()).own for case in cases]
        finally:
            engine.close()
            writer.close()
        builder = OutcomeBuilder(run_id, self.folder, engine.secrets, keeps_records=False)
        self.executions = [builder.outcome(execution, FlowTest(execution.case, [])).record for execution in executions]
        self.outcomes = {execution.status for execution in self.executions}
        assert self.outcomes == {"passed"} or mode == "fail", self.errors()
        drift = (found for execution in self.executions for found in execution.drift)
        return [f"{d.step}: {d.path.removeprefix('response.')}: {d.in_words}" for d in drift]

    def answers(self, *bodies, mode="warn"):
        """The drift of a run for each body, without the step's name."""
        if not (self.folder / "flows").exists():
            self.flow("a", get("/document", "read"))
        found = []
        for body in bodies:
            self.api.documents["/document"] = lambda _, body=body: body
            found.append([line.removeprefix("read: ") for line in self.run(mode)])
        return found


@pytest.fixture
def drifting(tmp_path, api):
    return Drifting(tmp_path, api)
