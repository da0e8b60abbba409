"""Reads a HAR file into one flow of its API calls."""

import base64
import re
from contextlib import suppress
from email import policy
from email.parser import BytesParser
from typing import Any
from urllib.parse import unquote_plus

import msgspec

from pytest_klaus.base.values import ABSENT, counted
from pytest_klaus.importers.draft import Draft, DraftFlow, DraftStep, ResponseContent, Unsupported
from pytest_klaus.importers.requests import (
    FORM,
    Pairs,
    form_fields,
    is_json_type,
    json_container,
    media_type,
    request,
    text_part,
)

_BROWSER_HEADER = re.compile(
    r":.*|sec-.*|proxy-.*|host|connection|keep-alive|user-agent|accept-encoding|accept-language|origin|referer|dnt|te"
    r"|priority|pragma|cache-control|upgrade|upgrade-insecure-requests|if-none-match|if-modified-since|cookie"
    r"|transfer-encoding|traceparent|tracestate|baggage|sentry-trace|x-client-data|purpose"
)
_CALLS = ("xhr", "fetch", "eventsource", "websocket", "empty")
_PAGES = ("document", "iframe")
_ASSET_TYPE = re.compile(r"(?:image|font|audio|video)/|text/css|.*(?:javascript|ecmascript|font|wasm|manifest)")
_ASSET_PATH = re.compile(r"\.(?:m?js|css|map|png|jpe?g|gif|svg|ico|webp|avif|woff2?|ttf|otf|eot|wasm|webmanifest)$")
_TELEMETRY = re.compile(
    r"\w+://[^/]*(?:google-analytics\.com|analytics\.google\.com|googletagmanager\.com|doubleclick\.net|clarity\.ms"
    r"|ingest\.(?:\w+\.)?sentry\.io|hotjar\.(?:com|io)|nr-data\.net|browser-intake-[\w-]*datadoghq\.\w+)/"
)
_TELEMETRY_COOKIE = re.compile(r"_(?:ga|gid|gat|gcl|fbp|hj|clck|clsk|uet)|__utm|ajs_")


class _Pair(msgspec.Struct, rename="camel"):
    name: str
    value: str | None = ""
    file_name: str | None = None
    content_type: str | None = None


class _Content(msgspec.Struct, rename="camel"):
    mime_type: str | None = ""
    text: str | None = ""
    encoding: str | None = None
    params: list[_Pair] | None = None


class _HarRequest(msgspec.Struct, rename="camel"):
    method: str
    url: str
    headers: list[_Pair] = []
    cookies: list[_Pair] = []
    post_data: _Content | None = None


class _HarResponse(msgspec.Struct):
    status: int = 0
    headers: list[_Pair] = []
    content: _Content = msgspec.field(default_factory=_Content)


class _Message(msgspec.Struct):
    type: str
    data: str = ""
    opcode: int = 1


class _HarEntry(msgspec.Struct):
    request: _HarRequest
    response: _HarResponse = msgspec.field(default_factory=_HarResponse)
    resource_type: str | None = msgspec.field(default=None, name="_resourceType")
    messages: list[_Message] = msgspec.field(default=[], name="_webSocketMessages")


def read_har(entries: list[Any], name: str) -> Draft:
    reader = _HarReader(name)
    numbered = list(enumerate(entries, 1))
    if all(isinstance(entry, dict) and isinstance(entry.get("startedDateTime"), str) for entry in entries):
        numbered.sort(key=lambda pair: pair[1]["startedDateTime"])
    for number, entry in numbered:
        step = DraftStep(f"entry {number}")
        try:
            reader.add(msgspec.convert(entry, _HarEntry, strict=False), step)
        except (Unsupported, msgspec.ValidationError, UnicodeError) as error:
            step.request, step.is_page = {}, False
            step.lose(f"the request is left out: {error}")
        if step.request or step.losses:
            reader.flow.steps.append(step)
    if all(step.is_page for step in reader.flow.request_steps):
        # A server-rendered site makes no API calls, so its pages are kept.
        for step in reader.flow.request_steps:
            step.is_page = False
    if assets := len(entries) - len(reader.flow.steps):
        reader.draft.remarks.append(f"Left out {counted(assets, 'request')} for assets, preflights and analytics.")
    return reader.draft


