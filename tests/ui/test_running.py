"""Starting, following and stopping a run from the browser."""

import os
import signal
from contextlib import ExitStack

import pytest
from playwright.sync_api import expect

from pytest_klaus.ui.processes import OneFlow, RunProcess
from tests.support.project import failing, finish, get, posix_only, wait_until
from tests.support.ui import ended, running_ui


def add_options(project, text):
    project.write("pytest.ini", f"{project.read('pytest.ini').rstrip()} {text}\n")


def run(page, name):
    page.get_by_role("button", name=f"Run {name}", exact=True).click()


def test_a_row_names_the_environment_that_addopts_chose(project, page, ui):
    project.yaml("environments/local.yaml", {"who": "local"})
    project.yaml("environments/prod.yaml", {"$protected": "readonly"})
    project.flow("a", get("/echo"), env="local")
    add_options(project, "--klaus-env=prod")
    page.goto("/flows")
    expect(page.locator(".listed")).to_contain_text("1 step · prod")
    expect(page.locator(".listed .badge")).to_have_text("protected")
    expect(page.get_by_role("button", name="Run all")).to_be_disabled()
    assert (ui.start(file="flows/a.yaml").status_code, project.api.requests) == (403, [])
    page.get_by_label("Environment").select_option("local")
    expect(page.locator(".listed")).to_contain_text("1 step · local")


@pytest.mark.parametrize("protection", [True, "readonly"])
@pytest.mark.parametrize("options", ["", "--klaus-jobs=3", "-p xdist -n 2"])
def test_the_process_itself_refuses_a_protected_environment(project, ui, protection, options):
    project.yaml("environments/prod.yaml", {"$protected": protection})
    project.flow("a", get("/echo/open"))
    project.flow("b", get("/echo/b"), env="prod")
    project.flow("c", get("/echo/c"), needs=["b.yaml"])
    add_options(project, f"--klaus-allow-protected {options}")
    assert 'class="badge passed"' in ended(ui, ui.start())
    (named := RunProcess("1", OneFlow(project.folder / "flows/c.yaml", "c"), None)).run(project.folder)
    assert "is protected: nothing is sent from the UI" in named.output
    assert project.api.paths == ["/echo/open"]


@pytest.mark.parametrize("options", ['-m "not slow"', "-k other --deselect=flows/a.yaml", "--lf", "--sw", "flows"])
def test_a_flows_button_runs_that_flow_whatever_addopts_select(project, ui, options):
    project.flow("a", get("/echo/a"), tags=["slow"])
    project.flow("b", failing())
    project.pytest("flows/b.yaml", "--sw").expect(2)
    add_options(project, options)
    assert 'class="badge passed"' in ended(ui, ui.start(file="flows/a.yaml"))
    assert project.api.paths[1:] == ["/echo/a"]


def test_run_all_is_not_only_what_failed_last(project, ui):
    project.flow("a", get("/echo/a"))
    project.flow("b", failing())
    project.pytest("flows/b.yaml").expect(1)
    add_options(project, "--lf")
    ended(ui, ui.start())
    assert len(project.api.paths) == 3


def test_the_environment_chosen_beats_a_file_in_addopts(project, ui):
    for name in ("usual", "environments/chosen"):
        project.yaml(f"{name}.yaml", {"who": name.rpartition("/")[2]})
    project.flow("a", get("/echo/{{who}}"))
    add_options(project, "--klaus-env-file=usual.yaml")
    for form in ({}, {"env": "chosen"}):
        ended(ui, ui.start(**form))
    assert project.api.paths == ["/echo/usual", "/echo/chosen"]


def test_the_page_follows_a_data_file_and_a_module(project, page):
    project.flow("a", get("/echo/{{n}}"), data="rows.csv")
    project.write("flows/conftest.py", "import helper")
    project.write("flows/helper.py", "1 / 0")
    page.goto("/flows")
    expect(page.locator(".output")).to_contain_text("ZeroDivisionError")
    project.write("flows/helper.py", "")
    expect(page.locator(".output")).to_have_count(0)
    expect(page.locator(".listed .badge")).to_have_text("invalid")
    project.write("flows/rows.csv", "n\n1\n2\n")
    expect(page.locator(".listed")).to_contain_text("2 rows")
    run(page, "all")
    expect(page.locator("h1 .badge")).to_have_text("passed")


