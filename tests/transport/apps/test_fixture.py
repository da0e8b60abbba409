"""klaus_app under pytest: its scopes and values, the default URLs, xdist and jobs."""

import signal

import pytest

from tests.support.project import finish, get, posix_only, wait_until
from tests.transport.apps.projects import ask, events, named, serve

GREETING = {"name": "ws", "ws": {"url": "{{wsUrl}}/ws"}, "assert": {"messages": [{"equals": "app"}]}}
UNUSED = "klaus_app got no request at http://testserver;"


def urls(project):
    return {line["flow"]: line["request"]["url"] for line in project.lines() if "request" in line}


def test_one_lifespan_serves_every_kind_of_step_and_ends_before_its_fixture(project):
    serve(project)
    project.flow("_inner", named("app"))
    project.flow("a", named("app"), GREETING, {"name": "inner", "flow": "_inner.yaml"})
    listening = ask("/ticks", sse={"until": {"equals": "1"}}, background=True)
    project.flow("b", listening, ask("/meet?n=1"), get("/echo", "the network", 200))
    result = project.pytest("-W", "error").expect(0)
    assert events(project) == ["app up", "app down", "torn down"]
    assert UNUSED not in result.out and not result.err


def test_a_run_without_an_app_loads_nothing_for_one(project):
    project.flow("a", get("/echo"))
    project.write(
        "conftest.py",
        """
        import sys

        def pytest_unconfigure():
            assert not [name for name in sys.modules if name == "asyncio" or "transport.apps" in name]
        """,
    )
    # pytest's debugging plugin imports pdb, which since Python 3.14 imports asyncio.
    project.pytest("-p", "no:debugging").expect(0)


def test_base_url_from_any_source_keeps_both_defaults_out(project):
    serve(project)
    base = project.api.url
    project.yaml("environments/staging.yaml", {"baseUrl": base})
    project.flow("env", ask("/echo"), GREETING, env="staging")
    project.flow("row", ask("/echo"), data=[{"baseUrl": base}])
    project.flow("vars", ask("/echo"), vars={"baseUrl": base})
    out = project.pytest().expect(1).out
    assert urls(project) == dict.fromkeys(["env", "row", "vars"], f"{base}/echo")
    assert project.errors()["ws"].startswith('unknown variable "wsUrl"')
    assert UNUSED in out and events(project) == ["torn down"]
    assert UNUSED in project.klaus("run", "flows/row.yaml", "--json").expect(0).err


def test_a_ws_url_of_a_server_keeps_the_base_url_from_the_app(project):
    serve(project)
    project.flow("server", ask("/name", "half"), vars={"wsUrl": project.api.ws_url})
    project.flow("app", named("app"), GREETING, vars={"wsUrl": "ws://testserver"})
    assert "since wsUrl names a server; set both or neither" in project.pytest().expect(1).err
    assert list(project.errors()) == ["half"]


def test_a_mapping_of_base_urls(project):
    others = '"http://mail.test": flask_main.app, "http://idle.test": make_app("idle")'
    serve(project, f'{{"https://shop.test/v1": make_app(), {others}}}')
    project.flow("a", GREETING, get("http://mail.test/name", "mail", 200), named("app"))
    assert "got no request" not in project.pytest().expect(0).out
    assert urls(project) == {"a": "https://shop.test/v1/name"}
    project.flow("b", get("/echo"))
    out = project.pytest().expect(0).out
    assert out.count("got no request") == 1 and "got no request at http://idle.test" in out


@pytest.mark.parametrize(
    ("options", "is_said"),
    [
        ([], True),
        (["--klaus-env=local"], True),
        (["--klaus-var=baseUrl=http://testserver"], True),
        (["--klaus-env=server"], False),
        (["--klaus-env-file=environments/server.yaml"], False),
        (["--klaus-var=base_url=URL"], False),
    ],
    ids=str,
)
def test_an_unused_app_is_reported_unless_an_option_chose_the_server(project, options, is_said):
    serve(project)
    project.config(run={"env": "local"})
    for name in ("local", "server"):
        project.yaml(f"environments/{name}.yaml", {"base_url": project.api.url})
    project.flow("a", get("{{base_url}}/echo"))
    out = project.pytest(*(option.replace("URL", project.api.url) for option in options)).expect(0).out
    advice = (
        "the flows used a server. To test the app, set the variable that their URLs start with to http://testserver"
    )
    assert [line for line in out.splitlines() if "klaus_app" in line] == [f"klaus: {UNUSED} {advice}"] * is_said


def test_klaus_run_does_not_report_an_unused_app_if_it_chose_the_server(project):
    serve(project)
    project.yaml("environments/server.yaml", {"baseUrl": project.api.url})
    project.flow("a", ask("/echo"))
    for option in ("--env=server", f"--var=baseUrl={project.api.url}"):
        assert UNUSED not in project.run(option, "--text").expect(0).text


def test_an_unused_app_is_not_reported_if_nothing_was_sent(project):
    serve(project)
    project.flow("a", ask("/{{missing}}"))
    out = project.pytest().expect(1).out
    assert 'unknown variable "missing"' in out and UNUSED not in out


def test_a_conftest_that_pytest_did_not_load_is_named(project):
    serve(project)
    project.flow("a", named("app"))
    (project.folder / "pytest.ini").unlink()
    hint = (
        "klaus: pytest did not load ../conftest.py, which has klaus_app; run pytest from that folder, or put an empty"
    )
    assert hint in project.pytest("-p", "klaus", "a.yaml", cwd="flows").expect(1).out
    project.write("pytest.ini", "")
    assert "did not load" not in project.pytest("-p", "klaus", "a.yaml", cwd="flows").expect(0).out


