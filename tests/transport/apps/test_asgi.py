"""HTTP and event streams, against FastAPI and against apps that speak ASGI themselves."""

import asyncio
import itertools
import sys
import threading
import time

import pytest
from fastapi import BackgroundTasks, Depends, FastAPI, Request
from fastapi.middleware.gzip import GZipMiddleware
from fastapi.responses import PlainTextResponse, RedirectResponse, StreamingResponse

from pytest_klaus.transport.apps import asgi
from pytest_klaus.transport.cookies import Jar
from pytest_klaus.transport.deadline import Stopped

START = {"type": "http.response.start", "status": 200}
BODY = {"type": "http.response.body", "body": b"abc"}


@pytest.fixture
def app():
    return FastAPI()


def with_middleware(app):
    """This kind runs the endpoint in a task of its own."""

    @app.middleware("http")
    async def passing(request, call_next):
        return await call_next(request)


def sending(*messages):
    async def app(scope, receive, send):
        assert scope["type"] == "http"
        for message in messages:
            await send(message)

    return app


def test_the_app_sees_the_request_as_from_a_server(visitor, app):
    @app.post("/files/{name:path}")
    async def echo(name: str, request: Request):
        seen = {"name": name, "url": str(request.base_url), "query": dict(request.query_params)}
        return seen | {"headers": dict(request.headers), "body": (await request.body()).decode()}

    answer = visitor.to(app).ask("/files/é%2Fb c?q=é&r=%26", "POST", {"X-Name": "café"}, body=b"x" * 200_000).json
    assert (answer["name"], answer["query"]) == ("é/b c", {"q": "é", "r": "&"})
    assert (answer["url"], answer["body"]) == ("http://testserver/", "x" * 200_000)
    assert answer["headers"].items() >= {"host": "testserver", "x-name": "café", "content-length": "200000"}.items()


def test_redirects_cookies_compression_and_the_size_limit_hold(visitor, app):
    app.add_middleware(GZipMiddleware)

    @app.get("/in")
    def sign_in():
        return RedirectResponse("/home", headers={"Set-Cookie": "id=7"})

    @app.get("/home")
    def home(request: Request):
        return PlainTextResponse(f"{request.url.scheme} {request.cookies['id']} " * 1000)

    response = visitor.to(app).ask("https://testserver/in", max_redirects=1, jar=Jar())
    assert (response.text, response.headers["content-encoding"]) == ("https 7 " * 1000, "gzip")
    assert (
        "larger than the limit of 100 bytes"
        in visitor.ask("https://testserver/in", max_redirects=1, jar=Jar(), max_bytes=100).error
    )


@pytest.mark.parametrize(("method", "status"), [("HEAD", 200), ("GET", 204), ("GET", 304)])
def test_a_response_that_has_no_body_in_http_has_none_here(visitor, method, status):
    response = visitor.to(sending(START | {"status": status}, BODY)).ask("/", method)
    assert (response.status, response.content, response.error) == (status, b"", None)


def test_dependency_overrides_apply(visitor, app):
    def user():
        return "real"

    app.get("/")(lambda name=Depends(user): name)  # noqa: B008
    assert visitor.to(app).ask("/").json == "real"
    app.dependency_overrides[user] = lambda: "stand-in"
    assert visitor.ask("/").json == "stand-in"


@pytest.mark.parametrize("has_middleware", [False, True])
@pytest.mark.parametrize("path", ["/sync", "/async"])
def test_an_exception_is_a_500_with_the_apps_own_frames(visitor, app, path, has_middleware):
    def price_of(sku):
        return {}[sku]

    @app.get("/sync")
    def blocking():
        return price_of("assam")

    @app.get("/async")
    async def awaiting():
        return price_of("assam")

    if has_middleware:
        with_middleware(app)
    response = visitor.to(app).ask(path)
    assert (response.status, response.text, response.error) == (500, "Internal Server Error", None)
    assert response.traceback.endswith("in price_of\n    return {}[sku]\nKeyError: 'assam'")
    assert response.traceback.count("Traceback") == 1
    files = {line.split('"')[1] for line in response.traceback.split("\n") if line.startswith("  File")}
    assert files == {"tests/transport/apps/test_asgi.py"}
    assert visitor.monitor.warnings == []


