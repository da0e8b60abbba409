import json

import pytest

from pytest_klaus.base.errors import DefinitionError, Place
from pytest_klaus.base.values import parse_json
from pytest_klaus.flow.project import Project
from pytest_klaus.flow.schemas import SchemaLoader
from tests.support.project import get

DRAFT_7 = "http://json-schema.org/draft-07/schema#"
NAMED = {
    "Text": {"type": "string"},
    "Secret": {"type": "string", "writeOnly": True},
    "Account": {"properties": {"password": {"type": "string", "writeOnly": True}}},
    "Complete": {"required": ["id", "password"]},
}


def ref(name):
    return {"$ref": f"#/components/schemas/{name}"}


@pytest.fixture
def load(tmp_path):
    """Loads a `bodySchema` beside JSON files, and gives a function from a value to what is wrong with it."""
    loader = SchemaLoader(Project(tmp_path, tmp_path))

    def loaded(written, files=None):
        for name, contents in (files or {}).items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_text(json.dumps(contents), encoding="utf-8")
        schema = loader.load(written, Place(tmp_path / "flow.yaml", 1))
        return lambda value: [violation.message for violation in schema.violations(value)]

    return loaded


@pytest.fixture(params=["inline", "own file", "draft 7", "3.0", "3.1", "3.0 from inline", "a part with $schema"])
def anywhere(request, load):
    """As `load`, for a schema in each of the places where one can stand."""

    def loaded(schema):
        components = {"components": {"schemas": NAMED | {"It": schema}}}
        component = "a.json#/components/schemas/It"
        written, contents = {
            "inline": (schema | components, {}),
            "own file": ("a.json", schema | components),
            "draft 7": ("a.json", {"$schema": DRAFT_7} | schema | components),
            "3.0": (component, {"openapi": "3.0.3"} | components),
            "3.1": (component, {"openapi": "3.1.0"} | components),
            "3.0 from inline": ({"$ref": component}, {"openapi": "3.0.3"} | components),
            "a part with $schema": ({"allOf": [{"$schema": DRAFT_7} | schema]} | components, {}),
        }[request.param]
        return load(written, {"a.json": contents})

    return loaded


@pytest.mark.parametrize(
    "schema",
    [
        {"type": "string"},
        {"type": "string", "enum": ["a"]},
        {"anyOf": [ref("Text"), {"type": "object"}]},
        {"oneOf": [ref("Text"), {"type": "object"}]},
        {"allOf": [ref("Text")]},
        {"not": {"enum": [None, 1]}},
        ref("Text"),
    ],
    ids=lambda schema: list(schema)[-1],
)
def test_nullable_admits_null_and_nothing_more(anywhere, schema):
    faults = anywhere({"properties": {"may": schema | {"nullable": True}, "not": schema | {"nullable": False}}})
    assert faults({"may": None}) == faults({"may": "a"}) == []
    assert faults({"may": 1}) and faults({"not": None})


@pytest.mark.parametrize(
    "schema",
    [
        NAMED["Account"] | NAMED["Complete"],
        {"properties": {"password": ref("Secret")}} | NAMED["Complete"],
        {"properties": {"password": ref("Text") | {"writeOnly": True}}} | NAMED["Complete"],
        {"properties": {"password": {"allOf": [ref("Secret")]}}} | NAMED["Complete"],
        {"allOf": [ref("Account")]} | NAMED["Complete"],
        {"allOf": [ref("Complete"), ref("Account")]},
        {"allOf": [ref("Complete")]} | NAMED["Account"],
    ],
    ids=["plain", "referred to", "beside $ref", "in allOf", "inherited", "in two parts", "required by a part"],
)
def test_a_write_only_member_is_not_required(anywhere, schema):
    faults = anywhere(schema)
    assert faults({"id": 1}) == []
    assert faults({}) == ["'id' is a required property"]
    assert faults({"id": 1, "password": 1}) == ["1 is not of type 'string'"]


def test_write_only_excuses_no_other_member_of_that_name(anywhere):
    own = {"allOf": [ref("Account"), {"properties": {"inner": ref("Complete")}}], "not": {"required": ["password"]}}
    faults = anywhere(own)
    assert faults({}) == []
    assert faults({"inner": {"id": 1}}) == ["'password' is a required property"]
    assert len(faults({"password": "leaked"})) == 1


@pytest.mark.parametrize(
    ("factor", "good", "bad"),
    [
        (0.01, "19.99", "19.999"),
        (0.01, "-0.070", "1000.00000000000001"),
        (0.1, "0.3", "0.30000000000000004"),
        (0.5, "1e308", "1e-999999999"),
        (2.0, "9007199254740994", "9007199254740993"),
        (3, "3e22", "1e22"),
    ],
)
def test_multiples_are_reckoned_in_decimal(anywhere, factor, good, bad):
    faults = anywhere({"multipleOf": factor})
    assert faults(parse_json(good)) == faults("text") == faults(True) == []
    assert len(faults(parse_json(bad))) == 1


def test_a_pattern_reads_as_in_javascript(anywhere):
    faults = anywhere({"pattern": r"^\d\w$"})
    assert [bool(faults(text)) for text in ("1a", "٣a", "1é", "1a\n")] == [False, True, True, True]


