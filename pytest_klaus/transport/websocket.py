"""WebSocket on websocket-client, over a socket of ours that gives it a deadline and a size limit."""

import base64
import http.client
import io
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import websocket
from websocket import ABNF

from pytest_klaus.errors import StepError
from pytest_klaus.transport.address import Address, split_url
from pytest_klaus.transport.causes import NETWORK_ERRORS, too_large, worded
from pytest_klaus.transport.deadline import Deadline, Expired, Stop
from pytest_klaus.transport.headers import take_head, wire_headers
from pytest_klaus.transport.messages import Request, Response
from pytest_klaus.transport.network import Network

_CLOSE_WAIT_MS = 200
_MAX_HEAD_BYTES = 2**18
_MAX_FRAME_OVERHEAD = 16
_CHUNK_BYTES = 2**16


class _Wire:
    """The socket as the library sees it."""

    def __init__(self, sock: socket.socket, deadline: Deadline, max_bytes: int) -> None:
        self.deadline = deadline
        self.allowance = max_bytes
        self._max_bytes = max_bytes
        self._sock = sock
        self._unread = bytearray()

    def gettimeout(self) -> float:
        return 0

    def close(self) -> None:
        self._sock.close()

    def send(self, data: bytes) -> int:
        def attempt(timeout: float) -> int:
            self._sock.settimeout(timeout)
            return self._sock.send(data)

        try:
            return self.deadline.wait_for(attempt)
        except OSError:
            # The peer has gone. What it sent before, and whether it closed in good order, is still to be read.
            return len(data)

    def recv(self, size: int) -> bytes:
        if not self._unread:
            self._fill()
        data = bytes(self._unread[:size])
        del self._unread[:size]
        self.allowance -= len(data)
        if self.allowance < 0:
            raise too_large(self._max_bytes)
        return data

    def _fill(self) -> None:
        def attempt(timeout: float) -> bytes:
            self._sock.settimeout(timeout)
            return self._sock.recv(_CHUNK_BYTES)

        data = self.deadline.wait_for(attempt)
        if not data:
            raise ConnectionResetError
        self._unread += data


class _HandshakeWire(_Wire):
    """Reads the handshake's answer before the library, which would merge its cookies into a process-wide jar."""

    def __init__(self, sock: socket.socket, deadline: Deadline, request: Request, address: Address, response: Response):
        super().__init__(sock, deadline, request.max_bytes)
        self._jar = request.jar
        self._address = address
        self._response = response

    def send(self, data: bytes) -> int:
        # The library writes its handshake as UTF-8; HTTP headers are Latin-1.
        if self._response.status:
            return super().send(data)
        head = data.decode().encode("latin-1")
        while head:
            head = head[super().send(head) :]
        self._take_answer()
        return len(data)

    def _take_answer(self) -> None:
        while (end := self._unread.find(b"\r\n\r\n")) < 0:
            if len(self._unread) > _MAX_HEAD_BYTES:
                raise http.client.LineTooLong("headers")
            self._fill()
        head = io.BytesIO(self._unread[: end + 4])
        words = head.readline().split()
        if len(words) < 2 or not (words[0].startswith(b"HTTP/") and words[1].isdigit() and len(words[1]) == 3):
            raise http.client.BadStatusLine("")
        lines = http.client.parse_headers(head).items()
        take_head(self._response, int(words[1]), lines, self._address, self._jar)
        if self._response.status != 101:
            raise StepError(f"{self._address.label} refused the WebSocket with status {self._response.status}")
        needed = ("upgrade", "connection", "sec-websocket-accept")
        shown = "".join(f"{name}: {self._response.headers.get(name, '')}\r\n" for name in needed)
        self._unread[: end + 4] = for_library = f"HTTP/1.1 101 OK\r\n{shown}\r\n".encode()
        self.allowance += len(for_library)


