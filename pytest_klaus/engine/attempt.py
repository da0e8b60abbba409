"""One attempt at a step of any kind: act, capture, check. All on real values."""

from datetime import UTC, datetime
from typing import Any

from pytest_klaus.engine.context import Context
from pytest_klaus.engine.results import Result, result
from pytest_klaus.engine.steps import action_for
from pytest_klaus.errors import StepError
from pytest_klaus.flow.model import Retry, Step
from pytest_klaus.records import Status
from pytest_klaus.transport.deadline import Stop
from pytest_klaus.values import ABSENT


class Attempt:
    """Filled in as it goes, so that whatever ends it leaves what it had by then."""

    def __init__(self, step: Step, context: Context, number: int = 1) -> None:
        self.step = step
        self.number = number
        self.started_at = datetime.now(UTC)
        self.action = action_for(step, context)
        self.results: list[Result] = []
        self.captures: dict[str, Any] = {}
        self.error: str | None = None
        self.skip_reason: str | None = None
        # Whether another attempt would be pointless.
        self.is_final = True
        self._scope = context.scope

    @property
    def status(self) -> Status:
        if self.error is not None:
            return "error"
        if self.skip_reason is not None:
            return "skipped"
        return "passed" if all(result.ok for result in self.results) else "failed"

    def run(self, stop: Stop) -> None:
        try:
            self.action.prepare()
            self.is_final = False
            self._judge(self.action.perform(stop))
        except StepError as error:
            self.error = str(error)
        finally:
            if self.action.was_answered and not self.captures:
                # An exchange that broke off may still have delivered a secret, which must be known before masking.
                self._capture()

    def _capture(self) -> tuple[dict[str, Any], list[str]]:
        """The values found, and the reason for each that was not. Those that are secrets are known as such from now."""
        values, misses = {}, []
        for name, source in self.step.capture.items():
            try:
                values[name] = self.action.capture(source)
                self._scope.learn(name, values[name])
            except StepError as error:
                misses.append(f'cannot capture "{name}": {error}')
        return values, misses

    def _judge(self, waits: list[Result]) -> None:
        self.captures, misses = self._capture()
        if self.step.checks:
            # One by one, so that an error in a later assertion leaves the results before it.
            for checked in self.action.check(self.step.checks):
                self.results.append(checked)
        self.results += waits
        if self.step.retry:
            self._abort_if_told(self.step.retry)
        if misses and self.status == "passed":
            raise StepError("; ".join(misses))

    def _abort_if_told(self, retry: Retry) -> None:
        signs = [sign.entry for sign in self.action.check(retry.abort_if)] if retry.abort_if else []
        if signs and all(sign.ok for sign in signs):
            seen = "; ".join((sign.message or "").removesuffix(", as expected") for sign in signs)
            expected = [sign.expected for sign in signs]
            actual = [None if sign.actual is ABSENT else sign.actual for sign in signs]
            self.results.append(result(retry, "abortIf", "abortIf", False, expected, actual, f"abortIf holds: {seen}"))
            self.is_final = True
