"""What counts as an app, and which app a URL leads to."""

import functools

import aiohttp.web
import fastapi
import flask
import pytest

from pytest_klaus.transport.apps.recognition import NotAnApp, read


async def asgi(scope, receive, send): ...


def wsgi(environ, start_response): ...


def make_app(settings=None, testing=False): ...


class Middleware:
    def __call__(self, *arguments): ...


class AsyncMiddleware:
    async def __call__(self, *arguments): ...


@pytest.mark.parametrize(
    ("app", "is_asgi"),
    [
        (asgi, True),
        (fastapi.FastAPI(), True),
        (functools.partial(asgi), True),
        (lambda scope, receive, send: asgi(scope, receive, send), True),
        (AsyncMiddleware(), True),
        (wsgi, False),
        (flask.Flask("a"), False),
        (flask.Flask("a").wsgi_app, False),
        (Middleware(), False),
    ],
)
def test_the_two_kinds_are_told_apart(app, is_asgi):
    assert [placed.is_asgi for placed in read(app)] == [is_asgi]


@pytest.mark.parametrize(
    ("value", "words"),
    [
        (None, "None; is a return missing?"),
        ("main:app", "text; import the app and return it"),
        ([wsgi], "an object of the type list"),
        (make_app, "the function make_app, which takes other arguments; if it makes the app, call it"),
        (fastapi.FastAPI, "the class FastAPI, which takes other arguments"),
        (flask.Flask("a").test_client(), "flask.testing.FlaskClient; give the app, not a client for it"),
        (aiohttp.web.Application(), "an object of the type aiohttp.web_app.Application, which takes other arguments"),
        ({"api": wsgi}, "a mapping with a key that is no base URL"),
        ({"http://a:hunter2@a.test": wsgi}, "a mapping with a key that is no base URL"),
        ({"http://a.test": 3}, "for http://a.test an object of the type int"),
        ({"http://a.test": wsgi, "HTTP://A.test:80/": asgi}, "two apps for http://a.test"),
    ],
)
def test_what_is_no_app_is_named(value, words):
    with pytest.raises(NotAnApp) as raised:
        read(value)
    assert words in str(raised.value) and "hunter2" not in str(raised.value)


def test_each_base_url_has_its_app_and_other_hosts_are_on_the_network(visitor, api):
    shop, admin = flask.Flask("shop"), fastapi.FastAPI()
    shop.get("/<path:rest>")(lambda rest: ["shop", rest, flask.request.url_root])

    @admin.get("/users")
    def users(request: fastapi.Request):
        return ["admin", str(request.url_for("users"))]

    visitor.to({"https://a.test/": shop, "https://a.test/admin": admin, "http://b.test:81/v2": shop})
    assert visitor.ask("https://a.test/administer").json == ["shop", "administer", "https://a.test/"]
    assert visitor.ask("https://A.test:443/admin/users").json == ["admin", "https://a.test/admin/users"]
    assert visitor.ask("http://b.test:81/v2/teas").json == ["shop", "teas", "http://b.test:81/v2/"]
    assert visitor.ask("http://b.test:81/v3").error == "klaus_app has no app for this path of b.test:81, only for /v2"
    assert visitor.ask(f"{api.url}/reply?status=201").status == 201


def test_the_default_base_url_is_testserver_or_else_the_first(visitor):
    assert visitor.servers.apps({"http://a.test": wsgi, "http://testserver/": asgi}).base_url == "http://testserver"
    assert visitor.servers.apps({"https://a.test/v2/": wsgi, "http://b.test": asgi}).base_url == "https://a.test/v2"
    assert visitor.servers.apps({}) is None
