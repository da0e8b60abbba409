"""Stopping a flow: from another thread, or by Ctrl-C in its own."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from pytest_klaus.transport.deadline import Stop


@dataclass(frozen=True)
class Stops:
    """`cleanup` ends the `always` steps, which `steps` leaves running."""

    steps: Stop = field(default_factory=Stop)
    cleanup: Stop = field(default_factory=Stop)


@contextmanager
def ctrl_c_deferred() -> Iterator[None]:
    """Holds back one Ctrl-C until the block ends, so that a finished step is not lost on its way to disk."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    pressed = False

    def hold(*_: object) -> None:
        nonlocal pressed
        if pressed:
            raise KeyboardInterrupt
        pressed = True

    previous = signal.signal(signal.SIGINT, hold)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, signal.SIG_DFL if previous is None else previous)
    if pressed:
        signal.raise_signal(signal.SIGINT)
