"""Queries over a large history, against the time that json.loads needs for its lines."""

import json
import random
import uuid
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path

from benchmarks.measuring import Command, Figure, Stopwatch, ratio

DAYS = 40
RUNS_PER_DAY = 10
FLOWS = 50
STEPS = 10

PARSE_ALL = """
import glob, json
count = 0
for name in glob.glob(".klaus/history/*.jsonl"):
    with open(name, "rb") as file:
        for line in file:
            count += json.loads(line)["v"]
print(count)
"""
_FIRST_PAGE = """
import http.cookiejar, subprocess, sys, urllib.request
command = [sys.executable, "-m", "pytest_klaus", "ui", "--port=0", "--no-open"]
with subprocess.Popen(command, stdout=subprocess.PIPE, encoding="utf-8") as ui:
    try:
        browser = urllib.request.build_opener(urllib.request.HTTPCookieProcessor(http.cookiejar.CookieJar()))
        print(browser.open(ui.stdout.readline().strip()).read().decode())
    finally:
        ui.kill()
"""


def step_line(dice: random.Random, run_id: str, moment: datetime, flow: int, step: int) -> str:
    item = dice.randrange(10**6)
    has_passed = dice.random() > 0.01
    body = {"id": item, "name": f"item {item}", "tags": ["new", "sale"], "price": 4.5, "text": "tea " * 55}
    headers = {"content-type": "application/json", "date": moment.ctime(), "x-request-id": f"{dice.getrandbits(64):x}"}
    line = {
        "v": 1,
        "runId": run_id,
        "flow": f"flow {flow}",
        "step": f"read {step}",
        "startedAt": moment.isoformat(timespec="milliseconds").replace("+00:00", "Z"),
        "durationMs": round(dice.uniform(5, 80), 2),
        "status": "passed" if has_passed else "failed",
        "request": {"method": "GET", "url": f"https://api.test/items/{item}", "headers": {"Authorization": "***"}},
        "response": {"status": 200, "headers": headers, "body": body},
        "assertions": [
            {"ok": True, "kind": "status", "expected": 200, "actual": 200, "message": "status: 200, as expected"},
            {"ok": has_passed, "kind": "body.equals", "expected": item, "actual": item, "message": f"$.id: {item}"},
        ],
        "file": f"flows/{flow}.yaml",
        "env": "staging",
        "git": {"commit": run_id.replace("-", "") + "0" * 8, "dirty": False},
    }
    return json.dumps(line, separators=(",", ":")) + "\n"


def write_history(project: Path, days: int) -> list[str]:
    """The runs' ids, newest first. A longer history has the same latest days as a shorter one."""
    dice = random.Random(1)
    folder = project / ".klaus" / "history"
    folder.mkdir(parents=True)
    run_ids = []
    for age in range(days):
        morning = datetime(2026, 6, 1, 6, tzinfo=UTC) - timedelta(days=age)
        of_the_day = [str(uuid.UUID(int=dice.getrandbits(128), version=4)) for _ in range(RUNS_PER_DAY)]
        with (folder / f"{morning.date()}.jsonl").open("w", encoding="utf-8") as file:
            for hour, run_id in enumerate(of_the_day):
                for index in range(FLOWS * STEPS):
                    moment = morning + timedelta(hours=hour, milliseconds=100 * index)
                    file.write(step_line(dice, run_id, moment, *divmod(index, STEPS)))
        run_ids += reversed(of_the_day)
    return run_ids


def queries(folder: Path, stopwatch: Stopwatch) -> Iterator[Figure]:
    project, older = folder / "a", folder / "b"
    newest, *_, oldest = write_history(project, DAYS)
    write_history(older, 10 * DAYS)

    def history(where: Path, expected: str, *arguments: str) -> Command:
        return Command(where, ["-m", "pytest_klaus", "history", *arguments], expected)

    parsing, listing, longer_listing, showing, counting, page = stopwatch.compare(
        Command(project, ["-c", PARSE_ALL], str(DAYS * RUNS_PER_DAY * FLOWS * STEPS)),
        history(project, newest),
        history(older, newest),
        history(project, oldest, "show", oldest),
        history(project, f"flow {FLOWS - 1}", "stats"),
        Command(project, ["-c", _FIRST_PAGE], newest),
    )
    yield ratio("`klaus history`, against parsing every line", listing, parsing, 0.12)
    yield ratio("`history show` of the oldest run, likewise", showing, parsing, 0.2)
    yield ratio("`history stats`, likewise", counting, parsing, 0.6)
    yield Figure("the most memory of these three", max(c.mebibytes for c in (listing, showing, counting)), 100, "MiB")
    yield ratio("`klaus history` with ten times the days", longer_listing, listing, None)
    yield ratio("starting `klaus ui` and loading its first page, against parsing every line", page, parsing, None)
