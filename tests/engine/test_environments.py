"""Nested environments, values that use each other, and .env files."""

import os

import pytest

from pytest_klaus.engine.variables.scope import Scope
from pytest_klaus.masking.secrets import Secrets
from tests.support.project import get

NESTED = """
    host: example.test
    port: 08080
    debug: true
    url: "https://{{host}}:{{ port | number + 1 }}"
    next: "{{ 1 + 1 }}"
    request: "{{newUuid}}"
    db: {port: 5432, next: "{{ db.port+1 }}", price: 4.50, tags: [a, "{{host}}"], password: "{{env.DB_PASSWORD}}"}
"""


def post(body, **keys):
    return get("/", "post", request={"method": "POST", "body": body}, **keys)


def run(flows, text, body, **options):
    flows.write("environments/local.yaml", text)
    flows.flow("a", post(body))
    return flows.run(env="local", **options)


def test_nested_values_keep_their_types_and_top_level_ones_stay_text(flows):
    names = ["port", "debug", "next", "url", "db.port", "db.next", "db.price", "db.tags", "db.tags[-1]"]
    assert run(flows, NESTED, [f"{{{{ {name} | typed }}}}" for name in names]) == {"a": "passed"}
    assert flows.api.bodies == [
        b'["08080","true","2","https://example.test:8081",5432,5433,4.50,["a","example.test"],"example.test"]'
    ]


def test_a_var_changes_the_values_made_from_it_but_a_capture_does_not(flows):
    flows.write("environments/local.yaml", NESTED)
    flows.flow("a", get("/count", capture={"host": "$.count"}), post(["{{url}}", "{{host}}", "{{ db.port ~ '' }}"]))
    flows.run(env="local", variables={"port": "1", "db.port": "2"})
    assert flows.api.bodies[1] == b'["https://example.test:2","1","2"]'


def test_nested_secrets_are_known_before_they_are_used(flows):
    flows.config(secrets=["db.key"])
    text = "db: {key: literal-key, password: '{{ env.DB_PASSWORD | trim }}', name: shop}"
    run(flows, text, "literal-key hunter2 shop", os_variables={"DB_PASSWORD": "hunter2"})
    assert flows.lines()[0]["request"]["body"] == "*** *** shop"


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("host: a\nurl: '{{hots}}'", ":2:6: an environment can use its own variables and {{env.X}}, but not {{hots}}"),
        ("db: {a: 1}\nb: '{{ db.c + 1 }}'", "but not {{db.c}}"),
        ("a: '{{ env.X ~ other }}'", "but not {{other}}"),
        ("a: '{{b}}'\nb: ['{{ a | upper }}']", '"a" uses itself: a -> b -> b.0 -> a'),
        ("a: {b: '{{a}}'}", "uses itself"),
        ("a: {b: '{{ x | uper }}'}", 'unknown filter "uper"'),
        ("a: [.inf]", "JSON has no number"),
        ("".join(f"v{n}: '{{{{v{n + 1}}}}}'\n" for n in range(3000)) + "v3000: x", "limits of 20 in a chain"),
        ("".join(f"v{n}: '" + f"{{{{v{n + 1}}}}}" * 9 + "'\n" for n in range(9)) + "v9: x", "100,000 in all"),
    ],
    ids=lambda text: text[:30],
)
def test_a_mistake_is_a_load_error(flows, text, said):
    flows.write("environments/local.yaml", text)
    flows.flow("a", get("/"), env="local")
    assert said in flows.problems()


def test_an_os_variable_falls_back_on_the_environments_dotenv_then_the_plain_one(flows):
    flows.write(".env", "FIRST=plain-1\nSECOND=plain-2\nTHIRD=plain-3\nUNUSED=readable\n")
    flows.write("flows/.env.local", "FIRST=local-1\nSECOND=local-2\nTHIRD\n")
    flows.write(".env.other", "THIRD=other-3\n")
    flows.write("environments/local.yaml", "")
    flows.flow("a", post("plain-3 readable"))
    flows.flow("b", post("{{env.FIRST}} {{env.SECOND}} {{ env.THIRD | trim }}"))
    flows.run(env="local", os_variables={"FIRST": "process-1"})
    assert flows.api.bodies[1] == b"process-1 local-2 plain-3"
    assert [line["request"]["body"] for line in flows.lines()] == ["*** readable", "*** *** ***"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_dotenv_file_as_people_save_it(flows, encoding):
    flows.write(".env", 'export KLAUS_WORD="thé vert" # tea\r\n\r\nKLAUS_MORE = ${KLAUS_WORD}!\r\n'.encode(encoding))
    flows.flow("a", get("/"))
    assert Scope(flows.cases()[0], {}, [], Secrets(), ()).text("{{env.KLAUS_MORE}}") == "thé vert!"
    assert "KLAUS_WORD" not in os.environ


def test_an_unreadable_dotenv_file_matters_only_to_the_step_that_needs_it(flows):
    flows.write(".env", "WORD=thé-secret".encode("latin-1"))
    flows.flow("a", post("{{env.WORD}}"))
    flows.flow("b", get("/{{ env.SET ~ 'a' }}"))
    assert flows.run(os_variables={"SET": "value"}) == {"a": "error", "b": "passed"}
    assert "not valid UTF-8" in flows.errors()["post"] and "secret" not in flows.errors()["post"]


def test_a_fingerprint_tells_values_apart_but_not_what_is_generated(flows, monkeypatch):
    flows.write("environments/local.yaml", NESTED)
    flows.flow("a", get("/"))
    case = flows.cases("local")[0]

    def of(name, **fixtures):
        return hash(Scope(case, {}, [fixtures], Secrets(), ()).fingerprint(name))

    assert all(of(name) == of(name) for name in ("request", "newUuid", "db", "unknown"))
    assert of("url") == of("url", other=1) != of("url", host="elsewhere")
    assert of("user.id", user={"id": 1, "n": 1}) == of("user.id", user={"id": 1}) != of("user.id", user={"id": True})
    assert of("ids.-1", ids=[1]) != of("ids.-1", ids=[2])
    assert of("sign", sign=str) == of("sign", sign=str) != of("sign", sign=repr)
    before = of("db.password"), of("db.port")
    monkeypatch.setenv("DB_PASSWORD", "hunter2")
    assert of("db.password") != before[0] and of("db.port") == before[1]


@pytest.mark.parametrize(
    ("line", "sent"),
    [
        ("PW='pa${ss}word'", "pa${ss}word"),
        ("export PW = 'pa${USER_NAME}'", "pa${USER_NAME}"),
        ('PW="pa$$word${USER_NAME}"', "pa$$wordada"),
        ("PW=${FROM_OS}-${ss:-none}-${ss:-}", "os-none-"),
        ("PW=pa${ss}word", None),
        ('PW="x${BROKEN}"', None),
    ],
)
def test_a_value_in_a_dotenv_is_sent_as_typed_or_is_an_error(flows, line, sent):
    flows.write(".env", f"USER_NAME=ada\nBROKEN=${{nosuch}}\n\n{line}\n")
    flows.flow("a", get("/echo", "s", request={"headers": {"X-A": "{{env.PW}}"}}))
    flows.run(os_variables={"FROM_OS": "os"})
    assert [request.headers["X-A"] for request in flows.api.requests] == ([sent] if sent else [])
    place = ".env:2" if "BROKEN" in line else ".env:4"
    assert sent or flows.errors()["s"].startswith(f"PW in {place} cannot be used: its ${{...}} names no variable;")
