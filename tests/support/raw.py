"""A server that writes whatever bytes a test gives it, however wrong."""

import base64
import hashlib
import re
import socket
import socketserver
import threading
import time
from contextlib import contextmanager, suppress


@contextmanager
def running_raw(scripts):
    """`scripts` maps a path to bytes, or to a function of the request's head that yields bytes."""

    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            head = b"".join(iter(lambda: self.rfile.readline().rstrip(b"\r\n") + b"\n", b"\n"))
            self.rfile.read(int((re.findall(rb"(?i)content-length: (\d+)", head) or [0])[0]))
            script = scripts[head.split()[1].decode().lstrip("/")]
            with suppress(OSError):
                for piece in [script] if isinstance(script, bytes) else script(head):
                    self.wfile.write(piece)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_address[1]}"
        finally:
            server.shutdown()


@contextmanager
def refusing_port():
    """A port of our own that nothing listens on."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


def head(content_type="application/json", *extra, status=200):
    return "\r\n".join([f"HTTP/1.1 {status} X", f"Content-Type: {content_type}", *extra, "", ""]).encode("latin-1")


def answer(body, content_type="application/json", *extra, status=200):
    return head(content_type, f"Content-Length: {len(body)}", "Connection: close", *extra, status=status) + body


def for_ever(start, piece, pause=0):
    def script(request):
        yield start(request) if callable(start) else start
        while True:
            yield piece
            time.sleep(pause)

    return script


def handshake(request):
    key = re.search(rb"(?i)sec-websocket-key: (\S+)", request)[1]
    accept = base64.b64encode(hashlib.sha1(key + b"258EAFA5-E914-47DA-95CA-C5AB0DC85B11").digest())
    return b"HTTP/1.1 101 X\r\nUpgrade: websocket\r\nConnection: Upgrade\r\nSec-WebSocket-Accept: %b\r\n\r\n" % accept


def frame(data, first_byte=0x81):
    size = len(data)
    length = bytes([size]) if size < 126 else b"\x7e" + size.to_bytes(2) if size < 2**16 else b"\x7f" + size.to_bytes(8)
    return bytes([first_byte]) + length + data


def conversation(*frames):
    return lambda request: [handshake(request), *frames]


def then_silence(script):
    """Keeps the connection open after the answer, so that a client that waits for more times out."""

    def staying(request):
        yield script
        time.sleep(5)

    return staying
