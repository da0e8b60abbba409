"""What to do about a snapshot that differs. Nothing here is ever applied by itself."""

import json
import re
from typing import TYPE_CHECKING

from pytest_klaus.records import StepRecord
from pytest_klaus.render.text import printable
from pytest_klaus.text_formats import format_of

if TYPE_CHECKING:
    from pytest_klaus.history.baselines import LastPass

_ROOTS = re.compile(r"^(?:response\.body|events|body)(?=[.\[]|$)")
_CHANGED_TEXT = re.compile(r'snapshot: ((?:body|events)[.\[].*): "([^"]+)" -> "([^"]+)"')


def snapshot_advice(record: StepRecord, last_pass: "LastPass | None") -> list[str]:
    failures = [result for result in record.assertions if result.kind == "snapshot" and not result.ok]
    differing = {_any_item((result.message or "").removeprefix("snapshot: ").partition(": ")[0]) for result in failures}
    if not any(path.startswith(("$", "status", "headers")) for path in differing):
        return []
    lines = ["", "  if the change is right, accept it with --klaus-update-snapshots (klaus run -u)"]
    noisy = (_any_item(found.path) for found in (last_pass.noise if last_pass else ()))
    if paths := [path for path in dict.fromkeys(noisy) if path in differing and path.startswith("$") and path != "$"]:
        lines.append("  history has seen these change from run to run; to leave them out, add to the snapshot:")
    elif paths := [_any_item(found[1]) for result in failures if (found := _of_a_new_time_or_id(result.message or ""))]:
        lines.append("  if these times or ids change from run to run, leave them out by adding to the snapshot:")
    if paths:
        lines.append(f"    ignore: {printable(json.dumps(list(dict.fromkeys(paths)), ensure_ascii=False))}")
    return lines


def _of_a_new_time_or_id(message: str) -> re.Match[str] | None:
    found = _CHANGED_TEXT.fullmatch(message)
    return found if found and format_of(found[2]) == format_of(found[3]) in ("date-time", "UUID") else None


def _any_item(path: str) -> str:
    return re.sub(r"\[\d+\]", "[*]", _ROOTS.sub("$", path))
