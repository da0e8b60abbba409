import gzip
import hashlib
import re

import pytest

from tests.support.api import running_api
from tests.support.project import get
from tests.support.raw import answer, head, refusing_port, running_raw


def redirect(to, name, code=302, **keys):
    request = keys.pop("request", {}) | {"query": {"status": code, "Location": to} | keys.pop("headers", {})}
    return get("/reply", name, request=request, **keys)


def test_by_default_nothing_is_followed_kept_or_read_from_netrc(project):
    netrc = project.write("netrc", "machine 127.0.0.1 login a password b\n")
    project.flow("a", redirect("/echo", "redirect", headers={"Set-Cookie": "sid=1"}, status=302), get("/echo"))
    project.run(env={"NETRC": str(netrc)}).expect(0)
    assert len(project.api.requests) == 2
    assert not {"Cookie", "Authorization"} & project.api.requests[1].headers.keys()


def test_redirects_feed_the_jar_of_one_flow(project):
    post = {"method": "POST", "body": "data"}
    project.config(http={"cookies": True, "followRedirects": True})
    project.flow(
        "a",
        redirect("/echo", "see other", 303, request=post, headers={"Set-Cookie": "sid=1"}),
        redirect("/echo", "temporary", 307, request=post),
        {"name": "ws", "ws": {"url": "{{ws}}/socket?close=1000"}},
    )
    project.flow("b", get("/echo", "other flow"), {"name": "other ws", "ws": {"url": "{{ws}}/socket?close=1000"}})
    project.run().expect(0)
    steps = project.steps()
    seen = {name: steps[name]["response"]["body"] for name in ("see other", "temporary", "other flow")}
    assert [(echo["method"], echo["text"], echo["cookies"]) for echo in seen.values()] == [
        ("GET", "", {"sid": "1"}),
        ("POST", "data", {"sid": "1"}),
        ("GET", "", {}),
    ]
    assert steps["see other"]["redirects"] == [f"{project.api.url}/echo"]
    assert [request.headers.get("Cookie") for request in project.api.requests if request.path == "/socket"] == [
        "sid=1",
        None,
    ]


def test_nothing_private_follows_a_redirect_to_another_origin(project):
    with running_api() as other:
        step = redirect(
            f"{other.url}/echo", "away", headers={"Set-Cookie": "sid=1"}, request={"headers": {"X-Key": "k"}}
        )
        project.flow("a", step, http={"cookies": True, "followRedirects": True, "auth": {"bearer": {"token": "t"}}})
        project.run().expect(0)
    assert not {"Cookie", "Authorization", "X-Key"} & other.requests[0].headers.keys()


def test_bodies_are_decoded_by_what_the_response_declares(project):
    scripts = {
        "latin": answer("é".encode("latin-1"), "text/plain; charset=ISO-8859-1"),
        "undeclared": answer("é".encode(), "text/plain"),
        "problem": answer(b'\xef\xbb\xbf{"a":1}', "application/problem+json"),
        "unparsable": answer(b"{", "application/json"),
        "hints": b"HTTP/1.1 103 X\r\nLink: <a>\r\n\r\n" + answer(b"7"),
        "binary": answer(b"a\0b", "image/png", "X-A: 1", "x-a: 2"),
    }
    with running_raw(scripts) as host:
        project.flow("a", *(get(f"http://{host}/{name}", name, 200) for name in scripts))
        project.run().expect(0)
    *texts, binary = (line["response"] for line in project.lines())
    assert [response["body"] for response in texts] == ["é", "é", {"a": 1}, "{", 7]
    assert binary["binary"] == {"size": 3, "sha256": hashlib.sha256(b"a\0b").hexdigest()}
    assert ("body" in binary, binary["headers"]["x-a"]) == (False, "1, 2")


def test_a_server_that_closes_unannounced_gets_each_post_once(project):
    received = []

    def script(request):
        received.append(request.split()[0])
        yield head("text/plain", "Content-Length: 0")

    methods = ["POST", "POST", "GET", "GET", "POST"] * 3
    with running_raw({"a": script}) as host:
        project.flow("a", *(get(f"http://{host}/a", str(n), 200, request={"method": m}) for n, m in enumerate(methods)))
        project.run().expect(0)
    assert received == [method.encode() for method in methods]


def test_an_unreachable_server_is_a_worded_error_and_other_flows_run(project):
    with refusing_port() as port:
        project.flow("a", get(f"http://127.0.0.1:{port}/", "http"))
        project.flow("b", {"name": "ws", "ws": {"url": f"ws://127.0.0.1:{port}/"}})
        project.flow("c", get("/echo", "fine"))
        result = project.pytest().expect(1)
    assert project.errors() == dict.fromkeys(["http", "ws"], f"connection refused by 127.0.0.1:{port}")
    assert [line["step"] for line in project.lines()] == ["fine"]
    assert re.search(r"klaus history show \S+ --errors", result.out)


def test_a_url_is_encoded_once_even_beside_a_stray_percent_sign(project):
    project.flow("a", get("/echo/é%2F?off=50%&tags[]=a b", request={"query": {"q": "c d"}}))
    project.run().expect(0)
    assert project.api.requests[0].raw_path == "/echo/%C3%A9%2F?off=50%25&tags%5B%5D=a%20b&q=c%20d"


@pytest.mark.parametrize(
    ("name", "headers", "content_type"),
    [
        ("rows #1.json", {}, "application/json"),
        ("rows.csv.gz", {}, "application/gzip"),
        ("rows.tgz", {}, "application/gzip"),
        ("rows.json.xz", {}, "application/x-xz"),
        ("rows.json.br", {}, "application/octet-stream"),
        ("rows.json.gz", {"content-encoding": "gzip"}, "application/json"),
    ],
)
def test_a_compressed_upload_is_not_called_what_it_holds(flows, name, headers, content_type):
    flows.write(f"flows/{name}", gzip.compress(b"[]"))
    whole = get("/echo", "whole", request={"method": "PUT", "bodyFile": name, "headers": headers})
    flows.flow("a", whole, get("/echo", "part", request={"method": "PUT", "multipart": {"a": {"file": name}}}))
    assert flows.run() == {"a": "passed"}
    assert flows.api.requests[0].content_type == content_type
    assert f"Content-Type: {'application/gzip' if headers else content_type}".encode() in flows.api.bodies[1]
