"""An ASGI app's call as a task on the loop: starting it, finding where it hangs, and ending it.

Leans on `sys._current_frames` to show where an app hangs.
"""

import asyncio
import gc
import sys
import threading
import traceback
from collections.abc import Awaitable, Callable, Coroutine, Iterator, Mapping
from contextvars import Context, ContextVar
from types import FrameType
from typing import Any

from pytest_klaus.base import tracebacks
from pytest_klaus.transport.apps.monitor import Monitor
from pytest_klaus.transport.loop import Loop

Message = Mapping[str, Any]
App = Callable[
    [dict[str, Any], Callable[[], Awaitable[Message]], Callable[[Message], Awaitable[None]]], Awaitable[None]
]

_CANCEL_SECONDS = 1
_MAX_STACKS = 3
_MAX_CHILDREN = 20
# The public modules through which async code has a thread run a plain function.
_THREAD_RUNNERS = ("anyio.to_thread", "asyncio.threads", "asgiref.sync")

# The AppTask that new asyncio tasks belong to. A middleware may run the endpoint in a task of its own.
_OWNER: ContextVar["AppTask | None"] = ContextVar("klaus_task", default=None)


class AppTask:
    """`work` is awaited on the loop. `ended` is called there with what it raised, unless that was our cancellation."""

    def __init__(
        self,
        loop: Loop,
        monitor: Monitor,
        work: Callable[[], Awaitable[None]],
        ended: Callable[[BaseException | None], None],
    ) -> None:
        self.done = threading.Event()
        self.was_cancelled = False
        self._loop = loop
        self._monitor = monitor
        self._work = work
        self._ended = ended
        self._task: asyncio.Task[None] | None = None
        self._children: list[asyncio.Task[Any]] = []

    def start(self) -> None:
        self._loop.call_soon(self._begin)

    def cancel(self) -> None:
        self.was_cancelled = True
        self._loop.call_soon(self._cancel)
        if not self._loop.is_blocked():
            self._monitor.wait(self.done, _CANCEL_SECONDS)

    def stacks(self) -> list[str]:
        """Where the app's code is now: on the loop if it blocks that, else in the call's tasks and in threads."""
        folder = self._monitor.folder
        if self._loop.is_blocked() and (stack := _thread_stack(self._loop.thread)):
            return [tracebacks.stack_text("Blocking the event loop, and so every request", stack, folder)]
        tasks = [list(_awaiting(task.get_coro())) for task in (self._task, *self._children) if task]
        found = [("Waiting", stack) for stack in tasks]
        threads = dict.fromkeys(thread for stack in tasks for thread in self._awaited_threads(stack))
        found += (("Busy in a thread", _thread_stack(thread)) for thread in threads)
        own = [(title, stack) for title, stack in found if tracebacks.has_own_code(stack)] or found[:1]
        return [tracebacks.stack_text(title, stack, folder) for title, stack in own[-_MAX_STACKS:] if stack]

    def _awaited_threads(self, stack: list[tuple[FrameType, int]]) -> list[threading.Thread]:
        """The threads that work for this call, if a task waits for one. If none can be told, all that the app has."""
        if not any(frame.f_globals.get("__name__") in _THREAD_RUNNERS for frame, _ in stack):
            return []
        return [*filter(self._works_for_this, threading.enumerate())] or self._loop.newer_threads()

    def _works_for_this(self, thread: threading.Thread) -> bool:
        """A thread runs a task's function in a copy of the task's context, which one of its frames may hold."""
        values = (value for frame, _ in _thread_stack(thread) for value in list(frame.f_locals.values()))
        return any(type(value) is Context and value.get(_OWNER) is self for value in values)

    def _begin(self) -> None:
        loop = self._loop.asyncio_loop
        if loop.get_task_factory() is None:
            loop.set_task_factory(_make_task)  # type: ignore[arg-type]
        self._task = loop.create_task(self._run())

    def _cancel(self) -> None:
        if self._task:
            # A task that is cancelled before its first turn never runs.
            self._task.add_done_callback(lambda _: self.done.set())
            self._task.cancel()

    async def _run(self) -> None:
        _OWNER.set(self)
        try:
            await self._work()
        except BaseException as error:
            self._ended(None if self.was_cancelled and isinstance(error, asyncio.CancelledError) else error)
        else:
            self._ended(None)
        finally:
            self._children = []
            self.done.set()


def _make_task(loop: asyncio.AbstractEventLoop, work: Coroutine[Any, Any, Any], **options: Any) -> "asyncio.Task[Any]":
    task = asyncio.Task(work, loop=loop, **options)
    if (owner := _OWNER.get()) and not owner.done.is_set():
        owner._children = [*(child for child in owner._children if not child.done()), task][:_MAX_CHILDREN]
    return task


def _thread_stack(thread: threading.Thread) -> list[tuple[FrameType, int]]:
    frame = sys._current_frames().get(thread.ident or 0)
    return list(traceback.walk_stack(frame))[::-1] if frame else []


def _awaiting(awaitable: object) -> Iterator[tuple[FrameType, int]]:
    """The frames of a suspended coroutine, outermost first. Task.get_stack gives only one."""
    while awaitable is not None:
        for prefix, link in (("cr", "cr_await"), ("ag", "ag_await"), ("gi", "gi_yieldfrom")):
            if frame := getattr(awaitable, f"{prefix}_frame", None):
                yield frame, frame.f_lineno
                awaitable = getattr(awaitable, link)
                break
        else:
            # What `async for` awaits has no attribute that leads to its generator.
            awaitable = next((inner for inner in gc.get_referents(awaitable) if hasattr(inner, "ag_frame")), None)
