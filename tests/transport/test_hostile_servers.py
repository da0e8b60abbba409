"""Each hostile answer ends in words, under caps on memory and CPU, and the run goes on."""

import gzip
import json
import re
from xml.etree import ElementTree

import pytest

from tests.support.project import Project, capped, get
from tests.support.raw import answer, conversation, for_ever, frame, handshake, head, running_raw

STREAM = "text/event-stream"
NASTY = "\x1b[2J\x07\x08\x9b\ufffe\u202e ]]> <b>"
BOMB = gzip.compress(bytes(2**26)) * 16
CLOSE = frame((1000).to_bytes(2), 0x88)
NOT_JSON = ("failed", "is not JSON")
TOO_LARGE = ("error", "larger than the limit of 1,000,000 bytes")


def choosing(header):
    return lambda request: [handshake(request)[:-2], b"Sec-WebSocket-%b\r\n\r\n" % header, CLOSE]


# The kind of step, what the server does, and how the step must end.
CASES = {
    "dripping-body": ("http", for_ever(head(), b" ", 0.02), "error", "timed out after 700 ms waiting for the rest"),
    "dripping-headers": ("http", for_ever(b"HTTP/1.1 200 X\r\nA: ", b"a", 0.02), "error", "timed out after 700 ms"),
    "endless-body": ("http", for_ever(head(), b"a" * 2**16), *TOO_LARGE),
    "endless-hints": ("http", for_ever(b"", b"HTTP/1.1 103 X\r\n\r\n", 0.01), "error", "timed out"),
    "gzip-bomb": ("http", answer(BOMB, "text/plain", "Content-Encoding: gzip"), *TOO_LARGE),
    "bad-gzip": ("http", answer(b"plain", "text/plain", "Content-Encoding: gzip"), "error", "cannot be decompressed"),
    "cut-at-once": ("http", b"", "error", "closed by .* without a response"),
    "cut-in-headers": ("http", b"HTTP/1.1 200 X\r\nContent-", "error", "closed by"),
    "cut-in-chunks": ("http", head("a/b", "Transfer-Encoding: chunked") + b"5\r\nab", "error", "closed by"),
    "too-short": ("http", head("a/b", "Content-Length: 50") + b"{}", "error", "before the response was complete"),
    "too-long": ("http", head("application/json", "Content-Length: 3") + b'{"a":1}', *NOT_JSON),
    "not-http": ("http", b"SSH-2.0-x\r\n", "error", "not valid HTTP"),
    "bad-utf8": ("http", answer(b'{"a":"\xff\xfe"}'), "failed", "\ufffd"),
    "bad-charset": ("http", answer(b'{"a":2}', "application/json; charset=hex"), "failed", "got 2"),
    "binary": ("http", answer(bytes(range(256)), "image/png"), *NOT_JSON),
    "deep": ("http", answer(b"[" * 100_000 + b"]" * 100_000), *NOT_JSON),
    "huge-integer": ("http", answer(b'{"a":' + b"9" * 100_000 + b"}"), *NOT_JSON),
    "huge-float": ("http", answer(b'{"a":1e' + b"9" * 30 + b"}"), *NOT_JSON),
    "nan": ("http", answer(b'{"a":NaN}'), *NOT_JSON),
    "surrogate": ("http", answer(rb'{"a":"\ud800","\udc00":1}'), "failed", r"\\ud800"),
    "escapes": (
        "http",
        answer(json.dumps({"a": NASTY}).encode(), "application/json", "Location: \x1b[2J"),
        "failed",
        "2J",
    ),
    "redirect-loop": (
        "http",
        answer(b"", "a/b", "Location: /redirect-loop", status=302),
        "error",
        "after 10 redirects",
    ),
    "redirect-to-file": (
        "http",
        answer(b"", "a/b", "Location: file:///x", status=302),
        "error",
        "must start with http",
    ),
    "sse-heartbeats": ("sse", for_ever(head(STREAM), b": beat\n\n", 0.02), "failed", "no event came"),
    "sse-dripping-headers": ("sse", for_ever(b"HTTP/1.1 200 X\r\nA: ", b"a", 0.02), "error", "timed out"),
    "sse-endless-line": ("sse", for_ever(head(STREAM) + b"data: ", b"a" * 2**16), *TOO_LARGE),
    "sse-gzip-bomb": ("sse", answer(BOMB, STREAM, "Content-Encoding: gzip"), *TOO_LARGE),
    "sse-cut": ("sse", head(STREAM, "Transfer-Encoding: chunked") + b"9\r\ndata: a\n\n\r\n", "error", "closed by"),
    "sse-bad-utf8": ("sse", answer(b'data: {"a":"\xff"}\n\n', STREAM), "failed", "\ufffd"),
    "sse-deep": ("sse", answer(b"data: " + b"[" * 100_000 + b"\n\n", STREAM), "failed", "no event is JSON"),
    "sse-escapes": (
        "sse",
        answer(f"event: {NASTY}\ndata: {NASTY}\0\n\n".encode(), STREAM),
        "failed",
        "no event is JSON",
    ),
    "sse-surrogate": ("sse", answer(rb'data: {"a":"\ud800"}' + b"\n\n", STREAM), "failed", r"\\ud800"),
    "ws-dripping-headers": ("ws", for_ever(b"HTTP/1.1 101 X\r\nA: ", b"a", 0.02), "error", "timed out"),
    "ws-pings-only": ("ws", for_ever(handshake, frame(b"", 0x89), 0.02), "failed", "no message came"),
    "ws-ignores-close": ("ws", for_ever(handshake, frame(b'{"a":1}'), 0.001), "passed", ""),
    "ws-dripping-frame": (
        "ws",
        for_ever(lambda r: handshake(r) + b"\x81\x7e\xff\xff", b"a", 0.02),
        "failed",
        "no message",
    ),
    "ws-endless-frame": (
        "ws",
        for_ever(lambda r: handshake(r) + b"\x81\x7f" + (2**60).to_bytes(8), b"a" * 2**16),
        *TOO_LARGE,
    ),
    "ws-endless-fragments": (
        "ws",
        for_ever(lambda r: handshake(r) + frame(b"a", 1), frame(b"a" * 60000, 0)),
        *TOO_LARGE,
    ),
    "ws-cut": ("ws", conversation(frame(b"a")), "error", "dropped the WebSocket"),
    "ws-bad-frame": ("ws", conversation(frame(b"a", 0x83)), "error", "not valid WebSocket"),
    "ws-bad-utf8": ("ws", conversation(frame(b'{"a":"\xff"}'), CLOSE), "error", "text that is not UTF-8"),
    "ws-bad-reason": ("ws", conversation(frame(b"\x03\xe8\xff", 0x88)), "error", "text that is not UTF-8"),
    "ws-masked": ("ws", conversation(b"\x81\x81\0\0\0\0a", CLOSE), "error", "sent a masked frame"),
    "ws-subprotocol": ("ws", choosing(b"Protocol: chat"), "error", "chose the subprotocol chat, which was not offered"),
    "ws-extension": ("ws", choosing(b"Extensions: permessage-deflate; a"), "error", "extension permessage-deflate,"),
    "ws-escapes": (
        "ws",
        conversation(frame(NASTY.encode()), frame(b"[" * 100_000), CLOSE),
        "failed",
        "no message is JSON",
    ),
    "ws-redirect": ("ws", answer(b"", "a/b", "Location: /ws-redirect", status=302), "error", "with status 302"),
}


