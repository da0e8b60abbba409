"""History written by hand, as the TypeScript tool would: none of the added fields unless a test gives them."""

import json
from datetime import UTC, datetime, timedelta

START = datetime(2026, 3, 1, 12, tzinfo=UTC)


def run_id(number):
    return f"{number:08x}-0000-4000-8000-000000000000"


def line(run, step="read", status="passed", *, flow="orders", at=None, body=None, headers=None, **fields):
    """Run 1 starts a minute after START, and so on."""
    moment = at or START + timedelta(minutes=run)
    record = {"v": 1, "runId": run_id(run), "flow": flow, "step": step, "status": status, "durationMs": 12.345}
    record["startedAt"] = moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")
    if status != "skipped":
        record["request"] = {"method": "GET", "url": "http://api.test/orders", "headers": {}}
        record["response"] = {"status": 200, "headers": headers or {}, "body": {} if body is None else body}
    return record | {"assertions": []} | fields


def store(project, lines, folder=None, root=".klaus"):
    for record in lines:
        kind = folder or ("errors" if record.get("status") == "error" else "history")
        path = project.folder / root / kind / f"{record['startedAt'][:10]}.jsonl"
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("ab") as file:
            file.write(json.dumps(record).encode() + b"\n")
