import json
import os
import re
import shutil
import stat
import subprocess
from contextlib import closing
from datetime import datetime, timedelta

import jsonschema
import pytest

from pytest_klaus.history.writer import LineFile, StepWriter
from pytest_klaus.model.records import StepRecord, timestamp
from tests.support.project import failing, finish, get, posix_only, wait_until

APPENDER = """
import json, sys
from pytest_klaus.history.writer import append_line

for number in range(int(sys.argv[2])):
    head = {"v": 1, "runId": sys.argv[1], "flow": "f", "step": str(number), "status": "passed"}
    line = head | {"startedAt": "2026-03-01T12:00:00.000Z", "filler": sys.argv[1] * 2**20}
    append_line(".klaus/history/2026-03-01.jsonl", json.dumps(line).encode())
"""


def test_the_lines_of_each_kind_of_step(project):
    project.yaml("environments/local.yaml", {})
    project.flow(
        "a",
        get("/count", "http", 200, request={"query": {"a": "b"}}),
        get("/events?data=x", "sse", sse={}),
        {"name": "ws", "ws": {"url": "{{ws}}/socket", "send": ["a", {"b": 1}], "maxMessages": 2}},
        get("/count", "error", capture={"a": "$.a"}, status=200),
        get("/echo", "skipped"),
        env="local",
    )
    project.pytest().expect(1)
    (http, sse, ws, skipped), (error,) = project.lines(), project.lines("errors")
    assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z", http["startedAt"])
    assert (http["v"], http["file"], http["env"], http["durationMs"] > 0) == (1, "flows/a.yaml", "local", True)
    assert http["request"] == {"method": "GET", "url": f"{project.api.url}/count?a=b", "headers": {}}
    assert http["assertions"] == [
        {"ok": True, "kind": "status", "expected": 200, "actual": 200, "message": "status: 200, as expected"}
    ]
    assert (sse["events"], "body" in sse["response"]) == ([{"data": "x"}], False)
    assert (ws["request"]["method"], ws["request"]["body"]) == ("WS", ["a", {"b": 1}])
    assert (ws["response"]["status"], ws["response"]["body"]) == (101, ["a", '{"b":1}'])
    assert (skipped["durationMs"], skipped["assertions"], {"request", "response"} & skipped.keys()) == (0, [], set())
    assert (error["status"], error["response"]["body"], len(error["assertions"])) == ("error", {"count": 2}, 1)
    validator = jsonschema.Draft202012Validator(project.klaus("schema", "--target", "history").json)
    assert [list(validator.iter_errors(line)) for line in (http, sse, ws, skipped, error)] == [[]] * 5
    shown = project.klaus("history", "show", "--errors").json
    assert [line["step"] for line in shown] == ["http", "sse", "ws", "error", "skipped"]


@posix_only
@pytest.mark.parametrize("zone, hours", [("AAA-14", 14), ("BBB+12", -12)])
def test_files_are_private_and_dated_locally(project, zone, hours):
    project.flow("a", get("/echo"))
    project.run(env={"TZ": zone}).expect(0)
    (file,) = project.folder.glob(".klaus/history/*")
    local = datetime.fromisoformat(project.lines()[0]["startedAt"]) + timedelta(hours=hours)
    assert file.name == f"{local.date()}.jsonl"
    assert [stat.S_IMODE(path.stat().st_mode) for path in (file, *file.parents[:2])] == [0o600, 0o700, 0o700]


def test_the_commit_is_recorded_and_committed_history_is_not_dirt(project):
    def git(*arguments):
        command = ["git", "-c", "user.name=test", "-c", "user.email=test@example.test", "-c", "commit.gpgsign=false"]
        return subprocess.check_output([*command, *arguments], cwd=project.folder, text=True).strip()

    project.flow("a", get("/echo"))
    git("init", "-q")
    project.run()
    git("add", "flows", ".klaus")
    git("commit", "-qm", "first")
    project.run(), project.run()
    project.flow("a", get("/count"))
    project.run()
    states = [{"commit": git("rev-parse", "HEAD"), "dirty": dirty} for dirty in (False, False, True)]
    assert [line.get("git") for line in project.lines()] == [None, *states]


