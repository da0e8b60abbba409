"""cases/released has a project, the history that commit ec5d1ea wrote for it, and that commit's answers.

Whatever it answered must still be there; fields may be added. To record anew, set KLAUS_RECORD_WITH to a Python that
has that commit installed.
"""

import json
import os
import re
import shutil
import sys
from pathlib import Path

import pytest

from tests.support.ui import running_ui

CASE = Path(__file__).parent / "cases" / "released"
RECORDING = os.environ.get("KLAUS_RECORD_WITH")
QUERIES = [
    "history --last 99 --errors --fields runId,flow,step,status,startedAt,durationMs,request,response,events,error",
    "history --failed",
    "history runs",
    "history runs --failed",
    "history show latest --errors",
    "history show previous --flow orders --step read",
    "history stats",
    "history audit",
    "history export latest --format har",
    "diff",
    "diff --all --flow orders",
]
# What that commit left in the clear, or masked along with its scheme.
MASKED_SINCE = {
    "running.json": {"in-the-clear": "***", '"Authorization": "***"': '"Authorization": "Bearer ***"'},
    "reading.json": {'"value": "in-the-clear"': '"value": "***"'},
}
VARYING = {"runId", "startedAt", "durationMs", "date", "server", "sec-websocket-accept", "version"}


@pytest.fixture
def released(project, monkeypatch):
    shutil.copytree(CASE / "project", project.folder, dirs_exist_ok=True)
    project.env |= {"PASSWORD": "correct-horse", "TZ": "UTC"}
    project.api.documents["/document"] = lambda number: {"id": number, "total": 13, "items": ["tea"]}
    if RECORDING:
        monkeypatch.setattr(sys, "executable", RECORDING)
        project.env.pop("PYTHONPATH", None)
    return project


def as_far_as(old, new):
    """`new` without the fields that `old` lacks."""
    if isinstance(old, dict) and isinstance(new, dict):
        return {key: as_far_as(old[key], new[key]) for key in old if key in new}
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return [as_far_as(*pair) for pair in zip(old, new, strict=True)]
    return new


def assert_as_released(name, answers):
    if RECORDING:
        (CASE / name).write_text(json.dumps(answers, indent=1) + "\n", encoding="utf-8")
    text = (CASE / name).read_text(encoding="utf-8")
    for before, now in MASKED_SINCE[name].items():
        text = text.replace(before, now)
    old = json.loads(text)
    assert as_far_as(old, answers) == old


def steady(text):
    def without_values(pairs):
        return {key: None if key in VARYING else value for key, value in pairs}

    return json.loads(re.sub(r"127\.0\.0\.1:\d+", "127.0.0.1", text), object_pairs_hook=without_values)


def test_the_project_runs_as_it_did(released):
    collected = released.pytest("--collect-only", "-q").expect(0).out
    smoke = released.pytest("--collect-only", "-q", "-m", "klaus and smoke").expect(0).out
    run = released.run()
    answers = {
        "ids": [re.findall(r"(?m)^flows/.*", out) for out in (collected, smoke)],
        "klaus run": [run.code, steady(run.out)],
        "hook": [steady(line) for line in released.read("hook.jsonl").splitlines()],
        "lines": steady(json.dumps(released.lines() + released.lines("errors"))),
        "options": dict.fromkeys(re.findall(r"--klaus-[\w-]+", released.pytest("--help").out)),
    }
    assert_as_released("running.json", answers)


def test_its_history_reads_as_it_did(released):
    if RECORDING:
        for total in (12, 12, 12, 13):
            released.api.documents["/document"] = lambda number, total=total: {
                "id": number,
                "total": total,
                "items": [1],
            }
            released.pytest("flows/orders.yaml", "flows/rows.yaml", *(["flows/streams.yaml"] if total == 13 else []))
        shutil.rmtree(CASE / "stored", ignore_errors=True)
        shutil.move(released.folder / ".klaus", CASE / "stored")
    shutil.copytree(CASE / "stored", released.folder / ".klaus")
    answers = {}
    for query in QUERIES:
        result = released.klaus(*query.split())
        answers[query] = [
            result.code,
            result.err,
            json.loads(re.sub(r'"version":"[\d.]+"}', '"version":""}', result.out)),
        ]
    with running_ui(released) as ui:
        pages = ["/", "/runs/latest", "/runs/previous", "/compare", "/trends", "/flows"]
        links = sorted({link for page in pages for link in re.findall(r'href="(/[^"]*)"', ui.get(page).text)})
        answers["addresses"] = {link: ui.get(link.replace("&amp;", "&")).status_code for link in pages + links}
    assert_as_released("reading.json", answers)
