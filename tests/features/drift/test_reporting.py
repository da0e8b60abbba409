"""Drift in real runs: the summary, the JSON, the run log and the three modes."""

import pytest

from tests.support.project import get

COMMENTS = "comments > list  response.body[*].authorId: number to string"


def answer(project, author, **issue):
    project.api.documents["/document/comments"] = lambda number: [{"id": number, "authorId": author}]
    project.api.documents["/document/issues"] = lambda number: {"items": [{"id": number} | issue]}


@pytest.fixture
def changed(project):
    project.flow("comments", get("/document/comments", "list"))
    project.flow("issues", get("/document/issues", "page 1"))
    answer(project, 7, due="2026-03-01")
    assert "shape" not in project.pytest().expect(0).out
    answer(project, "7")
    return project


@pytest.mark.parametrize("options", [[], ["--klaus-jobs=2"], ["-p", "xdist", "-n2"]], ids=" ".join)
def test_the_summary_warns_once(changed, options):
    expected = (
        f"klaus: 2 passing steps changed shape\n  {COMMENTS}\n  issues > page 1  response.body.items[*].due: removed\n"
    )
    assert expected in changed.pytest(*options).expect(0).out
    assert "shape" not in changed.pytest(*options).expect(0).out


def test_the_json_and_the_run_log_keep_it(changed):
    drift = changed.run().expect(0).json["drift"]
    assert drift == [
        {"flow": "comments", "step": "list", "path": "response.body[*].authorId", "kind": "type"}
        | {"before": "number", "after": "string", "file": "flows/comments.yaml"},
        {"flow": "issues", "step": "page 1", "path": "response.body.items[*].due", "kind": "removed"}
        | {"before": "string", "after": None, "file": "flows/issues.yaml"},
    ]
    assert [run.get("drift") for run in changed.klaus("history", "runs").json] == [drift, None]
    assert "2 steps" in changed.klaus("history", "runs", "--text").out.splitlines()[1]
    shown = changed.klaus("history", "show", "--text").out
    assert COMMENTS in shown and "/document/issues\n          drift: response.body.items[*].due: removed" in shown


def test_fail_stays_red_until_a_run_with_warn_accepts_it(changed):
    changed.config(run={"drift": "fail"})
    out = changed.pytest().expect(1).out
    assert "flows/comments.yaml:3: drift: response.body[*].authorId: number to string; if that is right, one run" in out
    assert "klaus: 2 steps changed shape" in out
    result = changed.run().expect(4).json
    assert [found["kind"] for found in result["flows"][0]["steps"][0]["assertions"]] == ["drift"]
    assert len(result["drift"]) == 2
    assert COMMENTS in changed.run("--drift", "warn", "--text").expect(0).out
    assert "drift" not in changed.run("--text").expect(0).out.replace(str(changed.folder), "")


def test_fail_says_when_it_has_nothing_to_compare_with(project):
    project.flow("a", get("/echo"))
    assert "no baseline and no earlier run" in project.pytest("--klaus-drift=fail").expect(1).out
    project.flow("b", get("/echo"))
    assert "klaus: drift was not checked for 1 step:" in project.pytest("--klaus-drift=fail").expect(0).out


def test_off_compares_and_records_nothing(changed):
    assert changed.run("--drift", "off").expect(0).json["drift"] == []
    assert "shapeHash" not in changed.lines()[-1]


def test_a_run_without_history_compares_but_accepts_nothing(changed):
    assert [len(changed.run("--no-history").expect(0).json["drift"]) for _ in range(2)] == [2, 2]
    assert len(changed.lines()) == 2


def test_a_second_try_is_compared_with_what_the_first_was(changed):
    for _ in range(2):
        assert COMMENTS in changed.pytest("--klaus-run-id=job 7").expect(0).out
    assert len(changed.klaus("history", "runs").json[0]["drift"]) == 2


def test_one_change_in_many_rows_is_one_line_and_names_are_masked_and_inert(project):
    project.flow("a", get("/document?{{env.KEY}}", "read"), data=[{"n": 1}, {"n": 2}])
    project.api.documents["/document"] = lambda _: {"a": 1, "b\x1b[m hush-hush": 1}
    project.pytest(env={"KEY": "none"}).expect(0)
    project.api.documents["/document"] = lambda _: {"a": 1}
    out = project.pytest(env={"KEY": "hush-hush"}).expect(0).out
    assert 'a > read  response.body["b\\u001b[m ***"]: removed (2 rows)' in out
    assert "hush" not in out + str(project.lines("runs"))


def test_python_tests_that_call_one_flow_for_different_answers_stay_apart(project):
    project.yaml(
        "_read.yaml", {"name": "read", "steps": [get("/reply?status={{status}}&body={{body}}&n={{n}}", "read")]}
    )
    test = """
        import os, random

        def test_found(klaus):
            klaus.run("_read.yaml", status=200, body=os.environ["BODY"], n=random.random())

        def test_missing(klaus):
            klaus.run("_read.yaml", status=404, body="{}", n=1)
        """
    project.write("test_a.py", test)
    for selection in ("found", "missing", "found or missing"):
        assert "shape" not in project.pytest("-k", selection, env={"BODY": "[1]"}).expect(0).out
    assert "response.body[*]: number to boolean" in project.pytest(env={"BODY": "[true]"}).expect(0).out


def test_a_drift_failure_masks_a_key_that_history_holds_unmasked(project):
    project.config(mask={"credentials": False})
    project.flow("a", get("/document"))
    for value, code in ((1, 0), ("x", 4)):
        body = {"password": "my-Horse9-battery", "m": {"my-Horse9-battery": value, "b": 2}}
        project.api.documents["/document"] = lambda _, body=body: body
        out = project.run("--text", f"--drift={'fail' if code else 'warn'}", "--report=junit").expect(code).text
    assert "response.body.m.***: number to string" in out
    assert "Horse9" not in out + project.read("klaus-report.xml")


def test_a_drift_failure_masks_a_key_that_has_since_been_declared_secret(project):
    project.flow("a", get("/document"))
    project.api.documents["/document"] = lambda _: {"a": 1, "m": {"correcthorse": 1, "b": 2}}
    project.run().expect(0)
    project.api.documents["/document"] = lambda _: {"a": 1, "m": {"b": 2}}
    project.config(secrets=["pw"])
    out = project.run("--text", "--drift=fail", "--var=pw=correcthorse").expect(4).text
    assert "response.body.m.***: removed" in out and "correcthorse" not in out + str(project.lines()[-1])
