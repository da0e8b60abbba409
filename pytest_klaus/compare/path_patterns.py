"""Whether a place lies at a path: one that a failed assertion read, or that the user wants ignored."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from pytest_klaus.base import lazy
from pytest_klaus.base.paths import BODY, DESCENT, below, joined, key_of, steps_of
from pytest_klaus.base.values import as_text, leaves
from pytest_klaus.model.older_lines import path_of
from pytest_klaus.model.records import MASK, RecordedAssertion, StepRecord

_IN_A_CONDITION = lazy.pattern(r"\bresponse\.(body|text|events|messages|headers|status)\b")
_CONDITION_ROOTS = {"events": "events", "text": BODY, "messages": BODY}
# These assertions read a value but not the members inside it.
_SHALLOW_KINDS = ("exists", "type", "length", "bodySchema", "openapi")


class _Read(NamedTuple):
    steps: tuple[str, ...]
    is_shallow: bool


class AssertedPaths:
    def __init__(self, records: Iterable[StepRecord]) -> None:
        self._paths: set[_Read] = set()
        # Captured values that a failed `that` used. History lacks a capture's path, so they are matched by value.
        self._values: set[str] = set()
        for record in records:
            for result in (result for result in record.assertions if not result.ok):
                is_shallow = result.kind.rpartition(".")[2] in _SHALLOW_KINDS
                read = (steps for path in _paths_read(result, record) for steps in _with_those_of_filters(path))
                self._paths.update(_Read(steps, is_shallow) for steps in read)
                if result.kind == "that":
                    names = set(re.findall(r"\w+", as_text(result.expected))) if result.expected else set()
                    captured = [value for name, value in (record.captures or {}).items() if name in names]
                    self._values.update(map(as_text, leaves(captured)))

    def __bool__(self) -> bool:
        return bool(self._paths or self._values)

    def include(self, keys: Sequence[str | int], value: Any) -> bool:
        """Whether a failed assertion read this value. A whole list or body counts if anything inside it was read."""
        is_whole = isinstance(value, list) or tuple(keys) == ("response", "body")
        if self._values and not is_whole and as_text(value) in self._values:
            return True
        return any(_leads_to(path, 0, keys, 0, is_whole=is_whole) for path in self._paths)


def is_pattern(path: str) -> bool:
    """Whether it is a JSONPath of names, `*` and `..` alone, which is all that a shape can be held against."""
    steps = steps_of(whole := _into_the_body(path))
    is_plain = all(isinstance(key_of(step), str) or step in (DESCENT, ".*", "[*]", ".[*]") for step in steps)
    return is_plain and joined(steps) == whole and steps[-1] != DESCENT


def covers(path: str, keys: Sequence[str | int], *, only_itself: bool = False) -> bool:
    """Whether `keys` lead, in a body, to what the path selects or to something inside that."""
    steps = tuple(steps_of(_into_the_body(path)))
    return _leads_to(_Read(steps, is_shallow=only_itself), 0, ("response", "body", *keys), 0, is_whole=False)


def _into_the_body(path: str) -> str:
    return path if path.startswith(BODY) else below(BODY, path)


def _paths_read(result: RecordedAssertion, record: StepRecord) -> Iterator[str]:
    if result.kind == "that" and isinstance(condition := result.expected, str):
        for part in _IN_A_CONDITION.finditer(condition):
            yield _CONDITION_ROOTS.get(part[1], part[0]) + condition[part.end() :]
    elif path := path_of(result, record):
        yield path


def _with_those_of_filters(path: str) -> Iterator[tuple[str, ...]]:
    steps = steps_of(path)
    for index, step in enumerate(steps):
        if key_of(step) is None:
            yield from ((*steps[:index], "[*]", name) for name in re.findall(r"@(\.[\w-]+)", step))
    yield tuple(steps)


def _leads_to(path: _Read, step: int, keys: Sequence[str | int], at: int, *, is_whole: bool) -> bool:
    if step == len(path.steps):
        return at == len(keys) or not path.is_shallow
    if at == len(keys):
        return is_whole
    if (written := path.steps[step]) == DESCENT:
        return any(_leads_to(path, step + 1, keys, later, is_whole=False) for later in range(at, len(keys)))
    is_same = (key := key_of(written)) is None or MASK in written or str(key).lower() == str(keys[at]).lower()
    return is_same and _leads_to(path, step + 1, keys, at + 1, is_whole=is_whole)
