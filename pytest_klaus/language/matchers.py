"""The table of matchers. A new matcher is a class and an entry here: the model and the editor schema derive from it."""

import operator
from collections.abc import Callable, Iterator, Mapping
from typing import Annotated, Any, Literal, TypedDict

from msgspec import Meta

from pytest_klaus.errors import StepError
from pytest_klaus.language import expected, patterns
from pytest_klaus.language.jsonpath_basics import NO_MATCHES
from pytest_klaus.language.matching import Expectation, Fault, Matcher, Variables, Verdict, a_kind, brief, syntax_faults
from pytest_klaus.language.template import has_placeholder
from pytest_klaus.records import doc
from pytest_klaus.values import ABSENT, as_number, is_number, parsed_if_json, plain_text, type_name

_NOT_EMPTY = Meta(min_length=1)
_Size = Annotated[int, Meta(ge=0)]
_Text = Annotated[str, _NOT_EMPTY]
_TypeName = Literal["string", "number", "integer", "boolean", "null", "array", "object"]


class Range(TypedDict, total=False):
    """Bounds on a size."""

    min: Annotated[_Size, doc("At least this many.")]
    max: Annotated[_Size, doc("At most this many.")]


class _Exists(Matcher):
    def fill(self, written: bool, variables: Variables) -> bool:
        return written

    def judge(self, wanted: bool, found: Any, is_text: bool) -> Verdict:
        return self.judge_absent(wanted) if found is NO_MATCHES else Verdict(wanted, True)

    def judge_absent(self, wanted: bool) -> Verdict:
        return Verdict(not wanted, False)

    def wish(self, wanted: bool) -> str:
        return "a value" if wanted else "no value"

    def finding(self, found: Any, verdict: Verdict) -> str:
        return brief(found if verdict.actual else ABSENT)


class _OfValue(Matcher):
    """Takes any JSON value."""

    def fill(self, written: Any, variables: Variables) -> Any:
        return variables.value(written, lenient=True)

    def shown(self, wanted: Any) -> Any:
        return expected.as_json(wanted)


class _Equals(_OfValue):
    def judge(self, wanted: Any, found: Any, is_text: bool) -> Verdict:
        return Verdict(
            plain_text(expected.as_json(wanted)) == found if is_text else expected.equals(found, wanted), found
        )

    def judge_item(self, wanted: Any, item: str) -> Verdict:
        verdict = self.judge(wanted, item, True)
        return verdict if verdict.ok else self.judge(wanted, parsed_if_json(item), False)

    def wish(self, wanted: Any) -> str:
        return brief(self.shown(wanted))


class _OneOf(_Equals):
    def judge(self, wanted: list[Any], found: Any, is_text: bool) -> Verdict:
        equals = super().judge
        return Verdict(any(equals(option, found, is_text).ok for option in wanted), found)

    def wish(self, wanted: list[Any]) -> str:
        return f"one of {super().wish(wanted)}"


class _Includes(_OfValue):
    def faults(self, written: Any) -> Iterator[Fault]:
        if written == {}:
            yield Fault("every object includes {}, so this checks nothing")

    def judge(self, wanted: Any, found: Any, is_text: bool) -> Verdict:
        if isinstance(found, list):
            return Verdict(any(expected.covers(item, wanted) for item in found), found)
        if not isinstance(found, dict):
            remedy = "for a substring, use contains" if isinstance(found, str) else "use equals or oneOf"
            return Verdict(
                False, found, f"includes looks into arrays and objects, and this is {a_kind(found)}; {remedy}"
            )
        members = wanted.value if isinstance(wanted, expected.Either) else wanted
        if not isinstance(members, dict):
            return Verdict(False, found, "an object includes members, written {name: value}; for a name, use exists")
        return Verdict(bool(members) and expected.covers(found, members), found)

    def judge_item(self, wanted: Any, item: str) -> Verdict:
        return self.judge(wanted, parsed_if_json(item), False)

    def wish(self, wanted: Any) -> str:
        return f"it to include {brief(self.shown(wanted))}"


class _OfText(Matcher):
    """Takes text to search for."""

    def fill(self, written: str, variables: Variables) -> str:
        if not (wanted := variables.text(written)):
            raise StepError(f'"{self.key}: {written}" came out empty, so it would check nothing')
        return wanted


class _Contains(_OfText):
    def judge(self, wanted: str, found: Any, is_text: bool) -> Verdict:
        text = plain_text(found)
        return Verdict(wanted in text, text)

    def wish(self, wanted: str) -> str:
        return f"text containing {brief(wanted)}"


class _Regex(_OfText):
    def faults(self, written: str) -> Iterator[Fault]:
        return syntax_faults(patterns.compile_pattern, written)

    def judge(self, wanted: str, found: Any, is_text: bool) -> Verdict:
        text = plain_text(found)
        return Verdict(patterns.search(wanted, text) is not None, text)

    def wish(self, wanted: str) -> str:
        return f"a match for {brief(wanted)}"


