"""Replaying a run, against the run itself."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from benchmarks.flows import FLOWS, as_flows
from benchmarks.measuring import Figure, Stopwatch, ratio
from benchmarks.server import running_server


def against_the_run(folder: Path, stopwatch: Stopwatch) -> Iterator[Figure]:
    with running_server() as url:
        live = as_flows(folder / "a", url, FLOWS)
        replay = replace(live, arguments=[*live.arguments, "--klaus-replay=latest"])
        sent, replayed = stopwatch.compare(live, replay)
    yield ratio(f"replaying {FLOWS} flows, against running them", replayed, sent, 1)
