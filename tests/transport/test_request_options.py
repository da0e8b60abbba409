"""What one request can say: repeats, bare names, parts, its own settings, and templates in odd places."""

import email
import json
import re
import shutil
import subprocess

import jsonschema
import msgspec
import pytest

from pytest_klaus.flow.editor_schema import editor_schema
from pytest_klaus.model.records import StepRecord
from pytest_klaus.render.curl import curl_lines
from pytest_klaus.render.har import har
from tests.support.project import get, posix_only

TRAP = '@note.txt;type=a/b "é" \\ \'\n'
PARTS = {
    "tag": ["a", {"text": TRAP, "contentType": "text/csv; charset=utf-8"}],
    "meta": {"json": {"n": "{{n | number}}", "none": None}},
    "rows": {"text": "<a/>", "filename": 'r"s;.html'},
    "null": {"json": None, "contentType": "application/x+json"},
}
REQUESTS = {
    "query": {"query": {"verbose": None, "a b": None, "empty": "", "typed": "{{none | typed}}"}},
    "form": {"method": "POST", "form": {"flag": None, "n": [1, 2]}},
    "headers": {"headers": {"X-Tag": ["a", " {{n}} "], "Cookie": ["a=1", "b=2"]}},
    "parts": {"method": "{{verb}}", "multipart": PARTS},
    "graphql": {"method": "POST", "graphql": {"query": "query A {a} query B {b}", "operationName": "B"}},
}


def send(flows, request):
    flows.flow("a", get("/echo?verbose=1", request=request))
    assert flows.run(variables={"n": "5", "verb": "put"}, fixtures={"none": None}) == {"a": "passed"}
    return flows.api.requests[-1], flows.api.bodies[-1], flows.lines()[-1]["request"]


def parts(request, body):
    message = email.message_from_bytes(f"Content-Type: {request.headers['Content-Type']}\r\n\r\n".encode() + body)
    return [
        (
            part.get_param("name", header="content-disposition"),
            part.get_filename(),
            part["content-type"],
            part.get_payload(decode=True).decode(),
        )
        for part in message.get_payload()
    ]


def test_null_gives_the_bare_name_but_one_from_a_template_stays_text(flows):
    assert send(flows, REQUESTS["query"])[0].raw_path == "/echo?verbose&a%20b&empty=&typed=null"
    _, body, recorded = send(flows, REQUESTS["form"])
    assert (body, recorded["body"]) == (b"flag&n=1&n=2", {"flag": None, "n": ["1", "2"]})


def test_a_list_repeats_a_header(flows):
    flows.config(http={"headers": {"x-tag": ["replaced"]}})
    request, _, recorded = send(flows, REQUESTS["headers"])
    assert (request.headers.getall("X-Tag"), request.headers.getall("Cookie")) == (["a", "5"], ["a=1; b=2"])
    assert recorded["headers"] == {"X-Tag": ["a", " 5 "], "Cookie": "a=***; b=***"}


def test_a_handshake_repeats_a_header_too(flows):
    flows.flow("a", {"name": "a", "ws": {"url": "{{ws}}/socket?close=1000", "headers": {"X-Tag": ["a", "b"]}}})
    assert flows.run() == {"a": "passed"} and flows.api.requests[0].headers.getall("X-Tag") == ["a", "b"]


def test_each_value_of_a_masked_header_is_a_secret(flows):
    flows.config(mask={"headers": ["X-Key"]})
    send(flows, {"headers": {"X-Key": ["first-key", "second-key"]}})
    assert "first-key" not in str(flows.lines()) and "second-key" not in str(flows.lines())


def test_parts_repeat_and_have_types(flows):
    flows.write("flows/note.txt", "hello")
    request, body, recorded = send(flows, REQUESTS["parts"] | {"multipart": PARTS | {"doc": [{"file": "note.txt"}]}})
    assert request.method == recorded["method"] == "PUT"
    assert parts(request, body) == [
        ("tag", None, None, "a"),
        ("tag", None, "text/csv; charset=utf-8", TRAP),
        ("meta", None, "application/json", '{"n":5,"none":null}'),
        ("rows", "r%22s;.html", "text/html", "<a/>"),
        ("null", None, "application/x+json", "null"),
        ("doc", "note.txt", "text/plain", "hello"),
    ]
    assert recorded["body"]["meta"] == {"json": {"n": 5, "none": None}, "contentType": "application/json"}
    assert (recorded["body"]["tag"], recorded["body"]["doc"]) == (PARTS["tag"], [{"file": "note.txt", "size": 5}])


