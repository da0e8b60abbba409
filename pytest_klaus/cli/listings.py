"""What history queries print as JSON."""

from typing import TYPE_CHECKING

from pytest_klaus.base.values import ABSENT
from pytest_klaus.model.records import STATUSES, JsonObject, timestamp

if TYPE_CHECKING:
    from pytest_klaus.compare.differences import Difference
    from pytest_klaus.features.audit.search import Exposure
    from pytest_klaus.history.comparison import StepComparison
    from pytest_klaus.history.stats import StepStats
    from pytest_klaus.model.runs import Run


def _given(**fields: object) -> JsonObject:
    return {key: value for key, value in fields.items() if value}


def run_summary_json(run: "Run") -> JsonObject:
    from pytest_klaus.features.drift.text import drift_json
    from pytest_klaus.history.missing_lines import missing_lines

    fields: JsonObject = {"runId": run.run_id, "startedAt": timestamp(run.started_at), "durationMs": run.duration_ms}
    fields |= {"status": run.status, "flows": run.flow_count} | {status: run.counts[status] for status in STATUSES}
    fields |= _given(env=run.env, git=run.git) | {"problems": run.problems}
    return fields | _given(drift=drift_json(run.drift), missingSteps=missing_lines(run).total())


def stats_json(stats: "StepStats") -> JsonObject:
    flow = stats.id.flow
    fields = {"flow": flow.name, "step": stats.id.step} | _given(file=flow.file, env=flow.env)
    fields |= {str(status): count for status, count in stats.counts.items()} | {"retried": stats.retried}
    return fields | {"p50Ms": stats.p50_ms, "p95Ms": stats.p95_ms, "flaky": stats.flaky, "slower": stats.slower}


def exposure_json(exposure: "Exposure", lines: int) -> JsonObject:
    fields = {"flow": exposure.flow, "step": exposure.step, "place": exposure.path, "kind": exposure.kind}
    member = {"member": exposure.member} if exposure.member else {}
    return fields | {"setting": exposure.setting, "lines": lines} | member


def comparison_json(step: "StepComparison") -> JsonObject:
    flow = step.id.flow
    fields = {"flow": flow.name, "step": step.id.step}
    fields |= _given(file=flow.file, iteration=flow.iteration, param=flow.param, loop=step.id.loop)
    fields |= _given(comparedWith=step.compared_with)
    differences = [*map(_difference_json, step.differences)]
    return fields | {"state": step.state, "differences": differences, "hidden": step.hidden}


def _difference_json(difference: "Difference") -> JsonObject:
    before, after = (None if value is ABSENT else value for value in (difference.before, difference.after))
    fields = {"path": difference.path, "kind": difference.kind, "before": before, "after": after}
    return fields | ({"noise": True} if difference.is_noise else {})
