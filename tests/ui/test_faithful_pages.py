"""A page says what `diff`, `stats` and the run log say, and no more."""

import pytest
from playwright.sync_api import expect

from tests.support.project import finish, get, posix_only, wait_until
from tests.support.stored import START, line, run_id, store


def test_a_flaky_row_is_named_beside_one_that_always_fails_and_its_failures_open(project, page):
    for run in range(1, 7):
        statuses = {1: "passed", 2: "failed", 3: "failed" if run % 2 else "passed"}
        retries = {"attempts": 3} if run == 6 else {}
        store(project, [line(run, status=status, iteration=row, **retries) for row, status in statuses.items()])
    page.goto("/trends")
    expect(page.locator(".trend .badge")).to_have_text(["row 2 failed", "row 3 flaky"])
    expect(page.locator(".trend .count").last).to_have_text("3 retried")
    own = page.get_by_role("group", name="row 3")
    expect(own.locator(".retried")).to_have_count(1)
    own.locator("a.failed").last.click()
    expect(page.locator(".crumbs")).to_have_text("Run 00000005 / orders #3")


@pytest.mark.parametrize("broken", ["ab", "b"])
def test_a_run_whose_fixture_failed_is_not_unchanged(project, page, broken):
    project.write("conftest.py", "import pytest\n@pytest.fixture\ndef database():\n    raise OSError('no database')")
    for needy in ("", broken):
        for name in "ab":
            project.flow(name, get("/reply"), fixtures=["database"] if name in needy else [])
        project.pytest()
    said = project.klaus("diff", "--text").expect(4).text
    page.goto("/compare")
    expect(page.locator("main")).not_to_contain_text("Nothing changed")
    expect(page.locator(".problems")).to_contain_text("no database")
    notices = page.locator("main .notice").all_inner_texts()
    assert f"Not run this time: {len(broken)} step" in notices[-1]
    assert all(notice.lower().rstrip(".") in said.lower() for notice in notices)


def test_drift_of_a_loop_as_a_whole_is_claimed_by_no_pass(project, page):
    project.api.documents["/document/one"] = lambda _: {"id": 1}
    project.flow("a", get("/document/{{item}}", "each", forEach="{{ ['one', 'two'] }}"))
    for value in (2, 2, "2"):
        project.api.documents["/document/two"] = lambda _, value=value: {"id": value}
        project.pytest().expect(0)
    page.goto("/runs/latest")
    expect(page.locator("#drift td").first).to_contain_text("a / each (the loop as a whole)")
    expect(page.locator(".loop-group > summary .badge")).to_have_text("drift")
    expect(page.locator(".inner .badge")).to_have_count(0)
    page.get_by_text("2 passes").click()
    page.get_by_text("pass 1").click()
    expect(page.locator("main")).not_to_contain_text("changed shape")
    assert "drift of the loop as a whole: response.body.id" in project.klaus("history", "show", "--text").out


def test_a_slow_first_step_shows_and_a_killed_flow_is_found_by_its_name(project, page):
    project.flow("a", get("/hold", "wait"))
    project.flow("b", get("/echo"))
    with project.start("-m", "pytest") as process:
        page.locator(".row-link").click()
        expect(page.locator("#progress")).to_have_text("In progress: a > wait")
        expect(page.locator(".facts")).to_contain_text("0 of 2 flows ended")
        process.kill()
    expect(page.locator("#progress div")).to_have_text(["Never ended: a > wait", "No outcome: b"])
    assert "never ended: a > wait\nno outcome: b\n" in project.klaus("history", "show", "--text").out
    page.goto("/")
    page.get_by_label("Flow").select_option("a")
    page.wait_for_url("**flow=a*")
    expect(page.locator("tbody .badge")).to_have_text(["incomplete"])


def test_a_run_in_which_a_flow_did_not_load_is_found_by_that_flow(project, page):
    project.flow("a", get("/echo"))
    project.pytest().expect(0)
    for name in ("a", "new"):
        project.write(f"flows/{name}.yaml", "name: x\nsteps:\n  - {name: x, request: 3}\n")
    project.pytest().expect(2)
    page.goto("/?flow=a")
    expect(page.locator("tbody .badge")).to_have_text(["error", "passed"])
    page.get_by_label("Flow").select_option("flows/new.yaml")
    expect(page.locator("tbody .badge")).to_have_text(["error"])


@posix_only
def test_a_stopped_run_with_jobs_has_all_its_flows(project, page):
    for name in "abc":
        project.flow(name, get("/echo"), get("/hold"))
    process = project.start("-m", "pytest", "--klaus-jobs=3")
    wait_until(lambda: project.api.paths.count("/hold") == 3)
    process.terminate()
    assert "3 flows (3 errors), 6 steps (3 passed, 3 errors)" in finish(process).expect(143).out
    page.goto("/")
    expect(page.locator("tbody .badge")).to_have_text("stopped")
    expect(page.locator("tbody td").nth(2)).to_contain_text("3 passed 3 errors")
    expect(page.locator("tbody td").nth(3)).to_have_text("3 flows")


@pytest.mark.parametrize("address", ["/compare", "/runs/latest"])
def test_a_long_difference_expands_and_leads_to_its_step(project, page, address):
    store(project, [line(1, body={"text": "old " + "x" * 900 + " its end"})])
    store(project, [line(2, status="failed", body={"text": "new"})])
    page.goto(address)
    expect(page.get_by_text("its end")).to_be_hidden()
    page.get_by_text("the whole value").click()
    expect(page.get_by_text("its end")).to_be_visible()
    page.get_by_role("link", name="Before", exact=True).click()
    assert f"/runs/{run_id(1)}/steps/" in page.url


def test_tabs_and_line_breaks_are_shown_as_sent(project, page):
    text = "a\tb\nc\\td"
    store(project, [line(1, body=text, events=[{"data": text}])])
    page.goto("/runs/latest")
    page.locator(".step").click()
    assert [page.locator(place).inner_text() for place in (".exchange .text", ".items code")] == [text, text]


def test_next_step_goes_through_an_inner_flow_in_a_loop_as_the_runs_page_does(project, page):
    project.flow("_inner", get("/echo", "one"), get("/echo", "two"))
    project.flow("a", {"name": "each", "flow": "_inner.yaml", "forEach": [1, 2]}, get("/echo", "last"))
    project.pytest().expect(0)
    page.goto("/runs/latest")
    listed = page.locator("a.step").evaluate_all("links => links.map(link => link.href)")
    page.goto(listed[0])
    for address in listed[1:]:
        page.get_by_role("link", name="Next step").click()
        page.wait_for_url(address)
    assert len(listed) == 7


def test_a_caller_comes_before_its_inner_steps_also_within_one_millisecond(project):
    names = ["first", "a / b / read", "a / b", "a / write", "a", "last"]
    store(project, [line(1, name, at=START) for name in names])
    shown = [step["step"] for step in project.klaus("history", "show").json]
    assert shown == ["first", "a", "a / b", "a / b / read", "a / write", "last"]
