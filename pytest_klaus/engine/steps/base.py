"""What the engine asks of every kind of step."""

from collections.abc import Callable

from pytest_klaus.engine.checks.results import Result
from pytest_klaus.engine.context import Context
from pytest_klaus.flow.model import Step
from pytest_klaus.model.exchange import Exchange
from pytest_klaus.transport.deadline import Stop


class Action:
    """Carries out one attempt at a step, and fills in its exchange. This class is for a step that sends nothing."""

    # Set by `perform` if there was nothing to do.
    skip_reason: str | None = None
    # Whether it failed in a way that the step's checks would only repeat.
    is_cut_short = False
    # Whether it raised because the connection failed.
    broke_off = False

    def __init__(self, step: Step, context: Context) -> None:
        self.step = step
        self.context = context
        self.exchange = Exchange(step.kind)
        # A stream calls this once it is open, with whether it has nothing more to send.
        self.on_listening: Callable[[bool], None] = lambda has_sent_all: None

    def prepare(self) -> None:
        """Fills the templates, and so `exchange.request`. It sends nothing."""

    def connect(self, stop: Stop) -> None:
        """Makes sure that there is something to send to."""

    def perform(self, stop: Stop) -> list[Result]:
        """Returns the results of what it waited for, such as `until`."""
        return []
