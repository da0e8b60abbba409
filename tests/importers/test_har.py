"""HAR files: one that Chromium records, and the odd entries of others."""

import itertools
import json
import os
import secrets
import shutil
from contextlib import contextmanager
from urllib.parse import quote

import pytest
from aiohttp import web
from playwright.sync_api import sync_playwright

from tests.support.serving import serving

PAGE = """<!doctype html><link rel=stylesheet href=/app.css><link rel=icon href=/logo.png>
<form method=post action=/sign-in><input type=hidden value="CSRF" name="csrf_token">
<input name=email value=ada@shop.test><input name=password value="correct horse 9"><button>Sign in</button></form>"""
HOME = "<!doctype html><img src=/logo.png><script src=/app.js></script>"
SCRIPT = """(async () => {
  const xsrf = decodeURIComponent(document.cookie.match(/XSRF-TOKEN=([^;]+)/)[1]);
  const {data} = await (await fetch('/api/token', {method: 'POST', headers: {'X-XSRF-TOKEN': xsrf}})).json();
  const call = (method, url, body, headers) => fetch(url, {method, body: body && JSON.stringify(body),
    headers: {Authorization: 'Bearer ' + data.accessToken,
      ...(body && {'Content-Type': 'application/json'}), ...headers}});
  const teas = await (await call('GET', '/api/teas?page=1')).json();
  const cart = await (await call('POST', '/api/carts', {note: 'for {{me}}'})).json();
  const made = await call('POST', '/api/orders', {cartId: cart.id, lines: [{teaId: teas.items[1].id, count: 1}]});
  const order = await call('GET', made.headers.get('Location'));
  await call('PUT', made.headers.get('Location'), {paid: true}, {'If-Match': order.headers.get('ETag')});
  await call('GET', '/api/search?cursor=' + encodeURIComponent(teas.cursor));
  await call('DELETE', '/api/carts/' + cart.id);
  await call('GET', '/api/carts/' + cart.id);
  document.title = 'done';
})()"""


@contextmanager
def shop(first_id):
    """It refuses every token and id that it did not hand out itself."""
    csrf, session, token, order, etag = (secrets.token_hex(12) for _ in range(5))
    xsrf, cursor = (f"{secrets.token_hex(8)}+/==" for _ in range(2))
    ids = itertools.count(first_id)
    teas, carts = [next(ids), next(ids)], set()

    def need(holds):
        if not holds:
            raise web.HTTPForbidden

    async def handle(request):
        route = request.method, *request.path.split("/")[1:]
        if route[1] == "api" and route[2] != "token":
            need(request.headers.get("Authorization") == f"Bearer {token}")
        match route:
            case "GET", "":
                return web.Response(text=PAGE.replace("CSRF", csrf), content_type="text/html")
            case "GET", "home":
                return web.Response(text=HOME, content_type="text/html")
            case "GET", "app.js":
                return web.Response(text=SCRIPT, content_type="text/javascript")
            case "POST", "sign-in":
                form = await request.post()
                need((form["csrf_token"], form["password"]) == (csrf, "correct horse 9"))
                cookies = [("Set-Cookie", f"sid={session}; HttpOnly"), ("Set-Cookie", f"XSRF-TOKEN={quote(xsrf, '')}")]
                return web.Response(status=303, headers=[("Location", "/home"), *cookies])
            case "POST", "api", "token":
                need((request.cookies.get("sid"), request.headers["X-XSRF-TOKEN"]) == (session, xsrf))
                return web.json_response({"data": {"accessToken": token}})
            case "GET", "api", "teas":
                need(request.query["page"] == "1")
                return web.json_response({"items": [{"id": tea} for tea in teas], "cursor": cursor})
            case "POST", "api", "carts":
                carts.add(first_id)
                return web.json_response({"id": first_id}, status=201)
            case "POST", "api", "orders":
                need(await request.json() == {"cartId": first_id, "lines": [{"teaId": teas[1], "count": 1}]})
                return web.Response(status=201, headers={"Location": f"/api/orders/{order}"})
            case method, "api", "orders", wanted:
                need(wanted == order and (method == "GET" or request.headers["If-Match"] == f'"{etag}"'))
                return web.json_response({}, headers={"ETag": f'"{etag}"'})
            case "GET", "api", "search":
                need(request.query["cursor"] == cursor)
                return web.json_response([])
            case "DELETE", "api", "carts", wanted:
                carts.remove(int(wanted))
                return web.Response(status=204)
            case "GET", "api", "carts", wanted:
                need(int(wanted) == first_id)
                return web.json_response({}, status=404)
        return web.Response(content_type="text/css" if request.path.endswith("css") else "image/png")

    application = web.Application()
    application.router.add_route("*", "/{path:.*}", handle)
    with serving(application) as port:
        yield f"http://127.0.0.1:{port}", [csrf, session, token, xsrf, order]


