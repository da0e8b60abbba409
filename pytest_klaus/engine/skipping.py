"""Why a step does not run: its `if`, or a variable that its cleanup would need."""

from collections.abc import Mapping, Set

from pytest_klaus.base.errors import StepError
from pytest_klaus.base.values import plain_text
from pytest_klaus.engine.variables.scope import Scope
from pytest_klaus.flow.loader import Flow
from pytest_klaus.flow.model import Step
from pytest_klaus.language.condition import parse_condition
from pytest_klaus.model.records import Status


def never_captured(step: Step, flow: Flow, capturable: Set[str], scope: Scope) -> str | None:
    """For an `always` step: there is nothing to clean up if the step that would have made it never did."""
    used = {part for name in flow.step_requirements[step.name] for part in (name, name.partition(".")[0])}
    if step.condition and not step.has_expression_as_condition and (name := parse_condition(step.condition).capture):
        used.add(name)
    own = {*step.capture, *step.collect, *step.own_names}
    missing = sorted(name for name in (used & capturable) - own if not scope.has(name))
    return f'"{missing[0]}" was never captured' if missing else None


def false_condition(step: Step, scope: Scope, statuses: Mapping[str, Status]) -> str | None:
    """Raises StepError."""
    if step.condition is None:
        return None
    if step.has_expression_as_condition:
        holds = scope.judge(step.condition).holds
    else:
        condition = parse_condition(step.condition)
        if condition.capture is not None and condition.capture not in scope.captures:
            raise StepError(f'the condition needs "{condition.capture}", which was never captured')
        value = statuses[condition.step] if condition.step else scope.captures[condition.capture or ""]
        holds = scope.compares(step.condition, plain_text(value), condition)
    return None if holds else f"the condition is false: {step.condition}"
