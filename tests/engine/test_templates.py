"""What is sent or expected is what the templates were meant to give."""

import pytest

from pytest_klaus.engine.variables.scope import Scope
from pytest_klaus.masking.secrets import Secrets
from tests.support.project import get

ITEMS = '{"items":[{"name":"a","id":"x1"},{"name":"b","id":"x2","only":"x2"}],"ids":["x2"]}'
FILTER = "$.items[?(@.name=='b')].id"


def listing(path):
    return get("/reply", "list", request={"query": {"body": ITEMS}}, capture={"id": path})


@pytest.mark.parametrize("path", [FILTER, "$..only"])
def test_a_searchs_one_match_cannot_stand_bare_in_a_urls_path(flows, path):
    flows.flow("a", listing(path))
    flows.flow("b", get("/items/{{id}}", "use"), needs=["a.yaml"])
    flows.run()
    assert "write {{id.0}} for the match" in flows.errors()["use"]
    assert len(flows.api.paths) == 1


def test_nor_can_a_match_among_what_a_stream_gave(flows):
    capture = {"id": {"received": "$[?(@.id == 7)].id"}}
    stream = get("/events", request={"query": {"data": '{"id":7}'}}, sse={}, capture=capture)
    flows.flow("a", stream, {"name": "use", "ws": {"url": "{{ws}}/socket/{{id}}"}})
    flows.run()
    assert "write {{id.0}} for the match" in flows.errors()["use"]


@pytest.mark.parametrize(
    ("path", "url", "sent"),
    [
        (FILTER, "/items/{{id.0}}", "/items/x2"),
        (FILTER, "/items/{{id | urlencode}}", '/items/["x2"]'),
        (FILTER, "/items?ids={{id}}", '/items ["x2"]'),
        ("$.ids", "/items/{{id}}", '/items/["x2"]'),
        ("$.ids[*]", "/items/{{id}}", '/items/["x2"]'),
        ("$.items[?(@.id)].id", "/items/{{id}}", '/items/["x1","x2"]'),
    ],
)
def test_a_list_that_was_asked_for_is_sent(flows, path, url, sent):
    flows.flow("a", listing(path), get(url))
    assert flows.run() == {"a": "passed"}
    request = flows.api.requests[1]
    assert " ".join([request.path, *request.query.values()]) == sent


def post(body, **keys):
    return get("/mirror", "post", request={"method": "POST", "body": body}, **keys)


def test_keys_are_filled_where_a_mapping_is_sent_or_expected(flows):
    body = {"{{k}}": [{"id-{{id | typed}}": 0, "{{id}}-{{env.SUFFIX}}": 1, "{{ '{{' }}k}}": 2}]}
    entry = {"path": "$", "equals": body, "oneOf": [body], "includes": body}
    flows.flow(
        "a",
        get("/count", capture={"id": "$.count"}),
        post(body, check={"body": [entry]}),
        get("/", "graphql", request={"method": "POST", "graphql": {"query": "q", "variables": {"{{k}}": 1}}}),
        {"name": "ws", "ws": {"url": "{{ws}}/socket", "send": [{"{{k}}": 1}], "until": {"equals": {"{{k}}": 1}}}},
    )
    assert flows.run(variables={"k": "tea"}, os_variables={"SUFFIX": "hunter2"}) == {"a": "passed"}
    assert flows.api.bodies[1] == b'{"tea":[{"id-{{id | typed}}":0,"1-hunter2":1,"{{k}}":2}]}'
    assert flows.api.bodies[2] == b'{"query":"q","variables":{"tea":1}}'
    assert flows.steps()["ws"]["response"]["body"] == ['{"tea":1}']
    assert "hunter2" not in "".join(flows.stored)


def test_a_key_that_names_no_variable_stays_with_one_warning(flows):
    flows.flow("a", get("/"))
    scope = Scope(flows.cases()[0], {"user": "ada"}, [], Secrets(), ())
    body = {"{{usr}}": 1, "{{user.name}}": 2, "{{user | uper}}": 3, "{{env.NOT_SET}}": 4, "{{}}": 5, "{{": 6}
    assert scope.value([body, body]) == [body, body]
    assert len(scope.warnings) == 5
    assert scope.warnings[0] == (
        'the key "{{usr}}" stays as typed: "usr" is not a variable; did you mean "user"? If not, define it,'
        """ or write "{{ '{{' }}usr}}" to mean the braces"""
    )
    assert scope.value({"{{ '{{' }}usr}}": 1}) == {"{{usr}}": 1} and len(scope.warnings) == 5


def test_keys_that_come_out_the_same_are_an_error(flows):
    flows.flow("a", post({"{{k}}": 1, "tea": 2}))
    flows.run(variables={"k": "tea"})
    assert 'the keys "{{k}}" and "tea" came out the same' in flows.errors()["post"]


@pytest.mark.parametrize(("keys", "status"), [({}, "error"), ({"always": True}, "skipped")])
def test_a_key_does_not_go_out_in_place_of_a_capture_that_missed(flows, keys, status):
    flows.flow("a", get("/", capture={"id": "$.id"}, continueOnError=True), post({"{{id}}": 1}, **keys))
    flows.run()
    assert flows.statuses()["post"] == status and len(flows.api.paths) == 1


