"""Masks what assertions quote of a credential, and says how two hidden values differ."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

from msgspec.structs import replace

from pytest_klaus.base import lazy
from pytest_klaus.base.paths import member_path
from pytest_klaus.base.values import ABSENT, compact, counted, json_equal, type_name
from pytest_klaus.masking import shapes
from pytest_klaus.masking.detector import Detector, Find, Trail
from pytest_klaus.masking.names import Rank
from pytest_klaus.masking.replacing import mask_record, mask_text
from pytest_klaus.masking.rules import Kind, Rules
from pytest_klaus.masking.secrets import Secrets
from pytest_klaus.masking.texts import HINT
from pytest_klaus.model.records import MASK, RecordedAssertion

_TRAIL: Trail = ((None, "assertions"), None)
_LAST_NAME = lazy.pattern(r"([^\W\d][\w-]*+)(?:\W|\d)*+\Z")
_MAX_SUBJECT = 200
_MAX_SEARCHED = 200
_VALUE_IN_MESSAGE = lazy.pattern(r'[^\s",:=;\[\]{}]+')
# These kinds quote nothing of a request or a response.
_WITHOUT_VALUES = frozenset({"status", "duration", "closeCode", "drift"})
# The `actual` of these matchers describes the value, and is not the value.
_DESCRIBING = ("type", "exists", "length")
# The `expected` of these is a whole value.
_COMPARING = ("equals", "oneOf", "includes")


class ExchangeFinds:
    """The credentials of the exchange that the assertions are about."""

    def __init__(self, finds: list[Find]) -> None:
        self.texts = {find.text for find in finds}
        # Those that the search for secrets will miss: by the name that a message would have for them, and by text.
        self._missed: dict[str, dict[str, Find]] = {}
        for find in finds:
            if not (find.may_recur and shapes.is_distinctive(find.text)):
                name = "cookie" if find.kind is Kind.COOKIE else find.name.lower()
                self._missed.setdefault(name, {})[find.text] = find

    @property
    def has_short_ones(self) -> bool:
        return bool(self._missed)

    def quoted_in(self, subject: str, rest: str) -> Iterator[Find]:
        """The short ones that a message has, if it names their place or its path could lead anywhere."""
        if not self._missed:
            return
        message = f"{subject} {rest}"
        lower, is_wild = message.lower(), subject.endswith(("*", "*]")) or ".." in subject
        for name, by_text in islice(self._missed.items(), _MAX_SEARCHED):
            if name in lower or (is_wild and name != "cookie"):
                if len(by_text) > _MAX_SEARCHED:
                    yield from (by_text[word] for word in _VALUE_IN_MESSAGE.findall(message) if word in by_text)
                else:
                    yield from (find for text, find in by_text.items() if text in message or compact(text) in message)


def without_credentials(entry: RecordedAssertion, detector: Detector, found: ExchangeFinds) -> RecordedAssertion:
    if entry.kind in _WITHOUT_VALUES:
        return entry
    subject, colon, rest = (entry.message or "").partition(": ")
    family, _, matcher = entry.kind.rpartition(".")
    name = _last_name(subject) if family else ""
    if family and _is_plainly_harmless(entry, name, detector.rules) and not found.has_short_ones:
        return entry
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
        if not entry.ok and isinstance(expected, str) and isinstance(entry.actual, str) and entry.actual in found.texts:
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
    quoted = [*detector.finds[count:], *found.quoted_in(subject, rest)]
    if not quoted:
        return entry
    # A cookie's value may be as common as 1, so it is looked for behind its name.
    for name, text in islice({(find.name, find.text) for find in quoted if find.kind is Kind.COOKIE}, _MAX_SEARCHED):
        rest = re.sub(rf'(?<={re.escape(name)}=)(?:\\?")?{re.escape(text)}', MASK, rest) if text in rest else rest
    words = Secrets.of_words(find.text for find in quoted if find.kind is not Kind.COOKIE or not find.name)
    masked = mask_record(replace(entry, message=None, **changes), words)
    return replace(masked, message=entry.message and subject + colon + mask_text(rest, words))


def _is_plainly_harmless(entry: RecordedAssertion, name: str, rules: Rules) -> bool:
    """A shortcut for most assertions: one that held, on a number or simple text under an ordinary name."""
    if not (entry.ok and name in rules.ordinary_names and entry.kind.startswith("body.")):
        return False
    return all(
        type(v) in (int, bool) or (type(v) is str and not HINT.search(v)) for v in (entry.actual, entry.expected)
    )


def _last_name(path: str) -> str:
    return found[1] if (found := _LAST_NAME.search(path[-_MAX_SUBJECT:])) else ""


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
