"""History shows a URL as it was sent, and no secret that stood in it."""

import base64
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_klaus.base.urls import as_sent
from pytest_klaus.engine.request.url_secrets import url_to_record
from pytest_klaus.masking.replacing import mask_text
from pytest_klaus.masking.secrets import Secrets
from pytest_klaus.transport.address import split_url
from tests.support.project import get

PIECES = st.lists(st.sampled_from([*"/.?#%;é \\[+a4", "/..", "/.", "%2f", "%41"]), max_size=6).map("".join)


@pytest.mark.parametrize(
    ("typed", "sent"),
    [
        ("/a%2fb?sig=a%2fb&c=%7E%7e", "/a%2fb?sig=a%2fb&c=%7E%7e"),
        ("/chat;session=abc?a=1;b", "/chat;session=abc?a=1;b"),
        ("/files/a/../%2f/./b?to=/../c", "/files/%2f/b?to=/../c"),
        ("/a/%2e%2e//..b/c/..?", "/a/%2e%2e//..b/?"),
        ("/é [1]?off=5%#top", "/%C3%A9%20%5B1%5D?off=5%25"),
    ],
)
def test_each_kind_of_hop_sends_what_history_shows(flows, typed, sent):
    grant = {"grant": "client_credentials", "clientId": "client", "clientSecret": "right-secret"}
    redirect = {"query": {"status": 302, "Location": f"{flows.api.url}/echo{typed}".partition("#")[0].rstrip("?")}}
    flows.flow(
        "a",
        get(f"/echo{typed}", "http", request={"auth": {"oauth2": grant | {"tokenUrl": "{{base}}/token" + typed}}}),
        get(f"/events{typed}", "sse", sse={}),
        {"name": "ws", "ws": {"url": "{{ws}}/socket" + typed, "send": ["a"], "maxMessages": 1}},
        get("/reply", "redirect", request=redirect),
        http={"followRedirects": True},
    )
    assert flows.run() == {"a": "passed"}
    token, *own, _, redirected = (request.raw_path for request in flows.api.requests)
    assert [token, *own] == [f"/{verb}{sent}" for verb in ("token", "echo", "events", "socket")]
    *lines, last = flows.lines()
    assert [line["request"]["url"].partition(str(flows.api.port))[2] for line in lines] == own
    assert (redirected, last["redirects"]) == (f"/echo{sent}".rstrip("?"), [flows.api.url + redirected])


@given(PIECES)
def test_the_recorded_url_gives_the_same_request_again(rest):
    url = f"http://host/{rest}".strip()
    assert as_sent(url) == as_sent(as_sent(url)) == "http://host" + split_url(url).target


@given(PIECES, PIECES, PIECES)
def test_no_part_of_a_secret_survives_in_a_url_or_its_echo(before, middle, after):
    secret, secrets = f"Zq17Xk{middle}Vw93Jy", Secrets()
    secrets.add(secret)
    url = f"http://host/{before}{secret}{after}".strip()
    shown = mask_text(f"{url_to_record(url, secrets)} {split_url(url).target}", secrets)
    assert "Zq17" not in shown and "93Jy" not in shown


def test_a_secret_base_url_is_masked_in_a_url_as_sent(flows):
    flows.flow("a", get("{{env.BASE}}/a/../{{env.KEY}}/é", "kept"), get("{{env.BASE}}/../other", "cut"))
    flows.run(os_variables={"BASE": f"{flows.api.url}/echo", "KEY": "a b%zz%2fé"})
    assert [line["request"]["url"] for line in flows.lines()] == ["***/***/%C3%A9", "***/../other"]


@pytest.mark.parametrize("place", ["step", "redirect", "token", "proxy", "websocket"])
@pytest.mark.parametrize("userinfo", ["bob:Zq17Xk93", "bob:" + quote("Zq17@/é%41", safe=""), "Zq17Xk93", "Zq17Xk93:x"])
def test_credentials_in_a_secret_url_are_secrets_in_every_form(flows, place, userinfo):
    host = f"127.0.0.1:{flows.api.port}"
    secret = {"websocket": f"ws://{userinfo}@{host}", "proxy": f"{userinfo}@{host}"}.get(
        place, f"http://{userinfo}@{host}/reply"
    )
    grant = {"grant": "client_credentials", "clientId": "client", "clientSecret": "right-secret"}
    steps = {
        "step": get("{{env.URL}}"),
        "redirect": get("{{env.URL}}?status=302&Location=/echo"),
        "token": get("/echo", request={"auth": {"oauth2": grant | {"tokenUrl": "{{env.URL}}"}}}),
        "proxy": get("/echo"),
        "websocket": {"name": "ws", "ws": {"url": "{{env.URL}}/socket?close=1000"}},
    }
    header = split_url(f"http://{userinfo}@{host}").authorization
    flows.api.documents["/document"] = lambda _: [header, base64.b64decode(header.split()[1]).decode()]
    flows.config(http={"followRedirects": True} | ({"proxy": "{{env.URL}}"} if place == "proxy" else {}))
    flows.flow("a", steps[place], get("/document", "echo", always=True))
    flows.run(os_variables={"URL": secret})
    assert flows.steps()["echo"]["response"]["body"][0] == "Basic ***"
    assert "Zq17" not in str(flows.stored) and header.split()[1] not in str(flows.stored)


def test_credentials_in_a_url_are_sent_byte_for_byte(flows):
    flows.flow("a", get(f"http://bob:caf%E9@127.0.0.1:{flows.api.port}/echo/" + "{{env.KEY}}"))
    flows.run(os_variables={"KEY": "elsewhere"})
    assert flows.lines()[0]["request"]["url"].startswith("http://bob:***@")
    assert flows.api.requests[0].headers["Authorization"] == "Basic " + base64.b64encode(b"bob:caf\xe9").decode()
