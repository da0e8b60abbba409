"""urllib3 connections that obey the deadline of the hop that uses them.

Leans on urllib3's `_new_conn` and `_tunnel`, as a socket's timeout is per read and no deadline. It also replaces
http.client's `begin`, which drops odd headers.
"""

import errno
import http.client
import io
import queue
import re
import socket
import threading
from typing import Any

import urllib3
from urllib3.util import wait_for_read

from pytest_klaus.transport.deadline import Deadline
from pytest_klaus.transport.head import read_head
from pytest_klaus.transport.headers import Repeated, as_lines

_CLOSE_NOTICE_SECONDS = 0.02
# What a write meets when the server has answered early and closed. macOS gives the last two.
_PEER_HAS_CLOSED = (errno.EPIPE, errno.ECONNRESET, errno.EPROTOTYPE)
_LENGTH = re.compile(r"[0-9]{1,30}")


class _DeadlineReader(io.RawIOBase):
    def __init__(self, sock: socket.socket, connection: "Connection") -> None:
        self._sock = sock
        self._connection = connection

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        def receive(timeout: float) -> int:
            self._sock.settimeout(timeout)
            return self._sock.recv_into(buffer)

        return self._connection.deadline.wait_for(receive)

    def makefile(self, mode: str) -> io.BufferedReader:
        return io.BufferedReader(self)


class WireResponse(http.client.HTTPResponse):
    """http.client's reader of bodies, behind a head that `read_head` has read."""

    _method: str

    def begin(self) -> None:
        head = read_head(self.fp.readline)
        self.status, self.header_lines = head.status, head.lines
        framing: dict[str, list[str]] = {"connection": [], "content-length": [], "transfer-encoding": []}
        for name, value in head.lines:
            if (words := framing.get(name.lower())) is not None:
                words += map(str.strip, value.lower().split(","))
        self.chunked, self.chunk_left = framing["transfer-encoding"][-1:] == ["chunked"], None
        self.length = None if self.chunked else _length(framing["content-length"])
        options = framing["connection"]
        self.keeps_alive = "close" not in options and (head.keeps_alive_by_default or "keep-alive" in options)
        if self._method == "HEAD" or self.status in (101, 204, 304):
            # A server that announces a body here may also send it, in front of the next response.
            self.keeps_alive &= self.status != 101 and not (self.chunked or (self.length and self._method != "HEAD"))
            self.chunked, self.length = False, 0
        elif self.length is None and not self.chunked:
            self.keeps_alive = False
        # Else http.client would close the socket, which is ours to do once the body is read.
        self.will_close = False


def _length(declared: list[str]) -> int | None:
    if not (declared and all(map(_LENGTH.fullmatch, declared))):
        return None
    if len(set(map(int, declared))) > 1:
        raise urllib3.exceptions.InvalidHeader
    return int(declared[0])


class Connection(urllib3.connection.HTTPConnection):
    deadline: Deadline
    responses = 0

    def response_class(self, sock: socket.socket, method: str) -> WireResponse:  # type: ignore[override]
        return WireResponse(_DeadlineReader(sock, self), method=method)  # type: ignore[arg-type]

    def ask(self, method: str, target: str, headers: dict[str, str], body: bytes | None) -> WireResponse:
        """Sends a request, and reads its response as far as the end of the head."""
        if self.sock is None:
            self.connect()
        self.timeout = self.deadline.remaining()
        try:
            repeats = any(isinstance(value, Repeated) for value in headers.values())
            self.request(method, target, body, urllib3.HTTPHeaderDict(as_lines(headers)) if repeats else headers)
        except OSError as error:
            if error.errno not in _PEER_HAS_CLOSED:
                raise
        # Not urllib3's own method, which would log the URL and parse the headers again.
        response = http.client.HTTPConnection.getresponse(self)
        assert isinstance(response, WireResponse)
        self.responses += 1
        return response

    def was_dropped(self, deadline: Deadline, *, can_repeat: bool) -> bool:
        """Whether the server has closed it.

        Some do so after one response without saying, so a POST waits a moment to see.
        """
        if self.responses == 1 and not can_repeat:
            return deadline.as_overhead(lambda: wait_for_read(self.sock, _CLOSE_NOTICE_SECONDS))
        return not self.is_connected

    def _new_conn(self) -> socket.socket:
        """Connects on a thread, since name lookup has no timeout and each address gets one of its own."""
        self.timeout = self.deadline.remaining()
        connect = super()._new_conn
        results: queue.SimpleQueue[socket.socket | Exception] = queue.SimpleQueue()

        def attempt() -> None:
            try:
                results.put(connect())
            except Exception as error:
                results.put(error)

        def result(timeout: float) -> socket.socket | Exception:
            try:
                return results.get(timeout=timeout)
            except queue.Empty:
                raise TimeoutError from None

        threading.Thread(target=attempt, name="klaus-connect", daemon=True).start()
        sock = self.deadline.wait_for(result)
        if isinstance(sock, Exception):
            raise sock
        sock.settimeout(self.deadline.remaining())
        return sock

    def _tunnel(self) -> None:
        super()._tunnel()
        self.sock.settimeout(self.deadline.remaining())


class SecureConnection(Connection, urllib3.connection.HTTPSConnection):
    pass
