"""Where pytest's verdict on a flow is not the flow's own: a mark, or a fixture that skipped or raised."""

from collections.abc import Mapping
from pathlib import Path

import pytest
from msgspec.structs import replace

from pytest_klaus.base.errors import Problem
from pytest_klaus.engine.engine import Engine
from pytest_klaus.model.run_records import FlowRecord
from pytest_klaus.plugin.collect.flow_test import FlowTest
from pytest_klaus.plugin.compat.fixtures import lacks_a_parameter
from pytest_klaus.plugin.run import failure_reports
from pytest_klaus.plugin.run.failure_reports import headline_of
from pytest_klaus.render.problems import problems_text
from pytest_klaus.render.text import printable_lines


def amended(record: FlowRecord, report: pytest.TestReport, *, has_run: bool) -> FlowRecord:
    """`report` is already masked. `has_run`: the flow's steps had their turn."""
    if report.passed:
        return record
    if not has_run and record.unfinished:
        record = replace(record, unfinished=False, problem=None)
    if hasattr(report, "wasxfail"):
        return replace(record, expected_to_fail=True, reason=record.reason if has_run else "xfail")
    if report.skipped and isinstance(report.longrepr, tuple):
        reason = report.longrepr[2].removeprefix("Skipped: ")
        return record if has_run or record.problem else replace(record, status="skipped", reason=reason)
    if has_run and record.went_wrong and report.when == "call":
        return record
    what = "the test" if report.when == "call" else f"its {report.when}"
    problem = printable_lines(f"{what} failed: {headline_of(report)}")
    return replace(
        record,
        status="failed" if report.when == "call" and has_run else "error",
        problem="\n".join(filter(None, [record.problem, problem])),
        expected_to_fail=False,
    )


def reword(
    report: pytest.TestReport,
    call: pytest.CallInfo[None],
    item: pytest.Item,
    test: FlowTest,
    engine: Engine,
    folder: Path,
) -> None:
    if call.when == "call" and test.outcome and test.outcome.record.went_wrong:
        return
    if call.excinfo and isinstance(call.excinfo.value, pytest.FixtureLookupError):
        report.longrepr = _missing_fixture(test, call.excinfo.value.argname, folder) or report.longrepr
    elif lacks_a_parameter(report):
        report.longrepr = f'a fixture of this flow has params: name it under "fixtures"\n\n{report.longreprtext}'
    if report.skipped and call.when == "call" and isinstance(report.longrepr, tuple):
        report.longrepr = (str(item.path), test.line, report.longrepr[2])
    values = getattr(item, "funcargs", None) or {}
    given = values.get("klaus_vars")
    for case in test.case.with_needs():
        engine.learn_fixtures(case, [values, given if isinstance(given, Mapping) else {}])
    failure_reports.mask_failure(report, call, engine.masker_for(test.case))


def _missing_fixture(test: FlowTest, name: str | None, folder: Path) -> str | None:
    for flow in (flow for case in test.case.with_needs() for flow in case.flow.with_inner):
        remedy = "pytest --fixtures lists them"
        if name in flow.written.fixtures:
            place = flow.written.place("fixtures")
        elif caller := next((step for step in flow.steps if step.call == name), None):
            place, remedy = caller.place("call"), f'"call" names a fixture whose value is a function; {remedy}'
        else:
            continue
        return problems_text([Problem(place, f'there is no fixture "{name}"', remedy)], folder)
    return None
