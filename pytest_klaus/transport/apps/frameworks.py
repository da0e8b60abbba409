"""Special handling for Django, Flask and Quart. None is imported here: it applies only if the app has loaded it.

Leans on Django's `close_old_connections`, and on the signal `got_request_exception`, as Flask and Django catch what a
view raises.
"""

import sys
import threading
from contextlib import suppress
from typing import Any

from pytest_klaus.transport.apps import routes
from pytest_klaus.transport.apps.call import CURRENT

# These frameworks catch an exception, answer 500, and report it through the signal `got_request_exception`.
_MODULES_WITH_THE_SIGNAL = ("django.core.signals", "flask.signals", "quart.signals")


class FrameworkSignals:
    """Hands what a framework tells of a request to its call: the route, and an exception that it has caught."""

    def __init__(self) -> None:
        self._connected: dict[tuple[str, str], tuple[Any, Any]] = {}
        self._receivers = {(name, "got_request_exception"): self._raised for name in _MODULES_WITH_THE_SIGNAL}
        self._receivers["flask.signals", "request_started"] = self._flask_started
        self._receivers["django.core.signals", "request_started"] = self._django_started

    def listen(self) -> None:
        """Called before each request, since an app may load its framework late."""
        for key, receiver in self._receivers.items():
            if key[0] in sys.modules and key not in self._connected:
                self._connected[key] = (signal := getattr(sys.modules[key[0]], key[1])), receiver
                signal.connect(receiver)

    def close(self) -> None:
        for signal, receiver in self._connected.values():
            signal.disconnect(receiver)
        self._connected.clear()

    def _raised(self, sender: object, **told: Any) -> None:
        if (call := CURRENT.get()) and (error := told.get("exception") or sys.exception()):
            call.raised(error)

    def _flask_started(self, sender: object, **told: Any) -> None:
        if call := CURRENT.get():
            call.matched = call.matched or routes.of_flask(sys.modules["flask"].request)

    def _django_started(self, sender: object, **told: Any) -> None:
        if (call := CURRENT.get()) and call.matched is None:
            # A path that it does not know raises, and so may a converter.
            with suppress(Exception):
                path = told["environ"]["PATH_INFO"] if "environ" in told else told["scope"]["path"]
                call.matched = routes.of_django(sys.modules["django.urls"].resolve(path))


class _KeepingConnections:
    """Stops Django from closing its database connections around a request, which would end the test's transaction.

    It is entered by several threads at once when a stream listens in the background.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._entered = 0
        self._disconnected: list[Any] = []

    def __enter__(self) -> None:
        with self._lock:
            self._entered += 1
            if (db := sys.modules.get("django.db")) and (signals := sys.modules.get("django.core.signals")):
                both = signals.request_started, signals.request_finished
                self._disconnected += [signal for signal in both if signal.disconnect(db.close_old_connections)]

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._entered -= 1
            while self._disconnected and not self._entered:
                self._disconnected.pop().connect(sys.modules["django.db"].close_old_connections)


KEEPING_CONNECTIONS = _KeepingConnections()
