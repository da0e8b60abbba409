"""Credentials in flows that have no setting."""

import json
import re
import signal
import threading

import pytest

from tests.support.project import failing, finish, get, posix_only, wait_until

# Neither its name nor its shape gives it away.
VALUE = "plain-value-7"


@pytest.fixture
def delivering(flows):
    flows.api.documents["/document"] = lambda _: {"a": VALUE, "b": {"c": VALUE}, "list": [VALUE], "user": "ada-1815"}
    return flows


def deliver(**captures):
    return get("/document", "deliver", capture=captures or {"pat": "$.a"})


def send(**request):
    return get("/reply", "send", request={"method": "POST"} | request)


BEARER = {"headers": {"Authorization": "token {{pat}}"}}
PLACES = {
    "a header": send(**BEARER),
    "a key's header": send(headers={"X-Api-Key": "{{ pat }}"}),
    "a cookie": send(headers={"Cookie": "sid={{pat}}"}),
    "a query": send(query={"api_key": "{{pat}}"}),
    "a URL": send(url="{{base}}/reply?token={{pat | urlencode}}"),
    "a body": send(body={"auth": {"password": "{{pat}}"}}),
    "a form": send(form={"client_secret": "{{pat}}"}),
    "a part": send(multipart={"password": {"text": "{{pat}}"}}),
    "XML": send(body="<a><SessionToken>{{pat}}</SessionToken></a>"),
    "GraphQL": send(graphql={"query": 'mutation { login(token: "{{pat}}") }'}),
    "a message": {"name": "ws", "ws": {"url": "{{ws}}/socket", "send": [{"token": "{{pat}}"}], "maxMessages": 1}},
    "vars": send(headers={"Authorization": "{{header}}"}) | {"vars": {"one": "{{pat}}", "header": "{{one}}"}},
    "a body in vars": send(body="{{payload | typed}}") | {"vars": {"payload": {"token": "{{pat}}"}}},
    "vars and auth": send(auth={"bearer": {"token": "{{one}}"}}) | {"vars": {"one": "{{pat}}"}},
    "a scheme in vars": send(headers={"Authorization": "{{one}}"}) | {"vars": {"one": "Bearer {{pat}}"}},
    "a loop": send(headers={"Authorization": "Bearer {{item}}"}) | {"forEach": ["{{pat}}"]},
}


@pytest.mark.parametrize("step", PLACES.values(), ids=PLACES)
def test_a_capture_that_is_sent_as_a_credential_is_masked_from_its_response_on(delivering, step):
    delivering.flow("a", deliver(), step)
    assert delivering.run() == {"a": "passed"}
    assert VALUE not in "".join(delivering.stored)
    assert delivering.lines()[0]["response"]["body"]["user"] == "ada-1815"


def test_also_through_needs_and_inner_flows(delivering):
    delivering.flow("_login", deliver(inner="$.b"))
    delivering.flow("_both", {"name": "in", "flow": "_login.yaml", "capture": {"middle": "$.inner.c"}})
    delivering.flow("_send", send(headers={"X-Api-Key": "{{given}}"}))
    delivering.flow("_needed", {"name": "in", "flow": "_both.yaml", "capture": {"pat": "$.middle"}})
    delivering.flow("a", {"name": "in", "flow": "_send.yaml", "with": {"given": "{{pat}}"}}, needs=["_needed.yaml"])
    assert delivering.run() == {"a": "passed"}
    assert VALUE not in "".join(delivering.stored)


@pytest.mark.parametrize("path", ["$.inner", "$['inner']", "$", "$..inner"])
def test_secrets_reach_the_inner_step_that_delivered_the_value(delivering, path):
    delivering.flow("_login", deliver(inner="$.a"))
    delivering.flow("a", {"name": "in", "flow": "_login.yaml", "capture": {"outer": path}}, secrets=["outer"])
    assert delivering.run() == {"a": "passed"}
    assert VALUE not in "".join(delivering.stored)


def test_a_variable_that_is_made_of_a_member_of_its_namesake(delivering):
    delivering.flow("_send", send(**BEARER))
    delivering.flow("a", deliver(pat="$.b"), {"name": "in", "flow": "_send.yaml", "with": {"pat": "{{pat.c}}"}})
    assert delivering.run() == {"a": "passed"}
    assert VALUE not in "".join(delivering.stored)


def test_a_regex_capture_of_a_credential_replays(project):
    project.api.documents["/document"] = lambda _: {"link": f"/go/{VALUE}"}
    project.flow("a", deliver(pat={"regex": r"go/([\w-]+)"}), send(**BEARER))
    project.run().expect(0)
    assert project.run("--replay=latest").expect(0).json["summary"]["passed"] == 2


def test_captures_that_are_sent_elsewhere_stay(delivering):
    request = {"query": {"pageToken": "{{pat}}"}, "headers": {"Idempotency-Key": "{{pat}}"}}
    basic = {"headers": {"Authorization": "Basic {{ (user ~ ':' ~ 'hunter-22') | base64 }}"}}
    delivering.flow("a", deliver(pat="$.a", user="$.user"), send(**request), send(**basic) | {"name": "basic"})
    delivering.run()
    assert delivering.lines()[0]["captures"] == {"pat": VALUE, "user": "ada-1815"}


