"""What a well-shaped step can still get wrong, short of other files."""

from collections.abc import Iterator

from pytest_klaus.errors import Problem
from pytest_klaus.flow.assertion_rules import assertion_problems
from pytest_klaus.flow.definition import one_of
from pytest_klaus.flow.model import Step
from pytest_klaus.flow.request_rules import assertion_blocks, capture_problems, request_problems
from pytest_klaus.language.condition import parse_condition
from pytest_klaus.records import STATUSES
from pytest_klaus.spelling import nearest


def step_problems(step: Step) -> Iterator[Problem]:
    """The problems of a step as written, before `use` is resolved."""
    yield from one_of(step, ("request", "ws", "use"), "a step")
    if step.sse and step.request is None and (step.ws or step.use):
        yield Problem(step.place("sse"), '"sse" needs a "request" beside it')
    yield from request_problems(step)
    for block in assertion_blocks(step):
        yield from assertion_problems(block)
    for name, capture in step.capture.items():
        yield from capture_problems(name, capture, step.node.value["capture"].value[name])


def condition_problems(step: Step, earlier_steps: set[str], captured: set[str]) -> Iterator[Problem]:
    if step.condition is None:
        return
    try:
        condition = parse_condition(step.condition)
    except ValueError as error:
        yield Problem(step.place("if"), str(error))
        return
    if condition.capture is not None and condition.capture not in captured:
        message = f'no earlier step captures "{condition.capture}"'
        yield Problem(step.place("if"), message, nearest(condition.capture, captured))
    if condition.step is not None and condition.step not in earlier_steps:
        message = f'no earlier step is named "{condition.step}"'
        yield Problem(step.place("if"), message, nearest(condition.step, earlier_steps))
    if condition.step is not None and condition.literal not in STATUSES:
        remedy = f"a status is one of {', '.join(STATUSES)}"
        yield Problem(step.place("if"), f'no step ever has the status "{condition.literal}"', remedy)
