"""The Flask app, and the server that listens for it."""

import hashlib
import ipaddress
import logging
import socket

from flask import Flask, Response, g, request
from waitress.server import create_server
from werkzeug.exceptions import HTTPException

from pytest_klaus.base.errors import UsageError
from pytest_klaus.base.files import version_of
from pytest_klaus.history.run_log import lock_files
from pytest_klaus.history.store import day_files
from pytest_klaus.ui.access import AccessControl
from pytest_klaus.ui.flow_list import FlowFinder
from pytest_klaus.ui.flow_pages import FlowPages
from pytest_klaus.ui.history_pages import HistoryPages
from pytest_klaus.ui.page import render
from pytest_klaus.ui.processes import RunProcesses
from pytest_klaus.ui.stores import Stores


def create_app(stores: Stores, processes: RunProcesses, access: AccessControl) -> Flask:
    app = Flask(__name__)
    app.before_request(access.check)
    app.after_request(access.secure)
    finder = FlowFinder(processes)
    history, flows = HistoryPages(processes), FlowPages(processes, finder)
    app.get("/")(history.runs)
    app.get("/runs/<name>")(history.run)
    app.get("/runs/<name>/steps/<locator>")(history.step)
    app.get("/runs/<name>/steps/<locator>/line.json")(history.line)
    app.get("/compare")(history.compare)
    app.get("/trends")(history.trends)
    app.get("/flows")(flows.flows)
    app.post("/flows/run")(flows.start)
    app.post("/runs/<name>/stop")(flows.stop)

    @app.before_request
    def note_state() -> None:
        """Hashes what live pages depend on, for /changes. Done before rendering, so that no change is missed."""
        state: object
        g.store, g.other_stores = stores.shown, stores.others
        if request.endpoint in ("flows", "start") or request.args.get("of") == "flows":
            state = finder.versions()
        else:
            locks = lock_files(g.store)
            state = locks, [(path, version_of(path)) for path in (*locks, *(f.path for f in day_files(g.store)))]
        g.state = hashlib.sha256(ascii((state, processes.states())).encode()).hexdigest()

    @app.get("/changes")
    def changes() -> Response:
        return Response(g.state, mimetype="text/plain")

    @app.errorhandler(UsageError)
    def not_found(error: UsageError) -> tuple[str, int]:
        return render("message.html", title="Not found", words=str(error)), 404

    @app.errorhandler(OSError)
    def unreadable(error: OSError) -> tuple[str, int]:
        return render("message.html", title="Cannot read", words=f"{error.filename}: {error.strerror}"), 500

    @app.errorhandler(HTTPException)
    def refused(error: HTTPException) -> tuple[str, int]:
        return render("message.html", title=error.name, words=error.description), error.code or 500

    return app


_THREADS = 8


class UiServer:
    def __init__(self, host: str, port: int, stores: Stores, processes: RunProcesses) -> None:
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
        self._app = create_app(stores, processes, access)

    def serve(self) -> None:
        """Until Ctrl-C."""
        logging.getLogger("waitress.queue").setLevel(logging.ERROR)
        create_server(self._app, sockets=[self._socket], threads=_THREADS, max_request_body_size=2**16).run()
