"""What a well-shaped assertion can still get wrong."""

import re
from collections.abc import Callable, Iterator
from typing import Any

from pytest_klaus.errors import Problem
from pytest_klaus.flow.assertions import Assertions, CountCheck, Matchers
from pytest_klaus.flow.definition import HTTP_TOKEN
from pytest_klaus.flow.source import Node
from pytest_klaus.language.jsonpath import compile_path
from pytest_klaus.language.matchers import MATCHERS, faults, range_faults
from pytest_klaus.language.matching import Fault, syntax_faults
from pytest_klaus.language.template import has_placeholder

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
        yield from _count_problems(count)


def _count_problems(count: CountCheck) -> Iterator[Problem]:
    if not count.node.value:
        yield Problem(count.place(), "this block checks nothing", "add equals, min or max")
    for fault in range_faults(count.min, count.max):
        yield _placed(fault, count.node)


def matcher_problems(entry: Matchers) -> Iterator[Problem]:
    given = entry.given()
    if not given and not entry.flawed:
        yield Problem(entry.place(), "this entry has no matcher, so it checks nothing", f"add {', '.join(MATCHERS)}")
    if path := getattr(entry, "path", None):
        yield from syntax_problems(compile_path, path, entry.node.value["path"])
    for fault in faults(given):
        yield _placed(fault, entry.node)


def syntax_problems(compiler: Callable[[str], Any], text: str, node: Node) -> list[Problem]:
    return [_placed(fault, node) for fault in syntax_faults(compiler, text)]


def _placed(fault: Fault, node: Node) -> Problem:
    for key in fault.keys:
        node = node.value[key]
    return Problem(node.place if fault.is_in_value else node.key_place, fault.message, fault.remedy)