def test_the_host_guard_holds(project):
    serve(project)
    project.config(guard={"allowedHosts": ["example.test"]})
    project.flow("a", named("app"))
    assert "testserver is not in guard.allowedHosts" in project.pytest().expect(1).out


@pytest.mark.parametrize(("scope", "apps"), [("session", 1), ("module", 2), ("function", 2)])
def test_each_value_has_its_lifespan_and_its_own_run_of_a_needed_flow(project, scope, apps):
    serve(project, options=f'scope="{scope}"')
    project.flow("_login", ask("/name", "login"))
    for name in "ab":
        project.flow(name, named("app"), needs=["_login.yaml"])
    project.pytest().expect(0)
    assert events(project) == ["app up", "app down", "torn down"] * apps
    assert [line["step"] for line in project.lines()].count("login") == apps


def test_a_narrower_fixture_may_pass_the_app_on_or_do_without(project):
    serve(project)
    override = "import pytest\n\n@pytest.fixture\ndef klaus_app(klaus_app):\n    return {}\n"
    project.write("flows/passing/conftest.py", override.format("klaus_app"))
    project.write("flows/without/conftest.py", override.format("{}"))
    project.write("pytest.ini", project.read("pytest.ini").rstrip() + " --import-mode=importlib\npythonpath = .\n")
    for name in ("passing/a", "passing/b", "without/c", "z"):
        project.flow(name, ask("/name", name))
    project.pytest().expect(1)
    assert list(project.errors()) == ["without/c"] and events(project) == ["app up", "app down", "torn down"]


def test_a_fixture_with_params_runs_each_flow_against_each_app(project):
    serve(project, "make_app(request.param)", 'scope="session", params=["old", "new"]')
    project.flow("_login", ask("/name", "login", capture={"who": "$"}))
    for name in "ab":
        project.flow(name, named("{{who}}"), needs=["_login.yaml"])
    project.pytest().expect(0)
    ran = [(line["flow"], line["param"], line["response"]["body"]) for line in project.lines() if "param" in line]
    assert sorted(ran) == [(flow, app, app) for flow in "ab" for app in ("new", "old")]


@pytest.mark.parametrize(("value", "words"), [("None", "None; is a return missing?"), ("make_app", "call it")])
def test_what_is_no_app_is_an_error_of_each_flow(project, value, words):
    serve(project, value)
    project.flow("a", named("app")), project.flow("b", named("app"))
    out = project.pytest("--klaus-jobs=2").expect(1).out
    assert "2 errors" in out and "must give a WSGI app (environ, start_response), an ASGI app" in out and words in out
    assert words in project.run("--text").out


def test_a_call_runs_on_the_apps_loop_after_its_startup(project):
    serve(project)
    fixture = """
@pytest.fixture
def on_its_loop(klaus_app):
    async def check():
        import asyncio
        assert klaus_app.state.loop is asyncio.get_running_loop()
    return check
"""
    project.write("conftest.py", project.read("conftest.py") + fixture)
    project.flow("a", {"name": "first", "call": "on_its_loop"})
    project.pytest().expect(0)
    assert project.pytest(env={"BREAK": "startup", "PASSWORD": "x"}).code == 1
    assert "in lifespan" in project.steps()["first"]["traceback"]


def test_python_tests_run_flows_against_the_app(project):
    serve(project)
    project.flow("_name", ask("/name", capture={"name": "$"}))
    project.write(
        "test_it.py",
        """
        import pytest

        @pytest.fixture(scope="session")
        def name(klaus_session):
            return klaus_session.run("flows/_name.yaml").captures["name"]

        def test_sets_the_app_up_before_any_flow(klaus_app):
            pass

        def test_both(name, klaus):
            assert klaus.run("flows/_name.yaml").captures["name"] == name == "app"
        """,
    )
    project.pytest("test_it.py").expect(0)
    assert events(project) == ["app up", "app down", "torn down"]


def test_jobs_share_an_asgi_app(project):
    serve(project)
    for name in "abcd":
        project.flow(name, ask("/meet?n=4", request={"timeoutMs": 20_000}))
    assert "ran alone" not in project.pytest("--klaus-jobs=4").expect(0).out
    assert events(project) == ["app up", "app down", "torn down"]


def test_jobs_leave_a_wsgi_app_on_the_main_thread(project):
    serve(project, "flask_main.app")
    for name in "abc":
        project.flow(name, named("MainThread"))
    assert "3 flows ran alone: 3 for a WSGI app" in project.pytest("--klaus-jobs=4").expect(0).out


def test_each_xdist_worker_has_its_app_and_one_request_is_enough(project):
    serve(project)
    project.flow("a", ask("/boom")), project.flow("b", get("/echo"))
    out = project.pytest("-p", "xdist", "-n2").out
    assert "KeyError" in out and "1 failed, 1 passed" in out and UNUSED not in out
    assert sorted(events(project)) == ["app down", "app up", "torn down", "torn down"]
    assert project.pytest("-p", "xdist", "-n2", "flows/b.yaml").expect(0).out.count(UNUSED) == 1


@posix_only
@pytest.mark.parametrize("jobs", [1, 2])
def test_ctrl_c_leaves_the_app_up_for_the_cleanup_and_then_shuts_it_down(project, jobs):
    serve(project)
    project.write("events.txt", "")
    project.flow("a", ask("/hang"), ask("/name", "cleanup", always=True))
    process = project.start("-m", "pytest", f"--klaus-jobs={jobs}")
    wait_until(lambda: "hanging" in events(project))
    process.send_signal(signal.SIGINT)
    finish(process).expect(2)
    assert project.statuses() == {"/hang": "error", "cleanup": "passed"}
    assert events(project) == ["app up", "hanging", "app down", "torn down"]
