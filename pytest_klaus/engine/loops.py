"""Whether and how often a step runs: its `if`, its `vars`, its loop, and the variables that its cleanup needs."""

from collections.abc import Iterator, Mapping, Set
from typing import Any

from pytest_klaus.base.errors import StepError
from pytest_klaus.base.values import ABSENT, plain_text, type_name
from pytest_klaus.engine.variables.scope import Scope
from pytest_klaus.engine.variables.settings import number
from pytest_klaus.flow.loader import Flow
from pytest_klaus.flow.model import Step
from pytest_klaus.language import template
from pytest_klaus.language.condition import parse_condition
from pytest_klaus.model.records import Status


class Iterations:
    def __init__(self, step: Step) -> None:
        # The current iteration, from 1. None if the step is not a loop.
        self.number: int | None = None
        self.has_begun = self.is_over = False
        self._step = step
        self._items: Iterator[Any] = iter(())

    @property
    def next_number(self) -> int | None:
        return (self.number or 0) + 1 if self._step.is_loop else None

    def begin(self, scope: Scope) -> dict[str, list[Any]]:
        """Returns the lists to collect into. Raises StepError."""
        step = self._step
        if step.for_each is not None:
            items = scope.typed(step.for_each)
            if not isinstance(items, list):
                remedy = "; for JSON text, add | fromjson" if isinstance(items, str) else ""
                raise StepError(f'"forEach: {step.for_each}" must give a list, but gave {type_name(items)}{remedy}')
            self._items = iter(items)
        return {name: [] for name in step.collect}

    def next(self, scope: Scope) -> Scope | None:
        """The next iteration's scope, with the step's own variables, or None after the last. Raises StepError."""
        step = self._step
        if not step.is_loop:
            self.is_over = True
            return define(step.vars, {}, scope) if step.vars else scope
        self.number = (self.number or 0) + 1
        if step.loop_condition is None:
            if (item := next(self._items, ABSENT)) is ABSENT:
                return None
            scope.learn(step.item_name, item)
            return define(step.vars, {step.item_name: item}, scope)
        # Set first, so that an error below ends the loop. With continueOnError it would otherwise repeat for ever.
        self.is_over = True
        own = define(step.vars, {}, scope) if reads_own_names(step.loop_condition, step) else None
        if not (own or scope).judge(step.loop_condition).holds:
            return None
        if self.number > (limit := number(step.max_loops, own or scope)):
            raise StepError(
                f"{step.loop_condition} still holds after {limit:,} iterations; if it should, raise maxLoops"
            )
        own = own or define(step.vars, {}, scope)
        self.is_over = False
        return own


def why_no_iteration(step: Step) -> str:
    return f"the condition is false: {step.loop_condition}" if step.loop_condition else "the list of forEach is empty"


def define(written: Mapping[str, Any], variables: dict[str, Any], scope: Scope) -> Scope:
    """A scope with `variables` on top, to which each of `written` is added in order."""
    scope = scope.with_variables(variables)
    for name, value in written.items():
        variables[name] = evaluate(name, value, scope)
    return scope


def evaluate(name: str, written: Any, scope: Scope, prefix: str = "") -> Any:
    """The value of one of `vars`. Values that it generates, such as newUuid, are recorded under `prefix + name`."""
    generated = scope.generated
    generated.variable = prefix + name
    try:
        value = scope.typed(written)
    except StepError as error:
        raise StepError(f'cannot set the variable "{name}": {error}') from None
    finally:
        generated.variable = None
    if generated.values and scope.is_secret(name):
        generated.hide(prefix + name)
    scope.learn(name, value)
    return value


def reads_own_names(condition: str, step: Step) -> bool:
    return not step.own_names.isdisjoint(name.partition(".")[0] for name in template.names(condition))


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
