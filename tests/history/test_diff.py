from datetime import UTC, datetime, timedelta

from tests.support.project import get
from tests.support.stored import line, run_id, store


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
        1, body={"total": 12, "token": "old-token", "echo": "old-cookie"}, headers={"set-cookie": "a=old-cookie"}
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
