"""Evaluates an `assert` block on an exchange."""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

from msgspec.structs import replace

from pytest_klaus.base.errors import StepError
from pytest_klaus.base.paths import BODY, ITEMS, member_path, path_to
from pytest_klaus.base.values import ABSENT, brief, counted, parse_json
from pytest_klaus.engine.checks.body import NO_BODY, Body, body_of
from pytest_klaus.engine.checks.results import Result, result
from pytest_klaus.engine.variables.scope import Scope
from pytest_klaus.engine.variables.settings import token
from pytest_klaus.flow.assertion_rules import STATUS_PATTERN
from pytest_klaus.flow.assertions import Assertions, BodyCheck, CountCheck, ItemCheck, ItemMatch, Matchers
from pytest_klaus.flow.templated_schema import TemplatedSchema
from pytest_klaus.language.matchers.base import Expectation, MatchResult, Texts
from pytest_klaus.language.matchers.entries import NAMES_SHOWN, MatcherEntry, is_there, what_is_there
from pytest_klaus.language.matchers.table import LIST_MATCHERS, MATCHERS
from pytest_klaus.language.paths.basics import Unsound
from pytest_klaus.language.paths.jsonpath import compile_path
from pytest_klaus.language.template import has_placeholder
from pytest_klaus.model.exchange import Exchange, Response
from pytest_klaus.transport.headers import listed_values, readable

_MAY_READ_ITEMS = LIST_MATCHERS | {"not"}
_GIVES_A_LIST = "this path gives a list, even of one match; use each or any, equals with a list, includes or length"


def evaluate(block: Assertions, exchange: Exchange, scope: Scope, *, has_until: bool = False) -> Iterator[Result]:
    """All but `that`. A request for events may have checks for both a stream and a plain body.

    It fails if it has none for the kind that came. `has_until`: its `until` counts as a check of the stream.
    """
    kind = exchange.kind
    if kind in ("http", "sse", "ws"):
        yield from _on_head(block, exchange.response, scope)
    if kind in ("http", "call", "flow"):
        yield from _on_body(block, body_of(exchange), scope)
    yield from _on_duration(block, exchange.duration_ms)
    if kind == "ws":
        yield from _on_items(block.message_count, block.messages, "message", exchange.items, scope)
        yield from _on_close_code(block, exchange.close_code)
    elif kind == "sse" and block.reads_body and not exchange.is_stream:
        yield from _on_body(block, body_of(exchange), scope)
    elif kind == "sse":
        yield from _on_items(block.event_count, block.events, "event", exchange.items, scope)
        if block.reads_body and not (block.events or block.event_count or has_until):
            key = "body" if block.body else "bodyText" if block.body_text else "bodySchema"
            yield result(block, key, key, False, ABSENT, ABSENT, f'{key}: {NO_BODY}; add "events" for that case')


def _says(subject: str, ok: bool, wanted: str, got: str) -> str:
    return f"{subject}: {got}, as expected" if ok else f"{subject}: expected {wanted}, got {got}"


def _why_at(path: str, document: Any, expectation: Expectation, found: Any, verdict: MatchResult) -> str:
    """A hint for a failed assertion whose path may be at fault, or ""."""
    if is_there(found):
        return _as_list(path, expectation, found, verdict)
    has_cause = _nests(expectation) or type(found) is Unsound
    return "; ".join(filter(None, [what_is_there(path, document), verdict.misfit if has_cause else ""]))


def _as_list(path: str, expectation: Expectation, found: Any, verdict: MatchResult) -> str:
    """A hint for a matcher that expects one value, but got the list of a path's matches. Else ""."""
    if compile_path(path).is_singular or not isinstance(found, list) or _nests(expectation):
        return ""
    return _GIVES_A_LIST if verdict.misfit or (len(found) == 1 and expectation.judge(found[0]).ok) else ""


def _nests(expectation: Expectation) -> bool:
    return expectation.matcher.key in _MAY_READ_ITEMS


def _on_head(block: Assertions, response: Response, scope: Scope) -> Iterator[Result]:
    if block.status is not None:
        yield _status(block, response.status, scope).reading("response.status")
    for header in block.headers:
        if has_placeholder(header.name):
            # Masking looks at the entry's header name to hide the result, so it must be the filled name.
            header = replace(header, name=token(header.name, "the header name", scope))
        name = header.name.lower()
        found = response.headers.get(name, ABSENT)
        if found is not ABSENT and not _MAY_READ_ITEMS.isdisjoint(header.node.value):
            found = Texts([*map(readable, listed_values(name, response.header_values[name]))], found)
        for checked in _matched(header, "header", f"header {header.name}", found, scope, is_text=True):
            yield checked.reading(member_path("response.headers", name))


def _on_body(block: Assertions, body: Body, scope: Scope) -> Iterator[Result]:
    for check in block.body:
        entry = MATCHERS.entry(check.given(), scope, check.path, check.xpath)
        for checked in (_on_markup if entry.path is None else _on_json)(check, entry, body):
            yield checked.reading(BODY, entry.path)
    if block.body_schema is not None:
        yield from on_schema(block, body, scope)
    if block.body_text:
        for checked in _matched(block.body_text, "bodyText", "body text", body.text, scope, is_text=True):
            yield checked.reading(BODY)


