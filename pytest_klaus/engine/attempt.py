"""One attempt at a step of a flow: act, capture, check. All on real values."""

import operator
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple

from pytest_klaus.base.errors import NothingToCapture, Place, StepError
from pytest_klaus.base.values import ABSENT, is_number, leaves, plain_text
from pytest_klaus.engine.checks.conditions import named_in, on_conditions
from pytest_klaus.engine.checks.results import Result, result
from pytest_klaus.engine.context import Context
from pytest_klaus.engine.recording import Observation, learn_credentials
from pytest_klaus.engine.responder import Responder
from pytest_klaus.engine.steps.base import Action
from pytest_klaus.flow.assertions import Assertions
from pytest_klaus.flow.model import Retry, Step
from pytest_klaus.flow.requests import Capture, source_of
from pytest_klaus.masking.encodings import MIN_LENGTH
from pytest_klaus.masking.names import Rank
from pytest_klaus.masking.shapes import is_distinctive
from pytest_klaus.model.exchange import Exchange
from pytest_klaus.model.identity import FlowId, StepId
from pytest_klaus.model.records import MASK, Cause, StepRecord
from pytest_klaus.transport.deadline import Stop


class Caller(NamedTuple):
    """A `flow` step whose inner steps are running."""

    name: str
    loop: int | None
    place: Place


def step_id_in(flow: FlowId, callers: tuple[Caller, ...], step: str, own_loop: int | None) -> StepId:
    """A line has one `loop` number, the innermost. Those of the loops around it go into its step name."""
    if not callers:
        return StepId(flow, step, own_loop)
    levels = [*((caller.name, caller.loop) for caller in callers), (step, own_loop)]
    innermost = max((index for index, (_, loop) in enumerate(levels) if loop), default=0)
    names = (
        f"{name} (pass {loop})" if loop and index < innermost else name for index, (name, loop) in enumerate(levels)
    )
    return StepId(flow, " / ".join(names), levels[innermost][1])


