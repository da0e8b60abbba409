"""Every matcher both holds and fails. One run judges the whole table."""

import pytest

from tests.support.project import get

BODY = {
    "n": 2,
    "one": 1,
    "yes": True,
    "none": None,
    "text": "green tea",
    "big": 12345678901234567891,
    "a-b": 1,
    "日本": 1,
    "empty": [],
    "groups": [{"members": []}],
    "items": [{"id": 1, "tags": {"hot": True, "new": False}}, {"id": 2, "x": 0}],
}


def body(path, **matchers):
    return {"body": [{"path": path, **matchers}]}


HOLD = [
    body("$.none", exists=True),
    body("$.missing", exists=False),
    body("$.n", equals=2.0),
    body("$.none", equals=None),
    body("$.big", equals=12345678901234567891),
    body("$.text", contains="een t", regex=r"(?<drink>tea)$", length=9, type="string"),
    body("$.items", contains='{"id":2,', length={"min": 2, "max": 2}, type="array"),
    body("$.n", gt=1, gte=2, lt=3, lte=2, type="integer", oneOf=[1, 2]),
    body("$.items", includes={"tags": {"hot": True}}),
    body("$", includes={"n": 2}),
    body("$.a-b", equals=1),
    body("$.日本", equals=1),
    body("items.1.id", equals=2),
    body("$.items.length", equals=2),
    body("$.items[?(@.id === 2)].id", equals=[2]),
    body("$.items[?(@.x)].id", equals=[2]),
    body("$..id", equals=[1, 2]),
    body("$.empty[*].id", length=0, equals=[], type="array", exists=False),
    body("$.empty[0:2]", length={"max": 1}),
    body("$.empty..id", equals=[]),
    body("$.empty[0,1]", equals=[]),
    body("$.empty[*].id.length", equals=[]),
    body("$.groups[*].members[*].id", equals=[]),
    body("$.items[?(@.id == 9)].id", length=0, exists=False),
    body("$..[?(@.id == 9)]", equals=[]),
    body("$.empty", exists=True),
    {"status": "2xx"},
    {"status": [200, 204]},
    {"headers": [{"name": "CONTENT-TYPE", "equals": "application/json"}, {"name": "content-length", "gt": 10}]},
    {"bodyText": {"contains": "green tea"}},
    {"duration": {"maxMs": 60000}},
]
FAIL = [
    body("$.none", exists=False),
    body("$.missing", exists=True),
    body("$.missing", equals=None),
    body("$.missing", regex=".*"),
    body("$.one", equals=True),
    body("$.yes", equals=1),
    body("$.one", equals="1"),
    body("$.big", equals=12345678901234567890),
    body("$.items.0", equals={"id": 1}),
    body("$.text", contains="Tea"),
    body("$.text", regex="^tea"),
    body("$.n", gt=2),
    body("$.n", lt=2),
    body("$.n", gte=3),
    body("$.n", lte=1),
    body("$.yes", gt=0),
    body("$.text", lt=5),
    body("$.n", length=1),
    body("$.items", length={"max": 1}),
    body("$.yes", type="number"),
    body("$.one", oneOf=[True, "1"]),
    body("$.items", includes={"tags": {"hot": False}}),
    body("$.text", includes="tea"),
    body("$.items[?(@.id == 9)]", exists=True),
    body("$.items[?(@.id == 2)].id", equals=2),
    body("$.empty[*].id", exists=True),
    body("$.empty[*].id", length={"min": 1}),
    body("$.empty[*].id", includes=1),
    body("$.empty[0].id", length=0),
    body("$.empty.0[*]", length=0),
    body("$.emty[*].id", length=0),
    body("$.text[*]", length=0),
    body("$.items[*].erors", length=0),
    body("$.items[*].erors[*]", equals=[]),
    body("$.items[?(@.id == 1)].erors", equals=[]),
    body("$.items[*].id.length", equals=[]),
    body("$..erors", length=0),
    {"status": "4xx"},
    {"status": [201, 204]},
    {"headers": [{"name": "x-missing", "regex": ".*"}]},
    {"bodyText": {"equals": ""}},
    {"bodySchema": {"properties": {"text": {"format": "email"}}}},
    {"bodySchema": {"properties": {"text": {"format": "iri"}}}},
    {"duration": {"maxMs": 0}},
]
FAIL_ON_EVENTS = [
    {"events": [{"index": 5, "path": "$.a", "exists": False}]},
    {"events": [{"index": 0, "path": "$.a", "exists": False}]},
    {"events": [{"path": "$.n", "gt": 1, "lt": 3}]},
    {"eventCount": {"max": 2}},
    {"eventCount": {"min": 4}},
    {"eventCount": {"equals": 0}},
]


