"""A step that reads server-sent events, or lines of NDJSON, until its `until` matches or a limit is reached."""

from collections.abc import Callable
from functools import partial

from pytest_klaus.engine.checks.assertions import ItemJudge, JudgeMaker
from pytest_klaus.engine.checks.results import Result
from pytest_klaus.engine.steps.web import WebAction
from pytest_klaus.model.records import RecordedEvent, header_value
from pytest_klaus.transport import sse
from pytest_klaus.transport.deadline import Stop

# Calls its argument with each event, for as long as that returns True.
Listen = Callable[[Callable[[sse.Event], bool]], None]


class SseAction(WebAction):
    @property
    def _is_by_lines(self) -> bool:
        return self.exchange.response.parse_as == "ndjson"

    def prepare(self) -> None:
        super().prepare()
        assert self.exchange.request is not None
        if header_value(self.request.headers, "accept") is not None:
            return
        if self._is_by_lines:
            # Recorded, because readers of history assume text/event-stream for a stream without an Accept header.
            self.request.headers["Accept"] = self.exchange.request.headers["Accept"] = "application/x-ndjson, */*"
        else:
            self.request.headers["Accept"] = sse.MEDIA_TYPE

    def send(self, stop: Stop) -> list[Result]:
        return self.read(partial(self._listen, stop))

    def read(self, listen: Listen, judge: JudgeMaker = ItemJudge) -> list[Result]:
        limits, exchange = self.step.sse, self.exchange
        assert limits is not None
        until = judge(limits.until, self.context.scope) if limits.until else None
        matched = None

        def take(event: sse.Event) -> bool:
            nonlocal matched
            exchange.events.append(RecordedEvent(**event))
            if until and until.matches(event["data"]):
                matched = event["data"]
            return matched is None and len(exchange.events) < limits.max_events

        listen(take)
        if not exchange.is_stream and self.step.checks and self.step.checks.reads_body:
            return []
        return [until.outcome("until", "event", matched, exchange.items)] if until else []

    def _listen(self, stop: Stop, take: Callable[[sse.Event], bool]) -> None:
        assert self.step.sse is not None and self.step.request is not None
        sse.listen(
            self.context.client(),
            self.request,
            self.exchange.response,
            stop,
            max_duration_ms=self.step.sse.max_duration_ms,
            timeout_covers_stream=self.step.request.timeout_ms is not None,
            on_open=lambda: self.on_listening(True),
            take=take,
            by_lines=self._is_by_lines,
        )
