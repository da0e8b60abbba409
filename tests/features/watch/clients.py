"""One small API in each framework, and a conftest for each client, whose fixture `api` sends requests to it."""

STARLETTE = """
import asyncio
from fastapi import APIRouter, FastAPI, Request
from fastapi.responses import JSONResponse, RedirectResponse, Response, StreamingResponse

app, router = FastAPI(), APIRouter()

@router.get("/{name}")
def item(name: str):
    return {"name": name}

app.include_router(router, prefix="/items")

@app.post("/login")
async def login(request: Request):
    response = JSONResponse({"token": "k3JdP0qLx8VbN2mZ7tRw", "size": len(await request.body())})
    response.set_cookie("sid", "Zx81bQ7mP2vL9sKd")
    return response

@app.get("/old")
def old():
    return RedirectResponse("/items/tea")

@app.get("/lines")
def lines():
    return StreamingResponse(iter([b"one ", b"two"]), media_type="text/plain")

@app.get("/odd")
def odd():
    return Response(b"\\xff\\0{", media_type="application/json")

@app.get("/boom/{name}")
def boom(name: str):
    raise KeyError(name)
"""
FLASK = """
from flask import Flask, Response, jsonify, redirect, request

app = Flask("shop")
app.testing = True

@app.get("/items/<string:name>")
def item(name):
    return {"name": name}

@app.post("/login")
def login():
    response = jsonify(token="k3JdP0qLx8VbN2mZ7tRw", size=len(request.get_data()))
    response.set_cookie("sid", "Zx81bQ7mP2vL9sKd")
    return response

app.add_url_rule("/old", "old", lambda: redirect("/items/tea"))
app.add_url_rule("/lines", "lines", lambda: Response(iter([b"one ", b"two"]), mimetype="text/plain"))
app.add_url_rule("/odd", "odd", lambda: Response(b"\\xff\\0{", mimetype="application/json"))
app.add_url_rule("/boom/<name>", "boom", lambda name: {}[name])
"""
DJANGO = """
import django
from django.conf import settings

settings.configure(ROOT_URLCONF=__name__, ALLOWED_HOSTS=["*"], SECRET_KEY="x", INSTALLED_APPS=[
    "django.contrib.auth", "django.contrib.contenttypes"])
django.setup()

from django.http import HttpResponse, HttpResponseRedirect, JsonResponse, StreamingHttpResponse
from django.urls import include, path, re_path

def login(request):
    response = JsonResponse({"token": "k3JdP0qLx8VbN2mZ7tRw", "size": len(request.body)})
    response.set_cookie("sid", "Zx81bQ7mP2vL9sKd")
    return response

urlpatterns = [
    path("items/", include([re_path(r"^(?P<name>[^/.]+)/?$", lambda request, name: JsonResponse({"name": name}))])),
    path("login", login),
    path("old", lambda request: HttpResponseRedirect("/items/tea")),
    path("lines", lambda request: StreamingHttpResponse(iter([b"one ", b"two"]), content_type="text/plain")),
    path("odd", lambda request: HttpResponse(b"\\xff\\0{", content_type="application/json")),
    path("boom/<str:name>", lambda request, name: {}[name]),
]
"""
_FIXTURE = """
import asyncio, pytest
from main import *
{imports}

class Api:
    def __init__(self):
        self.client = {client}

    def get(self, path):
        response = {wait}(self.client.get({origin} + path, {follow}=True))
        return response.status_code, {content}

    def post(self, path, body, content_type):
        response = {wait}(self.client.post({origin} + path, {post}))
        return response.status_code, {content}

@pytest.fixture
def api():
    return Api()
"""
_HTTPX = {"follow": "follow_redirects", "content": "response.content", "wait": "", "origin": "''"}
_HTTPX["post"] = "content=body, headers={'Content-Type': content_type}"
_DJANGO = _HTTPX | {"follow": "follow", "content": "response.getvalue()", "post": "body, content_type=content_type"}
_REQUESTS = _HTTPX | {"follow": "allow_redirects", "post": "data=body, headers={'Content-Type': content_type}"}
_FLASK = _HTTPX | {"content": "response.data", "post": "data=body, content_type=content_type"}


def _asgi(name):
    client = f"{name}.AsyncClient(transport={name}.ASGITransport(app), base_url='http://test')"
    return STARLETTE, f"import {name}", client, _HTTPX | {"wait": "asyncio.run"}


_CLIENTS = {
    "TestClient": (STARLETTE, "from fastapi.testclient import TestClient", "TestClient(app)", _HTTPX),
    "httpx async": _asgi("httpx"),
    "httpx2 async": _asgi("httpx2"),
    "httpx aliased": (STARLETTE, "import httpx2; httpx2.alias_httpx(); import httpx", *_asgi("httpx")[2:]),
    "httpx WSGI": (
        FLASK,
        "import httpx",
        "httpx.Client(transport=httpx.WSGITransport(app), base_url='http://t')",
        _HTTPX,
    ),
    "Flask": (FLASK, "", "app.test_client()", _FLASK),
    "Django": (DJANGO, "from django.test import Client", "Client()", _DJANGO),
    "Django async": (DJANGO, "from django.test import AsyncClient", "AsyncClient()", _DJANGO | {"wait": "asyncio.run"}),
    "APIClient": (DJANGO, "from rest_framework.test import APIClient", "APIClient()", _DJANGO),
    "RequestsClient": (
        DJANGO,
        "from rest_framework.test import RequestsClient",
        "RequestsClient()",
        _REQUESTS | {"origin": "'http://testserver'"},
    ),
}
CLIENTS = list(_CLIENTS)


def use(project, name="TestClient"):
    app, imports, client, words = _CLIENTS[name]
    project.write("main.py", app)
    project.write("conftest.py", _FIXTURE.format(imports=imports, client=client, **words))
    return project
