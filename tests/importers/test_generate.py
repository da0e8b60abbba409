"""klaus generate: from a URL, with filters, and of Swagger 2.0."""

import pytest

OK = {"responses": {"200": {"description": ""}}}


def shop(scheme):
    paths = {
        "/teas": {"get": OK | {"tags": ["Tea List"]}, "post": OK | {"tags": ["Tea List", "admin"]}},
        "/teas/7": {"get": OK | {"tags": ["build"]}},
        "/teaspoons": {"get": OK | {"security": []}},
    }
    keys = {"security": [{"s": []}], "components": {"securitySchemes": {"s": scheme}}}
    return {"openapi": "3.1.0", "info": {"title": "shop"}, "servers": [{"url": "/echo"}], "paths": paths} | keys


def generate(project, *options, scheme=None, code=0):
    project.api.documents["/document"] = lambda _: shop(scheme or {"type": "http", "scheme": "bearer"})
    return project.klaus("generate", f"{project.api.url}/document?token=zq-hidden", *options).expect(code)


def created(result):
    return [file["file"].removeprefix("flows/") for file in result.json["files"] if file["status"] == "created"]


@pytest.mark.parametrize(
    ("scheme", "header", "value", "without"),
    [
        ({"type": "http", "scheme": "bearer"}, "Authorization", "Bearer secret-word", 1),
        ({"type": "apiKey", "in": "header", "name": "X-Token"}, "X-Token", "secret-word", 0),
    ],
)
def test_a_folder_for_each_tag_and_authentication_once(project, scheme, header, value, without):
    project.config(http={"headers": {"X-Team": "tea"}})
    assert created(generate(project, scheme=scheme)) == [
        *("environments/shop.yaml", "tea-list/get-teas.yaml", "tea-list/post-teas.yaml"),
        *("build-flows/get-teas-7.yaml", "get-teaspoons.yaml"),
    ]
    texts = [path.read_text(encoding="utf-8") for path in project.folder.glob("flows/**/*.yaml")]
    assert (sum("API_TOKEN" in text for text in texts), "zq-" in str(texts)) == (1, False)
    assert project.api.requests.pop().headers["X-Team"] == "tea"
    assert "4 passed" in project.pytest(env={"API_TOKEN": "secret-word"}).expect(0).out
    assert [request.headers.get(header) for request in project.api.requests].count(value) == 4 - without
    assert "secret-word" not in str(project.lines())


def test_filters_choose_operations_and_a_later_run_adds_the_rest(project):
    assert created(generate(project, "--path", "/teaspoons")) == ["environments/shop.yaml", "get-teaspoons.yaml"]
    assert created(generate(project, "--tag", "Tea List", "--method", "get")) == ["tea-list/get-teas.yaml"]
    (project.folder / "flows/tea-list/get-teas.yaml").rename(project.folder / "flows/get-teas.yaml")
    assert created(generate(project, "--path", "/teas")) == ["tea-list/post-teas.yaml", "build-flows/get-teas-7.yaml"]
    assert "the document's tags: admin, build, tea-list" in generate(project, "--tag", "tee", code=1).err


def test_the_guard_applies(project):
    project.config(guard={"allowedHosts": ["api.test"]})
    said = generate(project, code=1).err
    assert "allowedHosts" in said and "zq-" not in said and not project.api.requests


def test_the_password_flow_of_fastapi(imports):
    imports.load(shop({"type": "oauth2", "flows": {"password": {"tokenUrl": "token", "scopes": {}}}}))
    grant = {"grant": "password", "tokenUrl": "{{baseUrl}}/token", "username": "{{username}}"}
    assert imports.environment()["$http"] == {"auth": {"oauth2": grant | {"password": "{{env.API_PASSWORD}}"}}}


def test_swagger_parameters_and_bodies(imports):
    def given(name, place, **keys):
        return {"name": name, "in": place, "required": True} | keys

    numbers = {"type": "array", "items": {"type": "integer"}, "x-example": [1, 2]}
    tea = {"required": ["name"], "properties": {"name": {"type": "string", "example": "assam"}}}
    parameters = {
        "/a/{id}": [given("id", "path", type="integer", minimum=5), {"$ref": "#/parameters/tea"}],
        "/b": [given("n", "query", **numbers), given("m", "query", collectionFormat="multi", **numbers)],
        "/c": [given("kind", "formData", type="string", enum=["green"])],
        "/d": [given("list", "formData", type="file")],
    }
    imports.load(
        {"swagger": "2.0", "host": imports.api.url[7:], "basePath": "/echo", "schemes": ["http"]}
        | {"paths": {path: {"post": OK | {"parameters": own}} for path, own in parameters.items()}}
        | {
            "parameters": {"tea": given("tea", "body", schema={"$ref": "#/definitions/Tea"})},
            "definitions": {"Tea": tea},
        }
        | {"security": [{"b": []}], "securityDefinitions": {"b": {"type": "basic"}}}
    )
    assert set(imports.run(os_variables={"API_PASSWORD": "word"}).values()) == {"passed"}
    a, b, c, d = imports.received()
    assert (a["path"][-1], a["body"], dict(a["headers"])["authorization"]) == (
        "5",
        [("name", "assam")],
        "Basic dXNlcjp3b3Jk",
    )
    assert (b["query"], c["body"]) == ([["n", "1,2"], ["m", "1"], ["m", "2"]], b"kind=green")
    assert d["body"][0][0] == {"name": "list", "filename": "list.txt"}
