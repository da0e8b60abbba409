"""A flow for each operation of an OpenAPI document."""

import json

import jsonschema
import pytest

OK = {"responses": {"200": {"description": "fine"}}}


def document(paths, url="https://shop.test/v1", **keys):
    return {
        "openapi": "3.1.0",
        "info": {"title": "Shop", "version": "1"},
        "servers": [{"url": url}],
        "paths": paths,
    } | keys


def parameter(name, place, **keys):
    return {"name": name, "in": place, "required": True, "schema": {"type": "string"}} | keys


def posting(media, content_type="application/json"):
    return {"/echo": {"post": OK | {"requestBody": {"content": {content_type: media}}}}}


def test_it_reads_as_if_written_by_hand(imports):
    operation = {
        "operationId": "updateOrder",
        "summary": "Change an order",
        "tags": ["Order Book"],
        "parameters": [parameter("order-id", "path", example=7), parameter("unused", "query", required=False)],
        "requestBody": {"content": {"application/json": {"examples": {"a": {"value": {"note": "{{x}}"}}}}}},
        "responses": {status: {"description": ""} for status in ("404", "204", "202", "default")},
    }
    schemes = {"securitySchemes": {"jwt": {"type": "http", "scheme": "bearer"}}}
    imports.load(document({"/orders/{order-id}": {"patch": operation}}, security=[{"jwt": []}], components=schemes))
    assert imports.read("flows/environments/shop-test.yaml") == "baseUrl: https://shop.test/v1\n"
    assert imports.read("flows/order-book/update-order.yaml") == (
        "name: updateOrder\nenv: shop-test\ntags: [order-book]\nvars: {order_id: 7}\nsteps:\n"
        "  - name: Change an order\n"
        "    request:\n"
        "      method: PATCH\n"
        '      url: "{{baseUrl}}/orders/{{order_id}}"\n'
        '      auth: {bearer: {token: "{{env.API_TOKEN}}"}}\n'
        """      body: {note: "{{ '{{' }}x}}"}\n"""
        "    assert: {status: 202}\n"
    )


def test_parameters_are_sent_in_their_styles(imports):
    parameters = [
        parameter("p", "path", example="a/b c"),
        parameter("m", "path", example=[1, 2], style="matrix"),
        parameter("many", "query", example=[1, 2]),
        parameter("joined", "query", example=[1, 2], explode=False),
        parameter("piped", "query", example=["a", "b"], style="pipeDelimited"),
        parameter("deep", "query", example={"on": True}, style="deepObject"),
        {"name": "json", "in": "query", "required": True, "content": {"application/json": {"example": {"a": 1}}}},
        parameter("X-Version", "header", schema={"enum": ["2", "3"]}),
    ]
    schemes = {"securitySchemes": {"a": {"type": "apiKey", "in": "header", "name": "X-Door"}}}
    operation = OK | {"parameters": parameters, "security": [{}, {"a": []}]}
    imports.load(document({"/echo/{p}/{m}": {"get": operation}}, imports.api.url, components=schemes))
    assert set(imports.run(os_variables={"API_DOOR": "open"}).values()) == {"passed"}
    (sent,) = imports.received()
    assert sent["path"] == ["", "echo", "a/b c", ";m=1,2"]
    assert ["=".join(pair) for pair in sent["query"]] == [
        "many=1", "many=2", "joined=1,2", "piped=a|b", "deep[on]=true", 'json={"a":1}',
    ]  # fmt: skip
    assert {("x-version", "2"), ("x-door", "open")} <= set(sent["headers"])


SCHEMAS = {
    "Node": {
        "type": "object",
        "required": ["children"],
        "properties": {"children": {"type": "array", "items": {"$ref": "#/components/schemas/Node"}}},
    },
    "Named": {"required": ["name"], "properties": {"name": {"type": "string", "minLength": 9}, "extra": {}}},
}


