"""A run's drift and changed values, in words and as JSON."""

from collections import Counter
from collections.abc import Iterable

from pytest_klaus.base.values import counted
from pytest_klaus.model.identity import FlowId, StepId, distinct_titles, flow_id, step_id
from pytest_klaus.model.records import JsonObject
from pytest_klaus.model.run_records import Drift, ValueChange
from pytest_klaus.model.runs import Run
from pytest_klaus.render.text import clipped, shown_value

NOTHING_TO_COMPARE = (
    "drift is set to fail, but there is no baseline and no earlier run, so nothing was checked; klaus accept writes a"
    " baseline to commit"
)

_LINES = 20
_CHANGES_IN_A_SUMMARY = 5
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
    return _aligned(lines[:_LINES], len(lines))


def _aligned(lines: list[tuple[str, str]], total: int) -> list[str]:
    width = min(max((len(step) for step, _ in lines), default=0), _MAX_ALIGNED_WIDTH)
    more = [f"  ... {total - len(lines):,} more; klaus history runs --json has them"] if total > len(lines) else []
    return [*(f"  {step:<{width}}  {text}" for step, text in lines), *more]


def drift_summary(run: Run, unlisted: list[str], *, has_baseline: bool) -> list[str]:
    """Texts for the end of a run. One may have several lines."""
    texts = []
    if unlisted:
        heading = f"{counted(len(unlisted), 'operation')} not in the baseline, and so not checked"
        more = [f"... {len(unlisted) - _LINES:,} more"] if unlisted[_LINES:] else []
        texts.append("\n  ".join([heading, *(clipped(name, 200) for name in unlisted[:_LINES]), *more]))
    texts += ["\n".join([drift_heading(run), *drift_lines(run)])] if run.drift else []
    if texts and has_baseline:
        texts.append("if that is right, accept it: klaus accept")
    elif any(drift.failed for _, drift in run.drift):
        texts.append(
            "drift fails until the API is mended, or one run with --klaus-drift=warn (--drift warn) accepts it;"
            " klaus accept keeps the shapes in git instead"
        )
    elif texts:
        texts.append("to fail a run on such a change, commit a baseline: klaus accept")
    return texts


def change_text(change: ValueChange) -> str:
    if change.kind == "length":
        words = f"{counted(change.before, 'item')} to {change.after:,}"
    else:
        words = (
            "reordered"
            if change.kind == "reordered"
            else "{} to {}".format(*(shown_value(v, 60) for v in (change.before, change.after)))
        )
    return f"{clipped(change.path, 160)}: {words}" + (f" ({counted(change.items, 'item')})" if change.items > 1 else "")


def changes_heading(run: Run) -> str:
    steps = counted(len(set(map(step_id, run.changes))), "passing step")
    return f"{steps} changed values that had been stable"


def change_lines(run: Run, limit: int = _LINES) -> list[str]:
    """The same change in several steps of one name is shown once, and each step's first comes before any second."""
    titles = distinct_titles(map(flow_id, run.changes))
    alike: dict[tuple[str, str], list[ValueChange]] = {}
    for change in run.changes:
        alike.setdefault((change.step, change_text(change)), []).append(change)
    lines, seen = [], Counter[StepId]()
    for (_, words), (first, *others) in alike.items():
        seen[step := step_id(first)] += 1
        title = f"{clipped(titles[step.flow], 120)} > {clipped(step.title, 120)}"
        lines.append((seen[step], title, words + (f" (and in {len(others):,} more)" if others else "")))
    shown = [(title, words) for _, title, words in sorted(lines, key=lambda line: line[0])]
    return _aligned(shown if len(shown) <= limit else shown[: limit - 1], len(shown))


def changes_summary(run: Run) -> list[str]:
    lines = change_lines(run, _CHANGES_IN_A_SUMMARY)
    return ["\n".join([f"{changes_heading(run)}; see klaus diff", *lines])] if lines else []


def changes_json(changes: Iterable[ValueChange]) -> list[JsonObject]:
    return [{name: value for name, value in change.as_json().items() if name != "env"} for change in changes]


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
