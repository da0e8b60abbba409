"""Special handling for Django, Flask and Quart. None is imported here: it applies only if the app has loaded it."""

import sys
import threading
from typing import Any

from pytest_klaus.transport.apps.call import CURRENT

# These frameworks catch an exception, answer 500, and report it through the signal `got_request_exception`.
_MODULES_WITH_THE_SIGNAL = ("django.core.signals", "flask.signals", "quart.signals")


class CaughtExceptions:
    """Hands an exception that a framework has caught to the call in which it was raised."""

    def __init__(self) -> None:
        self._signals: dict[str, Any] = {}

    def listen(self) -> None:
        """Called before each request, since an app may load its framework late."""
        for name in _MODULES_WITH_THE_SIGNAL:
            if name not in self._signals and (signal := getattr(sys.modules.get(name), "got_request_exception", None)):
                self._signals[name] = signal
                signal.connect(self._receive)

    def close(self) -> None:
        for signal in self._signals.values():
            signal.disconnect(self._receive)
        self._signals.clear()

    def _receive(self, sender: object, exception: BaseException | None = None, **_: object) -> None:
        if (call := CURRENT.get()) and (error := exception or sys.exception()):
            call.raised(error)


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