@pytest.mark.skipif(not (shutil.which("chromium") or os.environ.get("KLAUS_REQUIRE_BROWSER")), reason="needs chromium")
def test_a_recording_of_chromium_passes_against_a_fresh_server(imports):
    recording = imports.folder / "recorded.har"
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
    with shop(1) as (url, handed_out), sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=quiet)
        context = browser.new_context(record_har_path=recording)
        page = context.new_page()
        page.goto(url)
        page.click("button")
        page.wait_for_function("document.title == 'done'")
        context.close()

    imports.load(recording.read_bytes())

    assert imports.losses == []
    assert [(step["name"], step["assert"]["status"]) for step in imports.parsed()["steps"]] == [
        ("GET /", 200),
        ("POST /sign-in", 303),
        ("POST /api/token", 200),
        ("GET /api/teas", 200),
        ("POST /api/carts", 201),
        ("POST /api/orders", 201),
        ("GET /api/orders/{orderId}", 200),
        ("PUT /api/orders/{orderId}", 200),
        ("GET /api/search", 200),
        ("DELETE /api/carts/{cartId}", 204),
        ("GET /api/carts/{cartId}", 404),
    ]
    for text in (*handed_out, "horse", "Mozilla", "sec-", "Referer"):
        assert text.lower() not in imports.written.lower()
    with shop(70) as (url, handed_out):
        verdicts = imports.run(variables={"baseUrl": url}, os_variables={"API_PASSWORD": "correct horse 9"})
    assert verdicts == {"source": "passed"}, imports.statuses()
    assert handed_out[2] not in "".join(imports.stored)


def entry(method, url, status=200, answer=None, sent=None, headers=None, received=None, **keys):
    def listed(headers):
        return [{"name": name, "value": value} for name, value in (headers or {}).items()]

    request = {"method": method, "url": url if ":" in url else f"https://shop.test{url}", "headers": listed(headers)}
    if sent is not None:
        request["postData"] = sent if "mimeType" in sent else {"mimeType": "application/json", "text": json.dumps(sent)}
    content = {"mimeType": "application/json", "text": json.dumps(answer)}
    return {"request": request, "response": {"status": status, "headers": listed(received), "content": content}} | keys


def har(*entries):
    return {"log": {"version": "1.2", "entries": list(entries)}}


def requests_of(imports):
    return [step["request"] for step in imports.parsed()["steps"]]


def test_small_numbers_are_linked_only_where_the_names_agree(imports):
    imports.load(
        har(
            entry("GET", "/users/me", answer={"id": 1, "team": {"id": 2}, "age": 3}),
            entry("POST", "/orders", sent={"userId": 1, "count": 2, "size": 3}, answer={"id": 1}),
            entry("GET", "/api/1/teams/2/orders/1?page=1&user_id=1"),
        )
    )
    _, order, last = requests_of(imports)
    assert order["body"] == {"userId": "{{userId | typed}}", "count": 2, "size": 3}
    assert last["url"] == "{{baseUrl}}/api/1/teams/{{teamId}}/orders/{{orderId}}"
    assert last["query"] == {"page": "1", "user_id": "{{userId}}"}


