"""What a well-shaped assertion can still get wrong."""

import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from pytest_klaus.base.errors import Problem
from pytest_klaus.flow.assertions import Assertions, CountCheck, Matchers
from pytest_klaus.flow.definition import is_token, one_of
from pytest_klaus.flow.source import Node
from pytest_klaus.language.matchers.base import Fault, syntax_faults
from pytest_klaus.language.matchers.entries import xpath_faults
from pytest_klaus.language.matchers.numbers import range_faults
from pytest_klaus.language.matchers.table import LIST_MATCHERS, MATCHERS
from pytest_klaus.language.template import has_placeholder

STATUS_PATTERN = re.compile(r"[1-9](?:[0-9]{2}|xx|XX)")


def assertion_problems(block: Assertions) -> Iterator[Problem]:
    if not block.node.value:
        yield Problem(block.place(), "this block checks nothing", "add an assertion, or remove the block")
    for status in block.status if isinstance(block.status, list) else [block.status]:
        if isinstance(status, str) and not has_placeholder(status) and not STATUS_PATTERN.fullmatch(status):
            yield Problem(block.place("status"), f'"{status}" is not a status', 'write 200, [200, 201] or "2xx"')
    for header in (header for header in block.headers if header.name and not is_token(header.name)):
        yield Problem(header.place("name"), f'"{header.name}" is not a valid header name')
    for entry in filter(None, [*block.headers, *block.body, block.body_text, *block.events, *block.messages]):
        yield from matcher_problems(entry)
    for check in (check for check in block.body if (check.path is None) == (check.xpath is None)):
        yield from one_of(check, ("path", "xpath"), 'an item of "body"')
    if block.body_text:
        yield from (_placed(fault, block.body_text.node) for fault in _list_faults(block.body_text.given()))
    for count in filter(None, [block.event_count, block.message_count]):
        yield from _count_problems(count)


def _count_problems(count: CountCheck) -> Iterator[Problem]:
    if not count.node.value:
        yield Problem(count.place(), "this block checks nothing", "add equals, min or max")
    for fault in range_faults(count.min, count.max):
        yield _placed(fault, count.node)


def matcher_problems(entry: Matchers) -> Iterator[Problem]:
    if (given := entry.given()) or not entry.flawed:
        for fault in MATCHERS.entry_faults(given, getattr(entry, "path", None), getattr(entry, "xpath", None)):
            yield _placed(fault, entry.node)


def _list_faults(given: Mapping[str, Any]) -> Iterator[Fault]:
    """A fault for each list matcher under `bodyText`, which is one text."""
    for key in given.keys() & LIST_MATCHERS:
        yield Fault(f'"{key}" needs a list, and "bodyText" is one text', 'use it in "body"', (key,))
    if "not" in given:
        yield from (fault.below("not") for fault in _list_faults(given["not"]))


def xpath_problems(xpath: str, node: Node) -> list[Problem]:
    return [_placed(fault, node) for fault in xpath_faults(xpath)]


def syntax_problems(compiler: Callable[[str], Any], text: str, node: Node) -> list[Problem]:
    return [_placed(fault, node) for fault in syntax_faults(compiler, text)]


def _placed(fault: Fault, node: Node) -> Problem:
    for key in fault.keys:
        node = node.value[key]
    return Problem(node.place if fault.is_in_value else node.key_place, fault.message, fault.remedy)
