import pytest

from tests.support.project import failing, get

MODES = pytest.mark.parametrize("options", [[], ["-p", "xdist", "-n2"]], ids=str)


def the_run(project):
    (run,) = project.klaus("history", "runs").expect(0).json
    return run


@pytest.fixture(autouse=True)
def order(project):
    send = {"method": "POST", "body": {"sku": "{{sku}}", "n": "{{n | typed}}", "token": "issued-{{sku}}"}}
    step = get("/mirror", "order", request=send, capture={"order": "$", "token": "$.token"})
    project.flow("_order", step, vars={"n": 1}, secrets=["token"])
    project.flow("_bad", failing())


@MODES
def test_a_test_gets_real_captures_and_masked_lines(project, options):
    project.write(
        "tests/test_orders.py",
        """
        from pytest_klaus import FlowResult, Klaus

        def test_order(klaus: Klaus, klaus_run_id):
            first = klaus.run("flows/_order.yaml", sku="assam", n=2.5)
            assert isinstance(first, FlowResult) and "issued" not in repr(first)
            assert first.captures["order"] == {"sku": "assam", "n": 2.5, "token": "issued-assam"}
            (line,) = first.steps
            assert (line["runId"], line["response"]["body"]["token"]) == (klaus_run_id, "***")
            assert klaus.run("flows/_order.yaml", sku="sencha").captures["order"]["n"] == 1

        def test_beside(klaus):
            assert klaus.run("beside.yml", path="/count").captures == {"n": 1}
        """,
    )
    project.write("beside.yml", "not this one")
    project.yaml("tests/beside.yml", {"name": "b", "steps": [get("{{base}}{{path}}", capture={"n": "$.count"})]})
    out = project.pytest("tests/test_orders.py", *options).expect(0).out
    assert "klaus: 3 flows (3 passed), 3 steps (3 passed); status passed" in out
    assert sorted(line["param"] for line in project.lines()) == [
        "test_orders.py::test_beside",
        "test_orders.py::test_order",
        "test_orders.py::test_order 2",
    ]
    assert the_run(project)["flows"] == 3


@MODES
@pytest.mark.parametrize(
    "body, code, status",
    [
        ("klaus.run('flows/_bad.yaml')", 1, "failed"),
        ("klaus.run('flows/_order.yaml')", 1, "error"),
        ("klaus.run('flows/missing.yaml')", 1, "error"),
        ("pytest.raises(AssertionError, klaus.run, 'flows/_bad.yaml').match('expected 200, got 500')", 0, "passed"),
        ("pytest.raises(AssertionError, klaus.run, 'flows/missing.yaml').match('no such flow')", 0, "passed"),
        ("assert False", 1, "passed"),
    ],
)
def test_only_a_flow_that_went_wrong_in_a_failing_test_colours_the_run(project, options, body, code, status):
    test = f"import pytest\ndef test_a(klaus):\n    klaus.run('flows/_order.yaml', sku='a')\n    {body}\n"
    project.write("test_a.py", test)
    assert f"status {status}" in project.pytest("test_a.py", *options).expect(code).out
    assert the_run(project)["status"] == status


def test_a_failure_has_the_usual_text_and_no_secret(project):
    project.flow("_pay", get("/echo/{{card}}", "pay", 402), secrets=["card"])
    project.write(
        "test_a.py", "def test_a(klaus):\n    card = 'card-' + '1234'\n    klaus.run('flows/_pay.yaml', card=card)"
    )
    text = project.pytest("--showlocals", "--full-trace").expect(1).text
    assert 'step "pay" failed at flows/_pay.yaml:5' in text and "request   GET" in text
    assert "card-1234" not in text


def test_a_rerun_of_the_test_is_another_try(project):
    project.flow("_flaky", get("/count", check={"body": [{"path": "$.count", "gt": 1}]}))
    project.write("test_a.py", "def test_a(klaus):\n    klaus.run('flows/_flaky.yaml')")
    project.pytest("-p", "rerunfailures", "--reruns=1").expect(0)
    assert (the_run(project)["status"], the_run(project)["flows"]) == ("passed", 1)


def test_it_uses_the_runs_environment_variables_fixtures_and_needs(project):
    project.yaml("environments/staging.yaml", {"a": "env"})
    project.write(
        "conftest.py",
        """
        import pytest

        @pytest.fixture
        def klaus_vars():
            return {"b": "vars", "d": "loses"}

        @pytest.fixture
        def c():
            return "fixture"
        """,
    )
    project.flow("_login", get("/count?{{d}}", capture={"n": "$.count"}))
    project.flow("_all", get("/echo/{{a}}/{{b}}/{{c}}/{{d}}/{{n}}"), fixtures=["c"], needs=["_login.yaml"])
    project.write("test_a.py", "def test_a(klaus):\n    for d in 'xxy':\n        klaus.run('flows/_all.yaml', d=d)")
    project.pytest("--klaus-env=staging", "--klaus-var=d=option").expect(0)
    assert [path for path in project.api.paths if "echo" in path] == [
        f"/echo/env/vars/fixture/{end}" for end in ("x/1", "x/1", "y/2")
    ]


@pytest.mark.parametrize("scope, sku", [("session", "from-vars"), ("function", "from-env")])
def test_a_session_fixture_logs_in_once(project, scope, sku):
    project.yaml("environments/local.yaml", {"sku": "from-env"})
    project.write(
        "conftest.py",
        f"""
        import pytest

        @pytest.fixture(scope="{scope}")
        def klaus_vars():
            return {{"sku": "from-vars"}}

        @pytest.fixture(scope="session")
        def token(klaus_session):
            yield klaus_session.run("flows/_order.yaml").captures["token"]
            klaus_session.run("flows/_order.yaml", sku="logout")
        """,
    )
    project.write("test_a.py", "".join(f"def test_{n}(token):\n    assert token == 'issued-{sku}'\n" for n in "ab"))
    project.pytest("--klaus-env=local", "-Werror").expect(0)
    assert (the_run(project)["passed"], len(project.api.paths)) == (2, 2)


@pytest.mark.parametrize("options", [[], ["--klaus-jobs=4"]], ids=str)
def test_klaus_vars_may_come_from_a_flow(project, options):
    project.write(
        "conftest.py",
        """
        import pytest

        @pytest.fixture(scope="session")
        def klaus_vars(klaus_session):
            return klaus_session.run("flows/_order.yaml", sku="once").captures
        """,
    )
    for name in "ab":
        project.flow(name, get("/echo/{{token}}"))
    assert "3 flows (3 passed)" in project.pytest(*options).expect(0).out
    assert project.api.paths == ["/mirror", "/echo/issued-once", "/echo/issued-once"]


def test_a_test_that_asks_for_it_but_runs_no_flow_leaves_no_history(project):
    project.write("test_a.py", "def test_a(klaus):\n    pass")
    assert "klaus:" not in project.pytest("test_a.py").expect(0).out
    assert not (project.folder / ".klaus").exists()
