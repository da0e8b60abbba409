"""A comparison and an audit on a terminal."""

from collections import Counter
from collections.abc import Iterator

from rich.text import Text

from pytest_klaus.findings import Exposure, RunSummary, StepComparison
from pytest_klaus.render.changes import STILL_LEARNING, change_text, noise_note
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


def audit_parts(exposures: Counter[Exposure], files: list[str]) -> Iterator[Text]:
    if not exposures:
        yield Text("Nothing that looks like a credential is in the clear.")
        return
    heading = None
    for exposure in sorted(exposures):
        if heading != (heading := exposure[:2]):
            yield Text(f"{clipped(exposure.flow, 80)} > {clipped(exposure.step, 80)}", "bold")
        yield Text(f"  {clipped(exposure.place, 160)}: {exposure.kind}, in {counted(exposures[exposure], 'line')}")
        yield Text(f"    {clipped(exposure.setting, 160)}", "dim")
    yield Text(f"\n{counted(len(exposures), 'place')} in the clear. To mask them from now on, in klaus.config.yaml:\n")
    headers, secrets = (sorted({getattr(e, kind) for e in exposures} - {""}) for kind in ("header", "variable"))
    if headers:
        yield Text(f"mask:\n  headers: [{', '.join(headers)}]")
    if secrets:
        yield Text(
            f"secrets: [{', '.join(secrets)}]  # variables of these names, so capture or send the values by them"
        )
    yield Text(f"\nWhat is stored stays as it is. Before you share history, delete: {clipped(', '.join(files), 1000)}")
