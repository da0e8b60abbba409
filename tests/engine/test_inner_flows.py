import pytest

from pytest_klaus.flow.discovery import judge
from tests.support.project import failing, get


def calling(path, name="call", **keys):
    return {"name": name, "flow": path} | {key.rstrip("_"): value for key, value in keys.items()}


def lines(flows):
    return [(line["step"], line.get("loop"), line["status"]) for line in flows.all_lines()]


@pytest.fixture
def login(flows):
    send = {"method": "POST", "body": {"token": "{{role}}-{{user}}"}}
    steps = [get("/mirror", "sign in", request=send, capture={"token": "$.token"})]
    flows.flow("_login", *steps, vars={"role": "guest"}, env="does-not-exist")


def test_it_runs_every_time_with_its_own_variables_and_captures(flows, login):
    flows.flow(
        "a",
        calling("_login.yaml", "as admin", with_={"role": "admin"}, capture={"admin": "$.token"}),
        calling(
            "_login.yaml", "as guest", capture={"guest": "$.token"}, assert_={"body": [{"path": "$", "length": 1}]}
        ),
        get("/echo/{{admin}}/{{guest}}", "use"),
        get("/echo/{{token}}", "inside"),
        vars={"user": "ada"},
    )
    flows.run()
    assert [(line["flow"], line["file"], line["step"]) for line in flows.lines()] == [
        ("a", "flows/a.yaml", name)
        for name in ("as admin / sign in", "as admin", "as guest / sign in", "as guest", "use")
    ]
    assert (flows.api.paths[-1], flows.errors()["inside"][:16]) == ("/echo/admin-ada/guest-ada", "unknown variable")


def test_loops_around_and_inside_it_give_each_line_an_identity(flows):
    flows.flow("_inner", get("/echo/{{row}}", "once"), get("/echo/{{row}}/{{item}}", "each", forEach=["x"]))
    flows.flow("a", calling("_inner.yaml", forEach=[1, 2], as_="row"))
    assert flows.run() == {"a": "passed"}
    assert [line[:2] for line in lines(flows)[3:]] == [("call / once", 2), ("call (pass 2) / each", 1), ("call", 2)]
    assert flows.api.paths[2:] == ["/echo/2", "/echo/2/x"]


def test_it_shares_settings_and_cookies_and_overrides_key_by_key(flows):
    flows.flow("_inner", get("/reply?Set-Cookie=sid%3D1", "set"), http={"headers": {"X-B": "inner"}})
    http = {"cookies": True, "headers": {"X-A": "outer", "X-B": "outer"}}
    flows.flow("a", calling("_inner.yaml"), get("/echo"), http=http)
    flows.run()
    inner, outer = ([request.headers.get(name) for name in ("X-A", "X-B", "Cookie")] for request in flows.api.requests)
    assert (inner, outer) == (["outer", "inner", None], ["outer", "outer", "sid=1"])


def test_a_failure_inside_runs_both_cleanups_and_lends_what_was_captured(flows):
    inner = get("/count", "make", capture={"id": "$.count"}), failing(), get("/echo/inner", "tidy", always=True)
    flows.flow("_inner", *inner)
    call = calling(
        "_inner.yaml", capture={"id": "$.id", "late": "$.late"}, assert_={"body": [{"path": "$.x", "gt": 1}]}
    )
    flows.flow("a", call, get("/echo/never", "next"), get("/echo/{{id}}", "tidy", always=True))
    assert flows.run() == {"a": "failed"}
    assert flows.api.paths[2:] == ["/echo/inner", "/echo/1"]
    assert [result["message"] for result in flows.steps()["call"]["assertions"]] == [
        'the step "bad" of _inner.yaml failed'
    ]


