"""True deadlines. A socket's own timeout is per read, so a peer that drips bytes outlives it."""

import math
import threading
import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")

# How long a wait may go without a look at its Stop.
_SLICE_SECONDS = 0.1


class Expired(Exception):
    """Not an OSError, so that no library takes it for its own."""


class Stopped(Exception):
    """Another thread asked this one to stop."""


class Stop:
    """Lets one thread end the waits of another."""

    def __init__(self) -> None:
        self._requested = threading.Event()
        self._cut_off_at = math.inf

    def request(self, grace_seconds: float = 0) -> None:
        """Nothing new may start; an exchange under way has `grace_seconds` to end."""
        self._cut_off_at = min(self._cut_off_at, time.monotonic() + grace_seconds)
        self._requested.set()

    def check(self) -> None:
        if self._requested.is_set():
            raise Stopped

    def check_grace(self) -> None:
        if time.monotonic() >= self._cut_off_at:
            raise Stopped

    def sleep(self, seconds: float) -> None:
        wake_at = time.monotonic() + seconds
        while (left := wake_at - time.monotonic()) > 0 and not self._requested.wait(min(left, _SLICE_SECONDS)):
            pass
        self.check()


class Deadline:
    def __init__(self, limit_ms: int, stop: Stop) -> None:
        self.limit_ms = limit_ms
        self.stop = stop
        self._started = time.monotonic()
        # Time spent on our own preparations, such as imports, which counts for neither the limit nor the duration.
        self.overhead_seconds = 0.0

    def as_overhead(self, work: Callable[[], T]) -> T:
        started = time.perf_counter()
        try:
            return work()
        finally:
            self.overhead_seconds += time.perf_counter() - started

    def remaining(self) -> float:
        """The seconds left. Raises Expired if there are none."""
        self.stop.check_grace()
        left = self._started + self.limit_ms / 1000 + self.overhead_seconds - time.monotonic()
        if left <= 0:
            raise Expired
        return left

    def wait_for(self, attempt: Callable[[float], T]) -> T:
        """Calls `attempt(timeout)` until it stops raising TimeoutError."""
        while True:
            try:
                return attempt(min(self.remaining(), _SLICE_SECONDS))
            except TimeoutError as error:
                if error.errno is not None:
                    raise
