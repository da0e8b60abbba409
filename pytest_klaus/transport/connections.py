"""urllib3 connections that obey the deadline of the exchange that uses them."""

import http.client
import io
import logging
import queue
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import urllib3
from urllib3.util import wait_for_read

from pytest_klaus.transport.deadline import Deadline

_CLOSE_NOTICE_SECONDS = 0.02


@dataclass(slots=True)
class Exchange:
    deadline: Deadline
    can_repeat: bool = False
    reused_connection: bool = False


class _Current(threading.local):
    """requests has no way to hand a connection anything, so the exchange goes by thread."""

    exchange: Exchange | None = None


_current = _Current()


@contextmanager
def exchanging(exchange: Exchange) -> Iterator[None]:
    _current.exchange = exchange
    try:
        yield
    finally:
        _current.exchange = None


def _exchange() -> Exchange:
    assert _current.exchange is not None
    return _current.exchange


# urllib3 logs URLs and header text, secrets and all. A filter works only on the logger that emits.
for _name in ("urllib3.connectionpool", "urllib3.connection", "urllib3.response", "urllib3.util.retry"):
    logging.getLogger(_name).addFilter(lambda record: _current.exchange is None)


class _DeadlineReader(io.RawIOBase):
    def __init__(self, sock: socket.socket, deadline: Deadline) -> None:
        self._sock = sock
        self._deadline = deadline
        # http.client closes the socket early and counts on an open file to keep it alive.
        self._keeper = sock.makefile("rb", buffering=0)
        self.met_end = False

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        def receive(timeout: float) -> int:
            self._sock.settimeout(timeout)
            return self._sock.recv_into(buffer)

        count = self._deadline.wait_for(receive)
        self.met_end = not count
        return count

    def makefile(self, mode: str) -> io.BufferedReader:
        return io.BufferedReader(self)

    def close(self) -> None:
        self._keeper.close()
        super().close()


class _DeadlineResponse(http.client.HTTPResponse):
    def __init__(self, sock: socket.socket, *arguments: Any, **options: Any) -> None:
        self._reader = _DeadlineReader(sock, _exchange().deadline)
        super().__init__(self._reader, *arguments, **options)  # type: ignore[arg-type]

    def begin(self) -> None:
        super().begin()
        while 102 <= self.status < 200:
            # http.client takes 103 Early Hints for the final response.
            self.headers = None  # type: ignore[assignment]
            super().begin()
        if self._reader.met_end:
            # It also takes a cut in the headers for their end, and the response for a whole one.
            raise http.client.IncompleteRead(b"")


class Connection(urllib3.connection.HTTPConnection):
    response_class = _DeadlineResponse
    _responses = 0

    def _new_conn(self) -> socket.socket:
        """Connects on a thread, since name lookup has no timeout and each address gets one of its own."""
        deadline = _exchange().deadline
        self.timeout = deadline.remaining()
        self._responses = 0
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
        sock = deadline.wait_for(result)
        if isinstance(sock, Exception):
            raise sock
        sock.settimeout(deadline.remaining())
        return sock

    def _tunnel(self) -> None:
        super()._tunnel()
        self.sock.settimeout(_exchange().deadline.remaining())

    def request(self, *arguments: Any, **options: Any) -> None:
        exchange = _exchange()
        # Some servers close after one response without saying so, and a POST cannot be sent again to get over it.
        unproven = self.sock is not None and self._responses == 1 and not exchange.can_repeat
        if unproven and exchange.deadline.as_overhead(lambda: wait_for_read(self.sock, _CLOSE_NOTICE_SECONDS)):
            self.close()
            self.connect()
        exchange.reused_connection = self.sock is not None and self._responses > 0
        self.timeout = exchange.deadline.remaining()
        super().request(*arguments, **options)
        self._responses += 1


class _SecureConnection(Connection, urllib3.connection.HTTPSConnection):
    pass


class _Pool(urllib3.HTTPConnectionPool):
    ConnectionCls = Connection


class _SecurePool(urllib3.HTTPSConnectionPool):
    ConnectionCls = _SecureConnection

    def _validate_conn(self, conn: Any) -> None:
        """Without urllib3's warning about `insecure`: the user chose it, and `-W error` would fail the step."""
        if conn.is_closed:
            conn.connect()


POOL_CLASSES = {"http": _Pool, "https": _SecurePool}
