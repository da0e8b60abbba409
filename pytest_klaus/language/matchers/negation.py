"""The matcher `not`. It fails on a value that is missing or of the wrong type, so that a typo cannot pass."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from pytest_klaus.base.errors import StepError
from pytest_klaus.base.values import ABSENT
from pytest_klaus.language.matchers import expected
from pytest_klaus.language.matchers.base import (
    EMPTY_LIST_REMEDY,
    EntryContext,
    Fault,
    MatchResult,
    TemplateFiller,
    Texts,
)
from pytest_klaus.language.matchers.entries import MatcherEntry, NestingMatcher, is_there
from pytest_klaus.language.template import has_placeholder

_FOR_EACH_MATCH = "write each: {not: ...}"


class _Negated(NamedTuple):
    entry: MatcherEntry
    may_be_empty: bool


class Not(NestingMatcher):
    def faults(self, written: dict[str, Any], context: EntryContext) -> Iterator[Fault]:
        if "exists" in written:
            remedy = f"write exists: {'false' if written['exists'] else 'true'} in place of it"
            yield Fault('"not" asks for a value to be there, so "exists" cannot stand in it', remedy, ("exists",))
        for key in _meant_for_one_match(written, is_filled=False) if context.gives_list else ():
            yield Fault(_always_holds(key), _FOR_EACH_MATCH, (key,))
        yield from self.table.faults(written, context)

    def fill(self, written: dict[str, Any], variables: TemplateFiller, context: EntryContext) -> _Negated:
        inner = self.table.expectations(written, variables, context)
        wanted = {matcher.key: value for matcher, value in inner}
        for key in _meant_for_one_match(wanted, is_filled=True) if context.gives_list else ():
            raise StepError(f"{_always_holds(key)}; {_FOR_EACH_MATCH}")
        return _Negated(MatcherEntry(inner), context.may_be_empty)

    def shown(self, wanted: _Negated) -> Any:
        return wanted.entry.shown

    def judge(self, wanted: _Negated, found: Any, is_text: bool) -> MatchResult:
        actual = found.plain if isinstance(found, Texts) else found
        if not (is_there(found) or wanted.may_be_empty):
            return MatchResult(False, ABSENT, f"nothing matches the path; {EMPTY_LIST_REMEDY}")
        return _opposite([inner.judge(found, is_text) for inner in wanted.entry.expectations], actual)

    def judge_texts(self, wanted: _Negated, found: Texts) -> MatchResult:
        return self.judge(wanted, found, True)

    def judge_item(self, wanted: _Negated, item: str) -> MatchResult:
        return _opposite([matcher.judge_item(value, item) for matcher, value in wanted.entry.expectations], item)

    def expected_text(self, wanted: _Negated) -> str:
        (matcher, value), *others = wanted.entry.expectations
        return f"not all of ({wanted.entry.expected_text})" if others else matcher.negated_text(value)

    def negated_text(self, wanted: _Negated) -> str:
        return wanted.entry.expected_text


def _opposite(verdicts: list[MatchResult], actual: Any) -> MatchResult:
    misfit = next((verdict.misfit for verdict in verdicts if verdict.misfit), "")
    words = verdicts[0].words if len(verdicts) == 1 else ""
    return MatchResult(not (misfit or all(verdict.ok for verdict in verdicts)), actual, misfit, words)


def _meant_for_one_match(given: Mapping[str, Any], *, is_filled: bool) -> Iterator[str]:
    """The keys of matchers that make no sense on a list of matches, so that `not` around them would check nothing."""

    def may_be_list(value: Any) -> bool:
        return expected.is_list(value) or (not is_filled and isinstance(value, str) and has_placeholder(value))

    for key, wanted in given.items():
        if key in ("equals", "oneOf") and not any(map(may_be_list, wanted if key == "oneOf" else [wanted])):
            yield key
        if key in ("regex", "type"):
            yield key


def _always_holds(key: str) -> str:
    return f'the path gives a list, even of one match, so "{key}" under "not" would judge the list and not the matches'
