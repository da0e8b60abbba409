"""Evaluates `assert.that`."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from msgspec.structs import replace

from pytest_klaus.base.values import ABSENT, brief
from pytest_klaus.engine.checks.results import Result, result
from pytest_klaus.engine.variables.scope import Scope
from pytest_klaus.flow.assertions import Assertions
from pytest_klaus.flow.definition import Definition
from pytest_klaus.language import template


def named_in(block: Assertions) -> set[str]:
    return {name.partition(".")[0] for condition in block.that for name in template.names(condition)}


def on_conditions(block: Assertions, scope: Scope, own: Mapping[str, Callable[[], Any]]) -> Iterator[Result]:
    """`own` has a factory for each extra variable, such as `response`. It is called only if a condition uses it."""
    named = named_in(block)
    scope = scope.with_variables({name: make() for name, make in own.items() if name.partition(".")[0] in named})
    for condition in block.that:
        holds, sides = scope.judge(condition)
        text = condition.strip()[2:-2].strip()
        values = ", ".join(f"{side} is {brief(value)}" for side, value in sides.items())
        message = f"{text}: true, as expected" if holds else f"{text}: false{values and '; '}{values}"
        yield result(_at(block, condition), "", "that", holds, text, ABSENT if holds else sides or False, message)


def _at(block: Assertions, condition: str) -> Definition:
    """A definition positioned at `condition`, so that a failure points at its line rather than at `that`."""
    written = block.node.value["that"]
    node = next((item for item in written.children() if item.typed == condition), written)
    return Definition(node=replace(block.node, value={"": node}))
