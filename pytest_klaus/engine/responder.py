"""Who answers the steps. These classes send each request; a feature that answers in another way overrides them."""

from collections.abc import Hashable, Iterator
from typing import Any

from pytest_klaus.engine.checks import assertions, captures
from pytest_klaus.engine.checks.results import Result
from pytest_klaus.engine.recording import Observation
from pytest_klaus.engine.steps.base import Action
from pytest_klaus.engine.variables.generated import Generated
from pytest_klaus.engine.variables.scope import Scope
from pytest_klaus.flow.assertions import Assertions
from pytest_klaus.flow.cases import Case
from pytest_klaus.flow.model import Step
from pytest_klaus.flow.requests import Capture
from pytest_klaus.model.exchange import Exchange
from pytest_klaus.model.identity import StepId
from pytest_klaus.model.records import StepRecord
from pytest_klaus.transport.deadline import Stop


class Responder:
    """Answers one step, or one iteration of a loop, and says how far its answer can be checked."""

    # Whether another attempt could get another answer.
    may_retry = True

    def __init__(self) -> None:
        self.generated = Generated()

    def prepare(self, action: Action, stop: Stop) -> None:
        """A StepError from here is not retried."""
        action.prepare()
        action.connect(stop)

    def answer(self, action: Action, stop: Stop) -> list[Result]:
        """Fills in `action.exchange`. Returns the results of what the step waited for, such as `until`."""
        return action.perform(stop)

    def evaluate(self, step: Step, block: Assertions, exchange: Exchange, scope: Scope) -> Iterator[Result]:
        """`block` is the step's `assert`, or its `abortIf`."""
        has_until = bool(block is step.checks and step.sse and step.sse.until)
        return assertions.evaluate(block, exchange, scope, has_until=has_until)

    def capture(self, name: str, source: str | Capture, exchange: Exchange, scope: Scope, *, as_list: bool) -> Any:
        return captures.capture(source, exchange, scope, as_list=as_list)

    def response_variable(self, exchange: Exchange) -> dict[str, Any]:
        return captures.response_variable(exchange)

    def settle(self, attempt: Observation) -> str | None:
        """Called once the last attempt has all its results. Returns why it was not fully checked, if so."""
        return None

    def describe(self, record: StepRecord) -> None:
        self.generated.describe(record)


class FlowResponder:
    """Answers one execution of a flow."""

    # Equal for two that give the same answers. A needed flow's result is shared only between those.
    identity: Hashable = None

    def start(self) -> Responder:
        """For the flow's `vars`."""
        return Responder()

    def for_step(self, step: Step, step_id: StepId) -> Responder:
        return Responder()


class RunResponder:
    # If not, nothing is sent or called: a run needs no app or certificate.
    is_live = True
    # If not, there is nothing to check. One that has them without being live may use a protected environment.
    has_answers = True
    scope: type[Scope] = Scope

    def default_urls(self) -> dict[str, str]:
        """The variables that an app in this process would have given."""
        return {}

    def for_flows(self, case: Case, param: str | None) -> dict[Case, FlowResponder]:
        """One for `case`, and one for each flow that it needs."""
        return dict.fromkeys(case.with_needs(), FlowResponder())
