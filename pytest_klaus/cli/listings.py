"""What the commands print as JSON."""

from typing import TYPE_CHECKING

from pytest_klaus.base.values import ABSENT
from pytest_klaus.model.records import STATUSES, JsonObject, timestamp

if TYPE_CHECKING:
    from pytest_klaus.compare.differences import Difference
    from pytest_klaus.history.comparison import StepComparison
    from pytest_klaus.history.stats import StepStats
    from pytest_klaus.model.outcomes import FlowOutcome, RunOutcome
    from pytest_klaus.model.runs import Run


def _given(**fields: object) -> JsonObject:
    return {key: value for key, value in fields.items() if value}


def run_json(outcome: "RunOutcome") -> JsonObject:
    run, counts = outcome.run, outcome.run.counts
    return {
        "version": 2,
        "runId": run.run_id,
        "startedAt": timestamp(run.started_at),
        "durationMs": run.duration_ms,
        "status": run.status,
        "summary": {"flows": len(run.flows), "steps": counts.total()} | {status: counts[status] for status in STATUSES},
        "flows": [_flow_json(flow) for flow in outcome.flows],
        "problems": run.problems,
        # Always there, so that a script need not ask whether the check was on.
        "drift": [],
        "changes": [],
    }


def _flow_json(flow: "FlowOutcome") -> JsonObject:
    record = flow.record
    fields = {"name": record.flow, "file": record.file, "status": record.verdict, "durationMs": record.duration_ms}
    optional = {"iteration": record.iteration, "param": record.param}
    optional["skipReason" if record.status == "skipped" else "error"] = flow.remark
    steps = [
        {"name": step.name, "status": step.status, "durationMs": step.duration_ms} | (step.details or {})
        for step in flow.steps
    ]
    return fields | {key: value for key, value in optional.items() if value} | {"steps": steps}


def run_summary_json(run: "Run") -> JsonObject:
    from pytest_klaus.features.drift.text import changes_json, drift_json

    fields: JsonObject = {"runId": run.run_id, "startedAt": timestamp(run.started_at), "durationMs": run.duration_ms}
    fields |= {"status": run.status, "flows": run.flow_count} | {status: run.counts[status] for status in STATUSES}
    fields |= _given(env=run.env, git=run.git) | {"problems": run.problems}
    return fields | _given(
        drift=drift_json(run.drift), changes=changes_json(run.changes), missingSteps=run.missing_lines.total()
    )


def stats_json(stats: "StepStats") -> JsonObject:
    flow = stats.id.flow
    fields = {"flow": flow.name, "step": stats.id.step} | _given(file=flow.file, env=flow.env)
    fields |= {str(status): count for status, count in stats.counts.items()} | {"retried": stats.retried}
    return fields | {"p50Ms": stats.p50_ms, "p95Ms": stats.p95_ms, "flaky": stats.flaky, "slower": stats.slower}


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
