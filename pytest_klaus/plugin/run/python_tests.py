"""Flows that Python tests and fixtures run through `klaus.run`."""

import os
import sys
from collections import Counter
from collections.abc import Generator
from dataclasses import replace as with_changes
from pathlib import Path
from typing import Any

import pytest
from msgspec.structs import replace

from pytest_klaus.api import FlowResult
from pytest_klaus.base.errors import DefinitionError, Place
from pytest_klaus.base.values import for_python
from pytest_klaus.flow.cases import Case
from pytest_klaus.model.outcomes import FlowOutcome
from pytest_klaus.model.records import StepRecord
from pytest_klaus.plugin.collect.flow_test import FlowTest
from pytest_klaus.plugin.compat.fixtures import is_scope_mismatch
from pytest_klaus.plugin.registry import registered
from pytest_klaus.plugin.run.session import FlowSession
from pytest_klaus.render.failure import flow_headline, flow_text
from pytest_klaus.render.problems import problem_line, problems_text


class PythonTests:
    """A call's outcome is held until its test has ended: a failure that a passing test caught was expected."""

    def __init__(self, session: pytest.Session, flows: FlowSession) -> None:
        self._session = session
        self._flows = flows
        self._held: list[tuple[list[FlowOutcome], FlowOutcome]] = []
        self._calls: Counter[tuple[str, Path]] = Counter()
        self._has_failed = False
        self._being_set_up: list[str] = []

    @classmethod
    def of(cls, session: pytest.Session, run_id: str) -> "PythonTests":
        return registered(session.config, "python-tests", lambda: cls(session, FlowSession.of(session, run_id)))

    def run(
        self, request: pytest.FixtureRequest, path: str | os.PathLike[str], variables: dict[str, Any]
    ) -> FlowResult | str:
        """The failure text if the flow went wrong."""
        __tracebackhide__ = True
        # For a session fixture, the file that made the call stands in for the test's.
        beside = request.path if request.scope == "function" else Path(sys._getframe(2).f_code.co_filename)
        candidates = [folder / path for folder in (beside.parent, request.config.rootpath)]
        file = next(filter(os.path.isfile, candidates), None)
        try:
            if file is None:
                looked = " and ".join(dict.fromkeys(str(candidate.parent) for candidate in candidates))
                raise DefinitionError.at(Place(candidates[-1]), "there is no such flow", f"looked in {looked}")
            cases = self._flows.loading.catalog.called(file)
        except DefinitionError as error:
            return self._not_loaded(request, file or candidates[-1], error)
        app = self.shared_fixture(request, "klaus_app", {}) if self._flows.is_live else {}
        apps = self._flows.app_fixtures.apps(app)
        result, failures = FlowResult({}, []), []
        for case in cases:
            records: list[StepRecord] = []
            test = self._test(request, with_changes(case, row=case.row | variables))
            fixtures = [variables, *test.variables(self._fixture_values(request, test))]
            outcome, captures, interruption = self._flows.execute_called(
                test, fixtures, variables, apps, records.append
            )
            self._held.append((test.needed, outcome))
            if interruption:
                del variables, fixtures, captures, case, cases, result
                raise interruption
            result.captures.update(for_python(captures))
            result.steps += map(for_python, records)
            if outcome.record.went_wrong:
                heading = f'the flow "{case.flow.name}" did not pass: {flow_headline(outcome)}'
                failures += [heading, flow_text(outcome), *test.causes]
        return "\n\n".join(failures) if failures else result

    def _test(self, request: pytest.FixtureRequest, case: Case) -> FlowTest:
        key, param = self._identify(request, case.flow.path, case)
        return FlowTest(case, self._flows.fixtures_of(case), param, key=key, position=len(self._session.items))

    def _identify(
        self, request: pytest.FixtureRequest, path: Path, case: Case | None
    ) -> tuple[str, tuple[str, int] | None]:
        """The call's key, and what tells it from the same flow's other calls in history: its test's name."""
        test_id = os.environ.get("PYTEST_CURRENT_TEST", "").rpartition(" ")[0]
        self._calls[request.scope, path] += 1
        number = self._calls[request.scope, path]
        key = self._flows.keys.of(
            f"{test_id} {request.scope} {path.name} {number}", case and with_changes(case, row={})
        )
        if request.scope != "function":
            return key, None
        name = f"{request.path.name}::{request.node.nodeid.partition('::')[2]}"
        return key, (name if number == 1 else f"{name} {number}", number)

    def _fixture_values(self, request: pytest.FixtureRequest, test: FlowTest) -> dict[str, Any]:
        values = {name: request.getfixturevalue(name) for name in test.requested}
        return values | {"klaus_vars": self.shared_fixture(request, "klaus_vars", {})}

    def shared_fixture(self, request: pytest.FixtureRequest, name: str, default: Any) -> Any:
        """`default` while the fixture is itself making the call, or if it is narrower than the session that asks."""
        if name in self._being_set_up:
            return default
        try:
            return request.getfixturevalue(name)
        except pytest.fail.Exception as error:
            if request.scope == "session" and is_scope_mismatch(error):
                return default
            raise

    def _not_loaded(self, request: pytest.FixtureRequest, file: Path, error: DefinitionError) -> str:
        folder = self._flows.folder
        why = "\n".join(problem_line(problem, folder) for problem in error.problems)
        key, _ = self._identify(request, file, None)
        self._held.append(([], self._flows.not_loaded_outcome(file, key, why)))
        return problems_text(error.problems, folder)

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(self, fixturedef: pytest.FixtureDef[Any]) -> Generator[None, object, object]:
        self._being_set_up.append(fixturedef.argname)
        try:
            return (yield)
        finally:
            self._being_set_up.pop()

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        self._has_failed |= report.failed
        if self._held:
            self._flows.mask_report(report, call)
        if call.when == "teardown":
            self._report(is_expected=not self._has_failed)
        return report

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_sessionfinish(self) -> Generator[None, object, object]:
        """Reports calls whose test was interrupted, and those that a fixture made as the session ended."""
        self._report(is_expected=False)
        try:
            return (yield)
        finally:
            self._report(is_expected=False)

    def _report(self, *, is_expected: bool) -> None:
        for needed, outcome in self._held:
            record = replace(outcome.record, expected_to_fail=is_expected and outcome.record.went_wrong)
            self._flows.current.report(needed, replace(outcome, record=record))
        self._held, self._has_failed = [], False
        self._calls.clear()
