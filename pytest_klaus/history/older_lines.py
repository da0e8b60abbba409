"""Fields that the lines of the first two releases lack, worked out from the messages that those releases wrote."""

from pytest_klaus.base.values import as_text
from pytest_klaus.model.records import StepRecord

_CAUSES = {
    "condition": ("the condition is false",),
    "interruption": ("interrupted",),
    "flow": ("cannot capture", "cannot collect", "unknown variable", "{{", "the peer closed the WebSocket"),
}


def cause_of(line: StepRecord) -> str | None:
    if line.cause:
        return line.cause
    message = line.skip_reason or as_text(line.error or "")
    return next((cause for cause, starts in _CAUSES.items() if message.startswith(starts)), None)
