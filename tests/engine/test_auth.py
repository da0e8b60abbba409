from tests.support.project import get


def oauth2(path):
    grant = {"grant": "client_credentials", "clientId": "client", "clientSecret": "right-secret", "scope": "read"}
    return {"auth": {"oauth2": grant | {"tokenUrl": "{{base}}" + path}}}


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
    assert echoed == ["Bearer ***", "Basic ***", None, "Own"]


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
