"""What drift adds to a run, and how a diff grows with the length of a list."""

import json
import re
import time
import uuid
from collections.abc import Callable, Iterator
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

from benchmarks.flows import FLOWS, as_flows
from benchmarks.measuring import Command, Cost, Figure, Stopwatch, instruction_ratio, medians, ratio
from benchmarks.server import running_server
from pytest_klaus.history.comparison import compare_runs
from pytest_klaus.history.reader import Reader
from pytest_klaus.model.records import timestamp

EARLIER_RUNS = 100
ITEMS = 50_000
OPERATIONS = 1000
LINES_PER_OPERATION = 10


def drift(folder: Path, stopwatch: Stopwatch) -> Iterator[Figure]:
    with running_server() as url:
        # With `fail`, the summary would say if a step had found nothing to compare with.
        on, off = (as_flows(folder / mode, url, FLOWS, f"--klaus-drift={mode}") for mode in ("fail", "off"))
        for command in (on, off):
            # With no earlier run at all, `fail` is an error.
            replace(command, arguments=[*command.arguments, "--klaus-drift=warn"]).cost()
            _repeat_the_run(command.folder / ".klaus" / "history")
        ours, without = stopwatch.compare(on, off, times=2)
    logged = (
        line for path in (on.folder / ".klaus" / "runs").glob("*.jsonl") for line in path.read_bytes().splitlines()
    )
    assert not any(b'"uncompared"' in line for line in logged)
    yield ratio(f"{FLOWS} flows with drift and {EARLIER_RUNS} earlier runs, against no drift", ours, without, 1.05)


def baseline(folder: Path, stopwatch: Stopwatch) -> Iterator[Figure]:
    with running_server() as url:
        checked, plain = (as_flows(folder / name, url, FLOWS) for name in "ab")
        checked.cost()
        Command(checked.folder, ["-m", "pytest_klaus", "accept"], "with 2 operations, was written").cost()
        with (checked.folder / "klaus.baseline.yaml").open("a", encoding="utf-8") as file:
            for number in range(OPERATIONS - 2):
                print(f"  GET /shelf-{number}/{{id}} 200:", file=file)
                file.writelines(f"    $.member_{number % 50}_{n}: string | null\n" for n in range(LINES_PER_OPERATION))
        yield instruction_ratio(
            f"{FLOWS} flows with a baseline of {OPERATIONS:,} operations, against none", checked, plain, 1.05
        )


def stable_values(folder: Path, stopwatch: Stopwatch) -> Iterator[Figure]:
    """Both have drift. In one, no earlier run selected the same tests, so no value is compared."""
    with running_server() as url:
        compared, other = (as_flows(folder / name, url, FLOWS) for name in "ab")
        for command in (compared, other):
            command.cost()
            _repeat_the_run(command.folder / ".klaus" / "history", command.folder / ".klaus" / "runs")
        for path in (other.folder / ".klaus" / "runs").iterdir():
            path.write_bytes(path.read_bytes().replace(b'"selection":"', b'"selection":"0'))
        name = f"{FLOWS} flows that compare values with {EARLIER_RUNS} earlier runs, against none"
        yield instruction_ratio(name, compared, other, 1.05)


def _repeat_the_run(*logs: Path) -> None:
    """Puts copies of it before it, each a second earlier."""
    run_ids = {age: str(uuid.uuid4()) for age in range(EARLIER_RUNS - 1, 0, -1)}
    for path in (max(log.iterdir()) for log in logs):
        lines = path.read_text(encoding="utf-8")
        first = json.loads(lines.partition("\n")[0])
        with path.open("w", encoding="utf-8") as file:
            for age, run_id in run_ids.items():
                moment = timestamp(datetime.fromisoformat(first["startedAt"]) - timedelta(seconds=age))
                copy = lines.replace(first["runId"], run_id)
                file.write(re.sub('"startedAt":"[^"]*"', f'"startedAt":"{moment}"', copy))
            file.write(lines)


def long_lists(folder: Path, stopwatch: Stopwatch) -> Iterator[Figure]:
    for words, member in (("with ids", "id"), ("without ids", "number")):
        diffs = [_diff(folder / f"{member}{count}", member, count) for count in (ITEMS, ITEMS // 10)]
        rounds = [[diff() for diff in diffs] for _ in range(3 * stopwatch.rounds)]
        many, few = medians(rounds)
        yield ratio(f"a diff of {ITEMS:,} items {words}, against {ITEMS // 10:,}", many, few, 12)


def _diff(root: Path, member: str, count: int) -> Callable[[], Cost]:
    """One item is new, one has moved, and one in a hundred has lost a member."""
    old = [{member: number, "name": "tea", "price": number % 900, "tags": ["new"]} for number in range(count)]
    new = [{key: v for key, v in item.items() if key != "tags" or n % 100 != 50} for n, item in enumerate(old)]
    new = [{member: -1}, *new[1:], new[0]]
    (root / "history").mkdir(parents=True)
    with (root / "history" / f"{datetime.now(UTC).date()}.jsonl").open("w", encoding="utf-8") as file:
        for run, body in enumerate((old, new)):
            head = {"v": 1, "runId": str(run), "flow": "a", "step": "b", "startedAt": timestamp(datetime.now(UTC))}
            print(json.dumps(head | {"status": "passed", "response": {"status": 200, "body": body}}), file=file)

    def cost() -> Cost:
        started = time.process_time()
        reader = Reader(root)
        before, after = reader.entries(reader.files[0])
        (step,) = compare_runs(reader, [before], [after])
        assert (len(step.differences), len(step.grouped)) == (2 + count // 100, 3)
        return Cost(time.process_time() - started, 0)

    return cost
