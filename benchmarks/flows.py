"""Running flows: against the same checks in Python, with a slow server, at ten times the size, and not at all."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from benchmarks.measuring import Command, Figure, Stopwatch, difference, instruction_ratio, ratio
from benchmarks.server import running_server

FLOWS = 200
READS = 9
JOBS = 32
TAGGED_FLOWS = 5000
CI_VARIABLES = {f"CI_SETTING_{number}": "some value" for number in range(60)}

_NO_BYTECODE = {"PYTHONDONTWRITEBYTECODE": "1"}
_PYTEST = ["-m", "pytest", "-q"]
# Naming any plugin makes pytest search the installed packages, as it does in every ordinary run.
WITH_EMPTY_PLUGIN = [*_PYTEST, "-p", "empty"]

_LOGIN_STEP = """\
name: flow %(flow)d
steps:
  - name: login
    request:
      method: POST
      url: "{{baseUrl}}/login"
      body: {user: user%(flow)d, password: "{{env.SHOP_PASSWORD}}"}
    assert: {status: 200}
    capture: {token: $.token}
"""
_READ_STEP = """\
  - name: read %(item)d
    request:
      method: GET
      url: "{{baseUrl}}/items/%(item)d"
      headers: {Authorization: "Bearer {{token}}"}
    assert:
      status: 200
      body:
        - {path: $.id, equals: %(item)d}
        - {path: $.name, contains: item}
"""
_LOOP = """\
name: loop
steps:
  - name: read
    forEach: %(items)s
    request:
      method: GET
      url: "{{baseUrl}}/items/{{item}}"
      headers: {Authorization: "Bearer {{env.SHOP_PASSWORD}}"}
    assert: {status: 200}
"""
_TAGGED = """\
name: flow %(flow)d
tags: [tag%(tag)d]
steps:
  - {name: read, request: {method: GET, url: "http://127.0.0.1/"}}
"""
_MODULE = """\
import os

import requests

session = requests.Session()
"""
LOGIN_CODE = """

def test_flow_%(flow)d():
    response = session.post(URL + "/login", json={"user": "user%(flow)d", "password": os.environ["SHOP_PASSWORD"]})
    assert response.status_code == 200
    token = response.json()["token"]
"""
READ_CODE = """\
    response = session.get(URL + "/items/%(item)d", headers={"Authorization": f"Bearer {token}"})
    assert response.status_code == 200
    body = response.json()
    assert body["id"] == %(item)d
    assert "item" in body["name"]
"""
_THREADS = """\
import os
import sys
from concurrent.futures import ThreadPoolExecutor

import requests

URL, FLOWS, READS, JOBS = sys.argv[1], *map(int, sys.argv[2:])


def flow(number):
    with requests.Session() as session:
        login = session.post(URL + "/login", json={"user": f"user{number}", "password": os.environ["SHOP_PASSWORD"]})
        headers = {"Authorization": f"Bearer {login.json()['token']}"}
        reads = [session.get(f"{URL}/items/{number * READS + step}", headers=headers) for step in range(READS)]
    return sum(response.status_code == 200 for response in (login, *reads))


with ThreadPoolExecutor(JOBS) as pool:
    print(sum(pool.map(flow, range(FLOWS))), "answered")