def step_for(kind, name, host):
    entry = [{"path": "$.a", "equals": 1}]
    slow = any(word in name for word in ("dripping", "hints", "heartbeats", "pings"))
    limit = 700 if slow else 30_000
    if kind == "ws":
        socket = {"url": f"ws://{host}/{name}", "maxDurationMs": limit, "maxMessages": 3}
        return {"name": name, "ws": socket, "assert": {"messages": entry}}
    if kind == "sse":
        return get(f"http://{host}/{name}", name, sse={"maxDurationMs": limit}, check={"events": entry})
    return get(f"http://{host}/{name}", name, request={"timeoutMs": limit}, check={"body": entry})


@pytest.fixture(scope="module", params=["", "--klaus-jobs=8", "-p xdist -n2"], ids=["alone", "jobs", "xdist"])
def run(request, shared_project, tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("hostile"), shared_project.api)
    project.config(http={"maxResponseBytes": 1_000_000, "followRedirects": True})
    with running_raw({name: case[1] for name, case in CASES.items()}) as host:
        for name, case in CASES.items():
            project.flow(name, step_for(case[0], name, host))
        project.flow("zz-last", get("/echo", "last", 200))
        reports = "--junitxml=flows.xml", "--klaus-junit=steps.xml"
        result = project.pytest("-v", "-Werror", *reports, *request.param.split(), **capped(500)).expect(1)
    return project, result, project.steps()


@pytest.mark.parametrize("name", CASES)
def test_it_ends_in_words(run, name):
    line = run[2][name]
    words = line.get("error") or line["assertions"][0]["message"]
    assert (line["status"], bool(re.search(CASES[name][3], words))) == (CASES[name][2], True), words


def test_the_run_goes_on_and_all_its_output_is_sound(run):
    project, result, steps = run
    assert steps["last"]["status"] == "passed"
    for report in ("flows.xml", "steps.xml"):
        assert len(ElementTree.parse(project.folder / report).findall(".//testcase")) == len(CASES) + 1
    texts = [result.text]
    for command in (
        ["history", "show", "latest", "--errors", "--text"],
        ["history", "show", "latest", "--step", "escapes", "--text"],
        ["history", "show", "latest", "--errors"],
        ["history", "--fields", "response,events", "--last", "99", "--text"],
        ["diff", "latest", "latest", "--text"],
        *(["history", "export", "latest", "--format", kind] for kind in ("curl", "har", "html")),
    ):
        texts.append(project.klaus(*command).expect(0).text)
    assert not re.search("[\0-\x08\x0b-\x1f\x7f-\x9f\u202e\ufffe]|damaged", "".join(texts))


def test_the_default_limit_is_a_hundred_mebibytes(project):
    with running_raw({"bomb": CASES["gzip-bomb"][1]}) as host:
        project.flow("a", get(f"http://{host}/bomb", "bomb"))
        project.run(**capped(300)).expect(3)
    assert "104,857,600 bytes" in project.errors()["bomb"]
