"""What passes in this process passes on uvicorn and waitress, and what works there works here."""

import socket
import threading
from contextlib import contextmanager

import pytest
import uvicorn
import waitress

from tests.support.project import wait_until

LENGTH = ("Content-Length", "2")
# A status, the headers and the pieces of a body.
ANSWERS = {
    "plain": (200, [LENGTH], [b"ok"]),
    "no length": (200, [], [b"o", b"", b"k"]),
    "space after a value": (200, [("X-A", "b ")], [b"ok"]),
    "space before a value": (200, [("X-A", " b")], [b"ok"]),
    "tab in a value": (200, [("X-A", "b\tc")], [b"ok"]),
    "form feed in a value": (200, [("X-A", "b\fc")], [b"ok"]),
    "escape in a value": (200, [("X-A", "b\x1bc")], [b"ok"]),
    "empty value": (200, [("X-A", "")], [b"ok"]),
    "Latin-1 value": (200, [("X-A", "é")], [b"ok"]),
    "line break in a value": (200, [("X-A", "b\r\nX-B: c")], [b"ok"]),
    "length of letters": (200, [("Content-Length", "abc")], [b"ok"]),
    "empty length": (200, [("Content-Length", "")], [b"ok"]),
    "length twice": (200, [LENGTH, LENGTH], [b"ok"]),
    "two lengths": (200, [LENGTH, ("Content-Length", "3")], [b"ok"]),
    "short body": (200, [("Content-Length", "3")], [b"ok"]),
    "Connection": (200, [("Connection", "close")], [b"ok"]),
    "Keep-Alive": (200, [("Keep-Alive", "timeout=5")], [b"ok"]),
    "Upgrade": (200, [("Upgrade", "h2c")], [b"ok"]),
    "chunked": (200, [("Transfer-Encoding", "chunked")], [b"ok"]),
    "another transfer encoding": (200, [("Transfer-Encoding", "gzip")], [b"ok"]),
    "204": (204, [], []),
    "status 100": (100, [], []),
    "status 299": (299, [], [b"ok"]),
    "status 600": (600, [], [b"ok"]),
}
ACCEPT, CLOSE, HELLO = (
    {"type": "websocket.accept"},
    {"type": "websocket.close"},
    {"type": "websocket.send", "text": "a"},
)
# What the client offers, and what the app sends before it returns.
TALKS = {
    "plain": ([], [ACCEPT, HELLO, CLOSE]),
    "no close": ([], [ACCEPT, HELLO]),
    "offered subprotocol": (["a", "b"], [ACCEPT | {"subprotocol": "b"}, HELLO, CLOSE]),
    "other subprotocol": (["a"], [ACCEPT | {"subprotocol": "b"}, HELLO, CLOSE]),
    "subprotocol that nobody offered": ([], [ACCEPT | {"subprotocol": "b"}, HELLO, CLOSE]),
    "extension that nobody offered": ([], [ACCEPT | {"headers": [(b"sec-websocket-extensions", b"x")]}, HELLO, CLOSE]),
    "space after a value": ([], [ACCEPT | {"headers": [(b"x-a", b"b ")]}, HELLO, CLOSE]),
    "half a surrogate pair": ([], [ACCEPT, HELLO | {"text": "\ud800"}, CLOSE]),
    "own close code": ([], [ACCEPT, HELLO, CLOSE | {"code": 4000}]),
    "close code out of range": ([], [ACCEPT, HELLO, CLOSE | {"code": 42}]),
    "refusal": ([], [CLOSE]),
}


async def asgi(scope, receive, send):
    name = scope["path"][1:]
    await receive()
    if scope["type"] == "websocket":
        for message in TALKS[name][1]:
            await send(message)
        return
    status, headers, pieces = ANSWERS[name]
    lines = [(key.lower().encode(), value.encode("latin-1")) for key, value in headers]
    await send({"type": "http.response.start", "status": status, "headers": lines})
    for piece in pieces:
        await send({"type": "http.response.body", "body": piece, "more_body": True})
    await send({"type": "http.response.body"})


def wsgi(environ, start_response):
    status, headers, pieces = ANSWERS[environ["PATH_INFO"][1:]]
    start_response(f"{status} X", headers)
    return iter(pieces)


@contextmanager
def on_a_thread(run, stop):
    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop()
        thread.join(5)


@pytest.fixture(scope="module")
def servers():
    """The address of each app."""
    config = uvicorn.Config(asgi, lifespan="off", http="h11", ws="wsproto", log_level="critical", log_config=None)
    of_asgi, of_wsgi = uvicorn.Server(config), waitress.create_server(wsgi, host="127.0.0.1", port=0)
    with (
        socket.create_server(("127.0.0.1", 0)) as listener,
        on_a_thread(lambda: of_asgi.run([listener]), lambda: setattr(of_asgi, "should_exit", True)),
        on_a_thread(
            of_wsgi.run, lambda: (of_wsgi.task_dispatcher.shutdown(), of_wsgi.trigger.pull_trigger(of_wsgi.close))
        ),
    ):
        wait_until(lambda: of_asgi.started)
        yield {asgi: f"127.0.0.1:{listener.getsockname()[1]}", wsgi: f"127.0.0.1:{of_wsgi.effective_port}"}


def outcome(response, *parts):
    is_good = response.error is None and response.status != 500
    return (
        (response.status, response.headers.get("x-a"), *(getattr(response, part) for part in parts))
        if is_good
        else None
    )


@pytest.mark.parametrize("app", [asgi, wsgi], ids=["uvicorn", "waitress"])
@pytest.mark.parametrize("name", ANSWERS)
def test_a_response(servers, visitor, app, name):
    here, there = (
        visitor.to(app).ask(f"http://{host}/{name}", timeout_ms=1000) for host in ("testserver", servers[app])
    )
    assert outcome(here, "content") == outcome(there, "content"), (here.error, here.traceback, there.error)


@pytest.mark.parametrize("name", TALKS)
def test_a_websocket(servers, visitor, name):
    here, there = (
        visitor.to(asgi).talk(f"ws://{host}/{name}", count=9, subprotocols=TALKS[name][0], max_duration_ms=1000)
        for host in ("testserver", servers[asgi])
    )
    assert outcome(here, "messages", "closed") == outcome(there, "messages", "closed"), (here.error, there.error)
