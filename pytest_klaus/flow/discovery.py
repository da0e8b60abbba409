"""Tells flows from other YAML files by their look.

This runs in every pytest run and must also judge files with syntax errors, so it outlines the keys itself and
imports no YAML library.
"""

import json
import os
import re
from collections.abc import Iterator
from pathlib import Path

from pytest_klaus.spelling import is_slip_of

SUFFIXES = (".yaml", ".yml")
MAX_FILE_BYTES = 5 * 2**20

_STEP_KEYS = frozenset({"request", "ws", "use", "assert", "capture"})
_NEVER_ENTERED = frozenset({"node_modules", "venv", "build", "dist", "__pycache__"})
_FIRST_LINE = re.compile(r"^(?!\s*#|---|%)(?=[^\n]*\S)[^\n]*", re.MULTILINE)
_SHORT_TOP_KEY = re.compile(r"\n[ \t]?[\"']?(\w{4,6})\b")
_BLOCK_LINE = re.compile(r"""([ \t]*(?:-[ \t]*)*)(?:&\S+[ \t]*)?(?:["']?([\w<$.-]+)["']?[ \t]*(?::|$))?[ \t]*(.*)""")
_FLOW_TOKEN = re.compile(r"""["']?([\w-]+)["']?[ \t]*:|"(?:[^"\\]|\\.)*"?|'[^']*'?|(?<!\S)\#.*|[\w-]+|([\[\]{}])""")


def is_fragment(path: Path) -> bool:
    return path.name.startswith("_")


def is_flow_file(path: Path) -> bool:
    if path.suffix not in SUFFIXES:
        return False
    if path.stem.endswith(".flow"):
        return True
    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 2**16)
    except OSError:
        return False
    return looks_like_flow(data.decode(json.detect_encoding(data), "replace"))


def flow_files(folder: Path) -> Iterator[Path]:
    """The flows and fragments below `folder`, leaving out the folders that pytest leaves out by default."""
    for parent, folders, files in os.walk(folder):
        folders[:] = sorted(
            name
            for name in folders
            if not (name.startswith(".") or name in _NEVER_ENTERED or Path(parent, name, "pyvenv.cfg").exists())
        )
        yield from filter(is_flow_file, (Path(parent, name) for name in sorted(files)))


def looks_like_flow(text: str) -> bool:
    text = text.replace("\r", "\n")
    if not _could_have_steps(text):
        return False
    top_keys = set()
    holders = set()
    for path in _key_paths(text):
        if len(path) == 1:
            top_keys.add(path[0])
        elif len(path) == 2 and (path[1] in _STEP_KEYS or is_slip_of(path[1], "request")):
            if path[0] == "steps" and path[1] in _STEP_KEYS:
                return True
            holders.add(path[0])
    return "name" in top_keys and (
        any(is_slip_of(holder, "steps") for holder in holders) or {"steps", "request"} <= top_keys
    )


def _could_have_steps(text: str) -> bool:
    """Spares large documents of other kinds the outline."""
    first = _FIRST_LINE.search(text)
    if first is None or not first[0][0].isalpha():
        # A list at the top is rows of data or a playbook, whatever keys its items have.
        return first is not None and not first[0].lstrip().startswith(("- ", "["))
    keys = set(_SHORT_TOP_KEY.findall("\n" + text))
    return any(is_slip_of(key, "steps") for key in keys) or ("name" in keys and "steps:" in text)


def _key_paths(text: str) -> Iterator[tuple[str, ...]]:
    """Each mapping key, after up to two keys above it. List levels do not count."""
    parents: list[tuple[int, str]] = []
    brackets: list[str] = []
    for line in text.split("\n"):
        content = line.removeprefix("---").strip()
        if not content or content[0] == "#":
            continue
        if brackets and parents and len(line) - len(line.lstrip()) <= parents[-1][0]:
            brackets.clear()
        if not brackets:
            parts = _BLOCK_LINE.match(line.removeprefix("---"))
            assert parts is not None
            indent, key, content = parts.groups()
            while parents and key and parents[-1][0] >= len(indent):
                parents.pop()
            if key:
                yield (*(name for _, name in parents[:2]), key)
                if not content or content[0] in "[{|>&#":
                    parents.append((len(indent), key))
            if not content.startswith(("[", "{")):
                continue
        for key, bracket in _FLOW_TOKEN.findall(content):
            if bracket in ("[", "{"):
                brackets.append("")
            elif bracket:
                del brackets[-1:]
            elif key and brackets:
                brackets[-1] = key
                yield (*(name for _, name in parents[:2]), *filter(None, brackets[:6]))
