"""What to do about a snapshot that differs. Nothing here is ever applied by itself."""

import json
import re
from typing import TYPE_CHECKING

from pytest_klaus.records import StepRecord
from pytest_klaus.render.text import printable

if TYPE_CHECKING:
    from pytest_klaus.history.baselines import LastPass

_ROOTS = re.compile(r"^(?:response\.body|events|body)(?=[.\[]|$)")


def snapshot_advice(record: StepRecord, last_pass: "LastPass | None") -> list[str]:
    failures = [result for result in record.assertions if result.kind == "snapshot" and not result.ok]
    differing = {_any_item((result.message or "").removeprefix("snapshot: ").partition(": ")[0]) for result in failures}
    if not any(path.startswith(("$", "status", "headers")) for path in differing):
        return []
    lines = ["", "  if the change is right, accept it with --klaus-update-snapshots (klaus run -u)"]
    noisy = (_any_item(found.path) for found in (getattr(last_pass, "noise", ()) if last_pass else ()))
    if paths := [path for path in dict.fromkeys(noisy) if path in differing and path.startswith("$") and path != "$"]:
        lines.append("  history has seen these change from run to run; to leave them out, add to the snapshot:")
        lines.append(f"    ignore: {printable(json.dumps(paths, ensure_ascii=False))}")
    return lines


def _any_item(path: str) -> str:
    return re.sub(r"\[\d+\]", "[*]", _ROOTS.sub("$", path))
