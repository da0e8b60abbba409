"""A WebSocket conversation over any transport."""

import base64
from collections.abc import Iterator
from contextlib import contextmanager

from pytest_klaus.base.errors import StepError
from pytest_klaus.model.exchange import Response
from pytest_klaus.model.records import header_value
from pytest_klaus.transport.address import split_url
from pytest_klaus.transport.base import Channel, Close, Hop, Request, TooLarge
from pytest_klaus.transport.causes import timed_out, too_large
from pytest_klaus.transport.client import Client
from pytest_klaus.transport.deadline import Deadline, Expired, Stop
from pytest_klaus.transport.headers import listed_values, take_head, wire_headers

_NEGOTIATED = {"sec-websocket-protocol": "subprotocol", "sec-websocket-extensions": "extension"}


class Conversation:
    def __init__(self, channel: Channel, deadline: Deadline, max_bytes: int, peer: str) -> None:
        # The peer's close code and reason, once it has closed.
        self.closed: Close | None = None
        self._channel = channel
        self._deadline = deadline
        self._max_bytes = self._room = max_bytes
        self._peer = peer

    def send(self, text: str) -> None:
        try:
            self._channel.send(text)
        except Expired:
            raise StepError(f"timed out after {self._deadline.limit_ms} ms sending a message to {self._peer}") from None

    def receive(self) -> str | None:
        """The next message, a binary one as its base64. None once the peer has closed or time is up."""
        if self.closed:
            return None
        try:
            message = self._channel.receive(self._room)
        except Expired:
            return None
        except TooLarge:
            raise too_large(self._max_bytes) from None
        if isinstance(message, Close):
            self.closed = message
            return None
        self._room -= len(message.encode("utf-8", "replace") if isinstance(message, str) else message)
        if self._room < 0:
            raise too_large(self._max_bytes)
        return message if isinstance(message, str) else base64.b64encode(message).decode()


def _names(headers: dict[str, str], header: str) -> set[str]:
    return {item.partition(";")[0].strip() for item in listed_values(header, [header_value(headers, header) or ""])}


@contextmanager
def connected(
    client: Client, request: Request, response: Response, stop: Stop, *, max_duration_ms: int, subprotocols: list[str]
) -> Iterator[Conversation]:
    address = split_url(request.url, "ws").asked_as(request.headers)
    transport = client.transport(address)
    deadline = Deadline(min(request.timeout_ms, max_duration_ms), stop)
    offered = {"Sec-WebSocket-Protocol": ", ".join(subprotocols)} if subprotocols else {}
    headers = wire_headers(offered, request.headers, address, request.jar)
    try:
        channel = transport.open_websocket(Hop("GET", address, headers, None, deadline, response.tracebacks))
    except Expired:
        raise timed_out(deadline, transport.peer(address), had_headers=False) from None
    finally:
        response.overhead_seconds += deadline.overhead_seconds
    in_good_order = False
    try:
        peer = transport.peer(address)
        take_head(response, channel.status, channel.header_lines, address, request.jar)
        if channel.status != 101:
            raise StepError(f"{address.label} refused the WebSocket with status {channel.status}")
        if subprotocols and response.headers.get("sec-websocket-protocol") not in subprotocols:
            raise StepError(f"{peer} accepted none of the subprotocols {', '.join(subprotocols)}")
        for header, noun in _NEGOTIATED.items():
            if unasked := _names(response.headers, header) - _names(headers, header):
                raise StepError(f"{peer} chose the {noun} {min(unasked)}, which was not offered")
        deadline.limit_ms = max_duration_ms
        conversation = Conversation(channel, deadline, request.max_bytes, peer)
        yield conversation
        in_good_order = conversation.closed is None
    finally:
        channel.close(in_good_order=in_good_order)
