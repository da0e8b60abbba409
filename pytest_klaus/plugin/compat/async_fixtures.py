"""Which event loop each fixture belongs to. What an async fixture makes, such as a connection, works on no other.

Neither pytest-asyncio nor anyio tells its loop.

Leans on replacing a fixture's `func` while it is set up, as they do.
"""

import inspect
from collections.abc import AsyncIterator, Awaitable, Callable, Generator, Iterable, Iterator
from contextlib import ExitStack, aclosing, contextmanager, suppress
from functools import partial, wraps
from typing import TYPE_CHECKING, Any

import pytest

from pytest_klaus.plugin.collect.flow_test import FLOW_TEST

if TYPE_CHECKING:
    from pytest_klaus.transport.loop import BorrowedLoop, Loop


class AsyncFixtures:
    def __init__(self, config: pytest.Config, app_fixture: str) -> None:
        # Set by the session that runs flows.
        self.own_loop: Callable[[], Loop]
        self._has_anyio = config.pluginmanager.has_plugin("anyio")
        self._app_fixture = app_fixture
        # The fixtures that are set up, in that order. Empty until one has a loop.
        self._alive: dict[pytest.FixtureDef[Any], BorrowedLoop | None] = {}
        self._is_in_a_flow = False

    def loop_of(self, *names: str) -> "BorrowedLoop | None":
        """That of the first of these fixtures that has one which can run now."""
        loops = (self._loop_among([name]) for name in names)
        return next((loop for loop in loops if loop and not loop.waits_for_this_thread), None)

    def _loop_among(self, names: Iterable[str]) -> "BorrowedLoop | None":
        """That of the one that was set up last."""
        latest = {fixture.argname: loop for fixture, loop in self._alive.items()}
        return next((loop for name, loop in reversed(latest.items()) if loop and name in names), None)

    @contextmanager
    def running(self, names: Iterable[str]) -> Iterator[None]:
        with ExitStack() as stack:
            for loop in {*filter(None, map(self.loop_of, names))} if self._alive else ():
                stack.enter_context(loop.running())
            yield

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> None:
        self._is_in_a_flow = FLOW_TEST in item.stash

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_fixture_setup(
        self, fixturedef: pytest.FixtureDef[Any], request: pytest.FixtureRequest
    ) -> Generator[None, object, object]:
        __tracebackhide__ = True
        if self._alive:
            # An app also uses what an autouse fixture has prepared, such as the pool of a global engine.
            needs = request.fixturenames if fixturedef.argname == self._app_fixture else fixturedef.argnames
            self._alive[fixturedef] = self._loop_among(needs)
        if not _is_async(fixturedef.func):
            return (yield)
        if self._is_in_a_flow and self._has_anyio:
            # anyio takes on a fixture only if the test has asked for this one. With parameters, it cannot be had here.
            with suppress(pytest.fail.Exception):
                request.getfixturevalue("anyio_backend")
        with _replaced(fixturedef, _telling(fixturedef.func, partial(self._note_loop, fixturedef))):
            return (yield)

    @pytest.hookimpl(wrapper=True, trylast=True, specname="pytest_fixture_setup")
    def pytest_fixture_setup_if_no_plugin_does(self, fixturedef: pytest.FixtureDef[Any]) -> Generator[None, Any, Any]:
        """A flow is no async test, so anyio may have passed its fixture by."""
        __tracebackhide__ = True
        if not (self._is_in_a_flow and _is_async(fixturedef.func)):
            return (yield)
        with _replaced(fixturedef, partial(self._run, fixturedef, fixturedef.func)):
            return (yield)

    def pytest_fixture_post_finalizer(self, fixturedef: pytest.FixtureDef[Any]) -> None:
        if (loop := self._alive.pop(fixturedef, None)) and loop not in self._alive.values():
            loop.close()

    def _run(self, fixturedef: pytest.FixtureDef[Any], function: Any, /, **arguments: Any) -> Iterator[Any]:
        from pytest_klaus.transport.deadline import Stop

        def result(awaitable: Any) -> Any:
            with self.running([fixturedef.argname]):
                return (self.loop_of(fixturedef.argname) or self.own_loop()).run(awaitable, Stop())

        if inspect.isasyncgen(made := function(**arguments)):
            value, tear_down = result(_set_up(made))
            yield value
            result(tear_down())
        else:
            yield result(made)

    def _note_loop(self, fixturedef: pytest.FixtureDef[Any]) -> None:
        import asyncio
        import threading

        from pytest_klaus.transport.loop import THREAD_NAME, BorrowedLoop

        # Trio has no such loop.
        with suppress(RuntimeError):
            running = asyncio.get_running_loop()
            # Not if we run the fixture ourselves.
            if threading.current_thread().name != THREAD_NAME:
                known = (loop for loop in self._alive.values() if loop and loop.asyncio_loop is running)
                self._alive[fixturedef] = next(known, None) or BorrowedLoop(running)


def _is_async(function: Any) -> bool:
    """A method is left alone: it is bound anew for each test."""
    is_async = inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function)
    return is_async and inspect.isfunction(function)


async def _set_up(fixture: AsyncIterator[Any]) -> tuple[Any, Callable[[], Awaitable[None]]]:
    """Its value and its teardown. Both halves run in one task, as a task group and a context variable need."""
    import asyncio

    value, is_over = asyncio.get_running_loop().create_future(), asyncio.Event()

    async def whole() -> None:
        value.set_result(await anext(fixture))
        with suppress(asyncio.CancelledError):
            await is_over.wait()
        await anext(fixture, None)

    async def tear_down() -> None:
        is_over.set()
        await task

    task = asyncio.create_task(whole())
    await asyncio.wait([value, task], return_when=asyncio.FIRST_COMPLETED)
    return (value if value.done() else task).result(), tear_down


def _telling(function: Any, tell: Callable[[], None]) -> Any:
    async def returning(**arguments: Any) -> Any:
        __tracebackhide__ = True
        tell()
        return await function(**arguments)

    async def yielding(**arguments: Any) -> Any:
        __tracebackhide__ = True
        tell()
        async with aclosing(function(**arguments)) as values:
            async for value in values:
                yield value

    return wraps(function)(yielding if inspect.isasyncgenfunction(function) else returning)


@contextmanager
def _replaced(fixturedef: Any, function: Any) -> Iterator[None]:
    original, fixturedef.func = fixturedef.func, function
    try:
        yield
    finally:
        fixturedef.func = original
