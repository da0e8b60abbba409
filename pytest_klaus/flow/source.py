"""Reads YAML 1.2 into nodes that remember where they were written and how."""

import json
import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec
import yaml

from pytest_klaus.base import digits
from pytest_klaus.base.errors import DefinitionError, Place, Problem
from pytest_klaus.flow.discovery import MAX_FILE_BYTES
from pytest_klaus.flow.outline import PARSER

MAX_DEPTH = 100
MAX_NODES = 1_000_000
MAX_EXPANDED_CHARACTERS = 100 * 2**20

_CONSTANTS = {
    spelling: value
    for value, spellings in ((None, ",~,null,Null,NULL"), (True, "true,True,TRUE"), (False, "false,False,FALSE"))
    for spelling in spellings.split(",")
}
_NUMBER = re.compile(
    r"(?P<int>[-+]?[0-9]{1,4000})|(?P<based>0o[0-7]{1,3000}|0x[0-9a-fA-F]{1,3000})"
    r"|(?P<float>[-+]?(?:\.[0-9]+|[0-9]+(?:\.[0-9]*)?)(?:[eE][-+]?[0-9]+)?)"
    r"|(?P<special>[-+]?\.(?:inf|Inf|INF)|\.(?:nan|NaN|NAN))"
)
_STARTS_OTHER_THAN_TEXT = frozenset({*"+-.0123456789", *(spelling[:1] for spelling in _CONSTANTS)})
_TAGGED_TYPES = {"int": int, "float": int | float, "bool": bool, "null": type(None)}
_TOO_DEEP = f"the file is nested deeper than the limit of {MAX_DEPTH} levels"
_QUOTE_TEMPLATE = "put quotes around a value that starts with {{...}}"


class Source(msgspec.Struct, frozen=True, gc=False):
    path: Path
    text: str

    def place(self, line: int, column: int) -> Place:
        """The place at a line and column counted from 0."""
        lines = self.text.split("\n", line + 1)
        if line >= len(lines) or (line == len(lines) - 1 and not lines[line]):
            lines = self.text.rstrip().split("\n")
            line, column = len(lines) - 1, len(lines[-1])
        return Place(self.path, line + 1, column + 1, lines[line])


class Node(msgspec.Struct, gc=False):
    """`value` is a scalar, a list of nodes or a dict of nodes. `typed` is a scalar's text as written."""

    value: Any
    typed: str | None
    source: Source
    line: int
    column: int
    key_line: int = -1
    key_column: int = -1

    @property
    def place(self) -> Place:
        return self.source.place(self.line, self.column)

    @property
    def key_position(self) -> tuple[int, int]:
        """The line and column, from 0, of this value's key if it has one, or else its own."""
        return (self.line, self.column) if self.key_line < 0 else (self.key_line, self.key_column)

    @property
    def key_place(self) -> Place:
        return self.source.place(*self.key_position)

    def children(self) -> list["Node"]:
        if isinstance(self.value, dict):
            return list(self.value.values())
        return self.value if isinstance(self.value, list) else []

    def to_json(self, problems: list[Problem]) -> Any:
        if isinstance(self.value, dict):
            return {key: child.to_json(problems) for key, child in self.value.items()}
        if isinstance(self.value, list):
            return [child.to_json(problems) for child in self.value]
        if type(self.value) is float and not math.isfinite(self.value):
            problems.append(Problem(self.place, f"JSON has no number {self.typed}", "put quotes around it"))
        return self.value


def read_text(path: Path, limit: int = MAX_FILE_BYTES) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(limit + 1)
    except OSError as error:
        raise DefinitionError.at(Place(path), f"cannot read the file: {error.strerror}") from None
    if len(data) > limit:
        raise DefinitionError.at(Place(path), f"the file is larger than the limit of {limit // 2**20} MiB")
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        place = Place(path, data.count(b"\n", 0, error.start) + 1)
        raise DefinitionError.at(place, "the file is not valid UTF-8", "save it with the UTF-8 encoding") from None


def read_yaml(path: Path, problems: list[Problem], limit: int = MAX_FILE_BYTES) -> Node:
    return parse_yaml(read_text(path, limit), path, problems, limit)


def parse_yaml(text: str, path: Path, problems: list[Problem], limit: int = MAX_FILE_BYTES) -> Node:
    first, *more = parse_documents(text, path, problems, limit)
    if more:
        problems.append(Problem(more[0].place, "the file holds a second YAML document", "give it a file of its own"))
    return first


