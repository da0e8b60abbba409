import re
import subprocess
from datetime import UTC, datetime, timedelta

import msgspec
import pytest

from pytest_klaus.compare.differences import differences
from pytest_klaus.compare.noise import with_noise_marked
from pytest_klaus.compare.path_patterns import AssertedPaths
from pytest_klaus.model.records import StepRecord
from tests.support.project import get
from tests.support.stored import line, run_id, store
from tests.support.ui import running_ui


def changes(result):
    return {found["path"]: found["kind"] for step in result.json["steps"] for found in step["differences"]}


def order(run, **members):
    body = {"id": run, "at": f"t{run}", "total": 12, "items": [{"sku": "a", "id": run}]} | members
    return line(run, body=body, headers={"date": str(run), "x-request-id": str(run), "x-version": "1"})


def test_noise_is_learnt_hidden_and_counted(project):
    store(project, map(order, range(1, 6)))
    result = project.klaus("diff").expect(0)
    same = {"flow": "orders", "step": "read", "state": "same", "differences": [], "hidden": 5}
    assert result.json == {"a": run_id(4), "b": run_id(5), "steps": [same]}
    assert "response.body.items[0].id" in changes(project.klaus("diff", "--all"))


def test_news_shows_even_in_a_noisy_place(project):
    store(project, [*map(order, range(1, 5)), order(5, id="5", total=13, items=[{"sku": "a"}], extra=None)])
    result = project.klaus("diff").expect(4)
    assert changes(result) == {
        "response.body.id": "type",
        "response.body.total": "changed",
        "response.body.items[0].id": "removed",
        "response.body.extra": "added",
    }
    assert {"path": "response.body.total", "kind": "changed", "before": 12, "after": 13} in result.json["steps"][0][
        "differences"
    ]
    ignore = ["$.total", "response.body.items[*].id", "body.extra", "id"]
    project.klaus("diff", *(f"--ignore-path={path}" for path in ignore)).expect(0)


def test_noise_comes_only_from_earlier_passes_in_the_same_environment(project):
    elsewhere = [line(run, body={"n": run}, env="other") for run in range(1, 5)]
    failures = [line(run, status="failed", body={"n": run}) for run in range(5, 9)]
    rarely = [line(run, body={"n": n}) for run, n in ((9, 0), (10, 1), (11, 1))]
    store(project, elsewhere + failures + rarely + [line(run, body={"n": run}) for run in range(12, 30)])
    assert changes(project.klaus("diff", run_id(11), run_id(12)).expect(4)) == {"response.body.n": "changed"}
    assert changes(project.klaus("diff", run_id(29), run_id(11)).expect(4)) == {"response.body.n": "changed"}
    project.klaus("diff").expect(0)
    assert "once a step has passed twice" in project.klaus("diff", run_id(1), run_id(2), "--text").out


def test_steps_pair_by_flow_name_and_row(project):
    events = [{"data": '{"state":"ok","n":true}'}], [{"data": '{"state":"ok","n":1}'}, {"data": "more"}]
    for run in (1, 2):
        store(project, [line(run, "row", iteration=row, body=row) for row in ((1, 2), (2, 1))[run - 1]])
        store(
            project, [line(run, f"only {run}"), line(run, "stream", events=events[run - 1], headers={"via": str(run)})]
        )
    store(project, [line(1, "breaks"), line(2, "breaks", "error", error="connection refused")])
    result = project.klaus("diff", "--ignore-header", "Via").expect(4)
    states = {(step["step"], step.get("iteration")): step["state"] for step in result.json["steps"]}
    assert states == {
        ("row", 1): "same",
        ("row", 2): "same",
        ("only 1", None): "removed",
        ("only 2", None): "added",
        ("stream", None): "different",
        ("breaks", None): "different",
    }
    assert changes(result) == {"events[0].data.n": "type", "events[1]": "added", "status": "changed"}
    assert "connection refused" in project.klaus("diff", "--text").out