def test_an_operation_is_named(flows):
    assert json.loads(send(flows, REQUESTS["graphql"])[1])["operationName"] == "B"


def curl(line):
    return curl_lines(msgspec.convert(line, StepRecord))


@posix_only
@pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")
@pytest.mark.parametrize("name", REQUESTS)
def test_curl_sends_the_same(flows, name):
    send(flows, REQUESTS[name])
    subprocess.run(["sh", "-c", curl(flows.lines()[0])[-1]], check=True, capture_output=True, timeout=60)
    ours, curls = (
        (
            request.method,
            request.raw_path,
            request.headers.getall("X-Tag", []),
            parts(request, body) if name == "parts" else body,
        )
        for request, body in zip(flows.api.requests, flows.api.bodies, strict=True)
    )
    assert ours == curls


def test_har_has_repeats_bare_names_and_typed_parts(flows):
    for name in ("headers", "form", "parts"):
        send(flows, REQUESTS[name])
    entries = har([msgspec.convert(line, StepRecord) for line in flows.lines()], "1")["log"]["entries"]
    headers, form, multipart = (entry["request"] for entry in entries)
    assert [header["name"] for header in headers["headers"]] == ["X-Tag", "X-Tag", "Cookie"]
    assert form["postData"]["text"] == "flag&n=1&n=2"
    meta = {"name": "meta", "value": '{"n":5,"none":null}', "contentType": "application/json"}
    assert multipart["postData"]["params"][2] == meta


def test_curl_asks_for_digest_and_takes_no_orders_from_a_type(flows):
    send(flows, {"method": "POST", "multipart": {"a": {"text": "", "contentType": "a/b;headers=note.txt"}}})
    line = flows.lines()[0]
    line["request"]["headers"]["Authorization"] = "Digest ***"
    *notes, command = curl(line)
    assert command.endswith("--digest -u '***:***'") and "The part a is left out" in notes[-1]


def test_a_step_chooses_for_itself_whether_to_follow_redirects(flows):
    def steps(follows):
        query = {"status": 302, "Location": "/echo"}
        own = get("/reply", "own", 200 if follows else 302, request={"query": query, "followRedirects": follows})
        return own, get("/reply", "next", 302 if follows else 200, request={"query": query})

    flows.flow("on", *steps(True))
    flows.flow("off", *steps(False), http={"followRedirects": True})
    assert flows.run() == {"off": "passed", "on": "passed"}


@pytest.mark.parametrize("default", [True, False])
def test_a_step_chooses_for_itself_whether_to_use_the_jar(flows, default):
    flows.flow(
        "a",
        get("/reply?Set-Cookie=kept=1", request={"cookies": True}),
        get("/reply?Set-Cookie=dropped=1", request={"cookies": False}),
        get("/echo", "default"),
        get("/echo", "on", request={"cookies": True}),
        http={"cookies": default},
    )
    flows.run()
    sent = [request.headers.get("Cookie") for request in flows.api.requests]
    assert sent == [None, None, "kept=1" if default else None, "kept=1"]


def test_a_method_from_a_template_is_checked_and_one_from_a_secret_is_not_recorded(flows):
    flows.flow("a", get("/echo", "a", request={"method": "{{odd}}"}))
    flows.flow("b", get("/reply", "b", request={"method": "{{env.VERB}}"}))
    flows.run(variables={"odd": "GET /other"}, os_variables={"VERB": "patch"})
    assert flows.errors() == {"a": 'the method "{{odd}}" came out as "GET /other", which is not a valid one'}
    assert ([request.method for request in flows.api.requests], flows.steps()["b"]["request"]["method"]) == (
        ["PATCH"],
        "***",
    )


