"""`__snapshots__/<flow file name>.snap.json`, beside the flow."""

import json
import os
import re
from pathlib import Path

from pytest_klaus.base.errors import DefinitionError, Place
from pytest_klaus.base.files import replacing
from pytest_klaus.base.values import ABSENT, MAX_JSON_DEPTH, indented, parse_json
from pytest_klaus.engine.attempt import Attempt, step_id_in
from pytest_klaus.flow.loader import Flow
from pytest_klaus.flow.source import read_text
from pytest_klaus.model.identity import StepId
from pytest_klaus.model.records import JsonObject

Entries = dict[str, JsonObject]

# In an entry: the paths at which the server sent stars. The file has them under this key of its own, by entry, so that
# the entries stay as the TypeScript tool writes them.
STARS = "(literal stars)"

_MAX_BYTES = 200 * 2**20
_CONFLICT_MARKS = ("<<<<<<<", "=======", ">>>>>>>")
_REMEDY = "mend the file, or delete it and run with --klaus-update-snapshots"


def snapshot_path(flow_file: Path) -> Path:
    return flow_file.parent / "__snapshots__" / f"{flow_file.name}.snap.json"


def flow_label(flow: Flow) -> str:
    return f"(flow {flow.name}) "


def key_prefix(flow: Flow) -> str:
    return flow_label(flow) if flow.number_in_file else ""


def stored_for(entries: Entries, flow: Flow, key: str) -> JsonObject | None:
    """A flow keeps its snapshots when others are added below it, or when it is left alone in its file."""
    found = entries.get(key_prefix(flow) + key)
    if found is None and flow.number_in_file in (1, None):
        return entries.get(key if flow.number_in_file else flow_label(flow) + key)
    return found


def snapshot_key(step: StepId, name: str | None) -> str:
    """The environment is not part of the key: all environments share an entry."""
    row = "" if step.flow.iteration is None else f" #{step.flow.iteration}"
    key = step.step + row + (f" :: {name}" if name else "") + ("" if step.loop is None else f" (pass {step.loop})")
    return key if step.flow.param is None else f"{key} [{step.flow.param}]"


def keys_past(entries: Entries, last: Attempt) -> list[str]:
    """The keys of the passes after `last` of its loop, and of the inner flow's steps in them."""
    flow, prefix = last.id.flow, key_prefix(last.context.case.flow)
    own = re.escape(prefix + step_id_in(flow, last.callers, last.step.name, 1).step)
    row = "" if flow.iteration is None else f" #{flow.iteration}"
    end = "" if flow.param is None else re.escape(f" [{flow.param}]")
    # The number of the innermost loop comes last, and those of the loops around it follow their steps' names.
    innermost = re.compile(rf"{own}(?: / .*?)?{row}(?: :: .*)? \(pass (\d+)\){end}")
    outer = re.compile(rf"{own} \(pass (\d+)\) / .*?{row}(?: :: .*)? \(pass \d+\){end}")
    matches = (outer.fullmatch(key) or innermost.fullmatch(key) for key in entries)
    return [found[0] for found in sorted(filter(None, matches), key=_number) if _number(found) > (last.loop or 0)]


def _number(found: re.Match[str]) -> int:
    return int(found[1])


def read_entries(path: Path) -> Entries:
    """Empty if there is no file. Raises DefinitionError."""
    if not os.path.lexists(path):
        return {}
    text = read_text(path, _MAX_BYTES)
    if (entries := parse_json(text, MAX_JSON_DEPTH + 5)) is ABSENT:
        raise DefinitionError.at(*_syntax_problem(path, text))
    if not (isinstance(entries, dict) and all(isinstance(entry, dict) for entry in entries.values())):
        raise DefinitionError.at(Place(path, 1), "the snapshot file must map each step to an object", _REMEDY)
    for key, paths in entries.pop(STARS, {}).items():
        if key in entries and isinstance(paths, list):
            entries[key][STARS] = paths
    return entries


def _syntax_problem(path: Path, text: str) -> tuple[Place, str, str]:
    for number, line in enumerate(text.split("\n"), 1):
        if line.startswith(_CONFLICT_MARKS):
            return Place(path, number), "the snapshot file has a merge conflict in it", _REMEDY
    if not text.strip():
        return Place(path), "the snapshot file is empty", _REMEDY
    constants: list[str] = []
    try:
        json.loads(text, parse_constant=constants.append)
    except json.JSONDecodeError as error:
        return Place(path, error.lineno, error.colno), f"the snapshot file is not JSON: {error.msg}", _REMEDY
    except (RecursionError, ValueError):
        pass
    if constants:
        return Place(path), f"the snapshot file is not JSON: it has {constants[0]}", _REMEDY
    return Place(path), "the snapshot file is nested too deep, or has a number that is out of range", _REMEDY


def write_entries(path: Path, entries: Entries) -> None:
    """Replaces the file atomically, or deletes it if there are no entries. Raises OSError."""
    if not entries:
        path.unlink(missing_ok=True)
        return
    if stars := {key: entry[STARS] for key, entry in entries.items() if STARS in entry}:
        entries = {key: {part: v for part, v in entry.items() if part != STARS} for key, entry in entries.items()}
        entries[STARS] = stars
    with replacing(path) as file:
        file.write(f"{indented(entries, sort_keys=True)}\n".encode())
