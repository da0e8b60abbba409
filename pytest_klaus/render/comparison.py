"""What a comparison of two runs says as a whole, on a terminal and in the UI."""

from collections import Counter

from pytest_klaus.base.values import counted
from pytest_klaus.history.comparison import StepComparison
from pytest_klaus.model.identity import distinct_titles
from pytest_klaus.model.runs import Run
from pytest_klaus.render.changes import STILL_LEARNING
from pytest_klaus.render.text import clipped, listed, short_id


def tally(steps: list[StepComparison]) -> str:
    counts = Counter("not run" if step.was_not_run else step.state for step in steps)
    states = ", ".join(f"{count:,} {state}" for state, count in sorted(counts.items()))
    return counted(len(steps), "step") + (f": {states}" if states else "")


def not_run_note(steps: list[StepComparison]) -> str:
    titles = distinct_titles(step.id.flow for step in steps)
    flows = Counter(clipped(titles[step.id.flow], 60) for step in steps if step.was_not_run)
    amount = f"{counted(flows.total(), 'step')} of {counted(len(flows), 'flow')}"
    return f"not run this time: {amount} ({listed(list(flows), 3)})" if flows else ""


def caveats(a: Run, steps: list[StepComparison], not_compared: int) -> list[str]:
    notes = []
    if not_compared:
        notes.append(f"Not compared, since history lacks the other side: {counted(not_compared, 'step')}.")
    if further := sum(step.compared_with is not None for step in steps):
        notes.append(
            f"Compared with an earlier run, since {short_id(a.run_id)} lacks them: {counted(further, 'step')}."
        )
    return notes + ([STILL_LEARNING] if any(step.is_learning for step in steps) else [])
