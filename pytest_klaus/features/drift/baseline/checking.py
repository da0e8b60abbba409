"""Checks each response against its entry by itself, so the result does not depend on which other tests run."""

import re
from collections.abc import Callable, Mapping
from functools import cache, cached_property

from pytest_klaus.compare.path_patterns import covers
from pytest_klaus.compare.routes import route_key
from pytest_klaus.features.drift.baseline.entries import AT, answers
from pytest_klaus.features.drift.baseline.file import Lines, shape_of
from pytest_klaus.features.drift.baseline.rules import Keys, Spot, as_a_body, changes
from pytest_klaus.features.drift.changes import ShapeChange
from pytest_klaus.features.drift.shapes import AnswerShape
from pytest_klaus.flow.config import BaselineSettings
from pytest_klaus.model.records import StepRecord

_STATUS = re.compile(r"(\S+ /.*?) (\d{3})(?: |$)")


def ignoring(settings: BaselineSettings) -> Callable[[Keys], bool]:
    return cache(lambda keys: any(covers(path, keys) for path in settings.ignore))


def status_of(name: str) -> int:
    return int(found[2]) if (found := _STATUS.match(name)) else 0


def route_of(name: str) -> str:
    """The start of its key, before the status."""
    return found[1] if (found := _STATUS.match(route_key(name))) else name


class Names:
    """Finds a response's entry. An operation that two services have is there for each, as `... at SERVICE`."""

    def __init__(self, entries: Mapping[str, Lines]) -> None:
        self._by_key = {route_key(name): name for name in entries}
        self._shared = {key.rpartition(AT)[0] for key in self._by_key if AT in key}

    @cached_property
    def statuses(self) -> dict[str, set[int]]:
        statuses: dict[str, set[int]] = {}
        for found in filter(None, map(_STATUS.match, self._by_key)):
            statuses.setdefault(found[1], set()).add(int(found[2]))
        return statuses

    def has_route(self, name: str) -> bool:
        return route_of(name) in self.statuses

    def either(self, name: str, own_name: str) -> str:
        """OpenAPI's name, unless the baseline has the route only under the one that it had without."""
        return own_name if name != own_name and not self.has_route(name) and self.has_route(own_name) else name

    def is_shared(self, name: str) -> bool:
        return route_key(name) in self._shared

    def of(self, name: str, service: str | None, *, is_shared: bool = False) -> tuple[str, bool]:
        """The entry's name, and whether the baseline has it."""
        name = f"{name}{AT}{service}" if service and (is_shared or self.is_shared(name)) else name
        known = self._by_key.get(route_key(name))
        return known or name, known is not None


class Baseline:
    def __init__(self, entries: Mapping[str, Lines], settings: BaselineSettings) -> None:
        self._names = Names(entries)
        self._entries = entries
        self._entry = cache(lambda name: shape_of(entries[name]))
        self._is_ignored = ignoring(settings)
        self._allows_added = settings.allow_added
        # By entry and the hash of the response's shape.
        self._found: dict[tuple[str, str], list[ShapeChange]] = {}

    def other_statuses(self, name: str) -> list[int]:
        """For an entry that it lacks: the statuses that it has of that operation, unless this one is among them."""
        known = self._names.statuses.get(route_of(name), set())
        return [] if status_of(name) in known else sorted(known)

    def check(self, record: StepRecord, shape: AnswerShape, shape_hash: str) -> dict[str, list[ShapeChange] | None]:
        """By the name of each of the response's entries: its changes, or None if the baseline lacks the entry."""
        by_entry: dict[str, list[ShapeChange] | None] = {}
        for answer in answers(record, shape):
            name, is_there = self._names.of(self._names.either(answer.name, answer.own_name), record.service)
            if is_there and (name, shape_hash) not in self._found:
                found = changes(as_a_body(answer.shape), self._entry(name), Spot(answer.root, self._is_ignored))
                kept = (change for change in found if not (self._allows_added and change.kind == "added"))
                self._found[name, shape_hash] = list(dict.fromkeys(kept))
            by_entry[name] = self._found.get((name, shape_hash))
        return by_entry
