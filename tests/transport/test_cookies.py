import re

import pytest

from pytest_klaus.transport.address import split_url
from pytest_klaus.transport.cookies import Jar
from tests.support.api import running_api
from tests.support.project import get
from tests.support.raw import answer, frame, handshake, running_raw

PAST = "Expires=Thu, 01-Jan-1970 00:00:00 GMT"
FUTURE = "Expires=Fri, 31 Dec 9999 23:59:59 GMT"
HOME = "http://api.shop.test/a/b"


@pytest.mark.parametrize(
    ("set_at", "lines", "asked_at", "sent"),
    [
        ("http://localhost", ["a=1; Domain=localhost"], "http://localhost", "a=1"),
        ("http://web", ["a=1; Domain=.WEB"], "http://web", "a=1"),
        ("http://app.localhost", ["a=1; Domain=localhost"], "http://api.localhost", "a=1"),
        ("http://127.0.0.1", ["a=1; Domain=127.0.0.1", "b=1; Domain=0.0.1"], "http://127.0.0.1", "a=1"),
        ("http://[::1]:8", ["a=1"], "http://[::1]:8", "a=1"),
        ("http://localhost", ["a=1"], "http://localhost.local", ""),
        (HOME, ["a=1; Domain=", "b=1; Domain", "c=1; Domain=."], HOME, "a=1; b=1; c=1"),
        (HOME, ["a=1; Domain=", "b=1"], "http://x.api.shop.test/a/b", ""),
        (HOME, ["a=1; Domain=shop.test; Domain="], "http://www.shop.test/a", "a=1"),
        (HOME, ["a=1; Domain=test", "b=1; Domain=hop.test", "c=1; Domain=x.api.shop.test"], HOME, ""),
        (HOME, ["a=1", "a=; Max-Age=0", "b=1", f"b=; {PAST}", "c=1", "c=1; max-age=-1"], HOME, ""),
        (HOME, ["a=; Max-Age=0", "a=2"], HOME, "a=2"),
        (HOME, ["a=1", "a=; Domain=api.shop.test; Max-Age=0"], HOME, ""),
        (HOME, ["a=1; Path=/", "a=; Max-Age=0"], HOME, "a=1"),
        (HOME, [f"a=1; Max-Age=60; {PAST}", f"b=1; Max-Age=0; {FUTURE}", f"c=1; {FUTURE}"], HOME, "a=1; c=1"),
        (HOME, ["a=1; Max-Age=soon", "b=1; Expires=never", "c=1; Max-Age=" + "9" * 5000], HOME, "a=1; b=1; c=1"),
        (HOME, ["a=1; Expires=Mon, 01 Jan 0001 00:00:00 GMT", "b=1; expires=Sun Nov  6 08:49:37 1994"], HOME, ""),
        (HOME, ["a=1; Path=/", "b=1; Path=/a/b", "c=1", "d=1; Path=x", "a=2; Path=/"], HOME, "b=1; c=1; d=1; a=2"),
        (HOME, ["a=1", "b=1; Path=/ab/", "c=1; Path=/ab"], "http://api.shop.test/ab?/", "c=1"),
        (HOME, ["a=1; Secure", "b=1; HttpOnly; SameSite=Lax; Version=1; Port=1"], HOME, "b=1"),
        (HOME, ["a=1; Secure"], "https://api.shop.test/a", "a=1"),
        (HOME, [' a = "x, y" ', "b==", "c=", "path=1"], HOME, 'a="x, y"; b==; c=; path=1'),
        (HOME, ["", "a", "=1", "; b=1", "c=\x01"], HOME, ""),
    ],
)
def test_the_jar_follows_rfc_6265(set_at, lines, asked_at, sent):
    jar = Jar()
    jar.store(split_url(set_at), lines)
    assert jar.header(split_url(asked_at), None, [], is_foreign_hop=False) == sent


def setting(cookie, name, own=None, to=None):
    query = {"Set-Cookie": cookie} | ({"status": 302, "Location": to} if to else {})
    return get("/reply", name, request={"query": query, "headers": {} if own is None else {"cookie": own}})


def cookies_sent(api):
    return [request.headers.get("Cookie") for request in api.requests if request.path != "/reply"]


def test_an_empty_cookie_header_sends_no_cookie_in_any_kind_of_step(flows):
    none = {"headers": {"Cookie": ""}}
    flows.flow(
        "a",
        setting("sid=1", "sign in"),
        get("/echo", "http", request=none),
        get("/events", "sse", request=none, sse={}),
        {"name": "ws", "ws": {"url": "{{ws}}/socket?close=1000"} | none},
        get("/echo", "merged", request={"headers": {"Cookie": "own=1;"}}),
        get("/echo", "replaced", request={"headers": {"Cookie": "sid=2"}}),
        http={"cookies": True},
    )
    assert flows.run() == {"a": "passed"}
    assert cookies_sent(flows.api) == [None, None, None, "own=1; sid=1", "sid=2"]