def test_a_traceback_has_the_cause_and_the_place_in_a_library(visitor, app):
    @app.get("/")
    async def read():
        try:
            await asyncio.sleep("soon")
        except TypeError as error:
            raise LookupError("no stock\nat all") from error

    first, link, second = visitor.to(app).ask("/").traceback.split("\n\n")
    assert "in read" in first and "asyncio" in first and "\nTypeError" in first
    assert link == "That caused:" and second.endswith("\nLookupError: no stock\nat all")


def test_a_traceback_without_a_frame_of_the_app_shows_where_it_was_raised(visitor, app):
    app.get("/", response_model=int)(lambda: "many")
    lines = visitor.to(app).ask("/").traceback.split("\n")
    assert lines[1].startswith('  File "site-packages/fastapi/') and "ResponseValidationError" in lines[3]


def test_endless_recursion_is_shown_briefly(visitor, app):
    @app.get("/")
    async def again():
        await again()

    traceback = visitor.to(app).ask("/").traceback
    assert "RecursionError" in traceback and traceback.count("\n") < 70


@pytest.mark.parametrize("in_a_task", [False, True])
def test_the_loop_outlives_an_app_that_exits(visitor, app, in_a_task):
    async def leave():
        sys.exit(3)

    @app.get("/exit")
    async def exits():
        await (asyncio.create_task(leave()) if in_a_task else leave())

    app.get("/")(lambda: "still here")
    response = visitor.to(app).ask("/exit")
    assert response.status == 500 and response.traceback.endswith("SystemExit: 3")
    assert visitor.ask("/").json == "still here"


@pytest.mark.parametrize(
    ("messages", "error"),
    [
        ([], "returned without starting a response"),
        ([START], "returned before its response was complete"),
        ([START, START], "raised RuntimeError before its response was complete"),
        ([START, BODY | {"body": "text"}], "raised TypeError before its response was complete"),
        ([START | {"headers": [(b"content-length", b"2")]}, BODY], "sent more than the 2 bytes of its Content-Length"),
        ([START | {"headers": [(b"content-length", b"4")]}, BODY], "sent only 3 of the 4 bytes of its Content-Length"),
    ],
)
def test_a_broken_response_is_an_error(visitor, messages, error):
    assert visitor.to(sending(*messages)).ask("/").error == f"the app at testserver {error}"


@pytest.mark.parametrize(
    ("message", "words"),
    [
        (BODY, "http.response.body where http.response.start was due"),
        (START | {"status": "200"}, "'200' is not the status of an HTTP response"),
        (START | {"headers": [("a", "b")]}, "headers must be bytes"),
        (START | {"headers": [(b"a", b"b\r\nc: d")]}, "holds a character that HTTP does not allow"),
    ],
)
def test_a_message_that_a_server_would_refuse_raises_in_the_app(visitor, message, words):
    response = visitor.to(sending(message)).ask("/")
    assert response.status == 500 and words in response.traceback and "await send(message)" in response.traceback


@pytest.mark.parametrize("has_middleware", [False, True])
def test_an_app_that_hangs_is_shown_where_it_waits_and_is_cancelled(visitor, app, has_middleware):
    @app.get("/")
    async def hang():
        await asyncio.sleep(3600)

    if has_middleware:
        with_middleware(app)
    response = visitor.to(app).ask("/", timeout_ms=500)
    assert response.error == "timed out after 500 ms waiting for a response from the app at testserver"
    assert "in hang\n    await asyncio.sleep(3600)" in response.traceback
    assert visitor.tasks_left() == len(["the lifespan"])
    assert visitor.monitor.warnings == []


def test_a_body_that_hangs_is_shown_where_it_waits(visitor, app):
    async def pieces():
        yield "one"
        await asyncio.sleep(3600)

    app.get("/")(lambda: StreamingResponse(pieces()))
    response = visitor.to(app).ask("/", timeout_ms=500)
    assert "the rest of the response" in response.error and "in pieces\n    await asyncio.sleep" in response.traceback


@pytest.mark.parametrize(("path", "title"), [("/sync", "Busy in a thread"), ("/async", "Blocking the event loop")])
def test_code_that_blocks_is_shown_and_the_timeout_holds(visitor, app, path, title):
    released = threading.Event()

    @app.get("/sync")
    def in_a_thread():
        released.wait(60)

    @app.get("/async")
    async def on_the_loop():
        released.wait(60)

    response = visitor.to(app).ask(path, timeout_ms=500)
    released.set()
    assert response.error.startswith("timed out after 500 ms")
    assert response.traceback.startswith(title) and "released.wait(60)" in response.traceback
    assert visitor.ask(path).status == 200


