"""Carries events to the reporter. Under pytest-xdist, each worker has an execnet channel of its own for that.

Events do not ride on test reports, which every other plugin would count and which wait for a flow's end.
"""

import _thread
import signal
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any

import pytest

from pytest_klaus.plugin.registry import registered
from pytest_klaus.plugin.report.reporter import Reporter
from pytest_klaus.plugin.signals import Signals

if TYPE_CHECKING:
    from pytest_klaus.plugin.events import Event

_CHANNEL = pytest.StashKey[Any]()
_INPUT = "klaus"
# A terminal sends Ctrl-C to the workers as well. They get this long to notice it before they are told.
_NOTICE_SECONDS = 0.3
_CLEANUP_SECONDS = 120


class _Workers:
    """The controller's ends of the channels."""

    def __init__(self, reporter: Reporter) -> None:
        self._reporter = reporter
        self._channels: dict[str | None, Any] = {}

    def open_channel(self, gateway: Any) -> Any:
        channel = self._channels[gateway.id] = gateway.newchannel()
        channel.setcallback(partial(self._receive, gateway.id), endmarker=None)
        return channel

    def _receive(self, worker: str, message: bytes | None) -> None:
        if message is None:
            self._channels.pop(worker, None)
            return
        from msgspec import convert

        from pytest_klaus.base.values import parse_line
        from pytest_klaus.plugin.events import Event

        if raised := self._reporter.receive(convert(parse_line(message), Event), worker):
            self._send(worker, raised.encode("utf-8", "backslashreplace"))

    def _send(self, worker: str | None, message: bytes | None) -> None:
        with suppress(KeyError, OSError):
            self._channels[worker].send(message)

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self) -> None:
        """xdist is about to cut the workers off. After an interruption, their flows get to clean up first."""
        if self._reporter.was_interrupted:
            with suppress(KeyboardInterrupt):
                self._wait(_NOTICE_SECONDS)
                for worker in self._reporter.busy_workers:
                    self._send(worker, None)
                self._wait(_CLEANUP_SECONDS)

    def _wait(self, seconds: float) -> None:
        give_up_at = time.monotonic() + seconds
        while self._reporter.busy_workers & set(self._channels) and time.monotonic() < give_up_at:
            time.sleep(0.02)


def connect_worker(node: Any, run_id: str) -> None:
    """Called on the controller for each worker: hands it the run's id and a channel for its events."""
    workers = registered(node.config, "workers", lambda: _Workers(Reporter.of(node.config, run_id)))
    node.workerinput[_INPUT] = run_id, workers.open_channel(node.gateway)


def join(config: Any) -> str | None:
    """On a worker. Returns the run's id, if the controller has this plugin too."""
    run_id, config.stash[_CHANNEL] = config.workerinput.pop(_INPUT, (None, None))
    return None if run_id is None else str(run_id)


def listener_for(config: pytest.Config, run_id: str, mask: Callable[[str], str]) -> "Callable[[Event], None]":
    """The function that takes this process's events."""
    from pytest_klaus.base.values import dump_json
    from pytest_klaus.plugin.events import HookRaised

    if (channel := config.stash.get(_CHANNEL, None)) is None:
        reporter = Reporter.of(config, run_id)

        def tell(event: "Event") -> None:
            if raised := reporter.receive(event):
                reporter.receive(HookRaised(mask(raised)))

        return tell

    def send(event: "Event") -> None:
        """Sends the event as bytes, since execnet cannot carry a lone surrogate."""
        with suppress(OSError):
            channel.send(dump_json(event))

    def answer(message: bytes | None) -> None:
        """The controller sends what a hook raised, to be masked, or None when it was interrupted."""
        if message is not None:
            send(HookRaised(mask(message.decode())))
        elif not signals.was_interrupted:
            _thread.interrupt_main(signal.SIGTERM)

    signals = Signals.of(config)
    signals.notice_ctrl_c()
    channel.setcallback(answer)
    return send
