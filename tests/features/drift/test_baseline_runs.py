"""The baseline and the notice of changed values, in real runs of flows and of watched tests."""

import shutil

import pytest

from tests.support.project import failing, get

BASELINE = "klaus.baseline.yaml"
APP = """
import os, random, string, uuid
from datetime import UTC, datetime
from fastapi import FastAPI

app, BUG = FastAPI(), os.environ.get("BUG", "")

def word():
    return "".join(random.choices(string.ascii_lowercase, k=10))

@app.post("/users")
def sign_up(given: dict):
    user = given | {"id": str(uuid.uuid4()), "is_superuser": "flag" in BUG, "joined": datetime.now(UTC).isoformat()}
    return user | ({"hashed_password": word()} if "leak" in BUG else {}) | ({"joined": None} if "null" in BUG else {})

@app.get("/items")
def items():
    data = [{"id": random.randrange(10**9), "title": f"tea {n}", "price": n} for n in range(3 if "page" in BUG else 40)]
    for item in data:
        item |= {"note": random.choice([None, word()])} | random.choice([{}, {"tags": [word()]}])
        item |= {"price": str(item["price"])} if "text" in BUG else {}
    return {"data": data, "by_id": {str(uuid.uuid4()): 1}, "by_name": {word(): 1 for _ in range(4)}}

@app.get("/top/{shop}")
def top(shop: str):
    names = ["assam", "sencha", "rooibos"]
    return {"names": names[::-1] if "order" in BUG else names} | ({} if "drop" in BUG else {"shop": shop})
"""
TESTS = """
import os, random, pytest
from fastapi.testclient import TestClient
from main import app, word

client = TestClient(app)

@pytest.fixture(autouse=True)
def seeded(request):
    random.seed(os.environ["SEED"] + request.node.name)

def test_sign_up():
    assert client.post("/users", json={"name": word(), "newsletter": random.random() < 0.5}).is_success

def test_items():
    assert client.get("/items").is_success

def test_top():
    assert client.get(f"/top/{word()}").is_success
"""


@pytest.fixture
def shop(project):
    project.write("main.py", APP)
    project.write("test_api.py", TESTS)
    return project


def watch(project, *arguments, bug=""):
    seed = len(project.lines())
    return project.pytest("--klaus-watch", *arguments, env={"BUG": bug, "SEED": str(seed)})


def accepted(project):
    project.klaus("accept").expect(0)
    return project.read(BASELINE)


@pytest.mark.parametrize("options", [[], ["-p", "xdist", "-n", "2"]], ids=" ".join)
def test_each_change_fails_a_fresh_checkout_and_one_accept_settles_them(shop, options):
    watch(shop).expect(0)
    accepted(shop)
    shutil.rmtree(shop.folder / ".klaus")
    out = watch(shop, *options, bug="leak null text drop").expect(1).out
    assert (
        "klaus: 3 operations changed shape\n"
        "  GET /items 200       response.body.data[*].price: number to string (1 test)\n"
        "  GET /top/{shop} 200  response.body.shop: removed (1 test)\n"
        "  POST /users 200      response.body.hashed_password: added (1 test)\n"
        "  POST /users 200      response.body.joined: date-time to null (1 test)\n"
        "klaus: if that is right, accept it: klaus accept\n"
    ) in out and "3 failed" in out
    before = shop.read(BASELINE)
    said = shop.klaus("accept", "--dry-run").expect(0).out
    assert (
        "  POST /users 200\n+   $.hashed_password: string\n-   $.joined: date-time\n+   $.joined: date-time | null\n"
        in said
    )
    assert shop.read(BASELINE) == before
    assert len(set(before.splitlines()) ^ set(accepted(shop).splitlines())) == 6
    assert "shape" not in watch(shop, *options, bug="leak null text drop").expect(0).out


def test_an_unchanged_app_is_quiet_until_values_change_that_had_been_stable(shop):
    watch(shop).expect(0)
    text = accepted(shop)
    for options in ([], ["-k", "top"], [], ["-p", "xdist", "-n", "2"], [], []):
        assert watch(shop, *options).expect(0).out.count("klaus:") == 1
        assert accepted(shop) == text
    out = watch(shop, "--klaus-report=github,html", bug="flag order page").expect(0).out
    assert (
        "klaus: 3 passing steps changed values that had been stable; see klaus diff\n"
        "  test_sign_up > POST /users  response.body.is_superuser: false to true\n"
        "  test_items > GET /items     response.body.data: 40 items to 3\n"
        "  test_top > GET /top/{shop}  response.body.names: reordered\n"
    ) in out
    assert "::notice file=test_api.py,line=12," in out and "is_superuser" in shop.read("klaus-report.html")
    assert shop.klaus("history", "runs").json[0]["changes"][0] == {
        "flow": "test_sign_up", "step": "POST /users", "path": "response.body.is_superuser", "kind": "changed",
        "before": False, "after": True, "file": "test_api.py",
    }  # fmt: skip
    assert "stable" not in watch(shop, "-k", "sign", bug="").out


