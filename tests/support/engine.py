"""A project whose flows run in this process, without pytest: for tests of the language and the engine."""

import os
from argparse import Namespace
from pathlib import Path
from unittest.mock import patch

from pytest_klaus.base.errors import DefinitionError
from pytest_klaus.base.values import dump_json, parse_json
from pytest_klaus.engine.engine import Engine, EngineOptions
from pytest_klaus.engine.interrupts import Stops
from pytest_klaus.features.snapshots.plugin import SnapshotsFeature
from pytest_klaus.flow.cases import Catalog, Choices
from pytest_klaus.render.problems import problems_text
from tests.support.project import Folder


class Flows(Folder):
    """`run` has the flows of flows/ talk to real servers, and keeps their lines as history would store them."""

    def __init__(self, folder, api):
        super().__init__(folder, api)
        self.stored = []

    def engine(self, *arguments):
        engine = Engine(*arguments)
        SnapshotsFeature(Namespace(klaus_update_snapshots=False), self.folder).join(engine, print)
        return engine

    def cases(self, env=None):
        catalog = Catalog(self.folder, self.folder, Choices(env))
        return [case for path in sorted(Path(self.folder, "flows").rglob("*.yaml")) for case in catalog.cases(path)]

    def problems(self):
        """What loading the flows reports. Empty if they are valid."""
        try:
            self.cases()
        except DefinitionError as error:
            return problems_text(error.problems, self.folder)
        return ""

    def run(self, *, variables=None, fixtures=None, env=None, os_variables=None, allow_protected=False):
        """The status of each flow, by name. `variables` are as from --var, and `fixtures` as from klaus_vars."""
        given = {"base": self.api.url, "ws": self.api.ws_url} | (variables or {})
        engine = self.engine("run", self.folder, given, self._keep, EngineOptions(allow_protected=allow_protected))
        with patch.dict(os.environ, os_variables or {}):
            cases = self.cases(env)
            for case in cases:
                engine.admit(case)
            engine.learn_secrets()
            try:
                return {case.flow.name: engine.execute(case, [fixtures or {}], Stops()).own.status for case in cases}
            finally:
                engine.close()

    def _keep(self, case, record):
        self.stored.append(dump_json(record).decode())

    def all_lines(self):
        """History and error log together, in the order in which they were written."""
        return [parse_json(line) for line in self.stored]

    def lines(self, folder="history"):
        return [line for line in self.all_lines() if (line["status"] == "error") == (folder == "errors")]
