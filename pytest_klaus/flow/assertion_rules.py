"""What a well-shaped assertion can still get wrong."""

import re
from collections.abc import Callable, Iterator
from typing import Any

from pytest_klaus.errors import Problem
from pytest_klaus.flow.assertions import MATCHERS, Assertions, CountCheck, Matchers, Range
from pytest_klaus.flow.definition import HTTP_TOKEN
from pytest_klaus.flow.source import Node
from pytest_klaus.language.jsonpath import compile_path
from pytest_klaus.language.patterns import compile_pattern
from pytest_klaus.language.template import has_placeholder, with_samples
from pytest_klaus.values import as_number

STATUS_PATTERN = re.compile(r"[1-9](?:[0-9]{2}|xx|XX)")


def assertion_problems(block: Assertions) -> Iterator[Problem]:
    if not block.node.value:
        yield Problem(block.place(), "this block checks nothing", "add an assertion, or remove the block")
    for status in block.status if isinstance(block.status, list) else [block.status]:
        if isinstance(status, str) and not has_placeholder(status) and not STATUS_PATTERN.fullmatch(status):
            yield Problem(block.place("status"), f'"{status}" is not a status', 'write 200, [200, 201] or "2xx"')
    for header in (header for header in block.headers if header.name and not HTTP_TOKEN.fullmatch(header.name)):
        yield Problem(header.place("name"), f'"{header.name}" is not a valid header name')
    for entry in filter(None, [*block.headers, *block.body, block.body_text, *block.events, *block.messages]):
        yield from matcher_problems(entry)
    for count in filter(None, [block.event_count, block.message_count]):
        yield from _range_problems(count)


def _range_problems(bounds: Range) -> Iterator[Problem]:
    if not bounds.node.value:
        keys = "equals, min or max" if isinstance(bounds, CountCheck) else "min or max"
        yield Problem(bounds.place(), "this block checks nothing", f"add {keys}")
    elif bounds.min is not None and bounds.max is not None and bounds.min > bounds.max:
        yield Problem(bounds.place("min"), '"min" is greater than "max"')


def matcher_problems(entry: Matchers) -> Iterator[Problem]:
    given = dict(entry.given())
    if not given and not entry.flawed:
        yield Problem(entry.place(), "this entry has no matcher, so it checks nothing", f"add {', '.join(MATCHERS)}")
    if path := getattr(entry, "path", None):
        yield from syntax_problems(compile_path, path, entry.node.value["path"])
    if entry.regex:
        yield from syntax_problems(compile_pattern, entry.regex, entry.node.value["regex"])
    for key in given.keys() & {"gt", "gte", "lt", "lte", "length"}:
        if isinstance(bound := given[key], str) and not has_placeholder(bound) and as_number(bound) is None:
            yield Problem(entry.place(key), f'"{key}" must be a number or a template')
    if isinstance(entry.length, Range):
        yield from _range_problems(entry.length)
    if entry.includes == {}:
        yield Problem(entry.place("includes"), "every object includes {}, so this checks nothing")


def syntax_problems(compiler: Callable[[str], Any], text: str, node: Node) -> Iterator[Problem]:
    try:
        compiler(with_samples(text))
    except ValueError as error:
        yield Problem(node.place, str(error))
