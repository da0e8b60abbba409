"""What a watched suite gets, and that its tests end as they would have."""

import pytest

from tests.features.watch.clients import use
from tests.support.project import get, posix_only

ITEMS = """
import json, os
from fastapi import FastAPI
from fastapi.responses import JSONResponse
from pydantic import BaseModel

app = FastAPI()

class Item(BaseModel):
    id: int

@app.get("/items/{id}", response_model=Item)
def item(id: int):
    return JSONResponse(json.loads(os.environ.get("ITEM", '{"id": 1, "price": 5}')))

@app.delete("/items/{id}")
def delete(id: int):
    return {}
"""
READS = """
import random

def test_one(api):
    api.get(f"/items/{random.randrange(10**6)}")

class TestTwo:
    def test_price(self, api):
        assert b"5" in api.get("/items/2")[1]
"""


@pytest.fixture
def shop(project):
    use(project).write("main.py", ITEMS)
    project.write("test_api.py", READS)
    return project


def watch(project, *arguments, item=None):
    return project.pytest("--klaus-watch", *arguments, env={"ITEM": item} if item else {})


@pytest.mark.parametrize("options", [[], ["-p", "xdist", "-n", "2"]], ids=" ".join)
def test_drift_is_told_by_operation(shop, options):
    assert "2 tests watched, 2 requests; status passed" in watch(shop, *options).expect(0).out
    out = watch(shop, *options, item='{"price": 5}').expect(0).out
    assert "klaus: 1 operation changed shape\n  GET /items/{id} 200  response.body.id: removed (2 tests)\n" in out
    assert {line["flow"] for line in shop.lines()} == {"test_one", "TestTwo::test_price"}
    assert "test_one > GET /items/{id}\n  response.body.id: removed" in shop.klaus("diff", "--text").expect(4).out
    assert "2 tests, 2 requests (2 passed)" in shop.klaus("history", "show", "--text").out


def test_a_failing_test_shows_what_differs_since_the_test_last_passed(shop):
    watch(shop).expect(0)
    for _ in range(2):
        out = watch(shop, "--klaus-report=junit", item='{"id": 1, "price": 6}').expect(1).out
        assert "GET /items/{id}  200  at test_api.py:8\n  request   GET http://testserver/items/2" in out
        assert "response.body.price: 5 -> 6" in out and "curl" not in out
    assert "2 tests watched (1 failed), 2 requests; status failed" in out
    assert [(line["status"], line.get("testFailed")) for line in shop.lines()[-2:]] == [
        ("passed", None),
        ("passed", True),
    ]
    assert 'name="(test)"' in shop.read("klaus-report.xml")
    (problem,) = shop.klaus("history", "runs").json[0]["problems"]
    assert problem["message"].startswith("the test failed: assert b'5' in")


@pytest.mark.parametrize("check", ["--klaus-drift=fail", "--klaus-openapi={{baseUrl}}/openapi.json"])
def test_a_check_that_fails_fails_the_test_at_the_line_that_sent_the_request(shop, check):
    watch(shop).expect(0)
    out = watch(shop, check, item='{"id": "x", "price": 5}').expect(1).out
    assert 'request "GET /items/{id}" failed at test_api.py:4' in out and "4 |     api.get(f" in out
    assert "2 failed" in out and "error" not in out.splitlines()[-1]
    assert [(line["status"], "testFailed" in line) for line in shop.lines()[-2:]] == [("failed", False)] * 2


def test_openapi_names_the_route_and_counts_coverage(shop):
    paths = {path: {"get": {"responses": {"200": {"description": ""}}}} for path in ("/items/{number}", "/other")}
    shop.yaml("api.yaml", {"openapi": "3.1.0", "info": {"title": "", "version": "1"}, "paths": paths})
    out = watch(shop, "--klaus-openapi=api.yaml", "--klaus-openapi-coverage-min=60").expect(1).out
    assert "1 of 2 operations reached (50%), which is below" in out
    assert {line["step"] for line in shop.lines()} == {"GET /items/{number}"}
    assert shop.klaus("coverage", "--openapi=api.yaml").json["uncovered"] == ["GET /other"]
    paths["/items/{number}"]["get"]["responses"]["200"]["content"] = {"text/csv": {}}
    shop.yaml("api.yaml", {"openapi": "3.1.0", "info": {"title": "", "version": "1"}, "paths": paths})
    assert '- {operation: "GET /items/{number}"}' in watch(shop, "--klaus-openapi=api.yaml").expect(1).out


