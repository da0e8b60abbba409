import dataclasses
import datetime
import enum
import itertools
import sqlite3
import sys
from decimal import Decimal

import pytest

from tests.support.project import failing, get


def call(name="f", **keys):
    return {"name": "call", "call": name} | {key.rstrip("_"): value for key, value in keys.items()}


def test_the_result_is_the_body_and_the_arguments_keep_their_types(flows):
    check = {"body": [{"path": "$.n", "equals": 3}]}
    step = call(with_={"a": "{{one}}", "b": 2}, assert_=check, capture={"n": "$.n"})
    flows.flow("a", step, get("/echo/{{n}}"), vars={"one": 1})
    assert flows.run(fixtures={"f": lambda a, b: {"n": a + b}}) == {"a": "passed"}
    line = flows.lines()[0]
    assert (line["kind"], line["request"]) == (
        "call",
        {"method": "CALL", "url": "f", "headers": {}, "body": {"a": 1, "b": 2}},
    )
    assert (line["response"], flows.api.paths) == ({"status": 0, "headers": {}, "body": {"n": 3}}, ["/echo/3"])


def test_retry_loops_and_cleanup_apply(flows):
    counter, seen = itertools.count(1), []
    poll = call("count", assert_={"body": [{"path": "$", "equals": 3}]}, retry={"count": 5, "intervalMs": 0})
    tidy = call("note", forEach=[1, 2], with_={"item": "{{item}}"}, always=True) | {"name": "tidy"}
    flows.flow("a", poll, failing(), tidy)
    flows.run(fixtures={"count": lambda: next(counter), "note": lambda item: seen.append(item)})
    assert (flows.lines()[0]["attempts"], seen) == (3, [1, 2])


@dataclasses.dataclass
class Order:
    total: Decimal
    day: datetime.date


def database_rows():
    connection = sqlite3.connect(":memory:")
    connection.row_factory = sqlite3.Row
    yield from connection.execute("select 1 as id")
    connection.close()


async def later():
    return [None]


@pytest.mark.parametrize(
    "function, stored",
    [
        (lambda: Order(Decimal("12.50"), datetime.date(2026, 1, 2)), '{"total":12.50,"day":"2026-01-02"}'),
        (database_rows, '[{"id":1}]'),
        (lambda: {1: ("a", {"c", "b"})}, '{"1":["a",["b","c"]]}'),
        (lambda: enum.StrEnum("State", "open").open, '"open"'),
        (lambda: None, "null"),
        (later, "[null]"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_python_values_become_json(flows, function, stored):
    flows.flow("a", call())
    assert flows.run(fixtures={"f": function}) == {"a": "passed"}
    assert f'"body":{stored}}},"assertions"' in flows.stored[0]


def asserting():
    total = 12
    assert total == 13


@pytest.mark.parametrize(
    "function, status, words",
    [
        (asserting, "failed", "f: assert 12 == 13"),
        (lambda: pytest.fail("no row"), "failed", "f: no row"),
        (lambda: pytest.fail("Timeout waiting for the row"), "failed", "f: Timeout waiting for the row"),
        (lambda: {}["key"], "error", "\"f\" raised KeyError: 'key'"),
        (lambda: sys.exit(1), "error", "raised SystemExit"),
        (lambda: pytest.skip("later"), "error", "raised Skipped: later"),
        (object, "error", "returned an object of the type object, which JSON cannot hold"),
        (lambda: float("nan"), "error", "returned the number nan"),
        (itertools.count, "error", "more items than the limit"),
        (lambda target: 1, "error", "missing a required argument: 'target'; it takes target"),
        ({"a": 1}, "error", "must give a function to call, but gave dict"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_goes_wrong_is_worded_and_the_cleanup_runs(flows, function, status, words):
    flows.flow("a", call(), get("/echo", "tidy", always=True))
    assert flows.run(fixtures={"f": function}) == {"a": status}
    line = flows.steps()["call"]
    assert (words in (line.get("error") or line["assertions"][0]["message"]), flows.api.paths) == (True, ["/echo"])


def test_pytest_timeout_interrupts_the_flow_and_is_no_failed_assertion(project):
    project.write("conftest.py", "import pytest, time\n@pytest.fixture\ndef f():\n    return lambda: time.sleep(60)")
    project.flow("a", call())
    project.pytest("-p", "timeout", "--timeout=1", "-o", "timeout_func_only=true").expect(1)
    assert project.errors()["call"].startswith("interrupted")


def test_a_readonly_environment_refuses_it(flows):
    flows.yaml("environments/live.yaml", {"$protected": "readonly"})
    flows.flow("a", call(), env="live")
    assert flows.run(fixtures={"f": pytest.fail}) == {"a": "error"}
    assert "protected as readonly" in flows.errors()["call"]


@pytest.mark.parametrize("options", [[], ["--klaus-jobs=4"], ["-p", "xdist", "-n2"]], ids=str)
def test_it_requests_the_fixture_and_runs_on_the_tests_thread(project, options):
    project.write(
        "conftest.py",
        """
        import pytest, sqlite3

        @pytest.fixture(scope="session")
        def rows():
            db = sqlite3.connect(":memory:")
            yield lambda n: db.execute("select ?", [n]).fetchall()
            db.close()
        """,
    )
    for name in "ab":
        project.flow(name, call("rows", with_={"n": 1}, assert_={"body": [{"path": "$", "equals": [[1]]}]}))
    project.flow("c", call("missing"))
    out = project.pytest(*options).expect(1).out
    assert "2 passed, 1 error" in out
    assert 'flows/c.yaml:4:3: there is no fixture "missing"' in out and "whose value is a function" in out


def test_a_failure_has_pytests_explanation_and_the_users_frames_but_no_piece_of_a_secret(project):
    project.write(
        "conftest.py",
        """
        import pytest

        @pytest.fixture
        def same():
            def check(token):
                assert {"token": token, "n": 1} == {"token": token + "x", "n": 1}
            return check

        @pytest.fixture
        def broken():
            def look_up(token):
                return {}[token]
            return look_up
        """,
    )
    token = "Qw3rTy7uI0pAs9dF6gHj5kL4zXc2vB1nM8qWe7rT6yU5iO4pA3sD2fG1hJ0k"
    for name in ("same", "broken"):
        project.flow(name, call(name, with_={"token": "{{env.TOKEN}}"}))
    out = project.pytest(env={"TOKEN": token}).expect(1).out
    assert "Differing items:" in out and 'File "conftest.py", line 12, in look_up' in out
    assert "pytest_klaus/" not in out and "curl" not in out
    everything = out + str(project.lines() + project.lines("errors"))
    assert [token[at : at + 4] for at in range(len(token) - 3) if token[at : at + 4] in everything] == []
