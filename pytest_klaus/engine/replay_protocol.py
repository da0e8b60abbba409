"""The interface through which the engine uses a replay. The package `replay`, a layer above, implements it."""

from collections.abc import Callable, Hashable
from typing import Any, Protocol

from pytest_klaus.engine.attempt import Attempt
from pytest_klaus.engine.context import Context
from pytest_klaus.engine.steps.base import Action
from pytest_klaus.engine.steps.flow import InnerOutcome
from pytest_klaus.engine.variables.generated import Generated
from pytest_klaus.engine.variables.scope import Scope
from pytest_klaus.flow.cases import Case
from pytest_klaus.flow.model import Step

RunInner = Callable[[dict[str, Any]], InnerOutcome]


class Playback(Protocol):
    """Answers the steps of one execution of a flow."""

    @property
    def identity(self) -> Hashable:
        """Equal for two replays with the same answers. A needed flow's result is shared only between those."""

    def start(self, scope: Scope) -> None:
        """Called before the flow's `vars` are set."""

    def begin_iteration(self, step: Step, name: str, loop: int | None) -> Generated:
        """Called before a step, or each iteration of a loop. `name` and `loop` are as in history."""

    def action(self, step: Step, context: Context, run_inner: RunInner | None = None) -> Action: ...

    def settle(self, attempt: Attempt) -> None:
        """Called once the attempt has all its results. It may mark the step as skipped."""


class Replay(Protocol):
    scope: type[Scope]

    def playbacks(self, case: Case, param: str | None) -> dict[Case, Playback]:
        """One for `case`, and one for each flow that it needs."""
