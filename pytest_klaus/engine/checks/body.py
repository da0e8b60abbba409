"""A response's body as checks and captures read it: by `parseAs`, or else by its content type."""

import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar, cast

from pytest_klaus.base.values import ABSENT, MAX_JSON_DEPTH, as_text, parse_json
from pytest_klaus.model.exchange import Exchange, Response

if TYPE_CHECKING:
    from pytest_klaus.language.matchers.markup import Markup

T = TypeVar("T")

NO_BODY = "the answer is a stream of events, which has no body to read"
_FORMATS: dict[str, str] = {"text/html": "html", "text/xml": "xml", "application/xml": "xml"}
_FORMATS |= {f"application/{x}{name}": "ndjson" for x in ("", "x-") for name in ("ndjson", "jsonl", "jsonlines")}
_META_CHARSET = re.compile(
    rb"""(?:<meta\s[^<>]*?charset|<\?xml\s[^<>]*?encoding)\s*=\s*["']?([\w.:-]+)""", re.IGNORECASE
)
_SEARCHED_FOR_CHARSET = 4096
_BYTE_ORDER_MARKS = {b"\xef\xbb\xbf": "utf-8", b"\xff\xfe": "utf-16", b"\xfe\xff": "utf-16"}


class ResponseBody:
    def __init__(self, response: Response) -> None:
        self._response = response
        self._parse_as = response.parse_as

    @property
    def text(self) -> str:
        return self._response.text

    @property
    def _format(self) -> str | None:
        """None for plain text, and for a JSON content type, which `Response` parses itself."""
        media_type = self._response.media_type
        return self._parse_as or ("xml" if media_type.endswith("+xml") else _FORMATS.get(media_type))

    @property
    def json(self) -> Any:
        return self._parsed("json", self._json)

    @property
    def markup(self) -> "Markup | str":
        """The document, or why there is none."""
        return self._parsed("markup", self._markup)

    def _parsed(self, form: str, parse: Callable[[], T]) -> T:
        if form not in self._response.parsed:
            self._response.parsed[form] = parse()
        return cast(T, self._response.parsed[form])

    def _json(self) -> Any:
        if self._parse_as in (None, "json") and self._response.claims_json:
            return self._response.json
        if self._format == "ndjson":
            items = [parse_json(line) for line in self._lines if line.strip()]
            return ABSENT if any(item is ABSENT for item in items) else items
        return parse_json(self.text) if self._format == "json" else ABSENT

    @property
    def _lines(self) -> list[str]:
        return self.text.split("\n")

    @property
    def why_not_json(self) -> str:
        if self._format == "ndjson":
            number = next(n for n, line in enumerate(self._lines, 1) if line.strip() and parse_json(line) is ABSENT)
            return f"line {number} of the body is not JSON"
        if self._parse_as == "json" and self.text:
            return f"the body is not JSON, or passes the limit of {MAX_JSON_DEPTH} levels or the range of numbers"
        return f"the body is read as {self._parse_as}" if self._parse_as and self.text else self._response.why_not_json

    def _markup(self) -> "Markup | str":
        from pytest_klaus.language.matchers.markup import parse

        response, kind = self._response, self._format
        if not self.text.strip():
            return "the body is empty"
        if kind not in ("xml", "html"):
            content_type = response.headers.get("content-type", "not given")
            return f"the body is not XML or HTML: its type is {content_type}; if it is, set parseAs on the request"
        content = response.content or b""
        by_mark = next((name for mark, name in _BYTE_ORDER_MARKS.items() if content.startswith(mark)), None)
        charset = by_mark or response.charset
        if kind == "html" and not charset:
            # libxml2 would assume Latin-1 until it meets the declaration.
            declared = _META_CHARSET.search(content, 0, _SEARCHED_FOR_CHARSET)
            charset = declared[1].decode() if declared else "utf-8"
        data = response.decoded(charset).encode("utf-8", "replace") if charset else content
        try:
            return parse(data, is_html=kind == "html", encoding=charset and "utf-8")
        except ValueError as error:
            return f"the body is not {kind.upper()}: {error}"


class JsonBody(NamedTuple):
    """What a call returned, or an inner flow captured."""

    json: Any
    why_not_json: str = ""
    markup: str = "the body is a JSON value, not XML or HTML"

    @property
    def text(self) -> str:
        return as_text(self.json)


Body = ResponseBody | JsonBody


def body_of(exchange: Exchange) -> Body:
    if exchange.kind in ("call", "flow"):
        return JsonBody(exchange.value)
    return ResponseBody(exchange.response)