def test_the_names_of_checked_and_captured_headers_may_be_templates(flows):
    flows.config(mask={"headers": ["x-pin"]})
    check = {"headers": [{"name": "X-{{which}}", "length": 3, "regex": "^q"}]}
    first = get("/reply?X-Pin=%71zq", check=check, capture={"pin": {"header": "x-{{which}}"}})
    flows.flow("a", first, get("/echo?{{pin}}"))
    assert flows.run(variables={"which": "Pin"}) == {"a": "passed"}
    assert flows.api.paths[1] == "/echo?qzq" and "qzq" not in str(flows.lines()[0]["assertions"])


def test_a_regex_takes_a_piece_of_a_header_or_a_cookie(flows):
    query = {"Link": ['</1>; rel="prev"', '</3>; rel="next"'], "Set-Cookie": "s=ada.77; Path=/", "X-Who": "I am 日本"}
    captures = {
        "next": {"header": "link", "regex": '<([^>]*)>; rel="next"'},
        "id": {"cookie": "s", "regex": r"(\w+)\.(?<id>\d+)$", "group": "id"},
        "who": {"header": "x-who", "regex": r"\S+$"},
    }
    flows.flow(
        "a",
        get("/events?data=1", sse={}, capture={"kind": {"header": "content-type", "regex": "/(.*)"}}),
        get("/reply", request={"query": query}, capture=captures),
        get("/echo{{next}}?{{id}}&{{kind}}", request={"headers": {"X-Who": "{{who}}"}}),
        get("/reply", "miss", request={"query": query}, capture={"a": {"cookie": "s", "regex": "Path"}}),
    )
    flows.run()
    assert (flows.api.paths[2], flows.api.requests[2].headers["X-Who"]) == ("/echo/3?77&event-stream", "日本")
    assert flows.errors() == {"miss": 'cannot capture "a": nothing in the cookie s matches Path'}


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"request": {"headers": {"A": []}}}, '"A" is empty'),
        ({"request": {"headers": {"A": None}}}, '"A" must be text or a list, not null'),
        ({"request": {"cookies": {"a": "1"}}}, "write a Cookie header"),
        ({"request": {"method": "{{a}} b"}}, "is not an HTTP method"),
        ({"request": {"multipart": {"a": {"contentType": "a/b"}}}}, "a part needs one of file, text, json"),
        ({"request": {"multipart": {"a": [{"text": "", "json": 1}]}}}, 'a part cannot have both "text" and "json"'),
        ({"request": {"multipart": {"a": ["b", {"file": "gone.txt"}]}}}, "gone.txt"),
        ({"request": {"auth": {"digest": {"username": "a"}}}}, '"digest" lacks "password"'),
        ({"capture": {"a": {"header": "a", "cookie": "b", "regex": "c"}}}, 'cannot have both "header" and "cookie"'),
        ({"capture": {"a": {"status": True, "regex": "c"}}}, 'cannot have both "status" and "regex"'),
        ({"capture": {"a": {"header": "a", "regex": "c", "group": 1}}}, 'the regex has no group "1"'),
    ],
    ids=ascii,
)
def test_a_mistake_is_found_at_load(flows, keys, said):
    flows.flow("a", get("/", **keys))
    assert said in flows.problems() and flows.problems().count("flows/a.yaml:") == 1


def test_the_editor_schema_takes_them_all():
    steps = [get("/", name, request=request | {"cookies": False}) for name, request in REQUESTS.items()]
    jsonschema.validate({"name": "a", "steps": steps}, editor_schema("flow"))


def test_graphql_over_get_goes_in_the_url_and_is_masked_there(flows):
    graphql = {"query": 'query Q($pin: ID) { me(password: "typed-in-1") { id } }', "variables": {"pin": "4321", "n": 1}}
    flows.flow("a", get("/reply?v=2", request={"graphql": graphql | {"operationName": "Q"}}))
    assert flows.run() == {"a": "passed"}
    (request,), (line,) = flows.api.requests, flows.lines()
    sent = {"v": "2", "query": graphql["query"], "variables": '{"pin":"4321","n":1}', "operationName": "Q"}
    assert (dict(request.query), flows.api.bodies, "Content-Type" in request.headers) == (sent, [b""], False)
    assert "body" not in line["request"] and not re.search("typed-in|4321", line["request"]["url"].partition("?")[2])
