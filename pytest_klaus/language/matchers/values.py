"""The matchers exists, equals, oneOf, includes, contains, regex and type."""

from collections.abc import Iterator
from typing import Any

from pytest_klaus.base.errors import StepError
from pytest_klaus.base.values import ABSENT, a_kind, is_number, parsed_if_json, plain_text, type_name
from pytest_klaus.language import patterns
from pytest_klaus.language.matchers import expected
from pytest_klaus.language.matchers.base import (
    EntryContext,
    Fault,
    Matcher,
    MatchResult,
    TemplateFiller,
    Texts,
    brief,
    syntax_faults,
)
from pytest_klaus.language.paths.basics import NO_MATCHES


class Exists(Matcher):
    def judge(self, wanted: bool, found: Any, is_text: bool) -> MatchResult:
        return self.judge_absent(wanted) if found is NO_MATCHES else MatchResult(wanted, True)

    def judge_absent(self, wanted: bool) -> MatchResult:
        return MatchResult(not wanted, False)

    def judge_texts(self, wanted: bool, found: Texts) -> MatchResult:
        return self.judge_absent(wanted) if found.plain is ABSENT else MatchResult(wanted, True)

    def expected_text(self, wanted: bool) -> str:
        return "a value" if wanted else "no value"

    def found_text(self, found: Any, verdict: MatchResult) -> str:
        return brief(found if verdict.actual else ABSENT)


class _OfValue(Matcher):
    """A matcher whose argument is any JSON value."""

    def fill(self, written: Any, variables: TemplateFiller, context: EntryContext) -> Any:
        return variables.value(written, lenient=True)

    def shown(self, wanted: Any) -> Any:
        return expected.as_json(wanted)


class Equals(_OfValue):
    def options(self, wanted: Any) -> list[Any]:
        return [wanted]

    def judge(self, wanted: Any, found: Any, is_text: bool) -> MatchResult:
        same = expected.spells if is_text else expected.equals
        for option in self.options(wanted):
            if same(found, option):
                return MatchResult(True, found)
        return MatchResult(False, found)

    def judge_item(self, wanted: Any, item: str) -> MatchResult:
        if any(plain_text(expected.as_json(option)) == item for option in self.options(wanted)):
            return MatchResult(True, item)
        return self.judge(wanted, parsed_if_json(item), False)

    def judge_texts(self, wanted: Any, found: Texts) -> MatchResult:
        if found.nodes is None or not any(map(expected.is_list, self.options(wanted))):
            return super().judge_texts(wanted, found)
        return self.judge(wanted, found.items, True)

    def expected_text(self, wanted: Any) -> str:
        return brief(self.shown(wanted))


class OneOf(Equals):
    def options(self, wanted: list[Any]) -> list[Any]:
        return wanted

    def expected_text(self, wanted: list[Any]) -> str:
        return f"one of {super().expected_text(wanted)}"


class Includes(_OfValue):
    def faults(self, written: Any, context: EntryContext) -> Iterator[Fault]:
        if written == {}:
            yield Fault("every object includes {}, so this checks nothing")

    def judge(self, wanted: Any, found: Any, is_text: bool) -> MatchResult:
        if isinstance(found, list):
            return MatchResult(any(expected.covers(item, wanted) for item in found), found)
        if not isinstance(found, dict):
            remedy = "for a substring, use contains" if isinstance(found, str) else "use equals or oneOf"
            return MatchResult(
                False, found, f"includes looks into arrays and objects, and this is {a_kind(found)}; {remedy}"
            )
        members = wanted.value if isinstance(wanted, expected.Either) else wanted
        if not (members and isinstance(members, dict)):
            return MatchResult(
                False, found, "an object includes members, written {name: value}; for a name, use exists"
            )
        return MatchResult(expected.covers(found, members), found)

    def judge_item(self, wanted: Any, item: str) -> MatchResult:
        return self.judge(wanted, parsed_if_json(item), False)

    def judge_texts(self, wanted: Any, found: Texts) -> MatchResult:
        if found.nodes is None:
            return super().judge_texts(wanted, found)
        return MatchResult(any(expected.spells(text, wanted) for text in found.items), found.items)

    def expected_text(self, wanted: Any) -> str:
        return f"it to include {brief(self.shown(wanted))}"

    def negated_text(self, wanted: Any) -> str:
        return f"it not to include {brief(self.shown(wanted))}"


class _OfText(Matcher):
    """A matcher whose argument is text to search for."""

    def fill(self, written: str, variables: TemplateFiller, context: EntryContext) -> str:
        if not (wanted := variables.text(written)):
            raise StepError(f'"{self.key}: {written}" came out empty, so it would check nothing')
        return wanted


class Contains(_OfText):
    def judge(self, wanted: str, found: Any, is_text: bool) -> MatchResult:
        text = plain_text(found)
        return MatchResult(wanted in text, text)

    def expected_text(self, wanted: str) -> str:
        return f"text containing {brief(wanted)}"

    def negated_text(self, wanted: str) -> str:
        return f"text without {brief(wanted)}"


class Regex(_OfText):
    def faults(self, written: str, context: EntryContext) -> Iterator[Fault]:
        return syntax_faults(patterns.compile_pattern, written)

    def judge(self, wanted: str, found: Any, is_text: bool) -> MatchResult:
        text = plain_text(found)
        return MatchResult(patterns.search(wanted, text) is not None, text)

    def expected_text(self, wanted: str) -> str:
        return f"a match for {brief(wanted)}"

    def negated_text(self, wanted: str) -> str:
        return f"no match for {brief(wanted)}"


class Type(Matcher):
    def judge(self, wanted: str, found: Any, is_text: bool) -> MatchResult:
        is_integer = wanted == "integer" and is_number(found) and (isinstance(found, int) or found.is_integer())
        actual = "integer" if is_integer else type_name(found)
        return MatchResult(actual == wanted, actual)

    def judge_item(self, wanted: str, item: str) -> MatchResult:
        return self.judge(wanted, parsed_if_json(item), False)

    def expected_text(self, wanted: str) -> str:
        return f"type {wanted}"

    def found_text(self, found: Any, verdict: MatchResult) -> str:
        return brief(found) if verdict.actual is ABSENT else f"type {verdict.actual}"
