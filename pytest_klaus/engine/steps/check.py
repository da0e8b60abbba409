"""A step that sends nothing: it has only `assert.that`, or only waits."""

from collections.abc import Iterator
from typing import Any

from pytest_klaus.base.errors import StepError
from pytest_klaus.engine.checks.results import Result
from pytest_klaus.engine.steps.base import Action
from pytest_klaus.flow.assertions import Assertions
from pytest_klaus.flow.requests import Capture
from pytest_klaus.model.records import StepRecord
from pytest_klaus.transport.deadline import Stop


class CheckAction(Action):
    """Also stands in for the action of a step that is skipped, or that never got to its own."""

    def prepare(self) -> None:
        pass

    def perform(self, stop: Stop) -> list[Result]:
        return []

    @property
    def was_answered(self) -> bool:
        return False

    def check(self, block: Assertions) -> Iterator[Result]:
        return iter(())

    def capture(self, source: str | Capture, *, as_list: bool = False) -> Any:
        raise StepError("the step sends nothing")

    def response_variable(self) -> dict[str, Any]:
        raise StepError('the step sends nothing, so there is no "response"; capture what you need in an earlier step')

    def describe(self, record: StepRecord) -> None:
        pass
