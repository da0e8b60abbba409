"""The html and github reports."""

import html
import re
from urllib.parse import unquote

import pytest

from tests.support.project import failing, finish, get, posix_only, wait_until

HOSTILE = "a|b <img src=x> [x](y) @all\n::stop-commands::x\r%0A,title=`*"


def annotations(text):
    found = re.findall(r"(?m)^::(\w+) ?(.*?)::(.*)", text)
    return [
        {"level": level, "message": unquote(message)}
        | {key: unquote(value) for key, value in (pair.split("=", 1) for pair in properties.split(",") if pair)}
        for level, properties, message in found
    ]


@pytest.mark.parametrize(
    "command, stream",
    [
        ("pytest --klaus-report=github", "out"),
        ("pytest --klaus-report=github -p xdist -n2", "out"),
        ("pytest_klaus run --report=github --text", "out"),
        ("pytest_klaus run --report=github", "err"),
    ],
)
def test_github_gets_an_annotation_at_the_failing_assertion(project, command, stream):
    project.api.documents["/document"] = lambda _: {"text": HOSTILE, "key": "the-secret"}
    check = {"status": 200, "body": [{"path": "$.text", "equals": "{{env.KEY}}"}]}
    project.flow("a", get("/echo", "fine"), get("/document", HOSTILE, check=check))
    project.write("summary.md", "earlier\n")
    env = {"KEY": "the-secret", "GITHUB_STEP_SUMMARY": "summary.md", "GITHUB_WORKSPACE": str(project.folder.parent)}
    result = project.python("-m", *command.split(), env=env)
    (found,) = annotations(getattr(result, stream))
    lines = project.read("flows/a.yaml").splitlines()
    assert (found["level"], found["file"]) == ("error", f"{project.folder.name}/flows/a.yaml")
    assert ('"equals"' in lines[int(found["line"]) - 1], found["message"][:22]) == (True, '$.text: expected "***"')
    assert found["title"] == "a > " + HOSTILE.replace("\n", "\\n").replace("\r", "\\r")
    assert stream == "out" or result.json["status"] == "failed"
    summary = project.read("summary.md")
    row = summary.splitlines()[-1]
    assert summary.startswith("earlier\n\n### klaus: failed\n") and row.count("|") == 5
    assert not re.search(r"[<\[@`*]", re.sub("</?code>", "", row)) and "<img src=x>" in html.unescape(row)
    assert "the-secret" not in result.text + summary


@pytest.mark.parametrize("loop", [{}, {"forEach": [1, 2]}], ids=str)
def test_drift_is_a_warning_at_its_step(project, loop):
    project.flow("a", get("/echo", "first"), get("/document", "read", **loop))
    for document in ({"id": 1, "name": "a"}, {"id": 1}):
        project.api.documents["/document"] = lambda _, document=document: document
        out = project.pytest("--klaus-report=github").expect(0).out
    (found,) = annotations(out)
    assert (found["level"], found["title"]) == ("warning", "a > read")
    assert found["message"] == "changed shape: response.body.name: removed"
    assert '"read"' in project.read("flows/a.yaml").splitlines()[int(found["line"]) - 1]


def test_a_flow_that_did_not_load_is_annotated_at_its_line(project):
    project.write("flows/a.yaml", "name: a\nsteps:\n- name: b\n  use: c.yaml\n  asert: {}\n")
    found = annotations(project.pytest("--klaus-report=github").out)
    assert [(each["file"], each["line"], '"asert"' in each["message"]) for each in found] == [
        ("flows/a.yaml", "4", True)
    ]


def test_the_summary_keeps_to_githubs_limit(project):
    project.flow("a", failing(forEach=list(range(200)), continueOnError=True))
    project.write("summary.md", "x" * (2**20 - 5000))
    out = project.pytest("--klaus-report=github", env={"GITHUB_STEP_SUMMARY": "summary.md"}).expect(1).out
    assert 2**20 - 300 < (project.folder / "summary.md").stat().st_size <= 2**20
    assert (project.read("summary.md").endswith("more rows did not fit.\n"), len(annotations(out))) == (True, 50)


