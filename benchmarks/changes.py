"""What drift adds to a run, and how a diff grows with the length of a list."""

import json
import re
import time
import uuid
from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path

from benchmarks.flows import FLOWS, as_flows
from benchmarks.measuring import Cost, Figure, Stopwatch, medians, ratio
from benchmarks.server import running_server
from pytest_klaus.history.comparison import compare_runs
from pytest_klaus.history.reader import Reader
from pytest_klaus.model.records import timestamp

EARLIER_RUNS = 100
ITEMS = 50_000


def drift(folder: Path, stopwatch: Stopwatch) -> Iterator[Figure]:
    with running_server() as url:
        # With `fail`, the summary would say if a step had found nothing to compare with.
        on, off = (as_flows(folder / mode, url, FLOWS, f"--klaus-drift={mode}") for mode in ("fail", "off"))
        for command in (on, off):
            command.cost()
            _repeat_the_run(command.folder / ".klaus" / "history")
        ours, without = stopwatch.compare(on, off, times=2)
    logged = (
        line for path in (on.folder / ".klaus" / "runs").glob("*.jsonl") for line in path.read_bytes().splitlines()
    )
    assert sum(b'"uncompared"' in line for line in logged) == FLOWS, "only the first run has nothing to compare with"
    yield ratio(f"{FLOWS} flows with drift and {EARLIER_RUNS} earlier runs, against no drift", ours, without, 1.05)


def _repeat_the_run(history: Path) -> None:
    """Puts copies of it before it, each a second earlier."""
    path = max(history.iterdir())
    lines = path.read_text(encoding="utf-8")
    first = json.loads(lines.partition("\n")[0])
    with path.open("w", encoding="utf-8") as file:
        for age in range(EARLIER_RUNS - 1, 0, -1):
            moment = timestamp(datetime.fromisoformat(first["startedAt"]) - timedelta(seconds=age))
            copy = lines.replace(first["runId"], str(uuid.uuid4()))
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
