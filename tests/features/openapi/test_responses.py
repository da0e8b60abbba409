"""What a step's response is held against."""

from argparse import Namespace
from urllib.parse import urlencode

import pytest

from pytest_klaus.engine.engine import Engine
from pytest_klaus.features.openapi.plugin import OpenApiFeature
from tests.features.openapi.documents import SHOP, USER, answers, document, giving, ref, reply
from tests.support.engine import Flows
from tests.support.project import get
from tests.support.raw import answer, running_raw


class Checked(Flows):
    is_strict = False

    def engine(self, *arguments, **options):
        engine, self.run_problems = Engine(*arguments, **options), []
        asked = Namespace(klaus_openapi=[], klaus_openapi_strict=self.is_strict, klaus_openapi_coverage_min=None)
        OpenApiFeature(asked, self.folder).join(engine, self.hear)
        return engine

    def hear(self, news):
        _, problem = news.value
        self.run_problems += [problem.message] if problem else []

    def check(self, described, *steps, **keys):
        """The failures of each step."""
        self.yaml("api.yaml", described)
        self.config(run={"openapi": "api.yaml"})
        self.flow("a", *({"continueOnError": True} | step for step in steps), **keys)
        self.run()
        assert not self.errors()
        return [self.messages(line, ok=False) for line in self.lines()]

    def messages(self, line, *, ok):
        found = (result for result in line["assertions"] if result["kind"] == "openapi" and result["ok"] == ok)
        return [result["message"].removeprefix("openapi: ") for result in found]

    def body(self, schema, body, version="3.1.0", **schemas):
        described = document({"/a": answers({"200": giving(schema)})}, version, components={"schemas": schemas})
        [failures] = self.check(described, reply("/a", body))
        assert not self.run_problems
        return [failure.removeprefix("GET /a 200: ") for failure in failures]


@pytest.fixture
def checked(tmp_path, api):
    return Checked(tmp_path, api)


def test_a_violation_fails_the_step_with_the_operation_and_the_place(checked):
    checked.check(SHOP, reply("/users/7", {"id": 7}), reply("/users", [{"id": 1}, {"id": "2"}, {}]))
    good, bad = checked.lines()
    assert (good["status"], good["operation"]) == ("passed", "GET /users/{id}")
    assert checked.messages(good, ok=True) == ["GET /users/{id} 200: the response matches"]
    assert bad["status"] == "failed"
    assert bad["assertions"][0] == {
        "ok": False,
        "kind": "openapi",
        "expected": {"type": "integer"},
        "actual": "2",
        "message": "openapi: GET /users 200: $[1].id: \"2\" is not of type 'integer'",
        "path": "response.body[1].id",
    }
    assert checked.messages(bad, ok=False)[1:] == ["GET /users 200: $[2]: 'id' is a required property"]


def test_a_status_has_its_own_entry_then_its_range_then_the_default(checked):
    responses = {"default": giving({"const": "default"}), "4xx": giving({"const": "range"}), 404: giving({"const": 4})}
    steps = [reply("/a", "0", str(status), status=status) for status in (404, 400, 500)]
    assert checked.check(document({"/a": answers(responses)}), *steps) == [
        ["GET /a 404: $: 4 was expected"],
        ["GET /a 400: $: 'range' was expected"],
        ["GET /a 500: $: 'default' was expected"],
    ]


@pytest.mark.parametrize("is_strict", [False, True])
def test_what_is_not_documented_fails_only_if_strict(checked, is_strict):
    checked.is_strict = is_strict
    failures = checked.check(SHOP, reply("/users/7", status=403), reply("/teas"))
    status = "GET /users/{id}: the status 403 is not documented; documented: 200, 404"
    assert failures == ([[status], ["GET /reply/teas is not documented"]] if is_strict else [[], []])
    assert [checked.messages(line, ok=True) for line in checked.lines()] == [[], []]


def test_an_undocumented_server_error_fails_unless_the_step_asserts_it(checked):
    checks = {}, {"status": "5xx"}, {"that": ["{{ response.status == 503 }}"]}, {"duration": {"maxMs": 60_000}}
    steps = (reply("/users/7", name=str(check), status=503, check=check) for check in checks)
    failure = "GET /users/{id}: the status 503 is not documented; documented: 200, 404"
    assert checked.check(SHOP, *steps) == [[failure], [], [], [failure]]


