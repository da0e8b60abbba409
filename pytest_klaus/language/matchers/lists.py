"""The matchers each, any, sorted and unique. Each takes linear time in the length of the list."""

import operator
from abc import abstractmethod
from collections.abc import Hashable, Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from pytest_klaus.base.values import ABSENT, a_kind, as_number, counted, hashable, is_number, parsed_if_json
from pytest_klaus.language.dates import as_moment
from pytest_klaus.language.matchers.base import (
    EMPTY_LIST_REMEDY,
    EntryContext,
    Expectation,
    Fault,
    Matcher,
    MatchResult,
    TemplateFiller,
    Texts,
    brief,
)
from pytest_klaus.language.matchers.entries import MatcherEntry, NestingMatcher, what_is_there
from pytest_klaus.language.paths.basics import Unsound

_ITEMS_NAMED = 3


class _Argument(NamedTuple):
    value: Any
    may_be_empty: bool


class _ListVerdict(NamedTuple):
    ok: bool
    summary: str
    # The items to name in the message, each as its index and a description.
    named: Sequence[tuple[int, str]] = ()
    misfit: str = ""


class _ListMatcher(Matcher):
    """Records only the number of items and the indexes of those it names, since history already has the body."""

    def fill(self, written: Any, variables: TemplateFiller, context: EntryContext) -> _Argument:
        return _Argument(written, context.may_be_empty)

    def shown(self, wanted: _Argument) -> Any:
        return wanted.value

    @abstractmethod
    def judge_items(self, wanted: Any, items: list[Any], texts: Texts | None) -> _ListVerdict:
        """`items` is never empty. `texts` is set if they come from a header or an XPath."""

    def judge_empty(self, wanted: _Argument) -> _ListVerdict:
        misfit = "" if wanted.may_be_empty else f"that leaves {self.key} nothing to check; {EMPTY_LIST_REMEDY}"
        return _ListVerdict(wanted.may_be_empty, "no items", misfit=misfit)

    def judge(self, wanted: _Argument, found: Any, is_text: bool) -> MatchResult:
        if not isinstance(found, list):
            remedy = "; for its members, end the path with .*" if isinstance(found, dict) else ""
            return MatchResult(
                False, found, f"{self.key} looks at the items of an array, and this is {a_kind(found)}{remedy}"
            )
        return self._verdict(wanted, found, None)

    def judge_item(self, wanted: _Argument, item: str) -> MatchResult:
        return self.judge(wanted, parsed_if_json(item), False)

    def judge_texts(self, wanted: _Argument, found: Texts) -> MatchResult:
        return self._verdict(wanted, found.items, found)

    def _verdict(self, wanted: _Argument, items: list[Any], texts: Texts | None) -> MatchResult:
        ok, summary, named, misfit = self.judge_items(wanted.value, items, texts) if items else self.judge_empty(wanted)
        if texts and texts.nodes is None:
            # Quote the whole header: masking would not recognise one short item of a secret header.
            details = ", ".join(f"item {index}" for index, _ in named)
            return MatchResult(ok, texts.whole, misfit, f"{brief(texts.whole)} ({summary}{details and ': '}{details})")
        actual = {"items": len(items)} | ({"at": [index for index, _ in named]} if named else {})
        details = ", ".join(f"{words} in item {index}" for index, words in named)
        return MatchResult(ok, actual, misfit, f"{details} ({summary})" if named else summary)


class _Mismatch(NamedTuple):
    found: Any
    expectation: Expectation
    verdict: MatchResult

    @property
    def words(self) -> str:
        return self.expectation.found_text(self.found, self.verdict)


