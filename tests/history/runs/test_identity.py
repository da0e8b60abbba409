"""Flows of one name are told apart, and a flow whose file moved is followed."""

import re
from xml.etree import ElementTree

import pytest

from tests.support.project import failing, get
from tests.support.stored import line, store


def login(project, folder, *steps):
    return project.yaml(f"flows/{folder}/login.yaml", {"name": "login", "steps": list(steps)})


def states(result):
    return {step.get("file"): step["state"] for step in result.json["steps"]}


def test_namesakes_stay_apart(project):
    for folder in ("admin", "shop"):
        login(project, folder, get(f'/reply?body="{folder}"', "read", 200))
    project.pytest("flows/admin"), project.pytest("flows/shop")
    assert states(project.klaus("diff").expect(4)) == {
        "flows/admin/login.yaml": "removed",
        "flows/shop/login.yaml": "added",
    }
    assert [(row["file"], row["passed"]) for row in project.klaus("history", "stats").json] == [
        ("flows/admin/login.yaml", 1),
        ("flows/shop/login.yaml", 1),
    ]
    login(project, "admin", get('/reply?body="admin"', "read", 201))
    assert "the response is the same" in project.pytest("--klaus-junit=steps.xml").expect(1).out
    cases = ElementTree.parse(project.folder / "steps.xml").iter("testcase")
    titles = ["login (flows/admin/login.yaml)", "login (flows/shop/login.yaml)"]
    assert [case.get("classname") for case in cases] == titles
    assert re.findall(r"(?m)^login.*yaml\)", project.klaus("history", "stats", "--text").out) == titles


def test_a_new_namesake_has_no_past(project):
    login(project, "shop", get("/echo", "read"))
    project.pytest()
    login(project, "admin", failing("read"))
    assert "since it last passed" not in project.pytest("flows/admin").expect(1).out


def test_a_flow_is_followed_when_its_file_moves(project):
    old = login(project, "old", get("/count", "read", 200))
    project.pytest(), project.pytest()
    old.unlink()
    login(project, "new", get("/count", "read", 201))
    assert "(the response is the same; " in project.pytest().expect(1).out
    assert states(project.klaus("diff")) == {"flows/new/login.yaml": "different"}
    (row,) = project.klaus("history", "stats").json
    assert (row["file"], row["passed"], row["failed"]) == ("flows/new/login.yaml", 2, 1)


@pytest.mark.parametrize(
    "runs, rows",
    [
        ([[None], ["a"]], {"a": 2}),
        ([[None], ["a", "b"]], {None: 1, "a": 1, "b": 1}),
        ([["a"], ["b"], ["c"]], {"c": 3}),
        ([["a", "b"]], {"a": 1, "b": 1}),
        ([["a", "b"], ["a"]], {"a": 2, "b": 1}),
        ([["a", "b"], ["a", "c"]], {"a": 2, "c": 2}),
        ([["a", "b"], ["c"]], {"a": 1, "b": 1, "c": 1}),
        ([["a"], ["b", "c"]], {"a": 1, "b": 1, "c": 1}),
    ],
    ids=str,
)
def test_files_that_are_gone_are_matched_only_where_that_is_unambiguous(project, runs, rows):
    store(project, [line(run, file=file) for run, files in enumerate(runs) for file in files])
    assert {row.get("file"): row["passed"] for row in project.klaus("history", "stats").json} == rows


def test_runs_in_two_environments_can_be_compared(project):
    store(project, [line(1, file="a.yaml", env="staging"), line(2, file="a.yaml", env="live")])
    assert states(project.klaus("diff").expect(0)) == {"a.yaml": "same"}
