"""Fields that older lines lack, worked out from the messages that their releases wrote."""

from pytest_klaus.base import lazy
from pytest_klaus.base.paths import BODY, ITEMS, below, joined, member_path, steps_of
from pytest_klaus.base.values import as_text
from pytest_klaus.model.records import RecordedAssertion, StepRecord

_CAUSES = {
    "condition": ("the condition is false",),
    "interruption": ("interrupted",),
    "flow": ("cannot capture", "cannot collect", "unknown variable", "{{", "the peer closed the WebSocket"),
}
_JSON_PATH = lazy.pattern(r"(?:^|(?<= ))\$")
_OF_A_SNAPSHOT = lazy.pattern(r"snapshot: (body|headers|status)")


def cause_of(line: StepRecord) -> str | None:
    if line.cause:
        return line.cause
    message = line.skip_reason or as_text(line.error or "")
    return next((cause for cause, starts in _CAUSES.items() if message.startswith(starts)), None)


def path_of(result: RecordedAssertion, line: StepRecord) -> str | None:
    """What a failed assertion read."""
    path = result.path or _text_from_path_on(result, line)
    return path and joined(steps_of(path))


def _text_from_path_on(result: RecordedAssertion, line: StepRecord) -> str | None:
    family, message = result.kind.partition(".")[0], result.message or ""
    start = _JSON_PATH.search(message.partition(": expected ")[0])
    if family == "header":
        return member_path("response.headers", message.removeprefix("header ").partition(": ")[0].lower())
    if family == "body" or (family in ("bodySchema", "openapi") and start):
        return below(BODY, message[start.start() :] if start and family != "body" else message)
    if family in ("event", "message", "until", "expect"):
        return below(ITEMS["message" if line.kind == "ws" else "event"], message[start.start() :] if start else "$")
    if family == "snapshot" and (part := _OF_A_SNAPSHOT.match(message)):
        return ("events" if line.kind == "sse" else f"response.{part[1]}") + message[part.end() :]
    return {"status": "response.status", "bodyText": BODY}.get(family)
