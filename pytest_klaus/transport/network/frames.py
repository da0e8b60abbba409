"""A WebSocket over the network. websocket-client does the framing, on our connection with its deadline and size limit.

The library's handshake is not used. It follows redirects, keeps a process-wide cookie jar and cuts a path at `;`.

Leans on websocket-client's `sock` and `connected`, so that our handshake takes the same route as a request.
"""

import base64
import hashlib
import os
from contextlib import suppress

import websocket
from urllib3.util import SKIP_HEADER
from websocket import ABNF

from pytest_klaus.base.errors import StepError
from pytest_klaus.transport.base import Close, Hop, TooLarge
from pytest_klaus.transport.causes import NETWORK_ERRORS, explained
from pytest_klaus.transport.deadline import Deadline, Expired, Stop
from pytest_klaus.transport.network.connections import Connection, WireResponse

_CLOSE_WAIT_MS = 200
_CLOSE_WAIT_BYTES = 2**24
_MAX_FRAME_OVERHEAD = 16
_MAX_CONTROL_BYTES = 125
# From RFC 6455, section 1.3.
_ACCEPT_SUFFIX = b"258EAFA5-E914-47DA-95CA-C5AB0DC85B11"


class _Wire:
    """The socket that the library is given. `recv` raises TooLarge after `allowance` bytes."""

    def __init__(self, connection: Connection, response: WireResponse) -> None:
        self.allowance = 0
        self._connection = connection
        # Read through the handshake's buffer, which may already hold the first frames.
        self._reader = response.fp

    def gettimeout(self) -> float:
        return 0

    def send(self, data: bytes) -> int:
        def attempt(timeout: float) -> int:
            self._connection.sock.settimeout(timeout)
            return int(self._connection.sock.send(data))

        try:
            return self._connection.deadline.wait_for(attempt)
        except OSError:
            # The peer has gone. Do not raise yet: its last messages and its close frame can still be read.
            return len(data)

    def recv(self, size: int) -> bytes:
        data = self._reader.read1(size)
        if not data:
            raise ConnectionResetError
        self.allowance -= len(data)
        if self.allowance < 0:
            raise TooLarge
        return data


class SocketChannel:
    def __init__(self, connection: Connection, hop: Hop, peer: str) -> None:
        try:
            response = _handshake(connection, hop, peer)
        except BaseException:
            connection.close()
            raise
        self.status, self.header_lines = response.status, response.header_lines
        self._connection = connection
        self._peer = peer
        self._wire = _Wire(connection, response)
        # The library's UTF-8 check is slow, and it joins fragments in quadratic time, so `receive` decodes and joins.
        self._library = websocket.WebSocket(skip_utf8_validation=True, fire_cont_frame=True, enable_multithread=False)
        self._library.sock, self._library.connected = self._wire, True  # type: ignore[assignment]

    def send(self, text: str) -> None:
        self._library.send(text.encode("utf-8", "replace"))

    def receive(self, room: int) -> str | bytes | Close:
        data = bytearray()
        kind = None
        try:
            while True:
                self._wire.allowance = room - len(data) + _MAX_FRAME_OVERHEAD + _MAX_CONTROL_BYTES
                opcode, frame = self._library.recv_data_frame(control_frame=True)
                if frame.mask_value:
                    raise StepError(f"{self._peer} sent a masked frame, which only a client may")
                if opcode == ABNF.OPCODE_CLOSE:
                    code = int.from_bytes(frame.data[:2]) if frame.data else None
                    return Close(code, frame.data[2:].decode())
                if opcode in (ABNF.OPCODE_TEXT, ABNF.OPCODE_BINARY, ABNF.OPCODE_CONT):
                    kind = kind or opcode
                    data += frame.data
                    if frame.fin:
                        return data.decode() if kind == ABNF.OPCODE_TEXT else bytes(data)
        except OSError:
            raise StepError(f"{self._peer} dropped the WebSocket connection without closing it") from None
        except UnicodeError:
            raise StepError(f"{self._peer} sent text that is not UTF-8") from None
        except websocket.WebSocketException:
            raise StepError(f"{self._peer} sent a frame that is not valid WebSocket") from None

    def close(self, *, in_good_order: bool) -> None:
        """Waits briefly for the peer's close: dropping a socket with unread data could discard what we sent."""
        try:
            if in_good_order:
                self._connection.deadline = Deadline(_CLOSE_WAIT_MS, Stop())
                with suppress(Expired, TooLarge, OSError, websocket.WebSocketException):
                    self._wire.allowance = _CLOSE_WAIT_BYTES
                    self._library.send_close()
                    while self._library.recv_frame().opcode != ABNF.OPCODE_CLOSE:  # type: ignore[no-untyped-call]
                        pass
        finally:
            self._connection.close()


def _handshake(connection: Connection, hop: Hop, peer: str) -> WireResponse:
    own = {
        "Host": hop.address.origin.authority,
        "Accept-Encoding": SKIP_HEADER,
        "Sec-WebSocket-Key": base64.b64encode(os.urandom(16)).decode(),
        "Sec-WebSocket-Version": "13",
    }
    by_name = {name.lower(): (name, value) for name, value in (*own.items(), *hop.headers.items())}
    # A flow's `Connection: keep-alive`, set for all its steps, must not undo the upgrade.
    for name, needed in (("Upgrade", "websocket"), ("Connection", "Upgrade")):
        given = by_name.get(name.lower(), (name, needed))[1]
        by_name[name.lower()] = name, given if needed.lower() in _words(given) else f"{needed}, {given}"
    try:
        response = connection.ask("GET", hop.address.target, dict(by_name.values()), None)
    except NETWORK_ERRORS as error:
        raise explained(error, peer, had_headers=False) from None
    key = by_name["sec-websocket-key"][1].encode("latin-1")
    accept = base64.b64encode(hashlib.sha1(key + _ACCEPT_SUFFIX, usedforsecurity=False).digest()).decode()
    said = {(name.lower(), word) for name, value in response.header_lines for word in _words(value)}
    wanted = {("upgrade", "websocket"), ("connection", "upgrade"), ("sec-websocket-accept", accept.lower())}
    if response.status == 101 and not wanted <= said:
        raise StepError(f"{peer} answered with an invalid WebSocket handshake")
    return response


def _words(value: str) -> list[str]:
    return [word.strip() for word in value.lower().split(",")]