@pytest.mark.parametrize(
    ("own", "cookie", "sent"),
    [
        ("sid=old; b=1", "sid=new", "b=1; kept=1; sid=new"),
        ("sid=old", "sid=; Max-Age=0", "kept=1"),
        ("sid=old", "sid=new; Path=/elsewhere", "sid=old; kept=1"),
        ("kept=own", "kept=1", "kept=1"),
        ("", "sid=new", "sid=new"),
    ],
)
def test_a_redirects_cookie_beats_the_steps_own(flows, own, cookie, sent):
    steps = setting("kept=1", "earlier"), setting(cookie, "redirect", own, "/reply?status=302&Location=/echo")
    flows.flow("a", *steps, http={"cookies": True, "followRedirects": True})
    assert flows.run() == {"a": "passed"}
    assert cookies_sent(flows.api) == [sent]


def test_without_a_jar_the_header_goes_to_each_hop_as_written(flows):
    flows.flow("a", setting("sid=new", "redirect", "sid=old", "/echo"), http={"followRedirects": True})
    flows.run()
    assert cookies_sent(flows.api) == ["sid=old"]


def test_an_empty_cookie_header_holds_at_another_origin(flows):
    with running_api() as other:
        steps = get(f"{other.url}/reply?Set-Cookie=sid%3D1"), setting("a=1", "away", "", f"{other.url}/echo")
        flows.flow("a", *steps, http={"cookies": True, "followRedirects": True})
        assert flows.run() == {"a": "passed"}
    assert cookies_sent(other) == [None]


@pytest.mark.parametrize(
    ("text", "encoding"),
    [("köln", "utf-8"), ("città", "utf-8"), ("Å", "utf-8"), ("日本", "utf-8"), ("città", "latin-1")],
)
def test_text_in_a_header_is_readable_and_goes_back_intact(flows, text, encoding):
    wire, heads = text.encode(encoding), []

    def keeping(reply):
        return lambda request: heads.append(request) or reply(request)

    scripts = {
        "give": answer(b"", "a/b", *(line + wire.decode("latin-1") for line in ("X-City: ", "Set-Cookie: city="))),
        "http": keeping(lambda request: [answer(b"")]),
        "ws": keeping(lambda request: [handshake(request), frame(b"hi")]),
    }
    headers = {"X-Header": "<{{header}}>", "X-Cookie": "{{cookie}}", "X-Typed": "città"}
    with running_raw(scripts) as host:
        capture = {"header": {"header": "X-City"}, "cookie": {"cookie": "city"}}
        give = get(
            f"http://{host}/give", "give", capture=capture, check={"headers": [{"name": "x-city", "equals": text}]}
        )
        back = get(
            f"http://{host}/http", "back", request={"headers": headers, "auth": {"bearer": {"token": "{{cookie}}"}}}
        )
        socket = {"name": "ws", "ws": {"url": f"ws://{host}/ws", "headers": headers, "until": {"equals": "hi"}}}
        as_json = get("/mirror", "json", request={"method": "POST", "body": ["{{header}}", "{{cookie}}"]})
        flows.flow("a", give, socket, as_json, http={"cookies": True})
        flows.flow("b", back, needs=["a.yaml"])
        assert flows.run() == {"a": "passed", "b": "passed"}
    assert flows.api.bodies[0].decode() == f'["{text}","{text}"]'
    in_flow, lent = (dict(re.findall(rb"(?m)^([\w-]+): (.*)$", head)) for head in heads)
    expected = {b"X-Header": b"<%b>" % wire, b"X-Cookie": wire, b"X-Typed": b"citt\xe0"}
    assert in_flow.items() >= (expected | {b"Cookie": b"city=" + wire}).items()
    assert lent.items() >= (expected | {b"Authorization": b"Bearer " + wire}).items()


def test_cookies_go_by_the_host_header_as_in_curl(flows):
    def echo(name, host):
        return get("/echo", name, request={"headers": {"Host": host} if host else {}})

    signing_in = get(
        "/reply", request={"query": {"Set-Cookie": "a=1; Domain=shop.test"}, "headers": {"Host": "shop.test"}}
    )
    flows.flow(
        "a",
        signing_in,
        echo("same", "WWW.shop.test:8000"),
        echo("other", "x.test"),
        echo("none", ""),
        http={"cookies": True},
    )
    assert flows.run() == {"a": "passed"}
    assert [request.headers.get("Cookie") for request in flows.api.requests] == [None, "a=1", None, None]
