"""Totals for a page that shows only part of a run."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from pytest_klaus.model.records import Status
from pytest_klaus.model.run_records import RunStatus
from pytest_klaus.model.runs import NOT_GREEN, FlowTry, Run


class Totals(NamedTuple):
    """The status and the step counts of some of a run's flows."""

    status: RunStatus
    counts: Counter[Status]


def totals_of(run: Run, tries: Iterable[FlowTry]) -> Totals:
    counted = [execution for execution in tries if not execution.is_replaced]
    statuses = {run.status_of(execution) for execution in counted}
    ranked: tuple[RunStatus, ...] = (*NOT_GREEN, "running", "passed", "skipped")
    status: RunStatus = next(filter(statuses.__contains__, ranked), "incomplete")
    return Totals(status, sum((execution.counts for execution in counted), Counter()))