@pytest.mark.parametrize("options", [[], ["--no-history"], ["-p", "xdist", "-n2"]], ids=str)
def test_html_is_the_export_of_the_run(project, options):
    project.write("conftest.py", "import pytest\n@pytest.fixture\ndef db():\n    raise OSError('no database')")
    project.flow("a", get("/echo/{{env.KEY}}", "fine"), failing("<b>bad</b>"))
    project.flow("b", get("/echo"), fixtures=["db"])
    reports = ["--klaus-report=github,html,tap", "--klaus-report-file=out/run.html", "--klaus-report-file=a.tap"]
    project.pytest(*reports, *options, env={"KEY": "the-secret"}).expect(1)
    page = project.read("out/run.html")
    assert re.search(r'class="badge (\w+)"', page)[1] == "error" and "not ok" in project.read("a.tap")
    assert [words in page for words in ("no database", "/echo/***", "&lt;b&gt;bad", "the-secret")] == [True] * 3 + [
        False
    ]


def test_the_configuration_may_name_them(project):
    project.flow("a", failing())
    project.config(run={"report": ["github", "html"], "reportFile": "run.html"})
    result = project.run().expect(4)
    assert (len(annotations(result.err)), "expected 200, got 500" in project.read("run.html")) == (1, True)


def test_an_unknown_format_is_a_usage_error(project):
    assert "known: junit, tap, html, github" in project.pytest("--klaus-report=xml").expect(4).err


def test_github_gets_utf8_whatever_the_encoding_of_stdout(project):
    project.flow("a", failing("Łódź"))
    out = project.pytest("--klaus-report=github", "--klaus-show", env={"PYTHONIOENCODING": "cp1252"}).expect(1).out
    assert "Łódź" in annotations(out)[0]["title"]


@pytest.mark.parametrize(
    "command",
    [
        "pytest --klaus-junit {}",
        "pytest --klaus-report tap --klaus-report-file {}",
        "pytest_klaus run --report html --report-file {}",
        "pytest_klaus history export -o {}",
    ],
)
def test_no_report_or_export_replaces_a_flow_or_a_source_file(project, command):
    project.flow("a", get("/echo"))
    project.write("test_a.py", "def test_a(): pass\n"), project.write("rows.json", "[]"), project.write(".env", "A=1")
    project.pytest().expect(0)
    for name in ("flows/a.yaml", "test_a.py", "rows.json", ".env"):
        before, result = project.read(name), project.python("-m", *command.format(name).split())
        assert result.code and f"would replace {name}, which is no report" in result.err
        assert project.read(name) == before
    for _ in range(2):
        project.python("-m", *command.format("out.json").split()).expect(0)


@posix_only
def test_a_run_that_is_killed_leaves_no_green_report(project):
    arguments = "--klaus-junit=steps.xml", "--klaus-report=tap,html"
    project.flow("a", get("/echo"))
    project.pytest(*arguments).expect(0)
    project.flow("a", get("/hold"))
    green = project.read("steps.xml")
    project.pytest("--collect-only", *arguments).expect(0)
    assert project.read("steps.xml") == green
    process = project.start("-m", "pytest", *arguments)
    wait_until(lambda: "/hold" in project.api.paths)
    process.kill(), finish(process)
    assert 'errors="1"' in project.read("steps.xml")
    assert all("it was killed" in project.read(name) for name in ("steps.xml", "klaus-report.tap", "klaus-report.html"))


@posix_only
def test_a_full_disk_leaves_the_old_file_whole_and_no_stub(project):
    def no_room():
        import resource

        resource.setrlimit(resource.RLIMIT_FSIZE, (20, 20))

    project.flow("a", get("/echo"))
    project.pytest().expect(0)
    project.write("run.har", "old"), project.write(".gitignore", "a-file-of-the-project\n")
    before = sorted(project.folder.rglob("*.*"))
    assert "klaus: run.har: " in project.klaus("history", "export", "-o", "run.har", preexec_fn=no_room).expect(1).err
    assert "klaus: flows/first.yaml: " in project.klaus("init", preexec_fn=no_room).expect(1).err
    assert (sorted(project.folder.rglob("*.*")), project.read("run.har")) == (before, "old")
