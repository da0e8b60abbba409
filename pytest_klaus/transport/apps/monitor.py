"""State that the apps share with the test run: their exceptions, warnings, and time spent in the debugger."""

import queue
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple, TypeVar

from pytest_klaus.transport.deadline import Deadline, Expired, Stop

T = TypeVar("T")

_SLICE_SECONDS = 0.1


class AppWarning(NamedTuple):
    """Something that went wrong in an app and that no step will show. It is not masked yet."""

    message: str
    tracebacks: list[str]


class Monitor:
    """Paths in tracebacks are relative to `folder`. `on_error` gets whatever an app raises, on any thread."""

    def __init__(self, folder: Path, on_error: Callable[[BaseException], None] = lambda error: None) -> None:
        self.folder = folder
        self.on_error = on_error
        self.warnings: list[AppWarning] = []
        # The total seconds of finished pauses, and when the current one began. One tuple, so threads read both at once.
        self._pauses: tuple[float, float | None] = 0, None

    def pause(self) -> None:
        """No time limit runs out while someone is in the debugger."""
        self._pauses = self.paused_seconds(), time.monotonic()

    def resume(self) -> None:
        self._pauses = self.paused_seconds(), None

    def paused_seconds(self) -> float:
        seconds, since = self._pauses
        return seconds if since is None else seconds + time.monotonic() - since

    def wait(self, event: threading.Event, seconds: float, stop: Stop | None = None) -> bool:
        """Whether `event` was set in time."""
        clock = Clock(Deadline(round(seconds * 1000), stop or Stop()), self)
        try:
            while not event.wait(min(clock.remaining(), _SLICE_SECONDS)):
                pass
        except Expired:
            return False
        return True


class Clock:
    """A deadline that leaves out the monitor's pauses."""

    def __init__(self, deadline: Deadline, monitor: Monitor) -> None:
        self._deadline = deadline
        self._monitor = monitor
        self._paused_seconds = monitor.paused_seconds()

    def remaining(self) -> float:
        before, self._paused_seconds = self._paused_seconds, self._monitor.paused_seconds()
        self._deadline.overhead_seconds += self._paused_seconds - before
        return self._deadline.remaining()

    def next_of(self, items: "queue.SimpleQueue[T]") -> T:
        while True:
            try:
                return items.get(timeout=min(self.remaining(), _SLICE_SECONDS))
            except queue.Empty:
                continue
