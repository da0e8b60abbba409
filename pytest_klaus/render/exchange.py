"""A record's request and response as lines of text."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from pytest_klaus.base.values import ABSENT, as_text, compact, counted
from pytest_klaus.model.identity import step_id
from pytest_klaus.model.records import (
    RecordedAssertion,
    RecordedEvent,
    RecordedMessage,
    RecordedRequest,
    RecordedResponse,
    StepRecord,
    header_value,
)
from pytest_klaus.model.size_limits import Cut, cut_of
from pytest_klaus.render.text import clipped, duration, json_lines

_IMPLIED_TYPES = {"form": "application/x-www-form-urlencoded", "multipart": "multipart/form-data"}
_BEFORE_LAST_FRAME = 24
_FROM_LAST_FRAME = 12


class DisplayLimits(NamedTuple):
    """How many headers, body lines and stream items to show, and how wide a line may be."""

    headers: int
    body_lines: int
    items: int
    width: int


def content_type(request: RecordedRequest) -> str | None:
    """The Content-Type that the flow set, or else the one that its body implies."""
    if (written := header_value(request.headers, "content-type")) is not None:
        return as_text(written)
    if request.body_kind:
        return _IMPLIED_TYPES.get(request.body_kind)
    return None if request.body is ABSENT or isinstance(request.body, str) else "application/json"


def missing_body(message: RecordedMessage) -> str:
    """Describes a body that was binary or too large to store. Empty for any other."""
    if message.binary:
        return f"binary, {counted(message.binary.size, 'byte')}, sha256 {message.binary.sha256}"
    cut = _cut(message)
    return _cut_note(cut) if cut else ""


def _cut(message: RecordedMessage) -> Cut | None:
    return cut_of(message, "body") or (cut_of(message, "text") if isinstance(message, RecordedResponse) else None)


def _cut_note(cut: Cut) -> str:
    return f"{counted(cut.size, 'byte')}, of which history keeps the start"


def shown_body(message: RecordedMessage) -> Any:
    """The body, or else its stored start or the response's `text`. ABSENT if there is none of these."""
    if message.body is not ABSENT:
        return message.body
    if cut := _cut(message):
        return cut.start or ABSENT
    return (message.text if isinstance(message, RecordedResponse) else None) or ABSENT


def in_written_order(results: list[RecordedAssertion]) -> list[RecordedAssertion]:
    """Moves a stream's `expect` and `until` first: history stores them last, but they run before `assert`."""
    return sorted(results, key=lambda result: result.kind not in ("expect", "until"))


def conversation(record: StepRecord) -> list[tuple[str, int, Any]] | None:
    """A WebSocket's messages in order, as ("sent" or "received", index, message). None if the order is unknown."""
    sent, received = (side.body if side else None for side in (record.request, record.response))
    if not (isinstance(sent, list) and isinstance(received, list) and len(record.sent_after or ()) == len(sent) > 0):
        return None
    positions = [*(record.sent_after or ()), *range(len(received))]
    messages = [(way, *pair) for way, side in (("sent", sent), ("received", received)) for pair in enumerate(side)]
    return [message for _, message in sorted(zip(positions, messages, strict=True), key=lambda pair: pair[0])]


def request_lines(record: StepRecord, limits: DisplayLimits) -> list[str]:
    if (request := record.request) is None:
        return []
    lines = [clipped(f"{request.method} {request.url}", 4 * limits.width), *_header_lines(request.headers, limits)]
    lines += [clipped(f"({request.body_kind} body)", 40)] if request.body_kind else []
    return lines + _body_lines(request, limits, "sent" if record.kind == "ws" else None)


def response_lines(record: StepRecord, limits: DisplayLimits, header_names: Iterable[str] | None = None) -> list[str]:
    """Shows only the headers in `header_names`, or all if that is None."""
    if (response := record.response) is None:
        return []
    summary = [f"{response.status or ''} in {duration(record.duration_ms)}"]
    summary += [f"after {counted(record.attempts, 'attempt')}"] if record.attempts and record.attempts > 1 else []
    summary += [f"redirected to {record.redirects[-1]}"] if record.redirects else []
    summary += [] if record.close_code is None else [f"closed with {record.close_code}"]
    names = response.headers if header_names is None else header_names
    headers = {name: response.headers[name] for name in names if name in response.headers}
    lines = [clipped(", ".join(summary), 2 * limits.width), *_header_lines(headers, limits)]
    lines += _body_lines(response, limits, "message" if record.kind == "ws" else None)
    if record.events is not None and response.text is None and response.text_size is None:
        events = [(f"[{event.event}] " if event.event else "") + _data_text(event) for event in record.events]
        lines += _item_lines(events, "event", limits)
    return lines


