"""What the engine asks of every kind of step."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from pytest_klaus.engine.checks.results import Result
from pytest_klaus.engine.context import Context
from pytest_klaus.flow.assertions import Assertions
from pytest_klaus.flow.model import Step
from pytest_klaus.flow.requests import Capture
from pytest_klaus.model.records import VERSION, StepRecord
from pytest_klaus.transport.deadline import Stop


class Action(ABC):
    """What one attempt at a step does. It keeps its request and response, so they are recorded even after an error."""

    # `perform` sets `skip_reason` if there was nothing to do, and `is_cut_short` if checks would only repeat its
    # failure.
    skip_reason: str | None = None
    is_cut_short = False

    def __init__(self, step: Step, context: Context) -> None:
        self.step = step
        self.context = context
        self.duration_ms: float = 0
        # A stream calls this once it is open, with whether it has nothing more to send.
        self.on_listening: Callable[[bool], None] = lambda has_sent_all: None

    @abstractmethod
    def prepare(self) -> None:
        """Fills the templates and sends nothing. A StepError from here is not retried."""

    @abstractmethod
    def perform(self, stop: Stop) -> list[Result]:
        """Carries the step out and sets `duration_ms`. Returns the results of what it waited for, such as `until`."""

    @property
    @abstractmethod
    def was_answered(self) -> bool:
        """Whether anything came back, even if `perform` then raised."""

    @property
    def item_count(self) -> int:
        """How many events or messages have come."""
        return 0

    @abstractmethod
    def check(self, block: Assertions) -> Iterator[Result]: ...

    @abstractmethod
    def capture(self, source: str | Capture, *, as_list: bool = False) -> Any:
        """Raises StepError, with the reason, if there is no such value. `as_list`: each match, for `collect`."""

    @abstractmethod
    def response_variable(self) -> dict[str, Any]:
        """`response`, as `assert.that` sees it."""

    @abstractmethod
    def describe(self, record: StepRecord) -> None:
        """Adds the request and the response to `record`, unmasked, as far as there were any."""

    def learn_credentials(self) -> None:
        """Learns those that were sent and received so far, for whatever may show them before the step is recorded."""
        self.describe(record := StepRecord(VERSION, "", "", "", ""))
        self.context.scope.masker.learn(record)
        self.context.scope.masker.learn_cookies(self.cookies())

    def cookies(self) -> Iterable[str]:
        """Each cookie that the step sent or received, as `name=value`, even if its record does not show it."""
        return ()
