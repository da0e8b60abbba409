"""Follows the flow test that pytest is running, from setup to teardown, and reports its outcome at the end.

A fixture, a mark or a timeout can fail or skip a test whose flow passed, so the flow's own outcome is not final.
"""

from collections.abc import Callable, Generator, Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, cast

import pytest
from msgspec.structs import replace

from pytest_klaus.engine.engine import Engine
from pytest_klaus.engine.execution import Execution
from pytest_klaus.masking.replacing import mask_record
from pytest_klaus.model.outcomes import FlowOutcome
from pytest_klaus.plugin import events
from pytest_klaus.plugin.collect.flow_test import FLOW_TEST, FlowTest
from pytest_klaus.plugin.run import failure_reports, subtests, verdicts
from pytest_klaus.plugin.run.outcome_builder import OutcomeBuilder


class CurrentTest:
    def __init__(
        self, engine: Engine, builder: OutcomeBuilder, folder: Path, send: Callable[[events.Event], None]
    ) -> None:
        self._engine = engine
        self._builder = builder
        self._folder = folder
        self._send = send
        # The test, and its outcome as pytest's reports have amended it so far.
        self._current: tuple[FlowTest, FlowOutcome] | None = None

    def begin(self, test: FlowTest) -> FlowOutcome:
        """The test's outcome so far. Called for its reports too, since a mark can end a test before its setup."""
        if self._current is None or self._current[0] is not test:
            self.end()
            self._engine.learn_secrets()
            test.outcome, test.needed, test.causes = None, [], []
            self._current = test, self.announce(test)
        return self._current[1]

    def announce(self, test: FlowTest) -> FlowOutcome:
        """Sends the outcome that counts if the flow never finishes, as when its worker crashes."""
        execution = Execution(test.case, test.masked_param(self._engine.secrets), datetime.now(UTC), "error")
        unfinished = self._builder.outcome(execution, test)
        unfinished.record = replace(unfinished.record, unfinished=True, problem="the flow did not finish")
        self._send(events.FlowBegan(unfinished))
        return unfinished

    def has_run(self, test: FlowTest, outcome: FlowOutcome) -> None:
        test.outcome = outcome
        self._current = test, outcome

    def end(self) -> None:
        if self._current:
            (test, outcome), self._current = self._current, None
            self.report(test.needed, outcome)

    def report(self, prerequisites: list[FlowOutcome], outcome: FlowOutcome) -> None:
        secrets = self._engine.secrets
        for needed in prerequisites:
            is_excused = outcome.record.expected_to_fail and needed.record.went_wrong
            status = "incomplete" if outcome.record.status == "incomplete" else needed.record.status
            record = replace(needed.record, status=status, expected_to_fail=is_excused)
            self._send(events.FlowEnded(replace(needed, record=mask_record(record, secrets))))
        self._send(events.FlowEnded(replace(outcome, record=mask_record(outcome.record, secrets))))

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(self, fixturedef: pytest.FixtureDef[Any]) -> Generator[None, object, object]:
        """Learns the secrets among a fixture's values at once, in case a later fixture prints one and raises."""
        __tracebackhide__ = True
        value = yield
        if self._current and fixturedef.argname in ("klaus_vars", *self._current[0].requested):
            test = self._current[0]
            is_variables = fixturedef.argname == "klaus_vars" and isinstance(value, Mapping)
            for case in test.case.with_needs():
                self._engine.learn_fixtures(case, [cast(Any, value) if is_variables else {fixturedef.argname: value}])
        return value

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if subtests.CURRENT_STEP in item.stash:
            subtests.describe(report, item)
        elif (test := item.stash.get(FLOW_TEST, None)) and test.key and not isinstance(report, pytest.SubtestReport):
            outcome = self.begin(test)
            if not report.passed:
                verdicts.reword(report, call, item, test, self._engine, self._folder)
                record = verdicts.amended(outcome.record, report, has_run=test.outcome is not None)
                self._current = test, replace(outcome, record=record)
            failure_reports.mask_output(report, self._engine.masker_for(test.case))
            if call.when == "teardown":
                self.end()
        return report
