"""Takes a variable's value from a body, or from the items of a stream. A miss is a StepError with the reason."""

from typing import Any

from pytest_klaus.base.errors import NothingToCapture, StepError
from pytest_klaus.base.values import ABSENT, parsed_if_json
from pytest_klaus.engine.checks.body import markup_of
from pytest_klaus.engine.checks.results import ReadableBody
from pytest_klaus.engine.variables.scope import Scope
from pytest_klaus.flow.requests import Capture
from pytest_klaus.language import patterns
from pytest_klaus.language.matchers.base import Texts
from pytest_klaus.language.matchers.entries import is_there, what_is_there
from pytest_klaus.language.paths.jsonpath import SoleMatch, compile_path, find, select


def from_body(source: str | Capture, body: ReadableBody, scope: Scope, as_list: bool) -> Any:
    if isinstance(source, str):
        if body.json is ABSENT:
            raise StepError(body.why_not_json)
        if (found := _at_path(path := scope.text(source), body.json, as_list)) is ABSENT:
            raise NothingToCapture(f"nothing in the body matches {source} ({what_is_there(path, body.json)})")
        return found
    if source.xpath:
        return _at_xpath(scope.text(source.xpath), body, as_list)
    group = by_regex(source, body.text, "the body", scope)
    return [group] if as_list else group


def by_regex(source: Capture, text: str, place: str, scope: Scope) -> str:
    assert source.regex is not None
    match = patterns.search(scope.text(source.regex), text)
    group: str | None = match[min(match.re.groups, 1) if source.group is None else source.group] if match else None
    if group is None:
        raise NothingToCapture(f"nothing in {place} matches {source.regex}")
    return group


def from_items(source: str | Capture, items: list[str], scope: Scope, as_list: bool) -> Any:
    assert isinstance(source, Capture) and source.received is not None
    if (found := _at_path(scope.text(source.received), [*map(parsed_if_json, items)], as_list)) is ABSENT:
        raise NothingToCapture(f"nothing received matches {source.received}")
    return found


def _at_xpath(xpath: str, body: ReadableBody, as_list: bool) -> Any:
    """The text of one node, or a list for several."""
    if isinstance(markup := markup_of(body), str):
        raise StepError(markup)
    found = markup.select(xpath)
    if as_list and isinstance(found, Texts):
        return found.items
    if not is_there(found):
        raise NothingToCapture(f"nothing in the body matches {xpath} ({markup.what_is_there(xpath)})")
    return found.plain if isinstance(found, Texts) else [found] if as_list else found


def _at_path(path: str, document: Any, as_list: bool) -> Any:
    """For `collect`, a path that matches nothing is no error: the last page of a list may be empty."""
    if (found := (select if as_list else find)(path, document)) is ABSENT:
        return ABSENT
    if as_list:
        return [found] if compile_path(path).is_singular else list(found)
    return SoleMatch(found) if compile_path(path).is_search and len(found) == 1 else found
