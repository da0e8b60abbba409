"""The closing lines of a run."""

from collections import Counter
from collections.abc import Mapping

from pytest_klaus.outcomes import RunOutcome, step_counts
from pytest_klaus.records import STATUSES, Status
from pytest_klaus.values import counted


def counts_text(counts: Mapping[Status, int]) -> str:
    parts = (counted(counts[s], "error") if s == "error" else f"{counts[s]:,} {s}" for s in STATUSES if counts.get(s))
    return ", ".join(parts)


def totals_line(run: RunOutcome) -> str:
    tallies = (("flow", Counter(flow.verdict for flow in run.flows)), ("step", step_counts(run.flows)))
    return ", ".join(f"{counted(c.total(), noun)}{f' ({counts_text(c)})' if c else ''}" for noun, c in tallies)


def ran_alone_line(causes: Counter[str]) -> str:
    return f"{counted(causes.total(), 'flow')} ran alone: " + ", ".join(
        f"{n} for {why}" for why, n in causes.most_common()
    )