def _data_text(event: RecordedEvent) -> str:
    return f"({_cut_note(cut)}) {cut.start}" if (cut := cut_of(event, "data")) else as_text(event.data)


def capture_lines(record: StepRecord, limits: DisplayLimits) -> list[str]:
    if record.captures_size is not None:
        return [f"({counted(record.captures_size, 'byte')}) {clipped(record.captures_start or '', limits.width)}"]
    return [clipped(f"{name} = {compact(value)}", limits.width) for name, value in (record.captures or {}).items()]


def _header_lines(headers: dict[str, Any], limits: DisplayLimits) -> list[str]:
    shown = list(headers.items())[: limits.headers]
    more = [f"... {counted(len(headers) - len(shown), 'more header')}"] if len(headers) > len(shown) else []
    return [*(clipped(f"{name}: {as_text(value)}", limits.width) for name, value in shown), *more]


def _body_lines(message: RecordedMessage, limits: DisplayLimits, item_noun: str | None) -> list[str]:
    body = shown_body(message)
    note = [clipped(f"({words})", 200)] if (words := missing_body(message)) else []
    if item_noun and isinstance(body, list):
        return _item_lines([as_text(item) for item in body], item_noun, limits)
    if body is ABSENT or body == "":
        return note
    if isinstance(body, str):
        # The "|" marks the text as the server's, so that it cannot be mistaken for our output.
        return [*note, f"| {clipped(body, limits.body_lines * limits.width // 2)}"]
    return json_lines(body, max_lines=limits.body_lines, width=limits.width)


def _item_lines(items: list[str], noun: str, limits: DisplayLimits) -> list[str]:
    """Shows the first and last items, since that is where a stream usually goes wrong."""
    numbered = list(enumerate(items))
    first, last = numbered[: (limits.items + 1) // 2], numbered[(limits.items + 1) // 2 :][-(limits.items // 2) :]
    head, tail = ([f"{noun} {index}: {clipped(item, limits.width)}" for index, item in part] for part in (first, last))
    gap = [f"... {len(items) - limits.items:,} more, which history has"] if len(items) > limits.items else []
    return head + gap + tail or [f"(no {noun}s)"]


def traceback_lines(traceback: str | None, *, in_full: bool = False) -> list[str]:
    """A long traceback is cut to the lines around its last frame, which include the exception."""
    lines = traceback.split("\n") if traceback else []
    if not in_full and len(lines) > _BEFORE_LAST_FRAME + _FROM_LAST_FRAME:
        last_frame = max((index for index, line in enumerate(lines) if line.startswith('  File "')), default=0)
        start, end = max(last_frame - _BEFORE_LAST_FRAME, 0), last_frame + _FROM_LAST_FRAME
        before = [f"... {counted(start, 'earlier line')}"] if start else []
        after = [f"... {counted(len(lines) - end, 'more line')}"] if len(lines) > end else []
        lines = [*before, *lines[start:end], *after]
    # Marked with "|" like a body, since an exception may quote a request.
    return [f"| {clipped(line, 20_000 if in_full else 400)}".rstrip() for line in lines]


def labelled(label: str, lines: list[str]) -> list[str]:
    return [f"  {label if index == 0 else '':<10}{line}" for index, line in enumerate(lines)]


_LIMITS = DisplayLimits(headers=50, body_lines=200, items=100, width=400)


def step_in_full(record: StepRecord) -> str:
    reason = f" ({clipped(record.skip_reason, 200)})" if record.skip_reason else ""
    lines = [f'step "{clipped(step_id(record).title, 200)}": {record.status}{reason}']
    lines += labelled("request", request_lines(record, _LIMITS))
    lines += labelled("response", response_lines(record, _LIMITS))
    return "\n".join(lines + labelled("captures", capture_lines(record, _LIMITS)))
