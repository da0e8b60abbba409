"""Reports the steps of a finished flow as subtests.

The steps have run by now. Raising inside a subtest would make -x abandon a flow's cleanup and swallow a timeout.

Leans on subtests reading `config.option.capture` each time: capturing an empty subtest is two thirds of its cost.
"""

from typing import Any

import pytest

from pytest_klaus.model.outcomes import StepOutcome
from pytest_klaus.plugin.compat import step_reports
from pytest_klaus.render.text import printable

CURRENT_STEP = pytest.StashKey[StepOutcome]()


def misread_by_a_tool(config: pytest.Config) -> bool:
    """VS Code keeps only a test's first report. TeamCity and PyCharm count each as another test."""
    plugins = config.pluginmanager.list_name_plugin()
    return any("vscode_pytest" in name or type(plugin).__name__ == "EchoTeamCityMessages" for name, plugin in plugins)


def may_fail_and_still_pass(item: pytest.Item) -> bool:
    """A failed subtest would stay on record though the flow is xfailed, or passes when it is rerun."""
    options = item.config.option
    reruns = getattr(options, "reruns", None) or getattr(options, "force_reruns", None)
    if item.config.pluginmanager.has_plugin("rerunfailures"):
        reruns = reruns or item.config.getini("reruns")
    return bool(reruns or item.get_closest_marker("xfail") or item.get_closest_marker("flaky"))


def report_steps(item: pytest.Function, steps: list[StepOutcome]) -> None:
    # Asked for only now: a function-scoped fixture among the flow's own would keep it from running beside others.
    request: Any = item.funcargs["request"]
    subtests: pytest.Subtests = request.getfixturevalue("subtests")
    options = item.config.option
    capture = getattr(options, "capture", "no")
    # An empty subtest has no output, and capturing it would be two thirds of its cost.
    options.capture = "no"
    try:
        for step in steps:
            item.stash[CURRENT_STEP] = step
            with subtests.test(printable(step.name)):
                pass
    finally:
        options.capture = capture
        if CURRENT_STEP in item.stash:
            del item.stash[CURRENT_STEP]


def describe(report: pytest.TestReport, item: pytest.Item) -> None:
    """Makes the report of an empty subtest that of its step. The failure text is on the flow's report, once."""
    step = item.stash[CURRENT_STEP]
    setattr(report, step_reports.MARK, step.status)
    vars(report).pop("wasxfail", None)
    report.sections = []
    if step.status == "passed":
        report.outcome, report.longrepr = "passed", None
    elif step.status == "skipped":
        report.outcome, report.longrepr = "skipped", (report.location[0], step.line, f"Skipped: {step.headline}")
    else:
        report.outcome, report.longrepr = "failed", step.headline