@pytest.fixture(scope="module")
def statuses(shared_flows):
    request = {"method": "POST", "body": BODY}
    steps = [get("/mirror", ascii(check), check=check, request=request) for check in HOLD + FAIL]
    stream = {"query": {"data": ["plain", '{"n":1}', '{"n":3}']}}
    steps += [get("/events", ascii(check), check=check, request=stream, sse={}) for check in FAIL_ON_EVENTS]
    shared_flows.flow("table", *(step | {"continueOnError": True} for step in steps))
    shared_flows.run()
    return shared_flows.statuses()


@pytest.mark.parametrize("check", HOLD, ids=ascii)
def test_holds(statuses, check):
    assert statuses[ascii(check)] == "passed"


@pytest.mark.parametrize("check", FAIL + FAIL_ON_EVENTS, ids=ascii)
def test_fails(statuses, check):
    assert statuses[ascii(check)] == "failed"


def test_no_matches_are_an_empty_list_in_a_stream_but_nothing_to_a_capture(flows):
    empty, entry = '{"items":[]}', {"path": "$.items[*].id", "length": 0}
    flows.flow(
        "a",
        get("/events", "stream", check={"events": [entry]}, request={"query": {"data": empty}}, sse={"until": entry}),
        get("/reply", "capture", request={"query": {"body": empty}}, capture={"ids": "$.items[*].id"}),
    )
    flows.run()
    assert flows.statuses() == {"stream": "passed", "capture": "error"}
    assert "nothing in the body matches $.items[*].id ($.items has 0 items)" in flows.errors()["capture"]


@pytest.mark.parametrize(
    ("check", "said"),
    [
        (body("$.items", lte=5), "(lte compares numbers, and this is an array; for its size, use length)"),
        (body("$.two", gte=2), 'got "2" (gte compares numbers, and this is text; if the API is right to quote it, use'),
        (body("$.none", gt=0), "got null (gt compares numbers, and this is null)"),
        (body("$.n", length=2), "got 2 (a number has no length; to compare it, use equals, gte or lte)"),
        (body("$.text", includes="tea"), "and this is text; for a substring, use contains)"),
        (body("$", includes="n"), "(an object includes members, written {name: value}; for a name, use exists)"),
        (body("$.items[*].id", lte=5), "got [1,2] (this path gives a list, even of one match; use"),
        (body("$.items[?(@.id == 2)].id", equals=2), "got [2] (this path gives a list, even of one match; use"),
        ({"headers": [{"name": "content-type", "lt": 99}]}, "(lt compares numbers, and this is text; for its size,"),
    ],
    ids=ascii,
)
def test_a_matcher_that_cannot_apply_says_why(flows, check, said):
    flows.flow("a", get("/mirror", check=check, request={"method": "POST", "body": BODY | {"two": "2"}}))
    assert flows.run() == {"a": "failed"}
    assert said in flows.lines()[0]["assertions"][0]["message"]


@pytest.mark.parametrize(
    "path", ["$.items[0].tags.hto", "items[0].tags.hto", ".items[0].tags.hto", " items[0].tags.hto"]
)
def test_a_path_that_finds_nothing_shows_the_nearest_members_however_it_starts(flows, path):
    flows.flow("a", get("/mirror", check=body(path, equals=True), request={"method": "POST", "body": BODY}))
    assert flows.run() == {"a": "failed"}
    assert flows.lines()[0]["assertions"][0]["message"].endswith("got nothing ($.items[0].tags has hot, new)")


def test_json_that_is_served_as_text_says_so(flows):
    request = {"query": {"body": '{"a":1}', "Content-Type": "text/plain"}}
    flows.flow(
        "a",
        get("/reply", "check", check=body("$.a", equals=1) | {"bodySchema": {"type": "object"}}, request=request),
        get("/reply", "capture", capture={"a": "$.a"}, request=request, always=True),
    )
    flows.run()
    said = [result["message"] for result in flows.steps()["check"]["assertions"]] + [flows.errors()["capture"]]
    cause = "looks like JSON, but its type is text/plain, so it is read as text; have the server send application/json"
    assert [cause in text for text in said] == [True] * 3
