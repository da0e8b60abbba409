"""An exchange that another client made is checked, masked and stored with no flow, case or attempt."""

import http.client
import json
import uuid
from contextlib import closing

import pytest

from pytest_klaus.engine.recording import Observation, Recorder
from pytest_klaus.features.drift.check import DriftCheck
from pytest_klaus.features.drift.past_shapes import PastShapes
from pytest_klaus.features.openapi.check import OpenApiCheck
from pytest_klaus.features.openapi.loading import Documents
from pytest_klaus.history.writer import StepWriter
from pytest_klaus.masking.masker import Masker
from pytest_klaus.masking.secrets import Secrets
from pytest_klaus.model.exchange import Exchange, Response
from pytest_klaus.model.identity import FlowId, StepId
from pytest_klaus.model.records import RecordedRequest
from tests.features.openapi.documents import answers, document, giving
from tests.support.project import Folder, Project

TOKEN = "k3JdP0qLx8VbN2mZ7tRw"
SCHEMA = {"type": "object", "required": ["id"]}


class Watched(Folder):
    lines = Project.lines

    def fetch(self):
        headers = {"Authorization": f"Bearer {TOKEN}"}
        with closing(http.client.HTTPConnection(self.api.url.removeprefix("http://"))) as connection:
            connection.request("GET", "/document", headers=headers)
            answer = connection.getresponse()
            received = {name.lower(): value for name, value in answer.getheaders()}
            response = Response(answer.status, received, content=answer.read(), method="GET")
        response.url = f"{self.api.url}/document"
        return Exchange("http", RecordedRequest("GET", response.url, headers=headers), response)

    def run(self, body):
        self.api.documents["/document"] = lambda _: body
        run_id, root, masker = str(uuid.uuid4()), self.folder / ".klaus", Masker(Secrets())
        documents = Documents([], self.folder, masker.secrets, lambda news: None)
        loaded = [documents.read(self.folder / "api.yaml", self.folder)]
        checks = [
            OpenApiCheck(lambda stop: loaded, documents.refuse, masker, [], is_strict=True),
            DriftCheck(PastShapes(root, run_id), fails=True),
        ]
        recorder = Recorder(run_id, masker, checks)
        step = Observation(StepId(FlowId("test_read", "test_api.py"), "GET /document"), self.fetch())
        recorder.check(step)
        with closing(StepWriter(root)) as writer:
            writer.write(recorder.record(step).stored)
        line = self.lines()[-1]
        return line, [(result["kind"], result["message"]) for result in line["assertions"] if not result["ok"]]


@pytest.fixture
def watched(tmp_path, api):
    folder = Watched(tmp_path, api)
    folder.yaml("api.yaml", document({"/document": answers({"200": giving(SCHEMA)})}))
    return folder


def test_it_is_masked_and_stored(watched):
    line, failures = watched.run({"id": 1, "echo": f"you sent {TOKEN}"})
    assert (line["status"], line["operation"], failures) == ("passed", "GET /document", [])
    assert line["response"]["body"] == {"id": 1, "echo": "you sent ***"}
    assert TOKEN not in json.dumps(line)


def test_openapi_checks_it(watched):
    line, [(kind, message)] = watched.run({})
    assert (line["status"], kind) == ("failed", "openapi") and "'id' is a required property" in message


def test_drift_checks_it(watched):
    watched.run({"id": 1, "total": 5})
    line, [(kind, message)] = watched.run({"id": 1, "total": "5"})
    assert (line["status"], kind) == ("failed", "drift") and "response.body.total: number to string" in message
