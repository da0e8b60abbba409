"""One attempt at a step: send, check, capture. All on real values."""

import time
from datetime import UTC, datetime
from typing import Any

from pytest_klaus.engine import streams
from pytest_klaus.engine.capture import capture_all
from pytest_klaus.engine.checks import Result, evaluate, result
from pytest_klaus.engine.context import Context
from pytest_klaus.engine.prepare import authorize, prepare, refuse_if_read_only
from pytest_klaus.errors import StepError
from pytest_klaus.flow.model import Step
from pytest_klaus.records import Record, Status
from pytest_klaus.transport.deadline import Stop
from pytest_klaus.transport.http import fetch
from pytest_klaus.transport.messages import Request, Response
from pytest_klaus.values import ABSENT


class Attempt:
    """Filled in as it goes, so that whatever ends it leaves what it had by then."""

    def __init__(self, step: Step, number: int = 1) -> None:
        self.step = step
        self.number = number
        self.started_at = datetime.now(UTC)
        self.duration_ms: float = 0
        self.results: list[Result] = []
        self.captures: dict[str, Any] = {}
        self.error: str | None = None
        self.skip_reason: str | None = None
        self.is_final = True
        self.response = Response()
        self._recorded_request: Record | None = None

    @property
    def status(self) -> Status:
        if self.error is not None:
            return "error"
        if self.skip_reason is not None:
            return "skipped"
        return "passed" if all(entry.ok for entry in self.results) else "failed"

    def run(self, context: Context, stop: Stop) -> None:
        try:
            request, self._recorded_request = prepare(self.step, context)
            refuse_if_read_only(request, context)
            self.is_final = False
            authorize(self.step, request, self._recorded_request, context, stop)
            self._judge(context, self._exchange(request, self._recorded_request, context, stop))
        except StepError as error:
            self.error = str(error)
        finally:
            if self.response.status and not self.captures:
                # An exchange that broke off may still have delivered a secret, which must be known before masking.
                capture_all(self.step, self.response, context.jar, context.scope)

    def _exchange(self, request: Request, recorded: Record, context: Context, stop: Stop) -> list[Result]:
        network = context.network()
        started, ended = time.perf_counter(), None
        try:
            if self.step.ws:
                results, ended = streams.converse(self.step, request, recorded, self.response, context, stop)
                return results
            if self.step.sse:
                return streams.read_events(self.step, request, self.response, context, stop)
            fetch(network, request, self.response, stop)
            return []
        finally:
            self.duration_ms = round(
                ((ended or time.perf_counter()) - started - self.response.overhead_seconds) * 1000, 2
            )

    def _judge(self, context: Context, stream_results: list[Result]) -> None:
        step, scope = self.step, context.scope
        self.captures, misses = capture_all(step, self.response, context.jar, scope)
        if step.checks:
            for entry in evaluate(step.checks, self.response, self.duration_ms, scope):
                self.results.append(entry)
        self.results += stream_results
        if step.retry and step.retry.abort_if:
            signs = [sign.entry for sign in evaluate(step.retry.abort_if, self.response, self.duration_ms, scope)]
            if all(sign["ok"] for sign in signs):
                seen = "; ".join(sign["message"].removesuffix(", as expected") for sign in signs)
                expected, actual = ([sign.get(key) for sign in signs] for key in ("expected", "actual"))
                self.results.append(
                    result(step.retry, "abortIf", "abortIf", False, expected, actual, f"abortIf holds: {seen}")
                )
                self.is_final = True
        if misses and self.status == "passed":
            raise StepError("; ".join(misses))

    def fields(self) -> Record:
        """The step's part of the record, not yet masked."""
        record: Record = {}
        if self._recorded_request is not None:
            record["request"] = self._recorded_request
        if self.response.status:
            record["response"] = {"status": self.response.status, "headers": self.response.headers} | self._body()
            if self.step.sse:
                record["events"] = self.response.events
        record["assertions"] = [entry.entry for entry in self.results]
        optional = {
            "attempts": self.number if self.step.retry and self.skip_reason is None else None,
            "redirects": self.response.redirects or None,
            "closeCode": self.response.close_code,
            "skipReason": self.skip_reason,
            "error": self.error,
        }
        return record | {key: value for key, value in optional.items() if value is not None}

    def _body(self) -> Record:
        response = self.response
        if self.step.ws:
            return {"body": response.messages} if response.status == 101 else {}
        if response.content is None:
            return {}
        if "\0" in response.text:
            return {"binary": response.fingerprint()}
        if self.step.sse:
            return {"text": response.text}
        return {"body": response.text if response.json is ABSENT else response.json}
