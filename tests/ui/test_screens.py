"""Each screen, driven in Chromium."""

import json

import pytest
from playwright.sync_api import expect

from tests.support.project import failing, finish, get
from tests.support.stored import line, store

MARKUP = '<img src=x onerror="document.title=1"></pre></code><script>document.title=1</script>'


@pytest.fixture
def history(project):
    def order(run, status="passed", total=12):
        check = {"ok": total == 12, "kind": "body.equals", "expected": 12, "actual": total, "message": "$.total"}
        return line(
            run, "order", status, body={"id": run, "total": total, "items": [{"sku": "tea"}]}, assertions=[check]
        )

    store(project, [line(run, "wobbly", ("failed", "passed")[run % 2], flow="ping") for run in range(1, 6)])
    store(project, [line(6, "wobbly", flow="ping"), *map(order, range(2, 6)), order(6, "failed", 13)])


def test_empty_screens_say_what_to_do(page):
    for path, words in {
        "/": "pytest flows/",
        "/trends": "pytest flows/",
        "/compare": "twice",
        "/flows": "klaus init",
    }.items():
        page.goto(path)
        expect(page.locator(".empty")).to_contain_text(words)


def test_runs_can_be_filtered_and_the_address_keeps_the_filter(history, page):
    expect(page.locator("tbody .badge")).to_have_text(["failed", "passed", "failed", "passed", "failed", "passed"])
    page.get_by_label("Outcome").select_option("passed")
    page.wait_for_url("**status=passed")
    page.get_by_label("Flow").select_option("orders")
    page.wait_for_url("**flow=orders*")
    page.reload()
    expect(page.locator("tbody .badge")).to_have_text(["passed"] * 4)
    page.get_by_label("Outcome").select_option("failed")
    expect(page.locator("tbody tr")).to_contain_text(["orders"])
    expect(page.locator("tbody .badge")).to_have_text(["failed"])
    page.go_back()
    expect(page.locator("tbody tr")).to_have_count(4)
    expect(page.get_by_label("Outcome")).to_have_value("passed")


def test_from_the_list_to_a_failed_step_by_keyboard(history, page):
    page.keyboard.press("j")
    page.keyboard.press("Enter")
    expect(page.locator(".flow summary strong")).to_have_text(["orders", "ping"])
    expect(page.locator(".explanation ins:visible")).to_have_text("13")
    for key in ("j", "j", "Enter"):
        page.keyboard.press(key)
    expect(page.locator(".assertions tbody td code")).to_have_text(["12", "13"])
    expect(page.locator(".differences td code")).to_have_text(["response.body.total", "response.body.id"])
    expect(page.locator("tr.noise")).to_be_hidden()
    page.get_by_text("1 noisy value").click()
    expect(page.locator("tr.noise")).to_be_visible()
    page.locator(".json summary", has_text="items").click()
    expect(page.get_by_text('"tea"')).to_be_hidden()
    page.get_by_role("button", name="Copy as curl").click()
    expect(page.get_by_role("button", name="Copied")).to_be_visible()
    assert page.evaluate("navigator.clipboard.readText()") == "curl -sS http://api.test/orders"


def test_an_expected_value_names_its_matcher(project, page):
    check = {"ok": True, "kind": "body.gt", "expected": 0, "actual": 6, "message": "$.price"}
    store(project, [line(1, "price", assertions=[check])])
    page.goto("/runs/latest")
    page.locator("a.step").click()
    expect(page.locator(".assertions td")).to_have_text(["$.price", "gt 0", "6"])


def test_a_comparison_hides_noise_until_asked(history, page):
    page.goto("/runs/latest")
    page.get_by_role("link", name="Compare with the run before").click()
    expect(page.locator("td code")).to_have_text(["status", "response.body.total"])
    page.get_by_label("Show noise").click()
    expect(page.locator("tr.noise code")).to_have_text(["response.body.id"])


def test_trends_put_flaky_steps_on_top(history, page):
    page.goto("/trends")
    expect(page.locator(".trend strong")).to_have_text(["wobbly", "order"])
    expect(page.locator(".trend").first.locator(".bar")).to_have_count(6)
    page.locator(".trend").first.locator(".chart a.failed").last.click()
    expect(page.locator("h1")).to_have_text("wobbly failed")
    expect(page.locator(".crumbs")).to_contain_text("00000004")


