"""Each flow in cases/ must pass, or give the output that lies beside it."""

import shutil
from pathlib import Path

import pytest

from tests.support.wording import assert_as_stored

CASES = Path(__file__).parent / "cases"


def cases(kind):
    return pytest.mark.parametrize("case", sorted((CASES / kind).glob("[!_]*.yaml")), ids=lambda path: path.stem)


def run(project, case):
    shutil.copytree(case.parent, project.folder / "flows")
    return project.klaus("run", f"flows/{case.name}", "--text", env={"CASE_SECRET": "hunter2-secret"})


@cases("passing")
def test_passing(project, case):
    run(project, case).expect(0)
    checked = [line for line in project.lines() if line["assertions"]]
    assert checked and all(line["status"] == "passed" for line in checked)


@cases("failing")
def test_failing(project, case):
    result = run(project, case)
    assert_as_stored(f"{result.text}exit code {result.code}\n", case.with_suffix(".out"))
    assert result.code in (3, 4)


@cases("invalid")
def test_invalid(project, case):
    assert_as_stored(run(project, case).expect(2).err, case.with_suffix(".out"))
    assert project.api.requests == []
    assert (project.lines(), project.lines("runs")[-1]["status"]) == ([], "error")
