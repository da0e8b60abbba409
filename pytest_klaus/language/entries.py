"""An entry: some matchers, and perhaps a path to the value that they judge."""

from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any, NamedTuple

from pytest_klaus.language.jsonpath import compile_path, deepest_match, select
from pytest_klaus.language.jsonpath_basics import NO_MATCHES
from pytest_klaus.language.matching import (
    Around,
    Expectation,
    Fault,
    Matcher,
    Texts,
    Variables,
    brief,
    syntax_faults,
)
from pytest_klaus.language.template import with_samples
from pytest_klaus.values import ABSENT, counted

NAMES_SHOWN = 6


class Entry(NamedTuple):
    """With its templates filled."""

    expectations: list[Expectation]
    path: str | None = None

    def select(self, document: Any) -> Any:
        return document if self.path is None else select(self.path, document)

    @property
    def shown(self) -> dict[str, Any]:
        """As plain JSON, for the record."""
        return ({"path": self.path} if self.path else {}) | {e.matcher.key: e.shown for e in self.expectations}

    @property
    def wish(self) -> str:
        return " and ".join(e.wish for e in self.expectations) + (f" at {self.path}" if self.path else "")


class Table(dict[str, Matcher]):
    """The matchers by key. `given` is what was written for some of them, in the table's order."""

    def add(self, *matchers: Matcher) -> None:
        self.update({matcher.key: matcher for matcher in matchers})

    def faults(self, given: Mapping[str, Any], around: Around) -> Iterator[Fault]:
        if not given:
            yield Fault("this entry has no matcher, so it checks nothing", f"add {', '.join(self)}")
        for key, written in given.items():
            yield from (fault.below(key) for fault in self[key].faults(written, around))

    def entry_faults(self, given: Mapping[str, Any], path: str | None) -> Iterator[Fault]:
        bad_path = list(syntax_faults(compile_path, path)) if path else []
        remedy = "start it with $, which in each and any is the item" if path and path.startswith("@") else ""
        yield from (fault._replace(remedy=remedy).below("path") for fault in bad_path)
        yield from self.faults(given, _around(given, with_samples(path) if path and not bad_path else None))

    def expectations(self, given: Mapping[str, Any], variables: Variables, around: Around) -> list[Expectation]:
        return [Expectation(self[key], self[key].fill(written, variables, around)) for key, written in given.items()]

    def entry(self, given: Mapping[str, Any], variables: Variables, path: str | None = None) -> Entry:
        """Raises StepError."""
        path = variables.text(path) if path else None
        return Entry(self.expectations(given, variables, _around(given, path)), path)


def _around(given: Mapping[str, Any], path: str | None) -> Around:
    try:
        gives_list = path is not None and "not" in given and not compile_path(path).is_singular
    except ValueError:
        # Selecting with it reports the fault.
        gives_list = False
    return Around("length" in given, gives_list)


class Nesting(Matcher):
    """A matcher that holds others."""

    def __init__(self, table: Table, key: str, takes: Any, doc: str, *, for_text: tuple[Any, str]) -> None:
        super().__init__(key, takes, doc, for_text=for_text)
        self.table = table


def is_there(found: Any) -> bool:
    return (found.plain if isinstance(found, Texts) else found) is not ABSENT and found is not NO_MATCHES


def what_is_there(path: str, document: Any) -> str:
    """For a path that finds nothing."""
    start, found = deepest_match(path, document)
    names = [key for key in islice(found, NAMES_SHOWN) if len(key) <= 40] if isinstance(found, dict) else []
    if names:
        return f"{start} has {', '.join(names)}{', ...' if len(found) > len(names) else ''}"
    return f"{start} has {counted(len(found), 'item')}" if isinstance(found, list) else f"{start} is {brief(found)}"
