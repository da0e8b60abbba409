import json
from urllib.parse import urlencode

import pytest

from tests.support.project import get

BY_LINK = {"header": "Link", "regex": '<([^>]*)>; rel="next"', "default": None}


def page(body, **headers):
    return "/reply?" + urlencode({"body": json.dumps(body)} | headers)


@pytest.mark.parametrize(
    ("first", "source"),
    [
        (page({"ids": [1, 2]}, Link=f'<{page({"ids": [3]})}>; rel="next"'), BY_LINK),
        (page({"ids": [1, 2]}, Link=f'<{page({"ids": [3]}, Link="</a>; rel=prev")}>; rel="next"'), BY_LINK),
        (page({"ids": [1, 2], "next": page({"ids": [3]})}), {"path": "$.next", "default": None}),
    ],
    ids=["no Link on the last page", "only prev on the last page", "no member on the last page"],
)
def test_paging_ends_where_there_is_no_next(flows, first, source):
    step = {"name": "page", "while": "{{ next != null }}", "request": {"method": "GET", "url": "{{base}}{{next}}"}}
    step |= {"capture": {"next": source}, "collect": {"ids": "$.ids[*]"}}
    flows.flow("a", step, {"name": "all", "assert": {"that": ["{{ ids == [1, 2, 3] }}"]}}, vars={"next": first})
    assert flows.run() == {"a": "passed"}
    assert flows.lines()[1]["captures"] == {"next": None, "ids": [3]}


def test_only_what_is_missing_takes_its_default(flows):
    captures = {
        "found": {"path": "$.a", "default": 0},
        "null": {"path": "$.b", "default": 0},
        "plain": {"path": "$.a"},
        "member": {"path": "$.c", "default": "{{fallback}}"},
        "cookie": {"cookie": "sid", "regex": ".+", "default": None},
        "text": {"regex": "absent", "default": []},
    }
    flows.flow("a", get(page({"a": 1, "b": None}), capture=captures), vars={"fallback": 7})
    assert flows.run() == {"a": "passed"}
    expected = {"found": 1, "null": None, "plain": 1, "member": 7, "cookie": None, "text": []}
    assert flows.lines()[0]["captures"] == expected


@pytest.mark.parametrize(
    ("target", "path", "words"),
    [
        ("/reply?body=<p>&Content-Type=text/html", "$.next", "the body is not JSON"),
        ("/reply?body={}", "$.{{unknown}}", 'unknown variable "unknown"'),
    ],
)
def test_a_default_hides_no_other_error(flows, target, path, words):
    flows.flow("a", get(target, capture={"next": {"path": path, "default": None}}))
    assert flows.run() == {"a": "error"}
    assert words in flows.all_lines()[0]["error"]


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"collect": {"a": {"path": "$.a", "default": 1}}}, '"default" cannot apply to "collect"'),
        ({"capture": {"a": {"default": 1}}}, "a capture needs one of path, header"),
        ({"capture": {"a": {"path": "$.a", "header": "b"}}}, 'cannot have both "path" and "header"'),
        ({"capture": {"a": {"path": "$.a["}}}, "$.a["),
        ({"capture": {"a": {"path": "$.a"}}, "sse": {}}, "this capture cannot apply to an SSE step"),
        ({"capture": {"a": {"path": "$.a"}}, "request": {"parseAs": "xml"}}, "use {xpath: ...}"),
    ],
)
def test_what_is_refused_at_load_time(flows, keys, words):
    flows.flow("a", get("/echo", **keys))
    assert words in flows.problems()
