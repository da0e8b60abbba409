"""One module for each kind of step. A module is imported when a flow first has a step of its kind."""

from functools import cache
from importlib import import_module

from pytest_klaus.engine.context import Context
from pytest_klaus.engine.steps.base import Action
from pytest_klaus.flow.model import Step, StepKind

_ACTIONS: dict[StepKind, tuple[str, str]] = {
    "http": ("web", "WebAction"),
    "sse": ("sse", "SseAction"),
    "check": ("base", "Action"),
    "call": ("call", "CallAction"),
    "ws": ("websocket", "WebSocketAction"),
}


def action_for(step: Step, context: Context) -> Action:
    return _action_class(step.kind)(step, context)


@cache
def _action_class(kind: StepKind) -> type[Action]:
    module, name = _ACTIONS[kind]
    found: type[Action] = getattr(import_module(f"{__name__}.{module}"), name)
    return found