def test_required_headers(checked):
    headers = {"X-Rate": {"$ref": "#/components/headers/rate"}, "X-Trace": {}, "Content-Type": {"required": True}}
    components = {"headers": {"rate": {"required": True}}}
    described = document({"/a": answers({"204": {"headers": headers}})}, components=components)
    steps = reply("/a", status=204), reply("/a", name="b", status=204, headers={"x-rate": "1"})
    assert checked.check(described, *steps) == [["GET /a 204: the required header X-Rate is missing"], []]


@pytest.mark.parametrize(
    ("sent", "chosen"),
    [
        ("Application/JSON; charset=utf-8", "application/json"),
        ("application/json;version=2", "application/json; version=2"),
        ("application/problem+json", "application/*+json"),
        ("text/csv", "text/csv; header=present"),
        ("text/plain", "text/*"),
    ],
)
def test_a_content_type_has_its_own_entry_before_a_wildcard(checked, sent, chosen):
    names = ["*/*", "text/*", "application/*+json", "application/json; version=2", "application/json"]
    content = {name: {"schema": {"type": "string", "const": name}} for name in [*names, "text/csv; header=present"]}
    described = document({"/a": answers({"200": {"content": content}})})
    [[failure]] = checked.check(described, reply("/a", '"x"', headers={"Content-Type": sent}))
    assert failure == f"GET /a 200: $: '{chosen}' was expected"


def test_a_body_of_another_kind(checked):
    html = reply("/users/7", "<p>", "html", headers={"Content-Type": "text/html"})
    failures = checked.check(SHOP, html, reply("/users/7", "", "empty"), reply("/users/7", "{", "cut"))
    assert [failure.removeprefix("GET /users/{id} 200: ")[:60] for [failure] in failures] == [
        "the content type is text/html; documented: application/json",
        "the body is empty, not JSON",
        "the body is not JSON, or passes the limit of 200 levels or t",
    ]


def test_a_body_that_is_not_judged_is_not_said_to_match(checked):
    paths = {
        "/xml": answers({"200": giving(USER, "application/xml")}),
        "/file": answers({"200": giving({"type": "string", "format": "binary"}, "*/*")}),
        "/bare": answers({"200": {"description": "no content"}}),
        "/head": answers({"200": giving(USER)}, "head"),
        "/none": answers({"default": giving(USER)}),
    }
    steps = [reply("/xml", "<a/>", headers={"Content-Type": "application/xml"}), reply("/file", {}), reply("/bare", {})]
    steps += [reply("/head", method="HEAD"), *(reply("/none", name=str(code), status=code) for code in (204, 304))]
    assert checked.check(document(paths), *steps) == [[]] * 6
    said = {checked.messages(line, ok=True)[0].partition(": ")[2] for line in checked.lines()}
    assert said == {"the status and headers match"}


@pytest.mark.parametrize("version", ["3.0.3", "3.1.0"])
def test_read_only_members_are_required_and_write_only_ones_are_not(checked, version):
    members = {"id": {"readOnly": True}, "password": {"writeOnly": True}}
    schema = {"allOf": [ref("User"), {"required": ["id", "password"]}]}
    assert checked.body(schema, {}, version, User={"properties": members}) == ["$: 'id' is a required property"]


@pytest.mark.parametrize(
    ("version", "schema", "good", "bad"),
    [
        ("3.0.3", {"type": "integer", "nullable": True}, "null", "1.5"),
        ("3.0.3", {"items": {"minimum": 0, "exclusiveMinimum": True}}, "[1]", "[0]"),
        ("3.0.3", ref("Count") | {"maximum": 1}, "2", '"2"'),
        ("3.0.3", {"items": {"type": "object", "required": [], "description": None}}, "[{}]", "[1]"),
        ("3.1.0", ref("Count") | {"maximum": 1}, "1", "2"),
        ("3.1.0", {"type": ["string", "null"], "format": "uuid", "examples": {"a": {}}}, "null", '"7"'),
        ("3.1.0", {"prefixItems": [ref("Count")], "items": False}, "[1]", "[1, 2]"),
    ],
)
def test_each_version_has_its_own_schemas(checked, version, schema, good, bad):
    described = document({"/a": answers({"200": giving(schema)})}, version)
    described["components"] = {"schemas": {"Count": {"type": "integer"}}}
    assert list(map(len, checked.check(described, reply("/a", good), reply("/a", bad, "bad")))) == [0, 1]


