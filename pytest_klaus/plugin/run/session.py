"""The side of a run that collects and executes flows: the only process, or an xdist worker."""

import hashlib
import os
import warnings
from collections.abc import Callable, Collection
from contextlib import AbstractContextManager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest
from msgspec.structs import replace

from pytest_klaus.base import garbage
from pytest_klaus.base.files import from_os, shown_path
from pytest_klaus.base.spelling import nearest
from pytest_klaus.base.values import counted
from pytest_klaus.engine.engine import Engine, EngineOptions, Fixtures
from pytest_klaus.engine.execution import Executions
from pytest_klaus.engine.interrupts import Stops
from pytest_klaus.engine.responder import RunResponder
from pytest_klaus.flow.cases import Case
from pytest_klaus.masking.masker import Masker
from pytest_klaus.masking.replacing import mask_record
from pytest_klaus.masking.secrets import Secrets
from pytest_klaus.model.identity import StepId, flow_id
from pytest_klaus.model.outcomes import FlowOutcome
from pytest_klaus.model.records import StepRecord
from pytest_klaus.model.run_records import RunProblem, SelectedFlow
from pytest_klaus.plugin import events
from pytest_klaus.plugin.collect.flow_test import FLOW_TEST, FlowTest, flow_tests
from pytest_klaus.plugin.collect.loading import FlowKeys, Loading
from pytest_klaus.plugin.collect.near_misses import NEAR_MISSES, near_miss_lines
from pytest_klaus.plugin.compat.markers import tag_marker
from pytest_klaus.plugin.compat.step_reports import StepReports
from pytest_klaus.plugin.feature import Features
from pytest_klaus.plugin.options import features_used, is_only_looking
from pytest_klaus.plugin.report.workers import listener_for
from pytest_klaus.plugin.run import failure_reports, subtests
from pytest_klaus.plugin.run.apps import AppFixtures
from pytest_klaus.plugin.run.current_test import CurrentTest
from pytest_klaus.plugin.run.outcome_builder import OutcomeBuilder, SharedOutcomes
from pytest_klaus.plugin.run_command import RunCommand
from pytest_klaus.plugin.signals import Signals, cause_of
from pytest_klaus.render.exchange import step_in_full
from pytest_klaus.render.text import printable

if TYPE_CHECKING:
    from pytest_klaus.plugin.run.app_hosting import Hosting
    from pytest_klaus.plugin.run.jobs import Jobs
    from pytest_klaus.transport.apps.mounts import Apps

_FLOW_SESSION = pytest.StashKey["FlowSession"]()