def _lines(pairs: list[_Pair]) -> Pairs:
    """Some browsers join a repeated header with line breaks."""
    return [(pair.name, line) for pair in pairs for line in (pair.value or "").split("\n")]


def _text(content: _Content) -> str:
    """Raises ValueError if it is binary."""
    text = content.text or ""
    return base64.b64decode(text).decode() if content.encoding == "base64" else text


def _site(url: str) -> list[str]:
    """The labels of the host that `api.shop.test` shares with `www.shop.test`. `co.uk` counts as one."""
    labels = re.sub(r"^\w+://(?:[^/]*@)?|(?::\d*)?(?:[/?#].*)?$", "", url).lower().split(".")
    has_long_suffix = labels[1:] and len(labels[-1]) == 2 and labels[-2] in ("co", "com", "org", "net", "ac", "gov")
    return labels if labels[-1].isdecimal() else labels[-3 if has_long_suffix else -2 :]


class _HarReader:
    def __init__(self, name: str) -> None:
        self.flow = DraftFlow(name, http={"cookies": True})
        self.draft = Draft([self.flow])
        # The URL of the first page that was opened.
        self._page: str | None = None
        # The step whose response set each cookie.
        self._cookie_setters: dict[tuple[str, str], DraftStep] = {}

    def add(self, entry: _HarEntry, step: DraftStep) -> None:
        sent, response = entry.request, entry.response
        headers = {name.lower(): value for name, value in _lines(sent.headers)}
        received = [(name.lower(), value) for name, value in _lines(response.headers)]
        content_type = dict(received).get("content-type") or response.content.mime_type or ""
        role = _role(entry, headers, media_type(content_type))
        if role == "asset":
            return
        is_stream = "text/event-stream" in headers.get("accept", "")
        step.is_websocket = sent.url.startswith("ws") or response.status == 101
        if response.status < 100 and not (is_stream or step.is_websocket):
            if role == "page":
                return
            raise Unsupported(f"{sent.method} {sent.url.partition('?')[0]} got no response")
        step.is_page = role == "page"
        if step.is_page and self._page is None:
            self._page = sent.url
        step.is_own_site = _site(sent.url) == _site(self._page or headers.get("origin") or headers.get("referer") or "")
        kept = [
            (name, value)
            for name, value in _lines(sent.headers)
            if not _BROWSER_HEADER.fullmatch(name.lower()) and not _is_default_accept(name, value)
        ]
        kept += [("Cookie", cookies)] if (cookies := self._cookies_outside_jar(sent)) else []
        text = ""
        with suppress(ValueError):
            text = _text(response.content)
        step.response = ResponseContent([("content-type", content_type), *received], text)
        if step.is_websocket:
            _websocket(entry, kept, headers, step)
            return
        if sent.post_data and sent.post_data.mime_type and "content-type" not in headers:
            kept.append(("Content-Type", sent.post_data.mime_type))
        step.request = request(sent.method, sent.url, kept, self._body(sent, headers, step))
        # The flow sends no If-None-Match or If-Modified-Since, so it gets 200 where the browser got 304.
        step.assertions["status"] = 200 if response.status == 304 or response.status < 100 else response.status
        if is_stream:
            step.options["sse"] = {"maxEvents": min(max(len(re.findall(r"\S\r?\n\r?\n", text)), 1), 100)}
        for line in (value for name, value in received if name == "set-cookie"):
            name, _, value = line.partition(";")[0].partition("=")
            self._cookie_setters.setdefault((name.strip(), value.strip()), step)

    def _cookies_outside_jar(self, sent: _HarRequest) -> str:
        """The Cookie header for the cookies that no earlier response set. Keeps the pages that set the others."""
        written = "; ".join(value for name, value in _lines(sent.headers) if name.lower() == "cookie")
        pairs = [pair.strip().partition("=")[::2] for pair in written.split(";") if pair.strip()] or _lines(
            sent.cookies
        )
        for pair in self._cookie_setters.keys() & pairs:
            self._cookie_setters[pair].is_page = False
        return "; ".join(
            "=".join(pair)
            for pair in pairs
            if pair not in self._cookie_setters and not _TELEMETRY_COOKIE.match(pair[0])
        )

    def _body(self, sent: _HarRequest, headers: dict[str, str], step: DraftStep) -> dict[str, Any]:
        posted = sent.post_data or _Content()
        content_type = headers.get("content-type") or posted.mime_type or ""
        try:
            text = _text(posted)
        except ValueError:
            text = "\0"
        if media_type(content_type) == "multipart/form-data":
            if parts := (_parts(text, content_type) if text else posted.params):
                return {"multipart": form_fields([(part.name, self._part(part, step)) for part in parts], step)}
        elif _is_binary(text):
            return {"bodyFile": self.draft.upload("body.bin", step)}
        elif text:
            return {"body": text}
        elif posted.params and media_type(content_type) == FORM:
            fields = [(unquote_plus(pair.name), unquote_plus(pair.value or "")) for pair in posted.params]
            return {"form": form_fields(fields, step)}
        if headers.get("content-length", "0") != "0":
            step.lose("the browser did not record this request's body; add it")
        return {}

    def _part(self, part: _Pair, step: DraftStep) -> Any:
        content, typed = part.value or "", {"contentType": part.content_type} if part.content_type else {}
        if part.file_name is None:
            return text_part(content, typed)
        if (part.file_name and not content) or content == "(binary)" or _is_binary(content):
            return {"file": self.draft.upload(part.file_name, step), "filename": part.file_name} | typed
        return {"text": content, "filename": part.file_name} | typed


