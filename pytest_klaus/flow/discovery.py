"""Tells flows from other YAML files.

This runs in every pytest run, so a file is parsed only if its words allow that it is a flow.
"""

import json
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from pytest_klaus.base import lazy
from pytest_klaus.base.spelling import is_slip_of

SUFFIXES = (".yaml", ".yml")
MAX_FILE_BYTES = 5 * 2**20
# The model's top-level keys, repeated because importing the model is slow.
FLOW_KEYS = frozenset(
    {"name", "description", "env", "tags", "needs", "data", "vars", "fixtures", "secrets", "http", "steps"}
)

# Not every key of a step: only those that other tools' steps do not have.
_STEP_KEYS = frozenset({"request", "ws", "use", "assert", "capture"})
# Other tools have these too, so they mark a flow only in a file whose top-level keys are ours.
_SHARED_STEP_KEYS = frozenset({"flow", "call"})
# Every key of a step that a rule below asks for. A file with `steps` and none of these is not worth parsing.
_TELLING_KEYS = _STEP_KEYS | _SHARED_STEP_KEYS | {"method"}
_NEVER_ENTERED = frozenset({"node_modules", "venv", "build", "dist", "__pycache__"})

_FIRST_LINE = lazy.pattern(r"^(?!%|---[ \t]*(?:#|$))[ \t]*[^\s#].*", re.MULTILINE)
_TOP_KEY = lazy.pattern(r"""\n[ \t]?(?:[?&!]\S*[ \t]+)*["']?(\w{4,6}\b|<<)""")
_KEY = lazy.pattern(r"""\b(\w[\w.$<-]{1,7})["']?\s*:""")
_KEY_WITHOUT_COLON = lazy.pattern(r"""^[ \t?-]*(?:&\S+ +)?["']?(\w[\w.$<-]{1,7})["']?[ \t]*(?:#|$)""", re.MULTILINE)
_EMPTY_STEPS = lazy.pattern(
    r"""steps["']?\s*:(?:\s|#.*\n|!!\w+)*(?:[\[{]\s*[\]}]|["']?(?i:null)|[~,}]|\n\w|(?:#.*)?\Z)"""
)


class Discovery(NamedTuple):
    is_flow: bool
    # Why a file that seems meant as a flow is not taken for one.
    near_miss: str = ""
    # Whether it is taken for one all the same if it is named as an argument, or lies among flows.
    is_likely: bool = False


_FLOW, _OTHER = Discovery(True), Discovery(False)


class Found(NamedTuple):
    """Flows and fragments, and the reason for each near miss."""

    flows: list[Path]
    near_misses: dict[Path, str]


def is_fragment(path: Path) -> bool:
    return path.name.startswith("_")


def is_named_as_flow(name: str) -> bool:
    # Emacs locks a file with a link to nowhere, whose name is the file's after ".#".
    return name.endswith((".flow.yaml", ".flow.yml")) and not name.startswith(".#")


def search(folder: Path) -> Found:
    paths = (Path(parent, name) for parent, name in files_below(folder) if name.endswith(SUFFIXES))
    files = {path: judge_file(path) for path in paths if is_named_as_flow(path.name) or os.path.isfile(path)}
    return Found(
        [path for path, found in files.items() if found.is_flow],
        {path: found.near_miss for path, found in files.items() if found.near_miss},
    )


def files_below(folder: Path) -> Iterator[tuple[str, str]]:
    """Each file's folder and name, leaving out the folders that pytest leaves out by default."""
    for parent, folders, files in os.walk(folder):
        folders[:] = sorted(
            name
            for name in folders
            if not (name.startswith(".") or name in _NEVER_ENTERED or os.path.exists(Path(parent, name, "pyvenv.cfg")))
        )
        yield from ((parent, name) for name in sorted(files))


def judge_file(path: Path, *, is_argument: bool = False) -> Discovery:
    """An argument that cannot be read is taken for a flow, so that loading it reports why."""
    found = _judge_alone(path, is_argument=is_argument)
    return _FLOW if found.is_likely and (is_argument or _holds_flows(path.parent)) else found


def _holds_flows(folder: Path) -> bool:
    paths = (path for path in folder.glob("*.y*ml") if path.suffix in SUFFIXES and os.path.isfile(path))
    return any(_judge_alone(path).is_flow for path in paths)


def _judge_alone(path: Path, *, is_argument: bool = False) -> Discovery:
    if is_named_as_flow(path.name):
        return _FLOW
    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 2**16)
    except OSError as error:
        return _FLOW if is_argument else _near_miss(f"it cannot be read ({error.strerror})")
    return judge(data.decode(json.detect_encoding(data), "replace"))


