"""Follows pytest from test to test, to know whose each request is.

Within a request nothing is done but to note it. It is checked when the test's phase ends, and written after the
teardown, when the test's mocks of files and clocks are gone.
"""

import sys
from collections import Counter
from collections.abc import Generator
from functools import cache, partial
from pathlib import Path
from typing import Any

import pytest
from msgspec.structs import replace

from pytest_klaus.base.errors import DefinitionError, StepError
from pytest_klaus.base.files import shown_path
from pytest_klaus.base.tracebacks import exception_text, is_installed
from pytest_klaus.engine.execution import Evidence
from pytest_klaus.features.watch import outcomes
from pytest_klaus.features.watch.calls import App, Call
from pytest_klaus.features.watch.log import Clock, Log, Settings, operation_of
from pytest_klaus.features.watch.patches import Patches
from pytest_klaus.features.watch.senders import Identity, Sender
from pytest_klaus.masking.masker import Masker
from pytest_klaus.model.identity import FlowId
from pytest_klaus.plugin import events
from pytest_klaus.plugin.collect.flow_test import FLOW_TEST
from pytest_klaus.plugin.options import features_used
from pytest_klaus.plugin.run.session import FlowSession
from pytest_klaus.render.failure import headline, step_text
from pytest_klaus.transport.address import split_url

_PACKAGE = str(Path(__file__).parents[2])
_MAX_CALLERS = 6
_FAILURES_IN_FULL = 3
_BREAK = "\n\n"


class _Open:
    """A sender that has requests on record."""

    def __init__(self, who: Identity, key: str, log: Log) -> None:
        self.who, self.key, self.log = who, key, log
        # How many of its steps have been held against a test, and how many have been written.
        self.judged = self.written = 0
        # The number of its line in the run log. A fixture's teardown replaces the line of its setup.
        self.execution: int | None = None


