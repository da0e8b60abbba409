"""What steps share whose answer is a JSON value, with no status and no headers."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from pytest_klaus.base.values import ABSENT, as_text
from pytest_klaus.engine.checks import assertions as checks
from pytest_klaus.engine.checks import captures
from pytest_klaus.engine.checks.results import Result
from pytest_klaus.engine.steps.base import Action
from pytest_klaus.flow.assertions import Assertions
from pytest_klaus.flow.requests import Capture


class JsonBody(NamedTuple):
    json: Any
    why_not_json: str = ""

    @property
    def text(self) -> str:
        return as_text(self.json)


class ValueAction(Action):
    value: Any = ABSENT

    @property
    def was_answered(self) -> bool:
        return self.value is not ABSENT

    def check(self, block: Assertions) -> Iterator[Result]:
        yield from checks.on_body(block, JsonBody(self.value), self.context.scope)
        yield from checks.on_duration(block, self.duration_ms)

    def capture(self, source: str | Capture, *, as_list: bool = False) -> Any:
        return captures.from_body(source, JsonBody(self.value), self.context.scope, as_list)

    def response_variable(self) -> dict[str, Any]:
        return {"body": self.value, "text": as_text(self.value)}