"""


def filled(login: str, read: str, flow: int) -> str:
    return login % {"flow": flow} + "".join(read % {"item": flow * READS + step} for step in range(READS))


def write_project(folder: Path, files: dict[str, str]) -> Path:
    folder.mkdir()
    for name, text in (files | {"pytest.ini": "[pytest]\n", "empty.py": ""}).items():
        (folder / name).write_text(text, encoding="utf-8")
    return folder


def as_flows(folder: Path, url: str, count: int, *options: str) -> Command:
    files = {f"{flow:04}.yaml": filled(_LOGIN_STEP, _READ_STEP, flow) for flow in range(count)}
    arguments = [*_PYTEST, "-p", "klaus", f"--klaus-var=baseUrl={url}", *options]
    return Command(
        write_project(folder, files), arguments, f"{count * (READS + 1):,} steps ({count * (READS + 1):,} passed)"
    )


def _as_python(folder: Path, url: str, count: int = FLOWS) -> Command:
    tests = "".join(filled(LOGIN_CODE, READ_CODE, flow) for flow in range(count))
    project = write_project(folder, {"test_api.py": f"{_MODULE}URL = {url!r}\n{tests}"})
    return Command(project, WITH_EMPTY_PLUGIN, f"{count} passed")


def against_handwritten(folder: Path, stopwatch: Stopwatch) -> Iterator[Figure]:
    with running_server() as url:
        bare = as_flows(folder / "a", url, FLOWS), _as_python(folder / "b", url)
        in_ci = [replace(command, variables=CI_VARIABLES) for command in bare]
        # This run caches the bytecode, of the tests and of the packages.
        for command in bare:
            command.cost()
        ours, theirs, ours_in_ci, theirs_in_ci = stopwatch.compare(*bare, *in_ci, times=2)
        fresh = as_flows(folder / "c", url, FLOWS), _as_python(folder / "d", url)
        one = as_flows(folder / "e", url, 1), _as_python(folder / "f", url, 1)
        yield instruction_ratio("one flow, against the same checks in Python", *one, 1.2)
        yield ratio("the same, in time", *stopwatch.compare(*one, times=4), None)
        counted = as_flows(folder / "g", url, FLOWS), _as_python(folder / "h", url)
        yield instruction_ratio(f"{FLOWS} flows, against the same checks in Python", *counted, 1)
        uncached = stopwatch.compare(*(replace(command, variables=_NO_BYTECODE) for command in fresh))
    yield ratio("the same, in time", ours, theirs, None)
    yield ratio(f"the same with {len(CI_VARIABLES)} more OS variables", ours_in_ci, theirs_in_ci, None)
    yield ratio("the same in a fresh checkout, with no bytecode of the tests", *uncached, None)
    yield Figure("their memory", ours.mebibytes, 80, "MiB", f"the Python tests take {theirs.mebibytes:.0f} MiB")


def waiting(folder: Path, stopwatch: Stopwatch) -> Iterator[Figure]:
    turns = -(-FLOWS // JOBS)
    for delay_ms, limit in ((50, 1.2), (150, None)):
        with running_server(delay_ms) as url:
            script = ["-c", _THREADS, url, *map(str, (FLOWS, READS, JOBS))]
            ours, bare = stopwatch.compare(
                as_flows(folder / str(delay_ms), url, FLOWS, f"--klaus-jobs={JOBS}"),
                Command(folder, script, f"{FLOWS * (READS + 1)} answered"),
            )
        seconds = turns * (READS + 1) * delay_ms / 1000
        waits = ours._replace(seconds=seconds, rounds=(seconds,) * len(ours.rounds))
        yield ratio(
            f"{JOBS} jobs and {delay_ms} ms per response, against a bare script with threads", ours, bare, limit
        )
        yield ratio("the same against the waiting alone", ours, waits, None)


def growth(folder: Path, stopwatch: Stopwatch) -> Iterator[Figure]:
    with running_server() as url:
        few, many = stopwatch.compare(as_flows(folder / "a", url, FLOWS), as_flows(folder / "b", url, 10 * FLOWS))
    yield ratio("ten times the flows", many, few, 11)
    with running_server(padding_bytes=100_000) as url:
        large = as_flows(folder / "c", url, FLOWS).cost()
    source = f"{large.mebibytes:.0f} against {few.mebibytes:.0f} MiB"
    yield Figure("memory with 180 MB of response bodies", large.mebibytes / few.mebibytes, None, source=source)


def long_loop(folder: Path, stopwatch: Stopwatch) -> Iterator[Figure]:
    with running_server() as url:

        def looping(iterations: int) -> Command:
            project = write_project(folder / str(iterations), {"loop.yaml": _LOOP % {"items": list(range(iterations))}})
            arguments = [*_PYTEST, "-p", "klaus", f"--klaus-var=baseUrl={url}"]
            return Command(project, arguments, f"{iterations:,} steps ({iterations:,} passed)")

        few, many = stopwatch.compare(looping(1000), looping(10_000))
    yield ratio("a loop of 10,000 iterations, against 1,000", many, few, 11)
    source = f"{many.mebibytes:.0f} against {few.mebibytes:.0f} MiB"
    yield Figure("its memory, likewise", many.mebibytes / few.mebibytes, None, source=source)


def many_tags(folder: Path, stopwatch: Stopwatch) -> Iterator[Figure]:
    def collecting(name: str, tags: int) -> Command:
        files = {f"{flow:04}.yaml": _TAGGED % {"flow": flow, "tag": flow % tags} for flow in range(TAGGED_FLOWS)}
        arguments = [*_PYTEST, "-p", "klaus", "--collect-only", "--strict-markers"]
        return Command(write_project(folder / name, files), arguments, f"{TAGGED_FLOWS} tests collected")

    own, shared = stopwatch.compare(collecting("a", TAGGED_FLOWS), collecting("b", 1))
    yield ratio(f"collecting {TAGGED_FLOWS:,} flows with a tag each, against one tag for all", own, shared, 1.2)


def one_file(folder: Path, stopwatch: Stopwatch) -> Iterator[Figure]:
    texts = [filled(_LOGIN_STEP, _READ_STEP, flow) for flow in range(FLOWS)]
    layouts = {"a": {"all.yaml": "---\n".join(texts)}, "b": {f"{n:04}.yaml": text for n, text in enumerate(texts)}}
    arguments, expected = [*_PYTEST, "-p", "klaus", "--collect-only"], f"{FLOWS} tests collected"
    commands = (Command(write_project(folder / name, files), arguments, expected) for name, files in layouts.items())
    yield instruction_ratio(
        f"loading a file of {FLOWS} flows, against {FLOWS} files", next(commands), next(commands), 1
    )


def without_flows(folder: Path, stopwatch: Stopwatch) -> Iterator[Figure]:
    files = {"test_a.py": "def test_a():\n    assert True\n", "compose.yaml": "services:\n  db:\n    image: postgres\n"}
    project = write_project(folder / "a", files)
    loaded, absent = (Command(project, words, "1 passed") for words in ([*_PYTEST, "-p", "klaus"], WITH_EMPTY_PLUGIN))
    ours, theirs = stopwatch.compare(loaded, absent, times=12)
    yield difference("added to a run without flows", ours, theirs, 15)
