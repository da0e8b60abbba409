"""Flows against a FastAPI app in the same process, and the same checks written with its TestClient."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks import flows
from benchmarks.measuring import Command, Figure, Stopwatch, ratio

_APP = """\
import secrets

from fastapi import Body, FastAPI, Header

app = FastAPI()


@app.post("/login")
%(def)s login(user: str = Body(), password: str = Body()):
    return {"token": secrets.token_hex(16), "user": user}


@app.get("/items/{number}")
%(def)s read(number: int, authorization: str = Header()):
    return {"id": number, "name": f"item {number}", "tags": ["a", "b"], "text": "x" * 200}
"""
_FLOWS_CONFTEST = """\
import pytest

from main import app


@pytest.fixture(scope="session")
def klaus_app():
    return app
"""
_MODULE = """\
import os

import pytest
from fastapi.testclient import TestClient

from main import app

URL = ""


@pytest.fixture(scope="session")
def session():
    with TestClient(app) as client:
        yield client
"""


def against_test_client(folder: Path, stopwatch: Stopwatch) -> Iterator[Figure]:
    for keyword, limit in (("async def", 0.7), ("def", None)):
        app = _APP % {"def": keyword}
        ours = flows.as_flows(folder / f"a {keyword}", "http://testserver", flows.FLOWS)
        for name, text in (("main.py", app), ("conftest.py", _FLOWS_CONFTEST)):
            (ours.folder / name).write_text(text, encoding="utf-8")
        costs = stopwatch.compare(ours, _with_test_client(folder / f"b {keyword}", app), times=2)
        yield ratio(f"{flows.FLOWS} flows on FastAPI in-process (`{keyword}`), against its TestClient", *costs, limit)


def _with_test_client(folder: Path, app: str) -> Command:
    tests = "".join(flows.filled(flows.LOGIN_CODE, flows.READ_CODE, flow) for flow in range(flows.FLOWS))
    files = {"main.py": app, "test_api.py": _MODULE + tests.replace("():", "(session):")}
    return Command(flows.write_project(folder, files), flows.WITH_EMPTY_PLUGIN, f"{flows.FLOWS} passed")