@pytest.mark.parametrize(
    "schema",
    [
        {"$ref": "#/components/schemas/Node"},
        {"allOf": [{"$ref": "#/components/schemas/Named"}, {"required": ["n"], "properties": {"n": {"const": 0}}}]},
        {"oneOf": [{"type": "null"}, {"$ref": "#/components/schemas/Named", "type": "object"}]},
        {
            "type": "array",
            "minItems": 2,
            "items": {"type": ["null", "integer"], "exclusiveMinimum": 10, "multipleOf": 5},
        },
        {"type": "array", "items": {"type": "number", "exclusiveMinimum": 0, "exclusiveMaximum": 1}},
        {"type": "array", "items": {"type": "integer", "maximum": -3}},
        {"type": "array", "items": {"type": "string", "pattern": "^[0-9]+$", "minLength": 4, "maxLength": 4}},
        {"type": "object", "minProperties": 1, "properties": {"a": {"type": "boolean"}}},
        {"type": "string", "maxLength": 2},
        *(
            {"type": "array", "items": {"type": "string", "format": name}}
            for name in ("date-time", "uuid", "email", "uri")
        ),
    ],
    ids=lambda schema: json.dumps(schema)[:70],
)
def test_a_body_that_is_made_up_fits_its_schema(imports, schema):
    imports.load(document(posting({"schema": schema}), imports.api.url, components={"schemas": SCHEMAS}))
    imports.run()
    (body,) = imports.api.bodies
    whole = schema | {"components": {"schemas": SCHEMAS}}
    jsonschema.validate(json.loads(body), whole, format_checker=jsonschema.FormatChecker())
    assert b"extra" not in body and body != b"[]" and imports.losses == []


def test_forms_and_uploads(imports):
    members = {"id": {"readOnly": True}, "doc": {"type": "string", "format": "binary"}, "password": {"type": "string"}}
    media = {
        "schema": {"required": [*members], "properties": members},
        "encoding": {"doc": {"contentType": "text/csv"}},
    }
    imports.load(document(posting(media, "multipart/form-data"), imports.api.url))
    imports.run(os_variables={"API_PASSWORD": "given"})
    assert imports.received()[0]["body"] == [
        ({"name": "doc", "filename": "doc.txt"}, "text/csv", b"string"),
        ({"name": "password"}, None, b"given"),
    ]


def test_a_users_name_goes_into_the_environment_and_stays_readable(imports):
    schemes = {"securitySchemes": {"basic": {"type": "http", "scheme": "basic"}}}
    paths = {"/echo/admin/users": {"get": OK}}
    report = imports.load(document(paths, imports.api.url, components=schemes, security=[{"basic": []}]))
    assert [variable["name"] for variable in report["osVariables"]] == ["API_PASSWORD"]
    assert "Set username in the environment." in report["remarks"]
    imports.run(variables={"username": "admin"}, os_variables={"API_PASSWORD": "hunter-22"})
    assert imports.lines()[0]["request"]["url"].endswith("/echo/admin/users")


def test_a_schema_that_would_expand_without_end(imports):
    def level(n):
        return {
            "required": list("abcdefgh"),
            "properties": {name: {"$ref": f"#/components/schemas/s{n + 1}"} for name in "abcdefgh"},
        }

    schemas = {f"s{n}": level(n) for n in range(18)} | {"s18": {"type": "integer"}}
    imports.load(document(posting({"schema": {"$ref": "#/components/schemas/s0"}}), components={"schemas": schemas}))
    assert len(imports.written) < 200_000


def test_generating_again_adds_only_what_is_new(imports):
    imports.load(document({"/a": {"get": OK}}))
    edited = imports.read("flows/get-a.yaml").replace("200", "201")
    imports.write("flows/get-a.yaml", edited)
    imports.write("flows/environments/shop-test.yaml", "baseUrl: http://localhost:1\n")
    report = imports.load(document({"/a": {"get": OK}, "/b": {"get": OK}, "/B": {"get": OK}}))
    assert [(file["file"], file["status"]) for file in report["files"]] == [
        ("flows/environments/shop-test.yaml", "kept"),
        ("flows/get-a.yaml", "kept"),
        ("flows/get-b.yaml", "created"),
        ("flows/get-b-2.yaml", "created"),
    ]
    assert imports.read("flows/get-a.yaml") == edited