def test_in_a_new_project_it_finds_the_history_that_pytest_makes_beside_it(project, visit):
    project.flow("a", get("/echo"))
    with running_ui(project, cwd="flows") as ui, visit(ui) as page:
        project.pytest(cwd="flows").expect(0)
        expect(page.locator("tbody .badge")).to_have_text("passed")
        ended(ui, ui.start(file="a.yaml"))
    assert not (project.folder / ".klaus").exists()


@posix_only
@pytest.mark.parametrize("is_stopped_first", [True, False])
def test_quitting_the_ui_lets_the_cleanup_finish(project, is_stopped_first):
    project.flow("a", get("/hold"), get("/meet?n=2", "clean", always=True))
    with running_ui(project, start_new_session=True) as ui:
        address = ui.base + ui.start().headers["Location"]
        wait_until(lambda: project.api.paths)
        if is_stopped_first:
            ui.session.post(f"{address}/stop", timeout=60)
            wait_until(lambda: len(project.api.paths) == 2)
        os.killpg(ui.process.pid, signal.SIGINT)
        assert b"waiting for its cleanup" in ui.process.stderr.readline()
        wait_until(lambda: len(project.api.paths) == 2)
        ui.session.get(f"{project.api.url}/meet?n=2", timeout=60)
        assert ui.process.wait(60) == 0
    assert project.statuses() == {"/hold": "error", "clean": "passed"}


def test_run_all_runs_what_pytest_would(project, page):
    for name in ("users[id]", "old/wipe", "skipped/wipe"):
        project.flow(name, get(f"/echo/{name[:3]}"))
    project.flow("slow", get("/echo/slow"), tags=["slow"])
    project.write("conftest.py", 'collect_ignore = ["flows/old"]')
    add_options(project, '--ignore=flows/skipped -m "not slow" --klaus-run-id=theirs --junitxml=junit.xml')
    page.goto("/flows")
    expect(page.locator(".listed", has_text="only if it is named")).to_have_count(3)
    assert not (project.folder / "junit.xml").exists()
    for button, paths in (("1 of 4", ["use"]), ("users[id]", ["use"] * 2), ("old/wipe", ["use", "use", "old"])):
        page.goto("/flows")
        run(page, button)
        expect(page.locator("h1 .badge")).to_have_text("passed")
        expect(page.get_by_role("button", name="Stop")).to_be_hidden()
        assert project.api.paths == [f"/echo/{path}" for path in paths]


def test_after_back_the_environment_shown_is_used_and_a_choice_is_remembered(project, page):
    for name in ("one", "two"):
        project.yaml(f"environments/{name}.yaml", {"who": name})
    project.flow("a", get("/echo/{{who}}"))
    page.goto("/flows")
    for name in ("one", "two"):
        page.get_by_label("Environment").select_option(name)
        page.wait_for_url(f"**env={name}")
    page.go_back()
    expect(page.get_by_label("Environment")).to_have_value("one")
    run(page, "a")
    expect(page.locator("h1 .badge")).to_have_text("passed")
    page.get_by_role("link", name="Flows").click()
    expect(page.get_by_label("Environment")).to_have_value("one")
    assert project.api.paths == ["/echo/one"]


def test_the_page_follows_edits_and_a_double_click_is_one_run(project, page, ui):
    path = project.flow("a", get("/hold"))
    page.goto("/flows")
    project.write("flows/a.yaml", "name: a\nsteps:\n  - {name: x, request: 3}\n")
    expect(page.locator(".listed .badge")).to_have_text("invalid")
    path.unlink()
    project.flow("b", get("/hold"))
    expect(page.locator(".listed strong")).to_have_text(["b"])
    assert "Nothing was started: flows/a.yaml is no longer there" in ui.start(file="flows/a.yaml").text
    page.get_by_role("button", name="Run b").dblclick()
    expect(page.locator("h1 .badge")).to_have_text("running")
    assert page.url.endswith(ui.start(file="flows/b.yaml").headers["Location"])
    assert ui.start().status_code == 409
    project.api.released = True
    expect(page.locator("h1 .badge")).to_have_text("passed")
    assert project.api.paths == ["/hold"]


@posix_only
def test_stop_runs_the_cleanup_however_often_it_is_pressed(project, page, ui):
    project.flow("a", get("/hold"), get("/echo/never"), get("/meet?n=2", "clean", always=True))
    page.goto("/flows")
    run(page, "all")
    wait_until(lambda: project.api.paths)
    page.get_by_role("button", name="Stop").click()
    expect(page.get_by_role("button", name="Stopping")).to_be_disabled()
    wait_until(lambda: len(project.api.paths) == 2)
    ui.session.post(f"{page.url}/stop", timeout=60)
    ui.session.get(f"{project.api.url}/meet?n=2", timeout=60)
    expect(page.locator(".problems")).to_contain_text("interrupted by SIGTERM")
    assert project.statuses() == {"/hold": "error", "/echo/never": "skipped", "clean": "passed"}