def failure_after(project, past):
    project.api.documents["/document"] = lambda _: {"total": 13, "token": "new-token", "echo": "x"}
    project.flow("orders", get("/document", "read", 201, capture={"token": "$.token"}), secrets=["token"])
    store(project, past)
    return project.pytest().expect(1).out


def test_a_failure_says_what_changed_but_shows_no_old_secret(project):
    old = line(
        1, body={"total": 12, "token": "old-token", "echo": "old-cookie"}, headers={"set-cookie": "sid=old-cookie"}
    )
    out = failure_after(project, [old | {"git": {"commit": "abcdef0123", "dirty": True}}])
    assert "commit abcdef0+dirty, run 00000001):\n    response.body.total: 12 -> 13\n" in out
    assert "old-" not in out


def test_a_pass_elsewhere_or_long_ago_does_not_count(project):
    now = datetime.now(UTC)
    since = [line(day, "another step", at=now - timedelta(days=day)) for day in range(1, 62)]
    past = [line(100, at=now - timedelta(days=70)), line(101, env="other", at=now - timedelta(days=1)), *since]
    assert "since it last passed" not in failure_after(project, past)


def test_broken_history_cannot_change_a_run(project):
    project.write(".klaus/history/2026-03-02.jsonl", bytes(range(256)))
    out = failure_after(project, [line(1) | {"response": "of another shape", "git": 5}])
    assert "1 failed" in out and "damaged" not in out


def test_what_is_hidden_as_noise_is_offered_for_a_snapshot_to_ignore(project):
    project.api.documents["/document"] = lambda number: {"id": number, "total": 12}
    project.flow("orders", get("/document", "read"))
    project.pytest().expect(0), project.pytest().expect(0)
    project.flow("orders", get("/document", "read", check={"snapshot": True}))
    project.pytest().expect(0)
    assert 'ignore: ["$.id"]' in project.pytest().expect(1).out


def test_a_step_that_the_previous_run_lacks_is_compared_with_its_own_last_execution(project):
    issues = [line(run, flow="issues", body=[{"id": n, "due": run} for n in range(10)]) for run in (1, 2)]
    latest = [line(4, flow="issues", body=[{"id": n} for n in range(10)]), line(4, "new", flow="issues")]
    elsewhere = line(2, "new", flow="issues", env="other")
    store(project, [*issues, elsewhere, *(line(3, step) for step in "abc"), *latest])
    steps = project.klaus("diff").expect(4).json["steps"]
    assert [(step["state"], step.get("comparedWith")) for step in steps] == [
        ("different", run_id(2)),
        ("added", None),
        *[("removed", None)] * 3,
    ]
    assert len(steps[0]["differences"]) == 10
    text = project.klaus("diff", "--text").out
    assert "issues > read  since 00000002\n  response.body[*].due: removed (10 items)\n" in text
    assert "not run this time: 3 steps of 1 flow (orders)" in text and "orders >" not in text
    assert project.klaus("diff", "previous").expect(4).json["steps"][0]["state"] == "added"
    with running_ui(project) as ui:
        page = ui.get(f"/compare?a={run_id(2)}&b={run_id(4)}").text
    assert page.count(".due</code>") == 1 and "(10 items)" in page


def test_a_latest_run_without_steps_is_no_success(project):
    project.flow("a", get("/echo"))
    project.pytest().expect(0)
    project.write(
        "conftest.py", "import pytest\n@pytest.fixture(autouse=True)\ndef _():\n    pytest.skip('no database')"
    )
    for code in (4, 1):
        project.pytest().expect(0)
        assert re.search('has no steps: "a": .*no database', project.klaus("diff").expect(code).err)


def test_passed_is_the_latest_run_that_passed_before_the_other(project):
    store(
        project,
        [line(run, status=status) for run, status in enumerate(["failed", "passed", "passed", "failed", "passed"], 1)],
    )

    def ends(*names):
        result = project.klaus("diff", *names).json
        return [int(result[side][:8], 16) for side in "ab"]

    assert [ends("passed"), ends("passed", run_id(3)), ends("latest", "passed")] == [[3, 5], [2, 3], [5, 3]]
    assert "no run before 00000002 has passed" in project.klaus("diff", "passed", run_id(2)).expect(1).err
    assert project.klaus("history", "show", "passed").json[0]["runId"] == run_id(5)