def test_its_secrets_and_needs_apply(flows):
    flows.flow("_first", get("/count", "once", capture={"n": "$.count"}))
    inner = get('/reply?body="issued-{{n}}-{{pin}}"', "issue", capture={"token": "$"})
    flows.flow("_inner", inner, needs=["_first.yaml"], secrets=["token", "pin"])
    calls = (calling("_inner.yaml", name, with_={"pin": f"pin-{name}"}, capture={name: "$.token"}) for name in "xy")
    flows.flow("a", *calls, get("/echo/{{x}}/{{y}}"))
    assert flows.run() == {"a": "passed"}
    assert flows.api.paths[-1] == "/echo/issued-1-pin-x/issued-1-pin-y"
    assert "issued" not in str(flows.stored) and "pin-" not in str(flows.stored)


def test_only_the_last_attempt_of_a_retried_flow_is_recorded(flows):
    flows.flow("_inner", get("/echo", "first"), get("/count", "second", check={"body": [{"path": "$.count", "gt": 1}]}))
    flows.flow("a", calling("_inner.yaml", retry={"count": 3, "intervalMs": 0}))
    assert (flows.run(), len(flows.api.paths)) == ({"a": "passed"}, 4)
    assert [status for *_, status in lines(flows)] == ["passed"] * 3


def test_a_flow_for_cleanup_runs_after_a_failure_if_it_has_what_it_needs(flows):
    flows.flow("_tidy", get("/echo/{{id}}", "delete"))
    make = get("/count", "make", capture={"id": "$.count"})
    flows.flow("a", make, failing(), calling("_tidy.yaml", always=True))
    flows.flow("b", failing(), make, calling("_tidy.yaml", "nothing to do", always=True))
    flows.run()
    assert (flows.api.paths[2], flows.statuses()["nothing to do"]) == ("/echo/1", "skipped")


def test_a_flow_whose_steps_were_all_skipped_is_no_pass(flows):
    flows.flow("_inner", get("/echo", forEach=[]))
    flows.flow("a", calling("_inner.yaml"))
    assert flows.run() == {"a": "skipped"}


def test_a_failure_shows_both_places_and_its_fixtures_are_set_up(project):
    project.write("conftest.py", "import pytest\n@pytest.fixture\ndef status():\n    return 500")
    project.flow("_inner", get("/reply?status={{status}}", "ask", 200), fixtures=["status"])
    project.flow("a", calling("_inner.yaml", forEach=[1]))
    out = project.pytest("-v").expect(1).out
    assert 'step "call / ask (pass 1)" failed at flows/_inner.yaml:5\n  called from flows/a.yaml:3\n' in out
    assert "SUBFAILED[call / ask (pass 1)]" in out


@pytest.mark.parametrize(
    "inner, keys, words",
    [
        ({"data": [{"a": 1}]}, {}, "has data rows"),
        ({"needs": ["a.yaml"]}, {}, "forms a cycle"),
        ({"vars": {"email": "a"}}, {"with": {"emial": "b"}}, 'did you mean "email"?'),
        ({}, {"flow": "missing.yaml"}, "does not exist"),
        ({}, {"assert": {"status": 200}}, '"status" cannot apply to a flow step'),
        ({}, {"capture": {"a": {"header": "A"}}}, "cannot apply to a flow step"),
        ({}, {"background": True}, "needs an SSE or a WebSocket step"),
    ],
    ids=str,
)
def test_a_mistake_is_found_at_load_time(flows, inner, keys, words):
    flows.flow("_inner", get("/echo"), **inner)
    flows.flow("a", calling("_inner.yaml") | keys)
    assert words in flows.problems()


@pytest.mark.parametrize(
    "text, is_flow",
    [
        ("name: a\nsteps:\n- {name: b, flow: c.yaml}\n", True),
        ("name: a\nvars: {}\nsteps:\n- name: b\n  call: c\n", True),
        ("steps:\n- {name: b, flow: c.yaml}\n", False),
        ("main:\n  steps:\n  - read:\n      call: http.get\n", False),
    ],
)
def test_a_file_of_flow_or_call_steps_is_a_flow_if_it_has_a_name(text, is_flow):
    assert judge(text).is_flow == is_flow
