"""Collects the checks of a request's scripts into a step's `assert`."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from pytest_klaus.base.values import ABSENT, compact, is_number
from pytest_klaus.importers.draft import Unsupported
from pytest_klaus.importers.names import json_path
from pytest_klaus.importers.placeholders import placeholder
from pytest_klaus.importers.postman import checks, values
from pytest_klaus.importers.postman.values import Check, ResponsePart, Value
from pytest_klaus.language import template

_BODY = ResponsePart("body")
_ON_TEXT = {"exists", "equals", "contains", "regex", "oneOf", "length", "not"}


class AssertBlock:
    def __init__(self) -> None:
        self.written: dict[str, Any] = {}
        # What is asserted, and what the scripts would throw without. Each has the conditions that it stands under.
        self._asserted: list[tuple[list[Value], Check]] = []
        self._required: list[tuple[list[Value], Check]] = []
        # Inside a loop: the entries to write under `each`.
        self.on_items: list[dict[str, Any]] = []

    def add(self, found: Check, guards: list[Value]) -> None:
        if found.subject.converts:
            raise Unsupported("JavaScript converts the response's value here, whatever its type; a flow does not")
        self.require(found.subject, guards)
        self._write(checks.only_if(guards, found))
        self._asserted.append((guards, found))

    def require(self, value: Value, guards: list[Value]) -> None:
        """Notes where working out `value` throws. It is written last, unless something else says the same."""
        for required in value.requires:
            AssertBlock()._write(checks.only_if(guards, required))
            self._required.append((guards, required))

    @contextmanager
    def in_loop(self, items: Value) -> Iterator[None]:
        """What is asserted of an item in the block goes under `each`."""
        outer, self.on_items = self.on_items, []
        try:
            yield
            self._write_required(of_items=True)
        finally:
            entries, self.on_items = self.on_items, outer
        for entry in entries:
            self.add(checks.check(items, {"each": entry, "length": {"min": 0}}, None), [])
        self.require(checks.typed(items, "array"), [])

    def finish(self, captured: Iterable[ResponsePart]) -> dict[str, Any]:
        """A capture that finds nothing fails the step too."""
        self._asserted += [([], checks.defined(values.of_response(source))) for source in captured]
        self._write_required(of_items=False)
        return self.written

    def _write_required(self, *, of_items: bool) -> None:
        def is_due(found: Check) -> bool:
            return not of_items or any(source.part == "item" for source in found.subject.sources)

        due = [pair for pair in self._required if is_due(pair[1])]
        self._required = [pair for pair in self._required if not is_due(pair[1])]
        for guards, required in sorted(due, key=_strongest_first):
            if not any(own == guards[: len(own)] and checks.implies(found, required) for own, found in self._asserted):
                self._write(checks.only_if(guards, required))
                self._asserted.append((guards, required))
        self._asserted = [pair for pair in self._asserted if not is_due(pair[1])]

    def _write(self, found: Check) -> None:
        subject, matchers, condition, _, short = found
        if not (subject.source and matchers and self._add_matchers(subject.source, matchers)):
            if condition is None:
                raise Unsupported("a flow cannot check this")
            self._add_condition(replace(condition, code=short or condition.code))

    def _add_condition(self, condition: Value) -> None:
        if not all(source.is_in_conditions for source in condition.sources):
            raise Unsupported("a flow cannot check this")
        if not (condition.sources or condition.names):
            raise Unsupported("it checks neither the response nor a variable")
        try:
            template.check_condition(f"{{{{ {condition.code} }}}}")
        except ValueError:
            raise Unsupported("a flow cannot check this") from None
        _append(self.written.setdefault("that", []), placeholder(condition.code))

    def add_schema(self, schema: dict[str, Any]) -> None:
        if self.written.setdefault("bodySchema", schema) != schema:
            raise Unsupported("a step has one schema")
        self._asserted.append(([], checks.defined(values.of_response(_BODY))))

    def _add_matchers(self, source: ResponsePart, matchers: dict[str, Any]) -> bool:
        if source.part == "status":
            return self._once("status", matchers.get("status") or _statuses(matchers))
        if source.part == "time":
            limit = next((matchers[key] for key in ("lt", "lte") if key in matchers), None)
            if (
                limit is not None
                and is_number(old := self.written.get("duration", {}).get("maxMs"))
                and is_number(limit)
            ):
                self.written["duration"]["maxMs"] = limit = min(old, limit)
            return limit is not None and self._once("duration", {"maxMs": limit})
        if source.part == "item":
            _merge(self.on_items, {"path": json_path(source.keys)} if source.keys else {}, matchers)
        elif source.part == "body":
            _merge(self.written.setdefault("body", []), {"path": json_path(source.keys)}, matchers)
        elif source.part == "cookie" or not _is_for_text(matchers):
            return False
        elif source.part == "header":
            _merge(self.written.setdefault("headers", []), {"name": source.keys[0]}, matchers)
        elif self.written.get("bodyText", {}).keys() & matchers.keys():
            return False
        else:
            self.written.setdefault("bodyText", {}).update(matchers)
        return True

    def _once(self, key: str, value: Any) -> bool:
        return value is not None and self.written.setdefault(key, value) == value


def _strongest_first(pair: tuple[list[Value], Check]) -> tuple[int, int, bool]:
    """One that holds says that its parents are there too."""
    guards, required = pair
    return len(guards), -len((required.subject.source or _BODY).keys), "exists" in (required.matchers or ())


def _statuses(matchers: dict[str, Any]) -> Any:
    wanted = matchers.get("equals", matchers.get("oneOf", ABSENT))
    listed = wanted if isinstance(wanted, list) and "oneOf" in matchers else [wanted]
    return wanted if listed and all(type(code) is int and 100 <= code <= 999 for code in listed) else None


def _is_for_text(matchers: dict[str, Any]) -> bool:
    texts = [matchers.get("equals", ""), *matchers.get("oneOf", ())]
    is_text = matchers.keys() <= _ON_TEXT and all(isinstance(text, str) for text in texts)
    return is_text and ("not" not in matchers or _is_for_text(matchers["not"]))


def _merge(entries: list[dict[str, Any]], about: dict[str, Any], matchers: dict[str, Any]) -> None:
    for entry in entries:
        is_same_place = all(entry.get(key) == about.get(key) for key in ("path", "name"))
        agrees = all(compact(entry.get(key, value)) == compact(value) for key, value in matchers.items())
        if is_same_place and agrees and False not in (entry.get("exists"), matchers.get("exists")):
            entry |= matchers
            return
    _append(entries, about | matchers)


def _append(entries: list[Any], entry: Any) -> None:
    if entry not in entries:
        entries.append(entry)
