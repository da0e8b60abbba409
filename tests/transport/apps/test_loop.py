import asyncio
import signal
import threading

import pytest

from pytest_klaus.transport.deadline import Stop, Stopped
from tests.support.project import posix_only


async def running_loop():
    return asyncio.get_running_loop()


def test_every_coroutine_runs_on_the_same_loop(visitor):
    first, second = (visitor.transports.loop().run(running_loop(), Stop()) for _ in range(2))
    assert first is second
    visitor.transports.close()
    assert first.is_closed()


@pytest.mark.parametrize("kind", [TimeoutError, SystemExit, pytest.fail.Exception, asyncio.CancelledError])
def test_whatever_a_coroutine_raises_is_raised_to_the_caller(visitor, kind):
    async def work():
        raise kind("why")

    with pytest.raises(kind, match="why"):
        visitor.transports.loop().run(work(), Stop())


@pytest.mark.parametrize("kind", [Stopped, pytest.param(KeyboardInterrupt, marks=posix_only)])
def test_a_stop_or_ctrl_c_cancels_the_coroutine(visitor, kind):
    stop, ended = Stop(), []

    async def work():
        try:
            await asyncio.sleep(0.2)
            stop.request() if kind is Stopped else signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            await asyncio.sleep(3600)
        finally:
            ended.append(True)

    with pytest.raises(kind):
        visitor.transports.loop().run(work(), stop)
    assert ended == [True]


def test_closing_cancels_the_tasks_that_are_left(visitor):
    async def start():
        await asyncio.to_thread(int)
        return asyncio.create_task(asyncio.sleep(3600))

    task = visitor.transports.loop().run(start(), Stop())
    visitor.transports.close()
    assert task.cancelled()