class Conversation:
    def __init__(self, library: websocket.WebSocket, wire: _Wire, peer: str) -> None:
        self._library = library
        self._wire = wire
        self._peer = peer
        self.close_code: int | None = None
        self.close_reason = ""
        self.closed_by_peer = False

    def send(self, text: str) -> None:
        try:
            self._library.send(text.encode("utf-8", "replace"))
        except Expired:
            limit = self._wire.deadline.limit_ms
            raise StepError(f"timed out after {limit} ms sending a message to {self._peer}") from None

    def receive(self) -> str | None:
        """The next message. None once the peer has closed or time is up."""
        data = bytearray()
        kind = None
        try:
            while not self.closed_by_peer:
                self._wire.allowance += _MAX_FRAME_OVERHEAD
                allowance = self._wire.allowance
                opcode, frame = self._library.recv_data_frame(control_frame=True)
                self._wire.allowance = allowance - _MAX_FRAME_OVERHEAD - len(frame.data)
                if opcode == ABNF.OPCODE_CLOSE:
                    self.closed_by_peer = True
                    self.close_code = int.from_bytes(frame.data[:2]) if frame.data else None
                    self.close_reason = frame.data[2:].decode("utf-8", "replace")
                elif opcode in (ABNF.OPCODE_TEXT, ABNF.OPCODE_BINARY, ABNF.OPCODE_CONT):
                    kind = kind or opcode
                    data += frame.data
                    if frame.fin:
                        readable = data if kind == ABNF.OPCODE_TEXT else base64.b64encode(data)
                        return readable.decode("utf-8", "replace")
        except Expired:
            pass
        except OSError:
            raise StepError(f"{self._peer} dropped the WebSocket connection without closing it") from None
        except websocket.WebSocketException:
            raise StepError(f"{self._peer} sent a frame that is not valid WebSocket") from None
        return None

    def close(self) -> None:
        """Waits briefly for the peer's close: dropping a socket with unread data could discard what we sent."""
        if not self.closed_by_peer:
            self._wire.deadline = Deadline(_CLOSE_WAIT_MS, Stop())
            with suppress(Expired, StepError, OSError, websocket.WebSocketException):
                self._library.send_close()
                while self._library.recv_frame().opcode != ABNF.OPCODE_CLOSE:  # type: ignore[no-untyped-call]
                    pass


@contextmanager
def connected(
    network: Network, request: Request, response: Response, stop: Stop, *, max_duration_ms: int, subprotocols: list[str]
) -> Iterator[Conversation]:
    address = split_url(request.url, "ws")
    peer = network.peer(address)
    deadline = Deadline(min(request.timeout_ms, max_duration_ms), stop)
    offered = {"Sec-WebSocket-Protocol": ", ".join(subprotocols)} if subprotocols else {}
    headers = wire_headers({"Host": address.origin.authority} | offered, request.headers, address, request.jar)
    # Its UTF-8 check is slow, and it joins fragments in quadratic time.
    library = websocket.WebSocket(skip_utf8_validation=True, fire_cont_frame=True, enable_multithread=False)
    wire = None
    try:
        try:
            wire = _HandshakeWire(network.open_socket(address, deadline), deadline, request, address, response)
            # Given a socket, the library uses the host only to look in its process-wide cookie jar.
            url = f"ws://klaus.invalid{address.target}"
            library.connect(url, socket=wire, header=headers, suppress_host=True, suppress_origin=True)  # type: ignore[no-untyped-call]
        except NETWORK_ERRORS as error:
            raise worded(error, peer, deadline, had_headers=False) from None
        except websocket.WebSocketException:
            raise StepError(f"{peer} answered with an invalid WebSocket handshake") from None
        if subprotocols and response.headers.get("sec-websocket-protocol") not in subprotocols:
            raise StepError(f"{peer} accepted none of the subprotocols {', '.join(subprotocols)}")
        deadline.limit_ms = max_duration_ms
        conversation = Conversation(library, wire, peer)
        yield conversation
        conversation.close()
    finally:
        if wire is not None:
            wire.close()
