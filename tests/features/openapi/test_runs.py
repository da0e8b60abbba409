"""A run with OpenAPI has one status and one coverage, however it is run and wherever that is shown."""

import json
import shutil
import signal
from xml.etree import ElementTree

import pytest

from pytest_klaus.history.reader import Reader
from pytest_klaus.history.runs import find_run
from tests.features.openapi.documents import SHOP, answers, document, reply
from tests.support.project import finish, get, posix_only, wait_until

HALF = {
    "operations": {"total": 4, "covered": 2, "percent": 50},
    "uncovered": ["POST /users", "GET /health"],
    "undocumented": ["GET /users/{id} 500", "GET /reply/teas"],
}
WAYS = {"plain": [], "jobs": ["--klaus-jobs=2"], "xdist": ["-p", "xdist", "-n2"]}


@pytest.fixture
def shop(project):
    project.yaml("api.yaml", SHOP)
    project.flow("one", reply("/users/7", {"id": 7}), reply("/users/8", status=500, check={"status": 500}))
    project.flow("two", reply("/users", []), reply("/teas"))
    return project


def stored_run(project):
    return find_run(Reader(project.folder / ".klaus"), "latest").run


def coverage_of(project, *arguments, **options):
    found = project.klaus("coverage", *arguments, **options).expect(0).json
    return {key: found[key] for key in HALF if key in found}


def verdicts(project, name):
    cases = ElementTree.fromstring(project.read(name)).iter("testcase")
    return [(case.get("name"), verdict.tag, verdict.get("message")) for case in cases for verdict in case]


@pytest.mark.parametrize("way", WAYS)
def test_the_summary_and_history_have_the_coverage(shop, way):
    shop.api.documents["/document/api"] = lambda number: SHOP
    shop.config(run={"openapi": "{{base}}/document/api"})
    out = shop.pytest("--klaus-openapi-coverage-min=50", *WAYS[way]).expect(0).out
    assert [line for line in out.splitlines() if line.startswith("klaus: ")][1:] == [
        "klaus: openapi: 2 of 4 operations reached (50%)",
        "klaus: openapi: not documented, and so not checked:",
        "klaus:   GET /users/{id} 500",
        "klaus:   GET /reply/teas",
    ]
    assert shop.api.paths.count("/document/api") in ((1, 2) if way == "xdist" else (1,))
    shutil.rmtree(shop.folder / ".klaus/history")
    assert coverage_of(shop) == HALF


def test_the_json_of_a_run(shop):
    assert shop.run("--openapi", "api.yaml").expect(0).json["openapi"] == HALF
    strict = shop.run("--openapi", "api.yaml", "--openapi-strict").expect(4).json
    assert [flow["status"] for flow in strict["flows"]] == ["failed", "failed"]


def test_a_run_without_openapi_knows_nothing_of_it(shop):
    hook = "import sys\n\ndef pytest_unconfigure():\n    print([n for n in sys.modules if 'features.openapi.' in n])\n"
    shop.write("conftest.py", hook)
    assert "\n[]\n" in shop.pytest().expect(0).out
    assert "openapi" not in shop.run().expect(0).json
    assert not any({"openapi", "operation"} & line.keys() for line in shop.lines() + shop.lines("runs"))
    assert "name a file with --openapi" in shop.klaus("coverage").expect(1).err


