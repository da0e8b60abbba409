"""`parseAs`, NDJSON, and a step that takes a stream or one answer."""

import pytest

from tests.support.project import get
from tests.support.raw import for_ever, head, running_raw

LINES = '\ufeff{"n":1,"s":"a\u2028b"}\r\n\n  \n{"n":2}'
BOTH = {"headers": {"Accept": "application/json, text/event-stream"}}


def reply(body, content_type, name="a", request=None, **keys):
    query = {"query": {"body": body, "Content-Type": content_type}}
    return get("/reply", name, request=query | (request or {}), continueOnError=True, **keys)


def test_parse_as_json_is_for_checks_and_captures_and_not_for_history(flows):
    check = {"body": [{"path": "$.a", "equals": 1}], "bodySchema": {"required": ["a"]}}
    check["that"] = ["{{ response.body.a == a }}"]
    flows.flow("a", reply('{"a": 1}', "text/plain", request={"parseAs": "json"}, check=check, capture={"a": "$.a"}))
    assert flows.run() == {"a": "passed"}
    assert flows.lines()[0]["response"]["body"] == '{"a": 1}'


@pytest.mark.parametrize(
    ("content_type", "keys"),
    [
        ("application/x-ndjson; charset=utf-8", {}),
        ("application/jsonl", {}),
        ("application/json", {"parseAs": "ndjson"}),
    ],
)
def test_ndjson_is_a_list(flows, content_type, keys):
    flows.flow(
        "a",
        reply(LINES, content_type, "two", keys, check={"body": [{"path": "$[*].n", "equals": [1, 2]}]}),
        reply("5", content_type, "one", keys, check={"body": [{"path": "$", "equals": [5]}]}),
        reply("1\n\n{", content_type, "cut", keys, check={"body": [{"path": "$[5]", "exists": False}]}),
    )
    flows.run()
    assert flows.statuses() == {"two": "passed", "one": "passed", "cut": "failed"}
    assert flows.steps()["cut"]["assertions"][0]["message"] == "$[5]: line 3 of the body is not JSON"
    assert flows.steps()["two"]["response"]["body"] == LINES[1:]


def test_each_line_of_a_stream_is_an_event(flows):
    check = {"eventCount": {"equals": 2}, "events": [{"index": 0, "path": "$.s", "length": 3}]}
    lines, last = {"parseAs": "ndjson"}, {"last": {"received": "$[-1].n"}}
    refused = get("/reply?status=401&body=no", "refused", request=lines, sse={}, check={"eventCount": {"equals": 0}})
    flows.flow(
        "a", reply(LINES, "text/plain", "a", lines, sse={}, check=check, capture=last), refused, get("/{{last}}")
    )
    assert flows.run() == {"a": "passed"}
    accept = flows.api.requests[0].headers["Accept"]
    assert "ndjson" in accept and flows.steps()["a"]["request"]["headers"] == {"Accept": accept}
    assert (flows.steps()["refused"]["response"]["text"], flows.api.paths[2]) == ("no", "/2")


def test_an_endless_stream_of_lines_ends_by_until_or_by_time_without_half_a_line(flows):
    start = head("application/x-ndjson") + b'{"n":1}\n{"n":'
    with running_raw({"on": for_ever(start, b'2}\n{"n":', 0.01), "stuck": for_ever(start, b" ", 0.05)}) as host:
        on = get(f"http://{host}/on", "on", request={"parseAs": "ndjson"}, sse={"until": {"path": "$.n", "gt": 1}})
        stuck = get(f"http://{host}/stuck", "stuck", request={"parseAs": "ndjson"}, sse={"maxDurationMs": 500})
        flows.flow("a", on, stuck)
        assert flows.run() == {"a": "passed"}
    assert [[event["data"] for event in line["events"]] for line in flows.lines()] == [
        ['{"n":1}', '{"n":2}'],
        ['{"n":1}'],
    ]


ENTRY = {"path": "$.result", "equals": 1}
ON_BODY, ON_EVENTS = {"body": [ENTRY]}, {"events": [ENTRY]}


@pytest.mark.parametrize(
    ("keys", "on_answer", "on_stream"),
    [
        ({"check": ON_BODY}, "passed", "failed"),
        ({"check": ON_EVENTS}, "failed", "passed"),
        ({"check": ON_BODY | ON_EVENTS}, "passed", "passed"),
        ({"check": ON_BODY, "sse": {"until": ENTRY}}, "passed", "passed"),
        ({"check": {"body": [ENTRY | {"equals": 2}]} | ON_EVENTS}, "failed", "passed"),
        ({"check": ON_BODY | {"events": [ENTRY | {"equals": 2}]}}, "passed", "failed"),
        ({"capture": {"a": "$.result"}}, "passed", "error"),
        ({"check": {"status": 200}, "retry": {"count": 1, "abortIf": ON_BODY}}, "failed", "passed"),
    ],
    ids=ascii,
)
def test_a_step_that_accepts_both_is_judged_by_what_came(flows, keys, on_answer, on_stream):
    flows.flow(
        "a",
        reply('{"result":1}', "application/json", "answer", BOTH, **keys),
        reply('data: {"result":1}\n\n', "text/event-stream", "stream", BOTH, **keys),
    )
    flows.run()
    assert flows.statuses() == {"answer": on_answer, "stream": on_stream}
    assert all("the answer is a stream of events" in error for error in flows.errors().values())


def test_a_step_that_accepts_only_a_stream_has_no_body(flows):
    flows.flow("a", get("/", request={"headers": {"Accept": "text/event-stream"}}, check=ON_BODY))
    assert '"body" cannot apply to an SSE step' in flows.problems()


def test_the_flows_own_accept_counts_too(flows):
    flows.flow("a", reply('{"result":1}', "application/json", check=ON_BODY, collect={"a": "$.result"}), http=BOTH)
    assert flows.run() == {"a": "passed"}
