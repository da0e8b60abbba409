"""A stream that listens on a thread of its own while its flow goes on."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from pytest_klaus.base.errors import StepError
from pytest_klaus.engine.attempt import Attempt
from pytest_klaus.engine.checks.results import Result
from pytest_klaus.engine.recording import learn_credentials
from pytest_klaus.flow.requests import source_of
from pytest_klaus.transport.deadline import Stop

# How long the flow waits for a WebSocket script to send everything. The script may be waiting for an acknowledgement
# before it subscribes, but it may also be waiting for an event that only a later step causes.
_SCRIPT_SECONDS = 1
# Windows delivers Ctrl-C only between waits.
_SLICE_SECONDS = 0.05


class Background:
    """Only the exchange runs on the thread. Captures and checks run later in the flow, and see later variables."""

    def __init__(self, attempt: Attempt) -> None:
        self.attempt = attempt
        self._flow_stop = attempt.stop
        self._stop = Stop()
        self._opened_at: float | None = None
        self._is_ready = threading.Event()
        self._items_searched = -1
        self._outcome: list[Result] | BaseException = []
        assert attempt.action is not None
        attempt.action.on_listening = self._listening
        self._thread = threading.Thread(target=self._listen, name="klaus-background", daemon=True)
        self._thread.start()

    def wait_until_open(self) -> bool:
        """False if the stream ended or failed before it opened."""
        with self._stopped_if_interrupted():
            while not self._is_ready.wait(_SLICE_SECONDS):
                self._flow_stop.check_grace()
                if self._opened_at and time.monotonic() > self._opened_at + _SCRIPT_SECONDS:
                    break
        return self._opened_at is not None

    def learn_secrets(self) -> None:
        """Learns those that have come so far, since a step before the `wait` may echo one."""
        attempt, exchange, scope = self.attempt, self.attempt.exchange, self.attempt.context.scope
        if self._items_searched == (count := len(exchange.events) + len(exchange.messages)):
            return
        self._items_searched = count
        learn_credentials(exchange, scope.masker)
        for name, source in attempt.step.capture.items():
            if scope.is_secret(name):
                with suppress(StepError):
                    scope.learn(
                        name, attempt.responder.capture(name, source_of(source), exchange, scope, as_list=False)
                    )

    def stop(self) -> None:
        self._stop.request()

    def results(self) -> list[Result]:
        """Waits for the stream to end. Returns the action's results, or raises its exception."""
        with self._stopped_if_interrupted():
            while self._thread.is_alive():
                self._flow_stop.check()
                self._thread.join(_SLICE_SECONDS)
        if isinstance(self._outcome, BaseException):
            raise self._outcome
        return self._outcome

    @contextmanager
    def _stopped_if_interrupted(self) -> Iterator[None]:
        try:
            yield
        except BaseException:
            self.stop()
            self._thread.join()
            raise

    def _listening(self, has_sent_all: bool) -> None:
        self._opened_at = time.monotonic()
        if has_sent_all:
            self._is_ready.set()

    def _listen(self) -> None:
        try:
            self._outcome = self.attempt.answer(self._stop)
        except BaseException as error:
            self._outcome = error
        finally:
            self._is_ready.set()
