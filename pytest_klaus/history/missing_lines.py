"""Steps that the run log counts but history has no line for, as after a day's file was deleted."""

from collections import Counter
from typing import TYPE_CHECKING

from pytest_klaus.base.values import counted
from pytest_klaus.model.identity import FlowId

if TYPE_CHECKING:
    from pytest_klaus.model.runs import Run


def missing_lines(run: "Run") -> Counter[FlowId]:
    """How many lines each flow lacks, over all its tries. Flows that lack none are left out."""
    missing: Counter[FlowId] = Counter()
    for execution in run.tries:
        missing[execution.id] += execution.counts.total()
    missing.subtract({flow: counts.total() for flow, counts in run.lines.items()})
    return +missing


def missing_lines_note(run: "Run") -> str:
    """Empty if no line is missing."""
    if not (count := missing_lines(run).total()):
        return ""
    return (
        f"history lacks {counted(count, 'step')} of the run {run.run_id[:8]}: "
        "a file in .klaus/history or .klaus/errors was deleted, damaged or not written"
    )