def describe(project, path, **more):
    paths = {path: {"get": {"responses": {"200": {"description": ""}}}}}
    project.yaml("api.yaml", {"openapi": "3.1.0", "info": {"title": "", "version": "1"}, "paths": paths} | more)
    return "--klaus-openapi=api.yaml"


def test_openapi_renames_no_route_of_watched_tests_out_of_the_baseline(shop):
    watch(shop).expect(0)
    before = accepted(shop)
    option = describe(shop, "/{shop}", servers=[{"url": "/top"}])
    assert (
        "GET /top/{shop} 200  response.body.shop: removed" in watch(shop, option, "-k", "top", bug="drop").expect(1).out
    )
    assert set(accepted(shop).splitlines()) ^ set(before.splitlines()) == {"    $.shop: string"}


def test_openapi_renames_no_route_of_flows_out_of_the_baseline(project):
    project.flow("a", get("/document/tea", "read"), get("/echo/last"))
    project.api.documents["/document/tea"] = lambda _: {"id": 1}
    project.pytest().expect(0)
    before = accepted(project)
    option = describe(project, "/document/{name}")
    project.api.documents["/document/tea"] = lambda _: {"id": "1"}
    assert "GET /document/tea 200: response.body.id: number to string" in project.pytest(option).expect(1).out
    assert accepted(project) == before.replace("$.id: number", "$.id: string")

    project.flow("b", get("/document/cup", "read"))
    project.api.documents["/document/cup"] = lambda _: {"id": 1}
    project.pytest(option).expect(0)
    assert "  GET /document/{name} 200:\n    $.id: string | number\n" in accepted(project)
    assert "not in the baseline" not in project.pytest(option).expect(0).out


def test_values_of_flows_and_a_status(project):
    project.flow("a", get("/document", "read"), get("/reply?status={{status}}", "ask"))
    project.api.documents["/document"] = lambda number: {"id": number, "day": "2026-03-01", "rows": [{"on": True}] * 2}
    project.run("--var=status=403").expect(0)
    accepted(project)
    assert [project.run("--var=status=403").json["changes"] for _ in range(2)] == [[], []]
    project.api.documents["/document"] = lambda number: {"id": number, "day": "2026-03-02", "rows": [{"on": False}] * 2}
    out = project.run("--var=status=200", "--text").expect(0).out
    assert "  a > read  response.body.rows[*].on: true to false (2 items)\n" in out
    assert out.count("response.status: 403 to 200") == 1
    assert "1 operation not in the baseline, and so not checked\n  GET /reply 200 (it has 403)\n" in out


def answer(project, **members):
    project.api.documents["/document/7"] = project.api.documents["/document/8"] = lambda _: members


@pytest.fixture
def flows(project):
    project.flow("_login", get("/document/{{ 3 + 4 }}", "sign in"))
    project.flow("a", get("/document/8", "read"), get("/echo/last"), needs=["_login.yaml"])
    answer(project, id=1)
    project.pytest().expect(0)
    assert "  GET /document/{id} 200:\n    $.id: number\n" in accepted(project)
    return project


@pytest.mark.parametrize("options", [[], ["--klaus-jobs=2"]], ids=" ".join)
def test_the_flow_and_those_that_need_it_go_on(flows, options):
    answer(flows, id="1")
    out = flows.pytest(*options).expect(1).out
    assert "drift: GET /document/{id} 200: response.body.id: number to string; if that is right, run klaus" in out
    assert flows.statuses() == {"sign in": "failed", "read": "failed", "/echo/last": "passed"}
    for _ in range(2):
        assert "1 operation changed shape" in flows.pytest("--klaus-drift=warn").expect(0).out
    assert "shape" not in flows.pytest("--klaus-drift=off").expect(0).out
    accepted(flows)
    flows.pytest(*options).expect(0)


