"""Flows against a FastAPI app in the same process, and the same checks written with its TestClient."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from benchmarks import flows
from benchmarks.measuring import Command, Figure, Stopwatch, instruction_ratio, ratio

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


def watching(folder: Path, stopwatch: Stopwatch) -> Iterator[Figure]:
    app = _APP % {"def": "async def"}

    def watched(name: str, app: str, count: int) -> Command:
        requests = f"{count:,} tests watched, {count * (flows.READS + 1):,} requests; status passed"
        command = _with_test_client(folder / name, app, count)
        return replace(command, arguments=["-m", "pytest", "-q", "-p", "klaus", "--klaus-watch"], expected=requests)

    ours, plain = watched("a", app, flows.FLOWS), _with_test_client(folder / "b", app)
    name = f"{flows.FLOWS * (flows.READS + 1):,} TestClient requests with `--klaus-watch`, against none"
    yield instruction_ratio(name, ours, plain, 1.25)
    yield ratio("the same in time", *stopwatch.compare(ours, plain), None)
    many = watched("c", app, 10 * flows.FLOWS)
    many.cost()
    yield ratio("ten times the watched tests", *stopwatch.compare(many, ours), 11)
    # The unwatched tests hold some bodies too, until Python's collector runs.
    padded = app.replace('"x" * 200', '"x" * 100_000')
    commands = ours, plain, watched("d", padded, flows.FLOWS), _with_test_client(folder / "e", padded)
    small, small_plain, large, large_plain = (command.cost().mebibytes for command in commands)
    source = f"{small - small_plain:.0f} MiB with small ones"
    yield Figure("memory that watching adds, with 180 MB of response bodies", large - large_plain, None, "MiB", source)


def _with_test_client(folder: Path, app: str, count: int = flows.FLOWS) -> Command:
    tests = "".join(flows.filled(flows.LOGIN_CODE, flows.READ_CODE, flow) for flow in range(count))
    files = {"main.py": app, "test_api.py": _MODULE + tests.replace("():", "(session):")}
    return Command(flows.write_project(folder, files), flows.WITH_EMPTY_PLUGIN, f"{count} passed")
