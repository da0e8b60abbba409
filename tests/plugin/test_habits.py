"""What a pytest user expects of any test."""

import json
import re
from xml.etree import ElementTree

import pytest

from tests.support.project import failing, get
from tests.support.raw import refusing_port

HEAVY = ("requests", "urllib3", "yaml", "jsonschema", "msgspec", "websocket", "regex", "rich", "click", "flask")
RECORD_REPORTS = """
import json
def pytest_runtest_logreport(report):
    if report.when == "call":
        with open("reports.jsonl", "a", encoding="utf-8") as file:
            step = getattr(getattr(report, "context", None), "msg", None)
            print(json.dumps([step, report.outcome, report.longreprtext]), file=file)
"""


@pytest.fixture
def mixed(project):
    project.flow(
        "bad", get("/echo/first", "first"), failing(), get("/echo/never", "after"), get("/echo/tidy", always=True)
    )
    project.flow(
        "good", get("/count", "one"), get("/echo", "unwanted", **{"if": "steps.one.status == failed"}), tags=["smoke"]
    )
    return project


def last_line(result):
    return re.sub(r" in [\d.]+s.*", "", result.out.splitlines()[-1].strip("= "))


def reports(project):

    return [json.loads(line) for line in project.read("reports.jsonl").splitlines()]


@pytest.mark.parametrize("options", [[], ["-q"], ["-p", "xdist", "-n2"]], ids=str)
def test_a_failure_is_counted_once_and_printed_once(mixed, options):
    result = mixed.pytest(*options, env={"CI": "true"}).expect(1)
    assert last_line(result) == "1 failed, 1 passed"
    assert result.out.count("  request   GET") == 1
    assert "2 flows (1 passed, 1 failed), 6 steps (3 passed, 1 failed, 2 skipped)" in result.out
    assert ".py" not in result.out


def test_each_step_is_a_subtest(mixed):
    mixed.write("conftest.py", RECORD_REPORTS)
    result = mixed.pytest("-v", "-k", "bad").expect(1)
    found = [(step, outcome) for step, outcome, _ in reports(mixed)]
    assert found == [
        ("first", "passed"),
        ("bad", "failed"),
        ("after", "skipped"),
        ("/echo/tidy", "passed"),
        (None, "failed"),
    ]
    assert "flows/bad.yaml::bad SUBFAILED[bad]" in result.out
    assert last_line(result).startswith("1 failed, 1 deselected")


def test_selection_by_keyword_marker_and_last_failure(mixed):
    assert last_line(mixed.pytest("-k", "good")) == "1 passed, 1 deselected"
    assert last_line(mixed.pytest("--strict-markers", "-m", "klaus and smoke")) == "1 passed, 1 deselected"
    mixed.pytest().expect(1)
    assert last_line(mixed.pytest("--lf")).startswith("1 failed")
    assert mixed.lines()[-1]["flow"] == "bad"


def test_each_of_many_tags_is_a_registered_marker(project):
    project.write("pytest.ini", project.read("pytest.ini") + "markers = own: the user's\n")
    project.write("test_z.py", "import pytest\n@pytest.mark.own\n@pytest.mark.tag3\ndef test_z():\n    pass\n")
    for number in range(20):
        project.flow(f"f{number}", get("/echo"), tags=[f"tag{number}"])
    result = project.pytest("--strict-markers", "-Werror", "-m", "tag3 or tag19").expect(0)
    assert last_line(result) == "3 passed, 18 deselected"


def test_a_tag_never_acts_as_a_marker(project):
    project.flow("a", failing(), tags=["skip", "xfail", "timeout", "_x", "p:1", "two words"])
    assert last_line(project.pytest("--strict-markers", "-Werror", "-p", "timeout", "-k", "p:1")) == "1 failed"


@pytest.mark.parametrize("options", [[], ["--klaus-subtests=on", "-v"]], ids=str)
def test_exitfirst_lets_the_flow_clean_up(mixed, options):
    mixed.pytest("-x", *options).expect(1)
    assert mixed.api.paths == ["/echo/first", "/reply?status=500", "/echo/tidy"]


@pytest.mark.parametrize("options", [[], ["-p", "xdist", "-n1"]], ids=str)
def test_maxfail_counts_flows(mixed, options):
    assert last_line(mixed.pytest("--maxfail=2", *options).expect(1)) == "1 failed, 1 passed"


