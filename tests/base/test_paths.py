import random

import pytest

from pytest_klaus.base.paths import below, joined, key_of, path_to, steps_of
from pytest_klaus.compare.path_patterns import ignoring
from pytest_klaus.model.older_lines import path_of
from pytest_klaus.model.records import RecordedAssertion, StepRecord
from tests.support.project import get

KEYS = [0, 12, "id", "x-y", "a.b", "a[0]", 'say "hi"', "it's", "7", "größe", "नाम", "a: b", "*", "\\", "]"]


def test_a_printed_path_splits_into_the_keys_that_made_it():
    chance = random.Random(1)
    for _ in range(500):
        keys = chance.choices(KEYS, k=chance.randrange(5))
        steps = steps_of(path := path_to("body", keys))
        assert [*map(key_of, steps)] == ["body", *keys] and joined(steps) == path


def test_a_step_of_a_jsonpath_that_may_select_several_has_no_key():
    steps = steps_of(below("body", "$..a[*]['b'][?@.c == ']'].*[1:2]"))
    assert [*map(key_of, steps)] == ["body", None, "a", None, "b", None, None, None]


@pytest.mark.parametrize(
    ("pattern", "path", "is_ignored"),
    [
        ("$.items[*].at", "response.body.items[3].at.zone", True),
        ("by.*.at", 'response.body.by["a b"].at', True),
        ("$['a b']", 'response.body["a b"]', True),
        ("$.x-*", "response.body.x-trace", True),
        ("$.items", "response.body.items2", False),
        ("$.items[?@.id == 1].at", "response.body.items[3].at", False),
        ("$.a b", "response.body.a", False),
    ],
)
def test_what_is_ignored(pattern, path, is_ignored):
    assert ignoring([pattern], [])(path) is is_ignored


def test_a_failed_assertion_stores_the_path_that_an_older_line_has_in_its_message(flows):
    flows.api.documents["/document"] = lambda _: {"items": [{"id": 1}], "a b": 2}
    check = {
        "status": 201,
        "headers": [{"name": "ETag", "exists": True}],
        "body": [{"path": "$.items[*].id", "equals": [2]}, {"path": "$['a b']", "equals": 2}],
        "bodySchema": {"properties": {"a b": {"type": "string"}}},
    }
    flows.flow("a", get("/document") | {"assert": check})
    flows.run()
    results = flows.lines()[0]["assertions"]
    paths = ["response.status", "response.headers.etag", "response.body.items[*].id", None, 'response.body["a b"]']
    assert [result.get("path") for result in results] == paths
    older = [RecordedAssertion(False, r["kind"], message=r["message"]) for r in results if not r["ok"]]
    assert [path_of(result, StepRecord(1, "", "", "", "")) for result in older] == [*filter(None, paths)]
