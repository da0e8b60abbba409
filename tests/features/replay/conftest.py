import os
import shutil
from unittest.mock import patch

import pytest

from pytest_klaus.engine.engine import EngineOptions
from pytest_klaus.engine.interrupts import Stops
from pytest_klaus.features.replay.recordings import ReplaySource
from pytest_klaus.features.replay.responder import RunReplay
from tests.support.engine import Flows


class Tape(Flows):
    """Runs flows in this process, and replays them there."""

    def record(self, **options):
        self.stored = []
        statuses = self.run(**options)
        shutil.rmtree(self.folder / "tape", ignore_errors=True)
        self.write("tape/history/lines.jsonl", "".join(f"{line}\n" for line in self.stored).encode())
        return statuses

    def replay(self, *, variables=None, fixtures=None, env=None, os_variables=None):
        """The status of each step. The origins are others than when it was recorded."""
        self.stored, asked = [], len(self.api.requests)
        given = {"base": "http://127.0.0.1:1", "ws": "ws://127.0.0.1:1"} | (variables or {})
        options = EngineOptions(responder=RunReplay(ReplaySource("tape", self.folder)))
        engine = self.engine("replay", self.folder, given, self._keep, options)
        with patch.dict(os.environ, os_variables or {}), patch("socket.socket.connect", side_effect=AssertionError):
            cases = self.cases(env)
            for case in cases:
                engine.admit(case)
            engine.learn_secrets()
            for case in cases:
                engine.execute(case, [fixtures or {}], Stops())
        engine.close()
        assert len(self.api.requests) == asked
        return self.statuses()

    def verdicts(self):
        """Each line's identity, status and results."""
        return [
            (line["step"], line.get("loop"), line["status"], [(a["kind"], a["ok"]) for a in line["assertions"]])
            for line in self.all_lines()
        ]

    def replays_alike(self, **options):
        statuses = self.record(**options)
        live = self.verdicts()
        self.replay()
        assert self.verdicts() == live, self.errors()
        return statuses


@pytest.fixture
def tape(tmp_path, api):
    return Tape(tmp_path, api)