def test_collecting_sends_and_writes_nothing(project):
    project.write(
        "flows/a.yaml", '# comment\n\nname: "x[1]::y"\ndata: [{n: 1}, {n: 2}]\nsteps:\n- {name: s, use: _b.yaml}\n'
    )
    project.flow("_b", failing())
    project.write(
        "conftest.py", "def pytest_itemcollected(item):\n    print('at', item.location, hasattr(item, 'callspec'))\n"
    )
    out = project.pytest("--collect-only", "-q", "-s", "--klaus-junit=steps.xml").expect(0).out
    assert re.findall(r"(?m)^flows/.*", out) == ["flows/a.yaml::x(1):y #1", "flows/a.yaml::x(1):y #2"]
    assert "a.yaml', 2, 'x(1):y #1') False" in out
    assert project.api.requests == []
    assert not {".klaus", "steps.xml"} & {path.name for path in project.folder.iterdir()}
    assert last_line(project.pytest("flows/a.yaml::x(1):y #2")) == "1 failed"
    project.pytest("--lf").expect(1)
    assert [line["iteration"] for line in project.lines()] == [2, 2]


def test_durations_list_each_flow_once(mixed):
    out = mixed.pytest("--durations=0", "--durations-min=0").expect(1).out
    assert len(re.findall(r"s call +flows/", out)) == 2


def test_xfail_marks(mixed):
    mark = "import pytest\ndef pytest_itemcollected(item):\n    item.add_marker(pytest.mark.xfail(strict=True))\n"
    mixed.write("conftest.py", mark)
    assert last_line(mixed.pytest("-k", "bad", "--klaus-junit=steps.xml").expect(0)) == "1 deselected, 1 xfailed"
    assert ElementTree.parse(mixed.folder / "steps.xml").getroot().get("failures") == "0"
    assert mixed.klaus("run", "flows/bad.yaml").expect(0).json["status"] == "skipped"
    assert "XPASS(strict)" in mixed.klaus("run", "flows/good.yaml").expect(4).json["flows"][0]["error"]


def test_a_timeout_fails_the_flow_and_its_cleanup_runs(project):
    project.flow("a", get("/hold", "stuck"), get("/echo/never"), get("/echo/tidy", always=True))
    result = project.pytest("-p", "timeout", "--timeout=2")
    assert (last_line(result), project.api.paths) == ("1 failed", ["/hold", "/echo/tidy"])
    assert "Timeout" in project.errors()["stuck"] and "Timeout" in result.out


def test_a_rerun_that_passes_is_green(project):
    project.flow("_login", get("/count", check={"body": [{"path": "$.count", "equals": 2}]}))
    project.flow("a", get("/echo"), needs=["_login.yaml"])
    result = project.pytest("-p", "rerunfailures", "--reruns=1").expect(0)
    assert last_line(result) == "1 passed, 1 rerun"
    assert "2 flows (2 passed)" in result.out


def test_a_needed_fragments_failure_is_explained_once(project):
    project.flow("_login", failing("sign in"))
    for name in "ab":
        project.flow(name, get("/echo"), needs=["_login.yaml"])
    out = project.pytest().expect(1).out
    assert (out.count('in the flow "_login", step "sign in"'), out.count("  request   GET")) == (2, 1)


def test_junit_reports_by_flow_and_by_step(mixed):
    mixed.pytest("--junitxml=flows.xml", "--klaus-junit=out/steps.xml").expect(1)
    suite = ElementTree.parse(mixed.folder / "flows.xml").find("testsuite")
    assert [suite.get(key) for key in ("tests", "failures", "skipped")] == ["2", "1", "0"]
    assert [[child.tag for child in case] for case in suite] == [["failure"], []]
    assert "expected 200, got 500" in suite.find("*/failure").text
    steps = ElementTree.parse(mixed.folder / "out/steps.xml").getroot()
    assert [steps.get(key) for key in ("tests", "failures", "skipped")] == ["6", "1", "2"]
    assert steps.find("*/testcase/failure/..").get("name") == "bad"


def test_an_editor_that_keeps_the_first_report_sees_the_failure(mixed):
    mixed.write("vscode_pytest.py", RECORD_REPORTS)
    mixed.pytest("-p", "vscode_pytest", "-k", "bad").expect(1)
    ((step, outcome, text),) = reports(mixed)
    assert (step, outcome, "expected 200, got 500" in text) == (None, "failed", True)


def test_an_editor_that_shows_only_the_exception_gets_the_place_of_a_broken_flow(project):
    project.write("flows/a.yaml", "name: a\nsteps:\n  - name: s\n    request: {method: GET, url: x, heders: {}}\n")
    project.write(
        "conftest.py",
        """
        def pytest_exception_interact(call):
            with open("shown.txt", "w", encoding="utf-8") as file:
                file.write(call.excinfo.exconly())
        """,
    )
    assert project.pytest("--collect-only").code == 2
    assert re.search(r"a\.yaml:4\b.*heders", project.read("shown.txt"))


