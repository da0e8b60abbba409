"""Runs a step's assertions and captures, and sets aside those whose result depends on a masked value."""

import string
from collections.abc import Iterable, Iterator
from functools import cached_property, partial
from typing import Any

from msgspec.structs import replace

from pytest_klaus.base.errors import StepError
from pytest_klaus.base.values import ABSENT, compact, leaves, parsed_if_json
from pytest_klaus.engine.checks.assertions import ItemJudge, on_schema
from pytest_klaus.engine.checks.body import JsonBody, body_of
from pytest_klaus.engine.checks.captures import capture
from pytest_klaus.engine.checks.results import Result
from pytest_klaus.engine.responder import Responder
from pytest_klaus.engine.variables.scope import Scope
from pytest_klaus.features.replay import masked_matching
from pytest_klaus.features.replay.masked_matching import has_mask
from pytest_klaus.features.replay.responses import RecordedExchange, ReplayedResponse, shortened
from pytest_klaus.features.replay.step_replay import StepReplay
from pytest_klaus.flow.assertions import Assertions, BodyCheck, HeaderCheck, ItemCheck, Matchers, Snapshot
from pytest_klaus.flow.model import Step
from pytest_klaus.flow.requests import Capture
from pytest_klaus.language.matchers.base import Texts
from pytest_klaus.language.matchers.table import MATCHERS
from pytest_klaus.language.paths.jsonpath import find
from pytest_klaus.masking.masked_values import is_masked, may_be_number
from pytest_klaus.model.exchange import Exchange
from pytest_klaus.model.records import MASK, StepRecord
from pytest_klaus.model.size_limits import cut_of
from pytest_klaus.transport.cookies import name_and_value
from pytest_klaus.transport.headers import listed_values

# The keys of an `assert` block, with how the kinds of their results start.
_LISTS = {"headers": "header.", "body": "body.", "events": "event.", "messages": "message."}
_SINGLE = {
    "status": "status", "body_schema": "bodySchema", "body_text": "bodyText", "duration": "duration",
    "event_count": "eventCount", "message_count": "messageCount", "close_code": "closeCode",
}  # fmt: skip
_NOTHING: dict[str, Any] = {name: [] for name in _LISTS} | dict.fromkeys(_SINGLE)
# If a body still fits its schema with each of these in place of `***`, the hidden text is taken not to matter.
_UNLIKE_TEXTS = ("", string.printable * 100)
# These schema keywords can fail on an object or a list because of one masked member.
_ABOUT_WHOLE_VALUES = frozenset({"anyOf", "oneOf", "not", "contains", "uniqueItems", "enum", "const"})


