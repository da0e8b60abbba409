"""Commands that report on much history: the audit, a long table, and the list of runs."""

import json
import random
import uuid
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path

from benchmarks import history
from benchmarks.measuring import Command, Figure, Stopwatch, ratio

AUDITED_DAYS = 20
DISTINCT_STEPS = 20_000
# Well past the seven days that a listing looks back for a run's earlier lines.
LISTED_DAYS = 20

_NEWEST = datetime(2026, 6, 1, 6, tzinfo=UTC)


def over_history(folder: Path, stopwatch: Stopwatch) -> Iterator[Figure]:
    audited, wide, short, long = (folder / name for name in "abcd")
    history.write_history(audited, AUDITED_DAYS)
    lines = AUDITED_DAYS * history.RUNS_PER_DAY * history.FLOWS * history.STEPS
    write_runs(wide, days=3, runs_per_day=1, flows=DISTINCT_STEPS // history.STEPS)
    newest = write_runs(short, LISTED_DAYS, runs_per_day=10, flows=5)
    write_runs(long, 10 * LISTED_DAYS, runs_per_day=10, flows=5)
    last_flow = f"flow {DISTINCT_STEPS // history.STEPS - 1}"

    def command(where: Path, expected: str, *arguments: str) -> Command:
        return Command(where, ["-m", "pytest_klaus", "history", *arguments], expected)

    parsing, auditing, as_text, as_json, listing, longer_listing = stopwatch.compare(
        Command(audited, ["-c", history.PARSE_ALL], str(lines)),
        command(audited, "Nothing that looks like a credential", "audit", "--text"),
        command(wide, last_flow, "stats", "--text"),
        command(wide, last_flow, "stats", "--json"),
        command(short, newest, "runs"),
        command(long, newest, "runs"),
    )
    yield ratio(f"`history audit` of {lines:,} lines, against parsing them", auditing, parsing, 3)
    yield ratio(f"`history stats` for {DISTINCT_STEPS:,} steps as text, against JSON", as_text, as_json, 2)
    yield ratio("`history runs` with ten times the days, run logs included", longer_listing, listing, 1.2)


def write_runs(project: Path, days: int, runs_per_day: int, flows: int) -> str:
    """Steps and their run log. Returns the id of the newest run."""
    dice = random.Random(1)
    run_ids = []
    for age in range(days):
        morning = _NEWEST - timedelta(days=age)
        logs: dict[str, list[str]] = {"history": [], "runs": []}
        for hour in reversed(range(runs_per_day)):
            run_ids.append(str(uuid.UUID(int=dice.getrandbits(128), version=4)))
            steps, run_log = _run(dice, run_ids[-1], morning + timedelta(hours=hour), flows)
            logs["history"][:0], logs["runs"][:0] = steps, run_log
        for name, lines in logs.items():
            (project / ".klaus" / name).mkdir(parents=True, exist_ok=True)
            (project / ".klaus" / name / f"{morning.date()}.jsonl").write_text("".join(lines), encoding="utf-8")
    return run_ids[0]


def _run(dice: random.Random, run_id: str, start: datetime, flows: int) -> tuple[list[str], list[str]]:
    head = {"v": 1, "runId": run_id, "part": run_id[:8], "startedAt": start.isoformat()}
    selected = [{"key": f"{flow:016x}", "flow": f"flow {flow}", "file": f"flows/{flow}.yaml"} for flow in range(flows)]
    steps, outcomes = [], []
    for flow, named in enumerate(selected):
        moment = start + timedelta(seconds=flow)
        offsets: dict[str, list[int]] = {}
        for step in range(history.STEPS):
            steps.append(history.step_line(dice, run_id, moment + timedelta(milliseconds=100 * step), flow, step))
            offsets.setdefault("failed" if '"status":"failed"' in steps[-1] else "passed", []).append(100 * step)
        outcome = {"kind": "flow", "startedAt": moment.isoformat(), "status": min(offsets), "execution": flow + 1}
        outcomes.append(head | named | outcome | {"env": "staging", "durationMs": 1000, "steps": offsets})
    end = {"kind": "end", "status": min(outcome["status"] for outcome in outcomes), "outcomes": flows}
    run_log = [head | {"kind": "start", "flows": selected}, *outcomes, head | end | {"durationMs": 1000 * flows}]
    return steps, [json.dumps(line, separators=(",", ":")) + "\n" for line in run_log]
