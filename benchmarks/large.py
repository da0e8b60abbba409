"""One step with a response of many megabytes."""

import shutil
from collections.abc import Iterator
from pathlib import Path

from benchmarks.flows import write_project
from benchmarks.measuring import Command, Cost, Figure, Stopwatch, medians, ratio
from benchmarks.server import running_server

_FLOW = """\
name: catalogue
steps:
  - name: read
    request:
      method: GET
      url: %(url)s/catalogue/%(megabytes)d
      headers: {Authorization: "Bearer {{env.SHOP_PASSWORD}}"}
    assert:
      status: "{{status}}"
      bodyText: {contains: second flush}
      body:
        - {path: $.items, type: array, includes: {id: 7}}
"""
_PASSING_RUNS = 10


def responses(folder: Path, stopwatch: Stopwatch) -> Iterator[Figure]:
    with running_server() as url:

        def project(name: str, megabytes: int) -> Path:
            return write_project(folder / name, {"catalogue.yaml": _FLOW % {"url": url, "megabytes": megabytes}})

        huge = project("a", 50)
        memory = _running(huge, 200, "1 passed").cost().mebibytes
        (stored,) = (huge / ".klaus" / "history").iterdir()
        yield Figure("memory for a JSON response of 50 MB, with three assertions", memory, 500, "MiB")
        yield Figure("its line in history, against the response", stored.stat().st_size / 50e6, 1.05)

        seasoned, fresh = project("b", 5), project("c", 5)
        for _ in range(_PASSING_RUNS):
            _running(seasoned, 200, "1 passed").cost()
        rounds = [
            (_failing(seasoned, "since it last passed"), _failing(fresh, "1 failed")) for _ in range(stopwatch.rounds)
        ]
    ours, other = medians(rounds)
    yield ratio(f"a failing step of 5 MB after {_PASSING_RUNS} passing runs, against none", ours, other, 2)


def _running(project: Path, status: int, expected: str) -> Command:
    arguments = ["-m", "pytest", "-q", "-p", "klaus", f"--klaus-var=status={status}"]
    return Command(project, arguments, expected, exit_code=0 if status == 200 else 1)


def _failing(project: Path, expected: str) -> Cost:
    """In a copy, so that each round meets the same history."""
    copy = Path(shutil.copytree(project, project.with_name("copy")))
    cost = _running(copy, 201, expected).cost()
    shutil.rmtree(copy)
    return cost