class FlowSession:
    def __init__(self, session: pytest.Session, run_id: str) -> None:
        config, options = session.config, session.config.option
        self._session = session
        self._config = config
        self._run_id = run_id
        self.folder = Path(os.path.realpath(config.invocation_params.dir))
        self._secrets = Secrets()
        self._masker = Masker(self._secrets)
        self.send = listener_for(config, run_id, self._masker.text)
        self._features = Features.of(config)
        self._joined: set[str] = set()
        responder = next(filter(None, (feature.responder(self.send) for feature in self._features)), RunResponder())
        # If not, no request is sent and no fixture is called.
        self.is_live = responder.is_live
        self.loading = Loading(config, self.folder, connects=self.is_live)
        command = RunCommand.of(config)
        self.app_fixtures = AppFixtures.of(config)
        engine_options = EngineOptions(
            options.klaus_allow_protected,
            command.is_from_ui,
            responder,
            self._secrets,
            config.rootpath,
            self._step_began,
            lambda fixture: self.app_fixtures.loops.loop_of(fixture, "klaus_app"),
        )
        self.engine = Engine(run_id, self.folder, dict(options.klaus_var), self.step_ended, engine_options)
        self._guesses_sent = 0
        self.builder = OutcomeBuilder(run_id, self.folder, self._secrets, keeps_records=command.keeps_records)
        self.marker: Callable[[str], pytest.MarkDecorator] = tag_marker(config)
        self.app_fixtures.make_hosting, self.app_fixtures.loops.own_loop = self._hosting, self.engine.loop
        self._jobs: Jobs | None = None
        self._outcomes = SharedOutcomes(self.engine, self.builder, self.warn)
        self.current = CurrentTest(self.engine, self.builder, self.folder, self.send)
        self._folders_checked: set[Path] = set()
        self._has_started = False
        self._listeners: dict[Case, Callable[[StepRecord], None]] = {}

    @classmethod
    def of(cls, session: pytest.Session, run_id: str) -> "FlowSession":
        if _FLOW_SESSION not in session.stash:
            flows = session.stash[_FLOW_SESSION] = cls(session, run_id)
            for name, plugin in (("session", flows), ("loading", flows.loading), ("current-test", flows.current)):
                session.config.pluginmanager.register(plugin, f"klaus-{name}")
            StepReports.install(session.config)
        return session.stash[_FLOW_SESSION]

    @cached_property
    def keys(self) -> FlowKeys:
        return FlowKeys(
            self._run_id, dict(self._config.option.klaus_var), self._config.option.klaus_data, self._secrets.declared
        )

    def _hosting(self) -> "Hosting":
        from pytest_klaus.plugin.run.app_hosting import Hosting

        return Hosting(self._config, self.folder, self.engine, self.send)

    def cases(self, path: Path) -> list[Case]:
        cases = self.loading.cases(path)
        for case in cases:
            self.engine.admit(case)
        return cases

    def fixtures_of(self, case: Case) -> list[str]:
        """The fixtures to set up for a case. If no `call` step runs, it needs only those under `fixtures`."""
        if self.is_live:
            return case.fixture_names
        flows = (flow for member in case.with_needs() for flow in member.flow.with_inner)
        return list(dict.fromkeys(name for flow in flows for name in flow.written.fixtures))

    def warn(self, text: str) -> None:
        self.send(events.Remark(self._masker.text(text), is_warning=True))

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_finish(self, session: pytest.Session) -> None:
        tests, problems = flow_tests(session.items), self.loading.problems()
        if is_only_looking(self._config) or not (tests or problems):
            return
        options = self._config.option
        if options.klaus_until is not None and tests:
            self.engine.until = cases_until(from_os(options.klaus_until), [test.case for _, test in tests])
            self.send(events.Remark(f'the steps after "{from_os(options.klaus_until)}" were skipped, except cleanup'))
        self.engine.learn_secrets()
        for position, item in enumerate(session.items):
            if test := item.stash.get(FLOW_TEST, None):
                test.position, test.key = position, self.keys.of(item.nodeid, test.case)
        cases = [test.case for _, test in tests]
        self._outcomes.selected = set(cases)
        selected = [SelectedFlow(t.key, t.case.flow.name, t.case.file, t.case.iteration) for _, t in tests]
        masked = [mask_record(problem, self._secrets) for problem in problems]
        self.start(selected, masked, keeps_history=any(run.history for run in self.loading.run_settings(cases)))
        if tests:
            Signals.of(self._config).take_sigterm()
        self.prepare_features(cases, [test for _, test in tests])
        for line in near_miss_lines(self._config.stash.get(NEAR_MISSES, {})):
            self.send(events.Remark(line))
        # Not beside Python tests: pytest runs the collector to warn of the files and sockets that they leave open.
        if len(tests) == len(session.items):
            garbage.freeze()
        count = self._job_count(cases)
        # An xdist worker does not know its next tests, so nothing runs ahead there.
        if count > 1 and not hasattr(self._config, "workerinput"):
            from pytest_klaus.plugin.run.jobs import Jobs

            self._jobs = Jobs(session, self.engine, self.app_fixtures, count)

    def start(self, selected: list[SelectedFlow], problems: list[RunProblem], *, keeps_history: bool) -> None:
        if not self._has_started:
            self._has_started = True
            rootdir = shown_path(Path(os.path.realpath(self._config.rootpath)), self.folder)
            self.send(events.Collected(selected, problems, self.engine.git, keeps_history, self._selection(), rootdir))

    def _selection(self) -> str:
        """A digest of which tests run, and of what decides their order."""
        options, workers = self._config.option, getattr(self._config, "workerinput", {}).get("workercount")
        cases = [test.case for _, test in flow_tests(self._session.items)]
        ways = workers, self._job_count(cases), options.klaus_until
        return hashlib.blake2b(
            ascii((ways, [item.nodeid for item in self._session.items])).encode(), digest_size=8
        ).hexdigest()

    def _job_count(self, cases: list[Case]) -> int:
        return self._config.option.klaus_jobs or min((case.config.run.jobs for case in cases), default=1)

    def prepare_features(self, cases: list[Case], selection: list[FlowTest]) -> None:
        for name in features_used(self._config.option, cases):
            feature = self._features.use(name)
            if name not in self._joined:
                self._joined.add(name)
                self.send(events.FeatureNews(name))
                feature.join(self.engine, self.send)
            feature.prepare(cases, selection, self.send)

    def execute_called(
        self,
        test: FlowTest,
        fixtures: Fixtures,
        variables: dict[str, Any],
        apps: "Apps | None",
        listener: Callable[[StepRecord], None],
    ) -> tuple[FlowOutcome, dict[str, Any], BaseException | None]:
        """For `klaus.run`: the outcome, which the caller is to `report`, and the flow's captures."""
        self.engine.admit(test.case)
        self.engine.learn_secrets()
        self.engine.learn_fixtures(test.case, fixtures)
        self.start([], [], keeps_history=test.case.config.run.history)
        Signals.of(self._config).take_sigterm()
        self.prepare_features([test.case], [])
        self.current.announce(test)
        self._listeners[test.case] = listener
        try:
            caller, param = os.environ.get("PYTEST_CURRENT_TEST", "python"), test.masked_param(self._secrets)
            with self._loops_running(test):
                result = self.engine.execute(test.case, fixtures, Stops(), param, variables, apps, caller)
        finally:
            del self._listeners[test.case]
        outcome = self._outcomes.take(result, test)
        # A test may catch the failure and call again, and must not be handed the same one.
        self.engine.forget_failures(test.case)
        return outcome, result.own.captures, self._interruption(result)

    @property
    def is_in_a_call(self) -> bool:
        """Whether `klaus.run` is running a flow."""
        return bool(self._listeners)

    def not_loaded_outcome(self, path: Path, key: str, why: str) -> FlowOutcome:
        """For a flow that `klaus.run` could not load."""
        self.start([], [], keeps_history=self.loading.catalog.run_settings(path.parent).history)
        return self.builder.not_loaded(shown_path(path, self.folder), key, why)

    def mask_report(self, report: pytest.TestReport, call: pytest.CallInfo[None]) -> None:
        failure_reports.mask_output(report, self._masker)
        failure_reports.mask_failure(report, call, self._masker)

    @pytest.hookimpl(tryfirst=True)
    def pytest_warning_recorded(self, warning_message: warnings.WarningMessage) -> None:
        failure_reports.mask_warning(warning_message, self._masker)

    def execute(self, item: pytest.Function, test: FlowTest) -> tuple[FlowOutcome, BaseException | None]:
        self._check_run_id(item)
        if test.has_run:
            self.engine.forget_failures(test.case)
        result = self._jobs.execute(item, test) if self._jobs else None
        test.has_run = True
        if result is None:
            fixtures = test.variables(item.funcargs)
            if test.param:
                self.engine.learn_fixtures(test.case, fixtures)
            apps = self.app_fixtures.apps(item.funcargs["klaus_app"])
            with self._loops_running(test):
                result = self.engine.execute(test.case, fixtures, Stops(), test.masked_param(self._secrets), apps=apps)
        if hosting := self.app_fixtures.hosting:
            test.app_traceback = hosting.traceback_of(result)
        outcome = self._outcomes.take(result, test)
        self.current.has_run(test, outcome)
        return outcome, self._interruption(result)

    def _loops_running(self, test: FlowTest) -> AbstractContextManager[None]:
        return self.app_fixtures.loops.running(["klaus_app", *test.requested])

    def _interruption(self, result: Executions) -> BaseException | None:
        hosting = self.app_fixtures.hosting
        return result.interruption or (hosting.take_exit() if hosting else None)

    def wants_subtests(self, item: pytest.Item) -> bool:
        choice = self._config.option.klaus_subtests
        if choice == "off" or not self._config.pluginmanager.has_plugin("subtests"):
            return False
        return choice == "on" or not (self._tool_misreads_subtests or subtests.may_fail_and_still_pass(item))

    @cached_property
    def _tool_misreads_subtests(self) -> bool:
        return subtests.misread_by_a_tool(self._config)

    def _step_began(self, step: StepId) -> None:
        self.send(events.StepBegan(step))

    def step_ended(self, case: Case, record: StepRecord) -> None:
        options = self._config.option
        needs_guesses = not record.credentials_masked or any(feature.wants_credentials for feature in self._features)
        if needs_guesses and (guesses := self._secrets.guesses(start := self._guesses_sent)):
            self._guesses_sent = start + len(guesses)
            self.send(events.CredentialsFound(guesses))
        self.send(events.StepEnded(record, case.config.run.history))
        if options.klaus_show:
            shown = Masker(self._secrets, case.config.mask.rules).stored(record)
            self.send(events.StepShown(flow_id(record), step_in_full(shown)))
        if listener := self._listeners.get(case):
            listener(record)

    def _check_run_id(self, item: pytest.Function) -> None:
        if item.path.parent not in self._folders_checked:
            self._folders_checked.add(item.path.parent)
            request: Any = item.funcargs["request"]
            try:
                is_overridden = request.getfixturevalue("klaus_run_id") != self._run_id
            except (Exception, pytest.fail.Exception, pytest.skip.Exception):
                is_overridden = True
            if is_overridden:
                self.warn(
                    "overriding the fixture klaus_run_id does not set the run's id; use --klaus-run-id or KLAUS_RUN_ID"
                )

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_teardown(self, nextitem: pytest.Item | None) -> None:
        """pytest is about to stop the session's fixtures, and the cleanup of flows that ran ahead needs them."""
        if nextitem is None:
            self._stop_jobs()

    def pytest_keyboard_interrupt(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        if self._has_started and (cause := cause_of(excinfo, self._config)):
            self.send(events.Interrupted(cause))
            if self._jobs:
                self._jobs.was_interrupted = True

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self) -> None:
        self.current.end()
        self._stop_jobs()
        if self._jobs:
            self._jobs.close()
            if alone := self._jobs.ran_alone:
                causes = ", ".join(f"{count} for {why}" for why, count in alone.most_common())
                self.send(events.Remark(f"{counted(alone.total(), 'flow')} ran alone: {causes}"))

    @pytest.hookimpl(specname="pytest_sessionfinish", trylast=True)
    def pytest_sessionfinish_after_fixtures(self) -> None:
        """After an interruption, pytest tears down its fixtures only now, and they may still need the event loop."""
        try:
            self.app_fixtures.close()
        finally:
            self.engine.close()

    def _stop_jobs(self) -> None:
        begun = self._jobs.stop() if self._jobs else {}
        for test, result in begun.items():
            outcome = self._outcomes.take(result, test)
            record = outcome.record
            # After -x, the run must end as it would have without jobs.
            if self._jobs and not self._jobs.was_interrupted:
                reason = "it had begun, ahead of its turn, when the run stopped"
                record = replace(record, status="incomplete", problem=None, reason=reason)
            # An execution that an earlier test shared keeps its outcome.
            if self._outcomes.is_first(result.own, outcome):
                self.current.report(test.needed, replace(outcome, record=record))
        if self._jobs and self._jobs.was_interrupted:
            self.send(events.Interrupted(Signals.of(self._config).cause))
        elif begun:
            self.send(events.Remark(f"stopped with {counted(len(begun), 'more flow')} begun; history has their steps"))


def cases_until(step: str, cases: Collection[Case]) -> dict[Case, str]:
    """The cases that have the step. If none has, that is a usage error, since the user meant to stop early."""
    found = {case: step for case in cases if any(other.name == step for other in case.flow.steps)}
    if not found:
        hint = nearest(step, {other.name for case in cases for other in case.flow.steps})
        raise pytest.UsageError(printable(f'--klaus-until: no selected flow has a step "{step}"{hint and "; "}{hint}'))
    return found
