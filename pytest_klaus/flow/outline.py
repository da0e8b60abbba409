"""The keys of a YAML file, each as a path from the top in which list levels do not count."""

from collections.abc import Iterator
from itertools import takewhile
from typing import Any

import yaml

from pytest_klaus.base import lazy

KeyPath = tuple[str, ...]

# PyYAML may have been built without libyaml.
PARSER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)

_MAX_DEPTH = 100
_MAX_GUESSED_DEPTH = 8
_NULLS = ("", "~", "null", "Null", "NULL")

_LINE = lazy.pattern(r"""([ \t]*(?:-[ \t]*)*)(?:&\S+[ \t]*)?(?:["']?([\w<$.-]+)["']?[ \t]*(?::|$))?[ \t]*(.*)""")
_IN_BRACKETS = lazy.pattern(
    r"""["']?([\w-]+)["']?[ \t]*:|"(?:[^"\\]|\\.)*"?|(?<!\w)'[^']*'?|(?<!\S)\#.*|[\w-]+|([\[\]{}])"""
)


class NotYaml(Exception):
    """The parser can go no further."""


def parsed(text: str, followed: frozenset[str]) -> Iterator[KeyPath]:
    """Parses only as far as it is read. A top-level key with an empty value holds the key "".

    An alias brings only the `followed` keys of its anchor, two levels deep, so aliases of aliases cannot multiply.
    """
    events = yaml.parse(text, PARSER)
    anchors: dict[str, set[KeyPath]] = {}

    def node(event: Any, path: KeyPath, depth: int) -> Iterator[KeyPath]:
        if depth > _MAX_DEPTH:
            raise NotYaml
        if isinstance(event, yaml.AliasEvent):
            yield from (path + inner for inner in anchors.get(str(event.anchor), ()))
        elif event.anchor:
            name, event.anchor, kept = event.anchor, None, set()
            for found in node(event, path, depth):
                if len(inner := found[len(path) :]) <= 2 and followed.issuperset(inner):
                    kept.add(inner)
                yield found
            anchors[name] = kept
        elif isinstance(event, yaml.ScalarEvent):
            if depth == 1 and event.value in _NULLS:
                yield (*path, "")
        else:
            yield from collection(isinstance(event, yaml.MappingStartEvent), path, depth + 1)

    def collection(is_mapping: bool, path: KeyPath, depth: int) -> Iterator[KeyPath]:
        part = None
        for part in takewhile(lambda event: not isinstance(event, yaml.CollectionEndEvent), events):
            if not is_mapping:
                yield from node(part, path or ("-",), depth)
                continue
            inner = (*path, part.value if isinstance(part, yaml.ScalarEvent) else "?")
            if isinstance(part, yaml.CollectionStartEvent):
                # An unquoted {{template}} is a mapping whose key is a mapping.
                yield from node(part, inner, depth)
            if inner[-1] == "<<":
                inner = path
            else:
                yield inner
            yield from node(next(events), inner, depth)
        if part is None and depth == 2:
            yield (*path, "")

    try:
        for event in events:
            if isinstance(event, yaml.DocumentStartEvent):
                yield from filter(None, node(next(events), (), 0))
    except yaml.YAMLError:
        raise NotYaml from None


def as_indented(text: str) -> Iterator[KeyPath]:
    """The keys that the writer seems to have meant, going by indentation and brackets. It never fails."""
    parents: list[tuple[int, str]] = []
    brackets: list[str] = []
    for line in text.split("\n"):
        content = line.removeprefix("---").strip()
        if not content or content[0] == "#":
            continue
        if brackets and parents and len(line) - len(line.lstrip()) <= parents[-1][0]:
            brackets.clear()
        if not brackets:
            parts = _LINE.match(line.removeprefix("---"))
            assert parts is not None
            indent, key, content = parts.groups()
            while parents and key and parents[-1][0] >= len(indent):
                parents.pop()
            if key and len(parents) < _MAX_GUESSED_DEPTH:
                yield (*(name for _, name in parents), key)
                if not content or content[0] in "[{|>&#":
                    parents.append((len(indent), key))
            if not content.startswith(("[", "{")):
                continue
        for key, bracket in _IN_BRACKETS.findall(content):
            if bracket in ("[", "{"):
                brackets.append("")
            elif bracket:
                del brackets[-1:]
            elif key and 0 < len(brackets) < _MAX_GUESSED_DEPTH:
                brackets[-1] = key
                yield (*(name for _, name in parents), *filter(None, brackets))
