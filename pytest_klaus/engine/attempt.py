"""One attempt at a step of any kind: act, capture, check. All on real values."""

import operator
from collections.abc import Callable, Iterator, Mapping
from datetime import UTC, datetime
from functools import partial
from typing import Any

from pytest_klaus.base.errors import NothingToCapture, StepError
from pytest_klaus.base.values import ABSENT
from pytest_klaus.engine.checks.results import Result, result
from pytest_klaus.engine.checks.that import named_in, on_conditions
from pytest_klaus.engine.context import Context
from pytest_klaus.engine.steps.base import Action
from pytest_klaus.engine.steps.check import CheckAction
from pytest_klaus.flow.assertions import Assertions
from pytest_klaus.flow.model import Retry, Step
from pytest_klaus.flow.requests import Capture, source_of
from pytest_klaus.model.outcomes import SnapshotUse
from pytest_klaus.model.records import Status
from pytest_klaus.transport.deadline import Stop

_is_ok = operator.attrgetter("entry.ok")


class Attempt:
    """Filled in step by step, so that an error or an interruption still leaves a record of what happened."""

    def __init__(self, step: Step, context: Context, loop: int | None = None, number: int = 1) -> None:
        self.step = step
        self.loop = loop
        self.number = number
        self.started_at = datetime.now(UTC)
        self.action: Action = CheckAction(step, context)
        self.generated = context.scope.generated
        self.results: list[Result] = []
        self.captures: dict[str, Any] = {}
        # The captures that found nothing, and took their `default`.
        self.defaulted: set[str] = set()
        # What this iteration adds to each list of `collect`.
        self.collected: dict[str, list[Any]] = {}
        self.snapshot: SnapshotUse | None = None
        self.error: str | None = None
        self.traceback: str | None = None
        self.skip_reason: str | None = None
        # Whether the flow chose to skip it, rather than an earlier failure.
        self.is_by_choice = False
        # Whether another attempt would be pointless.
        self.is_final = True

    @property
    def status(self) -> Status:
        if self.error is not None:
            return "error"
        if self.skip_reason is not None:
            return "skipped"
        return "passed" if all(map(_is_ok, self.results)) else "failed"

    def skip(self, reason: str, *, is_by_choice: bool = True) -> None:
        self.skip_reason, self.is_by_choice, self.is_final = reason, is_by_choice, True

    def prepare(self, action: Action) -> None:
        """Raises StepError."""
        self.action = action
        action.prepare()
        self.is_final = False

    def run(self, action: Action, stop: Stop) -> None:
        self.prepare(action)
        self.conclude(partial(action.perform, stop))

    def conclude(self, perform: Callable[[], list[Result]]) -> None:
        """`perform` carries the action out, or waits for the thread that does."""
        try:
            self._judge(perform())
        except StepError as error:
            self.error, self.traceback = str(error), error.traceback
        finally:
            if self.action.was_answered and not (self.captures or self.collected):
                # An exchange that broke off may still have delivered a secret, which must be known before masking.
                self._take(self.step.capture, "capture"), self._take(self.step.collect, "collect")

    def _take(self, sources: Mapping[str, str | Capture], verb: str) -> tuple[dict[str, Any], list[str]]:
        """The captured values, and a message for each that was not found. Secret ones are masked from now on."""
        values, misses = {}, []
        for name, source in sources.items():
            try:
                values[name] = self._capture(name, source, as_list=verb == "collect")
                self.action.context.scope.learn(name, values[name])
            except StepError as error:
                misses.append(f'cannot {verb} "{name}": {error}')
        return values, misses

    def _capture(self, name: str, source: str | Capture, *, as_list: bool) -> Any:
        try:
            return self.action.capture(source_of(source), as_list=as_list)
        except NothingToCapture:
            if isinstance(source, str) or source.default is ABSENT:
                raise
        self.defaulted.add(name)
        return self.action.context.scope.typed(source.default)

    def _judge(self, waits: list[Result]) -> None:
        step = self.step
        if self.action.skip_reason and not (step.checks or step.capture or step.collect):
            self.skip(self.action.skip_reason)
            return
        self.captures, misses = self._take(step.capture, "capture")
        if step.collect:
            self.collected, not_collected = self._take(step.collect, "collect")
            misses += not_collected
        if step.checks and not self.action.is_cut_short:
            # One by one, so that an error in a later assertion leaves the results before it.
            for checked in self._check(step.checks):
                self.results.append(checked)
        self.results += waits
        if step.retry:
            self._abort_if_told(step.retry)
        if misses and self.status == "passed":
            raise StepError("; ".join(misses))

    def _check(self, block: Assertions) -> Iterator[Result]:
        yield from self.action.check(block)
        if block.that and not self._reads_a_miss(block):
            # An expression may change a credential beyond recognition.
            self.action.learn_credentials()
            scope = self.action.context.scope
            own: dict[str, Callable[[], Any]] = {"response": self.action.response_variable}
            if isinstance(self.action, CheckAction) and scope.has("response"):
                del own["response"]
            own |= {name: partial(self.captures.get, name) for name in self.captures.keys() - self.step.own_names}
            own |= {name: partial(operator.add, scope.captures[name], new) for name, new in self.collected.items()}
            yield from on_conditions(block, scope, own)

    def _reads_a_miss(self, block: Assertions) -> bool:
        """Whether `that` reads a variable whose capture just failed.

        It would see a stale value, so it is not checked.
        """
        missed = {*self.step.capture, *self.step.collect} - {*self.captures, *self.collected}
        return not missed.isdisjoint(named_in(block))

    def _abort_if_told(self, retry: Retry) -> None:
        if retry.abort_if is None or self._reads_a_miss(retry.abort_if):
            return
        signs = [sign.entry for sign in self._check(retry.abort_if)]
        if all(sign.ok for sign in signs):
            seen = "; ".join((sign.message or "").removesuffix(", as expected") for sign in signs)
            expected = [sign.expected for sign in signs]
            actual = [None if sign.actual is ABSENT else sign.actual for sign in signs]
            self.results.append(result(retry, "abortIf", "abortIf", False, expected, actual, f"abortIf holds: {seen}"))
            self.is_final = True
