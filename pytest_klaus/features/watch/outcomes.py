"""A test or a fixture as a flow of the run: its lines, and pytest's outcome for it."""

import dataclasses

import pytest
from msgspec.structs import replace

from pytest_klaus.engine.execution import Execution
from pytest_klaus.features.watch.log import Log, Logged
from pytest_klaus.features.watch.senders import Identity
from pytest_klaus.flow.loader import Flow
from pytest_klaus.masking.masker import Masker
from pytest_klaus.model.outcomes import FlowOutcome
from pytest_klaus.model.records import StepRecord
from pytest_klaus.model.run_records import FlowRecord
from pytest_klaus.plugin.collect.flow_test import FlowTest
from pytest_klaus.plugin.run import verdicts
from pytest_klaus.plugin.run.outcome_builder import OutcomeBuilder

Report = pytest.TestReport | BaseException | None

_MAX_PROBLEM = 1000


def has_failed(report: Report) -> bool:
    if isinstance(report, pytest.TestReport):
        return report.failed or (report.skipped and hasattr(report, "wasxfail"))
    return report is not None and not isinstance(report, pytest.skip.Exception)


def line_of(step: Logged, report: Report) -> StepRecord:
    """Only now is it known whether the test has failed, or has expected its request to raise."""
    if has_failed(report):
        return replace(step.record, test_failed=True)
    return replace(step.record, cause="expected") if step.record.cause == "exchange" else step.record


def outcome_of(
    log: Log, who: Identity, key: str, report: Report, builder: OutcomeBuilder, masker: Masker
) -> FlowOutcome:
    flow = Flow.without_steps(who.path, who.name)
    case = dataclasses.replace(log.settings.context.case, flow=flow, file=log.id.file or "")
    is_expected = not has_failed(report)
    results = [step.result for step in log.steps]
    expected = {index for index, result in enumerate(results) if is_expected and result.cause == "exchange"}
    results = [result._replace(evidence=None) if index in expected else result for index, result in enumerate(results)]
    is_wrong = any(result.evidence for result in results)
    first, last = results[0], results[-1]
    took = (last.started_at - first.started_at).total_seconds() * 1000 + last.duration_ms
    execution = Execution(case, who.param, first.started_at, "failed" if is_wrong else "passed", round(max(took, 0), 2))
    execution.steps, execution.checks = results, log.checks
    outcome = builder.outcome(execution, FlowTest(case, [], key=key))
    for index in expected:
        outcome.steps[index].status, outcome.steps[index].headline = "skipped", "it raised, and the test passed"
    outcome.record = _with_verdict(replace(outcome.record, source=who.source, env=None), report, masker)
    return outcome


def _with_verdict(record: FlowRecord, report: Report, masker: Masker) -> FlowRecord:
    if isinstance(report, pytest.TestReport):
        if report.skipped and not hasattr(report, "wasxfail"):
            return record if record.went_wrong else replace(record, status="skipped", reason="the test was skipped")
        record = verdicts.amended(replace(record, status="passed") if report.failed else record, report, has_run=True)
        if report.skipped:
            return replace(record, status="failed")
    elif isinstance(report, pytest.skip.Exception):
        return record if record.went_wrong else replace(record, status="skipped", reason="the fixture skipped")
    elif report is not None:
        record = replace(record, status="error", problem=f"it raised {type(report).__name__}: {report}")
    return replace(record, problem=record.problem and masker.shortened_text(record.problem)[:_MAX_PROBLEM])
