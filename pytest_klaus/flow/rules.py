"""What a well-shaped step can still get wrong by itself."""

from collections.abc import Iterator

from pytest_klaus.base.errors import Problem
from pytest_klaus.flow.assertion_rules import assertion_problems
from pytest_klaus.flow.assertions import Assertions, Snapshot, snapshot_problems
from pytest_klaus.flow.definition import Definition, one_of
from pytest_klaus.flow.model import Step
from pytest_klaus.flow.request_rules import assertion_blocks, capture_problems, request_problems
from pytest_klaus.flow.source import Node
from pytest_klaus.language import template

_ACTIONS = ("request", "ws", "use", "flow", "call")
_CHECKS_ON_A_VALUE = ("body", "bodySchema", "bodyText", "duration", "that", "snapshot")
# Each key, and those of which one must stand beside it.
_COMPANIONS = {
    "with": ("flow", "call"),
    "as": ("forEach",),
    "maxLoops": ("while",),
}


def step_problems(step: Step) -> Iterator[Problem]:
    """The problems of a step as written, before `use` is resolved."""
    keys = step.node.value
    yield from one_of(step, _ACTIONS, "a step", optional=_may_send_nothing(step))
    if step.sse and step.request is None and any(key in keys for key in _ACTIONS):
        yield Problem(step.place("sse"), '"sse" needs a "request" beside it')
    yield from request_problems(step)
    for block in assertion_blocks(step):
        yield from assertion_problems(block)
        for node in block.node.value["that"].children() if block.that else ():
            yield from _condition_problems(node)
    for key, sources in (("capture", step.capture), ("collect", step.collect)):
        for name, source in sources.items():
            yield from capture_problems(name, source, keys[key].value[name])
            if key == "collect" and not isinstance(source, str) and source.written("default"):
                remedy = "use a path with [*], which may match nothing, or capture the value"
                yield Problem(source.place("default"), '"default" cannot apply to "collect"', remedy)
    if step.checks and step.checks.snapshot is not None:
        yield from _snapshot_problems(step, step.checks)
    if step.retry and step.retry.abort_if and step.retry.abort_if.snapshot is not None:
        yield Problem(step.retry.abort_if.place("snapshot"), '"snapshot" cannot be a reason to stop trying')
    if step.has_expression_as_condition:
        yield from _condition_problems(keys["if"])
    if not keys.keys() <= {"name", "request", "assert", "capture"}:
        yield from _control_problems(step)


def _may_send_nothing(step: Step) -> bool:
    return bool(step.wait or step.todo or (step.checks and step.checks.that))


def _snapshot_problems(step: Step, block: Assertions) -> Iterator[Problem]:
    if isinstance(block.snapshot, Snapshot):
        yield from snapshot_problems(block.snapshot)
    elif not block.snapshot and len(block.node.value) == 1:
        yield Problem(block.place("snapshot"), "this block checks nothing", "write true, or remove the block")
    if step.flow:
        yield Problem(block.place("snapshot"), '"snapshot" cannot apply to a flow step', "put it on one of its steps")


def _control_problems(step: Step) -> Iterator[Problem]:
    keys = step.node.value
    for key, companions in _COMPANIONS.items():
        if key in keys and keys.keys().isdisjoint(companions) and not step.flawed:
            choice = '" or "'.join(companions)
            yield Problem(step.place(key), f'"{key}" needs "{choice}" beside it')
    yield from one_of(step, ("forEach", "while"), "a step", optional=True)
    yield from name_problems(step, "vars", *(["with"] if step.flow else []))
    if step.loop_condition:
        yield from _condition_problems(keys["while"])
    if isinstance(step.for_each, str) and not template.is_one_placeholder(step.for_each):
        yield Problem(step.place("forEach"), '"forEach" must give a list', 'write a list, or one template: "{{ids}}"')
    if "as" in keys:
        yield from _name_problems(step.item_name, keys["as"])
    for name in step.collect.keys() & step.capture.keys():
        yield Problem(keys["collect"].value[name].key_place, f'"{name}" is captured too', "give the list its own name")
    if step.background:
        for key in (key for key in ("forEach", "while", "retry") if key in keys):
            yield Problem(step.place(key), f'a background step cannot have "{key}"', "its stream is opened once")


def kind_problems(written: Step, kind: str) -> Iterator[Problem]:
    """`kind` is that of the step once `use` is resolved."""
    if written.background and kind not in ("sse", "ws"):
        remedy = 'only a stream can listen while the flow goes on: add an "sse" block, or remove this'
        yield Problem(written.place("background"), '"background" needs an SSE or a WebSocket step', remedy)
    if kind == "flow":
        yield from _value_step_problems(written, "a flow step", "its body is the inner flow's captures")
    elif kind == "call":
        yield from _value_step_problems(written, "a call step", "its body is what the function returns")
        if template.has_placeholder(written.call or ""):
            yield Problem(written.place("call"), '"call" cannot be a template', "name a fixture")
    elif kind == "check" and _may_send_nothing(written):
        remedy = 'add a "request", or remove this'
        for key in (key for key in ("capture", "collect", "sse", "retry") if key in written.node.value):
            yield Problem(written.place(key), f'"{key}" cannot apply to a step that sends nothing', remedy)
        for block in assertion_blocks(written):
            for key in block.node.value.keys() - {"that"}:
                yield Problem(block.place(key), f'"{key}" cannot apply to a step that sends nothing', remedy)


def _value_step_problems(step: Step, what: str, remedy: str) -> Iterator[Problem]:
    """For a step whose answer is a JSON value, with no status or headers."""
    for block in assertion_blocks(step):
        for key in block.node.value.keys() - _CHECKS_ON_A_VALUE:
            yield Problem(block.place(key), f'"{key}" cannot apply to {what}', f'use "body": {remedy}')
        for check in (check for check in block.body if "xpath" in check.node.value):
            yield Problem(check.place("xpath"), f'"xpath" cannot apply to {what}', f'use "path": {remedy}')
    for key, sources in (("capture", step.capture), ("collect", step.collect)):
        for name, source in sources.items():
            if not isinstance(source, str) and not source.node.value.keys() <= {"path", "regex", "group", "default"}:
                place = step.node.value[key].value[name].key_place
                yield Problem(place, f"this capture cannot apply to {what}", f"use a JSONPath: {remedy}")


def name_problems(owner: Definition, *keys: str) -> Iterator[Problem]:
    """The problems with the names of the variables that these keys define."""
    for mapping in filter(None, map(owner.written, keys)):
        for name, node in mapping.value.items() if isinstance(mapping.value, dict) else ():
            yield from _name_problems(name, node)


def _name_problems(name: str, node: Node) -> Iterator[Problem]:
    if name in template.GENERATED or name.startswith(template.OS_PREFIX):
        yield Problem(node.key_place, f'"{name}" is a built-in name', "choose another")
    elif template.has_placeholder(name):
        yield Problem(node.key_place, "a variable's name cannot be a template", "write the name without braces")


def _condition_problems(node: Node) -> Iterator[Problem]:
    """A template that cannot be parsed is reported with all the others."""
    try:
        template.parse(node.typed or "")
    except ValueError:
        return
    try:
        template.check_condition(node.typed or "")
    except ValueError as error:
        yield Problem(node.place, str(error))
