"""The matchers: each judges one value and never raises for a mismatch."""

import operator
from collections.abc import Callable
from typing import Any, NamedTuple

from pytest_klaus.engine.scope import Either, Scope
from pytest_klaus.errors import StepError
from pytest_klaus.flow.assertions import Matchers, Range
from pytest_klaus.language import patterns
from pytest_klaus.values import ABSENT, as_number, as_text, compact, counted, is_number, json_equal, type_name

_BRIEF_CHARACTERS = 120
_COMPARISONS: dict[str, tuple[Callable[[Any, Any], bool], str]] = {
    "gt": (operator.gt, "more than"),
    "gte": (operator.ge, "at least"),
    "lt": (operator.lt, "less than"),
    "lte": (operator.le, "at most"),
}
_WANTS = {"contains": "text containing ", "regex": "a match for ", "oneOf": "one of ", "includes": "it to include "}


class Expectation(NamedTuple):
    """A matcher with its templates rendered. `wanted` may hold an Either; `shown` is plain JSON."""

    matcher: str
    wanted: Any
    shown: Any


class Verdict(NamedTuple):
    ok: bool
    actual: Any


def brief(value: Any) -> str:
    """A value for a message: whole or described, never cut, since masking could not find half a secret."""
    if value is ABSENT:
        return "nothing"
    if isinstance(value, dict | list | str):
        if len(value) <= _BRIEF_CHARACTERS and len(text := compact(value)) <= _BRIEF_CHARACTERS:
            return text
        if isinstance(value, str):
            return f"a text of {counted(len(value), 'character')}"
        return f"an {type_name(value)} of {counted(len(value), 'item' if isinstance(value, list) else 'member')}"
    return compact(value)


def expectations(entry: Matchers, scope: Scope) -> list[Expectation]:
    return [_expectation(matcher, written, scope) for matcher, written in entry.given()]


def _expectation(matcher: str, written: Any, scope: Scope) -> Expectation:
    if matcher in ("equals", "oneOf", "includes"):
        wanted = scope.value(written, lenient=True)
        return Expectation(matcher, wanted, _as_rendered(wanted))
    if isinstance(written, Range):
        wanted = {key: bound for key, bound in (("min", written.min), ("max", written.max)) if bound is not None}
    elif matcher in ("contains", "regex"):
        if not (wanted := scope.text(written)):
            raise StepError(f'"{matcher}: {written}" came out empty, so it would check nothing')
    elif isinstance(written, str) and matcher != "type":
        if (wanted := as_number(scope.text(written))) is None:
            raise StepError(f'"{matcher}: {written}" did not come out as a number')
    else:
        wanted = written
    return Expectation(matcher, wanted, wanted)


def _as_rendered(wanted: Any) -> Any:
    if isinstance(wanted, Either):
        return wanted.text
    if isinstance(wanted, dict):
        return {key: _as_rendered(member) for key, member in wanted.items()}
    return [_as_rendered(item) for item in wanted] if isinstance(wanted, list) else wanted


def judge(expectation: Expectation, found: Any, *, is_text: bool = False) -> Verdict:
    """`is_text`: the value is text by its nature, such as a header, so it may spell a number."""
    matcher, wanted, _ = expectation
    if matcher == "exists":
        return Verdict((found is not ABSENT) == wanted, found is not ABSENT)
    if found is ABSENT:
        return Verdict(False, ABSENT)
    if matcher in ("equals", "oneOf"):
        options = wanted if matcher == "oneOf" else [wanted]
        if is_text:
            return Verdict(any(as_text(_as_rendered(option)) == found for option in options), found)
        return Verdict(any(_equals(found, option) for option in options), found)
    if matcher in ("contains", "regex"):
        text = as_text(found)
        return Verdict(wanted in text if matcher == "contains" else bool(patterns.search(wanted, text)), text)
    if matcher in _COMPARISONS:
        number = as_number(found) if is_text else found
        return Verdict(is_number(number) and _COMPARISONS[matcher][0](number, wanted), found)
    if matcher == "length":
        if not isinstance(found, list | str | dict):
            return Verdict(False, ABSENT)
        low, high = (
            (wanted.get("min", 0), wanted.get("max", len(found))) if isinstance(wanted, dict) else (wanted, wanted)
        )
        return Verdict(low <= len(found) <= high, len(found))
    if matcher == "type":
        is_integer = is_number(found) and (isinstance(found, int) or found.is_integer())
        actual = "integer" if is_integer and wanted == "integer" else type_name(found)
        return Verdict(actual == wanted, actual)
    if isinstance(found, list):
        return Verdict(any(_covers(item, wanted) for item in found), found)
    members = wanted.value if isinstance(wanted, Either) else wanted
    return Verdict(isinstance(found, dict) and bool(members) and _covers(found, members), found)


def _equals(found: Any, wanted: Any, same: Callable[[Any, Any], bool] | None = None) -> bool:
    same = same or _equals
    if isinstance(wanted, Either):
        return bool(found == wanted.text) or same(found, wanted.value)
    if isinstance(wanted, dict) and isinstance(found, dict):
        return found.keys() == wanted.keys() and all(same(found[key], wanted[key]) for key in wanted)
    if isinstance(wanted, list) and isinstance(found, list):
        return len(found) == len(wanted) and all(map(same, found, wanted))
    return json_equal(found, wanted)


def _covers(found: Any, wanted: Any) -> bool:
    """Equality in which an object, at any depth, may have more members than are wanted."""
    if isinstance(wanted, dict) and isinstance(found, dict):
        return all(key in found and _covers(found[key], member) for key, member in wanted.items())
    return _equals(found, wanted, _covers)


def wish(expectation: Expectation) -> str:
    """What follows "expected" in a message."""
    matcher, wanted, shown = expectation
    if matcher == "exists":
        return "a value" if wanted else "no value"
    if matcher == "length":
        bounds = [f"{key} {size}" for key, size in wanted.items()] if isinstance(wanted, dict) else [str(wanted)]
        return f"length {', '.join(bounds)}"
    if matcher == "type":
        return f"type {wanted}"
    return (
        f"{_COMPARISONS[matcher][1]} {brief(shown)}"
        if matcher in _COMPARISONS
        else _WANTS.get(matcher, "") + brief(shown)
    )


def finding(expectation: Expectation, found: Any, verdict: Verdict) -> str:
    """What follows "got" in a message."""
    if expectation.matcher in ("length", "type") and verdict.actual is not ABSENT:
        return f"{expectation.matcher} {verdict.actual}"
    return brief(found)
