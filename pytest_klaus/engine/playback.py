"""What the engine asks of a replay, which the package `replay` provides."""

from collections.abc import Callable, Hashable
from typing import Any, Protocol

from pytest_klaus.engine.attempt import Attempt
from pytest_klaus.engine.context import Context
from pytest_klaus.engine.generated import Generated
from pytest_klaus.engine.scope import Scope
from pytest_klaus.engine.steps.base import Action
from pytest_klaus.engine.steps.flow import InnerOutcome
from pytest_klaus.flow.cases import Case
from pytest_klaus.flow.model import Step

RunInner = Callable[[dict[str, Any]], InnerOutcome]


class Playback(Protocol):
    """Answers the steps of one execution of a flow."""

    @property
    def identity(self) -> Hashable:
        """Equal for two that would give the same answers."""

    def start(self, scope: Scope) -> None:
        """Before the flow's `vars` are set."""

    def begin_pass(self, step: Step, name: str, loop: int | None) -> Generated:
        """`name` and `loop` are as on the step's line."""

    def action(self, step: Step, context: Context, run_inner: RunInner | None = None) -> Action: ...

    def settle(self, attempt: Attempt) -> None:
        """Once the attempt has all its results."""


class Replay(Protocol):
    scope: type[Scope]

    def playbacks(self, case: Case, param: str | None) -> dict[Case, Playback]:
        """For `case`, and for each flow that it needs."""
