"""Against Flask, and against apps that speak WSGI themselves."""

import itertools
import sys
import threading
import time
from wsgiref.validate import validator

import flask
import pytest

TEXT = [("Content-Type", "text/plain")]


@pytest.fixture
def app():
    return flask.Flask(__name__)


def test_the_app_sees_the_request_as_from_a_server_on_the_callers_thread(visitor, app):
    @app.post("/files/<path:name>")
    def echo(name):
        request = flask.request
        seen = [name, request.host_url, request.args, request.headers["X-Name"], request.form, threading.get_ident()]
        return seen, {"Set-Cookie": "a=1"}

    headers = {"X-Name": "café", "Content-Type": "application/x-www-form-urlencoded"}
    response = visitor.to(app).ask("/files/é%2Fb c?q=é", "POST", headers, body=b"a=%C3%A9")
    assert response.json == ["é/b c", "http://testserver/", {"q": "é"}, "café", {"a": "é"}, threading.get_ident()]
    assert response.set_cookies == ["a=1"]


@pytest.mark.parametrize(("method", "body"), [("GET", b"abc"), ("POST", b"abc"), ("HEAD", b"")])
def test_the_standard_librarys_validator_is_content(visitor, method, body):
    def app(environ, start_response):
        start_response("200 OK", TEXT)(b"a")
        return [b"", b"b", b"c"]

    response = visitor.to(validator(app)).ask("/", method)
    assert (response.content, response.traceback) == (body, "")


@pytest.mark.parametrize("propagates", [False, True])
def test_an_exception_is_a_500_with_the_apps_own_frames_even_if_flask_catches_it(visitor, app, propagates):
    @app.get("/")
    def price():
        return {}["assam"]

    app.testing = propagates
    response = visitor.to(app).ask("/")
    assert response.status == 500
    title, place, *rest = response.traceback.split("\n")
    assert title == "Traceback (most recent call last):" and place.startswith(
        '  File "tests/transport/apps/test_wsgi.py"'
    )
    assert rest == ['    return {}["assam"]', "KeyError: 'assam'"]
    visitor.servers.close()
    assert not flask.got_request_exception.receivers


def test_an_endless_stream_is_read_piece_by_piece_and_closed(visitor, app):
    made = []

    @app.get("/")
    def stream():
        def events():
            try:
                for number in itertools.count():
                    made.append(number)
                    yield f"data: {flask.request.path}{number}\n\n"
            finally:
                made.append("closed")

        return flask.Response(flask.stream_with_context(events()), mimetype="text/event-stream")

    assert visitor.to(app).listen("/", 2).events == ["/0", "/1"]
    assert made == [0, 1, "closed"]


def slow(environ, start_response):
    time.sleep(0.3)
    start_response("200 OK", TEXT)
    return [b"late"]


def idles(environ, start_response):
    start_response("200 OK", TEXT)
    return itertools.repeat(b"")


def silent(environ, start_response):
    return []


def breaks_off(environ, start_response):
    start_response("200 OK", TEXT)
    yield b"a"
    raise KeyError("b")


def miscounts(environ, start_response):
    start_response("200 OK", [("Content-Length", "5")])
    return [b"abc"]


@pytest.mark.parametrize(
    ("app", "error"),
    [
        (slow, "timed out after 200 ms waiting for a response from the app at testserver"),
        (idles, "timed out after 200 ms waiting for a response from the app at testserver"),
        (silent, "the app at testserver returned without calling start_response"),
        (breaks_off, "the app at testserver raised KeyError before its response was complete"),
        (miscounts, "the app at testserver sent only 3 of the 5 bytes of its Content-Length"),
    ],
)
def test_a_broken_response_is_an_error(visitor, app, error):
    response = visitor.to(app).ask("/", timeout_ms=200 if "timed" in error else 30_000)
    assert response.error == error and ("in breaks_off" in response.traceback) == (app is breaks_off)


@pytest.mark.parametrize(
    ("status", "headers", "body", "words"),
    [
        (200, [], [], 'the status must be text such as "200 OK", not 200'),
        ("200 OK", [("A", 1)], [], "header 'A' must be str"),
        ("200 OK", [("A", "b\nc")], [], "holds a character that HTTP does not allow"),
        ("200 OK", [], ["text"], "must be bytes, not str"),
        ("200 OK", [], b"bare", "must return an iterable of bytes, not bytes"),
        ("200 OK", [], None, "must return an iterable of bytes, not NoneType"),
    ],
)
def test_what_a_server_would_refuse_is_a_500(visitor, status, headers, body, words):
    def app(environ, start_response):
        start_response(status, headers)
        return body

    response = visitor.to(app).ask("/")
    assert (response.status, response.text) == (500, "Internal Server Error") and words in response.traceback


def test_an_error_page_may_replace_the_head(visitor):
    def app(environ, start_response):
        start_response("200 OK", TEXT)
        try:
            raise KeyError("stock")
        except KeyError:
            start_response("503 Sorry", TEXT, sys.exc_info())
        yield b"later"

    response = visitor.to(app).ask("/")
    assert (response.status, response.text) == (503, "later") and response.traceback.endswith("KeyError: 'stock'")


def test_an_exception_as_the_response_is_closed_is_a_warning(visitor, app):
    @app.get("/")
    def read():
        response = flask.Response("fine")
        response.call_on_close(lambda: 1 / 0)
        return response

    response = visitor.to(app).ask("/")
    assert response.text == "fine" and "ZeroDivisionError" in response.traceback
    assert visitor.monitor.warnings == [("the app raised an exception after it had answered:", [response.traceback])]


def test_there_are_no_websockets(visitor, app):
    assert "WSGI has no WebSockets" in visitor.to(app).talk("/").error
