"""A replay needs no secret, and leaves out the checks that a mask would decide."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_klaus.features.replay import masked_matching
from pytest_klaus.language.matchers.table import MATCHERS
from tests.features.replay.test_steps import SECRET, body, post, socket
from tests.support.project import get

DOCUMENT = {
    "id": 7,
    "key": "{{env.KEY}}",
    "note": "Bearer {{env.KEY}}",
    "pin": "{{ env.PIN | number }}",
    "users": [{"name": "ada", "key": "{{env.KEY}}"}, {"name": "bob", "key": "none"}],
}
SECRETS = SECRET | {"PIN": "98765"}


def that(condition):
    return {"that": ["{{ " + condition + " }}"]}


def schema(**members):
    return {"bodySchema": {"properties": members}}


@pytest.mark.parametrize(
    ("check", "status"),
    [
        (body("$.id", equals=7), "passed"),
        (body("$.key", exists=True), "passed"),
        (body("$.key", equals="{{env.KEY}}"), "skipped"),
        (body("$.key", equals="wrong"), "skipped"),
        (body("$.key", equals="***"), "skipped"),
        (body("$.key", **{"not": {"equals": "correct-horse"}}), "skipped"),
        (body("$.id", equals="{{env.KEY}}"), "skipped"),
        (body("$.id", gt="{{env.LEAST}}"), "skipped"),
        (body("$.id", oneOf=[7, "{{env.LEAST}}"]), "passed"),
        (body("$.note", equals="Basic x"), "failed"),
        (body("$.note", contains="Bearer"), "passed"),
        (body("$.note", contains="horse"), "skipped"),
        (body("$.note", regex="^Bearer "), "passed"),
        (body("$.note", regex="^Bearer .{3}$"), "skipped"),
        (body("$.note", type="string"), "passed"),
        (body("$.pin", type="string"), "skipped"),
        (body("$.pin", gt=5), "skipped"),
        (body("$.key", length=3), "skipped"),
        (body("$.users", length=2), "passed"),
        (body("$.users", includes={"name": "ada"}), "passed"),
        (body("$.users", includes={"name": "eve"}), "failed"),
        (body("$.users", includes={"name": "ada", "key": "x"}), "skipped"),
        (body("$.users", each={"path": "$.name", "length": 3}), "passed"),
        (body("$.users", each={"path": "$.key", "length": {"max": 4}}), "skipped"),
        (body("$.users", any={"path": "$.key", "equals": "none"}), "passed"),
        (body("$.users[*].key", unique=True), "skipped"),
        (body("$.users[?@.key == 'correct-horse']", exists=False), "skipped"),
        (body("$.users[?@.name == 'bob'].key", equals=["none"]), "passed"),
        ({"body": [{"path": "$.id", "gt": "{{env.LEAST}}"}, {"path": "$.id", "equals": 8}]}, "failed"),
        ({"status": "{{env.STATUS}}"}, "skipped"),
        ({"duration": {"maxMs": "{{env.MOST}}"}}, "skipped"),
        (schema(id={"not": {"const": "{{env.LEAST}}"}}), "skipped"),
        (schema(id={"type": "integer"}, note={"type": "string"}), "passed"),
        (schema(note={"maxLength": 10}), "skipped"),
        (schema(pin={"type": "integer"}), "skipped"),
        (schema(pin={"type": "string"}), "skipped"),
        (schema(id={"type": "string"}), "failed"),
        (that("response.body.id == 7"), "passed"),
        (that("response.body.users | length == 2"), "passed"),
        (that("response.body.users | map(attribute='name') | list == ['ada']"), "failed"),
        (that("response.body.key != null"), "passed"),
        (that("response.body.key == env.KEY"), "skipped"),
        (that("response.body.key | length == 3"), "skipped"),
        (that("response.body.users | selectattr('key', 'eq', 'correct-horse') | list == []"), "skipped"),
        (that("env.KEY | sha256 | length == 64"), "skipped"),
    ],
)
def test_a_check_is_left_out_only_if_a_mask_would_decide_it(tape, check, status):
    tape.flow("a", post(DOCUMENT))
    tape.record(os_variables=SECRETS)
    tape.flow("a", post(DOCUMENT, check=check))
    assert tape.replay() == {"post": status}, tape.steps()
    if status == "skipped":
        line = tape.steps()["post"]
        assert line["skipReason"].startswith("not checked") and len(line["notChecked"]) == 1
        assert line["assertions"] == []


class _NoVariables:
    def text(self, template):
        return template

    def value(self, written, *, lenient=False):
        return written


_TEXTS = st.text("ab1", min_size=1, max_size=3)
_SIMPLE = st.one_of(
    st.fixed_dictionaries({key: values})
    for key, values in {
        "equals": st.text("ab1*", max_size=5),
        "contains": st.text("ab1*", min_size=1, max_size=2),
        "regex": st.sampled_from(["^a", "b$", "^.{4}$", r"a\W", "^[^b]+$", "a(?!b)", r"a\b", "ab"]),
        "length": st.integers(0, 6),
        "oneOf": st.lists(_TEXTS, min_size=1, max_size=2),
    }.items()
)


@settings(max_examples=600)
@given(
    st.text("ab", max_size=2), _TEXTS, st.text("ab", max_size=2), _SIMPLE, st.sampled_from(["", "not", "each", "any"])
)
def test_a_verdict_that_is_given_is_that_of_the_real_value(before, secret, after, matcher, nesting):
    real, masked = before + secret + after, f"{before}***{after}"
    if nesting in ("each", "any"):
        real, masked = ["ab", real], ["ab", masked]
    (wanted,) = MATCHERS.entry({nesting: matcher} if nesting else matcher, _NoVariables()).expectations
    verdict = masked_matching.verdict(wanted, masked, wanted.judge(masked).ok, is_text=False, masks_are_text=True)
    assert verdict in (None, wanted.judge(real).ok)


def test_the_secret_itself_changes_nothing_and_is_not_shown(tape):
    tape.flow("a", post(DOCUMENT, check=body("$.key", equals="{{env.KEY}}")))
    tape.record(os_variables=SECRETS)
    assert tape.replay(os_variables=SECRETS) == {"post": "skipped"}
    assert "correct-horse" not in "".join(tape.stored)


def test_the_flow_goes_on_and_the_caller_is_not_checked_either(tape):
    inner = post(DOCUMENT, check=body("$.key", equals="{{env.KEY}}"), capture={"id": "$.id"})
    tape.yaml("_inner.yaml", {"name": "inner", "steps": [inner]})
    after = get("/echo/{{id}}", "after", **{"if": "steps.outer.status == passed"})
    tape.flow("a", {"name": "outer", "flow": "../_inner.yaml", "capture": {"id": "$.id"}}, after)
    tape.record(os_variables=SECRETS)
    assert tape.replay() == {"outer / post": "skipped", "outer": "skipped", "after": "passed"}


def test_whatever_is_made_from_a_missing_secret_matches(tape):
    made = {
        "signed": "{{ 'x' | hmac(env.KEY) }}",
        "encoded": "{{ env.KEY | base64 }}",
        "sum": "{{ (env.PIN | number) + 1 }}",
        "member": "{{ (env.JSON | fromjson).user }}",
        "both": "{{env.KEY}}{{env.PIN}}",
        "{{env.KEY}}": 1,
    }
    request = {"method": "POST", "body": made, "timeoutMs": "{{env.WAIT}}", "query": {"k": "{{env.KEY}}"}}
    tape.flow("a", {"name": "s", "request": request | {"url": "{{env.URL}}/a/../mirror/{{ env.KEY | urlencode }}"}})
    given = SECRETS | {"JSON": '{"user": "someone"}', "WAIT": "20000", "URL": tape.api.url}
    assert tape.record(os_variables=given) == {"a": "passed"}
    assert tape.replay() == {"s": "passed"}, tape.errors()
    assert tape.replay(os_variables=given) == {"s": "passed"}


@pytest.mark.parametrize(
    ("value", "status"),
    [
        ("{{ users | reverse | list }}", "passed"),
        ("{{ users | selectattr('name', 'ne', 'eve') | list }}", "passed"),
        ("{{ users | selectattr('key', 'ne', 'correct-horse') | list }}", "skipped"),
        ("{{ users | map(attribute='key') | unique | list }}", "skipped"),
        ("{{ users | base64 }}", "skipped"),
    ],
)
def test_a_variable_that_a_mask_has_shaped_is_unknown(tape, value, status):
    count = {"name": "count", "vars": {"some": value}, "assert": that("some | length == 2")}
    tape.flow("a", post(DOCUMENT, capture={"users": "$.users"}), count)
    was_passed = tape.record(os_variables=SECRETS) == {"a": "passed"}
    assert tape.replay()["count"] == (status if was_passed else "failed")


@pytest.mark.parametrize(
    "check",
    [
        body("$.users[0].name", equals="{{env.KEY}}"),
        body("$.key", equals="ada"),
        body("id", gt="{{env.PIN}}"),
        that("response.body.key == 'ada'"),
        schema(key={"maxLength": 4}),
        {"status": "{{env.STATUS}}"},
        {"headers": [{"name": "content-type", "contains": "{{env.KEY}}"}]},
    ],
    ids=str,
)
def test_a_recorded_failure_that_cannot_be_checked_anew_fails(tape, check):
    tape.flow("a", post(DOCUMENT, check=check))
    assert tape.record(os_variables=SECRETS | {"STATUS": " 201"}) == {"a": "failed"}
    assert tape.replay() == {"post": "failed"}
    assert tape.lines()[0]["assertions"][-1]["message"].startswith("as recorded: ")


def test_a_recorded_failure_is_gone_once_its_check_is_mended_or_deleted(tape):
    hidden = {"path": "$.key", "equals": "{{env.KEY}}"}
    tape.flow("a", post(DOCUMENT, check={"body": [hidden, {"path": "$.id", "equals": 8}]}))
    assert tape.record(os_variables=SECRETS) == {"a": "failed"}
    for others in ([{"path": "$.id", "equals": 7}], []):
        tape.flow("a", post(DOCUMENT, check={"body": [hidden, *others]}))
        assert tape.replay() == {"post": "skipped"}


def test_a_capture_that_found_nothing_and_cannot_be_tried_anew_is_an_error(tape):
    tape.flow("a", post(DOCUMENT, capture={"x": "$.users[?@.name == '{{env.KEY}}']"}))
    assert tape.record(os_variables=SECRETS) == {"a": "error"}
    assert tape.replay() == {"post": "error"} and tape.errors()["post"].startswith("as recorded: cannot capture")


@pytest.mark.parametrize(
    ("before", "now", "words"),
    [
        ({"X-Tenant": "a"}, {"x-tenant": "b"}, 'headers.x-tenant: recorded "a", now "b"'),
        ({"X-Tenant": "a"}, {}, "headers.x-tenant: "),
        ({}, {"X-Tenant": "a"}, "headers.x-tenant: "),
        ({"X-Tenant": "a"}, {"x-tenant": "a"}, None),
        ({"Referer": "{{base}}/a", "X-Request-Id": "1"}, {"Referer": "{{base}}/a", "X-Request-Id": "2"}, None),
        ({"Referer": "{{base}}/a"}, {"Referer": "{{base}}/b"}, "headers.referer: "),
        ({"Authorization": "Bearer {{env.KEY}}"}, {"Authorization": "Bearer {{env.KEY}}"}, None),
    ],
    ids=str,
)
@pytest.mark.parametrize("kind", ["http", "ws"])
def test_the_headers_must_be_the_recorded_ones(tape, kind, before, now, words):
    def flow(headers):
        ws = {"name": "s", "ws": {"url": "{{ws}}/socket?say=1", "maxMessages": 1, "headers": headers}}
        tape.flow("a", ws if kind == "ws" else get("/echo", "s", request={"headers": headers}))

    flow(before)
    tape.record(os_variables=SECRETS)
    flow(now)
    assert tape.replay() == {"s": "error" if words else "passed"}
    assert words is None or words in tape.errors()["s"]


@pytest.mark.parametrize(
    "request_", [{"bodyFile": "t.csv"}, {"multipart": {"a": "1", "b": [{"file": "t.csv"}]}}], ids=str
)
def test_an_upload_must_have_the_recorded_bytes(tape, request_):
    tape.write("flows/t.csv", "assam")
    tape.flow("a", get("/reply", "s", request={"method": "POST"} | request_))
    tape.replays_alike()
    tape.write("flows/t.csv", "chais")
    assert tape.replay() == {"s": "error"} and "an uploaded file has other bytes" in tape.errors()["s"]


def test_the_end_of_a_shortened_request_with_a_mask_is_known_only_by_its_hash(tape):
    tape.config(history={"maxBodyBytes": 50})
    tape.flow("a", post("{{env.KEY}}" + "x" * 100))
    tape.record(os_variables=SECRET)
    assert tape.replay() == tape.replay(os_variables=SECRET) == {"post": "passed"}
    tape.flow("a", post("{{env.KEY}}" + "x" * 99 + "y"))
    assert tape.replay() == {"post": "skipped"}


def test_conditions_and_loops_on_a_mask_go_as_they_went(tape):
    tape.flow(
        "a",
        get("/echo", "yes", **{"if": "{{ env.STAGE == 'staging' }}"}),
        get("/echo", "no", **{"if": "{{ env.STAGE != 'staging' }}"}),
        post("{{env.STAGE}}", capture={"stage": {"regex": "(.+)"}}),
        get("/echo", "old", **{"if": "captures.stage == staging"}),
        get("/echo/{{item.id}}", "each", forEach="{{ env.LIST | fromjson }}"),
        get("/count", "while", capture={"n": "$.count"}, **{"while": "{{ n < env.MOST | number }}"}),
        vars={"n": 0},
    )
    given = {"STAGE": "staging", "LIST": '[{"id": 1}, {"id": 2}]', "MOST": "3"}
    assert tape.replays_alike(os_variables=given) == {"a": "passed"}


def test_a_wait_that_a_mask_decides(tape):
    wait = {"equals": "{{env.KEY}}"}
    stream = get("/events?data={{env.KEY}}&data=2&stay", "sse", sse={"until": wait})
    sure = get("/events?data={{env.KEY}}&data=2", "sure", sse={}, check={"events": [{"equals": "2"}]})
    tape.flow(
        "a",
        stream,
        sure,
        socket(script=[{"send": "{{env.KEY}}"}, {"expect": wait}, {"send": "b"}], until={"equals": "b"}),
    )
    assert tape.record(os_variables=SECRET) == {"a": "passed"}
    assert tape.replay() == {"sse": "skipped", "sure": "passed", "ws": "skipped"}, tape.errors()


def test_a_sign_of_abort_if_that_a_mask_decides_does_not_hold(tape):
    for sign in (body("$.key", equals="***"), that("response.body.key == '***'")):
        tape.flow("a", post(DOCUMENT, status=200, retry={"count": 1, "abortIf": sign}))
        tape.record(os_variables=SECRETS)
        assert tape.replay() == {"post": "skipped"}


def test_a_capture_from_what_is_hidden(tape):
    tape.config(mask={"headers": ["Set-Cookie"]})
    login = get("/reply?Set-Cookie=sid%3Dabcdefghij", "login", capture={"sid": {"cookie": "sid"}})
    tape.flow("a", login, get("/echo/{{sid}}", "use"))
    assert tape.replays_alike() == {"a": "passed"}
    tape.flow("a", login | {"capture": {"other": {"cookie": "other"}}})
    assert tape.replay() == {"login": "skipped"}
