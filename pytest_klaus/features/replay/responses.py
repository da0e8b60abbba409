"""An exchange rebuilt from its history line. Reading a part that history did not keep raises StepError."""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from typing import Any, TypeVar

import msgspec
from msgspec.structs import replace

from pytest_klaus.base.errors import StepError
from pytest_klaus.base.values import ABSENT, as_text, compact, json_equal, parse_json
from pytest_klaus.engine.checks.body import body_of
from pytest_klaus.engine.checks.captures import stream_variables
from pytest_klaus.model.exchange import Exchange, Response
from pytest_klaus.model.records import MASK, Binary, RecordedResponse, StepRecord
from pytest_klaus.model.size_limits import cut_of

T = TypeVar("T")

_NEXT_COOKIE = re.compile(r", (?=[^;,=\s]+=)")
_TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+"|[,:]')
_BEYOND_ASCII = re.compile(r"[^\0-\x7f]+")
_WHOLE_TEXT = ("bodyText.equals", "bodyText.contains", "bodyText.regex", "bodyText.oneOf", "bodyText.not")
_NO_TEXT = "history keeps the value of a JSON body, and its text cannot be told from that; check it by path"


def shortened(what: str, size: int) -> str:
    return f"history kept only the start of {what} ({size:,} bytes, over history.maxBodyBytes)"


class PartlyKept(dict[str, Any]):
    """`response` as `assert.that` sees it. `missing` has the reason for each member that history did not keep."""

    def __init__(self, members: dict[str, Any], missing: dict[str, str]) -> None:
        super().__init__(members)
        self.missing = missing

    def as_needed_for(self, names: Iterable[str | int]) -> dict[str, Any]:
        """Raises StepError if one of `names` is missing. With no names, if any member is."""
        for name in names or self.missing:
            if name in self.missing:
                raise StepError(f"response.{name}: {self.missing[str(name)]}")
        return dict(self)


class PartlyKeptItems(list[str]):
    """Events or messages. `lost` says why history lacks one, by index, or under None why it lacks even their number."""

    def __init__(self, items: Iterable[str], lost: dict[int | None, str]) -> None:
        super().__init__(items)
        self._lost = lost

    def __len__(self) -> int:
        if None in self._lost:
            raise StepError(self._lost[None])
        return super().__len__()

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, int) and index in self._lost:
            raise StepError(self._lost[index])
        return super().__getitem__(index)

    def __iter__(self) -> Iterator[str]:
        return map(self.__getitem__, range(len(self)))


class ReplayedResponse(Response):
    def __init__(self, line: StepRecord, recorded: RecordedResponse) -> None:
        super().__init__(recorded.status, {name.lower(): as_text(value) for name, value in recorded.headers.items()})
        self._line, self._recorded = line, recorded
        for name, value in self.headers.items():
            wire = value if value.isascii() else value.encode("utf-8", "replace").decode("latin-1")
            self.header_values[name] = _NEXT_COOKIE.split(wire) if name == "set-cookie" else [wire]
        self.set_cookies = self.header_values.get("set-cookie", [])
        self.redirects = line.redirects or []
        self._body = recorded.body if recorded.text is None else recorded.text
        # If the response had a body that history did not keep: the reason.
        self.lost: str | None = None
        if cut := cut_of(recorded, "body") or cut_of(recorded, "text"):
            self.lost = shortened("the body", cut.size)
        elif recorded.binary:
            self.lost = f"history does not keep a binary body ({recorded.binary.size:,} bytes)"
        if line.kind != "ws" and (self.lost or self._body is not ABSENT):
            is_text = isinstance(self._body, str) and not self.claims_json
            self.content = self._encoded(self._body) if is_text else b""

    @cached_property
    def _size(self) -> int | None:
        length = self.headers.get("content-length", "")
        is_as_sent = "content-encoding" not in self.headers and length.isdecimal() and len(length) < 20
        return int(length) if is_as_sent else None

    @cached_property
    def _is_parsed(self) -> bool:
        """Whether history has the body as a JSON value. A string may be that, or the raw text of invalid JSON."""
        if not isinstance(body := self._body, str):
            return True
        if self._recorded.text is not None or not self.claims_json or not body:
            return False
        if self._size is not None and MASK not in body:
            return self._size != len(self._encoded(body))
        return not body.lstrip().startswith(("{", "[", "<"))

    @cached_property
    def json(self) -> Any:
        if self.lost:
            raise StepError(self.lost)
        if self._is_parsed:
            return self._body
        return parse_json(self._body) if self.claims_json and self._recorded.text is not None else ABSENT

    @cached_property
    def texts(self) -> list[str]:
        """Each text that the body may have had. Raises StepError if none is known."""
        if self.lost:
            raise StepError(self.lost)
        if not self._is_parsed:
            return [self._body]
        seen = (result.actual for result in self._line.assertions if result.kind in _WHOLE_TEXT)
        for text in seen:
            if isinstance(text, str) and json_equal(parse_json(text), self._body):
                return [text]
        layouts = [] if self._body is ABSENT else _layouts(self._body)
        texts = [text for text in layouts if len(self._encoded(text)) == self._size and MASK not in text]
        if not texts:
            raise StepError(_NO_TEXT)
        return texts

    @cached_property
    def text(self) -> str:
        return self.texts[0]

    def decoded(self, charset: str) -> str:
        if "\ufffd" in self.text:
            raise StepError("history keeps the body as text, and some of its bytes were not of that text's encoding")
        return self.text

    @property
    def charset(self) -> str | None:
        """Never None: `content` was encoded here, so an encoding that an XML or HTML body declares is wrong."""
        return super().charset or "utf-8"

    def fingerprint(self) -> Binary:
        if self._recorded.binary:
            return self._recorded.binary
        content = self._encoded(self.only_text())
        if MASK in self.text or "\ufffd" in self.text or self._size not in (None, len(content)):
            raise StepError("history does not keep the bytes of this body")
        return Response(content=content).fingerprint()

    def on_each_text(self, evaluate: Callable[[], T], outcome: Callable[[T], Any]) -> T:
        """Evaluates on each formatting of a JSON body that fits its length. Raises StepError if they disagree."""
        first = evaluate()
        for text in self.texts[1:] if self.content is not None else ():
            self.text = text
            try:
                if outcome(evaluate()) != outcome(first):
                    raise StepError(_NO_TEXT)
            finally:
                self.text = self.texts[0]
        return first

    def on_any_layout(self, evaluate: Callable[[], T]) -> list[T]:
        """What it gives on the usual formattings of a JSON body, whether or not they fit its Content-Length."""
        found = []
        for text in _layouts(self._body) if self._is_parsed and self._body is not ABSENT else ():
            self.text = text
            with suppress(StepError):
                found.append(evaluate())
            del self.text
        return found

    def only_text(self) -> str:
        if len(self.texts) > 1:
            raise StepError(_NO_TEXT)
        return self.text

    def size(self) -> int:
        return self._size if self._size and self._body != "" else self.fingerprint().size

    def _encoded(self, text: str) -> bytes:
        try:
            return text.encode(self.charset or "utf-8", "replace")
        except (LookupError, UnicodeError):
            return text.encode("utf-8", "replace")


