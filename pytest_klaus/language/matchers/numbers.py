"""The matchers gt, gte, lt, lte, closeTo and length."""

import decimal
from collections.abc import Callable, Iterator
from typing import Annotated, Any, TypedDict

from msgspec import Meta

from pytest_klaus.base.digits import as_decimal
from pytest_klaus.base.errors import StepError
from pytest_klaus.base.values import ABSENT, a_kind, as_number, is_number
from pytest_klaus.language.dates import as_moment
from pytest_klaus.language.matchers.base import EntryContext, Fault, Matcher, MatchResult, TemplateFiller, Texts, brief
from pytest_klaus.language.template import has_placeholder
from pytest_klaus.model.records import doc

Size = Annotated[int, Meta(ge=0)]

# As floats, 1.1 is not within 0.1 of 1. Traps are off so that a huge exponent gives infinity instead of raising.
_EXACT = decimal.Context(prec=1000, traps=[])


class Range(TypedDict, total=False):
    """Bounds on a size."""

    min: Annotated[Size, doc("At least this many.")]
    max: Annotated[Size, doc("At most this many.")]


class Nearness(TypedDict):
    """A number and a tolerance."""

    value: Annotated[int | float, doc("The number to be near.")]
    within: Annotated[Annotated[int, Meta(ge=0)] | Annotated[float, Meta(ge=0)], doc("The largest difference.")]


class Comparison(Matcher):
    """Takes a number, a date or a time, or a template that gives one."""

    def __init__(self, key: str, holds: Callable[[Any, Any], bool], words: tuple[str, str], doc: str) -> None:
        """`words` name the comparison in a message: first for numbers, then for dates."""
        super().__init__(key, int | float | str, doc)
        self._holds = holds
        self._words = words

    def faults(self, written: Any, context: EntryContext) -> Iterator[Fault]:
        if isinstance(written, str) and not has_placeholder(written) and _bound(written) is None:
            yield Fault(f'"{self.key}" must be a number, a date or a template', "write a date as 2026-01-31T09:00:00Z")

    def fill(self, written: Any, variables: TemplateFiller, context: EntryContext) -> Any:
        if not isinstance(written, str):
            return written
        if (wanted := _bound(variables.text(written))) is None:
            raise StepError(f'"{self.key}: {written}" did not come out as a number or an ISO date')
        return wanted

    def judge(self, wanted: float | str, found: Any, is_text: bool) -> MatchResult:
        if isinstance(wanted, str):
            return self._judge_moment(wanted, found)
        number = as_number(found) if is_text else found
        if is_number(number):
            return MatchResult(self._holds(number, wanted), found)
        if moment := as_moment(found):
            return MatchResult(False, found, f"this is {moment.kind}, and {self.key} was given a number")
        return _no_number(self.key, found)

    def _judge_moment(self, wanted: str, found: Any) -> MatchResult:
        bound, moment = as_moment(wanted), as_moment(found)
        assert bound is not None
        if moment and moment.kind == bound.kind:
            return MatchResult(self._holds(moment, bound), found)
        what = moment.kind if moment else "text that is no ISO date" if isinstance(found, str) else a_kind(found)
        remedy = "; for seconds since 1970, pass the date through | epoch" if is_number(found) else ""
        return MatchResult(False, found, f"{self.key} was given {bound.kind}, and this is {what}{remedy}")

    def expected_text(self, wanted: float | str) -> str:
        return f"{self._words[isinstance(wanted, str)]} {brief(wanted)}"


def _bound(text: str) -> float | str | None:
    """`text` itself if it is a date or a time, else its number, or None if it is neither."""
    return text if as_moment(text) else as_number(text)


def _no_number(key: str, found: Any) -> MatchResult:
    if isinstance(found, str) and as_number(found) is not None:
        instead = "; if the API is right to quote it, use equals, oneOf or regex"
    else:
        instead = "; for its size, use length" if isinstance(found, list | dict | str) else ""
    return MatchResult(False, found, f"{key} compares numbers, and this is {a_kind(found)}{instead}")


class CloseTo(Matcher):
    def judge(self, wanted: Nearness, found: Any, is_text: bool) -> MatchResult:
        number = as_number(found) if is_text else found
        if number is None or not is_number(number):
            return _no_number(self.key, found)
        distance = _EXACT.subtract(as_decimal(number), as_decimal(wanted["value"])).copy_abs()
        return MatchResult(distance <= as_decimal(wanted["within"]), found)

    def expected_text(self, wanted: Nearness) -> str:
        return f"within {brief(wanted['within'])} of {brief(wanted['value'])}"


class Length(Matcher):
    def faults(self, written: Any, context: EntryContext) -> Iterator[Fault]:
        if written == {}:
            yield Fault("this block checks nothing", "add min or max")
        elif isinstance(written, dict):
            yield from range_faults(written.get("min"), written.get("max"))
        elif isinstance(written, str) and not has_placeholder(written) and as_number(written) is None:
            yield Fault(f'"{self.key}" must be a number or a template')

    def fill(self, written: Any, variables: TemplateFiller, context: EntryContext) -> Any:
        if not isinstance(written, str):
            return written
        if (wanted := as_number(variables.text(written))) is None:
            raise StepError(f'"{self.key}: {written}" did not come out as a number')
        return wanted

    def judge(self, wanted: Any, found: Any, is_text: bool) -> MatchResult:
        if not isinstance(found, list | str | dict):
            remedy = "; to compare it, use equals, gte or lte" if is_number(found) else ""
            return MatchResult(False, ABSENT, f"{a_kind(found)} has no length{remedy}")
        size = len(found)
        if isinstance(wanted, dict):
            return MatchResult(wanted.get("min", 0) <= size <= wanted.get("max", size), size)
        return MatchResult(size == wanted, size)

    def judge_texts(self, wanted: Any, found: Texts) -> MatchResult:
        return self.judge(wanted, found.whole if found.nodes is None else found.items, True)

    def expected_text(self, wanted: Any) -> str:
        bounds = [f"{key} {size}" for key, size in wanted.items()] if isinstance(wanted, dict) else [str(wanted)]
        return f"length {', '.join(bounds)}"

    def found_text(self, found: Any, verdict: MatchResult) -> str:
        return brief(found) if verdict.actual is ABSENT else f"length {verdict.actual}"


def range_faults(low: object, high: object) -> Iterator[Fault]:
    if isinstance(low, int) and isinstance(high, int) and low > high:
        yield Fault('"min" is greater than "max"', keys=("min",))
