import html
import os
import re
from datetime import timedelta

import requests

from tests.support.project import get, posix_only, wait_until
from tests.support.stored import START, line, run_id, store
from tests.support.ui import ended

ROUTES = ("/", "/runs/latest", "/compare", "/trends", "/flows", "/changes", "/static/app.js", "/unknown")


def test_every_route_needs_the_token_which_becomes_a_strict_cookie(project, ui):
    with requests.Session() as stranger:
        stranger.trust_env = False
        assert {stranger.get(f"{ui.base}{route}?token=wröng").status_code for route in ROUTES} == {401}
        assert stranger.post(f"{ui.base}/flows/run").status_code == 401
        admitted = stranger.get(ui.url.replace("/?", "/trends?flow=a&"), allow_redirects=False)
    assert ui.base.startswith("http://127.0.0.1:")
    assert (admitted.status_code, admitted.headers["Location"]) == (303, "/trends?flow=a")
    assert re.search("HttpOnly.*SameSite=Strict", admitted.headers["Set-Cookie"])
    assert all("default-src 'none'" in ui.get(route).headers["Content-Security-Policy"] for route in ROUTES)


def test_a_foreign_host_or_origin_is_refused(project, ui):
    project.flow("a", get("/echo"))
    cookie = "; ".join(f"{name}={value}" for name, value in ui.session.cookies.items())
    assert ui.get("/", headers={"Host": "rebound.test", "Cookie": cookie}).status_code == 403
    for headers in (
        {"Origin": "http://other.test"},
        {"Origin": project.api.url},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "same-site"},
    ):
        assert ui.start(headers).status_code == 403
    assert ui.start({"Origin": ui.base}).status_code == 303
    wait_until(lambda: "badge passed" in ui.get("/").text)


@posix_only
def test_only_unprotected_flows_inside_the_project_can_run(project, ui, tmp_path_factory):
    outside = tmp_path_factory.mktemp("outside") / "a.yaml"
    outside.write_bytes(project.flow("inside", get("/echo")).read_bytes())
    os.symlink(outside, project.folder / "flows/link.yaml")
    project.yaml("environments/live.yaml", {"$protected": True})
    project.yaml("environments/careful.yaml", {"$protected": "readonly"})
    project.flow("own", get("/echo"), env="live")
    for file in (str(outside), os.path.relpath(outside, project.folder), "flows/link.yaml", "--allow-protected"):
        assert ui.start(file=file).status_code == 404
    assert [ui.start(env=env).status_code for env in ("live", "careful", "../environments/live")] == [403, 403, 400]
    assert ui.start(file="flows/own.yaml").status_code == 403
    assert project.api.requests == []
    ended(ui, ui.start())
    assert [line["file"] for line in project.lines()] == ["flows/inside.yaml"]


def test_paging_drops_and_repeats_nothing_while_runs_arrive(project, ui):
    store(project, [line(run, at=START + timedelta(hours=run // 7 * 9)) for run in range(130)])
    seen, address = [], "/"
    while address:
        page = ui.get(html.unescape(address)).text
        seen += re.findall(r'href="/runs/([^"]+)"', page)
        address = "".join(re.findall(r'rel="next" href="([^"]+)"', page))
        store(project, [line(1000 + len(seen), at=START + timedelta(days=30))])
    assert seen == [run_id(run) for run in reversed(range(130))]


def test_a_bad_address_is_a_page_not_a_crash(project, ui):
    store(project, [line(1)])
    expected = {
        "/runs/nope": 404,
        "/runs/latest/steps/x": 404,
        "/?before=x": 400,
        "/compare?a=latest": 200,
        "/trends?page=x": 200,
    }
    assert {path: ui.get(path).status_code for path in expected} == expected


def test_a_busy_port_is_one_line(project):
    result = project.klaus("ui", "--no-open", "--port", project.api.port).expect(1)
    assert (result.err.count("\n"), "cannot listen on 127.0.0.1" in result.err) == (1, True)


def test_without_the_extra_one_line_says_what_to_install(project):
    hidden = "import sys; sys.modules['flask'] = None; from pytest_klaus.cli.main import main; main()"
    assert (
        project.python("-c", hidden, "ui").expect(1).err
        == 'klaus: klaus ui needs the ui extra: pip install "pytest-klaus[ui]"\n'
    )