def test_a_run_started_from_flows_appears_step_by_step(project, page):
    project.yaml("environments/stage.yaml", {"who": "stage"})
    project.flow("slow", get("/echo/{{who}}", "first"), get("/hold", "second"))
    project.flow("broken", {"name": "a", "use": "missing.yaml"})
    page.goto("/flows")
    expect(page.locator(".listed pre")).to_contain_text('the file "missing.yaml" does not exist')
    page.get_by_label("Environment").select_option("stage")
    page.wait_for_url("**env=stage")
    page.get_by_role("button", name="Run 1 of 2").click()
    expect(page.locator(".step .name")).to_have_text(["first"])
    expect(page.locator("h1 .badge")).to_have_text("running")
    project.api.released = True
    expect(page.locator(".step .name")).to_have_text(["first", "second"])
    expect(page.locator("h1 .badge")).to_have_text("error")
    expect(page.locator(".problems")).to_contain_text("flows/broken.yaml")
    assert project.api.paths[0] == "/echo/stage"


def test_a_run_that_fails_outside_its_steps_says_why(project, page):
    project.flow("a", get("/echo"), fixtures=["unknown"])
    page.goto("/flows")
    page.get_by_role("button", name="Run a", exact=True).click()
    expect(page.locator(".output")).to_contain_text('there is no fixture "unknown"')
    expect(page.locator("h1 .badge")).to_have_text("error")


def test_a_run_started_from_a_terminal_appears_too(project, page):
    project.flow("a", get("/echo", "first"), get("/hold", "second"), failing())
    process = project.start("-m", "pytest")
    page.locator(".row-link").click()
    expect(page.locator(".step .name")).to_have_text(["first"])
    project.api.released = True
    expect(page.locator("h1 .badge")).to_have_text("failed")
    finish(process).expect(1)


def test_recorded_text_is_never_markup_on_any_screen_or_in_the_export(project, page):
    texts = {
        "events": [{"event": MARKUP, "data": MARKUP}],
        "env": MARKUP,
        "file": MARKUP,
        "error": MARKUP,
        "flow": MARKUP,
    }
    talk = {"method": "WS", "url": "javascript:document.title=1", "headers": {MARKUP: MARKUP}, "body": [MARKUP]}
    store(project, [line(1, MARKUP, body=MARKUP, **texts), line(2, MARKUP, "failed", body={MARKUP: [MARKUP]}, **texts)])
    store(project, [line(2, "talk", request=talk, body=["heard"])])
    project.klaus("history", "export", "latest", "--format", "html", "-o", "run.html").expect(0)
    page.goto("/runs/latest")
    steps = [link.get_attribute("href") for link in page.locator("a.step").all()]
    for address in ("/", "/runs/latest", *steps, "/compare", "/trends", (project.folder / "run.html").as_uri()):
        page.goto(address)
        expect(page.locator("main")).to_contain_text("<img src=x")
        assert page.locator("main img, main script, a[href^=javascript]").count() == 0
    expect(page.locator("details[open] > .explanation .items li")).to_contain_text(["event: <img"])
    assert page.locator("link, a[href^='/']").count() == 0
    assert page.evaluate("getComputedStyle(document.body).margin") == "0px"


@pytest.mark.parametrize(
    "body", ["x" * 10 * 2**20, [{"n": n, "text": "x" * 80} for n in range(100_000)]], ids=["text", "JSON"]
)
def test_a_ten_mebibyte_body_makes_a_small_page(project, page, body):
    store(project, [line(1, body=body)])
    page.goto("/runs/latest")
    page.locator("a.step").click()
    expect(page.locator(".exchange")).to_contain_text("more")
    assert len(page.content()) < 300_000
    whole = page.get_by_role("link", name="Download the whole line").get_attribute("href")
    assert page.request.get(whole).json()["response"]["body"] == body
    page.locator("a.more").click()
    expect(page.locator("details.more[open] pre")).to_be_visible()
    rest = page.locator("details.more pre").evaluate_all("folds => folds.map(fold => fold.textContent)")
    if isinstance(body, str):
        assert page.locator(".text").evaluate("text => text.firstChild.length") + sum(map(len, rest)) == len(body)
    else:
        assert [json.loads(row.partition(": ")[2]) for fold in rest for row in fold.split("\n")] == body[200:]


def test_both_themes_and_a_narrow_window(history, page):
    background = "getComputedStyle(document.body).backgroundColor"
    light = page.evaluate(background)
    page.get_by_role("button", name="Switch between light and dark").click()
    page.set_viewport_size({"width": 360, "height": 640})
    page.goto("/runs/latest")
    step = page.locator("a.step").first.get_attribute("href")
    for address in ("/", "/runs/latest", step, "/compare", "/trends", "/flows"):
        page.goto(address)
        assert (page.evaluate(background) != light, page.evaluate("document.documentElement.scrollWidth")) == (
            True,
            360,
        )
