import base64

import pytest

from tests.support.project import get

TOKEN = '{"access_token":"users-token"}'


def oauth2(path, **keys):
    grant = {"grant": "client_credentials", "clientId": "client", "clientSecret": "right-secret", "scope": "read"}
    return {"auth": {"oauth2": grant | {"tokenUrl": "{{base}}" + path} | keys}}


def authorizations(api):
    return [request.headers.get("Authorization") for request in api.requests if request.path == "/echo"]


def test_the_nearest_credentials_win_and_none_reach_history(flows):
    flows.config(http={"auth": {"bearer": {"token": "from-config"}}})
    flows.flow(
        "a",
        get("/echo", "config"),
        get("/echo", "basic", request={"auth": {"basic": {"username": "zoë", "password": "pass:word"}}}),
        get("/echo", "none", request={"auth": "none"}),
        get("/echo", "header", request={"headers": {"authorization": "Own"}}),
    )
    assert set(flows.run().values()) == {"passed"}
    assert authorizations(flows.api) == ["Bearer from-config", "Basic em/DqzpwYXNzOndvcmQ=", None, "Own"]
    echoed = [line["response"]["body"]["headers"].get("authorization") for line in flows.lines()]
    assert echoed == ["Bearer ***", "Basic ***", None, "***"]


def test_a_token_is_reused_across_flows(flows):
    for name in "ab":
        flows.flow(name, get("/echo"), http=oauth2("/token"))
    assert set(flows.run().values()) == {"passed"}
    assert authorizations(flows.api) == ["Bearer issued-token-1"] * 2
    assert flows.api.bodies[0] == b"grant_type=client_credentials&scope=read"
    assert "issued-token" not in str(flows.lines())


def test_an_expired_token_is_renewed(flows):
    flows.flow("a", get("/echo", "one"), get("/echo", "two"), http=oauth2("/token?life=0"))
    assert set(flows.run().values()) == {"passed"}
    assert authorizations(flows.api) == ["Bearer issued-token-1", "Bearer issued-token-2"]


def test_a_server_that_wants_credentials_in_the_form_gets_them(flows):
    flows.flow("a", get("/echo"), http=oauth2("/token/form-only"))
    assert set(flows.run().values()) == {"passed"}
    assert authorizations(flows.api) == ["Bearer issued-token-1"]


def refusal(flows, path, **keys):
    flows.flow("a", get("/echo", "a"), http=oauth2(path, **keys))
    assert flows.run() == {"a": "error"}
    return flows.errors()["a"].partition("was refused: ")[2]


@pytest.mark.parametrize("way", ["basic", "form"])
def test_a_refusal_tells_what_the_try_that_got_furthest_was_told(flows, way):
    assert refusal(flows, f"/strict?way={way}", scope="raed") == 'status 400, "invalid_scope"'
    assert refusal(flows, f"/strict?way={way}", clientSecret="wrong") == 'status 401, "invalid_client"'


def test_two_refusals_that_differ_are_both_told(flows):
    assert refusal(flows, "/strict?way=basic&error=no_audience", scope="raed") == (
        'status 400, "no_audience" (with clientAuth: basic); status 401, "invalid_client" (with clientAuth: form)'
    )


def test_a_secret_can_be_sent_as_it_is(flows):
    assert refusal(flows, "/strict?way=basic", clientSecret="k+3/x=#y").endswith("set clientAuth: rawBasic")
    header = base64.b64encode(b"client:k+3/x=#y").decode()
    flows.api.documents["/document"] = lambda _: header
    flows.flow("a", get("/document"), http=oauth2("/strict?way=basic", clientSecret="k+3/x=#y", clientAuth="rawBasic"))
    assert flows.run() == {"a": "passed"}
    assert flows.lines()[0]["response"]["body"] == "***"


