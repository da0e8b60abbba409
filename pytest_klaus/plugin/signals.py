"""SIGTERM, as a cancelled CI job or an editor's Stop button sends it, acts as Ctrl-C does."""

import os
import signal
import threading
from collections.abc import Callable
from types import FrameType

import pytest

from pytest_klaus.plugin.registry import registered

EXIT_CODE = 128 + signal.SIGTERM


class Signals:
    """Takes SIGTERM only if nobody else has, and gives it back when pytest ends."""

    def __init__(self, config: pytest.Config) -> None:
        config.add_cleanup(self.restore)
        self.was_terminated = False
        self.was_interrupted = False
        self._replaced: dict[int, Callable[[int, FrameType | None], object] | int] = {}

    @classmethod
    def of(cls, config: pytest.Config) -> "Signals":
        return registered(config, "signals", lambda: cls(config))

    @property
    def cause(self) -> str:
        return "SIGTERM" if self.was_terminated else "Ctrl-C"

    def take_sigterm(self) -> None:
        if self._take(signal.SIGTERM, signal.SIG_DFL) and hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self.restore)

    def notice_ctrl_c(self) -> None:
        """Wraps the Ctrl-C handler, so that `was_interrupted` is set while the cleanup is still running."""
        self._take(signal.SIGINT, signal.default_int_handler)

    def restore(self) -> None:
        for number, handler in self._replaced.items():
            if signal.getsignal(number) == self._handle:
                signal.signal(number, handler)
        self._replaced = {}

    def _take(self, number: int, usual: Callable[[int, FrameType | None], object] | int) -> bool:
        is_free = threading.current_thread() is threading.main_thread() and signal.getsignal(number) == usual
        if is_free:
            self._replaced[number] = usual
            signal.signal(number, self._handle)
        return is_free

    def _handle(self, number: int, frame: FrameType | None) -> None:
        self.was_interrupted = True
        if number == signal.SIGINT:
            raise KeyboardInterrupt
        self.was_terminated = True
        # Through the handler of Ctrl-C, which holds it back while a step is being written.
        ctrl_c = signal.getsignal(signal.SIGINT)
        try:
            (ctrl_c if callable(ctrl_c) else signal.default_int_handler)(signal.SIGINT, frame)
        except KeyboardInterrupt:
            raise KeyboardInterrupt("SIGTERM") from None


def cause_of(excinfo: pytest.ExceptionInfo[BaseException], config: pytest.Config) -> str | None:
    """The signal's name. pytest and xdist also stop for reasons of their own, with subclasses of KeyboardInterrupt."""
    return Signals.of(config).cause if excinfo.type is KeyboardInterrupt else None
