"""HTTP Digest: against httpbin, the RFC's examples, and challenges as servers spell them."""

import re

import pytest

from pytest_klaus.transport.digest import Digest
from tests.support.project import get
from tests.support.raw import answer, conversation, frame, running_raw

AUTH = {"auth": {"digest": {"username": "ada", "password": "open-sesame"}}}


@pytest.mark.parametrize("algorithm", ["MD5", "SHA-256", "SHA-512"])
@pytest.mark.parametrize("qop", ["auth", "auth-int", "either"])
def test_httpbin_lets_us_in(flows, httpbin, qop, algorithm):
    url = f"{httpbin}/digest-auth/{qop}/ada/open-sesame/{algorithm}"
    flows.flow("a", get(url, "a", 200, check={"body": [{"path": "$.user", "equals": "ada"}]}), http=AUTH)
    assert flows.run() == {"a": "passed"}
    assert flows.lines()[0]["request"]["headers"] == {"Authorization": "Digest ***"}
    assert "open-sesame" not in str(flows.lines())


def test_after_a_redirect_and_with_a_wrong_password(flows, httpbin):
    flows.flow(
        "a",
        get(f"{httpbin}/redirect-to?url=/digest-auth/auth/ada/open-sesame", "redirect", 200),
        get(f"{httpbin}/digest-auth/auth/ada/other", "wrong", 401),
        http=AUTH | {"followRedirects": True},
    )
    assert flows.run() == {"a": "passed"}


MUFASA = ("Mufasa", "Circle of Life", "/dir/index.html", "f2/wE4q74E6zIJEtWaHKaf5wv/H5QzzpXusqGemxURZJ")
LION = {"realm": "http-auth@example.org", "nonce": "7ypf/xlj9XXwfDPEoM4URrv/xwf94BcCAzFZH4GiTo0v"}
JASON = ("Jäsøn Doe", "Secret, or not?", "/doe.json", "NTg6RKcb9boFIAS3KrFK9BGeh+iDa/sm6jUMp2wds69v")
API = {"realm": "api@example.org", "nonce": "5TsQWLVdgBdmrQ0XsxbDODV+57QdFR34I9HAbC/RVvkK", "algorithm": "SHA-512-256"}


@pytest.mark.parametrize(
    ("who", "challenge", "field"),
    [
        (MUFASA, LION, 'response="8ca523f5e9506fed4657c9700eebdbec"'),
        (MUFASA, LION | {"algorithm": "SHA-256"}, 'response="753927fa0e85d155564e2e272a28d1802ca10daf4496794697cf8db5'),
        (JASON, API, 'response="3798d4131c277846293534c3edc11bd8a5e4cdcbff78b05db9d95eeb1cec68a5"'),
        (JASON, API, "username*=UTF-8''J%C3%A4s%C3%B8n%20Doe"),
        (JASON, API | {"userhash": "true"}, 'username="793263caabb707a56211940d90411ea4a575adeccb7e360aeb624ed06ece9b'),
    ],
)
def test_the_examples_of_the_rfc(who, challenge, field):
    username, password, target, client_nonce = who
    digest = Digest(username, password, lambda proof: None)
    assert field in digest.header(challenge | {"qop": "auth, auth-int"}, "GET", target, b"", client_nonce)


def challenged(flows, *challenges, **keys):
    """The Authorization header of each request to a server that always answers 401."""
    query = {"status": 401, "WWW-Authenticate": list(challenges)}
    flows.flow("a", get("/reply", "a", request=AUTH | {"method": "POST", "body": "tea", "query": query} | keys))
    flows.run()
    return [request.headers.get("Authorization") for request in flows.api.requests]


def test_the_first_challenge_that_can_be_answered_is_taken(flows):
    first, second = challenged(
        flows,
        'Negotiate, Basic realm="Digest nonce=no", Digest nonce=odd, algorithm=SHA3, Bearer abc==',
        r'digest Realm = "a, \"b\"",nonce="n",qop="auth-conf,auth",algorithm=md5-sess,opaque="", Digest nonce=later',
        headers={"authorization": "Own"},
    )
    assert first is None and flows.api.bodies == [b"tea"] * 2
    assert r'realm="a, \"b\"", nonce="n"' in second and "algorithm=md5-sess, qop=auth, nc=00000001" in second
    assert f'uri="{flows.api.requests[1].raw_path}"' in second and flows.lines()[0]["response"]["status"] == 401


def test_a_cookie_that_came_with_the_challenge_goes_back_with_the_answer(flows):
    challenged(flows, query={"status": 401, "WWW-Authenticate": "Digest nonce=n", "Set-Cookie": "a=1"}, cookies=True)
    assert [request.headers.get("Cookie") for request in flows.api.requests] == [None, "a=1"]


@pytest.mark.parametrize(("challenge", "requests"), [('Basic realm="a"', 1), ("Digest nonce=n, stale=TRUE", 3)])
def test_only_digest_is_answered_and_a_stale_nonce_once(flows, challenge, requests):
    assert len(challenged(flows, challenge)) == requests
    assert ("Authorization" in flows.lines()[0]["request"]["headers"]) == (requests > 1)


def test_a_challenge_that_cannot_be_answered_says_so(flows):
    assert challenged(flows, "Digest nonce=n, algorithm=SHA3") == [None]
    assert "challenge has algorithm=SHA3" in flows.errors()["a"]


def guarded(heard, then):
    def script(head):
        heard.append(re.search(rb"(?i)authorization: (.*)|$", head)[1])
        return then(head) if heard[-1] else [answer(b"", "text/plain", "WWW-Authenticate: Digest nonce=n", status=401)]

    return script


def test_the_answer_is_masked_and_another_origin_gets_none(flows):
    heard = []
    with running_raw({"in": guarded(heard, lambda head: [answer(heard[-1], "text/plain")])}) as host:
        away = get("/reply", "away", 401, request={"query": {"status": 302, "Location": f"http://{host}/in"}})
        flows.flow("a", away, get(f"http://{host}/in", "echo", 200), http=AUTH | {"followRedirects": True})
        assert flows.run() == {"a": "passed"}
    assert [bool(header) for header in heard] == [False, False, True]
    assert flows.steps()["echo"]["response"]["body"].endswith('uri="/in", response="***"')


def test_streams_are_let_in_too(flows):
    heard = []
    events = guarded(heard, lambda head: [answer(b"data: hi\n\n", "text/event-stream")])
    with running_raw({"sse": events, "ws": guarded(heard, conversation(frame(b"hi")))}) as host:
        ws = {"name": "ws", "ws": {"url": f"ws://{host}/ws", "until": {"equals": "hi"}}}
        flows.flow("a", get(f"http://{host}/sse", sse={"until": {"equals": "hi"}}), ws, http=AUTH)
        assert flows.run() == {"a": "passed"}
    assert b'uri="/ws"' in heard[3]
