"""Which operation a request is for."""

import json

import pytest

from pytest_klaus.features.openapi.document import parse_document
from pytest_klaus.features.openapi.routes import Routes, best_match

PATHS = {
    "/": {"get": {}},
    "/users/{id}": {"get": {}, "delete": {}},
    "/users/me": {"get": {}},
    "/{kind}/me": {"get": {}},
    "/users/{id}/orders/{order}": {"get": {}},
    "/files/{name}": {"get": {}},
    "/files/{name}.{format}": {"get": {}},
    "/files/{name}.json": {"get": {}},
    "/jobs/{id}:cancel": {"post": {}},
    "/thé vert": {"get": {}},
    "/uploads": {"servers": [{"url": "https://up.test/store"}], "get": {}, "put": {"servers": [{"url": "/big"}]}},
}


def read(*servers, paths=PATHS):
    listed = [server if isinstance(server, dict) else {"url": server} for server in servers]
    return parse_document(json.dumps({"openapi": "3.1.0", "servers": listed, "paths": paths}), "api")


def path_for(document, request, fetched_from=""):
    method, path = request.split(" ", 1)
    match = Routes(document, fetched_from).find(method, f"http://127.0.0.1:9{path}")
    return match and document.operations[match.position].path


@pytest.mark.parametrize(
    ("asked", "path"),
    [
        ("GET /v1/users/7?me=1#x", "/users/{id}"),
        ("GET /users/7", "/users/{id}"),
        ("GET /v2/users/7", None),
        ("GET /v1/users/me", "/users/me"),
        ("GET /v1/users/%6De", "/users/me"),
        ("DELETE /v1/users/me", "/users/{id}"),
        ("GET /v1/teams/me", "/{kind}/me"),
        ("GET /v1/users/a%2Fb", "/users/{id}"),
        ("GET /v1/users/a/b", None),
        ("GET /v1/users/", None),
        ("GET /v1/users/7/", None),
        ("GET /v1/x/../users/7/orders/8", "/users/{id}/orders/{order}"),
        ("HEAD /v1/users/7", None),
        ("GET /v1/files/a", "/files/{name}"),
        ("GET /v1/files/a.b.csv", "/files/{name}.{format}"),
        ("GET /v1/files/a.json", "/files/{name}.json"),
        ("GET /v1/files/.json", "/files/{name}"),
        ("POST /v1/jobs/7:cancel", "/jobs/{id}:cancel"),
        ("POST /v1/jobs/7", None),
        ("GET /v1/thé vert", "/thé vert"),
        ("GET /v1", "/"),
        ("GET /v1/", "/"),
        ("GET ", "/"),
        ("GET /store/uploads", "/uploads"),
        ("GET /v1/uploads", None),
        ("PUT /big/uploads", "/uploads"),
        ("PUT /store/uploads", None),
        ("PUT /uploads", None),
    ],
)
def test_a_request_finds_its_path(asked, path):
    assert path_for(read("https://api.shop.test/v1/"), asked) == path


def variable(url, **described):
    return {"url": url, "variables": {"x": described}}


@pytest.mark.parametrize(
    ("server", "base", "other"),
    [
        (variable("https://shop.test/api/{x}", default="v1", enum=["v1", "v2/beta"]), "/api/v2/beta", "/api/v3"),
        (variable("https://shop.test/api/v{x}", default=1), "/api/v7", "/api/7"),
        (variable("https://shop.test{x}", default="/a/b"), "/a/b", "/a"),
        (variable("{x}", default="https://shop.test/api"), "/api", "/other"),
        (variable("{x}://shop.test:{port}/api", default="https"), "/api", "/other"),
        ("https://shop.test/{tenant}/api", "/acme/api", "/api"),
        ("//shop.test/api", "/api", "/shop.test/api"),
        ("shop.test/api", "/api", "/shop.test/api"),
        ("/api", "/api", "/docs/api"),
        ("api", "/docs/api", "/api"),
        ("./v1.0", "/docs/v1.0", "/docs"),
        ("v1.0", "/docs/v1.0", "/docs"),
    ],
)
def test_a_server_gives_a_base_path(server, base, other):
    document, source = read(server), "https://shop.test/docs/openapi.json"
    assert path_for(document, f"GET {base}/users/7", source) == "/users/{id}"
    assert path_for(document, f"GET {other}/users/7", source) is None


def test_of_two_documents_the_one_for_the_host_wins_and_then_the_more_concrete():
    orders = Routes(read("https://orders.test", paths={"/{id}": {"get": {}}}))
    stock = Routes(read(paths={"/health": {"get": {}}}), "http://127.0.0.1:81/openapi.json")
    urls = ["https://orders.test/health", "http://127.0.0.1:81/health", "http://a.test/health", "http://a.test/7"]
    assert [best_match([orders, stock], "GET", url)[0] for url in urls] == [0, 1, 1, 0]


@pytest.mark.parametrize(
    ("masked", "path"),
    [
        ("***/7/orders/8", "/users/{id}/orders/{order}"),
        ("https://***/orders/***?a=b", "/users/{id}/orders/{order}"),
        ("https://shop.test/***/users/7", "/users/{id}"),
        ("https://shop.test/v1/us***/7/orders/8", "/users/{id}/orders/{order}"),
        ("https://shop.test/v1/***/7", None),
        ("https://shop.test/orders/***", None),
        ("***", None),
    ],
)
def test_a_masked_url_has_the_one_operation_that_fits_the_rest(masked, path):
    document = read("/v1")
    position = Routes(document).guess("GET", masked)
    assert (None if position is None else document.operations[position].path) == path


def test_fixed_text_wins_over_a_base_path_that_is_only_a_variable():
    server = {"url": "https://api.test/{version}", "variables": {"version": {"default": "v1"}}}
    document = read(server, paths={"/users": {"get": {}}, "/orgs/users": {"get": {}}, "/{id}/users": {"get": {}}})
    asked = ["GET /orgs/users", "GET /v1/users", "GET /v2/users", "GET /v2/orgs/users"]
    assert [path_for(document, one) for one in asked] == ["/orgs/users", "/users", "/users", "/orgs/users"]
