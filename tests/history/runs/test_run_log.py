import json
import os
import signal
import stat
from datetime import date, timedelta
from xml.etree import ElementTree

import jsonschema
import pytest

from tests.support.project import failing, finish, get, posix_only, wait_until


def run_log(project):
    (path,) = project.folder.glob(".klaus/runs/*.jsonl")
    return path


def statuses(project):
    return [run["status"] for run in project.klaus("history", "runs").expect(0).json]


def test_its_lines_match_the_schema(project):
    project.flow("a", get("/echo"), failing())
    project.pytest().expect(1)
    lines = project.lines("runs")
    assert [(line["v"], line["kind"]) for line in lines] == [(1, "start"), (1, "flow"), (1, "end")]
    assert {line["runId"] for line in lines} == {project.lines()[0]["runId"]}
    validator = jsonschema.Draft202012Validator(project.klaus("schema", "--target", "runs").expect(0).json)
    assert [validator.is_valid(line) for line in (*lines, lines[1] | {"status": "green"})] == [True, True, True, False]
    assert list(project.folder.glob(".klaus/runs/*")) == [run_log(project)]
    assert os.name != "posix" or stat.S_IMODE(run_log(project).stat().st_mode) == 0o600


@pytest.mark.parametrize(
    "options", ["--collect-only", "--setup-plan", "--setup-only", "--fixtures", "-k nothing", "test_python.py"]
)
def test_what_runs_no_flow_is_no_run(project, options):
    project.flow("a", get("/echo"))
    project.write("test_python.py", "def test_a(): pass")
    project.pytest(*options.split()), project.klaus("validate")
    assert not (project.folder / ".klaus").exists()


def test_a_failing_python_test_does_not_colour_the_run(project):
    project.flow("a", get("/echo"))
    project.write("test_python.py", "def test_a(): assert False")
    assert "status passed" in project.pytest().expect(1).out
    project.pytest("test_python.py", "flows", "-x").expect(1)
    assert statuses(project) == ["incomplete", "passed"]


def test_a_folder_whose_conftest_is_broken_is_a_problem(project):
    project.flow("a", get("/echo"))
    project.flow("sub/b", get("/echo"))
    project.write("flows/sub/conftest.py", "import no_such_module")
    assert project.pytest("--continue-on-collection-errors").code == 1
    (run,) = project.klaus("history", "runs").json
    assert (run["status"], run["problems"][0]["file"]) == ("error", "flows/sub")
    assert "no_such_module" in run["problems"][0]["message"]


def test_a_hook_of_pytests_that_raises_is_an_error(project):
    project.flow("a", get("/echo"))
    project.write("conftest.py", "def pytest_runtest_logfinish():\n    raise KeyError('oops')")
    assert (project.pytest().code, statuses(project)) == (3, ["error"])


@pytest.mark.parametrize(
    "command, files",
    [
        ("pytest_klaus run missing.yaml", {}),
        ("pytest_klaus run flows --tags none", {}),
        ("pytest_klaus run flows -- --unknown", {}),
        ("pytest_klaus run flows", {"conftest.py": "import no_such_module"}),
        ("pytest_klaus run flows", {"klaus.config.yaml": "run: {report: junit, reportFile: steps.xml}\nunknown: 1"}),
        ("pytest --klaus-junit=steps.xml missing.yaml", {}),
        ("pytest --klaus-junit=steps.xml", {"conftest.py": "import no_such_module"}),
    ],
)
def test_a_report_of_an_earlier_run_never_stands(project, command, files):
    project.config(run={"report": "junit", "reportFile": "steps.xml"})
    project.flow("a", get("/echo"))
    project.write("steps.xml", '<testsuites errors="0"/>')
    for name, text in files.items():
        project.write(name, text)
    assert project.python("-m", *command.split()).code
    assert ElementTree.parse(project.folder / "steps.xml").getroot().get("errors") == "1"


def test_history_false_holds_for_a_flow_that_does_not_load(project):
    project.config(run={"history": False})
    project.flow("a", get("/echo", asert={}))
    assert project.run().expect(2).json["status"] == "error"
    assert not (project.folder / ".klaus").exists()


