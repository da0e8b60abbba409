"""What a step can get wrong about the steps before it."""

from collections.abc import Iterable, Iterator, Set

from pytest_klaus.base.errors import Problem
from pytest_klaus.base.spelling import nearest
from pytest_klaus.flow.model import Step
from pytest_klaus.language.condition import parse_condition
from pytest_klaus.model.records import STATUSES


class EarlierSteps:
    def __init__(self, inherited: Iterable[str]) -> None:
        self.steps: dict[str, Step] = {}
        self.captured = set(inherited)
        # The background steps that nothing has waited for yet.
        self._listening: dict[str, Step] = {}

    def add(self, step: Step) -> None:
        self.steps[step.name] = step
        if step.background:
            self._listening[step.name] = step
        else:
            self.captured.update(step.capture, step.collect)

    def end_listening(self, names: Iterable[str] | None = None) -> None:
        for name in list(self._listening) if names is None else names:
            if step := self._listening.pop(name, None):
                self.captured.update(step.capture, step.collect)

    def problems(self, step: Step, variables: Set[str], *, knows_captures: bool) -> Iterator[Problem]:
        """`variables` are those that the step reads."""
        if step.name and step.name in self.steps:
            line = self.steps[step.name].node.line + 1
            yield Problem(step.place("name"), f'the step on line {line} is named "{step.name}" too')
        for name in step.awaited:
            if name not in self.steps:
                yield Problem(step.place("wait"), f'no earlier step is named "{name}"', nearest(name, self.steps))
            elif not self.steps[name].background:
                yield Problem(step.place("wait"), f'the step "{name}" has already ended', "give it background: true")
        self.end_listening(step.awaited)
        for listener in self._listening.values():
            roots = {name.partition(".")[0] for name in variables} - step.own_names - self.captured
            for name in roots & {*listener.capture, *listener.collect}:
                message = f'"{name}" is captured by "{listener.name}", which is still listening'
                yield Problem(step.place("name"), message, f"add wait: {listener.name}")
        if step.condition and not step.has_expression_as_condition and knows_captures:
            yield from self._condition_problems(step, step.condition)

    def _condition_problems(self, step: Step, text: str) -> Iterator[Problem]:
        place = step.place("if")
        try:
            condition = parse_condition(text)
        except ValueError as error:
            yield Problem(place, str(error), 'or write an expression in braces, such as "{{ count > 0 }}"')
            return
        if condition.capture is not None and condition.capture not in self.captured:
            message = f'no earlier step captures "{condition.capture}"'
            yield Problem(place, message, nearest(condition.capture, self.captured))
        if condition.step is None:
            return
        if condition.step not in self.steps:
            yield Problem(place, f'no earlier step is named "{condition.step}"', nearest(condition.step, self.steps))
        elif condition.step in self._listening:
            yield Problem(place, f'the step "{condition.step}" is still listening', f"add wait: {condition.step}")
        if condition.literal not in STATUSES:
            remedy = f"a status is one of {', '.join(STATUSES)}"
            yield Problem(place, f'no step ever has the status "{condition.literal}"', remedy)