def test_a_short_capture_is_masked_where_it_came_and_where_it_is_sent(flows):
    flows.api.documents["/document"] = lambda _: {"a": "admin", "b": "administrator"}
    flows.flow("a", deliver(), send(body={"password": "{{pat}}"}), get("/echo/admin/users"))
    flows.run()
    delivered, sent, other = flows.lines()
    assert (delivered["response"]["body"], delivered["captures"]) == (
        {"a": "***", "b": "administrator"},
        {"pat": "***"},
    )
    assert sent["request"]["body"] == {"password": "***"} and other["request"]["url"].endswith("/admin/users")


def test_what_an_expression_makes_of_a_credential_is_masked_unless_it_is_short(flows):
    flows.api.documents["/document"] = lambda _: {"token": "1.derived-part-9"}
    paths = [get("/echo/{{ token.split('.')[%d] | upper }}/1" % index) for index in (0, 1)]  # noqa: UP031
    flows.flow("a", deliver(token="$.token"), *paths)
    flows.run()
    assert [line["request"]["url"].partition("/echo")[2] for line in flows.lines()[1:]] == ["/1/1", "/***/1"]


@pytest.mark.parametrize(("name", "keys"), [("note", {"secrets": ["got"]}), ("token", {})])
def test_what_a_background_step_has_received_is_masked_before_the_wait(flows, name, keys):
    # In hexadecimal, so that the request does not give it away.
    stream = {"query": {"hex": json.dumps({name: VALUE}).encode().hex(), "stay": "1"}}
    # Long enough for the stream's thread to have read the event.
    flows.api.documents["/document"] = lambda _: threading.Event().wait(0.3) or {"echo": VALUE}
    listen = get("/events", background=True, request=stream, sse={"maxDurationMs": 700})
    flows.flow("a", listen | {"capture": {"got": {"received": f"$[0].{name}"}}}, get("/document"), **keys)
    assert flows.run() == {"a": "passed"}
    assert flows.steps()["/document"]["response"]["body"] == {"echo": "***"}


def test_a_secret_as_a_headers_name_or_as_the_method(flows):
    secrets = {"NAME": "Secret-NameZq", "METHOD": "secretMethodZq", "OTHER": "Answered-NameZq"}
    header = get("/echo", request={"headers": {"{{env.NAME}}": "1"}})
    steps = header, get("/echo", "method", request={"method": "{{env.METHOD}}"}), get("/reply?{{env.OTHER}}=1")
    flows.flow("a", *(step | {"continueOnError": True} for step in steps))
    flows.run(os_variables=secrets)
    assert len(flows.stored) == 3 and "zq" not in "".join(flows.stored).lower()


@pytest.mark.parametrize(
    ("actual", "expected", "words"),
    [
        ("real-token-1", "real-token-22", "they differ in length: 13 and 12 characters"),
        ("real-token-1", "real-token-2", "they differ, and both have 12 characters"),
        ("real", "Real", "they differ only in upper and lower case"),
        ("real\n", "real", "they differ only in white space at an end"),
        (271828, "271828", "they differ in type: string and number"),
    ],
)
def test_a_failed_assertion_says_how_two_credentials_differ(flows, actual, expected, words):
    flows.api.documents["/document"] = lambda _: {"user": {"password": actual}}
    body = [{"path": "$.user.password", "equals": expected}, {"path": "$.user", "equals": {"password": expected}}]
    flows.flow("a", get("/document", check={"body": body}))
    flows.run()
    member, whole = (entry["message"] for entry in flows.lines()[0]["assertions"])
    assert member.endswith(f"({words})") and whole.endswith(f"(at password, {words})")
    assert not re.search("(?i)real|271828", flows.stored[0])


def test_no_kind_of_assertion_quotes_a_short_credential(project):
    project.api.documents["/document"] = lambda _: {"users": [{"password": "zqword"}], "password": "zqword"}
    body = [{"path": "$.password", key: value} for key, value in {"exists": True, "length": 2, "regex": "^a"}.items()]
    body += [{"path": "$.users", "each": {"path": "$.password", "equals": "zqother"}}]
    body += [{"path": "$.users[*].password", "includes": "zqthird"}, {"path": "$.gone.token", "equals": "zqfourth"}]
    body += [{"path": "$.password", "not": {"equals": "zqword"}}, {"path": "$.*", "contains": "no"}]
    schema = {"properties": {"password": {"minLength": 9}}}
    that = ["{{ response.body.password == 'zqfifth' }}"]
    checks = [
        *({"body": [entry]} for entry in body),
        {"bodySchema": schema},
        {"that": that},
        {"bodyText": {"equals": "a"}},
    ]
    for number, check in enumerate(checks):
        project.flow(f"a{number}", get("/document", check=check))
    shown = project.pytest("-vv").expect(1).text + json.dumps(project.lines())
    assert re.findall(r".{0,80}zq\w+", shown) == []