def judge(text: str) -> Discovery:
    text = text.replace("\r", "\n")
    if not _may_be_flow(text):
        return _OTHER
    from pytest_klaus.flow import outline

    # This spares most flows a parse. And a wrong indentation can leave valid YAML whose steps are part of a text.
    if _judge_keys(outline.as_indented(text), is_yaml=True).is_flow:
        return _FLOW
    try:
        return _judge_keys(outline.parsed(text, _TELLING_KEYS | {"name", "steps", "url"}), is_yaml=True)
    except outline.NotYaml:
        return _judge_keys(outline.as_indented(text), is_yaml=False)


def _may_be_flow(text: str) -> bool:
    first = _FIRST_LINE.search(text)
    # A list at the top is rows of data or a playbook, whatever keys its items have.
    if first is None or first[0].lstrip().startswith(("- ", "[")):
        return False
    # A quick way out for large documents: none of the keys that start a line is `name` or `steps`.
    if first[0][0].isalpha() and not any(
        key in ("name", "<<") or is_slip_of(key, "steps") for key in set(_TOP_KEY.findall("\n" + text))
    ):
        return False
    if "\nsteps:" in text and " request:" in text:
        return True
    keys = {*_KEY.findall(text), *_KEY_WITHOUT_COLON.findall(text)}
    is_telling = any(key in _TELLING_KEYS or is_slip_of(key, "request") or _is_like_shared(key) for key in keys)
    return any(is_slip_of(key, "steps") for key in keys) and (is_telling or _EMPTY_STEPS.search(text) is not None)


def _judge_keys(outline: Iterable[tuple[str, ...]], *, is_yaml: bool) -> Discovery:
    paths = set()
    for path in outline:
        if len(path) == 2 and path[0] == "steps" and path[1] in _STEP_KEYS:
            return _FLOW
        paths.add(path)
    top = {path[0] for path in paths}
    is_all_ours = all(any(is_slip_of(key, ours) for ours in FLOW_KEYS) for key in top)
    if "name" in top:
        if {"steps", "request"} <= top or any(map(_is_misspelt_step, paths)):
            return _FLOW
        if is_all_ours and any(("steps", key) in paths for key in _SHARED_STEP_KEYS):
            return _FLOW
        if "steps" not in top and _has_indented_steps(paths, is_yaml):
            if is_all_ours:
                return _FLOW
            if any(path[0] in FLOW_KEYS and path[1:2] == ("steps",) for path in paths):
                return _near_miss('"steps" is not at the top level; remove its indentation')
    found = _judge_steps(paths) if is_all_ours else _OTHER
    return found if found.near_miss else _judge_calling_steps(paths, top)


def _is_like_shared(key: str) -> bool:
    return any(is_slip_of(key, shared) for shared in _SHARED_STEP_KEYS)


def _judge_calling_steps(paths: set[tuple[str, ...]], top: set[str]) -> Discovery:
    """For a file that would be a flow of `flow` and `call` steps, but for a mistake."""
    keys = {path[1] for path in paths if len(path) == 2 and is_slip_of(path[0], "steps") and _is_like_shared(path[1])}
    if not keys:
        return _OTHER
    if unknown := sorted(top - FLOW_KEYS) or sorted(keys - _SHARED_STEP_KEYS):
        return _near_miss(f'it has the unknown key "{unknown[0]}"')._replace(is_likely=True)
    return _near_miss('it has no "name"')._replace(is_likely=True)


def _is_misspelt_step(path: tuple[str, ...]) -> bool:
    return len(path) == 2 and is_slip_of(path[0], "steps") and (path[1] in _STEP_KEYS or is_slip_of(path[1], "request"))


def _has_indented_steps(paths: set[tuple[str, ...]], is_yaml: bool) -> bool:
    holders = {path[-2] for path in paths if len(path) > 1 and path[-1] in _STEP_KEYS}
    # Where the syntax is broken, `steps` may be indented further than its items.
    return "steps" in holders or (not is_yaml and bool(holders) and any(path[-1] == "steps" for path in paths))


def _judge_steps(paths: set[tuple[str, ...]]) -> Discovery:
    """For a file whose top-level keys are all ours, but whose steps have no key that marks a flow."""
    if {("name",), ("steps", "")} <= paths:
        return _near_miss('"steps" is empty; add a step')
    if {("steps", "method"), ("steps", "url")} <= paths:
        return _near_miss('its steps have no "request"; put "method" and "url" under that key')
    if any(path[0] == "steps" and path[2:] in (("request", "url"), ("ws", "url")) for path in paths):
        return _near_miss('its steps are keyed by their names; start each with "- name:"')
    return _OTHER


def _near_miss(reason: str) -> Discovery:
    return Discovery(False, f"not taken for a flow: {reason}")
