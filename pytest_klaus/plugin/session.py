"""The side of a run that collects and executes flows: the only process, or an xdist worker."""

import os
from collections.abc import Generator
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

from pytest_klaus.engine.interrupts import Stops
from pytest_klaus.engine.masking import mask_text
from pytest_klaus.engine.run import Run, pending_outcome
from pytest_klaus.engine.secrets import Secrets
from pytest_klaus.errors import DefinitionError, Problem
from pytest_klaus.flow.cases import Case, Catalog, Choices
from pytest_klaus.outcomes import FlowOutcome
from pytest_klaus.paths import from_os
from pytest_klaus.plugin import subtests
from pytest_klaus.plugin.collect import FlowItem
from pytest_klaus.plugin.publisher import Publisher
from pytest_klaus.plugin.reporter import Reporter
from pytest_klaus.plugin.run_command import RunCommand
from pytest_klaus.plugin.step_reports import StepReports
from pytest_klaus.plugin.workers import reporter_for
from pytest_klaus.render.failure import needed_flow_text
from pytest_klaus.render.problems import SAID_ABOVE, location, problems_text
from pytest_klaus.render.summary import ran_alone_line
from pytest_klaus.render.text import clipped, printable_lines
from pytest_klaus.values import counted

if TYPE_CHECKING:
    from pytest_klaus.plugin.jobs import Jobs

_FLOW_SESSION = pytest.StashKey["FlowSession"]()


