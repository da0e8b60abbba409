"""Advice for a snapshot that differs: how to accept the change, and an `ignore` line to paste."""

import json
from collections.abc import Iterable

from pytest_klaus.base.paths import key_of, steps_of
from pytest_klaus.compare.text_formats import format_of
from pytest_klaus.model.older_lines import path_of
from pytest_klaus.model.records import RecordedAssertion, StepRecord
from pytest_klaus.render.text import printable


def snapshot_advice(record: StepRecord, noisy_paths: Iterable[str]) -> list[str]:
    changes = [
        (_ignore_path(path), result)
        for result in record.assertions
        if result.kind == "snapshot" and not result.ok and (path := path_of(result, record))
    ]
    if not changes:
        return []
    lines = ["", "  if the change is right, accept it with --klaus-update-snapshots (klaus run -u)"]
    ignorable = {path for path, _ in changes if path.startswith("$") and path != "$"}
    if paths := [path for path in map(_ignore_path, noisy_paths) if path in ignorable]:
        lines.append("  history has seen these change from run to run; to leave them out, add to the snapshot:")
    elif paths := [path for path, result in changes if path in ignorable and _is_new_time_or_id(result)]:
        lines.append("  if these times or ids change from run to run, leave them out by adding to the snapshot:")
    if paths:
        lines.append(f"    ignore: {printable(json.dumps(list(dict.fromkeys(paths)), ensure_ascii=False))}")
    return lines


def _is_new_time_or_id(result: RecordedAssertion) -> bool:
    old, new = result.expected, result.actual
    return isinstance(old, str) and isinstance(new, str) and format_of(old) == format_of(new) in ("date-time", "UUID")


def _ignore_path(path: str) -> str:
    """`response.body.items[3].at` becomes `$.items[*].at`. A path outside the body stays as it is."""
    steps = steps_of(path)
    start = 1 if steps[:1] == [".events"] else 2 if steps[:2] == [".response", ".body"] else 0
    return "$" + "".join("[*]" if type(key_of(step)) is int else step for step in steps[start:]) if start else path
