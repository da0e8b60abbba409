"""What the user sees when an app goes wrong, and how the debugger and coverage reach it."""

import json
import subprocess
import time

import pytest

from tests.support.project import finish
from tests.support.ui import running_ui
from tests.transport.apps.projects import ask, events, named, serve

SECRET = {"PASSWORD": "correct-horse-battery"}
TOKEN = "not-declared-as-a-secret"
WITH_SECRETS = {"query": {"sku": "{{env.PASSWORD}}"}, "headers": {"Authorization": f"Bearer {TOKEN}"}}


def test_every_view_has_the_traceback_masked_and_the_next_flow_runs(project):
    serve(project)
    project.flow("a", ask("/boom", request=WITH_SECRETS))
    project.flow("b", ask("/hang", request={"timeoutMs": 500}))
    project.flow("c", named("app"))
    by_pytest = project.pytest("--showlocals", "--junitxml=junit.xml", env=SECRET)
    by_klaus = project.run("--text", env=SECRET)
    assert project.statuses() == {"/boom": "failed", "/hang": "error", "/name": "passed"}
    for text in by_pytest.text, by_klaus.text:
        assert '\n  | Traceback (most recent call last):\n  |   File "main.py", line' in text
        assert (
            "\n  | KeyError: '<b>***</b> Bearer ***'\n" in text and "in hang\n  |     await asyncio.sleep(3600)" in text
        )
        assert "starlette" not in text and TOKEN not in text
    stored = project.steps()["/boom"]
    assert stored["traceback"].endswith("KeyError: '<b>***</b> Bearer ***'")
    shown = project.klaus("history", "show", "latest", "--errors", "--text").out
    assert "| KeyError: '<b>***</b>" in shown and "await asyncio.sleep(3600)" in shown
    with running_ui(project) as ui:
        page = ui.get(f"/runs/{stored['runId']}").text
    assert "in boom\n" in page and "&lt;b&gt;***&lt;/b&gt;" in page and "<b>***" not in page
    everything = [by_pytest.text, by_klaus.text, project.read("junit.xml"), json.dumps(project.steps()), page]
    assert SECRET["PASSWORD"] not in "".join(everything)


def test_the_same_timeout_is_explained_again_if_the_app_hung_elsewhere(project):
    serve(project)
    for name, path in zip("abc", ["/hang", "/hang-elsewhere", "/hang"], strict=True):
        project.flow(name, ask(path, request={"timeoutMs": 500}))
    out = project.pytest().out
    assert [out.count(words) for words in ("in hang\n", "in hang_elsewhere\n", 'as explained for "a"')] == [1, 1, 1]


def test_a_token_endpoint_that_raises_shows_its_traceback(project):
    serve(project)
    grant = {"grant": "client_credentials", "tokenUrl": "{{baseUrl}}/boom", "clientId": "a", "clientSecret": "secret"}
    project.flow("a", named("app"), http={"auth": {"oauth2": grant}})
    out = project.pytest().out
    assert "was refused: status 500" in out and "in boom" in out


def test_an_exception_behind_a_passing_step_is_a_masked_warning(project):
    serve(project)
    project.flow("a", ask("/boom-later", request=WITH_SECRETS))
    result = project.pytest(env=SECRET)
    assert result.code == 0
    assert result.err.startswith("klaus: warning: the app raised an exception after it had answered:\n  | Traceback")
    assert result.err.endswith("  | KeyError: '<b>***</b> Bearer ***'\n")


@pytest.mark.parametrize("phase", ["startup", "shutdown"])
def test_a_lifespan_that_fails_makes_the_run_an_error(project, phase):
    serve(project)
    for name in "ab":
        project.flow(name, ask("/name?{{env.PASSWORD}}", name))
    for result in project.pytest(env=SECRET | {"BREAK": phase}), project.run("--text", env=SECRET | {"BREAK": phase}):
        assert result.code and "status error" in result.out
        assert f"raised OSError in its lifespan {phase}" in result.out and "in lifespan" in result.out
        assert "entries are hidden" not in result.out
        assert "| OSError: no database at ***" in result.out and SECRET["PASSWORD"] not in result.text
    assert project.statuses() == dict.fromkeys("ab", "error" if phase == "startup" else "passed")
    assert events(project) == ["app up", "torn down"] * 2


