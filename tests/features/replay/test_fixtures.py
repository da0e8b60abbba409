import secrets
import uuid
from types import SimpleNamespace

from tests.support.project import get


def fixtures():
    user = SimpleNamespace(
        id=secrets.randbelow(10**9), email=f"{uuid.uuid4()}@example.test", password=secrets.token_hex()
    )
    return {
        "user": user,
        "order": {"id": str(uuid.uuid4()), "password": secrets.token_hex()},
        "new_name": lambda: f"name-{uuid.uuid4()}",
        "headers": {"Authorization": f"Bearer {secrets.token_hex()}", "X-Tenant": str(uuid.uuid4())},
        "pepper": "plain words",
        "sign": lambda key, text: f"{len(key)}-{len(text)}",
    }


def post(name, body, **keys):
    return get("/echo", name, request={"method": "POST", "body": body, "headers": "{{headers}}"}, **keys)


def test_a_replay_uses_the_values_that_fixtures_gave(tape):
    same = {"that": ["{{ response.body.headers['x-tenant'] == headers['X-Tenant'] }}"]}
    tape.flow(
        "a",
        post("names", ["{{ new_name() }}", "{{ new_name() }}", "{{first}}"]),
        get("/echo/{{user.id}}?mail={{ user.email | urlencode }}", "path"),
        post("whole", "{{order}}"),
        post("typed", {"id": "{{ user.id | typed }}", "password": "{{user.password}}"}, check=same),
        post("loop", "{{ new_name() }}", forEach=[1, 2]),
        vars={"first": "{{ new_name() }} {{user.email}}"},
    )
    given = fixtures()
    assert tape.record(fixtures=given) == {"a": "passed"}, tape.errors()
    hidden = given["user"].password, given["order"]["password"], given["headers"]["Authorization"][7:]
    assert not any(secret in str(tape.stored) for secret in hidden)
    assert tape.steps()["path"]["generated"]["fixtures.user.id"] == [given["user"].id]
    assert set(tape.replay(fixtures=fixtures()).values()) == {"passed"}, tape.errors()


def test_a_check_that_is_added_later_gets_them_too(tape):
    tape.flow("a", post("s", "{{order}}"), get("/echo/{{order.id}}", "t"))
    tape.record(fixtures=fixtures())
    check = {"body": [{"path": "$.text", "contains": "{{order.id}}"}]}
    tape.flow(
        "a",
        post("s", "{{order}}", check=check),
        get("/echo/{{order.id}}", "t", check={"that": ["{{ order.id == 'other' }}"]}),
    )
    assert tape.replay(fixtures=fixtures()) == {"s": "passed", "t": "failed"}, tape.errors()


def test_what_is_not_sent_in_the_clear_is_not_recorded(tape):
    unsent = {"that": ["{{ creds[1] not in response.text and 'a' not in allowed }}"]}
    body = {"who": "{{creds.0}}", "password": "{{word}}", "mac": "{{ 'a' | hmac(k) }}"}
    request = {"method": "POST", "body": body}
    tape.flow(
        "a", get("/reply", "s", request=request, check=unsent, vars={"k": "{{hs256}}"}), vars={"all": "{{creds}}"}
    )
    assert tape.record(
        fixtures={
            "creds": ("ada", "zq-one"),
            "hs256": "zq-two",
            "word": "ada",
            "allowed": {"zq-Xk3vQ9zLm2Pw8RtY5nB7": True},
        }
    ) == {"a": "passed"}
    assert "zq-" not in str(tape.stored) and "generated" not in tape.steps()["s"]


def test_a_variable_of_the_flow_may_be_sent_late_and_by_an_inner_flow(tape):
    tape.flow("_inner", get("/echo/{{mail}}", "in"), get("/echo/{{own}}", "own"), vars={"own": "{{order.id}}"})
    inner = {"name": "inner", "flow": "_inner.yaml", "with": {"mail": "{{user.email}}"}}
    steps = get("/echo", "first"), inner, get("/echo/{{n}}/{{name}}", "late")
    tape.flow("a", *steps, vars={"n": "{{user.id}}", "name": "{{ new_name() }}"})
    tape.record(fixtures=fixtures())
    assert set(tape.replay(fixtures=fixtures()).values()) == {"passed"}, tape.errors()


def test_a_key_that_only_signs_is_not_recorded(tape):
    tape.flow("a", post("s", ["{{ order.id | hmac(pepper) }}", "{{ sign(pepper, 'a') }}", "{{order.id}}"]))
    tape.record(fixtures=fixtures())
    assert "plain words" not in str(tape.stored)
    assert tape.replay(fixtures=fixtures()) == {"s": "passed"}


def test_a_variable_from_the_command_line_and_an_origin_are_not_recorded(tape):
    tape.flow("a", get("{{origin}}/echo/{{word}}", "s"))
    tape.record(variables={"word": "a"}, fixtures={"origin": tape.api.url, "word": "b"})
    assert "generated" not in tape.steps()["s"]
