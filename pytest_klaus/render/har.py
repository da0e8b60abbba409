"""HAR 1.2, for browsers' developer tools and other viewers."""

from collections.abc import Iterable
from http import HTTPStatus
from typing import Any
from urllib.parse import parse_qsl

from pytest_klaus.base.urls import form_text, one_by_one
from pytest_klaus.base.values import ABSENT, as_text, compact, counted
from pytest_klaus.model.identity import flow_id, step_id
from pytest_klaus.model.records import (
    JsonObject,
    RecordedEvent,
    RecordedRequest,
    RecordedResponse,
    StepRecord,
    header_value,
)
from pytest_klaus.render.exchange import content_type, missing_body

_PHRASES = {status.value: status.phrase for status in HTTPStatus}
_NOT_RECORDED = {"httpVersion": "HTTP/1.1", "cookies": [], "headersSize": -1, "bodySize": -1}


def har(records: Iterable[StepRecord], version: str) -> JsonObject:
    entries = [_entry(record, record.request) for record in records if record.request and record.kind != "call"]
    return {"log": {"version": "1.2", "creator": {"name": "pytest-klaus", "version": version}, "entries": entries}}


def _entry(record: StepRecord, request: RecordedRequest) -> JsonObject:
    entry: JsonObject = {
        "startedDateTime": record.started_at,
        "time": record.duration_ms,
        "request": _request(request, is_websocket=record.kind == "ws"),
        "response": _response(record),
        "cache": {},
        "timings": {"send": 0, "wait": record.duration_ms, "receive": 0},
        "comment": f"{flow_id(record).title} / {step_id(record).title}: {record.status}",
    }
    if record.kind == "ws":
        entry["_webSocketMessages"] = [
            {"type": direction, "time": 0, "opcode": 1, "data": as_text(message)}
            for direction, side in (("send", request), ("receive", record.response))
            if side and isinstance(side.body, list)
            for message in side.body
        ]
    if record.redirects:
        entry["comment"] += f"; the response is the last one, after redirects to {', '.join(record.redirects)}"
    return entry | ({} if record.error is None else {"_error": record.error})


def _pairs(pairs: Iterable[tuple[str, Any]]) -> list[JsonObject]:
    return [{"name": name, "value": as_text(value)} for name, value in pairs]


def _request(request: RecordedRequest, *, is_websocket: bool) -> JsonObject:
    url = request.url.partition("#")[0]
    fields = _NOT_RECORDED | {
        "method": "GET" if is_websocket else request.method,
        "url": url,
        "headers": _pairs(one_by_one(request.headers)),
        "queryString": _pairs(parse_qsl(url.partition("?")[2], keep_blank_values=True)),
    }
    if request.body is not ABSENT and not is_websocket:
        return fields | {"postData": {"mimeType": content_type(request) or ""} | _posted(request)}
    if note := missing_body(request):
        return fields | {"comment": f"the body is left out: {note}"}
    return fields


def _posted(request: RecordedRequest) -> JsonObject:
    body, kind = request.body, request.body_kind
    if kind is None or not isinstance(body, dict):
        return {"text": as_text(body)}
    if kind == "form":
        return {"text": form_text(body, safe="*")}
    if kind == "file":
        return {"text": "", "comment": f"the file {as_text(body.get('file'))} is not in history"}
    return {"params": [{"name": name} | _part(part) for name, part in one_by_one(body)]}


def _part(part: Any) -> JsonObject:
    if not isinstance(part, dict):
        return {"value": as_text(part)}
    fields = {
        "value": compact(part["json"]) if "json" in part else part.get("text"),
        "fileName": part.get("file", part.get("filename")),
        "contentType": part.get("contentType"),
    }
    return {key: value for key, value in fields.items() if value is not None}


def _response(record: StepRecord) -> JsonObject:
    """Status 0 is how HAR says that no response came."""
    response = record.response or RecordedResponse()
    media_type = as_text(header_value(response.headers, "content-type") or "")
    if record.events:
        text = "".join(map(_event_text, record.events))
    elif response.body is not ABSENT and record.kind != "ws":
        text = as_text(response.body)
    else:
        text = response.text or ""
    content = {"size": len(text.encode("utf-8", "replace")), "mimeType": media_type, "text": text}
    if cut_events := sum(event.data_size is not None for event in record.events or ()):
        content["comment"] = f"of {counted(cut_events, 'event')}, history keeps only the start"
    return _NOT_RECORDED | {
        "status": response.status,
        "statusText": _PHRASES.get(response.status, ""),
        "headers": _pairs(response.headers.items()),
        "content": content | ({"comment": note} if (note := missing_body(response)) else {}),
        "redirectURL": as_text(header_value(response.headers, "location") or ""),
    }


def _event_text(event: RecordedEvent) -> str:
    lines = [f"{key}: {value}" for key, value in (("event", event.event), ("id", event.id)) if value is not None]
    data = as_text(event.data) if event.data_size is None else event.data_start or ""
    return "\n".join([*lines, *(f"data: {line}" for line in data.split("\n")), "", ""])
