"""What history queries print as JSON."""

from pytest_klaus.findings import Difference, Exposure, RunSummary, StepComparison, StepStats
from pytest_klaus.records import STATUSES, JsonObject, timestamp
from pytest_klaus.values import ABSENT


def run_summary_json(run: RunSummary) -> JsonObject:
    fields = {"runId": run.run_id, "startedAt": timestamp(run.started_at), "durationMs": run.duration_ms}
    fields |= {"status": run.status, "flows": len(run.flows)} | {status: run.counts[status] for status in STATUSES}
    return fields | {key: value for key, value in (("env", run.env), ("git", run.git)) if value}


def stats_json(stats: StepStats) -> JsonObject:
    fields: JsonObject = {"flow": stats.flow, "step": stats.step} | ({"env": stats.env} if stats.env else {})
    fields |= {str(status): count for status, count in stats.counts.items()} | {"retried": stats.retried}
    return fields | {"p50Ms": stats.p50_ms, "p95Ms": stats.p95_ms, "flaky": stats.flaky, "slower": stats.slower}


def exposure_json(exposure: Exposure, lines: int) -> JsonObject:
    return {name: getattr(exposure, name) for name in ("flow", "step", "place", "kind", "setting")} | {"lines": lines}


def comparison_json(step: StepComparison) -> JsonObject:
    fields: JsonObject = {"flow": step.flow, "step": step.step} | (
        {"iteration": step.iteration} if step.iteration else {}
    )
    return fields | {
        "state": step.state,
        "differences": [*map(_difference_json, step.differences)],
        "hidden": step.hidden,
    }


def _difference_json(difference: Difference) -> JsonObject:
    before, after = (None if value is ABSENT else value for value in (difference.before, difference.after))
    fields = {"path": difference.path, "kind": difference.kind, "before": before, "after": after}
    return fields | ({"noise": True} if difference.is_noise else {})
