"""Reading a document: its operations, its references, and what is refused."""

import json
import textwrap

import pytest

from pytest_klaus.base.errors import DefinitionError
from pytest_klaus.features.openapi.document import parse_document, read_document

SHOP = """\
openapi: 3.0.3
servers:
  - url: https://{region}.shop.test/{version}
    variables:
      region: {default: eu}
      version: {default: v2, enum: [v1, v2]}
paths:
  x-owner: {$ref: nowhere}
  /orders/{id}:
    parameters:
      - {name: id, in: path, description: shared}
      - {name: full, in: query}
    get:
      parameters: [{$ref: "#/components/parameters/id"}]
      responses:
        200: {$ref: "#/components/responses/order"}
        4xx: {description: refused}
        x-note: 1
    delete:
      servers: [{url: /admin}]
components:
  parameters:
    id: {name: id, in: path, description: own}
  responses:
    order:
      content:
        application/json:
          example: {$ref: nowhere}
          schema:
            properties:
              $ref: {type: string}
              example: {$ref: "#/components/schemas/a~1b%20c"}
  schemas:
    a/b c: {type: integer}
"""


def written(folder, name, text):
    path = folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(textwrap.dedent(text), encoding="utf-8")
    return path


def refusal(read, *arguments):
    with pytest.raises(DefinitionError) as caught:
        read(*arguments)
    return [(found.place.file.name, found.place.line, found.message, found.remedy) for found in caught.value.problems]