def _on_json(check: BodyCheck, entry: MatcherEntry, body: Body) -> Iterator[Result]:
    assert entry.path is not None
    if (document := body.json) is ABSENT:
        yield from _unreadable(check, "body", f"{entry.path}: {body.why_not_json}", entry.expectations)
        return
    found = entry.select(document)
    for expectation in entry.expectations:
        verdict = expectation.judge(found)
        why = "" if verdict.ok else _why_at(entry.path, document, expectation, found, verdict)
        yield _judged(check, "body", entry.path, expectation, found, verdict, why)


def _on_markup(check: BodyCheck, entry: MatcherEntry, body: Body) -> Iterator[Result]:
    assert entry.xpath is not None
    if isinstance(markup := body.markup, str):
        yield from _unreadable(check, "body", f"{entry.xpath}: {markup}", entry.expectations)
        return
    found = entry.select(markup)
    for expectation in entry.expectations:
        verdict = expectation.judge(found, isinstance(found, str))
        why = "" if verdict.ok or is_there(found) else markup.what_is_there(entry.xpath)
        why = f"{why}; {verdict.misfit}" if why and verdict.misfit and _nests(expectation) else why
        yield _judged(check, "body", entry.xpath, expectation, found, verdict, why)


def _on_duration(block: Assertions, duration_ms: float) -> Iterator[Result]:
    if block.duration:
        limit = block.duration.max_ms
        message = _says("duration", duration_ms <= limit, f"at most {limit} ms", f"{duration_ms} ms")
        yield result(block.duration, "maxMs", "duration", duration_ms <= limit, limit, duration_ms, message)


def _on_items(
    count: CountCheck | None, entries: list[ItemCheck], noun: str, items: list[str], scope: Scope
) -> Iterator[Result]:
    """Checks the events or the messages of a stream."""
    if count:
        yield from _count(count, noun, len(items))
    for entry in entries:
        by = ItemJudge(entry, scope)
        yield from (checked.reading(ITEMS[noun], by.path) for checked in _items(entry, by, noun, items, scope))


def _on_close_code(block: Assertions, close_code: int | None) -> Iterator[Result]:
    if block.close_code is not None:
        code = ABSENT if close_code is None else close_code
        message = _says("close code", code == block.close_code, str(block.close_code), brief(code))
        yield result(block, "closeCode", "closeCode", code == block.close_code, block.close_code, code, message)


def _status(block: Assertions, status: int, scope: Scope) -> Result:
    options: list[Any] = []
    for written in block.status if isinstance(block.status, list) else [block.status]:
        if isinstance(written, str):
            text = scope.text(written).strip()
            if not STATUS_PATTERN.fullmatch(text):
                raise StepError(f'"status: {written}" did not come out as a status')
            options.append(int(text) if text.isdigit() else text)
        else:
            options.append(written)
    ok = status in options or f"{status // 100}xx" in (str(option).lower() for option in options)
    message = _says("status", ok, " or ".join(map(str, options)), str(status))
    return result(
        block, "status", "status", ok, options if isinstance(block.status, list) else options[0], status, message
    )


def _matched(
    entry: Matchers, family: str, subject: str, found: Any, scope: Scope, *, is_text: bool = False
) -> Iterator[Result]:
    for expectation in MATCHERS.entry(entry.given(), scope).expectations:
        yield _judged(entry, family, subject, expectation, found, expectation.judge(found, is_text))


def _judged(
    entry: Matchers,
    family: str,
    subject: str,
    expectation: Expectation,
    found: Any,
    verdict: MatchResult,
    why: str = "",
) -> Result:
    matcher = expectation.matcher
    message = _says(
        subject, verdict.ok, "" if verdict.ok else expectation.expected_text, expectation.found_text(found, verdict)
    )
    if why := why or verdict.misfit:
        message = f"{message} ({why})"
    kind = f"{family}.{matcher.key}"
    return result(entry, matcher.key, kind, verdict.ok, expectation.shown, verdict.actual, message)


def _unreadable(entry: Matchers, family: str, message: str, wanted: list[Expectation]) -> Iterator[Result]:
    for expectation in wanted:
        key = expectation.matcher.key
        yield result(entry, key, f"{family}.{key}", False, expectation.shown, ABSENT, message)


def _count(check: CountCheck, noun: str, count: int) -> Iterator[Result]:
    for key, words in (("equals", ""), ("min", "at least "), ("max", "at most ")):
        if (bound := getattr(check, key)) is not None:
            ok = {"equals": count == bound, "min": count >= bound, "max": count <= bound}[key]
            message = _says(f"{noun} count", ok, f"{words}{bound}", str(count))
            yield result(check, key, f"{noun}Count.{key}", ok, bound, count, message)