DAMAGE = {
    "missing": lambda lines: None,
    "empty": lambda lines: [],
    "junk": lambda lines: [b"<<<<<<< HEAD", lines[0], b"\xff\x00", b"[]", b'{"v":1}', *lines[1:]],
    "a later version": lambda lines: [*lines, b'{"v":2}', b'{"v":1,"kind":"new"}'],
    "no start": lambda lines: lines[1:],
    "a torn flow line": lambda lines: [lines[0], lines[1][:40], *lines[2:]],
    "a BOM and CRLF": lambda lines: [b"\xef\xbb\xbf" + lines[0] + b"\r", *(line + b"\r" for line in lines[1:])],
    "twice": lambda lines: lines * 2,
    "out of order": lambda lines: lines[::-1],
}


@pytest.mark.parametrize("last, status", [(get("/echo"), "passed"), (failing(), "failed")])
def test_damage_loses_no_step_and_changes_no_status(project, last, status):
    project.flow("a", get("/echo"), get("/count"))
    project.flow("b", last)
    project.pytest()
    path, steps = run_log(project), project.lines()
    sound = path.read_bytes().splitlines()
    for name, damage in DAMAGE.items():
        lines = damage(sound)
        path.unlink(missing_ok=True) if lines is None else path.write_bytes(b"".join(line + b"\n" for line in lines))
        listed, shown = project.klaus("history", "runs").expect(0), project.klaus("history", "show").expect(0)
        (run,) = listed.json
        assert (run["status"], run["flows"], run["passed"] + run["failed"], shown.json) == (status, 2, 3, steps), name
        assert len(listed.err.splitlines()) == len(shown.err.splitlines()) == (name in ("junk", "a torn flow line"))


@pytest.mark.parametrize("obstacle", [".klaus/runs", ".klaus/runs/{today}.jsonl/file"])
def test_an_unwritable_run_log_is_one_warning(project, obstacle):
    project.write(obstacle.format(today=date.today()), "")
    project.flow("a", get("/echo"))
    project.flow("b", get("/echo"))
    assert project.pytest("-Werror").expect(0).err.count("warning") == 1
    assert (len(project.lines()), statuses(project)) == (2, ["passed"])


@pytest.mark.parametrize("options", [[], ["-p", "xdist", "-n1"]], ids=str)
def test_it_is_masked(project, options):
    project.write(
        "conftest.py",
        """
        import os, pytest

        @pytest.fixture(scope="session")
        def klaus_vars():
            return {"token": "from-" + "klaus-vars"}

        @pytest.fixture
        def late(klaus_vars):
            print(klaus_vars["token"])
            raise OSError(klaus_vars["token"] + " " + os.environ["PIN"])

        @pytest.fixture(params=[os.environ["PIN"], os.environ["PIN"] + "0"], ids=str)
        def pin(request):
            return request.param

        def pytest_klaus_step(record):
            raise KeyError(os.environ["PIN"])
        """,
    )
    project.flow("a", get("/echo/{{token}}"), fixtures=["late"], secrets=["token"])
    project.flow("b", get("/echo/{{env.PIN}}/{{pin}}"), fixtures=["pin"], secrets=["pin"])
    result = project.pytest(*options, "--junitxml=flows.xml", env={"PIN": "secret-pin"})
    assert "ERROR flows/a.yaml::a - OSError: *** ***" in result.out
    assert "from-klaus-vars" not in result.text + project.read("flows.xml")
    stored = json.dumps(project.lines("runs") + project.lines())
    assert ("KeyError('***')" in stored, "secret-pin" in stored, "from-klaus-vars" in stored) == (True, False, False)
    assert [line["param"] for line in project.lines()] == ["*** (1)", "*** (2)"]


