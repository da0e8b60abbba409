"""A step that runs another flow. The inner steps have lines of their own; their captures are this step's body."""

import time
from collections.abc import Callable
from typing import Any, NamedTuple

from pytest_klaus.base.errors import StepError
from pytest_klaus.base.values import ABSENT
from pytest_klaus.engine.checks.results import Result, result
from pytest_klaus.engine.context import Context
from pytest_klaus.engine.steps.base import Action
from pytest_klaus.flow.model import Step
from pytest_klaus.model.records import Status
from pytest_klaus.transport.deadline import Stop


class InnerOutcome(NamedTuple):
    status: Status
    # The first of its steps that has that status.
    step: str
    captures: dict[str, Any]


class FlowAction(Action):
    def __init__(self, step: Step, context: Context, run: Callable[[dict[str, Any]], InnerOutcome]) -> None:
        """`run` takes the variables of `with`."""
        super().__init__(step, context)
        self._run = run
        self._given: dict[str, Any] = {}

    def prepare(self) -> None:
        self._given = self.context.scope.typed(self.step.arguments)
        for name, value in self._given.items():
            self.context.scope.learn(name, value)

    def perform(self, stop: Stop) -> list[Result]:
        started = time.perf_counter()
        try:
            status, step, self.exchange.value = self._run(self._given)
        finally:
            self.exchange.duration_ms = round((time.perf_counter() - started) * 1000, 2)
        if status == "error":
            raise StepError(f'the step "{step}" of {self.step.flow} ended in an error')
        if status == "skipped":
            self.skip_reason = f"every step of {self.step.flow} was skipped"
        if status != "failed":
            return []
        self.is_cut_short = True
        return [
            result(self.step, "flow", "flow", False, ABSENT, ABSENT, f'the step "{step}" of {self.step.flow} failed')
        ]
