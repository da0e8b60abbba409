"""What a run's page and its HTML export show, and finding old runs."""

import json
import os
import shutil
import subprocess
from datetime import timedelta

import pytest
from playwright.sync_api import expect

from pytest_klaus.history.reader import Reader
from pytest_klaus.history.runs import find_run
from pytest_klaus.ui.step_rows import step_rows
from tests.support.project import failing, get, posix_only
from tests.support.stored import START, line, run_id, store
from tests.support.ui import running_ui

CONFTEST = """
import pytest

@pytest.fixture
def stock():
    return lambda sku: {"left": 3}
"""
ANSWERS = {"responses": {"200": {"description": ""}, "404": {"description": ""}}}


@pytest.fixture(scope="module")
def shop(shared_project):
    """Two runs, between which the API has changed."""
    project, documents = shared_project, shared_project.api.documents
    paths = {"/document": {"get": ANSWERS}, "/unused": {"get": ANSWERS}}
    project.yaml("api.yaml", {"openapi": "3.1.0", "info": {"title": "", "version": "1"}, "paths": paths})
    project.write("conftest.py", CONFTEST)
    project.flow("_login", get("/echo", "sign in", capture={"verb": "$.method"}))
    project.flow("drifting", get("/document", "list"))
    project.flow("pictured", get("/document", "read", check={"snapshot": True}))
    project.flow("rows", get("/reply?status={{code}}", "ask", 200), data=[{"code": 200}, {"code": 500}, {"code": 200}])
    project.flow("retried", get("/hold", "wait", request={"timeoutMs": 30}, retry={"count": 2, "intervalMs": 1}))
    script = [{"send": "one"}, {"expect": {"equals": "one"}}, {"send": "two"}, {"expect": {"equals": "never"}}]
    project.flow("talking", {"name": "talk", "ws": {"url": "{{ws}}/socket", "script": script, "maxMessages": 2}})
    project.flow(
        "nested",
        {"name": "as admin", "flow": "_login.yaml"},
        get("/echo/{{item}}", "each", forEach=[1, 2, 3]),
        {"name": "count", "call": "stock", "with": {"sku": "assam"}, "capture": {"left": "$.left"}},
    )
    for key in (7, "7"):
        documents["/document"] = lambda _, key=key: {"id": key}
        project.pytest("--klaus-openapi=api.yaml").expect(1)
    project.klaus("history", "export", "-o", "run.html").expect(0)
    with running_ui(project) as ui:
        yield ui


@pytest.fixture(params=["served", "exported"])
def run_page(request, shared_project, shop, visit):
    with visit(shop) as page:
        page.goto("/runs/latest" if request.param == "served" else (shared_project.folder / "run.html").as_uri())
        yield page


def flow(page, title):
    return page.locator(".flow", has=page.get_by_text(title, exact=True))


def opened(page, title, step):
    """What holds the step's details."""
    row = flow(page, title).locator(".step", has_text=step).last
    if page.url.startswith("file:"):
        row.evaluate("row => row.parentElement.open = true")
        return row.locator("..")
    row.click()
    return page.locator("main")


def test_drift_and_coverage(run_page):
    expect(run_page.locator("#drift tbody td")).to_have_text(["drifting / list response.body.id", "number", "string"])
    run_page.get_by_text("1 of 2 operations reached").click()
    expect(run_page.locator("#coverage td")).to_have_text(["GET /unused", "", "200 404", "GET /document", "200", "404"])
    expect(flow(run_page, "drifting").locator(".step .badge")).to_have_text("drift")
    expect(opened(run_page, "drifting", "list").locator("table.drift ins")).to_have_text("string")


def test_a_snapshots_differences_a_rows_values_and_attempts(run_page):
    expect(flow(run_page, "pictured").locator(".snapshot :is(del, ins)")).to_have_text(["7", '"7"'])
    expect(flow(run_page, "rows #2").locator(".data-row")).to_have_text("Row 2 code: 500")
    expect(opened(run_page, "retried", "3 attempts")).to_contain_text("None came, after 3 attempts")