class _TakesEntry(_ListMatcher, NestingMatcher):
    """A list matcher whose argument is an entry. The entry's path starts at each item."""

    def faults(self, written: dict[str, Any], context: EntryContext) -> Iterator[Fault]:
        path, xpath = written.get("path"), written.get("xpath")
        if path and context.has_nodes:
            yield Fault('these items come from an "xpath", so "path" cannot look into them', 'write "xpath"', ("path",))
        elif xpath and not context.has_nodes:
            yield Fault(
                'these items do not come from an "xpath", so none can look into them', 'write "path"', ("xpath",)
            )
        elif xpath and xpath.lstrip().startswith("/"):
            yield Fault(
                "this starts at the document, and so is the same for each item", "start it with a dot", ("xpath",)
            )
        else:
            yield from self.table.entry_faults(self._given(written), path, xpath, has_nodes=context.has_nodes)

    def fill(self, written: dict[str, Any], variables: TemplateFiller, context: EntryContext) -> _Argument:
        entry = self.table.entry(self._given(written), variables, written.get("path"), written.get("xpath"))
        return _Argument(entry, context.may_be_empty)

    def _given(self, written: dict[str, Any]) -> dict[str, Any]:
        return {key: value for key, value in written.items() if key in self.table}

    def shown(self, wanted: _Argument) -> Any:
        return wanted.value.shown

    def mismatches(self, entry: MatcherEntry, items: list[Any], texts: Texts | None) -> Iterator[_Mismatch | None]:
        """For each item, None or a matcher that it fails. One that does not apply to its type is preferred."""
        for item in texts.nodes if texts and texts.nodes and entry.xpath is not None else items:
            found, worst = entry.select(item), None
            is_text = texts is not None and isinstance(found, str)
            for expectation in entry.expectations:
                verdict = expectation.judge(found, is_text)
                if not verdict.ok and (worst is None or (verdict.misfit and not worst.verdict.misfit)):
                    worst = _Mismatch(found, expectation, verdict)
            yield worst


class _Failures:
    """Counts the failing items, and keeps the first few for the message."""

    def __init__(self) -> None:
        self.count = 0
        self.named: list[tuple[int, str]] = []
        self._misfit = ""
        self._missing = 0
        self._is_unsound = False

    def add(self, index: int, mismatch: _Mismatch) -> None:
        self.count += 1
        if len(self.named) < _ITEMS_NAMED:
            self.named.append((index, mismatch.words))
        if type(mismatch.found) is Unsound:
            self._missing, self._is_unsound = self._missing + 1, True
        elif mismatch.verdict.misfit and not self._misfit:
            self._misfit = f"item {index}: {mismatch.verdict.misfit}"
        self._missing += (mismatch.found.plain if type(mismatch.found) is Texts else mismatch.found) is ABSENT

    def misfit(self, entry: MatcherEntry, items: list[Any]) -> str:
        """A path that no item has may be misspelt. It is reported as a misfit, so that an enclosing `not` fails too."""
        asks_if_there = any(expectation.matcher.key == "exists" for expectation in entry.expectations)
        if entry.selector is None or self._missing < len(items) or (asks_if_there and not self._is_unsound):
            return self._misfit
        instead = f"; in item 0, {what_is_there(entry.path, items[0])}" if entry.path else ""
        return f"no item has {entry.selector}{instead}"


class Each(_TakesEntry):
    def judge_items(self, wanted: MatcherEntry, items: list[Any], texts: Texts | None) -> _ListVerdict:
        failures = _Failures()
        for index, mismatch in enumerate(self.mismatches(wanted, items, texts)):
            if mismatch:
                failures.add(index, mismatch)
        if not failures.count:
            return _ListVerdict(True, counted(len(items), "matching item"))
        summary = f"{failures.count:,} of {counted(len(items), 'item')} failed"
        return _ListVerdict(False, summary, failures.named, failures.misfit(wanted, items))

    def expected_text(self, wanted: _Argument) -> str:
        return f"{wanted.value.expected_text} in each item"

    def negated_text(self, wanted: _Argument) -> str:
        return f"an item without {wanted.value.expected_text}"