class FlowSession:
    def __init__(self, session: pytest.Session, run_id: str) -> None:
        config, options = session.config, session.config.option
        self._session = session
        self._config = config
        self._folder = Path(os.path.realpath(config.invocation_params.dir))
        env_file, data_file = (name and Path(name) for name in (options.klaus_env_file, options.klaus_data))
        choices = Choices(options.klaus_env and from_os(options.klaus_env), env_file, data_file)
        self._catalog = Catalog(self._folder, config.rootpath, choices)
        self._reporter = reporter_for(config, run_id)
        self._secrets = Secrets()
        publisher = Publisher(
            self._reporter, self._folder, self._secrets, keeps_records=RunCommand.of(config).keeps_records
        )
        self._run = Run(
            run_id,
            self._folder,
            dict(options.klaus_var),
            self._secrets,
            publisher.publish,
            allow_protected=options.klaus_allow_protected,
        )
        self._jobs: Jobs | None = None
        self._markers: set[str] = set()
        self._explained: set[Problem] = set()
        self._tried: set[pytest.Item] = set()
        self._prerequisites_told: dict[str, FlowOutcome] = {}

    @classmethod
    def of(cls, session: pytest.Session, run_id: str) -> "FlowSession":
        if _FLOW_SESSION not in session.stash:
            session.stash[_FLOW_SESSION] = cls(session, run_id)
            session.config.pluginmanager.register(session.stash[_FLOW_SESSION], "klaus-session")
            StepReports.install(session.config)
        return session.stash[_FLOW_SESSION]

    def cases(self, path: Path) -> list[Case]:
        cases = self._catalog.cases(path)
        for case in cases:
            self._run.admit(case)
        return cases

    def explain(self, error: DefinitionError) -> tuple[str, str]:
        """The text and the headline. A problem that many flows share, in an environment say, is shown once."""
        new = [problem for problem in error.problems if problem not in self._explained]
        self._explained.update(new)
        first = (new or error.problems)[0]
        headline = f"{location(first.place, self._folder)}: {clipped(first.message, 200)}"
        return (problems_text(new, self._folder) if new else f"{SAID_ABOVE} {headline}"), headline

    def register_marker(self, tag: str) -> None:
        if tag not in self._markers:
            self._markers.add(tag)
            self._config.addinivalue_line("markers", f"{tag}: a tag of klaus flows")

    def before_setup(self, item: FlowItem) -> None:
        self._run.get_ready()
        self._tell(item, pending_outcome(item.case))

    def execute(self, item: FlowItem) -> tuple[FlowOutcome, BaseException | None]:
        if item in self._tried:
            self._run.forget_failures(item.case)
        self._tried.add(item)
        execution = self._jobs.execute(item, self._positions[item]) if self._jobs else None
        execution = execution or self._run.execute(item.case, item.fixture_variables(item.funcargs), Stops())
        for prerequisite in execution.needed:
            if is_news := self._prerequisites_told.get(prerequisite.key) is not prerequisite:
                self._prerequisites_told[prerequisite.key] = prerequisite
                self._reporter.flow_ended(prerequisite, position=self._positions.get(item, 0) - 1)
            if any(step.went_wrong for step in prerequisite.steps):
                item.causes.append(
                    needed_flow_text(prerequisite, in_full=is_news and prerequisite.key not in self._selected)
                )
        self._tell(item, execution.outcome)
        return execution.outcome, execution.interruption

    def wants_subtests(self, item: FlowItem) -> bool:
        choice = self._config.option.klaus_subtests
        if choice == "off" or not self._config.pluginmanager.has_plugin("subtests"):
            return False
        return choice == "on" or not (self._tool_misreads_subtests or subtests.may_fail_and_still_pass(item))

    @cached_property
    def _tool_misreads_subtests(self) -> bool:
        return subtests.misread_by_a_tool(self._config)

    @cached_property
    def _positions(self) -> dict[pytest.Item, int]:
        return {item: position for position, item in enumerate(self._session.items)}

    @cached_property
    def _selected(self) -> set[str]:
        return {item.case.key for item in self._session.items if isinstance(item, FlowItem)}

    def _tell(self, item: FlowItem, outcome: FlowOutcome) -> None:
        self._reporter.flow_ended(outcome, position=self._positions.get(item, 0))

    @pytest.hookimpl(trylast=True)
    def pytest_collection_finish(self, session: pytest.Session) -> None:
        """An xdist worker does not know its next tests, so nothing runs ahead there."""
        configured = (item.case.config.run.jobs for item in session.items if isinstance(item, FlowItem))
        count = self._config.option.klaus_jobs or min(configured, default=1)
        if count > 1 and not hasattr(self._config, "workerinput"):
            from pytest_klaus.plugin.jobs import Jobs

            self._jobs = Jobs(session, self._run, count)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if subtests.CURRENT_STEP in item.stash:
            subtests.describe(report, item)
        elif isinstance(item, FlowItem):
            if call.excinfo and isinstance(call.excinfo.value, pytest.FixtureLookupError):
                report.longrepr = self._missing_fixture(item, call.excinfo.value.argname) or report.longrepr
            if report.skipped and call.when == "call" and isinstance(report.longrepr, tuple):
                report.longrepr = (str(item.path), item.line, report.longrepr[2])
            self._mask(report, item)
            if not report.passed:
                self._amend_outcome(item, report)
        return report

    def _missing_fixture(self, item: FlowItem, name: str | None) -> str | None:
        asker = next((case.flow.written for case in item.case.with_needs() if name in case.flow.written.fixtures), None)
        if asker is None:
            return None
        problem = Problem(asker.place("fixtures"), f'there is no fixture "{name}"', "pytest --fixtures lists them")
        return problems_text([problem], self._folder)

    def _mask(self, report: pytest.TestReport, item: FlowItem) -> None:
        """A fixture's traceback, output or log may hold what the flows know as secrets."""
        report.sections = [(title, mask_text(content, self._secrets)) for title, content in report.sections]
        if isinstance(report.longrepr, tuple):
            report.longrepr = (*report.longrepr[:2], mask_text(report.longrepr[2], self._secrets))
        elif report.longrepr and not (report.when == "call" and item.outcome and item.outcome.went_wrong):
            text = str(report.longrepr)
            if (masked := mask_text(text, self._secrets)) != text:
                report.longrepr = masked

    def _amend_outcome(self, item: FlowItem, report: pytest.TestReport) -> None:
        """Where pytest's verdict is not the flow's own: a mark, or a fixture that skipped or raised."""
        outcome = item.outcome or pending_outcome(item.case)
        if hasattr(report, "wasxfail"):
            amended = replace(outcome, expected_to_fail=True, problem=outcome.problem if item.outcome else "xfail")
        elif report.skipped and isinstance(report.longrepr, tuple):
            if item.outcome:
                return
            amended = replace(outcome, status="skipped", problem=report.longrepr[2].removeprefix("Skipped: "))
        elif item.outcome and item.outcome.went_wrong and report.when == "call":
            return
        else:
            crash = getattr(getattr(report.longrepr, "reprcrash", None), "message", report.longreprtext)
            what = "the test" if report.when == "call" else f"its {report.when}"
            problem = printable_lines(f"{what} failed: {crash}")
            amended = replace(
                outcome, status="failed" if report.when == "call" and item.outcome else "error", problem=problem
            )
        self._tell(item, amended)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_teardown(self, nextitem: pytest.Item | None) -> None:
        """pytest is about to stop the session's fixtures, and the cleanup of flows that ran ahead needs them."""
        if nextitem is None:
            self._stop_jobs()

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self) -> None:
        self._stop_jobs()
        if self._jobs:
            self._jobs.close()
            if self._jobs.ran_alone and isinstance(self._reporter, Reporter):
                self._reporter.notes.append(ran_alone_line(self._jobs.ran_alone))
        self._run.close()

    def _stop_jobs(self) -> None:
        if self._jobs and (count := self._jobs.stop()) and isinstance(self._reporter, Reporter):
            self._reporter.notes.append(f"stopped with {counted(count, 'more flow')} begun; history has their steps")
