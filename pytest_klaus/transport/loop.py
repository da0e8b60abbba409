"""The one event loop of a process. It has a thread of its own, so its tasks go on between steps."""

import asyncio
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future, wait
from contextlib import suppress
from typing import TypeVar

from pytest_klaus.transport.deadline import Stop

T = TypeVar("T")

# Windows delivers Ctrl-C only between waits.
_SLICE_SECONDS = 0.1
_CANCEL_SECONDS = 1
_BLOCKED_SECONDS = 0.2


class Loop:
    def __init__(self) -> None:
        made: Future[asyncio.AbstractEventLoop] = Future()
        self.thread = threading.Thread(target=self._work, args=[made], name="klaus-loop", daemon=True)
        self._older_threads = set(threading.enumerate())
        self._closing = asyncio.Event()
        self.thread.start()
        self.asyncio_loop = made.result()
        self.call_soon: Callable[..., object] = self.asyncio_loop.call_soon_threadsafe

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
