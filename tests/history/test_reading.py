import json
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_klaus.cli.run_view import stored_run_parts
from pytest_klaus.features.audit.search import audit
from pytest_klaus.history.comparison import compare_runs
from pytest_klaus.history.listing import StepFilter
from pytest_klaus.history.progress import progress_of
from pytest_klaus.history.reader import Reader
from pytest_klaus.history.runs import find_run, newest_runs
from pytest_klaus.history.stats import step_stats
from pytest_klaus.masking.rules import DEFAULT_RULES
from pytest_klaus.render.curl import curl_script
from pytest_klaus.render.har import har
from pytest_klaus.ui.export import run_page
from tests.support.project import capped
from tests.support.stored import START, line, run_id, store


def steps(result):
    return [found["step"] for found in result.expect(0).json]


def test_listing_is_newest_first_across_files_and_filters(project):
    now = datetime.now(UTC)
    store(project, [line(2, "b", "failed"), line(1, "a"), line(3, "c", "skipped", flow="other"), line(4, "d", "error")])
    store(project, [line(5, "e", at=now - timedelta(hours=3))])
    # Written further east, so its file has a later date though it happened earlier.
    project.write(".klaus/history/2026-03-02.jsonl", json.dumps(line(0, "first")) + "\n")
    listed = project.klaus("history")
    assert steps(listed) == ["e", "c", "b", "a", "first"]
    assert list(listed.json[0]) == ["startedAt", "runId", "flow", "step", "status", "durationMs"]
    assert "left out 1 step that ended in an error" in listed.err
    for options, expected in {
        "--last 2 --errors": ["e", "d"],
        "--failed": ["b"],
        "--failed --errors": ["d", "b"],
        "--status skipped,error": ["d", "c"],
        "--flow other": ["c"],
        "--step a": ["a"],
        "--since 4h": ["e"],
        "--since 2h": [],
        "--since 2026-03-01T12:02:00Z": ["e", "c", "b"],
    }.items():
        assert steps(project.klaus("history", *options.split())) == expected, options
    assert project.klaus("history", "--last", "1").err == ""


def test_listing_does_not_read_older_days(project):
    store(project, [line(day, at=START + timedelta(days=day)) for day in range(30)])
    project.write(".klaus/history/2026-02-01.jsonl", "damaged\n")
    assert [project.klaus("history", *command, "--last", "3").err for command in ([], ["runs"])] == ["", ""]
    assert "damaged" in project.klaus("history", "--last", "99").err


def test_damage_is_stepped_over_and_counted(project):
    without_status = {
        key: value for key, value in line(2, "derived", assertions=[{"ok": False}]).items() if key != "status"
    }
    sound = [line(1, "new fields", future={"a": 1}, env={"of another": "shape"}), without_status, line(3, "a\u2028b")]
    first, *rest = (json.dumps(record, ensure_ascii=False) for record in sound)
    damaged = [
        "<<<<<<< HEAD",
        "null",
        '{"v":1}',
        "[" * 100_000,
        first[:40],
        json.dumps(line(4) | {"startedAt": "noon"}),
    ]
    text = "\r\n".join([first, "", *damaged, '{"v":2,"anything":1}', *rest])
    project.write(".klaus/history/2026-03-01.jsonl", text.encode("utf-8-sig"))
    result = project.klaus("history")
    assert [(found["step"], found["status"]) for found in result.json] == [
        ("a\u2028b", "passed"),
        ("derived", "failed"),
        ("new fields", "passed"),
    ]
    assert result.err == "klaus: skipped 6 damaged lines in history/2026-03-01.jsonl\n"
    assert project.klaus("history", "show", run_id(1)).json == sound[:1]


def test_a_run_with_an_error_never_looks_green(project):
    store(project, [line(1), line(2, env="live", git={"commit": "abc", "dirty": False}), line(3)])
    store(project, [line(2, "broken", "error", at=START + timedelta(days=2), flow="other")])
    store(project, [line(3, "as the TypeScript tool writes it", "error")], folder="history")
    third, second, first = project.klaus("history", "runs").expect(0).json
    assert [run["status"] for run in (first, second, third)] == ["passed", "error", "error"]
    assert second | {"durationMs": 0} == {
        "runId": run_id(2),
        "startedAt": "2026-03-01T12:02:00.000Z",
        "durationMs": 0,
        "status": "error",
        "flows": 2,
        "passed": 1,
        "failed": 0,
        "error": 1,
        "skipped": 0,
        "env": "live",
        "git": {"commit": "abc", "dirty": False},
        "problems": [],
    }
    assert len(project.klaus("history", "runs", "--failed").json) == 2
    assert "\nerror " in project.klaus("history", "show", "previous", "--text").out


def test_runs_are_named_by_prefix_or_position_from_any_subfolder(project):
    store(project, [line(0x10, "a"), line(0x11, "b"), line(0x20, "c", "error")])
    (project.folder / "sub").mkdir()
    assert steps(project.klaus("history", "show", "00000011", cwd="sub")) == ["b"]
    assert steps(project.klaus("history", "show", "previous", "--dir", "../.klaus", cwd="sub")) == ["b"]
    assert steps(project.klaus("history", "--dir", "..", "show", "latest", "--errors", cwd="sub")) == ["c"]