def test_accept_leaves_out_what_failed_and_loses_nothing_unless_it_is_fresh(flows):
    before = flows.read(BASELINE)
    flows.flow("b", get("/reply"), failing())
    flows.pytest("flows/b.yaml").expect(1)
    shutil.move(flows.folder / ".klaus", flows.folder / "artifact")
    assert "left out 1 step that failed for another reason" in flows.klaus("accept", "--dir=artifact").expect(0).err
    assert flows.read(BASELINE).startswith(before) and "GET /reply 200" in flows.read(BASELINE)
    assert "- GET /document/{id} 200" in flows.klaus("accept", "--dir=artifact", "--fresh").out
    assert "document" not in flows.read(BASELINE) and "500" not in flows.read(BASELINE)
    assert (
        "no response had an entry in the baseline" in flows.run("--text", "--", "--deselect=flows/b.yaml").expect(3).out
    )


def test_a_flow_that_did_not_run_keeps_its_member(flows):
    flows.flow("b", get("/document/8"))
    flows.pytest().expect(0)
    answer(flows, name="x")
    flows.pytest("flows/b.yaml").expect(1)
    assert "$.id: optional number\n    $.name: optional string\n" in accepted(flows)


def test_a_bad_baseline_is_an_error_and_is_left_as_it_is(flows):
    text = flows.read(BASELINE).replace("    $.id", "<<<<<<< HEAD\n    $.id")
    flows.write(BASELINE, text)
    assert "klaus.baseline.yaml:4: the baseline has a merge conflict" in flows.run("--text").expect(3).out
    assert "klaus.baseline.yaml:4" in flows.klaus("accept").expect(2).err and flows.read(BASELINE) == text


def test_a_baseline_that_is_named_must_be_there(flows):
    flows.config(baseline={"file": "api/shapes.yaml"})
    assert 'klaus.config.yaml:2: the baseline "api/shapes.yaml" does not exist' in flows.pytest().expect(1).out
    assert "api/shapes.yaml, with 2 operations, was written" in flows.klaus("accept").expect(0).out
    flows.pytest().expect(0)


def test_damaged_history_fails_no_run(flows):
    for _ in range(3):
        flows.pytest().expect(0)
    for path in (flows.folder / ".klaus").glob("*/*.jsonl"):
        path.write_bytes(path.read_bytes().replace(b'"body":', b'"body"').replace(b'"flows":[', b'"flows":'))
    answer(flows, id=2)
    flows.pytest().expect(0)


@pytest.mark.parametrize("framework", ["STARLETTE", "FLASK", "DJANGO"])
def test_an_app_in_this_process_tells_its_routes(project, framework):
    from tests.features.watch import clients

    wsgi = "from django.core.wsgi import get_wsgi_application\napp = get_wsgi_application()" * (framework == "DJANGO")
    fixture = "\nimport pytest\n@pytest.fixture\ndef klaus_app():\n    return app\n"
    project.write("conftest.py", getattr(clients, framework) + wsgi + fixture)
    project.flow("a", get("{{baseUrl}}/items/assam", "read", 200))
    project.pytest().expect(0)
    assert "  GET /items/{name} 200:\n" in accepted(project)


@pytest.mark.parametrize(
    ("bodies", "line"),
    [
        ([{"id": 1, "coupon": "x"}, {"id": 1}] * 3, "$.coupon: optional string"),
        ([{"id": 1}, {"id": "x"}] * 3, "$.id: string | number"),
        ([{name: 1} for name in ("ada", "bob", "eve", "kim", "lou", "max")], "$.*: number"),
    ],
)
def test_accept_settles_what_comes_and_goes(project, bodies, line):
    project.flow("a", get("/document"))
    codes = []
    for body in bodies:
        project.api.documents["/document"] = lambda _, body=body: body
        codes.append(project.run().code)
        project.klaus("accept").expect(0)
    assert codes[-2:] == [0, 0] and line in project.read(BASELINE)


def test_a_baseline_does_not_hide_another_status(project):
    project.flow("a", get("/reply?status={{status}}&body={}", "s"), get("/echo"))
    project.run("--var=status=403").expect(0)
    project.klaus("accept").expect(0)
    out = project.run("--var=status=200", "--text").expect(0).out
    assert "GET /reply 200 (it has 403)" in out and "response.status: 403 to 200" in out
    shutil.rmtree(project.folder / ".klaus")
    assert "GET /reply 500: response.status: 403 to 500" in project.run("--var=status=500", "--text").expect(4).out
    assert "note: GET /reply 500 is a server error, and passes from now on" in project.klaus("accept").expect(0).out
    project.run("--var=status=500").expect(0)


def test_accept_says_once_what_it_takes_for_a_map(flows):
    answer(flows, id=1, plans={name: {"price": 1} for name in ("free", "team", "business", "enterprise")})
    flows.pytest().expect(1)
    assert "GET /document/{id} 200: $.plans.* is a map, so its keys are not checked" in flows.klaus("accept").out
    assert "note" not in flows.klaus("accept").expect(0).out
