"""An event loop that runs on a thread of ours, so that its tasks go on between steps."""

import asyncio
import threading
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager, suppress
from queue import SimpleQueue
from typing import Any, TypeVar

from pytest_klaus.transport.deadline import Stop

T = TypeVar("T")

THREAD_NAME = "klaus-loop"
# Windows delivers Ctrl-C only between waits.
_SLICE_SECONDS = 0.1
_CANCEL_SECONDS = 1
_BLOCKED_SECONDS = 0.2
_GIVE_BACK_SECONDS = 30


class Loop:
    asyncio_loop: asyncio.AbstractEventLoop

    def __init__(self, work: Callable[[], None]) -> None:
        self.thread = threading.Thread(target=work, name=THREAD_NAME, daemon=True)
        self._older_threads = set(threading.enumerate())

    def call_soon(self, callback: Callable[..., object], *arguments: Any, **keywords: Any) -> None:
        self.asyncio_loop.call_soon_threadsafe(callback, *arguments, **keywords)

    def run(self, awaitable: Awaitable[T], stop: Stop) -> T:
        """What `awaitable` returns or raises. It is cancelled if `stop` or Ctrl-C ends the wait."""
        outcome: Future[T] = Future()

        async def settle() -> None:
            try:
                outcome.set_result(await awaitable)
            except BaseException as error:
                outcome.set_exception(error)

        task = asyncio.run_coroutine_threadsafe(settle(), self.asyncio_loop)
        try:
            while not wait([outcome], _SLICE_SECONDS).done:
                stop.check_grace()
        except BaseException:
            task.cancel()
            wait([outcome], _CANCEL_SECONDS)
            raise
        return outcome.result()

    def is_blocked(self) -> bool:
        """Whether code that does not await is keeping it from all other work."""
        answered = threading.Event()
        self.call_soon(answered.set)
        return not answered.wait(_BLOCKED_SECONDS)

    def newer_threads(self) -> list[threading.Thread]:
        """The threads that started after the loop did, which code on the loop may have started."""
        threads = (thread for thread in threading.enumerate() if thread not in self._older_threads)
        return [thread for thread in threads if not thread.name.startswith("klaus-")]


class OwnLoop(Loop):
    """The one that apps and `call` steps share, unless an async fixture has given them another."""

    def __init__(self) -> None:
        made: Future[asyncio.AbstractEventLoop] = Future()
        super().__init__(lambda: self._work(made))
        self._closing = asyncio.Event()
        self.thread.start()
        self.asyncio_loop = made.result()

    def close(self) -> None:
        """Cancels the tasks that are left. Code that blocks the loop cannot be stopped, and is not waited for."""
        self.call_soon(self._closing.set)
        self.thread.join(2 * _CANCEL_SECONDS)

    def _work(self, made: "Future[asyncio.AbstractEventLoop]") -> None:
        try:
            # On Windows, a loop that is made on the main thread takes over the process's signal wakeups.
            made.set_result(loop := asyncio.new_event_loop())
        except BaseException as error:
            made.set_exception(error)
            return
        asyncio.set_event_loop(loop)
        main = loop.create_task(self._until_closed())
        while not main.done():
            # A task that calls sys.exit() takes the loop out with it.
            with suppress(SystemExit, KeyboardInterrupt):
                loop.run_until_complete(main)
        loop.close()

    async def _until_closed(self) -> None:
        while not self._closing.is_set():
            # An app may cancel all tasks as it shuts down.
            with suppress(asyncio.CancelledError):
                await self._closing.wait()
        if tasks := asyncio.all_tasks() - {asyncio.current_task()}:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks, timeout=_CANCEL_SECONDS)
        await self.asyncio_loop.shutdown_asyncgens()
        await self.asyncio_loop.shutdown_default_executor()


class BorrowedLoop(Loop):
    """That of pytest-asyncio or anyio, which run it only during a fixture or a test of theirs. We run it in between."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        super().__init__(self._work)
        self.asyncio_loop = loop
        # For each time that we run it: an event that is set when we no longer do.
        self._turns: SimpleQueue[threading.Event | None] = SimpleQueue()
        self._given_back: threading.Event | None = None
        self._is_wanted = False
        self._users = 0
        self._lock = threading.Lock()

    @property
    def waits_for_this_thread(self) -> bool:
        """Whether the caller is an async test or fixture, and so keeps the loop from all other work."""
        try:
            return asyncio.get_running_loop() is self.asyncio_loop
        except RuntimeError:
            return False

    @contextmanager
    def running(self) -> Iterator[None]:
        with self._lock:
            self._users += 1
            if not (self._given_back or self.asyncio_loop.is_running() or self.asyncio_loop.is_closed()):
                if self.thread.ident is None:
                    self.thread.start()
                self._given_back, self._is_wanted = threading.Event(), True
                self._turns.put(self._given_back)
        try:
            yield
        finally:
            with self._lock:
                self._users -= 1
                if self._given_back and not self._users:
                    given_back, self._given_back = self._given_back, None
                    self.call_soon(self._stop)
                    given_back.wait(_GIVE_BACK_SECONDS)

    def close(self) -> None:
        self._turns.put(None)

    def _stop(self) -> None:
        self._is_wanted = False
        self.asyncio_loop.stop()

    def _work(self) -> None:
        """Always on one thread, since a greenlet, as of SQLAlchemy, cannot go on in another."""
        asyncio.set_event_loop(self.asyncio_loop)
        while given_back := self._turns.get():
            while self._is_wanted:
                with suppress(SystemExit, KeyboardInterrupt):
                    self.asyncio_loop.run_forever()
            given_back.set()
