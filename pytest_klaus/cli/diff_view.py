"""A comparison of two runs on a terminal."""

from collections.abc import Iterator

from rich.text import Text

from pytest_klaus.cli.run_view import run_heading
from pytest_klaus.history.comparison import StepComparison
from pytest_klaus.model.identity import distinct_titles
from pytest_klaus.model.runs import Run
from pytest_klaus.render.changes import change_text, noise_note
from pytest_klaus.render.comparison import caveats, not_run_note, tally
from pytest_klaus.render.text import clipped, short_id

_KIND_STYLES = {"added": "green", "removed": "red", "type": "red", "changed": "", "reordered": ""}
_DIFFERENCES_PER_STEP = 30


def comparison_parts(a: Run, b: Run, steps: list[StepComparison], not_compared: int = 0) -> Iterator[Text]:
    for label, run in (("from", a), ("to", b)):
        yield Text.assemble(f"{label:<5}", (short_id(run.run_id), "bold"), "  ", run_heading(run))
    titles = distinct_titles(step.id.flow for step in steps)
    for step in steps:
        if step.state != "same" and not step.was_not_run:
            yield from _step_parts(step, f"{clipped(titles[step.id.flow], 160)} > {clipped(step.id.title, 80)}")
    if note := not_run_note(steps):
        yield Text(f"\n{note}", "dim")
    hidden = sum(step.hidden for step in steps)
    yield Text(f"\n{tally(steps)}" + (f"; {noise_note(hidden)} (--all shows them)" if hidden else ""))
    yield from (Text(note, "dim") for note in caveats(a, steps, not_compared))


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
