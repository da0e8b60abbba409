"""A readonly environment refuses a GET that asks for another method."""

import pytest

from tests.support.project import get

GRANT = {"grant": "client_credentials", "tokenUrl": "{{base}}/token", "clientId": "a", "clientSecret": "right-secret"}
REFUSED = {
    "header": get("/echo", request={"headers": {"X-HTTP-Method-Override": "DELETE"}}),
    "lower case": get("/echo", request={"headers": {"x-http-method": " put "}}),
    "template": get("/echo", request={"headers": {"X-Method-Override": "{{verb}}"}}),
    "underscores": get("/echo", request={"headers": {"X_HTTP_METHOD_OVERRIDE": "GET, PATCH"}}),
    "url": get("/echo?_method=DELETE"),
    "encoded and repeated": get("/echo?_method=GET&a=1;%5fmethod=%44ELETE"),
    "from a template": get("/echo?{{pair}}"),
    "query": get("/echo", request={"query": {"_method": ["HEAD", "{{verb}}"]}}),
    "form": get("/echo", request={"form": {"_method": "DELETE"}}),
    "multipart": get("/echo", request={"multipart": {"_method": "DELETE"}}),
    "repeated header": get("/echo", request={"headers": {"X-HTTP-Method": ["GET", "DELETE"]}}),
    "typed part": get("/echo", request={"multipart": {"_method": ["GET", {"text": "{{verb}}", "contentType": "a/b"}]}}),
    "token request": get("/echo", request={"auth": {"oauth2": GRANT | {"params": {"_method": "DELETE"}}}}),
    "json": get("/echo", request={"body": {"_method": "DELETE"}}),
    "form as text": get("/echo", request={"body": "a=1&_method=DELETE"}),
    "json as text": get("/echo", request={"body": '{"_method": "DELETE"}'}),
    "stream": get("/events?_method=DELETE", sse={}),
}


def run(flows, *steps, allow_protected=False, **http):
    flows.yaml("environments/live.yaml", {"$protected": "readonly", "verb": "delete", "pair": "_method=POST"})
    flows.flow("a", *steps, http=http)
    return flows.run(env="live", allow_protected=allow_protected)["a"]


@pytest.mark.parametrize("name", REFUSED)
def test_an_override_is_refused_and_not_retried(flows, name):
    assert run(flows, REFUSED[name] | {"name": "a", "retry": {"count": 1}}) == "error"
    assert "readonly: the method override" in flows.errors()["a"]
    assert (flows.api.requests, flows.steps()["a"]["attempts"]) == ([], 1)


def test_an_override_for_every_step_is_refused_unless_allowed(flows):
    headers = {"X-HTTP-Method": "DELETE"}
    assert (run(flows, get("/echo"), headers=headers), flows.api.requests) == ("error", [])
    assert run(flows, get("/echo"), headers=headers, allow_protected=True) == "passed"


def test_a_method_from_a_template_is_refused_as_a_written_one(flows):
    assert (run(flows, get("/echo", "a", request={"method": "{{verb}}"})), flows.api.requests) == ("error", [])
    assert "readonly: DELETE needs" in flows.errors()["a"]


def test_a_redirect_to_an_override_is_not_followed(flows):
    step = get("/reply", request={"query": {"status": 302, "Location": "/echo?_method=DELETE"}})
    assert run(flows, step, followRedirects=True) == "error"
    assert [request.path for request in flows.api.requests] == ["/reply"]


def test_what_asks_for_no_change_is_sent(flows):
    step = get(
        "/echo?_method=head&_method=&method=DELETE&payment_method=card#&_method=DELETE",
        request={"headers": {"X-HTTP-Method-Override": "GET", "Access-Control-Request-Method": "DELETE"}},
    )
    assert run(flows, step) == "passed"