PETS = {
    "Cat": {"type": "object", "required": ["lives"], "properties": {"lives": {"type": "integer"}}},
    "Dog": {"type": "object", "required": ["bark"]},
}
PET = {
    "oneOf": [ref("Cat"), ref("Dog")],
    "discriminator": {"propertyName": "kind", "mapping": {"cat": "#/components/schemas/Cat"}},
}
TAGGED = [{"properties": {"kind": {"const": name}}, "required": [name]} for name in ("a", "b")]


@pytest.mark.parametrize(
    ("schema", "body", "failure"),
    [
        (PET, {"kind": "cat", "lives": "9"}, "$[0].lives: \"9\" is not of type 'integer'"),
        (PET, {"kind": "Dog"}, "$[0]: 'bark' is a required property"),
        (PET, {"kind": "fish"}, '$[0].kind: the discriminator must be one of cat, Dog, but is "fish"'),
        (PET, {}, "$[0].kind: the discriminator must be one of cat, Dog, but is nothing"),
        (
            {"oneOf": PET["oneOf"]},
            {"lives": 9, "bark": 1},
            '$[0]: {"lives":9,"bark":1} matches more than one of Cat, Dog',
        ),
        (PET, 7, "$[0]: 7 matches none of Cat, Dog"),
        ({"anyOf": [PET, {"type": "null"}]}, {"kind": "Dog"}, "$[0]: 'bark' is a required property"),
        ({"anyOf": [{"type": "string"}, {"type": "null"}]}, 7, "$[0]: 7 matches none of string, null"),
        ({"oneOf": TAGGED}, {"kind": "b"}, "$[0]: 'b' is a required property"),
        (
            {"oneOf": TAGGED, "discriminator": {"propertyName": "kind"}},
            {"kind": "a"},
            "$[0]: 'a' is a required property",
        ),
    ],
)
def test_the_alternative_that_was_meant_gives_the_error(checked, schema, body, failure):
    assert checked.body({"items": schema}, [body], **PETS) == [failure]


def family(parent):
    def child(member, kind):
        return {"allOf": [ref("Pet"), {"properties": {member: {"type": kind}}}]}

    pet = {"required": ["petType", "name"], "properties": {"petType": {"type": "string"}}} | parent
    return {"Pet": pet, "Cat": child("lives", "integer"), "Dog": child("bark", "boolean"), "Other": {"required": ["x"]}}


BY_TYPE = {"discriminator": {"propertyName": "petType"}}
MAPPED = {"discriminator": {"propertyName": "petType", "mapping": {"Cat": "Cat", "Dog": "#/components/schemas/Dog"}}}
EITHER = {"oneOf": [ref("Cat"), ref("Dog")]}
# What the response names, and what Pet has besides its members.
FAMILIES = {
    "on the oneOf": (EITHER | BY_TYPE, {}),
    "on an anyOf": ({"anyOf": EITHER["oneOf"]} | BY_TYPE, {}),
    "on both": (EITHER | MAPPED, BY_TYPE),
    "on the parent of a oneOf": (EITHER, BY_TYPE),
    "only the parent is named": (ref("Pet"), BY_TYPE),
    "only the parent, with a mapping": (ref("Pet"), MAPPED),
    "they refer to each other": (ref("Pet"), EITHER | MAPPED),
    "they refer to each other, and a child is named": (ref("Cat"), EITHER | BY_TYPE),
}


@pytest.mark.parametrize("version", ["3.0.3", "3.1.0"])
@pytest.mark.parametrize("name", FAMILIES)
def test_the_discriminator_chooses_the_schema(checked, name, version):
    named, parent = FAMILIES[name]
    cat = {"petType": "Cat", "name": "Tom", "lives": 9}
    pets = [cat, cat | {"bark": "ignored"}, cat | {"lives": "nine"}, {"petType": "Cat"}, cat | {"petType": "Other"}]
    *failures, unknown = checked.body({"items": named}, pets, version, **family(parent))
    assert failures == ["$[2].lives: \"nine\" is not of type 'integer'", "$[3]: 'name' is a required property"]
    assert unknown.startswith("$[4].petType: the discriminator must be one of ") and unknown.endswith('is "Other"')


