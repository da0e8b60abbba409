"""Takes values from an exchange: for `capture` and `collect`, and as the variable `response`."""

from typing import Any

from pytest_klaus.base.errors import NothingToCapture, StepError
from pytest_klaus.base.values import ABSENT, parsed_if_json
from pytest_klaus.engine.checks.body import NO_BODY, Body, body_of
from pytest_klaus.engine.variables.scope import Scope
from pytest_klaus.flow.requests import Capture
from pytest_klaus.language import patterns
from pytest_klaus.language.matchers.base import Texts
from pytest_klaus.language.matchers.entries import is_there, what_is_there
from pytest_klaus.language.paths.jsonpath import SoleMatch, compile_path, find, select
from pytest_klaus.model.exchange import Exchange
from pytest_klaus.transport.cookies import name_and_value
from pytest_klaus.transport.headers import readable


def capture(source: str | Capture, exchange: Exchange, scope: Scope, *, as_list: bool = False) -> Any:
    """Raises StepError, with the reason, if there is no such value. `as_list`: each match, for `collect`."""
    if isinstance(source, Capture) and (source.status or source.header or source.cookie):
        found = _from_head(source, exchange, scope)
        return [found] if as_list else found
    if isinstance(source, Capture) and source.received:
        return _from_items(source, exchange.items, scope, as_list)
    if exchange.is_stream:
        raise StepError(f'{NO_BODY}; use {{received: "$[0].id"}}')
    return _from_body(source, body_of(exchange), scope, as_list)


def response_variable(exchange: Exchange) -> dict[str, Any]:
    """`response`, as `assert.that` sees it."""
    if exchange.kind == "check":
        raise StepError('the step sends nothing, so there is no "response"; capture what you need in an earlier step')
    response, body = exchange.response, body_of(exchange)
    if exchange.kind in ("call", "flow"):
        return {"body": body.json, "text": body.text}
    fields = {"status": response.status, "headers": response.headers}
    if response.content is not None:
        binary, value = response.fingerprint(), body.text if body.json is ABSENT else body.json
        fields |= {"body": value, "text": body.text, "size": binary.size, "sha256": binary.sha256}
    return fields | stream_variables(exchange)


def stream_variables(exchange: Exchange) -> dict[str, Any]:
    items = [*map(parsed_if_json, exchange.items)]
    if exchange.kind == "sse":
        return {
            "events": [event.as_json() | {"data": data} for event, data in zip(exchange.events, items, strict=True)]
        }
    return {"messages": items} if exchange.kind == "ws" else {}


def _from_head(source: Capture, exchange: Exchange, scope: Scope) -> Any:
    response = exchange.response
    if source.header:
        place = f"header {source.header}"
        lines = response.header_values.get(scope.text(source.header).lower())
        if lines is None:
            raise NothingToCapture(f"the response has no {place}")
    elif source.cookie:
        place = f"cookie {source.cookie}"
        pairs = (*exchange.cookies.items(), *map(name_and_value, response.set_cookies))
        cookies = {readable(name): value for name, value in pairs}
        if source.cookie not in cookies:
            raise NothingToCapture(f"no {place} was set")
        lines = [cookies[source.cookie]]
    else:
        return response.status
    text = ", ".join(map(readable, lines))
    return _by_regex(source, text, f"the {place}", scope) if source.regex else text


def _from_body(source: str | Capture, body: Body, scope: Scope, as_list: bool) -> Any:
    if isinstance(source, str):
        if body.json is ABSENT:
            raise StepError(body.why_not_json)
        if (found := _at_path(path := scope.text(source), body.json, as_list)) is ABSENT:
            raise NothingToCapture(f"nothing in the body matches {source} ({what_is_there(path, body.json)})")
        return found
    if source.xpath:
        return _at_xpath(scope.text(source.xpath), body, as_list)
    group = _by_regex(source, body.text, "the body", scope)
    return [group] if as_list else group


def _by_regex(source: Capture, text: str, place: str, scope: Scope) -> str:
    assert source.regex is not None
    match = patterns.search(scope.text(source.regex), text)
    group: str | None = match[min(match.re.groups, 1) if source.group is None else source.group] if match else None
    if group is None:
        raise NothingToCapture(f"nothing in {place} matches {source.regex}")
    return group


def _from_items(source: Capture, items: list[str], scope: Scope, as_list: bool) -> Any:
    assert source.received is not None
    if (found := _at_path(scope.text(source.received), [*map(parsed_if_json, items)], as_list)) is ABSENT:
        raise NothingToCapture(f"nothing received matches {source.received}")
    return found


def _at_xpath(xpath: str, body: Body, as_list: bool) -> Any:
    """The text of one node, or a list for several."""
    if isinstance(markup := body.markup, str):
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
