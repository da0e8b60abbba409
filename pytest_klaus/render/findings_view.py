"""A comparison and an audit on a terminal."""

from collections import Counter
from collections.abc import Iterator

from rich.text import Text

from pytest_klaus.findings import Exposure, RunSummary, StepComparison
from pytest_klaus.render.changes import change_text, noise_note
from pytest_klaus.render.run_view import run_heading
from pytest_klaus.render.text import clipped, short_id, with_row
from pytest_klaus.values import counted

_KIND_STYLES = {"added": "green", "removed": "red", "type": "red", "changed": ""}
_DIFFERENCES_PER_STEP = 30


def comparison_parts(a: RunSummary, b: RunSummary, steps: list[StepComparison]) -> Iterator[Text]:
    for label, run in (("from", a), ("to", b)):
        yield Text.assemble(f"{label:<5}", (short_id(run.run_id), "bold"), "  ", run_heading(run))
    for step in steps:
        if step.state != "same":
            title = f"{clipped(with_row(step.flow, step.iteration), 80)} > {clipped(step.step, 80)}"
            state = "" if step.state == "different" else f"  {step.state}"
            yield Text.assemble("\n", (title, "bold"), (state, _KIND_STYLES.get(step.state, "")))
        for difference in step.differences[:_DIFFERENCES_PER_STEP]:
            style = "dim" if difference.is_noise else _KIND_STYLES[difference.kind]
            yield Text(f"  {change_text(difference)}{' (noise)' if difference.is_noise else ''}", style)
        if len(step.differences) > _DIFFERENCES_PER_STEP:
            yield Text(f"  ... {len(step.differences) - _DIFFERENCES_PER_STEP:,} more; --json lists them all", "dim")
    states = ", ".join(f"{count:,} {state}" for state, count in sorted(Counter(step.state for step in steps).items()))
    hidden = sum(step.hidden for step in steps)
    yield Text(
        f"\n{counted(len(steps), 'step')}: {states}" + (f"; {noise_note(hidden)} (--all shows them)" if hidden else "")
    )


def audit_parts(exposures: Counter[Exposure]) -> Iterator[Text]:
    heading = None
    for exposure in sorted(exposures):
        if heading != (heading := exposure[:2]):
            yield Text(f"{clipped(exposure.flow, 80)} > {clipped(exposure.step, 80)}", "bold")
        yield Text(f"  {clipped(exposure.place, 160)}: {exposure.kind}, in {counted(exposures[exposure], 'line')}")
        yield Text(f"    mask it with {clipped(exposure.setting, 160)}", "dim")
    if exposures:
        yield Text(
            f"\n{counted(len(exposures), 'place')} in the clear. A setting masks new lines only: remove the old ones."
        )
    else:
        yield Text("Nothing that looks like a credential is in the clear.")