def test_pytest_timeout_ends_a_wsgi_app_that_hangs(project):
    serve(project, "flask_main.app")
    project.flow("a", ask("/hang")), project.flow("b", ask("/name"))
    out = project.pytest("-p", "timeout", "--timeout=2", "-o", "timeout_func_only=true").out
    assert "in hang\n  |     time.sleep(3600)" in out and project.statuses() == {"/hang": "error", "/name": "passed"}


def debugged(project, *arguments, typed):
    process = project.start("-m", "pytest", *arguments, stdin=subprocess.PIPE, bufsize=0)
    seen = b""
    while not seen.endswith(b"(Pdb) "):
        byte = process.stdout.read(1)
        assert byte, seen.decode()
        seen += byte
    # Longer than the timeout of the step.
    time.sleep(0 if arguments else 1.2)
    process.stdin.write(typed.encode())
    return finish(process)


@pytest.mark.parametrize("app", ["make_app()", "flask_main.app"])
class TestTheDebugger:
    def test_pdb_stops_where_the_app_raised(self, project, app):
        serve(project, app)
        project.flow("a", ask("/name"), ask("/boom"))
        assert debugged(project, "--pdb", typed="p stock\nc\n").out.startswith("{'sencha': 3}")

    def test_a_breakpoint_stops_the_clock(self, project, app):
        serve(project, app)
        project.flow("a", ask("/name"), ask("/debug", request={"timeoutMs": 1000}))
        assert debugged(project, typed="p answer\nc\n").expect(0).out.startswith("42")

    def test_quitting_ends_the_run(self, project, app):
        serve(project, app)
        project.flow("a", ask("/debug")), project.flow("b", ask("/name"))
        result = debugged(project, "-q", typed="q\n")
        assert result.code == 2 and "Quitting debugger" in result.text and "/name" not in project.steps()


def test_pytest_cov_measures_the_app(project):
    serve(project, '{"http://testserver": make_app(), "http://wsgi.test": flask_main.app}')
    wsgi = {"name": "wsgi", "request": {"method": "GET", "url": "http://wsgi.test/name"}}
    project.flow("a", named("app"), ask("/meet?n=1"), wsgi)
    project.pytest("-p", "pytest_cov", "--cov=.", "--cov-report=json").expect(0)
    measured = json.loads(project.read("coverage.json"))["files"]

    def ran(file, code):
        (number,) = (n for n, line in enumerate(project.read(file).split("\n"), 1) if code in line)
        return number in measured[file]["executed_lines"]

    assert ran("main.py", "return request.state.name") and ran("main.py", "guests.append")
    assert ran("main.py", "{name} down") and ran("flask_main.py", "jsonify") and not ran("main.py", "stock = ")


def test_an_exception_fails_a_step_unless_it_asserts_the_status(project):
    serve(project)
    checks = {"none": {}, "body": {"bodyText": {"contains": "Error"}}, "wanted": {"status": 500}}
    steps = (
        ask("/boom", name, None, request=WITH_SECRETS, check=check, continueOnError=True)
        for name, check in checks.items()
    )
    project.flow("a", *steps)
    out = project.pytest(env=SECRET).expect(1).out
    assert project.statuses() == {"none": "failed", "body": "failed", "wanted": "passed"}
    assert "the app raised an exception, and answered 500" in out and "| KeyError" in out
    (flow,) = project.run("--replay=latest").expect(4).json["flows"]
    assert [step["status"] for step in flow["steps"]] == ["failed", "failed", "passed"]