def test_operations_have_their_parameters_responses_and_servers():
    get, delete = parse_document(SHOP, "shop").operations
    assert (get.name, delete.name) == ("GET /orders/{id}", "DELETE /orders/{id}")
    assert [item["description"].value for item in get.parameters] == ["own", None]
    assert list(get.responses) == ["200", "4XX"]
    member = get.responses["200"]["content"]["application/json"]["schema"]["properties"]["example"]
    assert (member.value, member.pointer) == ({"type": "integer"}, "#/components/schemas/a~1b c")
    assert [server.default_url for server in get.servers + delete.servers] == ["https://eu.shop.test/v2", "/admin"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("form", ["yaml", "json"])
def test_a_file_is_read_however_it_was_saved(tmp_path, form, encoding):
    text = SHOP if form == "yaml" else json.dumps(parse_document(SHOP, "shop").root.value, indent="\t")
    (tmp_path / "api").write_bytes(text.replace("\n", "\r\n").encode(encoding))
    assert len(read_document(tmp_path / "api").operations) == 2


@pytest.mark.parametrize(
    ("old", "new", "line", "message", "remedy"),
    [
        ("openapi: 3.0.3", 'swagger: "1.2"', 1, "Swagger 1.2 is not read", ""),
        ("openapi: 3.0.3", "name: flow", 1, "this is not an OpenAPI document", ""),
        ("3.0.3", "3.10.0", 1, "OpenAPI 3.10.0 is not read", ""),
        (
            "responses/order",
            "responses/odrer",
            16,
            '"#/components/responses/odrer" leads nowhere (at #/paths/~1orders~1{id}/get/responses/200/$ref)',
            '#/components/responses has no "odrer"',
        ),
        ("a/b c:", "other:", 32, "leads nowhere", 'has no "a/b c"'),
        ("#/components/parameters/id", "#/paths/~1orders~1{id}/get/parameters/0", 14, "in a circle", ""),
        ("#/components/parameters/id", "file:///etc/hostname", 14, "leads nowhere", "only a document on disk"),
        ("  /orders/{id}:", "  orders/{id}:", 9, 'must start with "/"', ""),
        ("  /orders/{id}:", "  /orders/{id:", 9, "a brace without its partner", ""),
        ("    get:", "    GET:", 13, 'unknown key "GET"', 'did you mean "get"?'),
        ("      responses:\n        200", "      response:\n        200", 15, "unknown key", '"responses"'),
        ("4xx:", "ok:", 17, '"ok" is not a status', "2XX"),
        ("{description: refused}", "refused", 17, "this must be a mapping", ""),
        ("{description: refused}", "{schema: {}}", 17, "only in Swagger 2.0", '"content"'),
        ("application/json:", "json:", 27, '"json" is not a media type', ""),
        ("          schema:", "          shema:", 29, 'unknown key "shema"', '"schema"'),
        ("[{url: /admin}]", "/admin", 20, '"servers" must be a list', ""),
        ("[{url: /admin}]", "[{}]", 20, 'a server needs a "url"', ""),
        ("    delete:", "    get:", 19, 'duplicate key "get"', ""),
        ("    delete:", "\tdelete:", 19, "invalid YAML", "not tabs"),
    ],
)
def test_a_bad_document_is_refused_with_its_place(old, new, line, message, remedy):
    [found] = refusal(parse_document, SHOP.replace(old, new), "shop")
    assert found[:2] == ("shop", line)
    assert message in found[2] and remedy in found[3]


def test_half_a_surrogate_pair_in_a_text_is_replaced():
    document = parse_document("openapi: 3.1.0\ninfo: {title: tea\ud83d}\npaths: {}", "shop")
    assert document.root["info"]["title"].value == "tea?"


def test_a_key_of_a_later_version_is_let_pass():
    assert parse_document(SHOP.replace("          schema:", "          itemSchema:"), "shop").operations


@pytest.mark.parametrize("text", ["", "[]", "<html>Sign in</html>", '{"detail": "Not Found"}'])
def test_what_is_no_document_at_all_is_refused(text):
    [found] = refusal(parse_document, text, "shop")
    assert "not an OpenAPI document" in found[2]


def test_a_fault_in_json_has_its_line(tmp_path):
    contents = {"openapi": "3.1.0", "paths": {"/a": {"$ref": "#/nowhere"}}}
    [found] = refusal(read_document, written(tmp_path, "api.json", json.dumps(contents, indent=2)))
    assert found[:2] == ("api.json", 5)


def split_document(folder, reference="../schemas.yaml#/Order"):
    written(folder, "api/schemas.yaml", "Order: {$ref: 'api.yaml#/components/schemas/Id'}\nId: {type: integer}\n")
    written(folder, "api/paths/order s.yaml", f"get:\n  responses:\n    200:\n      $ref: '{reference}'\n")
    top = """\
        openapi: 3.1.0
        paths:
          /orders: {$ref: paths/order%20s.yaml, post: {}}
        components:
          schemas: {$ref: schemas.yaml}
    """
    return written(folder, "api/api.yaml", top)


def test_references_lead_through_other_files(tmp_path):
    get, post = read_document(split_document(tmp_path)).operations
    assert (get.name, post.name) == ("GET /orders", "POST /orders")
    assert (get.responses["200"].file.path.name, get.responses["200"].pointer) == ("schemas.yaml", "#/Id")


@pytest.mark.parametrize(
    ("reference", "remedy"),
    [
        ("../schemas.yaml#/Nope", 'has no "Nope"'),
        ("gone.yaml", "does not exist"),
        ("../../private.yaml", "outside both the project and"),
        ("https://shop.test/order.yaml", "never fetched"),
        ("http://[", "IPv6"),
    ],
)
def test_a_dangling_reference_in_another_file_names_that_file(tmp_path, reference, remedy):
    written(tmp_path, "private.yaml", "{}")
    [found] = refusal(read_document, split_document(tmp_path, reference), tmp_path / "api")
    assert found[:2] == ("order s.yaml", 4)
    assert remedy in found[3]


def test_a_file_of_the_project_may_lie_outside_the_folder_of_the_document(tmp_path):
    written(tmp_path, "common.yaml", "description: shared")
    document = read_document(split_document(tmp_path, "../../common.yaml"), tmp_path)
    assert document.operations[0].responses["200"].value == {"description": "shared"}


def test_ids_and_anchors_name_schemas():
    text = """\
        openapi: 3.1.0
        components:
          schemas:
            Order:
              $id: https://shop.test/order
              $defs: {count: {type: integer}}
              properties:
                byPointer: {$ref: "#/$defs/count"}
                byId: {$ref: "tea"}
                fromTheTop: {$ref: "#/components/schemas/Name"}
            Tea: {$id: "https://shop.test/tea", type: object}
            Name: {$anchor: name, type: string}
            Alias: {$ref: "#name"}
    """
    schemas = parse_document(textwrap.dedent(text), "shop").root["components"]["schemas"]
    members = [*schemas["Order"]["properties"], schemas["Alias"]]
    assert [member.followed()["type"].value for member in members] == ["integer", "object", "string", "string"]