class MaskedAnswer:
    def __init__(self, exchange: Exchange, scope: Scope, replay: StepReplay) -> None:
        self.exchange = exchange
        self.scope = scope
        self.replay = replay
        self.document = body_of(exchange)
        self.line = exchange.line if isinstance(exchange, RecordedExchange) else None

    @cached_property
    def _answer_has_mask(self) -> bool:
        if self.exchange.kind in ("call", "flow"):
            return has_mask(self.exchange.value)
        return self.line is not None and has_mask([self.line.response, self.line.events])

    @cached_property
    def _masks_are_text(self) -> bool:
        """Whether the line has the type of each masked value that could be a number, and none of them is one."""
        response = self.line.response if self.line else None
        if response is None or not (types := response.masked_types):
            return False
        in_doubt = sum(isinstance(leaf, str) and may_be_number(leaf) for leaf in leaves(response.body))
        return len(types) >= in_doubt and set(types.values()) == {"string"}

    def _results(self, step: Step, block: Assertions) -> Iterable[Result]:
        evaluate = partial(Responder().evaluate, step, block, self.exchange, self.scope)
        if block.body_text and isinstance(response := self.exchange.response, ReplayedResponse):
            return response.on_each_text(lambda: [*evaluate()], lambda results: [found.ok for found in results])
        return evaluate()

    def evaluate(self, step: Step, block: Assertions) -> Iterator[Result]:
        replay, results, error = self.replay, list[Result](), None
        before = replay.masks_read
        if block.snapshot and self.line:
            _require_whole(self.line, block.snapshot)
        try:
            results.extend(self._results(step, block))
        except StepError as raised:
            error = raised
        if error and replay.masks_read > before:
            results, error = list(self._check_one_by_one(step, block)), None
        saw_mask = self._answer_has_mask or replay.masks_read > before or replay.unknown_numbers
        for result in results:
            if not ((saw_mask or has_mask(result.entry.expected)) and self._depends_on_mask(result)):
                yield result
                continue
            replay.mark_not_checked(result)
            if block is not step.checks:
                # `abortIf` fires when none of its checks fails, so dropping this one could abort the step.
                yield result._replace(entry=replace(result.entry, ok=False))
        if error:
            raise error

    def _check_one_by_one(self, step: Step, block: Assertions) -> Iterator[Result]:
        """Checks each assertion alone, so that one that cannot take `***`, such as `gt`, does not stop the rest."""
        parts: list[tuple[str, Any]] = [(name, [entry]) for name in _LISTS for entry in getattr(block, name)]
        parts += [(name, getattr(block, name)) for name in _SINGLE if getattr(block, name) is not None]
        for name, part in parts:
            before = self.replay.masks_read
            try:
                yield from list(self._results(step, replace(block, **_NOTHING | {name: part})))
            except StepError:
                if self.replay.masks_read == before:
                    raise
                where = (
                    f'line {part[0].node.line + 1}: an item of "{name}"' if name in _LISTS else name.replace("_", " ")
                )
                self.replay.not_checked[where] = None
                self.replay.kinds_not_checked.add(((_LISTS | _SINGLE)[name], None))

    def _depends_on_mask(self, result: Result) -> bool:
        owner, scope = result.owner, self.scope
        if result.entry.kind == "bodySchema":
            return self._schema_depends_on_mask(result)
        if isinstance(owner, ItemCheck):
            if owner.index is not None and "index" in self.replay.unknown_numbers:
                return True
            judge, items = ItemJudge(owner, scope), self.exchange.items
            indexes = [index for index in range(len(items)) if owner.index in (None, index)]
            verdicts = [masked_matching.item_verdict(judge, items[index]) for index in indexes]
            if owner.is_for_all:
                judged = zip(verdicts, map(judge.judge, items), strict=True)
                verdicts = [ok for ok, seen in judged if ok is None or (seen and judge.applies(seen[0]))]
            return (masked_matching.all_of if owner.is_for_all else masked_matching.any_of)(verdicts) is None
        if not isinstance(owner, Matchers):
            return result.key in self.replay.unknown_numbers
        found: Any
        path, xpath = (owner.path, owner.xpath) if isinstance(owner, BodyCheck) else (None, None)
        entry = MATCHERS.entry(owner.given(), scope, path, xpath)
        if isinstance(owner, HeaderCheck):
            if MASK in (name := scope.text(owner.name).lower()):
                return True
            assert self.line is not None and self.line.response is not None
            text = {key.lower(): value for key, value in self.line.response.headers.items()}.get(name, ABSENT)
            found = Texts(listed_values(name, [text]), text) if isinstance(text, str) else text
        elif entry.xpath:
            markup = self.document.markup
            if isinstance(markup, str) or masked_matching.xpath_depends_on_mask(entry.xpath, self.document.text):
                return MASK in self.document.text or MASK in entry.xpath
            found = entry.select(markup)
        elif entry.path:
            if (document := self.document.json) is ABSENT:
                return _may_be_broken_json(self.document.text)
            if masked_matching.path_depends_on_mask(entry.path, document, found := entry.select(document)):
                return True
        else:
            found = self.document.text
        wanted = next(expectation for expectation in entry.expectations if expectation.matcher.key == result.key)
        return (
            masked_matching.verdict(wanted, found, result.ok, is_text=not path, masks_are_text=self._masks_are_text)
            is None
        )

    def _schema_depends_on_mask(self, result: Result) -> bool:
        body, entry, block = self.document.json, result.entry, result.owner
        assert isinstance(block, Assertions)
        if body is ABSENT:
            return _may_be_broken_json(self.document.text)
        if not result.ok:
            is_of_whole = entry.actual is ABSENT and not _ABOUT_WHOLE_VALUES.isdisjoint(entry.expected)
            return (
                has_mask([entry.expected, entry.message]) or is_masked(entry.actual) or (is_of_whole and has_mask(body))
            )
        if has_mask(entry.expected) or not has_mask(body):
            return has_mask(entry.expected)
        may_be_numbers = not self._masks_are_text and any(is_masked(v) and may_be_number(v) for v in leaves(body))
        for stand_in in (*_UNLIKE_TEXTS, *([1234] if may_be_numbers else [])):
            other = JsonBody(_with_stand_in(body, stand_in))
            if not all(found.ok for found in on_schema(block, other, self.scope)):
                return True
        return False

    def capture(self, name: str, source: str | Capture, as_list: bool) -> Any:
        before = self.replay.masks_read
        try:
            value = self._captured(name, source, as_list)
        except StepError:
            if self.replay.masks_read == before and not self._capture_depends_on_mask(source, ABSENT):
                raise
            return self._masked_capture(name, as_list)
        if (self._answer_has_mask or self.replay.masks_read > before) and self._capture_depends_on_mask(source, value):
            return self._masked_capture(name, as_list)
        return value

    def _captured(self, name: str, source: str | Capture, as_list: bool) -> Any:
        take = partial(capture, source, self.exchange, self.scope, as_list=as_list)
        reads_text = isinstance(source, Capture) and source.regex and not (source.header or source.cookie)
        if not (reads_text and isinstance(response := self.exchange.response, ReplayedResponse)):
            return take()
        try:
            return response.on_each_text(take, compact)
        except StepError:
            recorded = self._recorded_capture(name)
            values = [] if recorded is ABSENT or has_mask(recorded) else response.on_any_layout(take)
            if not (has_mask(recorded) or any(masked_matching.may_match(value, recorded) for value in values)):
                raise
            return recorded

    def _capture_depends_on_mask(self, source: str | Capture, found: Any) -> bool:
        scope = self.scope
        if isinstance(source, str):
            if (document := self.document.json) is ABSENT:
                return _may_be_broken_json(self.document.text)
            return masked_matching.path_depends_on_mask(path := scope.text(source), document, find(path, document))
        if source.received:
            if found is ABSENT and any(_may_be_broken_json(item) for item in self.exchange.items):
                return True
            return masked_matching.path_depends_on_mask(
                scope.text(source.received), [*map(parsed_if_json, self.exchange.items)], found
            )
        if source.xpath:
            return masked_matching.xpath_depends_on_mask(scope.text(source.xpath), self.document.text)
        if found is not ABSENT:
            return bool(source.regex) and any("*" in text and MASK not in text for text in leaves(found))
        if source.cookie or source.header:
            return self._headers_may_hide(source)
        return bool(source.regex) and MASK in self.document.text

    def _headers_may_hide(self, source: Capture) -> bool:
        """Whether masking can explain why a capture from a header or a cookie found nothing."""
        response = self.exchange.response
        if source.header:
            return MASK in response.headers.get(self.scope.text(source.header).lower(), "")
        cookies = [*map(name_and_value, response.set_cookies), *self.exchange.cookies.items()]
        return bool(response.redirects) or any(
            MASK in name or (name == source.cookie and MASK in value) for name, value in cookies
        )

    def _masked_capture(self, name: str, as_list: bool) -> Any:
        """A capture must find something. Unless it did when recorded, that counts as not checked."""
        if (recorded := self._recorded_capture(name)) is ABSENT:
            self.replay.not_checked[f'the capture "{name}"'] = None
            self.replay.captures_not_checked.append(name)
        if not as_list:
            return MASK
        return [MASK] * (len(recorded) if isinstance(recorded, list) else 1)

    def _recorded_capture(self, name: str) -> Any:
        return ((self.line.captures if self.line else None) or {}).get(name, ABSENT)


def _require_whole(line: StepRecord, snapshot: bool | Snapshot) -> None:
    """Raises StepError if the snapshot includes a body that history shortened."""
    if line.response and (not isinstance(snapshot, Snapshot) or "body" in snapshot.include):
        cuts = [cut_of(line.response, "body"), cut_of(line.response, "text")]
        for cut in filter(None, [*cuts, *(cut_of(event, "data") for event in line.events or ())]):
            raise StepError(f"snapshot: {shortened('the body', cut.size)}")


def _may_be_broken_json(text: str) -> bool:
    """Masking a secret number leaves a bare `***`, so the text may have been valid JSON."""
    return MASK in text and text.lstrip().startswith(("{", "[", MASK)) and parsed_if_json(text) is text


def _with_stand_in(value: Any, stand_in: Any) -> Any:
    if isinstance(value, dict):
        return {key: _with_stand_in(member, stand_in) for key, member in value.items()}
    if isinstance(value, list):
        return [_with_stand_in(item, stand_in) for item in value]
    if not is_masked(value):
        return value
    return value.replace(MASK, stand_in) if isinstance(stand_in, str) else stand_in if may_be_number(value) else value