@pytest.mark.parametrize(
    ("described", "options", "status", "words"),
    [
        (SHOP, ["--openapi-coverage-min=50.1"], "failed", "(50%), which is below the minimum of 50.1%"),
        (document({"/other": answers({})}), [], "failed", "no request matched an operation, so nothing was checked"),
        (document({}), ["--openapi-coverage-min=0"], "failed", "no request matched"),
        ({"swagger": "1.2"}, ["--openapi-coverage-min=90"], "error", "api.yaml:1: OpenAPI: Swagger 1.2 is not"),
        (document({"/a": {"$ref": "#/b"}}), [], "error", 'api.yaml:6: OpenAPI: the reference "#/b" leads nowhere'),
    ],
)
def test_a_run_of_passing_flows_that_is_not_green_has_one_status(shop, described, options, status, words):
    shop.yaml("api.yaml", described)
    before = shop.read("api.yaml")
    outcome = shop.run("--openapi=api.yaml", "--report=junit,tap", *options).expect(4 if status == "failed" else 3).json
    assert (outcome["status"], outcome["summary"]["passed"]) == (status, 4)
    [problem] = outcome["problems"]
    assert words in problem["message"]
    [(_, tag, message)] = verdicts(shop, "klaus-report.xml")
    assert (tag, message) == ("failure" if status == "failed" else "error", problem["message"])
    assert f'status: "{status}"' in shop.read("klaus-report.tap")
    [listed] = shop.klaus("history", "runs").json
    assert (listed["status"], listed["problems"], shop.lines("runs")[-1]["status"]) == (status, [problem], status)
    as_for_pytest = (option.replace("--", "--klaus-") for option in ["--openapi=api.yaml", *options])
    out = shop.pytest(*as_for_pytest, *WAYS["xdist"]).expect(1).out
    assert f"status {status}" in out and out.count(words) == 1
    assert shop.read("api.yaml") == before


def test_a_minimum_without_a_document_is_an_error(shop):
    assert "need an OpenAPI document" in shop.run("--openapi-coverage-min=1").expect(3).json["problems"][0]["message"]
    assert "from 0 to 100" in shop.pytest("--klaus-openapi-coverage-min=nan").expect(4).err


def test_shards_are_judged_together(shop):
    for name in ("one", "two"):
        options = "--openapi=api.yaml", "--openapi-coverage-min=50"
        shop.klaus("run", f"flows/{name}.yaml", *options, env={"KLAUS_RUN_ID": "build 1"}).expect(4)
        (shop.folder / ".klaus").rename(shop.folder / f"shard-{name}")
    shop.klaus("history", "merge", "shard-one", "shard-two").expect(0)
    (shop.folder / "api.yaml").unlink()
    assert (stored_run(shop).status, coverage_of(shop, "build 1", "--openapi-coverage-min=50")) == ("passed", HALF)
    assert "below the minimum of 51%" in shop.klaus("coverage", "--openapi-coverage-min=51").expect(4).err


def test_only_the_last_try_counts(shop):
    shop.config(run={"openapi": "api.yaml"})
    shop.run(env={"KLAUS_RUN_ID": "1"}).expect(0)
    shop.flow("two", reply("/health", status=204))
    shop.klaus("run", "flows/two.yaml", env={"KLAUS_RUN_ID": "1"}).expect(0)
    reached = [operation.name for operation in stored_run(shop).coverage.operations if operation.is_covered]
    assert reached == ["GET /users/{id}", "GET /health"]
    assert coverage_of(shop)["uncovered"] == ["GET /users", "POST /users"]


def test_a_run_that_stopped_early_is_not_judged_by_its_coverage(shop):
    shop.flow("one", reply("/users/7", {}))
    out = shop.pytest("-x", "--klaus-openapi=api.yaml", "--klaus-openapi-coverage-min=50").expect(1).out
    assert "1 of 4 operations reached" in out and "below the minimum" not in out
    assert "flows/one.yaml:4: openapi: GET /users/{id} 200: $: 'id' is a required property" in out


def test_needed_flows_and_flows_that_python_runs_count(shop):
    shop.flow("_new", reply("/users", {"id": 1}, method="POST", status=201))
    shop.flow("_health", reply("/health", status=204), needs=["_new.yaml"])
    shop.write("test_it.py", "def test_it(klaus):\n    klaus.run('flows/_health.yaml')\n")
    assert "2 of 4 operations" in shop.pytest("test_it.py", "--klaus-openapi=api.yaml").expect(0).out


def test_two_documents_keep_their_namesakes_apart(shop):
    stock = document({"/health": answers({"204": {}})}) | {"servers": [{"url": "/reply/stock"}]}
    shop.yaml("flows/stock/_stock.yaml", stock)
    shop.yaml("flows/stock/klaus.config.yaml", {"run": {"openapi": ["_stock.yaml", "../../api.yaml"]}})
    shop.flow("stock/a", reply("/stock/health", status=204), reply("/users", []))
    found = shop.run().expect(0).json["openapi"]
    assert found["uncovered"] == ["POST /users", "GET /users/{id}", "GET /health (api.yaml)"]
    assert found["operations"] == {"total": 5, "covered": 2, "percent": 40}


