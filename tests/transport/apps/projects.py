"""For tests that run pytest on a project with an app of its own."""

from tests.support.project import get

APP = """
import asyncio
import os
import threading
from contextlib import asynccontextmanager

from fastapi import BackgroundTasks, FastAPI, Request, WebSocket
from fastapi.responses import StreamingResponse


def note(event):
    with open("events.txt", "a", encoding="utf-8") as file:
        print(event, file=file)


def make_app(name="app"):
    @asynccontextmanager
    async def lifespan(app):
        note(f"{name} up")
        app.state.loop = asyncio.get_running_loop()
        if os.environ.get("BREAK") == "startup":
            raise OSError("no database at " + os.environ["PASSWORD"])
        yield {"name": name}
        if os.environ.get("BREAK") == "shutdown":
            raise OSError("no database at " + os.environ["PASSWORD"])
        note(f"{name} down")

    app = FastAPI(lifespan=lifespan)
    guests = []

    @app.get("/name")
    def read_name(request: Request):
        return request.state.name

    @app.api_route("/boom", methods=["GET", "POST"])
    def boom(request: Request):
        stock = {"sencha": 3}
        return stock[f"<b>{request.query_params.get('sku')}</b> {request.headers.get('authorization')}"]

    @app.get("/boom-later")
    def boom_later(request: Request, tasks: BackgroundTasks):
        tasks.add_task(boom, request)

    @app.get("/hang")
    async def hang():
        note("hanging")
        await asyncio.sleep(3600)

    @app.get("/hang-elsewhere")
    async def hang_elsewhere():
        await asyncio.Event().wait()

    @app.get("/debug")
    async def debug():
        answer = 6 * 7
        breakpoint()
        return answer

    @app.get("/meet")
    async def meet(n: int):
        guests.append(1)
        while len(guests) < n:
            await asyncio.sleep(0.01)

    @app.get("/ticks")
    def ticks():
        async def events():
            while True:
                yield f"data: {len(guests)}\\n\\n"
                await asyncio.sleep(0.01)

        return StreamingResponse(events(), media_type="text/event-stream")

    @app.websocket("/ws")
    async def greet(socket: WebSocket):
        await socket.accept()
        await socket.send_text(socket.state.name)
        await socket.close()

    return app
"""

FLASK_APP = """
import threading
import time

import flask

app = flask.Flask("app")


@app.get("/name")
def read_name():
    return flask.jsonify(threading.current_thread().name)


@app.get("/boom")
def boom():
    stock = {"sencha": 3}
    return stock["assam"]


@app.get("/hang")
def hang():
    time.sleep(3600)


@app.get("/debug")
def debug():
    answer = 6 * 7
    breakpoint()
    return str(answer)
"""

_CONFTEST = """
import threading

import pytest

from main import make_app, note


def pytest_unconfigure():
    # anyio keeps its idle threads for the next event loop.
    assert [thread.name for thread in threading.enumerate() if "AnyIO" not in thread.name] == ["MainThread"]


@pytest.fixture({options})
def klaus_app(request):
    yield {value}
    note("torn down")
"""


def serve(project, value="make_app()", options='scope="session"'):
    project.write("main.py", APP)
    project.write("flask_main.py", FLASK_APP)
    imports = "import flask_main\n" if "flask_main" in value else ""
    project.write("conftest.py", imports + _CONFTEST.format(value=value, options=options))


def events(project):
    return project.read("events.txt").splitlines()


def ask(path, name=None, status=200, **keys):
    return get("{{baseUrl}}" + path, name or path, status, **keys)


def named(name):
    return ask("/name", check={"body": [{"path": "$", "equals": name}]})
