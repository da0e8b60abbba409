"""A check that something is not there must have looked where it could have been."""

import json
from urllib.parse import quote

import pytest

from tests.support.project import get

BODY = {
    "items": [{"status": "open", "error": None, "user": {"name": "ada"}}, {"status": "done"}],
    "none": [],
    "n": None,
}
GOOD, BAD, PING = '{"state":"ok"}', '{"state":"failed","error":"error 5"}', '{"type":"ping"}'


@pytest.mark.parametrize("matcher", [{"length": 0}, {"exists": False}], ids=str)
@pytest.mark.parametrize(
    ("path", "words"),
    [
        ("$.items[?(@.status == 'x')]", None),
        ("$.items[?(@.deleted)]", None),
        ("$.items[?(@.deleted && @.deleted.by == 1)]", None),
        ("$.items[?(@.error.code == 5)]", None),
        ("$.none[?(@.staus == 'x')]", None),
        ("$.none[*].a", None),
        ("$..[?(@.name == 'bob')]", None),
        ("$.items[?(@.staus == 'x')]", 'the filter compares "staus", which no item has'),
        ("$.items[?(@.status == 'x' || match(@.staus, 'x'))].id", '"staus"'),
        ("$.items[?(@.user.nmae == 'x')]", '"nmae"'),
        ("$..[?(@.nmae == 'bob')]", '"nmae"'),
        ("$.itmes[?(@.a == 1)]", "$ has items, none, n; there are no items to look in"),
        ("$.itmes[*].password", "there are no items to look in"),
        ("$.n[*]", "$.n is null; there are no items"),
    ],
)
def test_a_path_that_could_not_have_matched_fails(flows, path, words, matcher):
    flows.flow("a", get(f"/reply?body={quote(json.dumps(BODY))}", "s", check={"body": [{"path": path} | matcher]}))
    assert flows.run() == {"a": "failed" if words else "passed"}
    assert (words or "as expected") in flows.lines()[0]["assertions"][0]["message"]


@pytest.mark.parametrize(
    ("entry", "items", "words"),
    [
        ({"not": {"contains": "error"}}, [GOOD, BAD], "1: expected text without"),
        ({"not": {"contains": "error"}}, [GOOD, PING], None),
        ({"path": "$.error", "exists": False}, [BAD, GOOD], "0 $.error: expected no value"),
        ({"path": "$.error", "exists": False}, [GOOD, PING, "[DONE]"], None),
        ({"path": "$.state", "not": {"equals": "failed"}}, [GOOD, PING, BAD], "2 $.state: expected not"),
        ({"path": "$.state", "not": {"equals": "failed"}}, [GOOD, PING], None),
        ({"path": "$.staet", "not": {"equals": "failed"}}, [GOOD, PING], "none of 2"),
        ({"index": 0, "not": {"contains": "error"}}, [GOOD, BAD], None),
        ({"contains": "state", "not": {"contains": "error"}}, [GOOD, BAD], None),
    ],
    ids=str,
)
@pytest.mark.parametrize("kind", ["events", "messages"])
def test_an_entry_that_only_denies_holds_for_every_item(flows, kind, entry, items, words):
    if kind == "events":
        step = get("/events?" + "&".join(f"data={quote(item)}" for item in items), "s", sse={})
    else:
        url = "{{ws}}/socket?close=1000&" + "&".join(f"say={quote(item)}" for item in items)
        step = {"name": "s", "ws": {"url": url}}
    flows.flow("a", step | {"assert": {kind: [entry]}})
    assert flows.run() == {"a": "failed" if words else "passed"}
    assert (words or "as expected") in flows.lines()[0]["assertions"][0]["message"]
