"""Reads server-sent events or NDJSON from an HTTP response. requests-sse is used only as a parser.

Leans on four private names of requests-sse, whose version is bounded. The stock client reconnects for ever and alters
data.
"""

import codecs
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import Any

from requests_sse import EventSource

from pytest_klaus.base.errors import StepError
from pytest_klaus.model.exchange import Response
from pytest_klaus.transport.base import Request
from pytest_klaus.transport.client import Client
from pytest_klaus.transport.deadline import Deadline, Expired, Stop
from pytest_klaus.transport.http import opened

Event = dict[str, str]

MEDIA_TYPE = "text/event-stream"
# The library strips all leading spaces from a value, and the standard only one. This prefix protects the rest.
_SPACE_GUARD = b"|"


def listen(
    client: Client,
    request: Request,
    response: Response,
    stop: Stop,
    *,
    max_duration_ms: int,
    timeout_covers_stream: bool,
    on_open: Callable[[], None],
    take: Callable[[Event], bool],
    by_lines: bool = False,
) -> None:
    """Gives each event to `take` until that returns False, the stream ends, or `max_duration_ms` is up.

    With `by_lines`, each line of a 2xx response is an event. A response that is not a stream is read into
    `response.content`.
    """
    deadline = Deadline(min(request.timeout_ms, max_duration_ms), stop)
    with opened(client, request, response, deadline) as chunks:
        if response.status // 100 != 2 if by_lines else response.media_type != MEDIA_TYPE:
            response.content = b"".join(chunks)
            return
        if response.undecoded:
            raise StepError(response.undecoded)
        if not timeout_covers_stream:
            deadline.limit_ms = max_duration_ms
        on_open()
        try:
            for event in _line_events(chunks) if by_lines else parse_events(chunks):
                if not take(event):
                    return
        except Expired:
            if deadline.limit_ms < max_duration_ms:
                raise


def parse_events(chunks: Iterable[bytes]) -> Iterator[Event]:
    parser: Any = _Parser(map(_with_space_guard, _lines(chunks)))
    try:
        yield from parser
    except _StreamEnded:
        return


def _line_events(chunks: Iterable[bytes]) -> Iterator[Event]:
    """If the stream ends normally, its last line counts even without a line break."""
    lines = _lines(chain(chunks, [b"\n"]))
    return ({"data": line.decode("utf-8", "replace")} for line in lines if line.strip())


class _StreamEnded(Exception):
    pass


def _end_stream() -> None:
    """The library calls this before it would reconnect."""
    raise _StreamEnded


class _Parser(EventSource):
    """The library's version adds `event: message`, repeats the last `id`, and takes quadratic time on a large event."""

    def __init__(self, lines: Iterator[bytes]) -> None:
        unused: Any = object()
        super().__init__("", session=unused, on_error=_end_stream)
        self._response = unused
        self._data_generator = lines
        self._fields: Event = {}
        self._data = bytearray()

    def close(self) -> None:
        """Does nothing, because `listen` closes the response."""

    def _process_field(self, field_name: str, field_value: str) -> None:
        value = field_value[len(_SPACE_GUARD) :]
        if field_name == "data":
            self._data += value.encode() + b"\n"
        elif field_name == "event" or (field_name == "id" and "\0" not in value):
            self._fields[field_name] = value

    def _dispatch_event(self) -> Event | None:
        fields, data = self._fields, self._data
        self._fields, self._data = {}, bytearray()
        if not data:
            return None
        named = {"event": fields["event"]} if fields.get("event") else {}
        return named | ({"id": fields["id"]} if "id" in fields else {}) | {"data": data[:-1].decode()}


def _with_space_guard(line: bytes) -> bytes:
    name, colon, value = line.decode("utf-8", "replace").encode().partition(b":")
    return name + colon + _SPACE_GUARD + value.removeprefix(b" ") if colon else name


def _lines(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Yields whole lines, even if a chunk ends in the middle of a CRLF, a BOM or a character."""
    unfinished = bytearray()
    after_carriage_return = False
    bom = codecs.BOM_UTF8
    for chunk in filter(None, chunks):
        start = 1 if after_carriage_return and chunk.startswith(b"\n") else 0
        after_carriage_return = chunk.endswith(b"\r")
        for piece in chunk[start:].splitlines(keepends=True):
            unfinished += piece.rstrip(b"\r\n")
            if piece.endswith((b"\r", b"\n")):
                yield bytes(unfinished).removeprefix(bom)
                unfinished.clear()
                bom = b""