class ItemJudge:
    """Judges events or messages by one entry, whose templates are rendered once."""

    def __init__(self, entry: ItemMatch, scope: Scope) -> None:
        self._written = entry
        self._entry = MATCHERS.entry(entry.given(), scope, entry.path)
        self.path, self.expectations = self._entry.path, self._entry.expectations
        self._asks_for_a_value = any(expectation.matcher.key == "not" for expectation in self.expectations)

    def judge(self, item: str) -> tuple[Any, list[MatchResult]] | None:
        """The value looked at and each matcher's verdict. None if there is a path and the item is not JSON."""
        if self.path is None:
            return item, [matcher.judge_item(wanted, item) for matcher, wanted in self.expectations]
        if (document := parse_json(item)) is ABSENT:
            return None
        found = self._entry.select(document)
        return found, [expectation.judge(found) for expectation in self.expectations]

    def matches(self, item: str) -> bool:
        judged = self.judge(item)
        return judged is not None and all(verdict.ok for verdict in judged[1])

    def applies(self, found: Any) -> bool:
        """Whether an entry that only denies has something to deny in an item. A ping may lack the path."""
        return type(found) is not Unsound and not (self._asks_for_a_value and found is ABSENT)

    def _instead(self, noun: str, seen: list[str]) -> str:
        found = (judged[0] for item in seen if self.path and (judged := self.judge(item)))
        values = list(dict.fromkeys(brief(value) for value in found if is_there(value)))
        there = (
            f", with {', '.join(values[:NAMES_SHOWN])}{', ...' if values[NAMES_SHOWN:] else ''} there" if values else ""
        )
        return f"; {counted(len(seen), 'other ' + noun)} did{there}" if seen else f", nor any other {noun}"

    def outcome(self, kind: str, noun: str, matched: str | None, seen: list[str]) -> Result:
        """The one result of an `until` or an `expect`."""
        expected, wanted = self._entry.shown, self._entry.expected_text
        ending = "came" if matched is not None else f"did not come{self._instead(noun, seen)}"
        actual = ABSENT if matched is None else matched
        waited = result(self._written, "", kind, matched is not None, expected, actual, f"{kind}: {wanted} {ending}")
        return waited.reading(ITEMS[noun], self.path)


JudgeMaker = Callable[[ItemMatch, Scope], ItemJudge]


def _items(check: ItemCheck, by: ItemJudge, noun: str, items: list[str], scope: Scope) -> Iterator[Result]:
    """Without an index, one and the same item must satisfy the whole entry; the closest is the one reported.

    An entry that only denies must hold for every item; the first that breaks it is reported.
    """
    at_path = f" {by.path}" if by.path else ""
    indexes = range(len(items)) if check.index is None else range(check.index, min(check.index + 1, len(items)))
    judged = {index: outcome for index in indexes if (outcome := by.judge(items[index])) is not None}
    if judged:
        index = max(judged, key=lambda i: (sum(verdict.ok for verdict in judged[i][1]), is_there(judged[i][0])))
        applying = [i for i in judged if by.applies(judged[i][0])] if check.is_for_all else []
        broken = next((i for i in applying if not all(verdict.ok for verdict in judged[i][1])), None)
        found, verdicts = judged[index := index if broken is None else broken]
        subject = f"{noun} {index}{at_path}"
        if broken is None and check.index is None and not all(verdict.ok for verdict in verdicts):
            subject = f"none of {counted(len(items), noun)} matches; {subject}"
        elif applying and broken is None:
            subject = f"each of {counted(len(applying), noun)}, such as {subject}"
        for expectation, verdict in zip(by.expectations, verdicts, strict=True):
            why = _as_list(by.path, expectation, found, verdict) if by.path and not verdict.ok else ""
            yield _judged(check, noun, subject, expectation, found, verdict, why)
    elif indexes:
        which = f"no {noun} is JSON" if check.index is None else f"{noun} {check.index} is not JSON"
        yield from _unreadable(check, noun, f"{by.path}: {which}", by.expectations)
    elif check.index is None or by.path:
        which = f"no {noun} came" if check.index is None else f"there is no {noun} {check.index}: {len(items)} came"
        yield from _unreadable(check, noun, which, by.expectations)
    else:
        yield from _matched(check, noun, f"{noun} {check.index}", ABSENT, scope)


MAX_VIOLATIONS = 1000


def on_schema(block: Assertions, body: Body, scope: Scope) -> Iterator[Result]:
    schema: Any = block.body_schema
    if isinstance(schema, TemplatedSchema):
        schema = schema.fill(scope)

    def entry(ok: bool, expected: Any, actual: Any, message: str) -> Result:
        return result(block, "bodySchema", "bodySchema", ok, expected, actual, message)

    if body.json is ABSENT:
        yield entry(False, schema.written, ABSENT, f"schema: {body.why_not_json}")
        return
    violations = list(islice(schema.violations(body.json), MAX_VIOLATIONS))
    if not violations:
        yield entry(True, schema.written, ABSENT, "schema: the body matches")
    for violation in violations:
        path = path_to("$", violation.absolute_path)
        words = violation.message.replace(repr(violation.instance), brief(violation.instance), 1)
        actual = ABSENT if isinstance(violation.instance, dict | list) else violation.instance
        expected = {str(violation.validator): violation.validator_value}
        yield entry(False, expected, actual, f"schema: {path}: {words}").reading(BODY, path)