@pytest.mark.parametrize("options", [[], ["--self-contained-html", "-v"], ["-p", "xdist", "-n1"]], ids=str)
def test_pytest_html_sees_one_test_per_flow(mixed, options):
    pytest.importorskip("pytest_html")
    plugins = ["-p", "pytest_metadata.plugin", "-p", "pytest_html.plugin"]
    mixed.pytest(*plugins, "--html=report.html", *options).expect(1)
    page = mixed.read("report.html")
    counts = dict(re.findall(r'<span class="(failed|passed|skipped)">(\d+) ', page))
    assert counts == {"failed": "1", "passed": "1", "skipped": "0"}
    assert "expected 200, got 500" in page


def test_a_failing_row_shows_its_values_masked(project):
    rows = [
        {"code": 200, "user": "ann", "password": "first-secret"},
        {"code": 500, "user": "bob", "password": "hush-2"},
    ]
    project.flow("a", get("/reply?status={{code}}", "read", 200), data=rows, secrets=["password"])
    for text in (project.pytest("-vv").expect(1).text, project.run("--text").expect(4).text):
        assert 'row 2: {"code":500,"user":"bob","password":"***"}' in text
        assert not re.search("hush-2|first-secret|row 1", text)


def test_teamcity_sees_one_test_per_flow(mixed):
    out = mixed.pytest("-p", "teamcity.pytest_plugin", "--teamcity").expect(1).out
    events = re.findall(r"##teamcity\[(test(?:Started|Failed|Ignored|Finished))", out)
    assert events == ["testStarted", "testFailed", "testFinished", "testStarted", "testFinished"]
    assert "expected 200, got 500" in re.search(r"##teamcity\[testFailed.*", out)[0]


@pytest.mark.parametrize("disabled", ["terminal", "subtests", "capture", "cacheprovider"])
def test_a_failure_needs_none_of_pytests_optional_plugins(mixed, disabled):
    mixed.pytest("-p", f"no:{disabled}").expect(1)
    mixed.pytest("-p", f"no:{disabled}", "-k", "good").expect(0)


@pytest.mark.parametrize("options", [[], ["-p", "xdist", "-n1"]], ids=str)
def test_a_run_without_flows_does_not_notice_us(project, options):
    project.write("compose.yaml", "services: {}\n")
    project.write(
        "conftest.py",
        f"""
        import sys
        def pytest_addoption(parser):
            parser.addoption("--no-history", default="theirs")
        def pytest_unconfigure(config):
            assert not set({HEAVY}) & set(sys.modules)
            assert config.option.no_history == "theirs"
        """,
    )
    project.write("test_a.py", f"import sys\ndef test_a():\n    assert not set({HEAVY}) & set(sys.modules)\n")
    assert "klaus:" not in project.pytest(*options).expect(0).text
    assert not (project.folder / ".klaus").exists()


def test_a_broken_flow_stops_the_run_and_a_shared_problem_is_shown_once(mixed):
    result = mixed.pytest("--klaus-env=nowhere", "--full-trace", env={"CI": "true"})
    assert (result.code, result.out.count("= create environments/nowhere.yaml")) == (2, 1)
    assert mixed.api.requests == []


def test_an_error_that_many_flows_share_is_explained_once(project):
    with refusing_port() as port:
        for name in "abc":
            project.flow(name, get(f"http://127.0.0.1:{port}/{name}", "ask"))
        project.flow("d", failing())
        texts = project.pytest("-p", "rerunfailures", "--reruns=1").expect(1).out, project.run("--text").expect(3).out
    for text in texts:
        assert (text.count("  request   GET"), text.count('as explained for "a"')) == (2, 2)
        assert f'step "ask" at flows/c.yaml:3: connection refused by 127.0.0.1:{port}, as' in text


def test_a_name_that_looks_like_a_ci_command_keeps_its_test_id(project):
    for file, name in (("a", "::error::x"), ("b", "##[error]x")):
        project.yaml(f"flows/{file}.yaml", {"name": name, "steps": [get("/echo")]})
    out = project.pytest("--collect-only", "-q").expect(0).out
    assert "a.yaml::error:x\n" in out and "b.yaml::##(error)x\n" in out


@pytest.mark.parametrize("options", [[], ["-p", "xdist", "-n1"]], ids=str)
def test_a_gate_that_was_typed_and_had_no_flow_to_check_is_an_error(project, options):
    project.write("test_plain.py", "def test_a(): pass\n")
    gates = ["--klaus-drift=fail", "--klaus-openapi", "nosuch.yaml", "--klaus-openapi-coverage-min", "100"]
    err = project.pytest("test_plain.py", *gates, *options).expect(1).err
    assert "is off, so --klaus-openapi and --klaus-openapi-coverage-min and --klaus-drift checked" in err
    project.pytest("--collect-only", *gates).expect(0), project.pytest("--klaus-drift", "warn", *options).expect(0)
    project.write("pytest.ini", f"[pytest]\naddopts = -p klaus {' '.join(gates)}\n")
    assert "klaus:" not in project.pytest(*options).expect(0).text and not (project.folder / ".klaus").exists()
