"""What particular frameworks need of a test client. None is imported here: only one that the app has loaded counts."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from pytest_klaus.transport.apps.call import CURRENT

# These answer 500 themselves, and tell of the exception by the signal `got_request_exception`.
_MODULES_WITH_THE_SIGNAL = ("django.core.signals", "flask.signals", "quart.signals")


class CaughtExceptions:
    """Hands an exception that a framework has caught to the call in which it was raised."""

    def __init__(self) -> None:
        self._signals: dict[str, Any] = {}

    def listen(self) -> None:
        """Before each call, since an app may load its framework late."""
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


@contextmanager
def keeping_connections() -> Iterator[None]:
    """Django closes its database connections around each request, which would end the test's transaction."""
    if (db := sys.modules.get("django.db")) is None:
        yield
        return
    signals = sys.modules["django.core.signals"]
    both = signals.request_started, signals.request_finished
    disconnected = [signal for signal in both if signal.disconnect(db.close_old_connections)]
    try:
        yield
    finally:
        for signal in disconnected:
            signal.connect(db.close_old_connections)