@pytest.mark.parametrize(("chosen", "taken"), [("basic", "form"), ("form", "basic")])
def test_a_chosen_way_is_the_only_one_tried(flows, chosen, taken):
    assert refusal(flows, f"/strict?way={taken}", clientAuth=chosen) == 'status 401, "invalid_client"'
    assert len(flows.api.requests) == 1


def test_an_unknown_way_is_refused_at_load(flows):
    flows.flow("a", get("/echo"), http=oauth2("/token", clientAuth="raw"))
    assert "rawBasic" in flows.problems()


def test_params_are_added_to_the_token_request_and_each_set_has_its_own_token(flows):
    for name in "ab":
        flows.flow(name, get("/echo"), http=oauth2("/token", params={"resource": ["x:1", "{{n}}"], "tenant": name}))
    assert set(flows.run(variables={"n": "2"}).values()) == {"passed"}
    assert flows.api.bodies[0] == b"grant_type=client_credentials&scope=read&resource=x%3A1&resource=2&tenant=a"
    assert authorizations(flows.api) == ["Bearer issued-token-1", "Bearer issued-token-2"]


def test_params_repeat_none_of_our_own_fields(flows):
    flows.flow("a", get("/echo"), http=oauth2("/token", clientAuth="form", params={"client_id": "client"}))
    assert flows.run() == {"a": "passed"} and flows.api.bodies[0].count(b"client_id") == 1
    flows.flow("a", get("/echo"), http=oauth2("/token", params={"grant_type": "password"}))
    assert '"grant_type" is set by "grant"' in flows.problems()


def user(path="/token", **keys):
    grant = {"grant": "password", "tokenUrl": "{{base}}" + path, "username": "ada", "password": "{{word}}"}
    return {"auth": {"oauth2": grant | keys}}


@pytest.mark.parametrize(
    ("client", "form", "header"),
    [
        ({}, "", None),
        ({"clientId": "web"}, "&client_id=web", None),
        ({"clientId": "client", "clientSecret": "right-secret"}, "", "Basic Y2xpZW50OnJpZ2h0LXNlY3JldA=="),
    ],
)
def test_the_password_grant(flows, client, form, header):
    for name in "ab":
        flows.flow(name, get("/echo?note={{word}}"), http=user("/reply?body=" + TOKEN, **client))
    assert set(flows.run(variables={"word": "tea time"}).values()) == {"passed"}
    assert flows.api.bodies[0].decode() == f"grant_type=password&username=ada&password=tea+time{form}"
    assert (flows.api.requests[0].headers.get("Authorization"), len(flows.api.requests)) == (header, 3)
    assert authorizations(flows.api) == ["Bearer users-token"] * 2
    assert not any(secret in str(flows.lines()) for secret in ("tea", "users-token"))


def test_a_flow_with_fixtures_signs_in_for_itself(flows):
    for name in "ab":
        flows.flow(name, get("/echo"), get("/echo", "again"), http=user("/reply?body=" + TOKEN), fixtures=["word"])
    flows.run(fixtures={"word": "tea time"})
    assert [request.path for request in flows.api.requests] == ["/reply", "/echo", "/echo"] * 2


def test_a_wrong_password_is_tried_once(flows):
    refusal = '/reply?status=400&body={"error":"invalid_grant"}'
    flows.flow("a", get("/echo"), http=user(refusal, clientId="client", clientSecret="right-secret"))
    flows.run(variables={"word": "tea time"})
    assert 'refused: status 400, "invalid_grant"' in flows.errors()["/echo"] and len(flows.api.requests) == 1


@pytest.mark.parametrize(
    ("http", "words"),
    [
        (user(clientSecret="s"), '"oauth2" lacks "clientId"'),
        (oauth2("/token", grant="password"), '"oauth2" lacks "username"'),
        (user(grant="client_credentials"), '"username" needs "grant: password"'),
        (user(params={"password": "x"}), '"password" is set by "password"'),
    ],
)
def test_a_grant_has_the_keys_that_it_needs(flows, http, words):
    flows.flow("a", get("/echo"), http=http)
    assert words in flows.problems()
