import json
import shutil
import subprocess

import pytest

from tests.support.api import running_api
from tests.support.project import get, posix_only
from tests.support.stored import line, store

needs_curl = pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")
TRAP = "'\"; touch pwned; $(touch pwned) `touch pwned` !! \\ é ##[error]"


def run_script(project, shell):
    script = project.klaus("history", "export", "latest", "--format", "curl").expect(0).out
    done = subprocess.run(
        [shell], input=script.encode(), cwd=project.folder, env=project.env, capture_output=True, timeout=60
    )
    assert not (project.folder / "pwned").exists()
    return script, done


@posix_only
@needs_curl
@pytest.mark.parametrize("shell", ["sh", "bash"])
def test_curl_repeats_what_was_sent(project, shell):
    requests = [
        {"query": {"q": TRAP}, "headers": {"X-Trap": TRAP, "X-Tab": "a\tb", "X-Empty": ""}},
        {"method": "POST", "body": {"text": TRAP + "\n"}},
        {"method": "PUT", "body": f"@pytest.ini\n\t\x1b[2J {TRAP}\n"},
        {"method": "POST", "body": "@pytest.ini", "headers": {"Content-Type": "text/x-own"}},
        {"method": "POST", "body": "x" * 200_000},
        {"method": "PATCH", "form": {"a": [TRAP, "b"]}},
        {"method": "DELETE"},
        {"method": "GET", "body": {"a": 1}},
        {"method": "HEAD"},
    ]
    project.flow(
        "a", *(get(f"/reply/[{n}]?body=ok", f"{n}\n{TRAP}", request=request) for n, request in enumerate(requests))
    )
    project.run().expect(0)
    _, done = run_script(project, shell)
    sent = [
        (
            request.method,
            request.raw_path,
            body,
            [request.headers.get(name) for name in ("Content-Type", "X-Trap", "X-Tab", "X-Empty")],
        )
        for request, body in zip(project.api.requests, project.api.bodies, strict=True)
    ]
    assert sent[len(requests) :] == sent[: len(requests)]
    assert (done.stdout, done.stderr) == (b"ok" * (len(requests) - 1), b"")


@posix_only
@needs_curl
def test_curl_names_what_it_cannot_repeat_and_reads_no_file(project):
    url = f"{project.api.url}/echo"
    requests = [
        {
            "method": "POST",
            "url": url,
            "bodyKind": "multipart",
            "body": {"up": {"file": "pytest.ini"}, "a": "<pytest.ini"},
        },
        {"method": "GET", "url": url, "headers": {"@pytest.ini": "x", "A": "b\r\nC: d", "Authorization": "***"}},
        {"method": "GET", "url": f"file://{project.folder}/pytest.ini"},
        {"method": "-o pwned", "url": url},
        {"method": "WS", "url": url},
    ]
    store(
        project, [line(1, str(n), request=request, headers={"set-cookie": "a"}) for n, request in enumerate(requests)]
    )
    script, done = run_script(project, "sh")
    assert (len(project.api.requests), b"addopts" in done.stdout, b"<pytest.ini" in project.api.bodies[0]) == (
        2,
        False,
        True,
    )
    for words in (
        "the file pytest.ini",
        "in place of ***",
        "Cookies from the jar",
        "A WebSocket step",
        "header that cannot",
    ):
        assert words in script


def redirected(name, status, to, **request):
    return get("/reply", name, request=request | {"query": {"status": status, "Location": to}})


def requests_seen(*apis):
    """Since the last call."""
    seen = []
    for api in apis:
        for request, body in zip(api.requests, api.bodies, strict=True):
            seen.append((request.method, str(request.url), body, request.headers.get("X-Key"), request.cookies))
        api.requests.clear(), api.bodies.clear()
    return seen