def test_only_the_thread_of_the_request_that_hangs_is_shown(visitor, app):
    released = threading.Event()

    @app.get("/first")
    def first():
        released.wait(60)

    @app.get("/second")
    def second():
        released.wait(60)

    visitor.to(app).ask("/first", timeout_ms=200)
    response = visitor.ask("/second", timeout_ms=200)
    released.set()
    assert "in second" in response.traceback and "in first" not in response.traceback


def test_a_stop_ends_the_wait_and_the_call(visitor, app):
    @app.get("/")
    async def hang():
        visitor.stop.request()
        await asyncio.sleep(3600)

    with pytest.raises(Stopped):
        visitor.to(app).ask("/")
    assert visitor.tasks_left() == len(["the lifespan"])


def test_time_in_the_debugger_does_not_count(visitor, app):
    @app.get("/")
    async def debugged():
        visitor.monitor.pause()
        time.sleep(0.8)
        visitor.monitor.resume()

    assert visitor.to(app).ask("/", timeout_ms=500).status == 200


@pytest.mark.parametrize("has_middleware", [False, True])
def test_an_endless_stream_is_read_as_it_comes_and_then_closed(visitor, app, has_middleware):
    ended = []

    async def events():
        try:
            for number in itertools.count():
                yield f"data: {number}\n\n"
                await asyncio.sleep(0 if number < 99 else 3600)
        finally:
            ended.append(True)

    app.get("/")(lambda: StreamingResponse(events(), media_type="text/event-stream"))
    if has_middleware:
        with_middleware(app)
    for response in visitor.to(app).listen("/", 100), visitor.listen("/", 101, max_duration_ms=1000):
        assert (response.events, response.error, response.traceback) == ([str(n) for n in range(100)], None, "")
    assert ended == [True, True]


def test_a_stream_that_never_waits_or_listens_is_held_back_and_then_cancelled(visitor):
    sent_in_time = []

    async def app(scope, receive, send):
        assert scope["type"] == "http"
        await send(START | {"headers": [(b"content-type", b"text/event-stream")]})
        await receive()
        disconnect = asyncio.ensure_future(receive())
        while True:
            await send({"type": "http.response.body", "body": b"data: x\n\n", "more_body": True})
            sent_in_time.extend([] if disconnect.done() else [1])

    assert visitor.to(app).listen("/", 3).events == ["x"] * 3
    assert len(sent_in_time) < 50 and visitor.tasks_left() == 0


def test_a_quick_background_task_is_done_when_the_step_ends_and_a_slow_one_goes_on(visitor, app, monkeypatch):
    monkeypatch.setattr("pytest_klaus.transport.apps.asgi_call.LINGER_SECONDS", 1)
    done, released = [], threading.Event()

    @app.post("/{kind}")
    def start(kind: str, tasks: BackgroundTasks):
        tasks.add_task(lambda: (released.wait(60) if kind == "slow" else time.sleep(0.02), done.append(kind)))

    assert visitor.to(app).ask("/quick", "POST").status == 200 and done == ["quick"]
    response = visitor.ask("/slow", "POST", timeout_ms=900)
    assert response.status == 200 and response.overhead_seconds >= 1 and done == ["quick"]
    threading.Timer(0.1, released.set).run()
    assert visitor.servers.close() == [] and done == ["quick", "slow"]


@pytest.mark.parametrize("seconds", [0, 0.6])
def test_an_exception_after_a_good_response_is_a_warning(visitor, app, seconds):
    async def send_mail():
        await asyncio.sleep(seconds)
        raise ConnectionError("no mail server")

    @app.post("/")
    def order(tasks: BackgroundTasks):
        tasks.add_task(send_mail)

    assert visitor.to(app).ask("/", "POST").status == 200
    visitor.servers.close()
    [(message, [traceback])] = visitor.monitor.warnings
    assert "after it had answered" in message and traceback.endswith("ConnectionError: no mail server")


def test_a_background_task_that_never_ends_is_cancelled_at_shutdown(visitor, app, monkeypatch):
    monkeypatch.setattr(asgi, "DRAIN_SECONDS", 0.1)

    async def for_ever():
        await asyncio.sleep(3600)

    @app.post("/")
    def order(tasks: BackgroundTasks):
        tasks.add_task(for_ever)

    visitor.to(app).ask("/", "POST")
    visitor.servers.close()
    [(message, [stack])] = visitor.monitor.warnings
    assert "was cancelled" in message and "in for_ever" in stack and visitor.tasks_left() == 0
