"""A comparison of two runs on a terminal."""

from collections import Counter
from collections.abc import Iterator

from rich.text import Text

from pytest_klaus.base.values import counted
from pytest_klaus.cli.run_view import run_heading
from pytest_klaus.history.comparison import StepComparison
from pytest_klaus.model.identity import distinct_titles
from pytest_klaus.model.runs import Run
from pytest_klaus.render.changes import STILL_LEARNING, change_text, noise_note
from pytest_klaus.render.text import clipped, short_id

_KIND_STYLES = {"added": "green", "removed": "red", "type": "red", "changed": "", "reordered": ""}
_DIFFERENCES_PER_STEP = 30
_FLOWS_NAMED = 3


def comparison_parts(a: Run, b: Run, steps: list[StepComparison], not_compared: int = 0) -> Iterator[Text]:
    for label, run in (("from", a), ("to", b)):
        yield Text.assemble(f"{label:<5}", (short_id(run.run_id), "bold"), "  ", run_heading(run))
    titles = distinct_titles(step.id.flow for step in steps)
    for step in steps:
        if step.state != "same" and not step.was_not_run:
            yield from _step_parts(step, f"{clipped(titles[step.id.flow], 160)} > {clipped(step.id.title, 80)}")
    if not_run := [step for step in steps if step.was_not_run]:
        flows = list(dict.fromkeys(titles[step.id.flow] for step in not_run))
        names = ", ".join(clipped(name, 60) for name in flows[:_FLOWS_NAMED]) + (
            ", ..." if flows[_FLOWS_NAMED:] else ""
        )
        yield Text(
            f"\nnot run this time: {counted(len(not_run), 'step')} of {counted(len(flows), 'flow')} ({names})", "dim"
        )
    counts = Counter("not run" if step.was_not_run else step.state for step in steps)
    states = ", ".join(f"{count:,} {state}" for state, count in sorted(counts.items()))
    hidden = sum(step.hidden for step in steps)
    yield Text(
        f"\n{counted(len(steps), 'step')}: {states}" + (f"; {noise_note(hidden)} (--all shows them)" if hidden else "")
    )
    if not_compared:
        yield Text(f"Not compared, since history lacks the other side: {counted(not_compared, 'step')}.", "yellow")
    if further := sum(step.compared_with is not None for step in steps):
        yield Text(
            f"Compared with an earlier run, since {short_id(a.run_id)} lacks them: {counted(further, 'step')}.", "dim"
        )
    if any(step.is_learning for step in steps):
        yield Text(STILL_LEARNING, "dim")


def _step_parts(step: StepComparison, title: str) -> Iterator[Text]:
    state = "" if step.state == "different" else f"  {step.state}"
    since = f"  since {short_id(step.compared_with)}" if step.compared_with else ""
    yield Text.assemble("\n", (title, "bold"), (state, _KIND_STYLES.get(step.state, "")), (since, "dim"))
    changes = step.grouped
    for change in changes[:_DIFFERENCES_PER_STEP]:
        style = "dim" if change.is_noise else _KIND_STYLES[change.kind]
        yield Text(f"  {change_text(change)}{' (noise)' if change.is_noise else ''}", style)
    if step.error and changes:
        yield Text(f"  {clipped(step.error, 400)}", "magenta")
    if more := sum(change.items for change in changes[_DIFFERENCES_PER_STEP:]):
        yield Text(f"  ... {more:,} more; --json lists them all", "dim")
