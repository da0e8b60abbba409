import asyncio
from contextlib import asynccontextmanager

import pytest
from fastapi import FastAPI, Request

from pytest_klaus.transport.apps import lifespan
from pytest_klaus.transport.deadline import Stop


def app_with(generator):
    app = FastAPI(lifespan=asynccontextmanager(generator))

    @app.get("/")
    async def read(request: Request):
        request.state.visits = getattr(request.state, "visits", 0) + 1
        return [request.state.visits, request.state.loop is asyncio.get_running_loop()]

    return app


async def answer(send):
    await send({"type": "http.response.start", "status": 204})
    await send({"type": "http.response.body"})


def test_it_runs_once_and_each_request_gets_a_copy_of_its_state(visitor):
    events = []

    async def life(app):
        events.append("up")
        yield {"loop": asyncio.get_running_loop()}
        events.append("down")

    app = app_with(life)
    visitor.to({"http://testserver": app, "http://other.test": app})
    assert events == []
    assert [visitor.ask(url).json for url in ("/", "/", "http://other.test")] == [[1, True]] * 3
    assert visitor.servers.close(keep=[app]) == [] and events == ["up"]
    assert visitor.servers.close() == [] and events == ["up", "down"]


def test_it_can_be_started_without_a_request(visitor):
    events = []

    async def life(app):
        events.append("up")
        yield

    visitor.servers.apps(app_with(life)).start(Stop())
    assert events == ["up"]


def test_a_slow_startup_counts_against_no_request(visitor):
    async def life(app):
        await asyncio.sleep(0.8)
        yield {"loop": None}

    response = visitor.to(app_with(life)).ask("/", timeout_ms=600)
    assert response.status == 200 and response.overhead_seconds >= 0.8


async def raises_at_once(scope, receive, send):
    if scope["type"] != "http":
        raise ValueError("HTTP only")
    await answer(send)


async def returns_at_once(scope, receive, send):
    if scope["type"] == "http":
        await answer(send)


async def answers_anything(scope, receive, send):
    await receive()
    await answer(send)


async def reads_a_body(scope, receive, send):
    assert (await receive())["body"] == b""
    await answer(send)


async def ends_after_startup(scope, receive, send):
    await (answer(send) if scope["type"] == "http" else send({"type": "lifespan.startup.complete"}))


@pytest.mark.parametrize("app", [raises_at_once, returns_at_once, answers_anything, reads_a_body, ends_after_startup])
def test_an_app_without_a_lifespan_works(visitor, app):
    response = visitor.to(app).ask("/")
    assert (response.status, response.traceback, visitor.monitor.warnings) == (204, "", [])


def test_a_failed_startup_is_tried_once_and_told_to_every_request(visitor):
    tries = []

    async def life(app):
        tries.append(1)
        raise ConnectionError("no database")
        yield

    for response in visitor.to(app_with(life)).ask("/"), visitor.talk("/"):
        assert response.error == "the app at testserver raised ConnectionError in its lifespan startup"
        assert "in life" in response.traceback and response.traceback.count("File") == 1
    assert tries == [1]


@pytest.mark.parametrize("says_so", [False, True])
def test_a_failed_startup_without_a_framework(visitor, says_so):
    async def app(scope, receive, send):
        await receive()
        if not says_so:
            raise OSError("no database")
        await send({"type": "lifespan.startup.failed", "message": "no database"})

    response = visitor.to(app).ask("/")
    assert response.error.endswith("its lifespan startup") and response.traceback.endswith("no database")


def test_a_startup_that_hangs(visitor, monkeypatch):
    monkeypatch.setattr(lifespan, "STARTUP_SECONDS", 0.1)

    async def life(app):
        await asyncio.sleep(3600)
        yield

    for response in visitor.to(app_with(life)).ask("/", timeout_ms=400), visitor.ask("/"):
        assert response.error == "the app at testserver did not finish its lifespan startup in 0.4 s"
        assert "in life\n    await asyncio.sleep(3600)" in response.traceback
    assert visitor.tasks_left() == 0


@pytest.mark.parametrize(
    ("seconds", "what"),
    [(0, "raised OSError in its lifespan shutdown"), (3600, "did not finish its lifespan shutdown in 0.5 s")],
)
def test_a_shutdown_that_fails_or_hangs(visitor, monkeypatch, seconds, what):
    monkeypatch.setattr(lifespan, "SHUTDOWN_SECONDS", 0.5)

    async def life(app):
        yield {"loop": None}
        await asyncio.sleep(seconds)
        raise OSError("cannot flush")

    visitor.to(app_with(life)).ask("/")
    (failure,) = visitor.servers.close()
    assert failure.what == what and "in life" in failure.tracebacks[0]
    assert visitor.tasks_left() == 0
