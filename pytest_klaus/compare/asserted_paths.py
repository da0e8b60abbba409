"""The response paths that failed assertions read. They are parsed from the messages, since history has no field."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from pytest_klaus.base.values import as_text, leaves, parse_json
from pytest_klaus.model.records import MASK, RecordedAssertion, StepRecord

_ANY = object()
_ANY_DEPTH = object()
_Steps = tuple[Any, ...]

_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_STEP = re.compile(
    rf"""(?P<descent>\.(?=\.))|\.?\[(?P<selector>(?:{_QUOTED}|\[[^\]]*+\]|[^\]])*+)\]|\.(?P<name>[\w*@$-]++)"""
)
_ROOT = re.compile(r"(?:^|(?<= ))\$")
_IN_A_CONDITION = re.compile(r"\bresponse\.(body|text|events|messages|headers|status)\b")
_BODY: _Steps = ("response", "body")
# These assertions read a value but not the members inside it.
_SHALLOW_KINDS = ("exists", "type", "length", "bodySchema", "openapi")


class _Path(NamedTuple):
    steps: _Steps
    is_shallow: bool = False


class AssertedPaths:
    def __init__(self, records: Iterable[StepRecord]) -> None:
        self._paths: set[_Path] = set()
        # Captured values that a failed `that` used. History lacks a capture's path, so they are matched by value.
        self._values: set[str] = set()
        for record in records:
            for result in (result for result in record.assertions if not result.ok):
                is_shallow = result.kind.rpartition(".")[2] in _SHALLOW_KINDS
                self._paths.update(_Path(steps, is_shallow) for steps in _read_by(result, record))
                if result.kind == "that":
                    names = set(re.findall(r"\w+", as_text(result.expected))) if result.expected else set()
                    captured = [value for name, value in (record.captures or {}).items() if name in names]
                    self._values.update(map(as_text, leaves(captured)))

    def __bool__(self) -> bool:
        return bool(self._paths or self._values)

    def include(self, keys: Sequence[str | int], value: Any) -> bool:
        """Whether a failed assertion read this value. A whole list or body counts if anything inside it was read."""
        is_whole = isinstance(value, list) or tuple(keys) == _BODY
        if self._values and not is_whole and as_text(value) in self._values:
            return True
        return any(_leads_to(path, 0, keys, 0, is_whole=is_whole) for path in self._paths)


def _read_by(result: RecordedAssertion, record: StepRecord) -> Iterator[_Steps]:
    family, message = result.kind.partition(".")[0], result.message or ""
    item = (*_BODY, _ANY) if record.kind == "ws" else ("events", _ANY, "data")
    root = _ROOT.search(message.partition(": expected ")[0])
    if family == "status":
        yield "response", "status"
    elif family == "header":
        yield "response", "headers", message.removeprefix("header ").partition(": ")[0].lower()
    elif family == "bodyText":
        yield _BODY
    elif family == "body":
        # A path may be written without its $.
        yield from _paths(_BODY, message, 1) if message.startswith("$") else _paths(_BODY, f".{message}", 0)
    elif family in ("bodySchema", "openapi") and root:
        yield from _paths(_BODY, message, root.end())
    elif family in ("event", "message", "until", "expect"):
        yield from _paths(item, message, root.end()) if root else [item]
    elif family == "snapshot" and (part := re.match(r"snapshot: (body|headers|status)", message)):
        yield from _paths(("events",) if record.kind == "sse" else ("response", part[1]), message, part.end())
    elif family == "that" and isinstance(result.expected, str):
        for part in _IN_A_CONDITION.finditer(result.expected):
            start = {"events": ("events",), "text": _BODY, "messages": _BODY}.get(part[1], ("response", part[1]))
            yield from _paths(start, result.expected, part.end())


def _paths(steps: _Steps, text: str, at: int) -> Iterator[_Steps]:
    """Parses the JSONPath at `text[at:]`. Yields the paths that its filters read, and then the path itself."""
    while step := _STEP.match(text, at):
        at = step.end()
        key: Any = step["name"] or (step["selector"] or "").strip()
        if key.startswith("?"):
            yield from ((*steps, _ANY, name) for name in re.findall(r"@\.([\w-]+)", key))
        if step["descent"]:
            key = _ANY_DEPTH
        elif MASK in key or key == "*":
            key = _ANY
        elif re.fullmatch(_QUOTED, key):
            key = as_text(parse_json(key) or key[1:-1]) if key[0] == '"' else key[1:-1]
        elif not (step["name"] or key.isdecimal()):
            key = _ANY
        steps += (key,)
    yield steps


def _leads_to(path: _Path, step: int, keys: Sequence[str | int], at: int, *, is_whole: bool) -> bool:
    if step == len(path.steps):
        return at == len(keys) or not path.is_shallow
    if at == len(keys):
        return is_whole
    wanted = path.steps[step]
    if wanted is _ANY_DEPTH:
        return any(_leads_to(path, step + 1, keys, later, is_whole=False) for later in range(at, len(keys)))
    is_same = wanted is _ANY or wanted.lower() == str(keys[at]).lower()
    return is_same and _leads_to(path, step + 1, keys, at + 1, is_whole=is_whole)