class _OfNumber(Matcher):
    """Takes a number, or a template that gives one."""

    def faults(self, written: Any) -> Iterator[Fault]:
        if isinstance(written, str) and not has_placeholder(written) and as_number(written) is None:
            yield Fault(f'"{self.key}" must be a number or a template')

    def fill(self, written: Any, variables: Variables) -> Any:
        if not isinstance(written, str):
            return written
        if (wanted := as_number(variables.text(written))) is None:
            raise StepError(f'"{self.key}: {written}" did not come out as a number')
        return wanted


class _Comparison(_OfNumber):
    def __init__(self, key: str, holds: Callable[[Any, Any], bool], words: str, doc: str) -> None:
        super().__init__(key, int | float | str, doc)
        self._holds = holds
        self._words = words

    def judge(self, wanted: float, found: Any, is_text: bool) -> Verdict:
        number = as_number(found) if is_text else found
        if is_number(number):
            return Verdict(self._holds(number, wanted), found)
        return Verdict(False, found, f"{self.key} compares numbers, and this is {a_kind(found)}{_instead(found)}")

    def wish(self, wanted: float) -> str:
        return f"{self._words} {brief(wanted)}"


def _instead(found: Any) -> str:
    """What to use on a value that is not a number."""
    if isinstance(found, str) and as_number(found) is not None:
        return "; if the API is right to quote it, use equals, oneOf or regex"
    return "; for its size, use length" if isinstance(found, list | dict | str) else ""


class _Length(_OfNumber):
    def faults(self, written: Any) -> Iterator[Fault]:
        if written == {}:
            yield Fault("this block checks nothing", "add min or max")
        elif isinstance(written, dict):
            yield from range_faults(written.get("min"), written.get("max"))
        yield from super().faults(written)

    def judge(self, wanted: Any, found: Any, is_text: bool) -> Verdict:
        if not isinstance(found, list | str | dict):
            remedy = "; to compare it, use equals, gte or lte" if is_number(found) else ""
            return Verdict(False, ABSENT, f"{a_kind(found)} has no length{remedy}")
        size = len(found)
        if isinstance(wanted, dict):
            return Verdict(wanted.get("min", 0) <= size <= wanted.get("max", size), size)
        return Verdict(size == wanted, size)

    def wish(self, wanted: Any) -> str:
        bounds = [f"{key} {size}" for key, size in wanted.items()] if isinstance(wanted, dict) else [str(wanted)]
        return f"length {', '.join(bounds)}"

    def finding(self, found: Any, verdict: Verdict) -> str:
        return brief(found) if verdict.actual is ABSENT else f"length {verdict.actual}"


class _Type(Matcher):
    def fill(self, written: str, variables: Variables) -> str:
        return written

    def judge(self, wanted: str, found: Any, is_text: bool) -> Verdict:
        is_integer = wanted == "integer" and is_number(found) and (isinstance(found, int) or found.is_integer())
        actual = "integer" if is_integer else type_name(found)
        return Verdict(actual == wanted, actual)

    def judge_item(self, wanted: str, item: str) -> Verdict:
        return self.judge(wanted, parsed_if_json(item), False)

    def wish(self, wanted: str) -> str:
        return f"type {wanted}"

    def finding(self, found: Any, verdict: Verdict) -> str:
        return brief(found) if verdict.actual is ABSENT else f"type {verdict.actual}"


# In the order of an entry's results.
_TABLE = (
    _Exists("exists", bool, "Whether there is a value at all; null counts as one."),
    _Equals(
        "equals", Any, 'Deep equality: 2 equals 2.0, but 1 is neither "1" nor true.', for_text=(str, "The whole text.")
    ),
    _Contains("contains", _Text, "A substring. Other values are read as compact JSON."),
    _Regex("regex", _Text, "A regular expression found anywhere in the text."),
    _Comparison("gt", operator.gt, "more than", "The number is greater than this."),
    _Comparison("gte", operator.ge, "at least", "The number is this or greater."),
    _Comparison("lt", operator.lt, "less than", "The number is less than this."),
    _Comparison("lte", operator.le, "at most", "The number is this or less."),
    _Length("length", _Size | str | Range, "The size of an array, text or object, or {min, max}."),
    _Type("type", _TypeName, "The JSON type."),
    _OneOf(
        "oneOf",
        Annotated[list[Any], _NOT_EMPTY],
        "The value equals one of these.",
        for_text=(Annotated[list[str], _NOT_EMPTY], "The text is one of these."),
    ),
    _Includes("includes", Any, "An item of the array, or members of the object; objects match by subset."),
)
MATCHERS: dict[str, Matcher] = {matcher.key: matcher for matcher in _TABLE}


def faults(given: Mapping[str, Any]) -> list[Fault]:
    """Of what was written for each matcher, by its key. A matcher that nests others calls this and `expectations`."""
    return [fault.below(key) for key, written in given.items() for fault in MATCHERS[key].faults(written)]


def expectations(given: Mapping[str, Any], variables: Variables) -> list[Expectation]:
    return [Expectation(MATCHERS[key], MATCHERS[key].fill(written, variables)) for key, written in given.items()]


def range_faults(low: object, high: object) -> Iterator[Fault]:
    if isinstance(low, int) and isinstance(high, int) and low > high:
        yield Fault('"min" is greater than "max"', keys=("min",))