def test_a_loop_an_inner_flow_a_call_and_captures(run_page):
    rows = flow(run_page, "nested").locator(".step:visible .name")
    expect(rows).to_have_text(["as admin flow", "sign in", "its result", "each 3 passes", "count"])
    run_page.get_by_text("3 passes").click()
    expect(run_page.locator(".loop-group .inner .name:visible")).to_have_text(["pass 1", "pass 2", "pass 3"])
    step = opened(run_page, "nested", "count")
    expect(step.locator(".exchange h3")).to_have_text(["Call", "Result", "Captures"])
    expect(step.locator(".captures :is(dt, dd)")).to_have_text(["left", "3"])


def test_a_script_is_shown_as_it_happened(run_page):
    step = opened(run_page, "talking", "talk")
    expect(step.locator(".talk li")).to_have_text(["sent 0 one", "received 0 one", "sent 1 two", "received 1 two"])
    expect(step.locator(".assertions td:nth-child(2)")).to_have_text(['{"equals":"one"}', '{"equals":"never"}'])


def test_an_export_of_a_part_says_what_it_holds(shared_project, shop):
    for options, heading in (
        (["--flow=nested"], 'Flow nested <span class="badge passed">'),
        (["--flow=rows"], 'Flow rows <span class="badge failed">'),
        (["--flow=nested", "--step=count"], 'Step count of nested <span class="badge passed">'),
    ):
        page = shared_project.klaus("history", "export", "--format=html", *options).expect(0).out
        assert f"<h1>{heading}" in page and "whose status is error" in page


def test_a_trend_leads_to_the_failing_row_by_keyboard(project, page):
    rows = [(run, row) for run in (1, 2) for row in range(1, 51)]
    store(project, [line(r, status="failed" if (r, n) == (2, 2) else "passed", iteration=n) for r, n in rows])
    page.goto("/trends")
    expect(page.locator(".trend .badge")).to_have_text("row 2 failed")
    page.locator(".trend .row-link").focus()
    for key in ("Tab", "ArrowLeft", "ArrowRight", "Enter"):
        page.keyboard.press(key)
    expect(page.locator(".crumbs")).to_have_text("Run 00000002 / orders #2")


def test_any_flow_and_any_run_can_be_chosen(project, page):
    def at(run):
        return START + timedelta(hours=6 * run)

    git = {"commit": "abcdef12" * 5}
    store(project, [line(run, flow="rare", at=at(run), env="stage", git=git) for run in (1, 2)])
    store(project, [line(0, flow="ancient", at=at(0))])
    store(project, [line(run, at=at(run), body="x" * 50_000) for run in range(3, 200)])
    store(project, [line(200, flow="rare", at=at(200))])
    page.goto("/")
    page.get_by_label("Flow").select_option("ancient")
    expect(page.locator("tbody tr")).to_have_count(1)
    page.goto("/runs/latest")
    page.get_by_role("link", name="Compare with the run before").click()
    expect(page.get_by_label("From")).to_have_value(run_id(199))
    expect(page.locator(f'#choose-a [value="{run_id(2)}"]')).to_contain_text("passed · stage · abcdef1")
    page.get_by_label("From").select_option(run_id(0))
    page.wait_for_url(f"**a={run_id(0)}*")
    page.go_back()
    expect(page.get_by_label("From")).to_have_value(run_id(199))


def test_a_failure_whose_response_differs_only_by_noise_shows_that(project, page):
    store(project, [line(run, status="failed" if run == 5 else "passed", body={"at": run}) for run in range(1, 6)])
    page.goto("/runs/latest")
    expect(page.locator(".noise td:visible")).to_have_text(["response.body.at noise", "4", "5"])
    expect(page.locator("main")).not_to_contain_text("is the same")


def test_the_rest_of_a_long_value_is_there_on_request(project, page):
    body = {"text": "x" * 1500 + "the end", "items": list(range(300))}
    store(project, [line(1, body=body, events=[{"data": f"event {n}"} for n in range(250)])])
    project.klaus("history", "export", "-o", "run.html").expect(0)
    for address in ("/runs/latest", (project.folder / "run.html").as_uri()):
        page.goto(address)
        page.locator(".step").click()
        page.get_by_text("[300 items]").click()
        for fold, last in (("more characters", "the end"), ("100 more items", "299: 299"), ("50 more", "event 249")):
            expect(page.get_by_text(last)).to_be_hidden()
            page.get_by_text(fold).click()
            expect(page.get_by_text(last)).to_be_visible()


