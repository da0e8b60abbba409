"""A record's request and response as lines of text."""

from typing import Any, NamedTuple

from pytest_klaus.records import Record, header_value
from pytest_klaus.render.text import clipped, duration, json_lines
from pytest_klaus.values import ABSENT, as_text, counted

_IMPLIED_TYPES = {"form": "application/x-www-form-urlencoded", "multipart": "multipart/form-data"}


class Room(NamedTuple):
    """How many headers, body lines and stream items to show, and how wide a line may be."""

    headers: int
    body_lines: int
    items: int
    width: int


def content_type(request: Record) -> str | None:
    """The one that the flow set, or else the one that its body implied."""
    if (written := header_value(request.get("headers", {}), "content-type")) is not None:
        return as_text(written)
    if "bodyKind" in request:
        return _IMPLIED_TYPES.get(request["bodyKind"])
    return None if isinstance(request.get("body", ""), str) else "application/json"


def missing_body(message: Record) -> str:
    """What stands in history in place of the body. Empty if nothing does."""
    if message.get("binary"):
        return f"binary, {counted(message['binary']['size'], 'byte')}, sha256 {message['binary']['sha256']}"
    return f"{counted(message['bodySize'], 'byte')}, of which history keeps the start" if "bodySize" in message else ""


def request_lines(record: Record, room: Room) -> list[str]:
    request = record["request"]
    lines = [clipped(f"{request.get('method', '')} {request.get('url', '')}", 4 * room.width)]
    lines += _header_lines(request.get("headers", {}), room)
    lines += [clipped(f"({request['bodyKind']} body)", 40)] if "bodyKind" in request else []
    return lines + _body_lines(request, room, "sent" if request.get("method") == "WS" else None)


def response_lines(record: Record, room: Room, headers: dict[str, Any]) -> list[str]:
    response = record["response"]
    summary = [f"{response.get('status', '')} in {duration(record.get('durationMs', 0))}"]
    summary += [f"after {counted(record['attempts'], 'attempt')}"] if record.get("attempts", 1) > 1 else []
    summary += [f"redirected to {record['redirects'][-1]}"] if record.get("redirects") else []
    summary += [f"closed with {record['closeCode']}"] if "closeCode" in record else []
    lines = [clipped(", ".join(summary), 2 * room.width), *_header_lines(headers, room)]
    lines += _body_lines(response, room, "message" if record.get("request", {}).get("method") == "WS" else None)
    if "events" in record and "text" not in response:
        events = [(f"[{e['event']}] " if e.get("event") else "") + as_text(e.get("data", "")) for e in record["events"]]
        lines += _item_lines(events, "event", room)
    return lines


def _header_lines(headers: dict[str, Any], room: Room) -> list[str]:
    lines = [clipped(f"{name}: {as_text(value)}", room.width) for name, value in list(headers.items())[: room.headers]]
    return lines + (
        [f"... {counted(len(headers) - room.headers, 'more header')}"] if len(headers) > room.headers else []
    )


def _body_lines(message: Record, room: Room, item_noun: str | None) -> list[str]:
    body = next((message[key] for key in ("body", "text", "bodyStart") if key in message), ABSENT)
    note = [clipped(f"({words})", 200)] if (words := missing_body(message)) else []
    if item_noun and isinstance(body, list):
        return _item_lines([as_text(item) for item in body], item_noun, room)
    if body is ABSENT or body == "":
        return note
    if isinstance(body, str):
        # The bar keeps a server's line from passing for one of ours, or for a command to the CI system.
        return [*note, f"| {clipped(body, room.body_lines * room.width // 2)}"]
    return json_lines(body, max_lines=room.body_lines, width=room.width)


def _item_lines(items: list[str], noun: str, room: Room) -> list[str]:
    """The first items and the last: a stream's trouble is usually at one of its ends."""
    numbered = list(enumerate(items))
    first, last = numbered[: (room.items + 1) // 2], numbered[(room.items + 1) // 2 :][-(room.items // 2) :]
    head, tail = ([f"{noun} {index}: {clipped(item, room.width)}" for index, item in part] for part in (first, last))
    gap = [f"... {len(items) - room.items:,} more, which history has"] if len(items) > room.items else []
    return head + gap + tail or [f"(no {noun}s)"]


def labelled(label: str, lines: list[str]) -> list[str]:
    return [f"  {label if index == 0 else '':<10}{line}" for index, line in enumerate(lines)]
