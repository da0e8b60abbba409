from tests.support.project import failing, get


def test_a_failure_skips_the_rest_but_not_cleanup_or_other_flows(project):
    project.flow(
        "a",
        get("/count", "make", capture={"id": "$.count"}),
        failing(capture={"never": "$.nothing"}),
        get("/echo/after", "after"),
        failing("cleanup that fails", always=True),
        get("/echo/{{never}}", "cleanup without its variable", always=True),
        get("/echo/{{id}}", "cleanup", always=True),
    )
    project.flow("b", get("/echo/other", "other"))
    result = project.pytest().expect(1)
    assert project.api.paths == ["/count", "/reply?status=500", "/reply?status=500", "/echo/1", "/echo/other"]
    assert project.steps()["cleanup without its variable"]["skipReason"] == '"never" was never captured'
    assert 'FAILED flows/a.yaml::a - step "bad": status: expected 200, got 500' in result.out


def test_continue_on_error_and_conditions(project):
    project.flow(
        "a",
        get("/count", "first", 404, capture={"n": "$.count"}, continueOnError=True),
        get("/echo", "on failure", **{"if": "steps.first.status == failed"}),
        get("/echo", "on success", **{"if": "steps.first.status == 'passed'"}),
        get("/echo", "by capture", **{"if": "captures.n != 2"}),
    )
    project.run().expect(4)
    expected = {"first": "failed", "on failure": "passed", "on success": "skipped", "by capture": "passed"}
    assert project.statuses() == expected


def test_retry_records_the_last_attempt(project):
    until_three = {"check": {"body": [{"path": "$.count", "equals": 3}]}}
    project.flow("a", get("/count/a", "enough", retry={"count": 5, "intervalMs": 0}, **until_three))
    project.flow("b", get("/count/b", "too few", retry={"count": 1, "intervalMs": 0}, **until_three))
    project.run().expect(4)
    found = [(line["status"], line["attempts"], line["response"]["body"]["count"]) for line in project.lines()]
    assert found == [("passed", 3, 3), ("failed", 2, 2)]


def test_use_nests_and_joins_assertions(project):
    project.flow("_inner", get("/count", status=200, check={"body": [{"path": "$.count", "gt": 0}]}))
    project.flow("_outer", {"name": "x", "use": "_inner.yaml"})
    project.flow("a", {"name": "mine", "use": "_outer.yaml", "assert": {"body": [{"path": "$.count", "lt": 5}]}})
    project.run().expect(0)
    (line,) = project.lines()
    assert (line["step"], [result["kind"] for result in line["assertions"]]) == (
        "mine",
        ["status", "body.gt", "body.lt"],
    )


def test_a_needed_flow_runs_once_even_if_it_is_selected_too(project):
    project.flow("a", get("/echo/{{token}}"), needs=["login.yaml"])
    project.flow("login", get("/count", capture={"token": "$.count"}))
    project.flow("z", get("/echo/{{token}}"), needs=["login.yaml"])
    assert "3 flows (3 passed), 3 steps (3 passed)" in project.pytest().expect(0).out
    assert project.api.paths == ["/count", "/echo/1", "/echo/1"]
    project.pytest("flows/z.yaml::z").expect(0)
    assert project.api.paths[3:] == ["/count", "/echo/2"]


def test_a_needed_flow_runs_once_per_environment(project):
    project.flow("_login", get("/echo/{{who}}"))
    for name in ("one", "two"):
        project.yaml(f"environments/{name}.yaml", {"who": name})
        project.flow(name, get("/count"), needs=["_login.yaml"], env=name)
    project.run().expect(0)
    assert project.api.paths == ["/echo/one", "/count", "/echo/two", "/count"]


def test_variables_come_from_the_nearest_source(project):
    names = ["capture", "row", "option", "fixture", "environment"]
    project.yaml("environments/local.yaml", dict.fromkeys(names, "environment"))
    fixture = dict.fromkeys(names[:4], "fixture")
    project.write("conftest.py", f"import pytest\n@pytest.fixture\ndef klaus_vars():\n    return {fixture}\n")
    project.flow(
        "a",
        get('/reply?body="capture"', capture={"capture": "$"}),
        get("/echo/" + "-".join(f"{{{{{name}}}}}" for name in names)),
        env="local",
        data=[dict.fromkeys(names[:2], "row")],
    )
    project.run(*(f"--var={name}=option" for name in names[:3])).expect(0)
    assert project.api.paths[-1] == "/echo/" + "-".join(names)


def test_a_flow_whose_steps_were_all_skipped_is_no_pass(project):
    project.flow("_first", get("/count", capture={"n": "$.count"}))
    project.flow("a", get("/echo", **{"if": "captures.n == 9"}), needs=["_first.yaml"])
    assert "1 skipped" in project.pytest().expect(0).out.splitlines()[-1]


def test_a_protected_environment_gets_nothing(project):
    project.yaml("environments/live.yaml", {"$protected": True})
    project.flow("a", get("/echo"), env="live")
    assert "is protected" in project.run().expect(3).json["flows"][0]["error"]
    assert "--allow-protected" in project.pytest().expect(1).out
    assert project.api.requests == []
    project.run("--allow-protected").expect(0)


def test_a_readonly_environment_gets_only_reads(project):
    project.yaml("environments/live.yaml", {"$protected": "readonly"})
    write = get("/echo", "write", request={"method": "DELETE"}, continueOnError=True)
    project.flow("a", get("/echo", "read"), write, {"name": "talk", "ws": {"url": "{{ws}}/socket"}}, env="live")
    project.run().expect(3)
    assert project.statuses() == {"read": "passed", "write": "error", "talk": "error"}
    assert [request.method for request in project.api.requests] == ["GET"]


def test_a_step_with_something_to_do_cannot_pass_and_the_flow_goes_on(project):
    project.flow("_inner", get("/echo", "inner", todo=["the total"]))
    project.flow(
        "a",
        get("/count", "first", 200, todo=["check {{that}}"], capture={"n": "$.count"}),
        {"name": "nothing sent", "todo": ["write the request"]},
        {"name": "outer", "flow": "_inner.yaml"},
        get("/echo/{{n}}", "last"),
    )
    assert "klaus: 4 steps skipped as not fully checked" in project.pytest().expect(0).out
    assert list(project.statuses().values()) == ["skipped"] * 4 + ["passed"]
    assert project.steps()["first"]["skipReason"] == "not checked in full; to do: check {{that}}"
    assert project.run("--replay=latest").expect(0).json["summary"]["skipped"] == 4
    project.flow("a", get("/echo", "only", 200, todo=["more"]))
    assert "1 skipped" in project.pytest().expect(0).out.splitlines()[-1]
    project.flow("a", get("/echo", "only", 201, todo=["more"]))
    project.pytest().expect(1)
