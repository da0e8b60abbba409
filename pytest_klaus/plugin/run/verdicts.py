"""Where pytest's verdict on a flow is not the flow's own: a mark, or a fixture that skipped or raised."""

import pytest
from msgspec.structs import replace

from pytest_klaus.model.run_records import FlowRecord
from pytest_klaus.plugin.run.failure_reports import headline_of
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
