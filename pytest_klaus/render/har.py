"""HAR 1.2, for browsers' developer tools and other viewers."""

from collections.abc import Iterable
from http import HTTPStatus
from typing import Any
from urllib.parse import parse_qsl, urlencode

from pytest_klaus.records import Record, header_value
from pytest_klaus.render.exchange import content_type, missing_body
from pytest_klaus.render.text import with_row
from pytest_klaus.values import as_text, compact

_PHRASES = {status.value: status.phrase for status in HTTPStatus}
_NOT_RECORDED = {"httpVersion": "HTTP/1.1", "cookies": [], "headersSize": -1, "bodySize": -1}


def har(records: Iterable[Record], version: str) -> Record:
    entries = [_entry(record) for record in records if "request" in record]
    return {"log": {"version": "1.2", "creator": {"name": "pytest-klaus", "version": version}, "entries": entries}}


def _entry(record: Record) -> Record:
    took = record.get("durationMs", 0)
    entry = {
        "startedDateTime": record["startedAt"],
        "time": took,
        "request": _request(record["request"]),
        "response": _response(record),
        "cache": {},
        "timings": {"send": 0, "wait": took, "receive": 0},
        "comment": f"{with_row(record['flow'], record.get('iteration'))} / {record['step']}: {record['status']}",
    }
    if record["request"].get("method") == "WS":
        sides = (("send", record["request"]), ("receive", record.get("response", {})))
        entry["_webSocketMessages"] = [
            {"type": direction, "time": 0, "opcode": 1, "data": as_text(message)}
            for direction, side in sides
            if isinstance(side.get("body"), list)
            for message in side["body"]
        ]
    return entry | ({"_error": record["error"]} if "error" in record else {})


def _pairs(pairs: Iterable[tuple[str, Any]]) -> list[Record]:
    return [{"name": name, "value": as_text(value)} for name, value in pairs]


def _request(request: Record) -> Record:
    url, method = request.get("url", "").partition("#")[0], request.get("method", "")
    fields = _NOT_RECORDED | {
        "method": "GET" if method == "WS" else method,
        "url": url,
        "headers": _pairs(request.get("headers", {}).items()),
        "queryString": _pairs(parse_qsl(url.partition("?")[2], keep_blank_values=True)),
    }
    if "body" in request and method != "WS":
        return fields | {"postData": {"mimeType": content_type(request) or ""} | _posted(request)}
    return fields


def _posted(request: Record) -> Record:
    body, kind = request["body"], request.get("bodyKind")
    if kind is None or not isinstance(body, dict):
        return {"text": as_text(body)}
    if kind == "form":
        return {"text": urlencode(body, True, "*", errors="replace")}
    if kind == "file":
        return {"text": "", "comment": f"the file {as_text(body.get('file'))} is not in history"}
    return {
        "params": [
            {"name": name} | ({"fileName": part.get("file")} if isinstance(part, dict) else {"value": as_text(part)})
            for name, part in body.items()
        ]
    }


def _response(record: Record) -> Record:
    """Status 0 is how HAR says that no response came."""
    response = record.get("response", {})
    headers = response.get("headers", {})
    media_type = as_text(header_value(headers, "content-type") or "")
    if record.get("events"):
        text = "".join(map(_event_text, record["events"]))
    elif "body" in response and record["request"].get("method") != "WS":
        text = response["body"] if isinstance(response["body"], str) else compact(response["body"])
    else:
        text = response.get("text", "")
    content = {"size": len(text.encode("utf-8", "replace")), "mimeType": media_type, "text": text}
    return _NOT_RECORDED | {
        "status": response.get("status", 0),
        "statusText": _PHRASES.get(response.get("status"), ""),
        "headers": _pairs(headers.items()),
        "content": content | ({"comment": note} if (note := missing_body(response)) else {}),
        "redirectURL": as_text(header_value(headers, "location") or ""),
    }


def _event_text(event: Record) -> str:
    lines = [f"{key}: {event[key]}" for key in ("event", "id") if event.get(key) is not None]
    return "\n".join([*lines, *(f"data: {line}" for line in as_text(event.get("data", "")).split("\n")), "", ""])
