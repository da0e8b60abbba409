import jsonschema
import pytest

from pytest_klaus.flow.editor_schema import editor_schema
from tests.support.project import get


def test_one_template_gives_headers_a_query_and_a_form(flows):
    request = {"method": "POST", "headers": "{{auth}}", "query": "{{ fields }}", "form": "{{ {'n': 1} }}"}
    flows.flow("a", get("/echo", request=request), http={"headers": "{{common}}"})
    given = {
        "auth": {"Authorization": "Bearer abc.def-ghi", "X-Note": "{{base}}"},
        "common": {"x-note": "replaced", "X-Count": 2},
        "fields": {"tag": ["a", 2], "bare": None, "on": True},
    }
    assert flows.run(fixtures=given) == {"a": "passed"}
    (sent,) = flows.api.requests
    assert (sent.query_string, flows.api.bodies) == ("tag=a&tag=2&bare&on=true", [b"n=1"])
    assert [sent.headers[name] for name in ("Authorization", "X-Note", "X-Count")] == [*given["auth"].values(), "2"]
    assert "abc.def-ghi" not in str(flows.lines())


@pytest.mark.parametrize(
    ("value", "words"),
    [
        ("Bearer x", "{{given}} must give an object of names and values, but gave"),
        ({"a b": "1"}, '{{given}} gave "a b", which is not a valid header name'),
        ({"a": None}, '{{given}} gave no value for the header "a"'),
        ({"a": "1", "A": "2"}, 'the header "A" is given twice'),
        ({"a": "1\r\nb: 2"}, "line break"),
    ],
)
def test_a_bad_object_is_an_error_and_nothing_is_sent(flows, value, words):
    flows.flow("a", get("/echo", request={"headers": "{{given}}"}))
    flows.run(fixtures={"given": value})
    assert words in flows.errors()["/echo"] and not flows.api.requests


@pytest.mark.parametrize("text", ["a=1", "{{a}}&b=1", "{{a}}{{b}}"])
def test_other_text_is_refused_as_the_flow_loads(flows, text):
    flows.flow("a", get("/echo", request={"query": text}))
    assert "one template that gives an object" in flows.problems()


def test_the_editor_schema_takes_it():
    validator = jsonschema.Draft202012Validator(editor_schema("flow"))
    flows = ({"name": "a", "steps": [get("/", request={"headers": text})]} for text in ("{{auth}}", "auth", 1))
    assert list(map(validator.is_valid, flows)) == [True, False, False]
