"""The requests that one curl command sends."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator
from copy import deepcopy
from itertools import product
from pathlib import PurePosixPath
from typing import Any
from urllib.parse import quote, quote_plus

from pytest_klaus.base.values import as_number
from pytest_klaus.importers.curl_options import IGNORED, options
from pytest_klaus.importers.draft import Draft, DraftFlow, DraftStep, Unsupported
from pytest_klaus.importers.placeholders import PLACEHOLDER, expressions, placeholder, rewritten
from pytest_klaus.importers.requests import FORM, JSON, Pairs, form_fields, request, text_part
from pytest_klaus.importers.shell import Command

_DATA = ("data", "data-ascii", "data-binary", "data-raw", "data-urlencode", "json")
_AS_HEADER = {"user-agent": "User-Agent", "referer": "Referer", "range": "Range"}
_SUPPORTED = {
    *_DATA, *_AS_HEADER, "url", "url-query", "request", "header", "cookie", "cookie-jar", "user", "digest",
    "oauth2-bearer", "form", "form-string", "upload-file", "get", "head", "location", "max-redirs", "max-time", "fail",
    "fail-with-body", "globoff", "path-as-is",
}  # fmt: skip
_REMEDIES = {
    **dict.fromkeys(("insecure", "cacert", "cert", "key"), "set http.tls in klaus.config.yaml"),
    **dict.fromkeys(("proxy", "proxy-user"), "set http.proxy in klaus.config.yaml"),
    "location-trusted": "redirects are followed, but no credential goes to another origin",
    "retry": 'a step has "retry"',
}
_GLOB = re.compile(r"(?<!\{)\{([^{}\[\]\"]+)\}(?!\})|\[(\d{1,9})-(\d{1,9})(?::([1-9]\d{0,8}))?\]|\[([a-z])-([a-z])\]")
_MAX_URLS = 100
_PART_VALUE = r'(?:"((?:\\.|[^"\\])*)"[^;]*|([^;]*))'
_PART_OPTION = re.compile(rf";\s*(\w+)={_PART_VALUE}|;[^;]*", re.DOTALL)
_BYTE = re.compile("[\udc80-\udcff]")


def steps_of(words: list[str], command: Command, flow: DraftFlow, draft: Draft) -> Iterator[DraftStep]:
    groups: list[list[tuple[str, str | None]]] = [[]]
    for name, value in options(words):
        if name == "next":
            groups.append([])
        else:
            groups[-1].append((name, value))
    for group in groups:
        step = DraftStep(f"line {command.line}")
        try:
            first, *others = _Transfer(group, command, step, flow, draft).requests()
        except Unsupported as error:
            step.lose(f"the command is left out: {error}")
            first, others = {}, []
        step.request = first
        yield step
        yield from (DraftStep(step.place, request=other, assertions=deepcopy(step.assertions)) for other in others)


class _Transfer:
    """The options of a command up to the next `--next`."""

    def __init__(
        self, given: list[tuple[str, str | None]], command: Command, step: DraftStep, flow: DraftFlow, draft: Draft
    ) -> None:
        self._command, self._step, self._flow, self._draft = command, step, flow, draft
        self._given: Pairs = []
        self._all: dict[str, list[str]] = defaultdict(list)
        for name, value in given:
            if value is None:
                raise Unsupported(f"--{name} lacks its value")
            if _BYTE.search(value) or "\0" in value:
                raise Unsupported(f"--{name} has bytes that are not UTF-8 text; save them as a file to send")
            if name not in _SUPPORTED and not {name, name.removeprefix("no-")} & IGNORED:
                spelt = f"-{name}" if len(name) == 1 else f"--{name}"
                step.lose(f"{spelt} is not carried over" + (f"; {_REMEDIES[name]}" if name in _REMEDIES else ""))
            self._given.append((name, value))
            self._all[name].append(value)
        self._last = dict(self._given)

    def requests(self) -> list[dict[str, Any]]:
        last = self._last
        urls = [url for written in self._all["url"] for url in self._expanded(written)]
        if not urls:
            raise Unsupported("it has no URL")
        body, query = self._body(), [self._query_part(value) for value in self._all["url-query"]]
        if "get" in last and isinstance(body.get("body"), str):
            body, query = {}, [body["body"]]
        method = "HEAD" if "head" in last else "PUT" if "upload-file" in last else "POST" if body else "GET"
        headers, auth = self._headers(body), self._auth()
        if any(name.lower() == "authorization" for name, _ in headers):
            auth = None
        if last.keys() & {"fail", "fail-with-body"}:
            self._step.assertions["status"] = ["2xx", "3xx"]
        settings = self._settings(has_body=bool(body))
        return [
            deepcopy(request(last.get("request", method), self._url(url, query), headers, body, auth)) | settings
            for url in urls
        ]

    def _settings(self, *, has_body: bool) -> dict[str, Any]:
        settings: dict[str, Any] = {}
        follows = self._last.keys() & {"location", "location-trusted"}
        is_plain = self._last.get("request", "GET") in ("GET", "HEAD") and not ("request" in self._last and has_body)
        if follows and not is_plain:
            self._step.lose("redirects are not followed, since curl would send the method of -X to every target")
        elif follows:
            settings["followRedirects"] = True
            if self._last.get("max-redirs", "").isdecimal():
                self._flow.http["maxRedirects"] = int(self._last["max-redirs"])
        if seconds := as_number(self._last.get("max-time")):
            settings["timeoutMs"] = math.ceil(min(seconds, 86_400) * 1000)
        return settings

    def _expanded(self, url: str) -> list[str]:
        """curl sends one request for each value of `{a,b}` and `[1-3]`."""
        if "globoff" in self._last:
            return [url]
        choices: list[list[str]] = []
        position = 0
        for glob in _GLOB.finditer(url):
            listed, low, high, stride, first, last = glob.groups()
            if listed:
                values = listed.split(",")
                if len(values) == 1:
                    self._step.lose(f"curl sends {glob[0]} without its braces, and so does the flow; put a value there")
            elif low:
                values = [
                    str(n).zfill(len(low)) for n in range(int(low), int(high) + 1, int(stride or 1))[: _MAX_URLS + 1]
                ]
            else:
                values = list(map(chr, range(ord(first), ord(last) + 1)))
            choices += [[url[position : glob.start()]], values]
            position = glob.end()
        if math.prod(map(len, choices)) > _MAX_URLS:
            raise Unsupported(f'its URL stands for more than {_MAX_URLS} requests; write a step with "forEach"')
        return [re.sub(r"\\([\[\]{}])", r"\1", "".join(pieces) + url[position:]) for pieces in product(*choices)]

    def _url(self, url: str, query: list[str]) -> str:
        url = url.partition("#")[0]
        if not re.match(r"\w+://", url) and not PLACEHOLDER.match(url):
            url = f"http://{url}"
        base, mark, own = url.partition("?")
        if "path-as-is" in self._last:
            base = re.sub(r"(?<=/)\.\.?(?=/|$)", lambda dots: "%2e" * len(dots[0]), base)
        if (file := self._last.get("upload-file", "-")) != "-" and re.fullmatch(r"\w+://[^/]*|.*/", base):
            base = f"{base.removesuffix('/')}/{quote(PurePosixPath(file).name)}"
        own = "&".join(filter(None, [own, *query]))
        return base + ("?" if own else mark) + own

    def _query_part(self, value: str) -> str:
        return value[1:] if value.startswith("+") else self._encoded(value)

    def _encoded(self, value: str) -> str:
        name, mark, content = (
            match.groups() if (match := re.match(r"(?s)([^=]*)(=)(.*)", value)) else value.partition("@")
        )
        if mark == "@":
            if content != "-" or self._command.input_text is None:
                raise Unsupported("it encodes the content of a file, which a flow cannot do")
            content = self._command.input_text
        elif not mark:
            name, content = "", value
        encoded = rewritten(
            content,
            quote_plus,
            lambda code: placeholder(f"({code}) | urlencode" if " " in code else f"{code} | urlencode"),
        )
        return f"{name}={encoded}" if name else encoded

    def _body(self) -> dict[str, Any]:
        if "upload-file" in self._last:
            return self._file(self._last["upload-file"])
        if parts := [self._part(name, value) for name, value in self._given if name in ("form", "form-string")]:
            return {"multipart": form_fields(parts, self._step)}
        data = [(name, value) for name, value in self._given if name in _DATA]
        text = ""
        for name, value in data:
            if name == "data-urlencode":
                value = self._encoded(value)
            elif name != "data-raw" and value.startswith("@"):
                drops_breaks = name in ("data", "data-ascii")
                if "bodyFile" in (body := self._file(value[1:])):
                    if len(data) > 1 or "get" in self._last:
                        raise Unsupported("it joins a file to other data, which a flow cannot do")
                    if drops_breaks:
                        self._step.lose("curl drops the file's line breaks; the flow sends the file as it is")
                    return body
                value = re.sub("[\r\n]", "", body["body"]) if drops_breaks else body["body"]
            text += ("&" if text and name != "json" else "") + value
        return {"body": text} if data else {}

    def _file(self, name: str) -> dict[str, str]:
        if name == "-" and self._command.input_text is not None:
            return {"body": self._command.input_text}
        if name == "-" and self._command.input_file is None:
            raise Unsupported("it sends its standard input, which is not known")
        return {"bodyFile": self._draft.upload(self._command.input_file or "" if name == "-" else name, self._step)}

    def _part(self, option: str, written: str) -> tuple[str, Any]:
        name, equals, value = written.partition("=")
        if not equals:
            raise Unsupported(f"--{option} needs name=value")
        if option == "form-string":
            return name, value
        if value.startswith("<"):
            raise Unsupported(f'the field "{name}" takes its text from a file, which a flow cannot do')
        first = re.match(rf"(?s)(@?)\s*{_PART_VALUE}", value)
        assert first is not None
        content = _part_text(first[2], first[3])
        settings: dict[str, str] = {}
        for setting in _PART_OPTION.finditer(value, first.end()):
            if setting[1] in ("type", "filename"):
                settings[setting[1]] = _part_text(setting[2], setting[3])
            elif setting[1] in ("headers", "encoder"):
                self._step.lose(f'{setting[1]}= of the part "{name}" is not carried over')
            elif list(settings)[-1:] == ["type"]:
                settings["type"] += setting[0]
        part = {"contentType": settings["type"]} if "type" in settings else {}
        part |= {"filename": settings["filename"]} if "filename" in settings else {}
        if first[1]:
            return name, {"file": self._draft.upload(content, self._step)} | part
        return name, text_part(content, part)

    def _headers(self, body: dict[str, Any]) -> Pairs:
        headers: Pairs = []
        named = set()
        for line in self._all["header"]:
            name, colon, value = line.partition(":")
            if line.startswith("@") or not (colon or line.endswith(";")):
                self._step.lose("a header that is read from a file, or has no colon, is not carried over")
                continue
            named.add((name := name.removesuffix(";").strip()).lower())
            if value.strip() or not colon:
                headers.append((name, value))
        implied = {header: self._last[option] for option, header in _AS_HEADER.items() if self._last.get(option)}
        implied |= {"Range": f"bytes={implied['Range']}"} if "Range" in implied else {}
        implied |= {"Referer": implied["Referer"].removesuffix(";auto")} if "Referer" in implied else {}
        if "json" in self._last:
            implied |= {"Content-Type": JSON, "Accept": JSON}
        elif body and self._last.keys() & set(_DATA):
            implied["Content-Type"] = FORM
        implied["Cookie"] = self._cookies()
        headers += [(name, value) for name, value in implied.items() if value and name.lower() not in named]
        # curl sends UTF-8, and a flow sends each character of a header as one byte.
        return [(name, value.encode().decode("latin-1")) for name, value in headers]

    def _cookies(self) -> str:
        pairs = [value for value in self._all["cookie"] if "=" in value or expressions(value)]
        files = [value for value in self._all["cookie"] if value not in pairs]
        writes_jar = "cookie-jar" in self._last
        if any(files) and not writes_jar and "cookies" not in self._flow.http:
            self._step.lose("the cookie file is not read; the flow starts with an empty jar")
        if files or writes_jar:
            self._flow.http["cookies"] = True
        return ";".join(pairs)

    def _auth(self) -> dict[str, Any] | None:
        if "oauth2-bearer" in self._last:
            return {"bearer": {"token": self._last["oauth2-bearer"]}}
        if "user" not in self._last:
            return None
        username, colon, password = self._last["user"].partition(":")
        if not colon and (codes := expressions(username)) and username == placeholder(codes[0]):
            username, password = (placeholder(f"{codes[0]} | match('{part}')") for part in ("^([^:]*)", ":(.*)"))
        elif not colon:
            password = self._draft.credentials.ask_for("password", f"{self._step.place}, which curl would ask for")
        return {"digest" if "digest" in self._last else "basic": {"username": username, "password": password}}


def _part_text(in_quotes: str | None, bare: str | None) -> str:
    return (bare or "").strip() if in_quotes is None else re.sub(r'\\(["\\])', r"\1", in_quotes)