@pytest.mark.parametrize(
    ("schema", "good", "bad"),
    [
        ({"type": "integer"}, 1.0, 1.5),
        ({"pattern": "^/users/{id}$"}, "/users/{id}", "/users/7"),
        ({"pattern": "^a{e}b{2}c{,1}$"}, "a{e}bb", "abb"),
        ({"pattern": r"^\u{1F600}[\u{61}-\u{63}]\p{Lu}$"}, "😀bÄ", "😀dÄ"),
        ({"format": "email"}, "a.b+c@example.test", "not an email @ all"),
        ({"dependencies": {"a": ["b"]}}, {"a": 1, "b": 2}, {"a": 1}),
        ({"const": "a"}, "a", "b"),
    ],
    ids=str,
)
@pytest.mark.parametrize("version", ["3.0.3", "3.1.0"])
def test_keywords_mean_what_the_specification_says(checked, version, schema, good, bad):
    (failure,) = checked.body({"items": schema}, [good, bad], version)
    assert failure.startswith("$[1]: ")


def test_schemas_in_other_files(checked):
    checked.yaml("parts/replies.yaml", {"tree": giving({"$ref": "types.yaml#/Tree"})})
    tree = {"properties": {"id": {"$ref": "#/id"}, "children": {"items": {"$ref": "#/Tree"}}}}
    checked.yaml("parts/types.yaml", {"id": {"type": "integer"}, "Tree": tree})
    described = document({"/a%/{b}": answers({"200": {"$ref": "parts/replies.yaml#/tree"}})}, "3.0.3")
    [[failure]] = checked.check(described, reply("/a%25/b", {"id": 1, "children": [{"id": None}]}))
    assert failure.endswith("$.children[0].id: null is not of type 'integer'")


@pytest.mark.parametrize(
    ("member", "line", "words"),
    [
        ("type: int", 4, "'int' is not"),
        ("required: true", 4, "True is not of type 'array' (at #/User/properties/id/required)"),
        ("minimun: 1", 4, 'unknown keyword "minimun"; did you mean "minimum"? (at #/User/properties/id/minimun)'),
    ],
)
def test_an_invalid_schema_is_one_problem_with_its_place(checked, member, line, words):
    checked.write("types.yaml", f"User:\n  properties:\n    id:\n      {member}\n")
    described = document({"/a": answers({"200": giving({"$ref": "types.yaml#/User"})})})
    checked.check(described, reply("/a", {}), reply("/a", {}, "again"))
    [problem] = checked.run_problems
    assert problem.startswith(f"types.yaml:{line}: OpenAPI: invalid schema: ") and words in problem
    assert [line["assertions"] for line in checked.lines()] == [[], []]


@pytest.mark.parametrize(("status", "operation"), [(303, "GET /users"), (307, "POST /users")])
def test_each_hop_of_a_redirect_is_checked_against_its_own_operation(checked, status, operation):
    moved = giving(USER, "text/html", headers={"Location": {"required": True}, "X-Why": {"required": True}})
    paths = {"/old": answers({"3XX": moved}, "post")}
    paths["/users"] = answers({"200": giving({"const": "got"})}) | answers({"200": giving({"const": "posted"})}, "post")
    step = reply("/old", method="POST", status=status, headers={"Location": "/reply/users?body=1"})
    [failures] = checked.check(document(paths), step, http={"followRedirects": True})
    assert failures == [
        f"POST /old {status}: the required header X-Why is missing",
        f"{operation} 200: $: '{'got' if status == 303 else 'posted'}' was expected",
    ]
    assert checked.lines()[0]["operation"] == operation


def test_a_redirect_to_another_origin_has_left_the_api(checked):
    checked.is_strict = True
    away = {"Location": f"http://localhost:{checked.api.port}/echo"}
    steps = reply("/a", status=302, headers=away), reply("/a", name="b", status=302, headers={"Location": "/echo"})
    failures = checked.check(document({"/a": answers({"302": {}})}), *steps, http={"followRedirects": True})
    assert failures == [[], ["GET /echo is not documented"]]


def test_a_digest_challenge_is_not_a_response_to_check(checked):
    checked.is_strict = True
    challenge = answer(b"", "text/plain", 'WWW-Authenticate: Digest realm="shop", nonce="1"', status=401)
    settings = {"followRedirects": True, "auth": {"digest": {"username": "ada", "password": "open-sesame"}}}
    with running_raw({"health": lambda head: [answer(b"", status=204) if b"Digest" in head else challenge]}) as host:
        assert checked.check(SHOP, get(f"http://{host}/health", "a", 204), http=settings) == [[]]


