"""Masks what assertions quote of a credential, and says how two hidden values differ."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

from msgspec.structs import replace

from pytest_klaus.masking import shapes
from pytest_klaus.masking.detector import Detector, Find, Trail
from pytest_klaus.masking.names import Rank
from pytest_klaus.masking.replacing import mask_record, mask_text
from pytest_klaus.masking.rules import Kind
from pytest_klaus.masking.secrets import Secrets
from pytest_klaus.records import MASK, RecordedAssertion
from pytest_klaus.values import ABSENT, compact, counted, json_equal, member_path, type_name

_TRAIL: Trail = ((None, "assertions"), None)
_LAST_NAME = re.compile(r"([^\W\d][\w-]*+)(?:\W|\d)*+\Z")
_MAX_SUBJECT = 200
_MAX_COOKIES = 200
# These kinds quote nothing of a request or a response.
_WITHOUT_VALUES = frozenset({"status", "duration", "closeCode", "drift"})
# The `actual` of these matchers describes the value, and is not the value.
_DESCRIBING = ("type", "exists", "length")
# The `expected` of these is a whole value.
_COMPARING = ("equals", "oneOf", "includes")


def without_credentials(entry: RecordedAssertion, detector: Detector, finds: list[Find]) -> RecordedAssertion:
    """`finds` are those of the exchange. One that is not searched for everywhere is masked if the message names it."""
    if entry.kind in _WITHOUT_VALUES:
        return entry
    subject, colon, rest = (entry.message or "").partition(": ")
    family, _, matcher = entry.kind.rpartition(".")
    name = _last_name(subject) if family else ""
    count = len(detector.finds)

    def searched(value: Any, field: str, *, is_whole: bool) -> Any:
        trail = _TRAIL, field
        if not is_whole:
            return detector.value(value, trail)
        if family == "header":
            return detector.header(name, value, trail)
        return detector.value(value, trail, name, detector.rules.rank(name))

    actual = searched(entry.actual, "actual", is_whole=matcher not in _DESCRIBING)
    expected = entry.expected
    if matcher in _COMPARING or (matcher == "contains" and isinstance(expected, str) and shapes.looks_random(expected)):
        expected = searched(expected, "expected", is_whole=True)
        if not entry.ok and isinstance(expected, str) and any(find.text == entry.actual for find in finds):
            # The name may say nothing, but what was expected in a credential's place is likely one too.
            expected = detector.value(expected, (_TRAIL, "expected"), name, Rank.PASSWORD)
    elif isinstance(expected, dict) and matcher in ("not", "each", "any"):
        name = _last_name(str(expected.get("path", ""))) or name
        expected = {key: searched(v, "expected", is_whole=key in _COMPARING) for key, v in expected.items()}
    else:
        expected = searched(expected, "expected", is_whole=False)
    changes = {"actual": actual, "expected": expected}
    if entry.actual_start or entry.expected_start:
        changes["actual_start"] = searched(entry.actual_start, "actualStart", is_whole=False)
        changes["expected_start"] = searched(entry.expected_start, "expectedStart", is_whole=False)
    if not family:
        # A condition or an exception may quote anything.
        subject, rest = (searched(text, "message", is_whole=False) for text in (subject, rest))
    quoted = [*detector.finds[count:], *_named_in(subject + rest, finds)]
    if not quoted:
        return entry
    # A cookie's value may be as common as 1, so it is looked for behind its name.
    for name, text in islice({(find.name, find.text) for find in quoted if find.kind is Kind.COOKIE}, _MAX_COOKIES):
        rest = re.sub(rf'(?<={re.escape(name)}=)(?:\\?")?{re.escape(text)}', MASK, rest) if text in rest else rest
    words = Secrets.of_words(find.text for find in quoted if find.kind is not Kind.COOKIE or not find.name)
    masked = mask_record(replace(entry, message=None, **changes), words)
    return replace(masked, message=entry.message and subject + colon + mask_text(rest, words))


def _last_name(path: str) -> str:
    return found[1] if (found := _LAST_NAME.search(path[-_MAX_SUBJECT:])) else ""


def _named_in(message: str, finds: list[Find]) -> Iterator[Find]:
    """Those that the message quotes with their name, and that the search for secrets would miss."""
    lower = message.lower()
    for find in finds:
        is_missed = not (find.may_recur and shapes.is_distinctive(find.text))
        name = "cookie" if find.kind is Kind.COOKIE else find.name.lower()
        if is_missed and name and name in lower and (find.text in message or compact(find.text) in message):
            yield find


def with_difference(real: RecordedAssertion, masked: RecordedAssertion) -> RecordedAssertion:
    """If masking has made the two sides of a failed comparison look alike, the message says how they differ."""
    if real.kind.endswith(".equals"):
        sides = [real.expected, real.actual], [masked.expected, masked.actual]
    elif real.kind == "that" and isinstance(real.actual, dict) and isinstance(masked.actual, dict):
        sides = [*real.actual.values()], [*masked.actual.values()]
    else:
        return masked
    if len(sides[0]) != 2 or ABSENT in sides[0]:
        return masked
    (left, right), (shown_left, shown_right) = sides
    how = _hidden_difference(left, right, shown_left, shown_right, "")
    return replace(masked, message=f"{masked.message} ({how})") if how else masked


def _hidden_difference(left: Any, right: Any, shown_left: Any, shown_right: Any, path: str) -> str:
    # In a replay, the real value may be a mask already.
    if json_equal(left, right) or MASK in (left, right):
        return ""
    if isinstance(left, dict) and isinstance(right, dict):
        keys: list[Any] = [key for key in left if all(key in side for side in (right, shown_left, shown_right))]
    elif isinstance(left, list) and isinstance(right, list):
        keys = list(range(min(len(left), len(right))))
    else:
        is_hidden = MASK in (shown_left, shown_right) or (shown_left == shown_right and MASK in str(shown_left))
        place = f"at {path.removeprefix('.')}, " if path else ""
        return place + _how(left, right) if is_hidden else ""
    below = (
        _hidden_difference(left[key], right[key], shown_left[key], shown_right[key], member_path(path, key))
        for key in keys
    )
    return next(filter(None, below), "")


def _how(left: Any, right: Any) -> str:
    """It does not say where they differ: if one side is known, that would give away the start of the other."""
    if type_name(left) != type_name(right):
        return f"they differ in type: {type_name(left)} and {type_name(right)}"
    first, second = (side if isinstance(side, str) else compact(side) for side in (left, right))
    if first.strip() == second.strip():
        return "they differ only in white space at an end"
    if first.lower() == second.lower():
        return "they differ only in upper and lower case"
    if len(first) == len(second):
        return f"they differ, and both have {counted(len(first), 'character')}"
    return f"they differ in length: {len(first):,} and {counted(len(second), 'character')}"
