"""A step that reads server-sent events until it has heard enough."""

from collections.abc import Iterator
from typing import Any

from pytest_klaus.engine import captures, checks
from pytest_klaus.engine.checks import ItemJudge
from pytest_klaus.engine.context import Context
from pytest_klaus.engine.results import Result
from pytest_klaus.engine.steps.web import WebAction
from pytest_klaus.flow.assertions import Assertions
from pytest_klaus.flow.model import Step
from pytest_klaus.flow.requests import Capture
from pytest_klaus.records import RecordedEvent, StepRecord, header_value
from pytest_klaus.transport import sse
from pytest_klaus.transport.deadline import Stop
from pytest_klaus.values import parsed_if_json


class SseAction(WebAction):
    def __init__(self, step: Step, context: Context) -> None:
        super().__init__(step, context)
        self._events: list[RecordedEvent] = []

    @property
    def _received(self) -> list[str]:
        return [event.data for event in self._events]

    def prepare(self) -> None:
        super().prepare()
        if header_value(self.request.headers, "accept") is None:
            self.request.headers["Accept"] = sse.MEDIA_TYPE

    def exchange(self, stop: Stop) -> list[Result]:
        limits = self.step.sse
        assert limits is not None and self.step.request is not None
        until = ItemJudge(limits.until, self.context.scope) if limits.until else None
        matched = None

        def take(event: sse.Event) -> bool:
            nonlocal matched
            self._events.append(RecordedEvent(**event))
            if until and until.matches(event["data"]):
                matched = event["data"]
            return matched is None and len(self._events) < limits.max_events

        sse.listen(
            self.context.client(),
            self.request,
            self.response,
            stop,
            max_duration_ms=limits.max_duration_ms,
            timeout_covers_stream=self.step.request.timeout_ms is not None,
            on_open=lambda: self.on_listening(True),
            take=take,
        )
        return [until.outcome("until", "event", matched, self._received)] if until else []

    def check(self, block: Assertions) -> Iterator[Result]:
        yield from self.check_head(block)
        yield from checks.on_duration(block, self.duration_ms)
        yield from checks.on_items(block.event_count, block.events, "event", self._received, self.context.scope)

    def capture_content(self, source: str | Capture, as_list: bool) -> Any:
        return captures.from_items(source, self._received, self.context.scope, as_list)

    def response_variable(self) -> dict[str, Any]:
        events = [event.as_json() | {"data": parsed_if_json(event.data)} for event in self._events]
        return super().response_variable() | {"events": events}

    def describe(self, record: StepRecord) -> None:
        super().describe(record)
        if record.response:
            record.events = self._events
            if self.response.is_binary:
                record.response.binary = self.response.fingerprint()
            elif self.response.content is not None:
                record.response.text = self.response.text