def test_credentials_false_leaves_history_and_the_hook_alone_but_nothing_else(project):
    project.api.documents["/document"] = lambda _: {"a": VALUE, "refresh_token": "zq-refresh-1", "listed": "zq-listed"}
    project.config(mask={"credentials": False, "members": ["listed"]})
    project.write("conftest.py", "def pytest_klaus_step(record):\n    open('hook.txt', 'a').write(str(record))\n")
    echo = get("/echo/{{env.FROM_OS}}", "echo", 404, request=BEARER)
    project.flow("a", deliver() | {"assert": {"snapshot": True}}, echo)
    options = "--klaus-record=recordings", "--klaus-report=html,junit", "--klaus-show"
    shown = project.pytest(*options, env={"FROM_OS": "zq-from-os"}).expect(1).text
    for stored in (json.dumps(project.lines()), project.read("hook.txt")):
        assert set(re.findall(rf"zq-[\w-]+|{VALUE}", stored)) == {VALUE, "zq-refresh-1"}
    files = [
        *project.folder.glob("recordings/*/*"),
        *project.folder.glob("flows/__*/*"),
        *project.folder.glob("klaus-r*"),
    ]
    shown += "".join(map(project.read, files)) + project.klaus("history", "export", "--format=har").expect(0).out
    assert len(files) == 4 and not re.search(f"zq-|{VALUE}", shown)


@pytest.mark.parametrize("workers", [(), ("-p", "xdist", "-n1")])
def test_a_recording_masks_a_value_that_only_a_later_step_shows_to_be_a_credential(project, workers):
    project.api.documents |= {"/document/1": lambda _: {"a": VALUE}, "/document/2": lambda _: {"token": VALUE}}
    project.flow("a", get("/document/1"), get("/document/2"))
    project.pytest("--klaus-record=recordings", *workers).expect(0)
    (recording,) = project.folder.glob("recordings/*/*")
    assert '{"a":"***"}' in project.read(recording)


@posix_only
def test_a_recording_that_is_killed_leaves_nothing_behind(project):
    project.flow("a", get("/echo"), get("/hold"))
    (scratch := project.folder / "scratch").mkdir()
    options = "--klaus-record=recordings", "--klaus-report=html"
    process = project.start("-m", "pytest", *options, env={"TMPDIR": str(scratch)})
    wait_until(lambda: "/hold" in project.api.paths)
    process.send_signal(signal.SIGKILL)
    finish(process)
    project.api.released = True
    assert list(scratch.iterdir()) == []


APP = """
import threading, warnings, pytest

def app(environ, start_response):
    key = environ["HTTP_X_API_KEY"]
    warnings.warn(f"old key {key}")
    print("got", key)
    thread = threading.Thread(target=lambda: {}[key])
    thread.start(), thread.join()
    start_response("200 OK", [])
    return []

@pytest.fixture(scope="session")
def klaus_app():
    return app
"""


@pytest.mark.parametrize("workers", [(), ("-p", "xdist", "-n1")])
def test_an_apps_warnings_and_threads(project, workers):
    project.write("conftest.py", APP)
    project.flow("a", get("http://testserver/", request={"headers": {"X-Api-Key": VALUE}}))
    out = project.pytest("-rA", *workers).expect(0).text
    assert "old key ***" in out and "KeyError: '***'" in out and VALUE not in out


def test_a_data_row(project):
    rows = [{"user": "ada", "password": "zqword", "second": "zqother"}]
    project.flow("a", failing(request={"headers": {"X-Api-Key": "{{second}}"}}), data=rows)
    shown = project.pytest().expect(1).text + json.dumps(project.lines() + project.lines("runs"))
    assert '"user":"ada"' in shown and "zq" not in shown


def test_a_masked_member_that_changes_still_shows_by_its_name(project):
    before = {"pin": 1234, "token": "abc", "password": "abc"}
    after = {"pin": "1234", "token": None, "hashed_password": "abc"}
    project.flow("a", get("/document"))
    for body in (before, after):
        project.api.documents["/document"] = lambda _, body=body: body
        drift = project.run().expect(0).json["drift"]
    kinds = {"pin": "type", "token": "null", "password": "removed", "hashed_password": "added"}
    assert {found["path"][14:]: found["kind"] for found in drift} == kinds
    found = {(d["path"][14:], d["kind"]) for d in project.klaus("diff").expect(4).json["steps"][0]["differences"]}
    assert found == {("pin", "type"), ("token", "type"), ("password", "removed"), ("hashed_password", "added")}


@pytest.mark.parametrize(
    "check",
    [
        {"bodyText": {"not": {"contains": "{{password}}"}}},
        {"body": [{"path": "$.user", "equals": "{{account.apiKey}}"}]},
        {"that": ["{{ account.apiKey == response.text }}"]},
    ],
    ids=["passing", "failing", "an expression"],
)
def test_a_variable_that_is_named_as_a_credential_is_masked_though_it_is_never_sent(delivering, check):
    variables = {"password": "Unsent-word-7", "account": {"apiKey": "Unsent-word-8"}}
    delivering.flow("a", get("/document", "read", check=check), vars=variables)
    delivering.run()
    assert "Unsent" not in "".join(delivering.stored) and "***" in "".join(delivering.stored)
