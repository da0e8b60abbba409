"""A run's drift, in words and as JSON."""

from collections.abc import Iterable

from pytest_klaus.base.values import counted
from pytest_klaus.model.identity import FlowId, StepId, distinct_titles
from pytest_klaus.model.records import JsonObject
from pytest_klaus.model.run_records import Drift
from pytest_klaus.model.runs import Run
from pytest_klaus.render.text import clipped

_LINES = 20
_MAX_ALIGNED_WIDTH = 50


def drift_text(drift: Drift) -> str:
    return f"{clipped(drift.path, 160)}: {clipped(drift.in_words, 80)}"


def drift_heading(run: Run) -> str:
    noun = "step" if any(drift.failed for _, drift in run.drift) else "passing step"
    noun = "operation" if all(drift.operation for _, drift in run.drift) else noun
    return f"{counted(run.drifted_steps, noun)} changed shape"


def drift_lines(run: Run) -> list[str]:
    """The same change in several data rows is shown once, with the number of rows; likewise in an operation's tests."""
    titles = distinct_titles(flow for flow, _ in run.drift)
    titles_of_all_rows = distinct_titles(flow._replace(iteration=None) for flow, _ in run.drift)
    flows: dict[tuple[FlowId, str, str], dict[FlowId, None]] = {}
    tests: dict[tuple[str, str], set[FlowId]] = {}
    for flow, drift in run.drift:
        if drift.operation:
            tests.setdefault((drift.operation, drift_text(drift)), set()).add(flow)
            continue
        step = StepId(flow, drift.step, drift.loop).title
        flows.setdefault((flow._replace(iteration=None), step, drift_text(drift)), {})[flow] = None
    noun = "test" if run.test_count else "flow"
    lines = [(clipped(name, 160), f"{text} ({counted(len(tests[name, text]), noun)})") for name, text in sorted(tests)]
    for (flow, step, text), rows in sorted(flows.items(), key=lambda pair: (pair[0][0].file or "", pair[0][0].name)):
        title = titles_of_all_rows[flow] if len(rows) > 1 else titles[next(iter(rows))]
        note = f" ({counted(len(rows), 'row')})" if len(rows) > 1 else ""
        lines.append((f"{clipped(title, 120)} > {clipped(step, 120)}", text + note))
    width = min(max((len(step) for step, _ in lines[:_LINES]), default=0), _MAX_ALIGNED_WIDTH)
    more = [f"  ... {len(lines) - _LINES:,} more; klaus history runs --json has them"] if lines[_LINES:] else []
    return [*(f"  {step:<{width}}  {text}" for step, text in lines[:_LINES]), *more]


def drift_summary(run: Run) -> list[str]:
    """Texts for the end of a run. One may have several lines."""
    texts = ["\n".join([drift_heading(run), *drift_lines(run)])] if run.drift else []
    if any(drift.failed for _, drift in run.drift):
        texts.append(
            "drift fails until the API is mended, or one run with --klaus-drift=warn (--drift warn) accepts it"
        )
    return texts


def uncompared_notes(run: Run) -> list[str]:
    count = sum(flow.record.uncompared for flow in run.flows if flow.record)
    return [f"drift was not checked for {counted(count, 'step')}: history has nothing to compare with"] if count else []


def drift_json(drift: Iterable[tuple[FlowId, Drift]]) -> list[JsonObject]:
    found = []
    for flow, change in drift:
        fields = {"flow": flow.name} | {
            name: getattr(change, name) for name in ("step", "path", "kind", "before", "after")
        }
        optional = {"file": flow.file, "iteration": flow.iteration, "param": flow.param, "loop": change.loop}
        optional["operation"] = change.operation
        found.append(fields | {name: value for name, value in optional.items() if value is not None})
    return found
