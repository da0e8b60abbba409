"""Gives each execution one outcome, though a flow that others need belongs to several tests."""

from collections.abc import Callable

from msgspec.structs import replace

from pytest_klaus.engine.engine import Engine
from pytest_klaus.engine.execution import Execution, Executions
from pytest_klaus.flow.cases import Case
from pytest_klaus.model.outcomes import FlowOutcome
from pytest_klaus.plugin.collect.flow_test import FlowTest
from pytest_klaus.plugin.run.outcome_builder import OutcomeBuilder
from pytest_klaus.render.failure import needed_flow_text


class SharedOutcomes:
    def __init__(self, engine: Engine, builder: OutcomeBuilder, warn: Callable[[str], None]) -> None:
        # The selected flows. Each has a test of its own, which shows its failure in full.
        self.selected: set[Case] = set()
        self._engine = engine
        self._builder = builder
        self._warn = warn
        self._shared: dict[Execution, FlowOutcome] = {}

    def take(self, result: Executions, test: FlowTest) -> FlowOutcome:
        """The flow's own outcome. An execution that several tests share is worded and reported once."""
        for execution in result.needed:
            if is_new := execution not in self._shared:
                self._shared[execution] = self._builder.outcome(execution, test)
                test.needed.append(self._shared[execution])
            if any(step.went_wrong for step in self._shared[execution].steps):
                in_full = is_new and execution.case not in self.selected
                test.causes.append(needed_flow_text(self._shared[execution], in_full=in_full))
        for execution in (*result.needed, result.own):
            for warning in execution.warnings:
                self._warn(f"{execution.case.file}: {warning}")
        needs = [self._shared[execution].record.execution for execution in result.needed]
        if known := self._shared.get(result.own):
            record = replace(known.record, key=test.key, needed=False, needs=needs, expected_to_fail=False)
            return replace(known, record=record)
        outcome = self._builder.outcome(result.own, test)
        outcome.record.needs = needs
        if self._engine.is_needed(test.case):
            self._shared[result.own] = outcome
        return outcome

    def is_first(self, execution: Execution, outcome: FlowOutcome) -> bool:
        """False if an earlier test has had the execution, and `outcome` is only a copy."""
        return self._shared.get(execution, outcome) is outcome