def test_what_the_client_made_up_is_not_captured_from_its_echo(imports):
    made_up = "3f2b8c1e-0000-4000-8000-5a5a5a5a5a5a"
    imports.load(har(entry("POST", "/a", sent={"id": made_up}, answer={"id": made_up}), entry("GET", f"/a/{made_up}")))
    assert "capture" not in imports.written


def test_a_token_from_before_the_recording_is_asked_for(imports):
    headers = {":authority": "shop.test", "authorization": "Bearer old-token-1", "cookie": "_ga=GA1.2; sid=old-sid-1"}
    imports.load(
        har(entry("GET", "/a", 304, headers=headers | {"if-none-match": "x"}), entry("GET", "/b", headers=headers))
    )
    assert imports.parsed()["http"] == {
        "cookies": True,
        "headers": {"Cookie": "{{env.API_COOKIE}}"},
        "auth": {"bearer": {"token": "{{env.API_TOKEN}}"}},
    }
    assert imports.parsed()["steps"][0]["assert"] == {"status": 200}
    assert "old-" not in imports.written


def test_odd_entries_stop_nothing(imports):
    imports.load(
        har(
            None,
            entry("GET", "data:image/png;base64,AAAA"),
            entry("OPTIONS", "/a", headers={"Access-Control-Request-Method": "PUT"}),
            entry("POST", "https://www.google-analytics.com/g/collect"),
            entry("GET", "/blocked?token=lost-token-1", 0),
            entry("PUT", "/blob", headers={"Content-Length": "9"}),
            entry("NO METHOD", "/a"),
            entry("GET", "https://auth.shop.test/fine"),
        )
    )
    assert [loss["place"] for loss in imports.report["notImported"]] == ["entry 1", "entry 5", "entry 6", "entry 7"]
    assert [request["url"] for request in requests_of(imports)] == ["{{baseUrl}}/blob", "{{authUrl}}/fine"]
    assert imports.report["remarks"] == ["Left out 3 requests for assets, preflights and analytics."]
    assert "lost-token" not in imports.written


def test_uploads_streams_and_sockets(imports):
    url = imports.api.url
    part = '--b\r\nContent-Disposition: form-data; name="{}"{}\r\n\r\n{}\r\n'.format
    form = (
        part("title", "", "thé") + part("doc", '; filename="../a.csv"\r\nContent-Type: text/csv', "a,b\n") + "--b--\r\n"
    )
    messages = [{"type": kind, "opcode": 1, "data": '{"a":1}'} for kind in ("send", "receive")]
    imports.load(
        har(
            entry("POST", f"{url}/echo", sent={"mimeType": "multipart/form-data; boundary=b", "text": form}),
            entry("GET", f"{url}/events?stay", headers={"Accept": "text/event-stream"}),
            entry("GET", f"{imports.api.ws_url}/socket", 101, _webSocketMessages=messages),
        )
    )
    assert imports.run() == {"source": "passed"}
    assert imports.received()[0]["body"] == [
        ({"name": "title"}, None, "thé".encode()),
        ({"name": "doc", "filename": "../a.csv"}, "text/csv", b"a,b\n"),
    ]


@pytest.mark.parametrize("has_page", [True, False])
def test_base_url_is_the_pages_own_site_however_often_it_calls_another(imports, has_page):
    def call(url, kind="fetch"):
        headers = [{"name": "Referer", "value": "https://www.shop.co.uk/"}] if kind == "fetch" else []
        return {
            "request": {"method": "GET", "url": url, "headers": headers},
            "response": {"status": 200},
            "_resourceType": kind,
        }

    entries = [call("https://www.shop.co.uk/", "document")] * has_page + [call("https://chat.other.co.uk/poll")] * 3
    imports.load({"log": {"entries": [*entries, call("https://api.shop.co.uk/teas")]}})
    assert imports.environment() == {"baseUrl": "https://api.shop.co.uk", "chatUrl": "https://chat.other.co.uk"}