def test_two_apis_on_one_host_keep_their_own_environments(imports):
    imports.write("environments/shop-test.yaml", "baseUrl: https://shop.test/orders\n")
    imports.load(document({"/a": {"get": OK}}, "https://shop.test/stock"))
    assert imports.read("environments/shop-test-2.yaml") == "baseUrl: https://shop.test/stock\n"

    imports.write("environments/shop-test-2.yaml", "baseUrl: http://localhost:1/stock\n")
    imports.load(document({"/a": {"get": OK}, "/b": {"get": OK}}, "https://shop.test/stock"))
    assert imports.statuses_by_file == {
        "environments/shop-test-2.yaml": "kept",
        "flows/get-a.yaml": "kept",
        "flows/get-b.yaml": "created",
    }
    assert imports.parsed(1)["env"] == "shop-test-2"


@pytest.mark.parametrize(
    ("style", "explode", "value", "sent"),
    [
        ("simple", True, {"r": 1, "g": "a b"}, "r=1,g=a%20b"),
        ("simple", False, {"r": 1, "g": 2}, "r,1,g,2"),
        ("matrix", True, [3, 4], ";id=3;id=4"),
        ("matrix", False, [3, 4], ";id=3,4"),
        ("matrix", True, {"r": 1, "g": 2}, ";r=1;g=2"),
        ("label", True, [3, 4], ".3.4"),
        ("label", True, {"r": 1, "g": 2}, ".r=1.g=2"),
    ],
)
def test_a_list_or_an_object_in_a_path_or_a_header(imports, style, explode, value, sent):
    parameters = [parameter("id", "path", style=style), parameter("X-A", "header")]
    parameters = [one | {"explode": explode, "example": value} for one in parameters]
    imports.load(document({"/echo/{id}": {"get": OK | {"parameters": parameters}}}, imports.api.url))
    imports.run()
    (request,) = imports.api.requests
    assert request.raw_path == f"/echo/{sent}"
    assert style != "simple" or request.headers["X-A"] == sent.replace("%20", " ")


def test_an_example_that_is_null_is_none(imports):
    schema = {"required": ["n"], "properties": {"n": {"type": "integer"}}}
    paths = posting({"example": None, "schema": schema})
    paths["/echo"]["post"]["parameters"] = [
        parameter("a", "query", example=None),
        parameter("b", "query", example=None, required=False),
    ]
    imports.load(document(paths))
    request = imports.parsed()["steps"][0]["request"]
    assert (request["query"], request["body"]) == ({"a": "string"}, {"n": 1})


@pytest.mark.parametrize(
    ("named", "mapping", "sent"),
    [("Either", {}, "Cat"), ("Either", {"kitty": "#/components/schemas/Cat"}, "kitty"), ("Dog", {"d": "Dog"}, "d")],
)
def test_a_discriminator_names_the_schema_of_the_sample(imports, named, mapping, sent):
    def ref(name):
        return {"$ref": f"#/components/schemas/{name}"}

    chooses = {"discriminator": {"propertyName": "kind", "mapping": mapping}}
    schemas = {"Pet": {"required": ["kind"], "properties": {"kind": {"type": "string"}}} | chooses}
    schemas |= {"Cat": {"allOf": [ref("Pet")]}, "Dog": {"allOf": [ref("Pet")]}}
    schemas["Either"] = {"oneOf": [ref("Cat"), ref("Dog")]} | chooses
    imports.load(document(posting({"schema": ref(named)}), components={"schemas": schemas}))
    assert imports.parsed()["steps"][0]["request"]["body"] == {"kind": sent}


@pytest.mark.parametrize(
    ("written", "url"), [("oauth/token", "{{baseUrl}}/oauth/token"), ("/token", "{{shopUrl}}/token")]
)
def test_a_relative_token_url_starts_at_the_server(imports, written, url):
    schemes = {"o": {"type": "oauth2", "flows": {"clientCredentials": {"tokenUrl": written}}}}
    imports.load(document({"/a": {"get": OK}}, security=[{"o": []}], components={"securitySchemes": schemes}))
    assert imports.parsed()["steps"][0]["request"]["auth"]["oauth2"]["tokenUrl"] == url
