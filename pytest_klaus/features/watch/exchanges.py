"""A client's call as an `Exchange`, with its request in the form that a flow's has in history."""

import hashlib
from contextlib import suppress
from typing import Any
from urllib.parse import parse_qsl

from pytest_klaus.base.urls import by_name
from pytest_klaus.base.values import ABSENT
from pytest_klaus.features.watch.calls import Call
from pytest_klaus.model.exchange import Exchange, Response
from pytest_klaus.model.records import RecordedEvent, RecordedRequest
from pytest_klaus.transport import decoding
from pytest_klaus.transport.base import DEFAULT_MAX_BYTES
from pytest_klaus.transport.headers import readable, set_head

# A flow's line has only the headers that it set, so what every client adds by itself is left out too.
_ADDED_BY_CLIENTS = ("host", "content-length", "connection", "accept-encoding", "transfer-encoding")
_DEFAULT_AGENTS = ("testclient", "python-", "Werkzeug/")


def exchange_of(call: Call) -> Exchange:
    response = Response(content=call.content, method=call.method, url=call.url)
    set_head(response, call.status, call.response_headers)
    if call.is_compressed and call.content and (encoding := response.headers.get("content-encoding")):
        _decompress(response, decoding.encodings(encoding))
    exchange = Exchange("http", _request(call), response, round(call.seconds * 1000, 2))
    if response.content and response.media_type == "text/event-stream" and not response.undecoded:
        from pytest_klaus.transport.sse import parse_events

        exchange.events = [RecordedEvent(**event) for event in parse_events([response.content])]
        exchange.kind, response.content = "sse", None
    return exchange


def _decompress(response: Response, names: list[str]) -> None:
    response.undecoded = decoding.missing_library(names) or "the body cannot be decompressed"
    if not decoding.missing_library(names):
        content = bytearray()
        with suppress(decoding.Undecodable):
            for chunk in decoding.decoded(iter([response.content or b""]), names):
                content += chunk
                if len(content) > DEFAULT_MAX_BYTES:
                    return
            response.content, response.undecoded = bytes(content), None


def _request(call: Call) -> RecordedRequest:
    headers = by_name(
        (name, readable(value)) for name, value in call.headers if not _is_default(name.lower(), value, call)
    )
    request = RecordedRequest(call.method, call.url, headers=headers)
    if call.body is None:
        request.body_kind = "stream"
    elif call.body:
        lower = {name.lower(): value for name, value in call.headers}
        message = Response(headers=lower, content=call.body)
        if message.media_type == "multipart/form-data" and _take_parts(request, call.body, lower["content-type"]):
            # Its boundary is new each time.
            request.headers = {name: value for name, value in headers.items() if name.lower() != "content-type"}
        elif message.is_binary or "content-encoding" in lower:
            request.binary = message.fingerprint()
        elif message.media_type == "application/x-www-form-urlencoded" and "=" in message.text:
            request.body, request.body_kind = by_name(parse_qsl(message.text, keep_blank_values=True)), "form"
        else:
            request.body = message.text if message.json is ABSENT or isinstance(message.json, str) else message.json
    return request


def _is_default(name: str, value: str, call: Call) -> bool:
    is_default_agent = name == "user-agent" and value.startswith(_DEFAULT_AGENTS)
    is_default_type = (name, value, call.body) == ("content-type", "application/octet-stream", b"")
    return name in _ADDED_BY_CLIENTS or is_default_agent or is_default_type or (name, value) == ("accept", "*/*")


def _take_parts(request: RecordedRequest, body: bytes, content_type: str) -> bool:
    """False if the body is not what its type says."""
    from email.parser import HeaderParser
    from email.utils import collapse_rfc2231_value

    # Only the heads go through the parser, which would take a second for each few megabytes of an upload.
    boundary = HeaderParser().parsestr(f"Content-Type: {content_type}").get_boundary("")
    if not (boundary and (parts := (b"\r\n" + body).split(b"\r\n--" + boundary.encode("utf-8", "replace"))[1:-1])):
        return False
    fields: list[tuple[str, Any]] = []
    uploads = []
    for head, _, data in (text.partition(b"\r\n\r\n") for text in parts):
        part = HeaderParser().parsestr(head.decode("utf-8", "replace").lstrip())
        name = collapse_rfc2231_value(part.get_param("name", "", "content-disposition"))
        if (filename := part.get_filename()) is None:
            fields.append((name, data.decode("utf-8", "replace")))
        else:
            fields.append((name, {"file": filename, "size": len(data)}))
            uploads.append(data)
    request.body, request.body_kind = by_name(fields), "multipart"
    request.upload_sha256 = hashlib.sha256(b"".join(uploads)).hexdigest() if uploads else None
    return True
