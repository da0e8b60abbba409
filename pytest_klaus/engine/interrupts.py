"""Stopping a flow: from another thread, or by Ctrl-C in its own."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from types import FrameType
from typing import Self

from pytest_klaus.transport.deadline import Stop


@dataclass(frozen=True)
class Stops:
    """`cleanup` ends the `always` steps, which `steps` leaves running."""

    steps: Stop = field(default_factory=Stop)
    cleanup: Stop = field(default_factory=Stop)


class CtrlC:
    """While entered, can hold back one Ctrl-C: so that a finished step gets to disk, and so that cleanup finishes."""

    def __init__(self) -> None:
        self._usual_handler: Callable[[int, FrameType | None], object] | None = None
        self._may_hold = self._is_held = False
        self._take: Callable[[BaseException], None] | None = None

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread() and callable(usual := signal.getsignal(signal.SIGINT)):
            self._usual_handler = usual
            signal.signal(signal.SIGINT, self._pressed)
        return self

    def __exit__(self, *_: object) -> None:
        if self._usual_handler:
            signal.signal(signal.SIGINT, self._usual_handler)

    @contextmanager
    def deferred(self) -> Iterator[None]:
        self._may_hold, self._is_held = True, False
        try:
            yield
        finally:
            self._may_hold = False
        if self._is_held:
            signal.raise_signal(signal.SIGINT)

    @contextmanager
    def diverted(self, take: Callable[[BaseException], None]) -> Iterator[None]:
        """The next Ctrl-C is handed to `take`, and not raised."""
        self._take = take
        try:
            yield
        finally:
            self._take = None

    def _pressed(self, number: int, frame: FrameType | None) -> None:
        if self._may_hold:
            self._may_hold, self._is_held = False, True
        elif self._usual_handler:
            take, self._take = self._take, None
            try:
                self._usual_handler(number, frame)
            except KeyboardInterrupt as interruption:
                if take is None:
                    raise
                take(interruption)
