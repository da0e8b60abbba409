"""An ASGI app's startup and shutdown."""

import asyncio
import threading
from typing import Any

from pytest_klaus.base import tracebacks
from pytest_klaus.transport.apps.monitor import Monitor
from pytest_klaus.transport.apps.tasks import App, AppTask, Message
from pytest_klaus.transport.deadline import Stop
from pytest_klaus.transport.loop import Loop

STARTUP_SECONDS = 30
SHUTDOWN_SECONDS = 10

# An app first sends `lifespan.*.failed` and only then raises. This is how long to wait for the traceback.
_RAISE_SECONDS = 1
# A KeyError for one of these means that the app has no lifespan, and treated the call as an HTTP request.
_HTTP_KEYS = ("body", "more_body", "path", "raw_path", "method", "headers", "query_string", "client", "scheme")


class LifespanFailed(Exception):
    """`what` completes "the app ...". Neither it nor the tracebacks are masked."""

    def __init__(self, what: str, details: list[str]) -> None:
        super().__init__(what)
        self.what = what
        self.tracebacks = details


class Lifespan:
    def __init__(self, app: App, loop: Loop, monitor: Monitor) -> None:
        self.state: dict[str, Any] = {}
        self._monitor = monitor
        self._loop = loop
        self._inbox: asyncio.Queue[Message] = asyncio.Queue()
        self._inbox.put_nowait({"type": "lifespan.startup"})
        self._answered = {"startup": threading.Event(), "shutdown": threading.Event()}
        self._has_started = False
        self._has_listened = False
        self._took_it_for_http = False
        self._said_failed: str | None = None
        self._error: BaseException | None = None
        self._lock = threading.Lock()
        self._startup: tuple[LifespanFailed | None] | None = None
        scope = {"type": "lifespan", "asgi": {"version": "3.0", "spec_version": "2.0"}, "state": self.state}
        self._task = AppTask(loop, monitor, lambda: app(scope, self._receive, self._send), self._ended)
        self._task.start()

    def startup(self, stop: Stop, limit_ms: int) -> LifespanFailed | None:
        """Waits up to STARTUP_SECONDS, or `limit_ms` if that is longer. Later calls get the same outcome."""
        if self._startup is None:
            seconds = max(STARTUP_SECONDS, limit_ms / 1000)
            self._monitor.wait(self._answered["startup"], seconds, stop)
            with self._lock:
                if self._startup is None:
                    self._startup = (self._outcome("startup", seconds),)
        return self._startup[0]

    def shutdown(self) -> LifespanFailed | None:
        failure = None
        if self._has_started:
            self._loop.call_soon(self._inbox.put_nowait, {"type": "lifespan.shutdown"})
            self._monitor.wait(self._answered["shutdown"], SHUTDOWN_SECONDS)
            if (failure := self._outcome("shutdown", SHUTDOWN_SECONDS)) is None:
                self._monitor.wait(self._task.done, _RAISE_SECONDS)
        if not self._task.done.is_set():
            self._task.cancel()
        return failure

    def _outcome(self, phase: str, seconds: float) -> LifespanFailed | None:
        if not self._answered[phase].is_set():
            failure = LifespanFailed(f"did not finish its lifespan {phase} in {seconds:g} s", self._task.stacks())
            self._has_started = False
            self._task.cancel()
            return failure
        if phase == "startup" and self._has_started:
            # Whatever goes wrong after a good startup is reported at shutdown.
            return None
        if self._said_failed is not None:
            self._monitor.wait(self._task.done, _RAISE_SECONDS)
        elif self._error is None or (phase == "startup" and self._refuses(self._error)):
            return None
        if self._error is None:
            return LifespanFailed(f"failed its lifespan {phase}", [self._said_failed] if self._said_failed else [])
        cause = tracebacks.first_cause(self._error)
        self._monitor.on_error(cause)
        text = tracebacks.exception_text(self._error, self._monitor.folder)
        return LifespanFailed(f"raised {type(cause).__name__} in its lifespan {phase}", [text])

    def _refuses(self, error: BaseException) -> bool:
        """Raising is how an app says that it has no lifespan. One that took the event and then raised has failed."""
        missed_a_key = isinstance(error, KeyError) and any(key in _HTTP_KEYS for key in error.args)
        return not self._has_listened or self._took_it_for_http or missed_a_key or isinstance(error, AssertionError)

    async def _receive(self) -> Message:
        self._has_listened = True
        return await self._inbox.get()

    async def _send(self, message: Message) -> None:
        protocol, _, event = message["type"].partition(".")
        phase, _, result = event.partition(".")
        if protocol != "lifespan" or phase not in self._answered:
            self._took_it_for_http = True
            raise RuntimeError(f"{message['type']} is no answer to a lifespan event")
        if result == "failed":
            self._said_failed = str(message.get("message", "")).rstrip()
        elif phase == "startup":
            self._has_started = True
        self._answered[phase].set()

    def _ended(self, error: BaseException | None) -> None:
        self._error = error
        for answered in self._answered.values():
            answered.set()