def test_audit_and_prune_cover_it(project):
    project.write("conftest.py", "import pytest\n@pytest.fixture\ndef db():\n    raise OSError('db://ada:hunter2@db')")
    project.flow("a", get("/echo"), fixtures=["db"])
    project.pytest()
    log = project.read(run_log(project))
    assert "db://ada:***@db" in log
    project.write(run_log(project), log.replace("***", "hunter2"))
    (found,) = project.klaus("history", "audit").expect(4).json
    assert (found["flow"], found["place"], found["kind"]) == ("a", "run.problem", "password in a URL")
    run_log(project).rename(run_log(project).with_stem(str(date.today() - timedelta(days=9))))
    os.utime(project.write(".klaus/runs/0123.lock", ""), (0, 0))
    assert "removed runs/" in project.klaus("history", "prune", "--keep-days=3").expect(0).out
    assert list(project.folder.glob(".klaus/runs/*")) == []


@pytest.mark.parametrize("options", [[], ["-p", "xdist", "-n2"]], ids=str)
def test_overriding_the_run_id_fixture_is_one_warning(project, options):
    project.write("conftest.py", "import pytest\n@pytest.fixture(scope='session')\ndef klaus_run_id():\n    return 'x'")
    project.flow("a", get("/echo"))
    project.flow("sub/b", get("/echo"))
    assert project.pytest("-Werror", *options).expect(0).err.count("use --klaus-run-id") == 1


@posix_only
def test_sigterm_is_left_to_whoever_else_handles_it(project):
    project.write("conftest.py", "import os, signal\nsignal.signal(signal.SIGTERM, lambda *_: os._exit(77))")
    project.flow("a", get("/hold"))
    process = project.start("-m", "pytest")
    wait_until(lambda: project.api.paths)
    process.terminate()
    assert finish(process).code == 77


@posix_only
def test_sigterm_is_not_taken_without_flows_or_after_the_run(project):
    project.flow("a", get("/echo"))
    project.write("test_a.py", "import signal\ndef test_a():\n    assert signal.getsignal(15) == signal.SIG_DFL")
    project.pytest("-m", "not klaus").expect(0)
    script = "import pytest, signal; assert pytest.main(['flows']) == 0; assert signal.getsignal(15) == signal.SIG_DFL"
    project.python("-c", script).expect(0)


@posix_only
def test_sigterm_for_the_whole_group_of_xdist_is_one_interruption(project):
    project.flow("a", get("/hold"), get("/reply?ms=800", "tidy", always=True))
    process = project.start("-m", "pytest", "-p", "xdist", "-n2", start_new_session=True)
    wait_until(lambda: project.api.paths)
    os.killpg(process.pid, signal.SIGTERM)
    assert (finish(process).code, project.statuses()["tidy"]) == (143, "passed")


@posix_only
def test_a_forked_child_has_the_default_and_does_not_hold_the_lock(project):
    project.write(
        "conftest.py",
        """
        import os, pathlib, signal, time, pytest

        @pytest.fixture(autouse=True)
        def server():
            if not os.fork():
                pathlib.Path("child.tmp").write_text(f"{os.getpid()} {signal.getsignal(15) == signal.SIG_DFL}")
                os.rename("child.tmp", "child")
                time.sleep(100)
                os._exit(0)
        """,
    )
    project.flow("a", get("/hold"))
    with project.start("-m", "pytest") as process:
        wait_until(lambda: project.api.paths and (project.folder / "child").exists())
        process.kill()
    child, has_default = project.read("child").split()
    try:
        assert (has_default, statuses(project)) == ("True", ["incomplete"])
    finally:
        os.kill(int(child), signal.SIGKILL)


def test_pytest_does_not_exit_with_0_when_a_flow_never_ran(project):
    project.flow("a", get("/echo"))
    project.write("conftest.py", "import pytest\ndef pytest_runtest_setup():\n    pytest.exit('enough', returncode=0)")
    assert (project.pytest().code, statuses(project)) == (1, ["incomplete"])


@pytest.mark.parametrize(
    "command", ["pytest -Werror", "pytest -p xdist -n1", "pytest_klaus run --text", "pytest_klaus run"]
)
def test_a_file_that_is_nearly_a_flow_is_named(project, command):
    project.flow("a", get("/echo"))
    project.write("flows/empty.yaml", "name: empty\nsteps: []\n")
    assert project.python("-m", *command.split()).expect(0).text.count("flows/empty.yaml: ") == 1