def test_an_exclusive_bound_as_openapi_30_writes_it(anywhere):
    faults = anywhere({"minimum": 0, "exclusiveMinimum": True, "maximum": 5, "exclusiveMaximum": False})
    assert [bool(faults(number)) for number in (0, 1, 5, 6)] == [True, False, False, True]


@pytest.mark.parametrize("root", ["https://shop.test/schemas/customer", "/schemas/customer"])
@pytest.mark.parametrize("address", ["/schemas/address", "address"])
@pytest.mark.parametrize("written", ["a.json", "a.json#/properties/home/allOf/0", {"$ref": "a.json"}, None], ids=str)
def test_a_bundle_is_resolved_inside_itself(load, root, address, written):
    home = {"properties": {"home": {"$ref": address}, "friend": {"$ref": "customer"}}}
    bundle = {
        "$id": root,
        "properties": {"home": {"$ref": address, "allOf": [home]}, "friend": {"$ref": "customer"}},
        "$defs": {
            "address": {
                "$id": address,
                "$schema": DRAFT_7,
                "properties": {"city": {"$ref": "#/definitions/city"}},
                "definitions": {"city": {"type": "string", "nullable": True}},
            }
        },
    }
    as_written = json.dumps(bundle)
    faults = load(written or bundle, {"a.json": bundle})
    assert faults({"home": {"city": None}}) == []
    assert faults({"friend": {"home": {"city": 1}}}) == ["1 is not of type 'string'"]
    assert json.dumps(bundle) == as_written


def test_a_schema_with_a_websites_id_still_finds_its_neighbours(load):
    site = {"$id": "https://shop.test/a.json"}
    parts = {"b": {"$ref": "../b.json"}, "c": {"$id": "part", "items": {"$ref": "c.json"}}}
    files = {
        "in/a.json": site | {"properties": parts},
        "b.json": site | {"$ref": "#/$defs/b", "$defs": {"b": {"type": "string"}}},
        "in/c.json": {"type": "null"},
    }
    assert load("in/a.json", files)({"b": 1, "c": [2]}) == ["1 is not of type 'string'", "2 is not of type 'null'"]


def test_a_file_that_is_referred_to_keeps_its_draft(load):
    older = {"$schema": DRAFT_7, "items": [{"type": "string"}], "dependencies": {"a": ["b"]}}
    faults = load({"$ref": "a.json"}, {"a.json": older})
    assert [len(faults(value)) for value in (["a", 1], [1], {"a": 1})] == [0, 1, 1]


def test_a_long_chain_of_references(load):
    chain = {str(n): {"type": "object", "properties": {"next": ref(n + 1)}} for n in range(1100)} | {"1100": {}}
    faults = load("a.json#/components/schemas/0", {"a.json": {"openapi": "3.0.0", "components": {"schemas": chain}}})
    assert faults({"next": {"next": 1}}) == ["1 is not of type 'object'"]


@pytest.mark.parametrize(
    ("schema", "problem"),
    [
        ({"$id": "https://shop.test/a", "$ref": "https://shop.test/b"}, "is not fetched"),
        ({"$id": "https://shop.test/a", "$ref": "../b.json"}, "outside the project"),
        ({"$id": "https://shop.test/a", "properties": 1}, r"invalid schema at \$.properties"),
        ({"items": {"$ref": "#/$defs/gone"}}, "leads nowhere"),
        ({"items": {"$ref": "#/parts/a"}, "parts": {"a": {"tpye": "string"}}}, 'did you mean "type"'),
        ({"exclusiveMinimum": True}, r"invalid schema at \$.exclusiveMinimum"),
        ({"nullable": True, "writeOnly": True}, "no keyword that checks anything"),
        ({"$schema": "https://shop.test/draft", "type": "string"}, "unknown JSON Schema draft"),
        ([], "must be a mapping"),
    ],
)
def test_a_bad_schema_is_reported_each_time_it_is_named(load, schema, problem):
    for _ in range(2):
        with pytest.raises(DefinitionError, match=problem):
            load("a.json", {"a.json": schema})


def test_a_yaml_document_may_be_as_large_as_a_json_one(flows):
    pet = "components:\n  schemas:\n    Pet: {required: [tail]}\n"
    document = flows.write("api.yaml", f"openapi: 3.0.3\ninfo: {{description: {'x' * 10 * 2**20}}}\n{pet}".encode())
    flows.flow("a", get("/echo", check={"bodySchema": "../api.yaml#/components/schemas/Pet"}))
    assert flows.run() == {"a": "failed"}
    assert flows.lines()[0]["assertions"][0]["message"] == "schema: $: 'tail' is a required property"
    with document.open("ab") as file:
        file.truncate(50 * 2**20 + 1)
    assert "larger than the limit of 50 MiB" in flows.problems()


def test_a_keyword_that_the_named_draft_would_ignore_is_refused(load):
    with pytest.raises(DefinitionError, match='"dependentRequired" would be ignored in this draft'):
        load({"$schema": DRAFT_7, "type": "object", "dependentRequired": {"a": ["b"]}})