def test_a_server_error_that_openapi_does_not_document_fails(project):
    project.write(
        "test_a.py", f"import requests\ndef test():\n    requests.get('{project.api.url}/reply?status=500')\n"
    )
    paths = {"/reply": {"get": {"responses": {"200": {"description": ""}}}}}
    project.yaml("api.yaml", {"openapi": "3.1.0", "info": {"title": "", "version": "1"}, "paths": paths})
    out = project.pytest("--klaus-watch-host=127.0.0.1", "--klaus-openapi=api.yaml").expect(1).out
    assert "GET /reply: the status 500 is not documented" in out


def test_a_shared_fixture_has_its_own_requests_whichever_test_comes_first(shop):
    suite = """
        import pytest
        from conftest import Api

        @pytest.fixture(scope="session")
        def stocked():
            Api().get("/items/1")
            yield
            Api().client.delete("/items/1")

        @pytest.fixture
        def own(api):
            api.get("/items/2")
            yield
            api.get("/items/3")

        @pytest.mark.parametrize("password", ["Open-Sesame-7", "Other-Sésame\\\\8"])
        def test(stocked, own, password):
            pass
        """
    shop.write("test_api.py", suite)
    assert "2 tests watched, 6 requests; status passed" in watch(shop).expect(0).out
    shown = [(line["flow"], line.get("param"), line["step"]) for line in shop.klaus("history", "show").json]
    read = "GET /items/{id}"
    assert shown == [
        ("fixture stocked", None, read),
        *(("test", f"*** ({number})", step) for number in (1, 2) for step in (read, f"{read} #2")),
        ("fixture stocked", None, "DELETE /items/{id}"),
    ]
    assert "missing" not in shop.klaus("history", "runs", "--text").out
    watch(shop, "-k", "Other").expect(0)
    assert "6 steps: 2 not run, 4 same" in shop.klaus("diff", "--text").out


def test_outcomes_are_pytests(project):
    suite = """
        import unittest, pytest
        from conftest import Api

        def test_raises_as_it_should(api):
            with pytest.raises(KeyError):
                api.get("/boom/a")

        def test_skips(api):
            api.get("/items/a")
            pytest.skip("later")

        @pytest.mark.xfail
        def test_xfails(api):
            api.get("/boom/a")

        tries = []
        @pytest.mark.flaky(reruns=1)
        def test_second_try(api):
            tries.append(api.get("/items/a"))
            assert tries[1:]

        class Old(unittest.TestCase):
            def test_style(self):
                Api().get("/items/a")

        @pytest.mark.asyncio
        async def test_asyncio(api):
            api.get("/items/a")

        @pytest.mark.anyio
        async def test_anyio(api):
            api.get("/items/a")

        @pytest.fixture
        def anyio_backend():
            return "asyncio"
        """
    use(project).write("test_api.py", suite)
    plugins = [word for name in ("rerunfailures", "asyncio", "anyio") for word in ("-p", name)]
    out = watch(project, *plugins, "--klaus-report=junit").expect(0).out
    assert "7 tests watched, 7 requests; status passed" in out and "5 passed, 1 skipped, 1 xfailed, 1 rerun" in out
    (run,) = project.klaus("history", "runs").json
    assert (run["status"], run["error"], run["problems"]) == ("passed", 0, [])
    assert 'errors="0"' in project.read("klaus-report.xml").splitlines()[1]
    assert project.klaus("history", "stats", "--flow=test_raises_as_it_should").json[0]["error"] == 0


def test_a_loop_is_recorded_up_to_a_limit_and_is_no_drift(shop):
    suite = """
        import random
        def test(api):
            for _ in range(130):
                api.get(f"/items/{random.choice([1, 'bad'])}")
        """
    shop.write("test_api.py", suite)
    for _ in range(2):
        out = watch(shop).expect(0).out
    assert "30 more requests neither recorded nor checked" in out and "changed shape" not in out
    assert len(shop.lines()) == 200


