"""An assertion's entry, such as `{path: $.total, type: number, gt: 0}`: matchers and an optional path."""

from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any, NamedTuple

from pytest_klaus.base.values import ABSENT, counted
from pytest_klaus.language.matchers.base import (
    EntryContext,
    Expectation,
    Fault,
    Matcher,
    TemplateFiller,
    Texts,
    brief,
    syntax_faults,
)
from pytest_klaus.language.paths.basics import NO_MATCHES, Unsound
from pytest_klaus.language.paths.jsonpath import compile_path, deepest_match, select
from pytest_klaus.language.template import with_samples

NAMES_SHOWN = 6

_REMEDIES_BY_START = {"@": "start it with $, which in each and any is the item", "/": 'for XML and HTML, write "xpath"'}


class MatcherEntry(NamedTuple):
    """An entry with its templates filled."""

    expectations: list[Expectation]
    path: str | None = None
    xpath: str | None = None

    @property
    def selector(self) -> str | None:
        return self.path or self.xpath

    def select(self, document: Any) -> Any:
        """For an XPath, `document` is a document or a node of markup.py."""
        if self.xpath is not None:
            return document.select(self.xpath)
        return document if self.path is None else select(self.path, document)

    @property
    def shown(self) -> dict[str, Any]:
        """The entry as plain JSON, for history."""
        paths = {key: text for key, text in (("path", self.path), ("xpath", self.xpath)) if text}
        return paths | {e.matcher.key: e.shown for e in self.expectations}

    @property
    def expected_text(self) -> str:
        return " and ".join(e.expected_text for e in self.expectations) + (
            f" at {self.selector}" if self.selector else ""
        )


class MatcherTable(dict[str, Matcher]):
    """The matchers by key. In the methods, `given` maps an entry's matcher keys to their arguments as written."""

    def add(self, *matchers: Matcher) -> None:
        self.update({matcher.key: matcher for matcher in matchers})

    def faults(self, given: Mapping[str, Any], context: EntryContext) -> Iterator[Fault]:
        if not given:
            yield Fault("this entry has no matcher, so it checks nothing", f"add {', '.join(self)}")
        for key, written in given.items():
            for fault in self[key].faults(written, context):
                yield fault.below(key)

    def entry_faults(
        self, given: Mapping[str, Any], path: str | None, xpath: str | None, *, has_nodes: bool = False
    ) -> Iterator[Fault]:
        """`has_nodes` is set for an entry inside `each` or `any` whose items come from an XPath."""
        if path:
            for fault in syntax_faults(compile_path, path):
                yield fault._replace(remedy=_REMEDIES_BY_START.get(path[0], "")).below("path")
        if xpath:
            for fault in xpath_faults(xpath):
                yield fault.below("xpath")
        gives_list = "not" in given and path is not None and _gives_list(with_samples(path))
        yield from self.faults(given, EntryContext("length" in given, gives_list, has_nodes or bool(xpath)))

    def expectations(
        self, given: Mapping[str, Any], variables: TemplateFiller, context: EntryContext
    ) -> list[Expectation]:
        return [Expectation(self[key], self[key].fill(written, variables, context)) for key, written in given.items()]

    def entry(
        self, given: Mapping[str, Any], variables: TemplateFiller, path: str | None = None, xpath: str | None = None
    ) -> MatcherEntry:
        """Fills the entry's templates. Raises StepError."""
        path = None if path is None else variables.text(path)
        context = EntryContext("length" in given, "not" in given and path is not None and _gives_list(path))
        return MatcherEntry(self.expectations(given, variables, context), path, xpath and variables.text(xpath))


def _gives_list(path: str) -> bool:
    try:
        return not compile_path(path).is_singular
    except ValueError:
        # An invalid path is reported by entry_faults or by select.
        return False


def xpath_faults(xpath: str) -> Iterator[Fault]:
    try:
        from pytest_klaus.language.matchers.markup import check_xpath
    except ImportError:
        yield Fault('"xpath" needs the package lxml', "pip install 'pytest-klaus[xml]'")
    else:
        # A placeholder is checked as the digit 1, which is not a valid element name. "a1" is.
        yield from syntax_faults(check_xpath, xpath.replace("{{", "a{{"))


class NestingMatcher(Matcher):
    """A matcher whose argument has other matchers in it."""

    def __init__(self, table: MatcherTable, key: str, takes: Any, doc: str, *, for_text: tuple[Any, str]) -> None:
        super().__init__(key, takes, doc, for_text=for_text)
        self.table = table


def is_there(found: Any) -> bool:
    plain = found.plain if isinstance(found, Texts) else found
    return plain is not ABSENT and plain is not NO_MATCHES and type(plain) is not Unsound


def what_is_there(path: str, document: Any) -> str:
    """For a path that finds nothing, describes the last value that it did reach: "$.user has id, name"."""
    start, found = deepest_match(path, document)
    names = [key for key in islice(found, NAMES_SHOWN) if len(key) <= 40] if isinstance(found, dict) else []
    if names:
        return f"{start} has {', '.join(names)}{', ...' if len(found) > len(names) else ''}"
    return f"{start} has {counted(len(found), 'item')}" if isinstance(found, list) else f"{start} is {brief(found)}"