@posix_only
@needs_curl
def test_curl_follows_the_redirects_on_which_it_acts_as_the_flow_did(project):
    with running_api() as other:
        project.flow(
            "a",
            redirected("own origin", 302, "/echo", headers={"X-Key": "k", "Cookie": ""}),
            redirected("nothing private", 302, f"{other.url}/echo", headers={"Accept": "a/b"}),
            redirected("becomes a GET", 303, "/echo", method="POST", body={"a": 1}),
            redirected("stays a POST", 307, "/echo", method="POST", body="text"),
            get("/echo/a/../%2e%2e/b;c?sig=%2f"),
            http={"followRedirects": True},
        )
        project.run().expect(0)
        by_flow = requests_seen(project.api, other)
        script, _ = run_script(project, "sh")
        assert requests_seen(project.api, other) == by_flow
    assert "curl keeps the Content headers" in script and "cookies that a redirect sets" in script


@posix_only
@needs_curl
def test_curl_stops_and_says_so_where_it_would_send_more_than_the_flow(project):
    with running_api() as other, running_api() as forbidden:
        steps = [
            redirected("delete", 303, "/echo", method="DELETE"),
            redirected("empty post", 302, "/echo", method="POST"),
            redirected("private header", 302, f"{other.url}/echo", headers={"X-Key": "k"}),
            redirected("guarded", 302, f"{forbidden.url}/echo"),
        ]
        project.config(guard={"allowedHosts": [f"127.0.0.1:{api.port}" for api in (project.api, other)]})
        project.flow("a", *steps, http={"followRedirects": True})
        project.run().expect(3)
        first_hops = [seen for seen in requests_seen(project.api, other, forbidden) if "/reply" in seen[1]]
        script, _ = run_script(project, "sh")
        assert requests_seen(project.api, other, forbidden) == first_hops
    assert script.count("# This stops at the first redirect") == len(steps)
    assert f"# The flow was sent on to {other.url}/echo" in script


def test_har(project):
    project.flow(
        "a",
        get("/mirror?q=1", request={"method": "POST", "body": {"a": "é"}}),
        get("/events?data=x", sse={}),
        get("/echo", "error", request={"headers": {"A": "a\nb"}}),
        get("/echo", "skipped"),
    )
    project.run().expect(3)
    project.klaus("history", "export", "latest", "--format", "har", "-o", "out/run.har").expect(0)
    log = json.loads(project.read("out/run.har"))["log"]
    posted, stream, error = log["entries"]
    assert (log["version"], posted["request"]["queryString"]) == ("1.2", [{"name": "q", "value": "1"}])
    assert posted["request"]["postData"] == {"mimeType": "application/json", "text": '{"a":"é"}'}
    assert posted["response"]["content"] == {"size": 10, "mimeType": "application/json", "text": '{"a":"é"}'}
    assert (stream["response"]["content"]["text"], error["response"]["status"]) == ("data: x\n\n", 0)
    shared = {"httpVersion", "cookies", "headers", "headersSize", "bodySize"}
    for entry in log["entries"]:
        assert entry["time"] == sum(entry["timings"].values()) and {"startedDateTime", "cache"} <= entry.keys()
        assert shared | {"method", "url", "queryString"} <= entry["request"].keys()
        assert shared | {"status", "statusText", "content", "redirectURL"} <= entry["response"].keys()


@pytest.mark.parametrize(
    "options, start",
    [
        (["-o", "run.html"], "<!doctype html>"),
        (["-o", "RUN.HAR"], '{"log":'),
        (["-o", "run.sh"], "#!/bin/sh"),
        (["--format", "curl", "-o", "run.html"], "#!/bin/sh"),
    ],
    ids=str,
)
def test_the_suffix_chooses_the_format_unless_one_is_named(project, options, start):
    store(project, [line(1)])
    project.klaus("history", "export", *options).expect(0)
    assert project.read(options[-1]).lower().startswith(start)


def test_har_says_that_a_response_came_from_another_url(project):
    store(project, [line(1, redirects=["http://api.test/a", "http://api.test/b"]), line(1, "direct")])
    redirected, direct = project.klaus("history", "export", "--format", "har").expect(0).json["log"]["entries"]
    assert redirected["comment"].endswith("after redirects to http://api.test/a, http://api.test/b")
    assert direct["comment"] == "orders / direct: passed"
