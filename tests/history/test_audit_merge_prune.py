from datetime import UTC, date, datetime, timedelta

import pytest

from tests.support.project import failing, finish, get
from tests.support.stored import line, store

JWT = "eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.c2lnbmF0dXJl"


def test_audit_names_places_and_settings_but_no_value(project):
    request = {"method": "GET", "url": "http://u:clear-1@api.test/?api_key=clear-2&page=2"}
    request["headers"] = {"Authorization": "Bearer clear-3", "Cookie": "a=***; b=clear-4", "X-Api-Key": "***"}
    body = {"users": [{"password": "clear-5"}] * 2, "note": f"see {JWT}", JWT: 1, "accessToken": "***"}
    body |= {"token_type": "bearer", "nextPageToken": "abc", "max_tokens": 5, "secret": None}
    store(project, [line(run, request=request, body=body, headers={"set-cookie": "s=***; Path=/"}) for run in (1, 2)])
    store(project, [line(3, status="error", events=[{"data": '{"refresh_token":"clear-6"}'}])])
    result = project.klaus("history", "audit").expect(4)
    assert {found["place"]: (found["setting"], found["lines"]) for found in result.json} == {
        "request.url": ("auth.basic, in place of user:password@", 2),
        "request.url (api_key=)": ("secrets: [api_key]", 2),
        "request.headers.Authorization": ("mask.headers: [authorization]", 2),
        "request.headers.Cookie": ("mask.headers: [cookie]", 2),
        "response.body.users[*].password": ("secrets: [password]", 2),
        "response.body.note": ("secrets: [note]", 2),
        "response.body": ("secrets: [token]", 2),
        "events[*].data (refresh_token:)": ("secrets: [refresh_token]", 1),
    }
    assert {found.get("member") for found in result.json} == {
        None,
        *["api_key", "password", "note", "token", "refresh_token"],
    }
    everything = result.text + project.klaus("history", "audit", "--text").text
    assert "clear-" not in everything and "eyJ" not in everything


def test_audit_reads_the_starts_of_cut_values_and_fields_that_it_does_not_know(project):
    cut = {"status": 200, "headers": {}, "bodySize": 99, "bodyStart": '{"user":"a","pwd":"***","password":"clear-'}
    check = {"ok": True, "actualSize": 99, "actualStart": f"see {JWT}"}
    masked = line(2, body={"token": "***"})
    masked["response"]["maskedTypes"] = {"$.token": "string"}
    store(project, [line(1, response=cut, assertions=[check], later={"apiKey": 12345}), masked])
    assert [found["place"] for found in project.klaus("history", "audit").expect(4).json] == [
        "response.bodyStart (password:)",
        "assertions[*].actualStart",
        "later.apiKey",
    ]


def test_audit_reads_a_response_of_odd_types(project):
    store(project, [line(1, response={"status": "200", "body": {"token": "abc"}})])
    assert [found["place"] for found in project.klaus("history", "audit").expect(4).json] == ["response.body.token"]


def test_the_audit_is_clean_after_its_advice(project):
    project.flow("a", get("/reply?Set-Cookie=sid%3Dabcdefgh&hex=" + b'{"token":"issued-token"}'.hex()))
    project.config(mask={"credentials": False})
    project.run().expect(0)
    files = project.klaus("history", "audit", "--text").expect(4).out.split("\n\n")[-1]
    (project.folder / files.split()[-1]).unlink()
    project.config(mask={"reveal": ["token"]})
    project.run().expect(0)
    assert project.lines()[0]["response"]["body"] == {"token": "issued-token"}
    project.klaus("history", "audit").expect(0)


def test_merging_twice_adds_nothing(project):
    store(project, [line(1)])
    store(project, [line(1), line(2), line(3, status="error"), line(4) | {"v": 2}], root="shard/.klaus")
    shard = project.folder / "shard/.klaus/history/2026-03-01.jsonl"
    shard.write_bytes(b"\xef\xbb\xbf" + shard.read_bytes().replace(b"\n", b"\r\n") + b'{"torn')
    first, second = (project.klaus("history", "merge", "shard", ".klaus").expect(0) for _ in range(2))
    assert (first.out.split()[0], second.out.split()[0], "1 damaged line" in first.err) == ("3", "0", True)
    assert (project.lines(), len(project.lines("errors"))) == ([line(1), line(2), line(4) | {"v": 2}], 1)


def test_pruning_removes_whole_old_days(project):
    today = datetime.now().replace(hour=12, tzinfo=UTC)
    store(
        project, [line(age, status=s, at=today - timedelta(days=age)) for age in (0, 2, 5) for s in ("passed", "error")]
    )
    notes = project.write(".klaus/history/notes.jsonl", "")
    assert project.klaus("history", "prune", "--keep-days", "3", "--dry-run").out.count("would remove") == 2
    assert len(project.lines()) == 3
    project.klaus("history", "prune", "--keep-days", "3").expect(0)
    assert (len(project.lines()), len(project.lines("errors")), notes.exists()) == (2, 2, True)


def test_neither_loses_a_line_of_a_running_test(project):
    now = datetime.now().replace(tzinfo=UTC)
    store(project, [line(1, str(n), at=now) for n in range(3000)], root="shard")
    project.flow("a", *(get("/reply?ms=3", str(n)) for n in range(300)))
    running = project.start("-m", "pytest")
    while running.poll() is None:
        project.klaus("history", "merge", "shard").expect(0)
        project.klaus("history", "prune", "--keep-days", "1").expect(0)
    finish(running).expect(0)
    assert len(project.lines()) == 3300


def test_merges_at_the_same_time_add_each_line_once(project):
    store(project, [line(1, str(number)) for number in range(5000)], root="shard")
    for process in [project.start("-m", "pytest_klaus", "history", "merge", "shard") for _ in range(3)]:
        finish(process).expect(0)
    assert len(project.lines()) == 5000


@pytest.mark.parametrize("has_run_log", [True, False])
def test_a_run_that_failed_before_midnight_does_not_pass_once_that_day_is_pruned(project, has_run_log):
    project.flow("a", failing())
    project.flow("b", get("/echo"))
    project.pytest().expect(1)
    (today,) = (project.folder / ".klaus/history").iterdir()
    yesterday = f"{date.fromisoformat(today.stem) - timedelta(days=1)}.jsonl"
    failed, passed = today.read_bytes().splitlines(keepends=True)
    today.with_name(yesterday).write_bytes(failed), today.write_bytes(passed)
    run_log = project.folder / ".klaus/runs" / today.name
    run_log.rename(run_log.with_name(yesterday)) if has_run_log else run_log.unlink()
    project.klaus("history", "prune", "--keep-days=0").expect(0)
    assert [run["status"] for run in project.klaus("history", "runs").expect(0).json] == ["failed"]
    assert not list(project.folder.glob(f".klaus/*/{yesterday}"))
