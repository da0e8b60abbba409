"""A comparison of two runs on a terminal."""

from collections import Counter
from collections.abc import Iterator

from rich.text import Text

from pytest_klaus.history.comparison import StepComparison
from pytest_klaus.identity import distinct_titles
from pytest_klaus.render.changes import STILL_LEARNING, change_text, noise_note
from pytest_klaus.render.run_view import run_heading
from pytest_klaus.render.text import clipped, short_id
from pytest_klaus.runs import Run
from pytest_klaus.values import counted

_KIND_STYLES = {"added": "green", "removed": "red", "type": "red", "changed": ""}
_DIFFERENCES_PER_STEP = 30


def comparison_parts(a: Run, b: Run, steps: list[StepComparison]) -> Iterator[Text]:
    for label, run in (("from", a), ("to", b)):
        yield Text.assemble(f"{label:<5}", (short_id(run.run_id), "bold"), "  ", run_heading(run))
    titles = distinct_titles(step.id.flow for step in steps)
    for step in steps:
        if step.state != "same":
            title = f"{clipped(titles[step.id.flow], 160)} > {clipped(step.id.title, 80)}"
            state = "" if step.state == "different" else f"  {step.state}"
            yield Text.assemble("\n", (title, "bold"), (state, _KIND_STYLES.get(step.state, "")))
        for difference in step.differences[:_DIFFERENCES_PER_STEP]:
            style = "dim" if difference.is_noise else _KIND_STYLES[difference.kind]
            yield Text(f"  {change_text(difference)}{' (noise)' if difference.is_noise else ''}", style)
        if step.error and step.differences:
            yield Text(f"  {clipped(step.error, 400)}", "magenta")
        if len(step.differences) > _DIFFERENCES_PER_STEP:
            yield Text(f"  ... {len(step.differences) - _DIFFERENCES_PER_STEP:,} more; --json lists them all", "dim")
    states = ", ".join(f"{count:,} {state}" for state, count in sorted(Counter(step.state for step in steps).items()))
    hidden = sum(step.hidden for step in steps)
    yield Text(
        f"\n{counted(len(steps), 'step')}: {states}" + (f"; {noise_note(hidden)} (--all shows them)" if hidden else "")
    )
    if any(step.is_learning for step in steps):
        yield Text(STILL_LEARNING, "dim")