@pytest.mark.parametrize(
    ("body", "schema", "status"),
    [
        ("7", {"not": {"const": "{{id | typed}}"}}, "failed"),
        ("7", {"not": {"const": "{{id}}"}}, "failed"),
        ("7", {"const": "{{id}}", "enum": [8]}, "failed"),
        ("8", {"const": "{{id}}", "enum": [8]}, "failed"),
        ('"7"', {"const": "{{id}}"}, "passed"),
        ('"7"', {"const": "{{id | typed}}"}, "failed"),
        ('{"tea":7}', {"enum": [{"{{k}}": "{{id}}"}]}, "passed"),
        ("7", {"enum": "{{ids}}", "minimum": "{{id}}", "maximum": "{{limit}}", "minProperties": 1}, "passed"),
        ("7", {"minimum": "{{id}}", "exclusiveMinimum": True}, "failed"),
        ("6", {"minimum": "{{id | typed}}"}, "failed"),
        ('"teapot"', {"pattern": "^{{k}}"}, "passed"),
        ('{"tea":1}', {"properties": {"{{k}}": {"type": "string"}}}, "failed"),
        ('{"tea":1}', {"required": ["{{k}}"]}, "passed"),
        ('{"description":"tea"}', {"properties": {"description": {"not": {"const": "{{k}}"}}}}, "failed"),
        ('"tea"', {"$ref": "#/$defs/title", "$defs": {"title": {"not": {"enum": ["{{k}}"]}}}}, "failed"),
        ('"{{other}}"', {"const": "{{other}}"}, "passed"),
        ('"{{k}}"', "schema.json", "passed"),
        ("7", {"minimum": "{{k}}"}, "error"),
    ],
    ids=ascii,
)
def test_an_inline_schema_is_filled(flows, body, schema, status):
    flows.write("flows/schema.json", '{"const": "{{k}}"}')
    flows.flow("a", get("/reply?hex=" + body.encode().hex(), check={"bodySchema": schema}))
    assert flows.run(variables={"k": "tea", "limit": "9"}, fixtures={"id": 7, "ids": [7, 8]}) == {"a": status}


def test_a_schemas_annotations_stay_and_each_row_has_its_own_values(flows):
    schema = {
        "description": "{{n}}",
        "default": {"const": "{{n}}"},
        "properties": {"count": {"const": "{{n | typed}}"}},
    }
    flows.flow("a", get("/count", check={"bodySchema": schema}), data=[{"n": 1}, {"n": 2}])
    flows.run()
    expected = [schema | {"properties": {"count": {"const": n}}} for n in (1, 2)]
    assert [line["assertions"][0]["expected"] for line in flows.lines()] == expected


def test_a_schema_with_templates_is_still_validated_at_load_time(flows):
    flows.flow("a", get("/", check={"bodySchema": {"const": "{{n}}", "requierd": ["{{n}}"]}}))
    assert 'did you mean "required"?' in flows.problems()


def test_the_names_of_parameters_parts_and_headers_are_filled(flows):
    fields = {"{{k}}": "1", "{{other}}": "2"}
    form = {"method": "POST", "query": fields, "form": fields, "headers": {"X-{{k}}": "own", "{{h}}": "mine"}}
    flows.flow(
        "a",
        get("/?tea=0", "form", request=form),
        get("/", "multipart", request={"method": "POST", "multipart": fields}),
        http={"headers": {"x-tea": "default", "Y-{{k}}": "default"}, "auth": {"bearer": {"token": "flow-token"}}},
    )
    assert flows.run(variables={"k": "tea", "h": "Authorization"}) == {"a": "passed"}
    first = flows.api.requests[0]
    assert dict(first.query) == {"tea": "1", "{{other}}": "2"}
    assert flows.api.bodies[0] == b"tea=1&%7B%7Bother%7D%7D=2"
    assert [first.headers.getall(name) for name in ("x-tea", "y-tea", "authorization")] == [
        ["own"],
        ["default"],
        ["mine"],
    ]
    assert b'name="tea"' in flows.api.bodies[1] and b'name="{{other}}"' in flows.api.bodies[1]


@pytest.mark.parametrize(
    ("name", "said"),
    [("{{other}}", "unknown variable"), ("{{bad}}", "not a valid one"), ("{{k}}", 'the header "tea" is given twice')],
)
def test_a_header_name_that_cannot_be_sent_is_an_error(flows, name, said):
    flows.flow("a", get("/", request={"headers": {"Tea": "1", name: "2"}}))
    flows.run(variables={"k": "tea", "bad": "a: b\r\nc"})
    assert said in flows.errors()["/"] and flows.api.requests == []


@pytest.mark.parametrize(("name", "said"), [("X {{k}}", "not a valid header name"), ("{{k | nope}}", "unknown filter")])
def test_a_bad_template_in_a_header_name_is_a_load_error(flows, name, said):
    flows.flow("a", get("/", request={"headers": {name: "1"}}))
    assert said in flows.problems()


def test_a_filled_key_cannot_get_past_a_read_only_environment(flows):
    flows.yaml("environments/live.yaml", {"$protected": "readonly", "h": "X-HTTP-Method", "q": "_method"})
    header, query = {"headers": {"{{h}}": "DELETE"}}, {"query": {"{{q}}": "DELETE"}}
    flows.flow("a", get("/", "header", request=header, continueOnError=True), get("/", "query", request=query))
    flows.run(env="live")
    assert flows.statuses() == {"header": "error", "query": "error"} and flows.api.requests == []
