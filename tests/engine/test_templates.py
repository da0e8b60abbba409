"""What is sent or expected is what the templates were meant to give."""

import pytest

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