@pytest.mark.parametrize("in_background", [False, True])
def test_an_event_stream_has_its_head_checked(checked, in_background):
    paths = {"/events/a": answers({"200": giving(USER, "text/event-stream")}), "/events/b": answers({200: giving({})})}
    keys = {"sse": {"maxEvents": 1}} | ({"background": True} if in_background else {})
    socket = {"name": "socket", "ws": {"url": "{{ws}}/socket?close=1000"}}
    checked.is_strict = True
    checked.check(document(paths), get("/events/a", **keys), get("/events/b", **keys), socket)
    assert {name: checked.messages(line, ok=False) for name, line in checked.steps().items()} == {
        "/events/a": [],
        "/events/b": ["GET /events/b 200: the content type is text/event-stream; documented: application/json"],
        "socket": [],
    }


def test_only_the_last_attempt_is_checked_and_a_violation_is_not_retried(checked):
    described = document({"/count": answers({"200": giving({"properties": {"count": {"const": 0}}})})})
    step = get("/count", check={"body": [{"path": "$.count", "gte": 2}]}, retry={"count": 5, "intervalMs": 1})
    assert checked.check(described, step) == [["GET /count 200: $.count: 0 was expected"]]
    assert checked.api.counts["/count"] == 2


def test_a_violation_explains_a_capture_that_found_nothing(checked):
    checked.yaml("api.yaml", SHOP), checked.config(run={"openapi": ["api.yaml"]})
    checked.flow("a", reply("/users/7", {"ID": 7}, capture={"id": "$.id"}))
    checked.run()
    [line] = checked.lines("errors")
    assert checked.messages(line, ok=False) == ["GET /users/{id} 200: $: 'id' is a required property"]


def test_steps_of_inner_flows_and_loops_are_checked(checked):
    checked.flow("_inner", reply("/users/{{item}}", {"id": "{{item}}"}, "user", forEach=[1, 2], continueOnError=True))
    failures = checked.check(SHOP, {"name": "outer", "flow": "_inner.yaml"})
    assert list(map(len, failures)) == [1, 1, 0]


def test_a_url_is_fetched_once_with_the_settings_of_the_configuration(checked):
    checked.api.documents["/document/openapi.json"] = lambda number: SHOP
    moved = urlencode({"status": 302, "Location": "/document/openapi.json"})
    settings = {"headers": {"X-Team": "tea"}, "auth": {"bearer": {"token": "shared-token"}}}
    checked.config(run={"openapi": "{{base}}/reply?" + moved}, http=settings)
    for name in "ab":
        checked.flow(name, reply("/users/7", {}), http={"headers": {"X-Team": name}, "auth": "none"})
    assert checked.run() == {"a": "failed", "b": "failed"}
    [fetch] = [request for request in checked.api.requests if request.path == "/document/openapi.json"]
    assert (fetch.headers["X-Team"], fetch.headers["Authorization"]) == ("tea", "Bearer shared-token")


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("{{base}}/reply?status=404", "{{base}}/reply cannot be fetched: the server answered with the status 404"),
        ("{{base}}/reply?body=swagger:%201", "{{base}}/reply:1: OpenAPI: Swagger 1 is not read"),
        ("{{nowhere}}/openapi.json", 'cannot be fetched: unknown variable "nowhere"'),
        ("http://me:hunter22@localhost:{{port}}/a?key=hunter22", "is not in guard.allowedHosts"),
        ("gone.yaml", "gone.yaml: OpenAPI: cannot read the file"),
    ],
)
def test_a_document_that_cannot_be_had_is_one_problem_and_the_flows_go_on(checked, source, words):
    checked.is_strict = True
    checked.config(run={"openapi": source}, guard={"allowedHosts": ["127.0.0.1"]})
    for name in "ab":
        checked.flow(name, reply("/users/7", {}))
    assert checked.run(variables={"port": str(checked.api.port)}) == {"a": "passed", "b": "passed"}
    [problem] = checked.run_problems
    assert words in problem and "hunter22" not in problem
    assert len(checked.api.requests) <= 3


def test_a_bad_template_in_the_configuration_has_its_place(flows):
    flows.write("klaus.config.yaml", 'run:\n  openapi: "{{baseUrl | nope}}/openapi.json"\n')
    flows.flow("a", get("/echo"))
    assert flows.problems().startswith("klaus.config.yaml:2")