def test_coverage_lists_what_is_untested_first(shop):
    shop.run("--openapi=api.yaml").expect(0)
    assert shop.klaus("coverage", "--text").expect(0).out.splitlines()[:5] == [
        "operation        seen     documented",
        "POST /users      -        201",
        "GET /health      -        204",
        "GET /users/{id}  200 500  200 404",
        "GET /users       200      200",
    ]
    third = shop.klaus("coverage").json["byOperation"][2]
    listed = {"operation": "GET /users/{id}", "document": "api.yaml", "covered": True}
    assert third == listed | {"documented": ["200", "404"], "seen": [200, 500]}


def test_coverage_of_a_run_that_knew_no_document(shop):
    moved = reply("/users", method="POST", status=303, headers={"Location": "/reply/health?status=204"})
    shop.flow("three", moved, http={"followRedirects": True})
    shop.run().expect(0)
    found = shop.klaus("coverage", "--openapi", "../api.yaml", cwd="flows").expect(0).json
    seen = {listed["operation"]: listed["seen"] for listed in found["byOperation"] if listed["covered"]}
    assert seen == {"GET /users": [200], "POST /users": [], "GET /users/{id}": [200, 500], "GET /health": [204]}
    shop.config(run={"openapi": "api.yaml"})
    assert shop.klaus("coverage").expect(0).json == found
    shop.write("api.yaml", "swagger: '1.2'")
    assert "api.yaml:1:1: Swagger 1.2 is not read" in shop.klaus("coverage").expect(2).err
    assert "sends nothing" in shop.klaus("coverage", "--openapi", shop.api.url).expect(1).err


@pytest.mark.parametrize("was_checked", [True, False])
def test_coverage_when_urls_are_masked(project, was_checked):
    paths = SHOP["paths"] | {"/users/myself": answers({"200": {}}), "/hooks/hook-secret": answers({"200": {}})}
    project.yaml("api.yaml", document(paths))
    urls = ["{{env.API}}/users/{{env.WHO}}", "{{env.API}}/hooks/{{env.HOOK}}", "{{env.API}}/teas/{{env.HOOK}}"]
    project.flow("a", *(get(url, str(number)) for number, url in enumerate(urls)))
    secrets = {"API": f"{project.api.url}/reply", "WHO": "myself", "HOOK": "hook-secret"}
    outcome = project.run(*["--openapi=api.yaml"] * was_checked, env=secrets).expect(0)
    assert project.lines()[0]["request"]["url"] == "***/users/***"
    found = project.klaus("coverage", "--openapi=api.yaml").expect(0).json
    covered = {listed["operation"] for listed in found["byOperation"] if listed["covered"]}
    assert covered == {"GET /users/myself" if was_checked else "GET /users/{id}", "GET /hooks/hook-secret"}
    assert found["undocumented"] == ["GET ***/teas/***"]
    if was_checked:
        assert outcome.json["openapi"]["operations"]["covered"] == 2
        everything = outcome.text + project.klaus("coverage").text + json.dumps(project.lines() + project.lines("runs"))
        assert [secret for secret in secrets.values() if secret in everything] == []


def test_a_url_that_is_masked_whole_is_not_taken_for_the_root(project):
    project.yaml("api.yaml", document({"/": answers({"200": {}})}))
    project.flow("a", get("{{env.HOOK}}", "hook"))
    project.run(env={"HOOK": f"{project.api.url}/echo"}).expect(0)
    assert coverage_of(project, "--openapi=api.yaml")["uncovered"] == ["GET /"]


def test_a_replay_fetches_nothing_and_says_that_it_is_not_checked(shop):
    shop.api.documents["/document/api"] = lambda number: SHOP
    shop.config(run={"openapi": "{{base}}/document/api"})
    shop.run().expect(0)
    sent = len(shop.api.requests)
    assert "openapi: a replay is not checked" in shop.pytest("--klaus-replay=latest").expect(0).out
    assert len(shop.api.requests) == sent