class Watcher:
    def __init__(self, session: pytest.Session, flows: FlowSession, limit: int) -> None:
        self._flows = flows
        self._limit = limit
        self._options = session.config.option
        self._hosts: list[str] = self._options.klaus_watch_host
        self._clock = Clock()
        self._patches = Patches(self)
        self._settings = cache(self._new_settings)
        self._is_users = cache(lambda file: not (is_installed(file) or file.startswith(_PACKAGE)))
        self._test: Sender | None = None
        self._folder = flows.folder
        # The shared fixtures that are being set up or torn down, innermost last.
        self._fixtures: list[Sender] = []
        # Those that have sent something since the last test ended.
        self._active: dict[Sender, None] = {}
        self._open: dict[Sender, _Open] = {}
        self._ended: list[Sender] = []
        self._setups: Counter[str] = Counter()
        self._raised: BaseException | None = None
        self._left_out: set[str] = set()
        self._past_the_limit = 0
        self._has_warned = False
        self._asks_apps_for_documents = False

    @classmethod
    def for_tests(cls, session: pytest.Session, run_id: str, limit: int) -> "Watcher | None":
        """None if there are only flows."""
        if not (folders := {item.path.parent for item in session.items if FLOW_TEST not in item.stash}):
            return None
        watcher = cls(session, FlowSession.of(session, run_id), limit)
        for folder in sorted(folders):
            watcher._settings(folder)
        watcher._patches.install()
        session.config.add_cleanup(watcher._patches.remove)
        return watcher

    def _new_settings(self, folder: Path) -> Settings | None:
        """None if the configuration is bad. It may name what is to be masked, so nothing is recorded without it."""
        flows = self._flows
        try:
            case = flows.loading.catalog.without_steps(folder / "test")
        except DefinitionError as error:
            flows.start([], flows.loading.problems_of(error), keeps_history=False)
            flows.warn(f"the tests run unwatched: {error}")
            return None
        flows.prepare_features([case], [])
        self._asks_apps_for_documents |= "openapi" in features_used(self._options, [case])
        flows.engine.git  # noqa: B018 - asked now, before a test mocks subprocess
        return Settings(partial(flows.engine.context_without_steps, case))

    # What the clients tell, on any thread.

    def begin(self) -> Call | None:
        if self._flows.is_in_a_call or not (self._fixtures or self._test):
            return None
        callers: list[tuple[str, int]] = []
        frame = sys._getframe(1).f_back
        while frame and len(callers) < _MAX_CALLERS:
            if self._is_users(file := frame.f_code.co_filename):
                callers.append((file, frame.f_lineno))
            frame = frame.f_back
        return Call(self._clock.now(), callers=tuple(callers))

    def end(self, call: Call, error: BaseException | None) -> None:
        call.seconds = self._clock.now() - call.started
        call.scopes.clear()
        if not call.url.startswith("http") or (sender := [self._test, *self._fixtures][-1]) is None:
            return
        if error is not None:
            call.error = f"{type(error).__name__}: {error}".removesuffix(": ")
            call.traceback = exception_text(error, self._flows.folder) if call.app else None
        for hop in call.earlier:
            hop.started = call.started
            call.started, call.seconds = call.started + hop.seconds, max(call.seconds - hop.seconds, 0)
        for hop in filter(self._is_watched, [*call.earlier, call]):
            hop.operation = operation_of(hop)
            if hop.app and not self._asks_apps_for_documents:
                # A test may check that its app is freed.
                hop.app = App(None, hop.app.name)
            sender.sent[hop.operation] += 1
            if sender.sent[hop.operation] > self._limit:
                self._past_the_limit += 1
            else:
                sender.calls.append(hop)
                self._active[sender] = None

    def _is_watched(self, call: Call) -> bool:
        if call.app:
            return True
        try:
            origin = split_url(call.url).origin
        except StepError:
            return False
        if not (is_watched := any(map(origin.matches, self._hosts))):
            # A test's own server has another port each time.
            self._left_out.add(origin.bracketed_host)
        return is_watched

    def fault(self, error: Exception) -> None:
        if not self._has_warned:
            self._has_warned = True
            self._flows.warn(f"a request could not be recorded: {type(error).__name__}: {error}")

    # pytest's side.

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> Generator[None, object, object]:
        __tracebackhide__ = True
        self._test, self._raised = None if FLOW_TEST in item.stash else Sender(item), None
        self._folder = item.path.parent
        return (yield)

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(self, fixturedef: pytest.FixtureDef[Any], request: Any) -> Generator[None, object, object]:
        __tracebackhide__ = True
        if fixturedef.scope == "function":
            return (yield)
        self._fixtures.append(sender := Sender(request.node, (fixturedef, request)))
        try:
            return (yield)
        except BaseException as error:
            sender.report = error
            raise
        finally:
            self._fixtures.remove(sender)
            # Finalizers run last to first, so this one comes just before the fixture's own.
            request.addfinalizer(partial(self._fixtures.append, sender))

    def pytest_fixture_post_finalizer(self, fixturedef: pytest.FixtureDef[Any]) -> None:
        if self._fixtures and (fixture := self._fixtures[-1].fixture) and fixture[0] is fixturedef:
            self._ended.append(self._fixtures.pop())

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_call(self) -> Generator[None, object, object]:
        __tracebackhide__ = True
        result = yield
        self._fail_if_a_check_has()
        return result

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_teardown(self) -> Generator[None, object, object]:
        __tracebackhide__ = True
        result = yield
        self._fail_if_a_check_has()
        return result

    def _fail_if_a_check_has(self) -> None:
        """Its frame is not hidden, or pytest would add a line about that."""
        if self._active and (text := self._failures()):
            self._raised = pytest.fail.Exception(text, pytrace=False)
            raise self._raised

    def _failures(self) -> str:
        with self._patches.harmless():
            evidence = []
            for found in self._record():
                steps, found.judged = found.log.steps[found.judged :], len(found.log.steps)
                failed = (step.result.evidence for step in steps if step.result.cause != "exchange")
                evidence += [(one, found.log) for one in failed if one]
            texts = [self._in_full(*pair) for pair in evidence[:_FAILURES_IN_FULL]]
            texts += (f"{one.record.step}: {headline(one.record)}" for one, _ in evidence[_FAILURES_IN_FULL:])
            return _BREAK.join([headline(evidence[0][0].record), *texts]) if evidence else ""
        return ""

    def _in_full(self, evidence: Evidence, log: Log) -> str:
        advice = (line for check in log.checks for line in check.advice(evidence.record, ()))
        return "\n".join([step_text(*evidence[:3], self._flows.folder, None), *advice])

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        is_ours = call.excinfo is not None and call.excinfo.value is self._raised
        test = self._test
        if test and not report.passed and not (is_ours and report.failed) and not outcomes.has_failed(test.report):
            test.report = report
        with self._patches.harmless():
            if report.failed and self._active and not is_ours:
                self._add_section(report, call)
            if call.when == "teardown":
                self._write()
        return report

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self) -> None:
        """After -x or Ctrl-C, pytest has only now torn down its fixtures."""
        if self._test:
            self._test.report = KeyboardInterrupt("the test did not finish")
        with self._patches.harmless():
            self._write()
        self._patches.remove()
        self._flows.send(events.FeatureNews("watch", (sorted(self._left_out), self._past_the_limit)))

    def _record(self) -> list[_Open]:
        """Checks and masks the requests that have been noted, and gives the senders that have any in this test."""
        for sender in list(self._active):
            calls, sender.calls = sender.calls, []
            if calls and (found := self._open.get(sender) or self._opened(sender)):
                shared = [other.log.ids for owner, other in self._open.items() if owner.fixture]
                found.log.add(calls, shared, self._service_of)
        return [self._open[sender] for sender in list(self._active) if sender in self._open]

    def _service_of(self, call: Call) -> str:
        if call.app:
            return call.app.name
        origin = split_url(call.url).origin
        return next(filter(origin.matches, self._hosts)) if self._hosts[1:] else ""

    def _opened(self, sender: Sender) -> _Open | None:
        flows = self._flows
        if (settings := self._settings(self._folder)) is None:
            return None
        who = sender.identity(Masker(flows.engine.secrets.declared, settings.context.case.config.mask.rules))
        self._setups[who.key] += bool(sender.fixture)
        flow = FlowId(who.name, shown_path(who.path, flows.folder), param=who.param)
        log = Log(flow, who.path, settings, flows.engine, self._clock, self._limit)
        found = self._open[sender] = _Open(who, flows.keys.of(f"{who.key} {self._setups[who.key]}", None), log)
        return found

    def _add_section(self, report: pytest.TestReport, call: pytest.CallInfo[None]) -> None:
        from pytest_klaus.features.watch.section import last_requests

        failures, logs = self._failures(), [found.log for found in self._record()]
        # pytest's explanation of an assert quotes its arguments, such as the headers of a request.
        self._flows.mask_report(report, call)
        if steps := sorted((step for log in logs for step in log.steps), key=lambda step: step.result.started_at):
            context = logs[-1].settings.context
            last_pass = partial(self._flows.builder.last_pass, context.case)
            text = last_requests(steps, self._flows.folder, context.scope.masker.stored, last_pass)
            text += failures and f"\n\nalso failed: {failures.partition(_BREAK)[2]}"
            if add := getattr(report.longrepr, "addsection", None):
                add("klaus: last requests", text)
            else:
                report.sections.append(("klaus: last requests", text))

    def _write(self) -> None:
        test, self._test = self._test, None
        try:
            self._record()
            for sender in self._active:
                if (found := self._open.get(sender)) and found.log.steps[found.written :]:
                    self._send(sender, found)
        finally:
            self._active = {}
            for sender in filter(None, (test, *self._ended)):
                if found := self._open.pop(sender, None):
                    self._past_the_limit += found.log.past_the_limit
            self._ended = []

    def _send(self, sender: Sender, found: _Open) -> None:
        flows, log = self._flows, found.log
        masker, keeps_history = log.settings.context.scope.masker, log.settings.context.case.config.run.history
        flows.start([], [], keeps_history=keeps_history)
        steps, found.written = log.steps[found.written :], len(log.steps)
        for step in steps:
            flows.step_ended(log.settings.context.case, outcomes.line_of(step, sender.report))
        outcome = outcomes.outcome_of(log, found.who, found.key, sender.report, flows.builder, masker)
        found.execution = found.execution or outcome.record.execution
        flows.current.report([], replace(outcome, record=replace(outcome.record, execution=found.execution)))