def parse_documents(text: str, path: Path, problems: list[Problem], limit: int = MAX_FILE_BYTES) -> list[Node]:
    """At least one. Raises on what stops the parsing, and adds lesser faults to `problems`.

    `path` only names the text in messages. The most nodes allowed is in proportion to `limit`, the most bytes.
    """
    source = Source(path, text.replace("\r\n", "\n").replace("\r", "\n"))
    try:
        return _Composer(source, problems, MAX_NODES * limit // MAX_FILE_BYTES).documents()
    except yaml.MarkedYAMLError as error:
        problem = _syntax_problem(source, error)
    except yaml.reader.ReaderError as error:
        before = source.text[: max(source.text.find(chr(error.character)), 0)]
        place = source.place(before.count("\n"), len(before) - before.rfind("\n") - 1)
        problem = Problem(place, f"YAML does not allow the character U+{error.character:04X}")
    is_said = any(said.remedy == _QUOTE_TEMPLATE and said.place.line == problem.place.line for said in problems)
    raise DefinitionError(problems if is_said else [*problems, problem])


def _syntax_problem(source: Source, error: yaml.MarkedYAMLError) -> Problem:
    mark, opened = error.problem_mark, error.context_mark
    assert mark is not None
    place = source.place(mark.line, mark.column)
    message = f"invalid YAML: {error.problem}"
    if opened is not None and opened.line + 1 != place.line:
        message += f" ({error.context} that starts on line {opened.line + 1})"
    remedy = ""
    if "nesting depth" in message:
        # libyaml reads ahead, so its own limit can come before ours.
        message = _TOO_DEEP
    elif "\t" in place.source[: len(place.source) - len(place.source.lstrip())]:
        remedy = "indent with spaces, not tabs"
    elif place.source.startswith("```"):
        remedy = "remove the lines with ```, which belong to Markdown"
    elif pasted := re.search(r"(?m)^ *(?:- )?(?:[\w-]+:|-)?\xa0", source.text):
        line = source.text.count("\n", 0, pasted.start()) + 1
        remedy = f"line {line} has a no-break space (U+00A0), as text from a web page may; type a plain space"
    elif re.search(r"[:,\[-]\s*\{\{", place.source):
        remedy = _QUOTE_TEMPLATE
    elif "mapping values are not allowed" in message and place.source.count(": ") > 1:
        remedy = 'put quotes around a value that holds ": "'
    elif re.search(r"[\[{].*\$[^\s\"',]*\[", place.source):
        remedy = "inside {...}, put quotes around a path that holds [...]"
    return Problem(place, message, remedy)


def _resolve(text: str) -> Any:
    """The value of an unquoted scalar under YAML 1.2's core schema."""
    if text[:1] not in _STARTS_OTHER_THAN_TEXT:
        return text
    if text in _CONSTANTS:
        return _CONSTANTS[text]
    number = _NUMBER.fullmatch(text)
    if number is None:
        return text
    if number.lastgroup in ("int", "based"):
        return int(text, 10 if number.lastgroup == "int" else 0)
    if number.lastgroup == "special":
        return float(text.replace(".", ""))
    try:
        return digits.from_text(text)
    except ValueError:
        # Refused where a value is needed, as .inf is; where text is expected, it stays as typed.
        return math.inf


class _Composer:
    """Builds nodes from the parser's events, so that depth and alias bombs are refused before they cost anything."""

    def __init__(self, source: Source, problems: list[Problem], max_nodes: int) -> None:
        self._max_nodes = max_nodes
        self._source = source
        self._problems = problems
        self._events: Iterator[Any] = iter(PARSER(source.text).get_event, None)
        self._anchors: dict[str, tuple[Node, int, int, int]] = {}
        self._earlier_anchors: set[str] = set()
        self._nodes = self._characters = self._deepest = 0

    def documents(self) -> list[Node]:
        documents = []
        for event in self._events:
            if isinstance(event, yaml.DocumentStartEvent):
                self._earlier_anchors.update(self._anchors)
                self._anchors.clear()
                documents.append(self._node(next(self._events), 0))
        return [node for node in documents if node.typed != ""] or [Node(None, "", self._source, 0, 0)]

    def _node(self, event: Any, depth: int) -> Node:
        mark, kind = event.start_mark, type(event)
        node = Node(None, None, self._source, mark.line, mark.column)
        if event.anchor is not None:
            return self._alias(event.anchor, node, depth) if kind is yaml.AliasEvent else self._anchored(event, depth)
        if kind is yaml.ScalarEvent:
            node.typed = text = event.value
            node.value = text if event.style else _resolve(text)
            self._grow(node, 1, len(text), depth)
        else:
            self._grow(node, 1, 0, depth + 1)
            parts = self._mapping(node, depth + 1) if kind is yaml.MappingStartEvent else self._list(depth + 1)
            node.value = node.typed or parts
        if event.tag is not None:
            self._apply_tag(node, event.tag)
        return node

    def _anchored(self, event: Any, depth: int) -> Node:
        """Notes the node's size and height, which each alias of it will add."""
        name, event.anchor = event.anchor, None
        nodes, characters, deepest = self._nodes, self._characters, self._deepest
        self._deepest = depth
        node = self._node(event, depth)
        self._anchors[name] = node, self._nodes - nodes, self._characters - characters, self._deepest - depth
        self._deepest = max(self._deepest, deepest)
        return node

    def _grow(self, node: Node, nodes: int, characters: int, depth: int) -> None:
        self._nodes += nodes
        self._characters += characters
        if depth > self._deepest:
            self._deepest = depth
        if depth > MAX_DEPTH:
            raise DefinitionError.at(node.place, _TOO_DEEP)
        if self._nodes > self._max_nodes or self._characters > MAX_EXPANDED_CHARACTERS:
            message = f"with its aliases expanded, the file passes the limit of {self._max_nodes:,} nodes or 100 MiB"
            raise DefinitionError.at(node.place, message)

    def _alias(self, name: str, here: Node, depth: int) -> Node:
        if name in self._earlier_anchors and name not in self._anchors:
            remedy = "share settings in the configuration, and steps in a file of their own"
            raise DefinitionError.at(here.place, f"the anchor &{name} ended with its document, at ---", remedy)
        if name not in self._anchors:
            message = f"the alias *{name} has no finished anchor &{name} before it"
            raise DefinitionError.at(here.place, message, "if this is text, put quotes around it")
        node, nodes, characters, height = self._anchors[name]
        self._grow(here, nodes, characters, depth + height)
        return msgspec.structs.replace(node)

    def _list(self, depth: int) -> list[Node]:
        items = []
        while type(event := next(self._events)) is not yaml.SequenceEndEvent:
            items.append(self._node(event, depth))
        return items

    def _mapping(self, owner: Node, depth: int) -> dict[str, Node]:
        members: dict[str, Node] = {}
        merged: dict[str, Node] = {}
        while type(event := next(self._events)) is not yaml.MappingEndEvent:
            is_plain = type(event) is yaml.ScalarEvent and event.anchor is None and event.tag is None
            if is_plain and (name := event.value) not in members and name != "<<":
                # Nearly every key is such a one, and it needs no node of its own.
                members[name] = value = self._node(next(self._events), depth)
                mark = event.start_mark
                value.key_line, value.key_column = mark.line, mark.column
                self._nodes += 1
                self._characters += len(name)
                continue
            key = self._node(event, depth)
            value = self._node(next(self._events), depth)
            value.key_line, value.key_column = key.line, key.column
            if key.typed is None:
                self._refuse_key(key, owner)
            elif key.typed == "<<" and not getattr(event, "style", None):
                merged = self._merged(value) | merged
            elif key.typed in members:
                first = members[key.typed].key_line + 1
                remedy = "put --- between two flows" if (key.typed, depth) == ("steps", 1) else ""
                self._problems.append(Problem(key.place, f'duplicate key "{key.typed}", first on line {first}', remedy))
            else:
                members[key.typed] = value
        return merged | members if merged else members

    def _refuse_key(self, key: Node, owner: Node) -> None:
        place = owner.place
        if template := re.match(r"\{\{.*?\}\}", place.source[owner.column :]):
            # Read on as if it had been quoted, so that the file's other problems are found too.
            owner.typed = template[0]
            self._problems.append(Problem(place, f"YAML reads {owner.typed} as a mapping", _QUOTE_TEMPLATE))
        else:
            self._problems.append(Problem(key.place, "a key must be text, not a list or a mapping"))

    def _merged(self, value: Node) -> dict[str, Node]:
        members: dict[str, Node] = {}
        for part in value.value if isinstance(value.value, list) else [value]:
            if isinstance(part.value, dict):
                members = part.value | members
            else:
                self._problems.append(Problem(value.key_place, "<< takes a mapping or a list of mappings"))
        return members

    def _apply_tag(self, node: Node, tag: str) -> None:
        name = tag.removeprefix("tag:yaml.org,2002:")
        if node.typed is None:
            fits = name == ("map" if isinstance(node.value, dict) else "seq")
        elif name in ("str", "!"):
            node.value, fits = node.typed, True
        else:
            node.value = _resolve(node.typed)
            fits = name in _TAGGED_TYPES and isinstance(node.value, _TAGGED_TYPES[name])
        if not fits:
            shown = tag if name == tag else f"!!{name}"
            remedy = "if this is text, put quotes around it"
            self._problems.append(Problem(node.place, f"the tag {shown} cannot be applied to this value", remedy))