def test_a_document_cannot_steer_the_terminal(shop):
    shop.yaml("api.yaml", document(SHOP["paths"] | {"/\x1b[2J[bold]": answers({})}))
    shop.run("--openapi=api.yaml").expect(0)
    assert "GET /\\x1b[2J[bold] " in shop.klaus("coverage", "--text").out
    shop.yaml("api.yaml", document({"\x1b[2J": answers({})}))
    assert '"\\x1b[2J" must start with' in shop.run("--openapi=api.yaml", "--text").expect(3).out


@posix_only
def test_ctrl_c_during_the_fetch_leaves_the_cleanup_to_run(project):
    project.flow("a", reply("/users", []), get("/count", "cleanup", always=True))
    process = project.start("-m", "pytest_klaus", "run", "flows", "--openapi={{base}}/hold")
    wait_until(lambda: "/hold" in project.api.paths)
    process.send_signal(signal.SIGINT)
    wait_until(lambda: project.api.counts["/count"])
    assert finish(process).expect(130).json["status"] == "error"
    assert project.api.paths.count("/hold") == 1


def test_a_damaged_listing_leaves_the_run_readable(shop):
    shop.run("--openapi=api.yaml").expect(0)
    [log] = (shop.folder / ".klaus/runs").glob("*.jsonl")
    log.write_bytes(log.read_bytes().replace(b'"operations":"', b'"operations":"AAAA'))
    assert stored_run(shop).status == "passed"
    assert coverage_of(shop, "--openapi=api.yaml") == HALF


def test_a_step_that_breaks_its_document_gives_no_snapshot(shop):
    shop.flow("one", reply("/users/7", {}, check={"snapshot": True}))
    shop.run("--openapi=api.yaml").expect(4)
    assert not (shop.folder / "flows/__snapshots__").exists()


APP = """
from datetime import UTC, datetime
from typing import Annotated, Literal

import pytest
from fastapi import FastAPI
from fastapi.responses import JSONResponse
from pydantic import BaseModel, Field

class Cat(BaseModel):
    kind: Literal["cat"]
    lives: int

class Dog(BaseModel):
    kind: Literal["dog"]

class User(BaseModel):
    seen: datetime
    pet: Annotated[Cat | Dog, Field(discriminator="kind")] | None = None

@pytest.fixture
def klaus_app(request):
    app = FastAPI()

    @app.get("/users/{id}", response_model=User)
    def user(id: int):
        user = {"seen": datetime.now(UTC).isoformat(), "pet": {"kind": "cat", "lives": "9"}}
        return JSONResponse(user) if id == 13 else user

    app.post(f"/{request.node.path.stem}", status_code=204)(lambda: None)
    return app
"""


def test_each_app_in_this_process_gives_its_own_document(project):
    project.write("conftest.py", APP)
    project.config(run={"openapi": "{{baseUrl}}/openapi.json"})
    for name, ids in (("good", ["7", "x"]), ("wrong", ["13"])):
        own = get(f"{{{{baseUrl}}}}/{name}", request={"method": "POST"})
        project.flow(name, own, *(get(f"{{{{baseUrl}}}}/users/{id}") for id in ids))
    outcome = project.run("--openapi-strict", "--openapi-coverage-min=100").expect(4).json
    assert ([flow["status"] for flow in outcome["flows"]], outcome["problems"]) == (["passed", "failed"], [])
    assert outcome["openapi"] == {"operations": {"total": 3, "covered": 3, "percent": 100}, "uncovered": []}
    [failure] = outcome["flows"][1]["steps"][1]["assertions"]
    assert failure["message"] == "openapi: GET /users/{id} 200: $.pet.lives: \"9\" is not of type 'integer'"


def test_an_undocumented_server_error_covers_nothing(project):
    project.yaml("api.yaml", SHOP)
    project.flow("a", reply("/health", status=204), reply("/users/7", status=500, check={"status": 500}))
    assert project.run("--openapi=api.yaml").expect(0).json["openapi"]["operations"]["covered"] == 1
    assert project.klaus("coverage", "--openapi=api.yaml").expect(0).json["operations"]["covered"] == 1