class RecordedExchange(Exchange):
    def __init__(self, prepared: Exchange, line: StepRecord) -> None:
        """`prepared` has the request as it is now."""
        super().__init__(prepared.kind, prepared.request, prepared.response, line.duration_ms)
        self.line = line
        self.lost: dict[int | None, str] = {}

    @property
    def items(self) -> list[str]:
        return PartlyKeptItems(super().items, self.lost) if self.lost else super().items

    @property
    def has_app_raised(self) -> bool:
        return self.response.status >= 500 and bool(self.line.traceback)

    def error(self) -> StepError:
        words = as_text(self.line.error or "history has no response")
        return StepError(f"as recorded: {words}", traceback=self.line.traceback)

    def response_variable(self) -> PartlyKept:
        response, body = self.response, body_of(self)
        getters: dict[str, Callable[[], Any]] = {}
        if isinstance(response, ReplayedResponse) and response.content is not None:
            getters["body"] = lambda: response.text if body.json is ABSENT else body.json
            getters |= {"text": response.only_text, "size": response.size}
            getters["sha256"] = lambda: response.fingerprint().sha256
        if stream := {"sse": "events", "ws": "messages"}.get(self.kind):
            getters[stream] = lambda: stream_variables(self)[stream]
        known, missing = {"status": response.status, "headers": response.headers}, {}
        for name, get in getters.items():
            try:
                known[name] = get()
            except StepError as error:
                missing[name] = str(error)
        return PartlyKept(known, missing)

    def describe(self, record: StepRecord) -> None:
        """Only the recorded request has what `auth` added, and the real origin."""
        line = self.line
        record.kind, record.duration_ms, record.request = self.kind, self.duration_ms, line.request
        record.redirects, record.close_code = self.response.redirects or None, self.close_code
        record.response, record.traceback = line.response and replace(line.response), line.traceback
        if record.response and self.kind == "sse":
            record.events = (line.events or [])[: len(self.events)]
        elif record.response and line.stream:
            record.response.body = line.stream[: len(self.messages)]


def _layouts(value: Any) -> list[str]:
    """The texts that common JSON libraries would write for `value`."""
    tight = compact(value)
    texts = [tight, _TOKEN.sub(lambda token: token[0] if token[0][0] == '"' else f"{token[0]} ", tight)]
    with suppress(ValueError, RecursionError):
        texts += [msgspec.json.format(tight, indent=indent) for indent in (2, 4)]
    texts += [_BEYOND_ASCII.sub(lambda run: json.dumps(run[0])[1:-1], text) for text in texts]
    return list(dict.fromkeys(text + ending for text in texts for ending in ("", "\n")))
