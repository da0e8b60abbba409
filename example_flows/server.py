"""Serves an ASGI app with uvicorn, on a thread and a free loopback port."""

import socket
import threading
from contextlib import contextmanager

import uvicorn


@contextmanager
def running_server(app):
    # asyncio turns off Nagle's 40 ms delay only for a socket that names its protocol.
    with socket.socket(proto=socket.IPPROTO_TCP) as listener:
        listener.bind(("127.0.0.1", 0))
        listener.listen()
        server = uvicorn.Server(uvicorn.Config(app, log_config=None, access_log=False, ws="wsproto"))
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            yield listener.getsockname()[1]
        finally:
            server.should_exit = True
            thread.join()