def test_a_run_that_is_stopped_as_it_starts_sends_nothing(project):
    project.flow("a", get("/echo"))
    process = RunProcess("1", None, None)
    process.stop()
    process.run(project.folder)
    assert (bool(process.exit_code), process.reply.status, project.lines()) == (True, None, [])


@pytest.mark.parametrize("options", [["--klaus-jobs=2"], ["-p", "xdist", "-n", "2"]], ids=" ".join)
def test_a_live_page_keeps_a_selection_and_what_is_unfolded(project, page, options):
    project.flow("a", *(get("/echo", f"step {number}") for number in range(31)))
    project.flow("b", get("/echo", "first"), get("/hold"), failing())
    process = project.start("-m", "pytest", *options)
    page.locator(".row-link").click()
    flow, other = (page.locator(".flow", has=page.get_by_text(name, exact=True)) for name in "ab")
    expect(flow.locator("summary.passed")).to_contain_text("31 steps")
    expect(other.locator("summary")).to_have_class("line running")
    flow.evaluate("flow => flow.open = false")
    flow.locator("summary").click()
    flow.locator(".name", has_text="step 7").evaluate("name => getSelection().selectAllChildren(name)")
    project.api.released = True
    expect(page.locator("h1 .badge")).to_have_text("failed")
    expect(page.locator(".flow > summary strong")).to_have_text(["b", "a"])
    expect(page.get_by_text("step 7")).to_be_visible()
    assert page.evaluate("getSelection().toString()").strip() == "step 7"
    finish(process).expect(1)


def test_a_flow_of_a_killed_run_has_not_passed(project, page):
    project.flow("a", get("/echo"), get("/hold"))
    with project.start("-m", "pytest") as process:
        page.locator(".row-link").click()
        expect(page.locator(".step")).to_have_count(1)
        process.kill()
    expect(page.locator("h1 .badge")).to_have_text("incomplete")
    expect(page.locator(".flow summary")).to_have_class("line incomplete")


@pytest.mark.parametrize(
    ("step", "status"), [(get("/echo"), "passed"), (get("/echo", **{"if": "{{ base == 'x' }}"}), "skipped")]
)
def test_without_history_the_status_is_still_the_runs_own(project, ui, step, status):
    project.config(run={"history": False})
    project.flow("a", step)
    assert f'class="badge {status}"' in ended(ui, ui.start())


def test_started_in_a_subfolder_it_shares_the_projects_history(project):
    project.flow("a", get("/echo"))
    with running_ui(project, cwd="flows") as ui:
        ended(ui, ui.start(file="flows/a.yaml"))
        project.pytest().expect(0)
        page = ui.get("/").text
    assert (page.count("badge passed"), f"<code>{project.folder / '.klaus'}</code>" in page) == (2, True)
    assert not (project.folder / "flows/.klaus").exists()


def test_a_conftest_that_cannot_load_is_shown_beside_the_flows(project, ui):
    project.flow("a", get("/echo"))
    project.write("conftest.py", "import not_installed")
    assert "not_installed" in ui.get("/flows").text


def test_a_page_says_when_its_server_is_gone_or_new(project, visit):
    with (
        ExitStack() as server,
        visit(first := server.enter_context(running_ui(project)), expects_refusals=True) as page,
    ):
        page.goto("/trends")
        server.close()
        expect(page.get_by_role("alert")).to_contain_text("does not answer")
        second = server.enter_context(running_ui(project, f"--port={first.base.rpartition(':')[2]}"))
        expect(page.get_by_role("alert")).to_contain_text("was restarted")
        page.request.get(second.url)
        expect(page.get_by_role("alert")).to_be_hidden()


def test_each_flow_of_a_file_has_its_own_button(project, page):
    step = 'steps: [{{name: s, request: {{method: GET, url: "{{{{base}}}}/echo/{0}"}}}}]'
    project.write("flows/all.yaml", "\n---\n".join(f"name: {name}\n{step.format(name)}" for name in "ab"))
    page.goto("/flows")
    expect(page.locator(".listed")).to_have_count(2)
    run(page, "b")
    expect(page.locator(".heading .badge")).to_have_text("passed", timeout=30_000)
    assert project.api.paths == ["/echo/b"]