def _is_binary(text: str) -> bool:
    return bool(re.search("[\0\ufffd\ud800-\udfff]", text))


def _is_default_accept(name: str, value: str) -> bool:
    return name.lower() == "accept" and (value == "*/*" or value.startswith("text/html,application/xhtml+xml"))


def _role(entry: _HarEntry, headers: dict[str, str], received_type: str) -> str:
    """Returns `call`, `page` or `asset`."""
    sent = entry.request
    is_preflight = sent.method == "OPTIONS" and "access-control-request-method" in headers
    kind = (entry.resource_type or headers.get("sec-fetch-dest") or "other").lower()
    if is_preflight or kind == "ping" or not re.match(r"(?:http|ws)s?:", sent.url) or _TELEMETRY.match(sent.url):
        return "asset"
    if sent.method not in ("GET", "HEAD"):
        return "call"
    if kind not in (*_CALLS, *_PAGES, "other") or _ASSET_PATH.search(sent.url.partition("?")[0].lower()):
        return "call" if kind in _CALLS and is_json_type(received_type) and ".map" not in sent.url else "asset"
    if kind in _CALLS or is_json_type(received_type):
        return "call"
    return (
        "asset" if _ASSET_TYPE.match(received_type) else "page" if kind in _PAGES or "html" in received_type else "call"
    )


def _parts(text: str, content_type: str) -> list[_Pair]:
    data = f"Content-Type: {content_type}\r\n\r\n{text}".encode("utf-8", "replace")
    parts = []
    for part in BytesParser(policy=policy.HTTP).parsebytes(data).iter_parts():
        content, header = part.get_payload(decode=True), part["content-disposition"]
        if header and isinstance(content, bytes):
            name, typed = header.params.get("name", ""), part["content-type"] and str(part["content-type"])
            parts.append(_Pair(name, content.decode("utf-8", "replace"), header.params.get("filename"), typed))
    return parts


def _websocket(entry: _HarEntry, kept: Pairs, headers: dict[str, str], step: DraftStep) -> None:
    texts = [message.data for message in entry.messages if message.type == "send" and message.opcode == 1]
    if any(message.type == "send" and message.opcode == 2 for message in entry.messages):
        step.lose("the binary messages that were sent are left out")
    received = sum(message.type == "receive" for message in entry.messages)
    optional = {
        "headers": dict(kept),
        "subprotocols": re.findall(r"[^\s,]+", headers.get("sec-websocket-protocol", "")),
        "send": [text if (value := json_container(text)) is ABSENT else value for text in texts],
        "maxMessages": received,
        "maxDurationMs": 0 if received else 1000,
    }
    step.request = {"url": re.sub("^http", "ws", entry.request.url)} | {
        key: part for key, part in optional.items() if part
    }
    step.assertions = {"messageCount": {"min": 1}} if received else {}
