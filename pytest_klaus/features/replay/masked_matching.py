"""Matching on values that contain `***`. A verdict is True or False, or None if it depends on what is hidden."""

import re
from collections.abc import Iterable
from typing import Any

from pytest_klaus.base.paths import key_of, steps_of
from pytest_klaus.base.values import ABSENT, dump_json, parse_json, plain_text
from pytest_klaus.engine.checks.assertions import ItemJudge
from pytest_klaus.language import patterns
from pytest_klaus.language.matchers import expected
from pytest_klaus.language.matchers.base import Expectation, Texts
from pytest_klaus.language.matchers.entries import MatcherEntry, is_there
from pytest_klaus.language.paths.jsonpath import deepest_match
from pytest_klaus.masking.masked_values import is_masked, may_be_equal, may_be_number, paired_values, parse_masked_json
from pytest_klaus.model.records import MASK

_MASK = MASK.encode()
_LOOKS_AROUND = re.compile(r"\(\?<?[=!]|\\[bB]")


def has_mask(value: Any) -> bool:
    if isinstance(value, Texts):
        value = value.items
    return MASK in value if isinstance(value, str) else value is not ABSENT and _MASK in dump_json(value)


def all_of(verdicts: Iterable[bool | None]) -> bool | None:
    found = set(verdicts)
    return False if False in found else None if None in found else True


def any_of(verdicts: Iterable[bool | None]) -> bool | None:
    found = set(verdicts)
    return True if True in found else None if None in found else False


def path_depends_on_mask(path: str, document: Any, found: Any) -> bool:
    """Whether the path might select something else if nothing were masked."""
    if MASK in path:
        return True
    if "?" in path and _filter_reads_a_mask(path[path.index("?") : path.rfind("]")], document):
        return True
    if is_there(found):
        return False
    there = deepest_match(path, document)[1]
    return isinstance(there, dict) and any(map(is_masked, there))


def _filter_reads_a_mask(filters: str, value: Any) -> bool:
    if isinstance(value, dict):
        named = (member for key, member in value.items() if key in filters and is_masked(member))
        return any(named) or any(_filter_reads_a_mask(filters, member) for member in value.values())
    if isinstance(value, list):
        reads_items = any(map(is_masked, value)) and re.search(r"@(?![.\[])", filters) is not None
        return reads_items or any(_filter_reads_a_mask(filters, item) for item in value)
    return False


def xpath_depends_on_mask(xpath: str, text: str) -> bool:
    """A predicate or a function may read any text of the document."""
    return MASK in xpath or (MASK in text and re.search(r"\[(?!\d+\])|(?<!text)(?<=\w)\(|=", xpath) is not None)


def verdict(expectation: Expectation, found: Any, ok: bool, *, is_text: bool, masks_are_text: bool) -> bool | None:
    """`ok`, the matcher's result, if no hidden value could change it. `masks_are_text`: no number was masked."""
    key, shown = expectation.matcher.key, expectation.shown
    if key == "exists" or found is ABSENT or not (has_mask(found) or has_mask(shown)):
        return ok
    if key in ("not", "each", "any"):
        sure = _nested_verdict(expectation, found, is_text=is_text, masks_are_text=masks_are_text)
        return None if sure is None else ok
    value = found.plain if isinstance(found, Texts) else found
    if key == "type":
        is_sure = is_text or masks_are_text or not (is_masked(value) and may_be_number(value))
    elif key == "length":
        is_sure = isinstance(value, list | dict) and not has_mask(shown)
    elif key in ("equals", "oneOf"):
        options = expected.as_own_values(expectation.wanted if key == "oneOf" else [expectation.wanted])
        is_sure = not has_mask(value) and any(_is_surely(value, option) for option in options)
        is_sure = is_sure or not (ok or any(may_match(value, option) for option in options))
    elif key == "includes":
        wanted = expected.as_own_values(expectation.wanted)
        holders = found.items if isinstance(found, Texts) else value if isinstance(value, list) else [value]
        is_sure = not has_mask(wanted) if ok else not any(may_match(h, wanted, by_subset=True) for h in holders)
    elif key == "contains" and value is not ABSENT:
        text = plain_text(value)
        is_sure = "*" not in shown if ok else MASK not in text and any(part not in text for part in shown.split(MASK))
    elif key == "regex" and ok and MASK not in shown and not _LOOKS_AROUND.search(shown):
        match = patterns.search(shown, plain_text(value))
        is_sure = match is not None and "*" not in match[0]
    else:
        is_sure = False
    return ok if is_sure else None


def _is_surely(value: Any, option: Any) -> bool:
    return not has_mask(option) and expected.equals(value, option)


def _nested_verdict(expectation: Expectation, found: Any, *, is_text: bool, masks_are_text: bool) -> bool | None:
    if expectation.matcher.key == "not":
        return _entry_verdict(expectation.wanted.entry, found, is_text=is_text, masks_are_text=masks_are_text)
    entry: MatcherEntry = expectation.wanted.value
    items = found.items if isinstance(found, Texts) else found
    if entry.xpath or not isinstance(items, list):
        return None
    is_text = isinstance(found, Texts)
    verdicts = (_entry_verdict(entry, item, is_text=is_text, masks_are_text=masks_are_text) for item in items)
    return all_of(verdicts) if expectation.matcher.key == "each" else any_of(verdicts)


def _entry_verdict(entry: MatcherEntry, document: Any, *, is_text: bool, masks_are_text: bool) -> bool | None:
    found = entry.select(document)
    if entry.path and path_depends_on_mask(entry.path, document, found):
        return None
    return all_of(
        verdict(wanted, found, wanted.judge(found, is_text).ok, is_text=is_text, masks_are_text=masks_are_text)
        for wanted in entry.expectations
    )


def item_verdict(judge: ItemJudge, item: str) -> bool | None:
    """For one SSE event or WebSocket message. A masked number may have made its JSON invalid."""
    document, types = parse_masked_json(item) if MASK in item else (parse_json(item), {})
    masks_are_text = all(names == {"string"} for names in types.values())
    if judge.path is not None:
        if document is ABSENT:
            return None if MASK in item and item.lstrip().startswith(("{", "[", MASK)) else False
        if MASK in item and parse_json(item) is ABSENT:
            return None
        return _entry_verdict(
            MatcherEntry(judge.expectations, judge.path), document, is_text=False, masks_are_text=masks_are_text
        )
    verdicts = []
    for wanted in judge.expectations:
        ok = wanted.matcher.judge_item(wanted.wanted, item).ok
        views = [item] if document is ABSENT or wanted.matcher.key in ("contains", "regex") else [item, document]
        verdicts += [verdict(wanted, view, ok, is_text=False, masks_are_text=False) for view in views]
    return all_of(verdicts) if None not in verdicts else None


def may_match(found: Any, wanted: Any, *, by_subset: bool = False) -> bool:
    """Whether masking, on either side, can explain how the two differ."""
    for path, one, other in paired_values(found, wanted, "value"):
        if other is ABSENT and by_subset and isinstance(key_of(steps_of(path)[-1]), str):
            continue
        if one is ABSENT or other is ABSENT or not (plain_text(one) == plain_text(other) or may_be_equal(one, other)):
            return False
    return True
