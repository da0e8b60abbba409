"""A step that reads server-sent events, or lines of NDJSON, until its `until` matches or a limit is reached."""

from collections.abc import Callable, Iterator
from typing import Any

from pytest_klaus.base.errors import StepError
from pytest_klaus.base.values import ABSENT, parsed_if_json
from pytest_klaus.engine.checks import assertions as checks
from pytest_klaus.engine.checks import captures
from pytest_klaus.engine.checks.results import Result, result
from pytest_klaus.engine.context import Context
from pytest_klaus.engine.steps.web import WebAction
from pytest_klaus.flow.assertions import Assertions
from pytest_klaus.flow.model import Step
from pytest_klaus.flow.requests import Capture
from pytest_klaus.model.records import RecordedEvent, StepRecord, header_value
from pytest_klaus.transport import sse
from pytest_klaus.transport.deadline import Stop

_NO_BODY = "the answer is a stream of events, which has no body to read"


class SseAction(WebAction):
    def __init__(self, step: Step, context: Context) -> None:
        super().__init__(step, context)
        self._events: list[RecordedEvent] = []

    @property
    def _received(self) -> list[str]:
        return [event.data for event in self._events]

    @property
    def item_count(self) -> int:
        return len(self._events)

    @property
    def _is_by_lines(self) -> bool:
        return self.step.request is not None and self.step.request.parse_as == "ndjson"

    @property
    def _was_stream(self) -> bool:
        return self.response.content is None

    def prepare(self) -> None:
        super().prepare()
        assert self.recorded is not None
        if header_value(self.request.headers, "accept") is not None:
            return
        if self._is_by_lines:
            # Recorded, because readers of history assume text/event-stream for a stream without an Accept header.
            self.request.headers["Accept"] = self.recorded.headers["Accept"] = "application/x-ndjson, */*"
        else:
            self.request.headers["Accept"] = sse.MEDIA_TYPE

    def exchange(self, stop: Stop) -> list[Result]:
        limits = self.step.sse
        assert limits is not None
        until = self.item_judge(limits.until) if limits.until else None
        matched = None

        def take(event: sse.Event) -> bool:
            nonlocal matched
            self._events.append(RecordedEvent(**event))
            if until and until.matches(event["data"]):
                matched = event["data"]
            return matched is None and len(self._events) < limits.max_events

        self.listen(stop, take)
        if not self._was_stream and self.step.checks and self.step.checks.reads_body:
            return []
        return [until.outcome("until", "event", matched, self._received)] if until else []

    def listen(self, stop: Stop, take: Callable[[sse.Event], bool]) -> None:
        assert self.step.sse is not None and self.step.request is not None
        sse.listen(
            self.context.client(),
            self.request,
            self.response,
            stop,
            max_duration_ms=self.step.sse.max_duration_ms,
            timeout_covers_stream=self.step.request.timeout_ms is not None,
            on_open=lambda: self.on_listening(True),
            take=take,
            by_lines=self._is_by_lines,
        )

    def check(self, block: Assertions) -> Iterator[Result]:
        """A step may have checks for both a stream and a plain body. It fails if it has none for the kind that came."""
        yield from self.check_head(block)
        yield from checks.on_duration(block, self.duration_ms)
        if block.reads_body and not self._was_stream:
            yield from checks.on_body(block, self.body, self.context.scope)
            return
        yield from checks.on_items(block.event_count, block.events, "event", self._received, self.context.scope)
        has_until = block is self.step.checks and self.step.sse and self.step.sse.until
        if block.reads_body and not (block.events or block.event_count or has_until):
            key = "body" if block.body else "bodyText" if block.body_text else "bodySchema"
            yield result(block, key, key, False, ABSENT, ABSENT, f'{key}: {_NO_BODY}; add "events" for that case')

    def capture_content(self, source: str | Capture, as_list: bool) -> Any:
        if isinstance(source, Capture) and source.received:
            return captures.from_items(source, self._received, self.context.scope, as_list)
        if self._was_stream:
            raise StepError(f'{_NO_BODY}; use {{received: "$[0].id"}}')
        return captures.from_body(source, self.body, self.context.scope, as_list)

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
