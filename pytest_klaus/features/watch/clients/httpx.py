"""httpx and httpx2, sync and async, and the test clients that are built on them."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any
from weakref import WeakKeyDictionary

from pytest_klaus.features.watch.calls import UNDER_WAY, App, Call
from pytest_klaus.features.watch.clients import starlette
from pytest_klaus.features.watch.patches import Patches, Sending

# The responses whose bodies had not been read when they were handed to the test.
_streams: WeakKeyDictionary[Any, Call] = WeakKeyDictionary()


class _Send(Sending):
    def before(self) -> None:
        # The test clients of Starlette and Litestar have transports of their own.
        if callable(app := getattr(self.client, "app", None)):
            self.call.app = App(app)

    def answered(self, response: Any) -> Any:
        call = self.call
        for earlier in response.history:
            call.earlier.append(hop := Call(app=call.app, callers=call.callers))
            self._describe(hop, earlier)
            with suppress(RuntimeError):
                hop.seconds = earlier.elapsed.total_seconds()
        self._describe(call, response)
        if call.content is None:
            _streams[response] = call
        return response

    def raised(self) -> None:
        self._describe_request(self.call, self.argument("request"))

    def _describe(self, call: Call, response: Any) -> None:
        self._describe_request(call, response.request)
        call.status, call.response_headers = response.status_code, _lines(response.headers)
        # httpx says with a RuntimeError that a stream has not been read.
        with suppress(RuntimeError):
            call.content = response.content

    def _describe_request(self, call: Call, request: Any) -> None:
        call.method, call.url, call.headers, call.body = request.method, str(request.url), _lines(request.headers), None
        with suppress(RuntimeError):
            call.body = request.content
        call.route = self.call.routes.get(request.url.path)
        starlette.describe(call, request.url.path, self.call.scopes)


def _lines(headers: Any) -> list[tuple[str, str]]:
    return [(name.decode("latin-1"), value.decode("latin-1")) for name, value in headers.raw]


def _noting_app(original: Any) -> Any:
    def handle_request(transport: Any, request: Any) -> Any:
        __tracebackhide__ = True
        _note_app(transport)
        return original(transport, request)

    return handle_request


def _noting_app_async(original: Any) -> Any:
    async def handle_async_request(transport: Any, request: Any) -> Any:
        __tracebackhide__ = True
        _note_app(transport)
        return await original(transport, request)

    return handle_async_request


def _note_app(transport: Any) -> None:
    if (call := UNDER_WAY.get()) and call.app is None:
        call.app = App(transport.app)


def _noting_body(reading: Callable[[Call, Any], Any]) -> Callable[[Any], Any]:
    def wrap(original: Any) -> Any:
        def iter_bytes(response: Any, *arguments: Any, **keywords: Any) -> Any:
            chunks = original(response, *arguments, **keywords)
            call = _streams.pop(response, None) if _streams else None
            return reading(call, chunks) if call else chunks

        return iter_bytes

    return wrap


def watch(httpx: Any, patches: Patches) -> None:
    patches.around(httpx.Client, "send", _Send)
    patches.around(httpx.AsyncClient, "send", _Send)
    patches.replace(httpx.WSGITransport, "handle_request", _noting_app)
    patches.replace(httpx.ASGITransport, "handle_async_request", _noting_app_async)
    patches.replace(httpx.Response, "iter_bytes", _noting_body(Call.reading))
    patches.replace(httpx.Response, "aiter_bytes", _noting_body(Call.reading_async))
