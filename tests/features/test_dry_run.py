import pytest

from tests.support.project import get

POST = {"method": "POST"}


@pytest.mark.parametrize("options", [[], ["-p", "xdist", "-n2"], ["--klaus-jobs=2"]])
def test_it_prints_each_request_and_does_nothing(project, options):
    grant = {"grant": "password", "tokenUrl": "{{base}}/token", "username": "ada", "password": "{{env.WORD}}"}
    fixture = "@pytest.fixture{}():\n    raise SystemExit('set up')\n".format
    project.write("conftest.py", "import pytest\n" + fixture("\ndef seed") + fixture("(autouse=True)\ndef reset"))
    project.write("test_a.py", "def test():\n    raise SystemExit('ran')")
    project.flow("_login", get("/echo/login", request=POST | {"body": {"pin": "{{env.WORD}}"}}, capture={"user": "$"}))
    project.flow(
        "a",
        {"name": "seed", "call": "seed", "with": {"n": 1}, "capture": {"ids": "$"}},
        get("/echo/{{user.id}}", "one", 200, request={"query": {"q": "{{ user.n + 1 }}"}}, check={"snapshot": True}),
        get("/echo/each/{{item}}", "each", forEach="{{ids}}", **{"if": "{{ user.is_admin }}"}),
        get("/echo/listed/{{item}}", "listed", forEach=[1, 2], retry={"count": 3}),
        get("{{user.next}}", "pages", request={"timeoutMs": "{{user.n}}"}, **{"while": "{{ base != '' }}"}),
        get("/echo/never", "never", **{"if": "{{ base == '' }}"}),
        {"name": "talk", "ws": {"url": "{{ws}}/socket", "send": [{"id": "{{ user.id | number }}"}]}},
        needs=["_login.yaml"],
        http={"auth": {"oauth2": grant}},
    )
    out = project.pytest("--klaus-dry-run", *options, env={"WORD": "zq-secret"}).expect(0).out
    sent = [line.partition("request   ")[2] for line in out.splitlines() if "  request   " in line]
    assert [line.replace(project.api.url, "").replace(project.api.ws_url, "") for line in sent] == [
        *("POST /echo/login", "CALL seed", "GET /echo/{{user.id}}?q={{ user.n + 1 }}", "GET /echo/each/{{item}}"),
        *("GET /echo/listed/1", "GET /echo/listed/2", "GET {{user.next}}", "WS /socket"),
    ]
    assert '{"pin":"***"}' in out and "Authorization: Bearer ***" in out and 'sent 0: {"id":"{{user.id}}"}' in out
    assert "zq-" not in out and " 2 skipped" in out and "passed" not in out and "no step was sent" in out
    assert not (project.api.requests or [*project.folder.glob("**/__snapshots__"), *project.folder.glob(".klaus")])


def test_it_shows_all_that_would_be_refused_or_cannot_be_built(project):
    project.yaml("environments/live.yaml", {"$protected": "readonly"})
    project.config(guard={"allowedHosts": ["127.0.0.1"]})
    project.flow(
        "a",
        get("/echo", "write", request=POST, capture={"id": "$.id"}),
        get("http://localhost:1/{{id}}", "host"),
        get("/echo/{{nobody}}", "name"),
        get("/echo", "token", request={"auth": {"bearer": {"token": "{{env.UNSET}}"}}}),
        get("/echo", "fine"),
    )
    steps = project.run("--dry-run", "--env", "live").expect(3).json["flows"][0]["steps"]
    words = ["protected as readonly", "not in guard.allowedHosts", 'unknown variable "nobody"', "UNSET is not set"]
    assert all(word in step["error"] for word, step in zip(words, steps[:4], strict=True))
    assert (steps[4]["status"], project.api.requests) == ("skipped", [])
    project.yaml("environments/live.yaml", {"$protected": True})
    assert "is protected" in project.run("--dry-run", "--env", "live").expect(3).out
    assert "cannot be used with" in project.run("--dry-run", "--record", "tapes").expect(1).err


def test_an_app_is_not_set_up_but_has_its_address(project):
    project.write("conftest.py", "import pytest\n@pytest.fixture\ndef klaus_app():\n    raise SystemExit('set up')")
    project.flow("a", get("{{baseUrl}}/teas", "s"))
    assert "GET http://testserver/teas" in project.run("--dry-run", "--text").expect(0).out
