"""Swagger 2.0 is read wherever OpenAPI 3.0 is."""

import re

import pytest
import yaml

from tests.features.openapi.documents import reply
from tests.support.project import get

DOCUMENT = """
swagger: "2.0"
basePath: /reply
produces: [application/json]
paths:
  /users/{id}:
    parameters: [{name: id, in: path, required: true, type: integer}]
    get:
      responses:
        200: {$ref: "#/responses/User"}
        404: {description: none}
  /avatar:
    get:
      produces: [image/png]
      responses:
        200: {description: a file, schema: {type: file}}
responses:
  User: {description: one, schema: {$ref: "#/definitions/User"}}
definitions:
  User:
    type: object
    required: [id]
    discriminator: kind
    properties:
      id: {type: integer}
      name: {type: string}
      boss: {$ref: "#/definitions/User", x-nullable: true}
      labels: {type: array, items: {type: string}}
"""


def failures(project):
    return {name: [a["message"] for a in line["assertions"] if not a["ok"]] for name, line in project.steps().items()}


def test_responses_are_checked_and_counted(project):
    project.write("api.yaml", DOCUMENT)
    project.flow(
        "a",
        reply("/users/1", {"id": 1, "boss": None}, "good"),
        reply("/users/2", {"id": 2, "name": None}, "null"),
        reply("/users/3", "gone", "404", status=404),
        reply("/avatar", "x", "file", headers={"Content-Type": "image/png"}),
        reply("/avatar", "{}", "type"),
    )
    assert project.run("--openapi=api.yaml").expect(4).json["openapi"]["operations"]["percent"] == 100
    assert {name: found for name, found in failures(project).items() if found} == {
        "null": ["openapi: GET /users/{id} 200: $.name: null is not of type 'string'"],
        "type": ["openapi: GET /avatar 200: the content type is application/json; documented: image/png"],
    }


@pytest.mark.parametrize(
    ("old", "new", "line"),
    [
        ("id: {type: integer}", "id: {type: int}", 24),
        ("#/responses/User", "#/responses/Usr", 9),
        ("404: {description: none}", "404: 7", 10),
        ("produces: [image/png]", "produces: [png]", 15),
        ("parameters: [{name: id, in", "parameters: [7, {in", 6),
    ],
)
def test_a_fault_names_its_line(project, old, new, line):
    project.write("api.yaml", DOCUMENT.replace(old, new))
    project.flow("a", reply("/users/1", {"id": 1}))
    assert project.run("--openapi=api.yaml").expect(3).json["problems"][0]["message"].startswith(f"api.yaml:{line}: ")


def test_the_line_that_a_failure_offers_waives_it_and_nothing_else(project):
    project.write("api.yaml", DOCUMENT)
    project.flow("a", reply("/users/1", {"labels": None, "boss": {"id": 1, "labels": [1, 2]}}), reply("/avatar", "{}"))
    out = project.pytest("--klaus-openapi=api.yaml").expect(1).out
    offered = yaml.safe_load("\n".join(dict.fromkeys(re.findall(r"- \{operation.*", out))))
    assert [waiver.get("path") for waiver in offered] == ["$.id", "$.boss.labels[*]", "$.labels", None]
    project.config(run={"openapi": "api.yaml", "openapiIgnore": offered})
    assert "klaus: openapi: 5 violations waived" in project.pytest("-p", "xdist", "-n2").expect(0).out
    project.flow("a", reply("/users/1", {"id": 1, "labels": [1]}))
    assert project.run().expect(4).json["openapi"].get("waived") is None
    project.config(run={"openapi": "api.yaml", "openapiIgnore": [{"operation": "*", "path": "$..labels[*]"}]})
    assert project.run().expect(0).json["openapi"]["waived"] == 1


def test_a_waiver_hides_no_other_violation(project):
    closed = {"required": ["id"], "properties": {"id": {"type": "integer"}}, "additionalProperties": False}
    content = {"application/json": {"schema": {"type": "array", "items": closed}}}
    paths = {"/{any}": {"get": {"responses": {"200": {"description": "", "content": content}}}}}
    project.yaml("api.yaml", {"openapi": "3.1.0", "info": {"title": "", "version": "1"}, "paths": paths})
    waivers = [{"operation": "*", "path": path} for path in ("$[*].extra", "$[*]")]
    project.config(run={"openapi": "api.yaml", "openapiIgnore": waivers})
    project.api.documents["/document"] = lambda _: [{"id": 1, "extra": 1}] * 150 + [{"extra": 1, "hash": 1}]
    project.flow("a", get("/document"))
    out = project.pytest().expect(1).out
    assert set(re.findall(r'path: "(.*)"', out)) >= {"$[*].id", "$[*].hash"} and "150 violations waived" in out


@pytest.mark.parametrize(
    ("waiver", "words"),
    [
        ({"operation": "/users"}, "is no operation"),
        ({"operation": "*"}, "is no operation"),
        ({"operation": "GET /a", "path": "$[?@.a]"}, "is no path of names"),
    ],
)
def test_a_bad_waiver_is_refused(flows, waiver, words):
    flows.config(run={"openapiIgnore": [waiver]})
    flows.flow("a", get("/echo"))
    assert words in flows.problems()


def test_giteas_own_document_generates_flows_and_checks_them(project, gitea):
    url, password = gitea
    document, env = f"{url}/swagger.v1.json", {"API_PASSWORD": password}
    report = project.klaus("generate", document, "-o", "all").expect(0).json
    assert len(report["files"]) > 400 and project.klaus("validate", "all").expect(0).json["valid"]
    assert sum("basic:" in path.read_text("utf-8") for path in project.folder.glob("all/*/*")) == 1
    project.klaus("generate", document, "--tag", "settings", "--tag", "user", "--method", "get", "--path", "/settings")
    project.klaus("generate", document, "--method", "post", "--path", "/user/repos").expect(0)
    options = "--var", "username=ada", "--openapi", document
    result = project.run(*options, env=env).json
    assert result["openapi"]["operations"]["covered"] == result["summary"]["steps"] == 5
    assert {line["response"]["status"] for line in project.lines()} == {200, 201}
    assert sum(a["kind"] == "openapi" for line in project.lines() for a in line["assertions"]) >= 5