def test_a_run_by_its_commit(project):
    def git(*words):
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.test", "-c", "commit.gpgsign=false"]
        return subprocess.check_output(["git", *identity, *words], cwd=project.folder, text=True).strip()

    git("init", "-q")
    commits = [git("commit", "-qm", "a", "--allow-empty") or git("rev-parse", "HEAD") for _ in range(3)]
    at = [commits[1], commits[1], "abcdef" * 6, commits[2], commits[2]]
    store(project, [line(run, git={"commit": commit}) for run, commit in enumerate(at, 1)])
    for name, run in (("git:HEAD~1", 2), ("git:HEAD", 4), ("git:abcdefa", 3)):
        assert project.klaus("diff", name).expect(0).json["a"] == run_id(run)
    assert "no run was at git:HEAD~2" in project.klaus("diff", "git:HEAD~2").expect(1).err
    assert 'git knows no commit "--all"' in project.klaus("diff", "git:--all").expect(1).err


def test_what_a_failed_assertion_read_is_no_noise(project):
    project.api.documents["/document"] = lambda number: {"stock": 4 - number, "at": number}
    project.flow("a", get("/document", "read", check={"body": [{"path": "$.stock", "gt": 0}]}))
    out = [project.pytest().out for _ in range(4)][-1]
    assert "response.body.stock: 1 -> 0\n" in out and "body.at" not in out
    assert changes(project.klaus("diff")) == {"status": "changed", "response.body.stock": "changed"}


@pytest.mark.parametrize(
    "check, read",
    [
        ({"body": [{"path": "items.0.n", "equals": 0}]}, ["items[0].n"]),
        ({"body": [{"path": "$['odd: key']", "equals": 0}]}, ['["odd: key"]']),
        ({"body": [{"path": "$..n", "equals": []}]}, ["items[0].n", "items[1].n"]),
        ({"body": [{"path": "$.items[?@.n < 0].id", "length": 1}]}, ["items[0].n", "items[1].n"]),
        ({"body": [{"path": "$.items", "length": 0}]}, []),
        ({"bodySchema": {"required": ["x"], "properties": {"at": {"maximum": 0}}}}, ["at"]),
        ({"that": ["{{ response.body.items[1].n < 0 }}"]}, ["items[1].n"]),
        ({"that": ["{{ moment < 0 }}"]}, ["at"]),
    ],
    ids=str,
)
def test_the_places_that_each_sort_of_assertion_reads(flows, check, read):
    def body(number):
        return {"at": number, "odd: key": 100 + number, "items": [{"id": n, "n": 200 + number} for n in (7, 8)]}

    flows.api.documents["/document"] = body
    flows.flow("a", get("/document", "read", check=check, capture={"moment": "$.at"}))
    flows.run(), flows.run()
    before, after = (msgspec.convert(found, StepRecord) for found in flows.lines())
    found = differences(before, after)
    marked = with_noise_marked(found, {change.path for change in found}, AssertedPaths([after]))
    assert [d.path.removeprefix("response.body").removeprefix(".") for d in marked if not d.is_noise] == read


def test_a_noisy_value_that_leaves_its_format_or_becomes_empty_is_news(project):
    def body(run):
        return {"ref": run_id(run), "at": f"2026-03-0{run}", "token": f"t{run}", "other": run_id(run)}

    store(
        project,
        [
            *(line(run, body=body(run)) for run in range(1, 5)),
            line(5, body=body(5) | {"ref": "5", "at": "2026-03-05T10:00Z", "token": ""}),
        ],
    )
    assert list(changes(project.klaus("diff"))) == [f"response.body.{name}" for name in ("ref", "at", "token")]