class AnyItem(_TakesEntry):
    def judge_empty(self, wanted: _Argument) -> _ListVerdict:
        return _ListVerdict(False, "no items")

    def judge_items(self, wanted: MatcherEntry, items: list[Any], texts: Texts | None) -> _ListVerdict:
        failures = _Failures()
        for index, mismatch in enumerate(self.mismatches(wanted, items, texts)):
            if mismatch is None:
                return _ListVerdict(True, f"of {counted(len(items), 'item')}", [(index, "a match")])
            failures.add(index, mismatch)
        return _ListVerdict(
            False, f"no match in {counted(len(items), 'item')}", failures.named, failures.misfit(wanted, items)
        )

    def expected_text(self, wanted: _Argument) -> str:
        return f"{wanted.value.expected_text} in some item"

    def negated_text(self, wanted: _Argument) -> str:
        return f"{wanted.value.expected_text} in no item"


class Sorted(_ListMatcher):
    def judge_items(self, wanted: str, items: list[Any], texts: Texts | None) -> _ListVerdict:
        if (keys := _sort_keys(items, is_text=texts is not None)) is None:
            return _unsortable(items)
        is_wrong = operator.gt if wanted == "asc" else operator.lt
        index = next((index for index, pair in enumerate(pairwise(keys)) if is_wrong(*pair)), None)
        if index is None:
            return _ListVerdict(True, f"{counted(len(items), 'item')} in order")
        summary = "out of order"
        if isinstance(keys[0], str) and not any(is_wrong(*pair) for pair in pairwise(map(str.casefold, keys))):
            summary += ", since capitals come before all small letters"
        return _ListVerdict(False, summary, [(at, brief(items[at])) for at in (index, index + 1)])

    def expected_text(self, wanted: _Argument) -> str:
        return f"items in {wanted.value}ending order"

    def negated_text(self, wanted: _Argument) -> str:
        return f"items out of {wanted.value}ending order"


def _sort_keys(items: list[Any], *, is_text: bool) -> list[Any] | None:
    """The items as numbers, dates or texts. None if they are of another type, or of mixed types."""
    numbers = [*map(as_number, items)] if is_text else items
    if all(map(is_number, numbers)):
        return numbers
    if not all(isinstance(item, str) for item in items):
        return None
    moments = [*map(as_moment, items)] if as_moment(items[0]) else [None]
    kinds = {moment and moment.kind for moment in moments}
    return moments if len(kinds) == 1 and None not in kinds else items


def _unsortable(items: list[Any]) -> _ListVerdict:
    first = a_kind(items[0])
    if is_number(items[0]) or isinstance(items[0], str):
        index = next(index for index, item in enumerate(items) if a_kind(item) != first)
        cause = f"item 0 is {first} but item {index} is {a_kind(items[index])}"
    else:
        cause = f"item 0 is {first}"
        cause += "; let the path pick one member, as $.items[*].name does" if isinstance(items[0], dict) else ""
    return _ListVerdict(
        False, counted(len(items), "item"), misfit=f"sorted compares numbers, dates or texts, and {cause}"
    )


class Unique(_ListMatcher):
    def faults(self, written: bool, context: EntryContext) -> Iterator[Fault]:
        if not written:
            yield Fault('"unique" must be true', "to ask for a repeat, write not: {unique: true}")

    def judge_items(self, wanted: bool, items: list[Any], texts: Texts | None) -> _ListVerdict:
        seen: dict[Hashable, int] = {}
        for index, item in enumerate(items):
            if (first := seen.setdefault(hashable(item), index)) != index:
                return _ListVerdict(False, "a repeat", [(at, brief(items[at])) for at in (first, index)])
        return _ListVerdict(True, counted(len(items), "different item"))

    def expected_text(self, wanted: _Argument) -> str:
        return "no item twice"

    def negated_text(self, wanted: _Argument) -> str:
        return "some item twice"
