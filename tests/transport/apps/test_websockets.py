import asyncio

import pytest
from fastapi import FastAPI, WebSocket, WebSocketDisconnect
from fastapi.responses import PlainTextResponse

from pytest_klaus.transport.base import Close


def serving(endpoint):
    async def route(socket: WebSocket):
        await endpoint(socket)

    app = FastAPI()
    app.websocket("/")(route)
    return app


def test_a_conversation_and_its_end(visitor):
    seen = []

    async def echo(socket):
        await socket.accept(socket.scope["subprotocols"][1], [(b"x-room", socket.query_params["room"].encode())])
        await socket.send_bytes(b"\0\1")
        try:
            while True:
                seen.append(await socket.receive_text())
                await socket.send_text(seen[-1].upper())
        except WebSocketDisconnect as disconnect:
            seen.append(disconnect.code)

    response = visitor.to(serving(echo)).talk("/?room=7", "é", "b", count=3, subprotocols=["v1", "v2"])
    assert (response.messages, seen) == (["AAE=", "É", "B"], ["é", "b", 1000])
    assert (response.headers["sec-websocket-protocol"], response.headers["x-room"]) == ("v2", "7")


async def never_catches_the_disconnect(socket):
    await socket.accept()
    await socket.send_text("x")
    await socket.receive_text()


async def only_sends(socket):
    await socket.accept()
    while True:
        await socket.send_text("x")


async def sleeps(socket):
    await socket.accept()
    await socket.send_text("x")
    await asyncio.sleep(3600)


@pytest.mark.parametrize("endpoint", [never_catches_the_disconnect, only_sends, sleeps])
def test_leaving_ends_the_call_without_a_complaint(visitor, endpoint):
    response = visitor.to(serving(endpoint)).talk("/", count=1)
    assert (response.messages, response.error, response.traceback) == (["x"], None, "")
    assert visitor.monitor.warnings == [] and visitor.tasks_left() == len(["the lifespan"])


def test_silence_ends_the_step_and_is_no_error(visitor):
    response = visitor.to(serving(sleeps)).talk("/", count=2, max_duration_ms=600)
    assert (response.messages, response.error, response.traceback) == (["x"], None, "")


def test_the_size_limit_holds(visitor):
    assert "limit of 100 bytes" in visitor.to(serving(only_sends)).talk("/", count=1000, max_bytes=100).error


def test_the_app_closes_or_returns(visitor):
    async def brief(socket):
        await socket.accept()
        await socket.send_text("x")
        if socket.query_params:
            await socket.close(4001, "bye")

    closed, left = (visitor.to(serving(brief)).talk(path, count=5) for path in ("/?close=1", "/"))
    assert (closed.messages, closed.closed, left.messages) == (["x"], Close(4001, "bye"), ["x"])
    assert "returned without closing the WebSocket" in left.error


async def closes(socket):
    await socket.close()


async def denies(socket):
    await socket.send_denial_response(PlainTextResponse("no", 401))


async def raises(socket):
    raise KeyError("room")


async def returns(socket):
    pass


async def hangs(socket):
    await asyncio.sleep(3600)


async def raises_later(socket):
    await socket.accept()
    raise KeyError("room")


@pytest.mark.parametrize(
    ("endpoint", "error", "has_frames"),
    [
        (closes, "testserver refused the WebSocket with status 403", False),
        (denies, "testserver refused the WebSocket with status 401", False),
        (raises, "testserver refused the WebSocket with status 500", True),
        (returns, "the app at testserver returned without accepting or refusing the WebSocket", False),
        (hangs, "timed out after 500 ms waiting for a response from the app at testserver", True),
        (raises_later, "the app at testserver raised KeyError while the WebSocket was open", True),
    ],
)
def test_what_goes_wrong_is_worded(visitor, endpoint, error, has_frames):
    response = visitor.to(serving(endpoint)).talk("/", count=1, timeout_ms=500)
    assert response.error == error
    assert f"in {endpoint.__name__}\n" in response.traceback if has_frames else response.traceback == ""