def test_a_frozen_clock_and_mocked_files_do_not_reach_history(shop):
    suite = """
        import freezegun, pytest
        @pytest.fixture
        def odd(monkeypatch):
            with freezegun.freeze_time("2012-01-14"):
                monkeypatch.setattr("os.write", None)
                monkeypatch.setattr("subprocess.run", None)
                yield

        def test(odd, api):
            api.get("/items/1")
        """
    shop.write("test_api.py", suite)
    assert watch(shop).expect(0).err == ""
    (line,) = shop.lines()
    assert not line["startedAt"].startswith("2012") and line["durationMs"] > 0


@posix_only
def test_history_that_cannot_be_written_is_one_warning(shop):
    shop.write(".klaus", "")
    assert watch(shop).expect(0).err.count("klaus: warning: cannot write history") == 1


def test_a_fault_in_recording_is_one_warning(shop):
    fault = "import pytest_klaus.features.watch.log as log\nlog.exchange_of = lambda call: 1 / 0\n"
    shop.write("test_api.py", fault + READS)
    assert (
        watch(shop).expect(0).err
        == "klaus: warning: a request could not be recorded: ZeroDivisionError: division by zero\n"
    )


def test_a_bad_configuration_is_an_error_and_nothing_is_recorded(shop):
    shop.config(mask={"member": ["price"]})
    result = watch(shop).expect(1)
    assert "2 passed" in result.out and "klaus.config.yaml:2" in result.err and shop.lines() == []


def test_flows_and_tests_are_one_run_and_replay_is_for_flows(shop):
    shop.flow("a", get("/echo"))
    out = watch(shop, "--klaus-record=recordings").expect(0).out
    assert "1 flow (1 passed), 1 step (1 passed); 2 tests watched, 2 requests; status passed" in out
    assert "1 flow recorded" in out and len({line["runId"] for line in shop.lines()}) == 1
    assert "a replay is for flows only" in watch(shop, "--klaus-replay=latest").expect(0).out
    assert "a replay is for flows only" in watch(shop, "--klaus-replay=latest", "test_api.py").out
    assert (len(shop.lines()), len(shop.api.paths)) == (3, 1)


def test_with_no_request_it_is_silent_in_addopts_and_a_gate_is_an_error(project):
    project.write("test_a.py", "def test(): pass")
    assert "klaus" not in project.pytest(env={"PYTEST_ADDOPTS": "--klaus-watch -q"}).expect(0).text
    assert "no request was watched" in watch(project).expect(0).out
    assert (
        "no request was watched, so --klaus-drift checked nothing" in watch(project, "--klaus-drift=fail").expect(1).err
    )


def test_events_are_checked_and_credentials_are_masked_by_route_and_by_argument(project):
    suite = """
        import os
        from fastapi import FastAPI, Response
        from fastapi.testclient import TestClient

        app = FastAPI()
        app.get("/files/{token}")(lambda token: {"said": token})
        app.post("/graphql")(lambda: {})
        app.get("/events")(lambda: Response(f"data: {os.environ['DATA']}\\n\\n", media_type="text/event-stream"))
        client = TestClient(app)

        def test_events():
            client.get("/events")

        def test_secrets():
            word = "zq" + "Xk3vQ9zLm2Pw8R"
            query = "mutation($p: String) {login(password: $p)}"
            client.post("/graphql", json={"query": query, "variables": {"p": word[::-1]}})
            assert client.get(f"/files/{word}").json() == {}
        """
    project.write("test_a.py", suite)
    shown = project.pytest("--klaus-watch", env={"DATA": '{"n": 1}'}).expect(1).out + str(project.lines())
    assert "/files/***" in shown and "zqXk" not in shown and "kXqz" not in shown
    out = project.pytest("--klaus-watch", "-k", "events", env={"DATA": '{"n": "1"}'}).expect(0).out
    assert "events[*].data.n: number to string" in out
