"""Listens for the UI's requests."""

import ipaddress
import logging
import socket
from pathlib import Path

from waitress.server import create_server

from pytest_klaus.base.errors import UsageError
from pytest_klaus.ui.access import AccessControl
from pytest_klaus.ui.app import create_app
from pytest_klaus.ui.processes import RunProcesses

_THREADS = 8


class UiServer:
    def __init__(self, host: str, port: int, store: Path, processes: RunProcesses) -> None:
        try:
            self._socket = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
        except (OSError, UnicodeError) as error:
            reason = (getattr(error, "strerror", None) or "no such host").partition(" (")[0].lower()
            raise UsageError(f"cannot listen on {host}:{port}: {reason}; try another --port, or 0 for any") from None
        bound, port = self._socket.getsockname()[:2]
        address = ipaddress.ip_address(bound)
        self.is_loopback = address.is_loopback
        access = AccessControl(host, port, is_loopback=self.is_loopback)
        shown = "localhost" if address.is_unspecified else f"[{host}]" if ":" in host else host
        self.url = f"http://{shown}:{port}/?token={access.token}"
        self._app = create_app(store, processes, access)

    def serve(self) -> None:
        """Until Ctrl-C."""
        logging.getLogger("waitress.queue").setLevel(logging.ERROR)
        create_server(self._app, sockets=[self._socket], threads=_THREADS, max_request_body_size=2**16).run()
