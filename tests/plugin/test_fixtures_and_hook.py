import json
import uuid

import pytest_klaus
from pytest_klaus.plugin import entry, hookspecs
from tests.support.project import get


def test_fixtures_wrap_each_flow_and_supply_variables(project):
    project.write(
        "conftest.py",
        """
        import dataclasses, pytest

        @dataclasses.dataclass
        class User:
            email: str
            id: int

        @pytest.fixture(autouse=True, scope="module")
        def around(request):
            print("before", request.path.name)
            yield
            print("after", request.path.name)

        @pytest.fixture(autouse=True)
        def elsewhere(tmp_path, monkeypatch):
            monkeypatch.chdir(tmp_path)
            monkeypatch.setenv("LATE", "set-by-a-fixture")

        @pytest.fixture
        def admin():
            return User("ada", 7)

        @pytest.fixture
        def klaus_vars(klaus_run_id):
            return {"run": klaus_run_id}
        """,
    )
    body = {"who": "{{admin.email}}", "id": "{{admin.id | typed}}", "run": "{{run}}", "late": "{{env.LATE}}"}
    project.flow("a", get("/echo", request={"method": "POST", "body": body}), fixtures=["admin"])
    out = project.pytest("-s").expect(0).out
    (line,) = project.lines()
    assert line["request"]["body"] == {"who": "ada", "id": 7, "run": str(uuid.UUID(line["runId"])), "late": "***"}
    assert out.index("before a.yaml") < out.index("after a.yaml")


def test_trouble_in_a_fixture_is_never_green(project):
    project.write(
        "conftest.py",
        """
        import pytest

        @pytest.fixture
        def early():
            raise RuntimeError("no database")

        @pytest.fixture
        def late():
            yield
            raise RuntimeError("still locked")

        @pytest.fixture
        def absent():
            pytest.skip("not today")
        """,
    )
    for name in ("absent", "early", "late", "unknown"):
        project.flow(name, get("/echo"), fixtures=[name])
    flows = project.run("--report=tap").expect(3).json["flows"]
    assert [flow["status"] for flow in flows] == ["skipped", "error", "error", "error"]
    assert flows[0]["skipReason"] == "not today"
    for flow, words in zip(flows[1:], ("no database", "still locked", 'there is no fixture "unknown"'), strict=True):
        assert words in flow["error"]
    assert project.read("klaus-report.tap").count("not ok") == 3
    (run,) = project.klaus("history", "runs").json
    assert (run["status"], [problem["flow"] for problem in run["problems"]]) == ("error", ["early", "late", "unknown"])


def test_the_hook_gets_each_line_as_its_step_ends(project):
    project.write(
        "conftest.py",
        """
        import json
        def pytest_klaus_step(record):
            with open("seen.jsonl", "a", encoding="utf-8") as file:
                print(json.dumps(record), file=file)
            record.get("response", {}).get("body", {}).clear()
        """,
    )
    second = get("/echo", "second", request={"method": "POST", "bodyFile": "seen.jsonl", "query": {"all": "{{all}}"}})
    project.write("seen.jsonl", "")
    project.flow("a", get("/count", "first", capture={"all": "$"}), second, get("{{unknown}}", "third"))
    project.pytest().expect(1)
    seen = [json.loads(line) for line in project.read("seen.jsonl").splitlines()]
    assert seen == project.lines() + project.lines("errors")
    assert (json.loads(project.api.bodies[1])["step"], project.api.requests[1].query["all"]) == ("first", '{"count":1}')


def test_a_hook_that_raises_fails_the_run_but_loses_nothing(project):
    project.write("conftest.py", "def pytest_klaus_step(record):\n    raise KeyError('oops')\n")
    project.flow("a", get("/echo", "one"), get("/echo", "two"))
    assert project.pytest().expect(1).err.count("a pytest_klaus_step hook raised KeyError('oops')") == 1
    assert len(project.lines()) == 2
    project.run().expect(3)


def test_shards_join_one_run(project):
    project.flow("a", get("/echo"))
    given = str(uuid.uuid4())
    project.pytest(env={"KLAUS_RUN_ID": "1234"})
    project.pytest("--klaus-run-id=1234", env={"KLAUS_RUN_ID": "other"})
    project.pytest(env={"KLAUS_RUN_ID": given.upper()})
    assert [line["runId"] for line in project.lines()] == ["7d54c077-bde3-5acd-a042-66d01eee6a69"] * 2 + [given]
    assert len(project.klaus("history", "show", "1234").expect(0).json) == 2


def test_the_public_names():
    names = {name for name in (*vars(entry), *vars(hookspecs)) if name.startswith(("klaus", "pytest_klaus"))}
    assert names == {"klaus", "klaus_app", "klaus_session", "klaus_run_id", "klaus_vars", "pytest_klaus_step"}
    assert pytest_klaus.__all__ == ["FlowResult", "Klaus"]


def test_a_fixtures_traceback_has_only_the_users_frames(project):
    project.write("conftest.py", "import pytest\n@pytest.fixture\ndef db():\n    raise OSError('no database')")
    project.flow("a", get("/echo"), fixtures=["db"])
    out = project.pytest("--tb=short").expect(1).out
    assert "conftest.py:4: in db" in out and "_pytest" not in out and "pytest_klaus" not in out