@posix_only
@pytest.mark.parametrize("shell", [["bash", "--norc", "-i"], ["zsh", "-f", "-i"]], ids=" ".join)
def test_a_copied_curl_command_can_be_pasted(project, page, shell):
    if not (shutil.which(shell[0]) and shutil.which("curl")):
        pytest.skip(f"needs {shell[0]} and curl")
    body = {"text": "it's $HOME! `id` *** ü\n" * (5000 if shell[0] == "bash" else 50)}
    project.flow("a", get("/reply?a[0]=1", request={"method": "POST", "body": body}))
    project.pytest().expect(0)
    page.goto("/runs/latest")
    page.locator(".step").click()
    page.get_by_role("button", name="Copy as curl").click()
    expect(page.get_by_role("button", name="Copied")).to_be_visible()
    pasted = page.evaluate("navigator.clipboard.readText()")
    variables = project.env | {"HISTFILE": os.devnull, "LC_ALL": "C.UTF-8"}
    options = {"capture_output": True, "check": True, "timeout": 60, "start_new_session": True}
    subprocess.run(shell, input=f"{pasted}\n".encode(), env=variables, cwd=project.folder, **options)
    assert pasted.startswith(("curl ", "printf ")) and project.api.paths[0] == project.api.paths[1]
    assert [json.loads(sent) for sent in project.api.bodies] == [body, body]


def test_rows_follow_loops_and_inner_flows_at_any_depth(project):
    def outline(rows):
        return [{row.title: outline(row.children)} if row.children else row.title for row in rows]

    project.flow("_deep", get("/echo", "read", forEach=[1, 2]))
    project.flow("_middle", {"name": "b", "flow": "_deep.yaml"})
    outer = {"name": "a", "flow": "_middle.yaml", "forEach": [1, 2]}
    project.flow("x", outer, get("/echo", "GET"), get("/echo", "GET / root"), failing(forEach=[1]))
    project.pytest().expect(1)
    (stored,) = find_run(Reader(project.folder / ".klaus"), "latest").flows
    one_pass = [{"b": [{"read": ["pass 1", "pass 2"]}, "its result"]}, "its result"]
    assert outline(step_rows(stored.steps)) == [
        {"a": [{"pass 1": one_pass}, {"pass 2": one_pass}]},
        "GET",
        "GET / root",
        {"bad": ["pass 1"]},
    ]


def test_of_a_long_loop_only_the_start_and_the_failure_are_unfolded(project, page):
    store(project, [line(1, status="failed" if n == 420 else "passed", loop=n) for n in range(1, 451)])
    page.goto("/runs/latest")
    expect(page.locator("a.step:visible")).to_have_count(150)
    expect(page.locator("a.step.failed:visible .name")).to_have_text("pass 420")


def test_the_run_before_means_what_it_does_for_diff_even_after_showing_noise(project, page):
    store(
        project, [line(1, body={"total": 1}), line(2, flow="other"), line(3, body={"total": 2}), line(4, flow="other")]
    )
    page.goto(f"/runs/{run_id(3)}")
    page.get_by_role("link", name="Compare with the run before").click()
    page.get_by_label("Show noise").click()
    page.wait_for_url("**noise=1")
    expect(page.locator("section h2")).to_have_text(["orders / read since 00000001"])
    expect(page.locator("td code")).to_have_text(["response.body.total"])
    page.goto(f"/compare?b={run_id(1)}")
    expect(page.get_by_label("From")).to_have_value(run_id(2))


def test_a_large_comparison_leaves_nothing_out(project, page):
    for run in (1, 2):
        store(project, [line(run, "wide", body={"z" * n: run for n in range(1, 204)})])
        store(project, [line(run, f"step {n}", body={"total": run}) for n in range(201)])
    page.goto("/compare")
    expect(page.locator("section h2")).to_have_count(200)
    page.get_by_text("3 more differences").click()
    expect(page.locator(".more pre")).to_contain_text("z... (217 characters): 1 -> 2")
    page.get_by_role("link", name="More steps").click()
    expect(page.locator("section h2")).to_have_text(["orders / step 199", "orders / step 200"])
    expect(page.locator(".pager a")).to_have_text(["Previous steps"])
