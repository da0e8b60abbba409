"""An ASGI app on the process's event loop, from its startup to its shutdown."""

import threading
import time
from collections.abc import Callable
from typing import TypeVar

from pytest_klaus.base.errors import StepError
from pytest_klaus.transport.apps import frameworks
from pytest_klaus.transport.apps.asgi_http import HttpCall
from pytest_klaus.transport.apps.asgi_websocket import WebSocketCall
from pytest_klaus.transport.apps.call import peer
from pytest_klaus.transport.apps.lifespan import Lifespan, LifespanFailed
from pytest_klaus.transport.apps.monitor import AppWarning, Monitor
from pytest_klaus.transport.apps.tasks import App, AppTask
from pytest_klaus.transport.base import Answer, Channel, Hop
from pytest_klaus.transport.deadline import Stop
from pytest_klaus.transport.loop import Loop

C = TypeVar("C", HttpCall, WebSocketCall)

# How long the shutdown waits for background tasks.
DRAIN_SECONDS = 5


class AsgiServer:
    """The app starts with its first request, so a run against a real server does not start it at all."""

    def __init__(self, app: App, monitor: Monitor, loop: Callable[[], Loop]) -> None:
        self._app = app
        self._monitor = monitor
        self._loop = loop
        self._signals = frameworks.FrameworkSignals()
        self._lock = threading.Lock()
        self._lifespan: Lifespan | None = None
        self._has_started = False
        self._tasks: list[AppTask] = []

    def start(self, stop: Stop, limit_ms: int = 0) -> LifespanFailed | None:
        with self._lock:
            self._lifespan = self._lifespan or Lifespan(self._app, self._loop(), self._monitor)
        failure = self._lifespan.startup(stop, limit_ms)
        self._has_started = failure is None
        return failure

    def send(self, hop: Hop, root_path: str) -> Answer:
        return self._open(HttpCall, hop, root_path)

    def open_websocket(self, hop: Hop, root_path: str) -> Channel:
        return self._open(WebSocketCall, hop, root_path)

    def close(self) -> LifespanFailed | None:
        give_up_at = time.monotonic() + DRAIN_SECONDS
        for task in self._tasks:
            if task.was_cancelled or task.done.is_set():
                continue
            if not self._monitor.wait(task.done, give_up_at - time.monotonic()):
                words = (
                    f"the app was still at work on a request {DRAIN_SECONDS} s after its last test, and was cancelled:"
                )
                self._monitor.warnings.append(AppWarning(words, task.stacks()))
                task.cancel()
        self._signals.close()
        lifespan, self._lifespan, self._has_started, self._tasks = self._lifespan, None, False, []
        return lifespan.shutdown() if lifespan else None

    def _open(self, kind: type[C], hop: Hop, root_path: str) -> C:
        deadline = hop.deadline
        if not self._has_started and (
            failure := deadline.as_overhead(lambda: self.start(deadline.stop, deadline.limit_ms))
        ):
            hop.tracebacks.extend(failure.tracebacks)
            raise StepError(f"{peer(hop.address)} {failure.what}")
        assert self._lifespan is not None
        self._signals.listen()
        call = kind(hop, self._monitor, self._loop(), self._app, root_path, dict(self._lifespan.state))
        with self._lock:
            # This also keeps a task alive that has outlived its step: the loop's own reference is weak.
            self._tasks = [*(task for task in self._tasks if not task.done.is_set()), call.task]
        call.open()
        return call