class Attempt(Observation):
    """Filled in as it goes, so that an error or an interruption still leaves a record of what happened."""

    def __init__(
        self, step: Step, context: Context, responder: Responder, stop: Stop, callers: tuple[Caller, ...] = ()
    ) -> None:
        super().__init__(step_id_in(context.flow_id, callers, step.name, None), Exchange(step.kind), stop)
        self.step = step
        self.context = context
        self.responder = responder
        self.callers = callers
        self.loop: int | None = None
        self.number = 1
        self.action: Action | None = None
        self.captures: dict[str, Any] = {}
        # What this iteration adds to each list of `collect`.
        self.collected: dict[str, list[Any]] = {}
        # Whether another attempt would be pointless.
        self.is_final = True
        # Why it is to be skipped if it does not fail.
        self.why_unchecked = f"not checked in full; to do: {'; '.join(step.todo)}" if step.todo else None
        # The captures that found nothing, and took their `default`.
        self._defaulted: set[str] = set()

    def set_loop(self, loop: int | None) -> None:
        if loop != self.loop:
            self.loop, self.id = loop, step_id_in(self.id.flow, self.callers, self.step.name, loop)

    def next(self) -> "Attempt":
        attempt = Attempt(self.step, self.context, self.responder, self.stop, self.callers)
        attempt.loop, attempt.id, attempt.number = self.loop, self.id, self.number + 1
        return attempt

    def skip(self, reason: str, cause: Cause) -> None:
        self.skip_reason, self.cause, self.is_final = reason, cause, True

    def fail(self, error: str, cause: Cause, traceback: str | None = None) -> None:
        self.error, self.cause, self.traceback = error, cause, traceback

    def prepare(self, action: Action) -> None:
        """Raises StepError."""
        self.action, self.context, self.exchange = action, action.context, action.exchange
        self.responder.prepare(action, self.stop)
        self.is_final = not self.responder.may_retry

    def answer(self, stop: Stop) -> list[Result]:
        assert self.action is not None
        try:
            return self.responder.answer(self.action, stop)
        finally:
            self.exchange = self.action.exchange

    def conclude(self, answer: Callable[[], list[Result]]) -> None:
        """`answer` gets the answer, or waits for the thread that does."""
        try:
            self._judge(answer())
        except StepError as error:
            self.fail(str(error), "exchange" if self.action and self.action.broke_off else "flow", error.traceback)
        finally:
            if self.exchange.was_answered and not (self.captures or self.collected):
                # An exchange that broke off may still have delivered a secret, which must be known before masking.
                self._take(self.step.capture, "capture"), self._take(self.step.collect, "collect")

    def _take(self, sources: Mapping[str, str | Capture], verb: str) -> tuple[dict[str, Any], list[str]]:
        """The captured values, and a message for each that was not found. Secret ones are masked from now on."""
        values, misses = {}, []
        for name, source in sources.items():
            try:
                values[name] = self._capture(name, source, as_list=verb == "collect")
                self.context.scope.learn(name, values[name])
            except StepError as error:
                misses.append(f'cannot {verb} "{name}": {error}')
        return values, misses

    def _capture(self, name: str, source: str | Capture, *, as_list: bool) -> Any:
        try:
            value = self.responder.capture(name, source_of(source), self.exchange, self.context.scope, as_list=as_list)
        except NothingToCapture:
            if isinstance(source, str) or source.default is ABSENT:
                raise
            self._defaulted.add(name)
            return self.context.scope.typed(source.default)
        if isinstance(source, Capture) and (source.header or source.cookie):
            self.context.note_encoding(value[0] if as_list else value, self.exchange)
        return value

    def _judge(self, waits: list[Result]) -> None:
        step, action = self.step, self.action
        assert action is not None
        if action.skip_reason and not (step.checks or step.capture or step.collect):
            self.skip(action.skip_reason, "flow")
            return
        self.captures, misses = self._take(step.capture, "capture")
        if step.collect:
            self.collected, not_collected = self._take(step.collect, "collect")
            misses += not_collected
        if step.checks and not action.is_cut_short:
            # One by one, so that an error in a later assertion leaves the results before it.
            for checked in self._check(step.checks):
                self.results.append(checked)
        self.results += waits
        if self.exchange.has_app_raised and not self.asserts_status:
            status = self.exchange.response.status
            words = f"the app raised an exception, and answered {status}; if it should, assert that status"
            self.results.append(result(step, "request", "app", False, ABSENT, status, words))
        if step.retry:
            self._abort_if_told(step.retry)
        if misses and self.status == "passed":
            raise StepError("; ".join(misses))

    def _check(self, block: Assertions) -> Iterator[Result]:
        scope = self.context.scope
        yield from self.responder.evaluate(self.step, block, self.exchange, scope)
        if block.that and not self._reads_a_miss(block):
            # An expression may change a credential beyond recognition.
            learn_credentials(self.exchange, scope.masker)
            own: dict[str, Callable[[], Any]] = {"response": partial(self.responder.response_variable, self.exchange)}
            if self.exchange.kind == "check" and scope.has("response"):
                del own["response"]
            own |= {name: partial(self.captures.get, name) for name in self.captures.keys() - self.step.own_names}
            own |= {name: partial(operator.add, scope.captures[name], new) for name, new in self.collected.items()}
            yield from on_conditions(block, scope, own)

    def _reads_a_miss(self, block: Assertions) -> bool:
        """Whether `that` reads a variable whose capture just failed, and so would see a stale value."""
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

    def describe(self, record: StepRecord) -> None:
        super().describe(record)
        record.attempts = self.number if self.step.retry and self.skip_reason is None else None
        if self.captures or self.collected:
            values = self.captures | self.collected
            record.captures = {name: MASK if self._is_hidden(name, v) else v for name, v in values.items()}
        self.responder.describe(record)

    def _is_hidden(self, name: str, value: Any) -> bool:
        source = self.step.capture.get(name) or self.step.collect[name]
        values = value if name in self.collected else [value]
        if isinstance(source, Capture) and name not in self._defaulted and self._is_credential(source, values):
            self.context.hidden_captures.update(item for item in values if isinstance(item, str))
            return True
        return bool(self.step.flow) and not self.context.hidden_captures.isdisjoint(leaves(value))

    def _is_credential(self, source: Capture, values: list[Any]) -> bool:
        """Whether a capture is from a cookie or a credential header, or is a piece that a regex cut out of a secret."""
        masker = self.context.scope.masker
        if source.cookie:
            return Rank.REVEALED not in (masker.rules.rank(source.cookie), masker.rules.header_rank("set-cookie"))
        if source.header and masker.rules.header_rank(source.header) >= Rank.CREDENTIAL:
            return True
        if pieces := [value for value in values if source.regex and len(value) >= MIN_LENGTH]:
            learn_credentials(self.exchange, masker)
        return any(map(masker.secrets.has_piece, pieces))

    def short_credentials(self) -> list[str]:
        uses = self.context.scope.credential_uses
        values = (value for name, value in self.captures.items() if uses.get(name) is Rank.CREDENTIAL)
        texts = (plain_text(value) for value in values if isinstance(value, str) or is_number(value))
        return [text for text in texts if text != MASK and not is_distinctive(text)]
