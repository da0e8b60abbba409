"""An HTTP or GraphQL step."""

from collections.abc import Iterator
from typing import Any

from pytest_klaus.base.values import ABSENT
from pytest_klaus.engine.checks import assertions as checks
from pytest_klaus.engine.checks import captures
from pytest_klaus.engine.checks.results import Result
from pytest_klaus.engine.steps.web import WebAction
from pytest_klaus.flow.assertions import Assertions
from pytest_klaus.flow.requests import Capture
from pytest_klaus.model.records import StepRecord
from pytest_klaus.transport.deadline import Stop
from pytest_klaus.transport.http import fetch


class HttpAction(WebAction):
    def exchange(self, stop: Stop) -> list[Result]:
        fetch(self.context.client(), self.request, self.response, stop)
        return []

    def check(self, block: Assertions) -> Iterator[Result]:
        yield from self.check_head(block)
        yield from checks.on_body(block, self.body, self.context.scope)
        yield from checks.on_duration(block, self.duration_ms)

    def capture_content(self, source: str | Capture, as_list: bool) -> Any:
        return captures.from_body(source, self.body, self.context.scope, as_list)

    def describe(self, record: StepRecord) -> None:
        super().describe(record)
        response = self.response
        if record.response and response.content is not None:
            if response.is_binary:
                record.response.binary = response.fingerprint()
            else:
                record.response.body = response.text if response.json is ABSENT else response.json