def test_history_can_be_turned_off(project):
    project.flow("a", get("{{unknown}}"), get("/echo", always=True))
    for option in ("--no-history", "--klaus-no-history"):
        assert "history show" not in project.pytest(option, "flows").expect(1).out
    project.run("--no-history").expect(3)
    project.config(run={"history": False})
    project.pytest().expect(1)
    assert not (project.folder / ".klaus").exists()


def test_unwritable_history_is_one_warning(project):
    project.write(".klaus", "a file in the way")
    project.flow("a", get("/echo", "one"), get("/echo", "two"))
    assert project.pytest("-Werror").expect(0).err.count("cannot write history") == 1
    project.flow("b", failing())
    assert project.run().expect(4).err.count("cannot write history") == 1


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_a_full_disk_is_one_warning(project):
    project.flow("a", get("/echo", "one"), get("/echo", "two"))
    (project.folder / ".klaus/history").mkdir(parents=True)
    for day in (datetime.now() + timedelta(days=days) for days in (0, 1)):
        os.symlink("/dev/full", project.folder / f".klaus/history/{day.date()}.jsonl")
    assert project.pytest("-Werror").expect(0).err.count("No space left on device") == 1


def test_four_processes_appending_megabyte_lines_lose_none(project):
    for process in [project.start("-c", APPENDER, name, 15) for name in "abcd"]:
        finish(process).expect(0)
    found = [(line["runId"], int(line["step"])) for line in project.lines() if line["filler"] == line["runId"] * 2**20]
    assert sorted(found) == [(name, number) for name in "abcd" for number in range(15)]


def test_a_torn_line_costs_that_line_only(project):
    with project.start("-c", APPENDER, "a", 10**6) as process:
        wait_until(lambda: any(path.stat().st_size > 3 * 2**20 for path in project.folder.glob(".klaus/history/*")))
        process.kill()
    (file,) = project.folder.glob(".klaus/history/*")
    # A kill seldom lands inside the write itself, so cut the file as such a kill would.
    os.truncate(file, 5 * 2**19)
    project.python("-c", APPENDER, "b", 1).expect(0)
    result = project.klaus("history", "--fields", "runId,step").expect(0)
    assert [line["runId"] + line["step"] for line in json.loads(result.out)] == ["b0", "a1", "a0"]
    assert "skipped 1 damaged line" in result.err


def test_an_open_file_notices_a_line_that_another_process_tore(tmp_path):
    path = tmp_path / "day.jsonl"
    with closing(LineFile(path)) as file:
        file.append(b"one")
        with path.open("ab") as other:
            other.write(b"to")
        file.append(b"three")
        file.append(b"four")
        assert path.read_bytes() == b"one\nto\nthree\nfour\n"


@posix_only
def test_history_that_is_deleted_during_a_run_is_made_again(tmp_path):
    path = tmp_path / ".klaus/history/day.jsonl"
    with closing(LineFile(path)) as file:
        file.append(b"one")
        shutil.rmtree(tmp_path / ".klaus")
        file.append(b"two")
    assert path.read_bytes() == b"two\n"


def test_a_run_that_passes_midnight_goes_on_in_the_next_file(tmp_path):
    midnight = datetime(2026, 3, 2).astimezone()
    with closing(StepWriter(tmp_path)) as writer:
        for step, milliseconds, status in (
            ("a", -1, "passed"),
            ("b", 0, "passed"),
            ("c", 1, "error"),
            ("d", -2, "failed"),
        ):
            started_at = timestamp(midnight + timedelta(milliseconds=milliseconds))
            writer.write(StepRecord(v=1, run_id="r", flow="f", step=step, started_at=started_at, status=status))
    steps = {
        path.relative_to(tmp_path).as_posix(): [json.loads(line)["step"] for line in path.read_bytes().splitlines()]
        for path in tmp_path.glob("*/*")
    }
    assert steps == {
        "history/2026-03-01.jsonl": ["a", "d"],
        "history/2026-03-02.jsonl": ["b"],
        "errors/2026-03-02.jsonl": ["c"],
    }