@pytest.mark.parametrize(
    "command, words",
    [
        ("history show 0000001", "is ambiguous: it starts 2 runs"),
        ("history show ffff", 'there is no run "ffff"'),
        ("history show latest --step nope", 'no step "nope"; it has: read'),
        ("history --fields stepp", 'unknown field "stepp"'),
        ("history --status green", 'unknown status "green"'),
        ("history --since yesterday", "neither a span"),
        ("history --since 99999999999d", "neither a span"),
        ("history --last 0", "--last"),
        ("history --flow a runs", "put --flow after"),
        ("history --dir nowhere", 'no folder "nowhere"'),
        ("diff --dir empty", "there is no history"),
        ("diff --flow nope", 'neither run has a flow "nope"'),
        ("history merge empty", "holds no history"),
        ("history prune", "--keep-days"),
    ],
)
def test_a_mistake_gets_one_line(project, command, words):
    store(project, [line(0x10), line(0x11)])
    (project.folder / "empty").mkdir()
    result = project.klaus(*command.split()).expect(1)
    assert (result.out, result.err.count("\n"), words in result.err) == ("", 1, True), result.err


def test_without_history_a_listing_is_empty(project):
    for command in ([], ["runs"], ["stats"], ["audit"]):
        result = project.klaus("history", *command).expect(0)
        assert (result.json, "there is no history" in result.err) == ([], True)


def test_a_closed_pipe_is_no_error(project):
    store(project, [line(1, str(number), body="x" * 1000) for number in range(2000)])
    for form in ("--json", "--text"):
        with project.start("-m", "pytest_klaus", "history", "show", form) as process:
            process.stdout.read(10)
            process.stdout.close()
            assert (process.stderr.read(), process.wait()) == (b"", 0)


def test_a_600_megabyte_day_is_read_in_bounded_memory(project):
    block = b"".join(json.dumps(line(run, body="x" * 10_000)).encode() + b"\n" for run in range(100))
    path = project.write(".klaus/history/2026-03-01.jsonl", b"")
    try:
        with path.open("wb") as file:
            file.writelines([block] * 600)
        commands = ([], ["runs"], ["stats"], ["show"])
        assert [len(project.klaus("history", *command, **capped(100)).expect(0).json) for command in commands] == [
            20,
            20,
            1,
            600,
        ]
    finally:
        path.unlink()


FULL = line(
    1, status="failed", body={"a": [1]}, events=[{"data": "x"}], git={"commit": "a"}, redirects=["u"], error="e"
)
FULL |= {"assertions": [{"ok": False, "kind": "status", "expected": 1, "message": "m"}], "attempts": 2, "iteration": 1}
FULL["request"] |= {"body": {"a": "b"}, "bodyKind": "form", "headers": {"A": "b"}}
PLACES = [(key,) for key in FULL] + [(side, key) for side in ("request", "response", "git") for key in FULL[side]]
PLACES += [("request", "headers", "A"), ("response", "binary"), ("response", "bodySize"), ("events", 0, "data")]
PLACES += [("assertions", 0, key) for key in FULL["assertions"][0]] + [("request", "body", "a"), ("skipReason",)]
PLACES += [("response", key) for key in ("maskedTypes", "bodyStart", "bodySha256", "textSize")]
PLACES += [("events", 0, "dataSize"), ("assertions", 0, "actualSize"), ("assertions", 0, "messageSize")]
ODD = [
    None,
    True,
    -1,
    1e308,
    10**30,
    "",
    "\ud800",
    "WS",
    "multipart",
    "0001-01-01T00:00:00Z",
    [],
    [None],
    {},
    {"\udc00": {}},
]


@given(st.lists(st.tuples(st.sampled_from(PLACES), st.sampled_from(ODD)), max_size=2), st.binary(max_size=20))
@settings(max_examples=600)
def test_any_line_is_read_or_counted_but_breaks_no_query(tmp_path, edits, junk):
    record = json.loads(json.dumps(FULL))
    for (*parents, key), value in sorted(edits, key=lambda edit: -len(edit[0])):
        holder = record
        for parent in parents:
            holder = holder[parent]
        holder[key] = value
    (tmp_path / "history").mkdir(exist_ok=True)
    lines = [json.dumps(line(0, iteration=1)).encode(), json.dumps(record).encode(), junk]
    (tmp_path / "history/2026-03-01.jsonl").write_bytes(b"\n".join(lines))
    reader = Reader(tmp_path)
    entries = list(reader.entries(reader.files[0]))
    assert len(entries) == 2 or reader.damage() or record["v"] != 1 or record["v"] is True
    records = [entry.record() for entry in entries]
    assert list(newest_runs(reader)) and step_stats(reader, StepFilter()) and audit(reader, DEFAULT_RULES)
    assert compare_runs(reader, entries[:1], entries[-1:]) and har(records, "1")
    stored = find_run(reader, entries[-1].run_id or run_id(0))
    texts = [*curl_script((found, True) for found in records), *run_page(reader, stored, stored.flows)]
    assert "".join(
        [*texts, *map(str, stored_run_parts(stored.run, stored.flows, progress_of(reader.root, stored), in_full=True))]
    ).encode()


@pytest.mark.parametrize("command", ["history", "history --text", "history stats", "history stats --text"])
def test_a_listing_of_steps_does_not_import_what_only_runs_and_diff_need(project, command):
    store(project, [line(1)])
    err = project.klaus(*command.split(), env={"PYTHONPROFILEIMPORTTIME": "1"}).expect(0).err
    imported = {row.rpartition(" pytest_klaus.")[2] for row in err.splitlines()}
    assert "history.reader" in imported and not imported & {"runs", "run_records", "differences"}
