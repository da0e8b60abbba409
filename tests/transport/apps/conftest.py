import asyncio
import threading

import pytest

from pytest_klaus.base.errors import StepError
from pytest_klaus.model.exchange import Response
from pytest_klaus.transport import sse
from pytest_klaus.transport.apps.monitor import Monitor
from pytest_klaus.transport.apps.mounts import AppServers
from pytest_klaus.transport.base import ConnectionSettings, Request
from pytest_klaus.transport.client import Client, Transports
from pytest_klaus.transport.deadline import Stop
from pytest_klaus.transport.http import fetch
from pytest_klaus.transport.websocket import connected
from tests.support.project import ROOT


class Visitor:
    """Talks to apps through the transports. An exchange gives its response, with `error` and `traceback` added."""

    def __init__(self):
        self.monitor = Monitor(ROOT)
        self.transports = Transports()
        self.servers = AppServers(self.monitor, self.transports.loop)
        self.stop = Stop()

    def to(self, value):
        self.client = Client(self.transports, ConnectionSettings(), None, lambda _: None, self.servers.apps(value))
        return self

    def ask(self, path, method="GET", headers=None, **keys):
        request = Request(method, f"http://testserver{path}" if path[0] == "/" else path, headers or {}, **keys)
        return self._exchange(lambda response: fetch(self.client, request, response, self.stop))

    def listen(self, path, count, max_duration_ms=20_000):
        def exchange(response):
            response.events = []
            sse.listen(
                self.client,
                Request("GET", f"http://testserver{path}", {}),
                response,
                self.stop,
                max_duration_ms=max_duration_ms,
                timeout_covers_stream=False,
                on_open=lambda: None,
                take=lambda event: response.events.append(event["data"]) or len(response.events) < count,
            )

        return self._exchange(exchange)

    def talk(self, path, *sent, count=0, subprotocols=(), max_duration_ms=20_000, **keys):
        def exchange(response):
            request = Request("WS", f"ws://testserver{path}" if path[0] == "/" else path, {}, **keys)
            limits = {"max_duration_ms": max_duration_ms, "subprotocols": list(subprotocols)}
            response.messages = []
            with connected(self.client, request, response, self.stop, **limits) as conversation:
                for text in sent:
                    conversation.send(text)
                while len(response.messages) < count and (message := conversation.receive()) is not None:
                    response.messages.append(message)
                response.closed = conversation.closed

        return self._exchange(exchange)

    def tasks_left(self):
        async def others():
            return len(asyncio.all_tasks()) - len(["this one", "the loop's own"])

        return self.transports.loop().run(others(), Stop())

    def _exchange(self, exchange):
        response = Response()
        response.error = None
        try:
            exchange(response)
        except StepError as error:
            response.error = str(error)
        response.traceback = "\n".join(response.tracebacks)
        return response


@pytest.fixture
def visitor():
    before = set(threading.enumerate())
    yield (visitor := Visitor())
    failures = visitor.servers.close()
    visitor.transports.close()
    assert failures == []
    # anyio keeps its idle threads, which are daemons, for the next event loop.
    assert [thread for thread in set(threading.enumerate()) - before if not thread.name.startswith("AnyIO")] == []
