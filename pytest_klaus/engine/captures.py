"""Takes a variable's value from a body, or from the items of a stream. A miss is a StepError with the reason."""

from typing import Any

from pytest_klaus.engine.checks import what_is_there
from pytest_klaus.engine.results import Document
from pytest_klaus.engine.scope import Scope
from pytest_klaus.errors import StepError
from pytest_klaus.flow.model import Capture
from pytest_klaus.language import patterns
from pytest_klaus.language.jsonpath import SoleMatch, compile_path, find
from pytest_klaus.values import ABSENT, parsed_if_json


def from_body(source: str | Capture, body: Document, scope: Scope) -> Any:
    if isinstance(source, str):
        if body.json is ABSENT:
            raise StepError(body.why_not_json)
        if (found := find(path := scope.text(source), body.json)) is ABSENT:
            raise StepError(f"nothing in the body matches {source} ({what_is_there(path, body.json)})")
        return _marked(path, found)
    assert source.regex is not None
    match = patterns.search(scope.text(source.regex), body.text)
    group = match and match[min(match.re.groups, 1) if source.group is None else source.group]
    if group is None:
        raise StepError(f"nothing in the body matches {source.regex}")
    return group


def from_items(source: str | Capture, items: list[str], scope: Scope) -> Any:
    assert isinstance(source, Capture) and source.received is not None
    if (found := find(path := scope.text(source.received), [parsed_if_json(item) for item in items])) is ABSENT:
        raise StepError(f"nothing received matches {source.received}")
    return _marked(path, found)


def _marked(path: str, found: Any) -> Any:
    return SoleMatch(found) if compile_path(path).is_search and len(found) == 1 else found
