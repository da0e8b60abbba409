"""Reads and writes klaus.baseline.yaml. Each entry is a line for each path, sorted, with no value."""

import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from pathlib import Path

from msgspec.structs import replace

from pytest_klaus.base.errors import DefinitionError, Place, Problem
from pytest_klaus.base.paths import key_of, member_path, steps_of
from pytest_klaus.base.spelling import nearest
from pytest_klaus.compare.routes import route_key
from pytest_klaus.compare.text_formats import FORMATS
from pytest_klaus.features.drift.shapes import Shape
from pytest_klaus.flow.source import Node, parse_yaml, read_text
from pytest_klaus.render.text import inert_json

# For each path, its types in words.
Lines = dict[str, str]

VERSION = 1
_MAX_BYTES = 50 * 2**20
_MAX_PROBLEMS = 20
# In the order in which they are written. A format stands for a string.
_TYPES = ("object", "array", "string", *FORMATS, "number", "boolean", "binary", "empty", "null")
_NAME = re.compile(r"CALL .+|[^\sa-z]+ /.* \d{3}(?: .*)?", re.DOTALL)
_PATH = re.compile(r"""\$(?:\.\*|\[\*\]|\.[^\s.\[\]():=!<>,|&'"~+/%*]++|\["(?:[^"\\]|\\.)*+"\]){0,100}+""")
_PLAIN_KEY = re.compile(r"[A-Z$][\w $./*{}\[\]@~-]*(?<! )")
_CONFLICT = re.compile(r"\n(?:<{7}|={7}|>{7})(?!\S)")


def read_baseline(path: Path) -> dict[str, Lines]:
    """Raises DefinitionError."""
    text, problems = read_text(path, _MAX_BYTES), list[Problem]()
    if conflict := _CONFLICT.search(f"\n{text}"):
        place = Place(path, text.count("\n", 0, conflict.start()) + 1)
        raise DefinitionError.at(place, "the baseline has a merge conflict", "keep one side, run, and klaus accept")
    root = parse_yaml(text, path, problems, _MAX_BYTES)
    members = root.value if isinstance(root.value, dict) else {}
    if (version := members.get("version")) is None or version.typed != str(VERSION):
        if version is None or not version.typed:
            raise DefinitionError.at(
                root.place, 'the baseline has no "version"', "delete it, and klaus accept writes it anew"
            )
        message = f"the baseline's version is {version.typed}, and this release reads {VERSION}"
        raise DefinitionError.at(version.place, message, "upgrade pytest-klaus")
    unknown = members.keys() - {"version", "operations"}
    problems += (
        Problem(members[key].key_place, f'unknown key "{key}"', "known: version, operations") for key in unknown
    )
    entries: dict[str, Lines] = {}
    keys = set()
    for name, node in _mapping(members.get("operations"), problems).items():
        if not _NAME.fullmatch(name):
            problems.append(Problem(node.key_place, f'"{name}" is no operation', "write it as GET /items/{id} 200"))
        elif route_key(name) in keys:
            problems.append(Problem(node.key_place, f'"{name}" is there twice, with other names for its variables'))
        keys.add(route_key(name))
        lines = entries[name] = {}
        for where, line in _mapping(node, problems).items():
            lines[where] = words = line.typed or ""
            if not _is_path(where):
                problems.append(Problem(line.key_place, f'"{where}" is no path', "write it as $.items[*].id"))
            elif _parsed(words) is None:
                remedy = nearest(words, _TYPES) or f'write "string | null" or "optional number", of {", ".join(_TYPES)}'
                problems.append(Problem(line.place, f'"{words}" is no type', remedy))
    if problems:
        raise DefinitionError(problems[:_MAX_PROBLEMS])
    return entries


def _mapping(node: Node | None, problems: list[Problem]) -> dict[str, Node]:
    if node is not None and isinstance(node.value, dict):
        return node.value
    if node is not None and node.value is not None:
        problems.append(Problem(node.place, "a mapping is expected here"))
    return {}


@lru_cache(maxsize=4096)
def _is_path(path: str) -> bool:
    return bool(_PATH.fullmatch(path))


@lru_cache(maxsize=1024)
def _parsed(words: str) -> Shape | None:
    names = {name.strip() for name in words.removeprefix("optional ").split("|")}
    if not names.issubset(_TYPES):
        return None
    formats = () if "string" in names else tuple(sorted(names.intersection(FORMATS)))
    types = names.difference(FORMATS) | ({"string"} if formats else set())
    return Shape(tuple(sorted(types)), formats, words.startswith("optional "))


def in_words(shape: Shape) -> str:
    names = {*shape.types, *shape.formats} - ({"string"} if shape.formats else set())
    return " | ".join(name for name in _TYPES if name in names)


def shape_of(lines: Mapping[str, str]) -> Shape:
    return _tree([(steps_of(path)[1:], words) for path, words in lines.items()])


def _tree(lines: list[tuple[list[str], str]]) -> Shape:
    """A path that has no line of its own has the type that those below it imply."""
    below: dict[str, list[tuple[list[str], str]]] = {}
    own = None
    for steps, words in lines:
        if steps:
            below.setdefault(steps[0], []).append((steps[1:], words))
        else:
            own = _parsed(words)
    items, by_id = (_tree(below.pop(step)) if step in below else None for step in ("[*]", ".*"))
    members = {str(key_of(step)): _tree(inner) for step, inner in below.items()}
    own = own or Shape((("array",) if items else ()) + (("object",) if members or by_id else ()))
    return replace(own, members=members or None, by_id=by_id, items=items)


def lines_of(shape: Shape, path: str = "$") -> Iterator[tuple[str, str]]:
    if shape.types and not (path == "$" and shape.types == ("object",) and (shape.members or shape.by_id)):
        yield path, f"{'optional ' if shape.optional else ''}{in_words(shape)}"
    for name, member in sorted((shape.members or {}).items()):
        yield from lines_of(member, member_path(path, name))
    for step, inner in ((".*", shape.by_id), ("[*]", shape.items)):
        yield from lines_of(inner, path + step) if inner else ()


def baseline_text(entries: Mapping[str, Lines]) -> str:
    lines = [f"version: {VERSION}", "operations:" if entries else "operations: {}"]
    for name in sorted(entries, key=_by_path):
        lines.append(f"  {_as_key(name, '  ')}{'' if entries[name] else ' {}'}")
        # YAML would read a plain null as no text at all.
        quoted = {path: '"null"' if words == "null" else words for path, words in entries[name].items()}
        lines += (f"    {_as_key(path, '    ')} {words}" for path, words in quoted.items())
    return "\n".join([*lines, ""])


def _by_path(name: str) -> list[str]:
    method, path, *rest = name.split(" ", 2)
    return [path, method, *rest]


def _as_key(text: str, margin: str) -> str:
    """YAML takes a key of over 1,024 characters only after a question mark."""
    key = text if _PLAIN_KEY.fullmatch(text) else inert_json(text).decode()
    return f"{key}:" if len(key.encode()) < 1000 else f"? {key}\n{margin}:"
