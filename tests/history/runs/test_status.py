"""Each way in which a run can end gives one status, wherever it is shown."""

import re
import signal
from dataclasses import dataclass, field
from xml.etree import ElementTree

import pytest

from tests.support.project import failing, finish, get, posix_only, wait_until
from tests.support.ui import running_ui

FINE = {"steps": [get("/echo")]}
HELD = {"steps": [get("/echo", "done"), get("/hold", "stuck"), get("/echo/tidy", "tidy", always=True)]}
USES_DB = FINE | {"fixtures": ["db"]}
BROKEN = {"steps": [get("/echo", asert={})]}
FLAKY = {"steps": [get("/count", check={"body": [{"path": "$.count", "gt": 1}]})]}
XDIST = ["-p", "xdist", "-n1"]
RERUNS = ["-p", "rerunfailures", "--reruns=1"]


def db(body):
    return f"@pytest.fixture\ndef db():\n    {body}"


def marked(mark):
    return f"def pytest_itemcollected(item):\n    item.add_marker(pytest.mark.{mark})"


@dataclass
class Way:
    status: str
    # Of `klaus run`, and of pytest.
    codes: tuple[int, int]
    flows: list[dict]
    conftest: str = ""
    options: list[str] = field(default_factory=list)
    problem: str = ""
    signal: int = 0
    only_xdist: bool = False


CRASH_ONCE = db("if not os.path.exists('crashed'):\n        open('crashed', 'w').close()\n        os._exit(1)")
STOP_EARLY = "def pytest_runtest_setup(item):\n    if item.name == 'f1':\n        pytest.exit('enough')"
WAYS = {
    "all pass": Way("passed", (0, 0), [FINE, FINE]),
    "all skipped": Way("skipped", (0, 0), [FINE], marked("skip")),
    "expected failure": Way("skipped", (0, 0), [{"steps": [failing()]}], marked("xfail")),
    "expected failure of a needed flow": Way("skipped", (0, 0), [FINE | {"needs": ["_bad.yaml"]}], marked("xfail")),
    "passes when rerun": Way("passed", (0, 0), [FLAKY], options=RERUNS),
    "assertion": Way("failed", (4, 1), [FINE, {"steps": [failing()]}]),
    "exit first": Way(
        "failed", (4, 1), [{"steps": [failing()]}, HELD | {"steps": [get("/reply?ms=1500")]}], options=["-x"]
    ),
    "strict xfail": Way("failed", (4, 1), [FINE], marked("xfail(strict=True)"), problem="XPASS(strict)"),
    "step error": Way("error", (3, 1), [{"steps": [failing()]}, {"steps": [get("{{unknown}}")]}]),
    "setup": Way("error", (3, 1), [FINE, USES_DB], db("raise OSError('no database')"), problem="no database"),
    "teardown": Way("error", (3, 1), [USES_DB], db("yield\n    raise OSError('locked')"), problem="locked"),
    "nothing loads": Way("error", (2, 2), [BROKEN], problem='unknown key "asert"'),
    "one is left out": Way(
        "error", (2, 1), [FINE, BROKEN], options=["--continue-on-collection-errors"], problem='unknown key "asert"'
    ),
    "protected": Way("error", (3, 1), [FINE | {"env": "live"}], problem="is protected"),
    "our hook": Way(
        "error", (3, 1), [FINE], "def pytest_klaus_step(record):\n    raise KeyError('oops')", problem="oops"
    ),
    "crash": Way("error", (3, 1), [USES_DB, FINE], CRASH_ONCE, problem="crashed", only_xdist=True),
    "crash, then rerun": Way("passed", (0, 0), [USES_DB], CRASH_ONCE, RERUNS, only_xdist=True),
    "stopped early": Way("incomplete", (3, 2), [FINE, FINE], STOP_EARLY, problem="before 1 flow had an outcome"),
    "Ctrl-C": Way("error", (130, 2), [HELD], problem="interrupted by Ctrl-C", signal=signal.SIGINT),
    "SIGTERM": Way("error", (143, 143), [HELD], problem="interrupted by SIGTERM", signal=signal.SIGTERM),
}


def ways(*, with_xdist):
    return [
        pytest.param(way, id=name, marks=[posix_only] if way.signal else [])
        for name, way in WAYS.items()
        if with_xdist or not way.only_xdist
    ]


def bring_about(project, way, *command):
    project.write("conftest.py", f"import os, pytest\n{way.conftest}\n")
    project.yaml("environments/live.yaml", {"$protected": True})
    project.flow("_bad", failing())
    for number, flow in enumerate(way.flows):
        project.yaml(f"flows/f{number}.yaml", {"name": f"f{number}"} | flow)
    for stale in ("klaus-report.xml", "klaus-report.tap"):
        project.write(stale, "of an earlier run")
    process = project.start("-m", *command, *way.options)
    if way.signal:
        wait_until(lambda: "/hold" in project.api.paths)
        process.send_signal(way.signal)
    result = finish(process)
    if way.signal:
        assert project.statuses() == {"done": "passed", "stuck": "error", "tidy": "passed"}
    return result


def verdict(counts, texts):
    """The status that a reader of a report comes to."""
    if any("the run is incomplete" in text for text in texts):
        return "incomplete"
    return next((status for status in ("error", "failed", "passed") if counts[status]), "skipped")


def junit_status(project):
    root = ElementTree.parse(project.folder / "klaus-report.xml").getroot()
    tests, failed, error, skipped = (int(root.get(key)) for key in ("tests", "failures", "errors", "skipped"))
    counts = {"error": error, "failed": failed, "passed": tests - failed - error - skipped}
    return verdict(counts, [found.get("message") for found in root.iter("error")])


def tap_status(project):
    text = project.read("klaus-report.tap")
    counts = {status: f'status: "{status}"' in text for status in ("error", "failed")}
    return verdict(counts | {"passed": re.search(r"(?m)^ok (?!.*# SKIP)", text)}, [text])


def badge(page):
    return re.search(r'class="badge (\w+)"', page)[1]


def statuses_in_history(project, problem):
    (listed,) = project.klaus("history", "runs").expect(0).json
    text = project.klaus("history", "show", "--text").expect(0).out
    beside_json = project.klaus("history", "show", "--errors").expect(0).err
    export = project.klaus("history", "export", "--format=html").expect(0).out
    with running_ui(project) as ui:
        pages = ui.get("/").text, ui.get("/runs/latest").text
    assert bool(listed["problems"]) == bool(problem)
    for shown in (str(listed["problems"]), text, beside_json, export, pages[1]):
        assert problem in shown.replace("&#34;", '"')
    found = {"runs": listed["status"], "show": text.splitlines()[1].split()[0], "export": badge(export)}
    return found | {"list page": badge(pages[0]), "run page": badge(pages[1])}


@pytest.mark.parametrize("way", ways(with_xdist=True))
def test_klaus_run_and_every_view_of_history_agree(project, way):
    command = ["pytest_klaus", "run", "flows", "--report=junit,tap", "--", *(XDIST if way.only_xdist else [])]
    printed = bring_about(project, way, *command).expect(way.codes[0]).json
    found = {"JSON": printed["status"], "JUnit": junit_status(project), "TAP": tap_status(project)}
    found |= statuses_in_history(project, way.problem)
    assert found == dict.fromkeys(found, way.status)
    assert (bool(printed["problems"]), way.problem in str(printed["problems"])) == (bool(way.problem), True)


@pytest.mark.parametrize(
    "way, options",
    [
        pytest.param(*case.values, options, id=f"{case.id}-{mode}", marks=case.marks)
        for mode, options in {"plain": [], "jobs": ["--klaus-jobs=4"], "xdist": XDIST}.items()
        for case in ways(with_xdist=mode == "xdist")
    ],
)
def test_pytest_and_history_agree(project, way, options):
    result = bring_about(project, way, "pytest", "--klaus-junit=klaus-report.xml", *options)
    (listed,) = project.klaus("history", "runs").expect(0).json
    summary = re.search(r"(?m)^klaus: .*; status (\w+)", result.out)[1]
    found = {"summary": summary, "JUnit": junit_status(project), "runs": listed["status"]}
    assert found == dict.fromkeys(found, way.status), result.text
    assert way.problem in str(listed["problems"])
    # Which code stands for a failure is xdist's choice.
    assert result.code == way.codes[1] or (options == XDIST and {result.code, way.codes[1]} == {1, 2})


@pytest.mark.parametrize("options", [[], ["--klaus-jobs=2"], XDIST], ids=str)
def test_a_run_is_running_until_it_is_killed(project, options, tmp_path_factory):
    project.flow("a", *FINE["steps"])
    project.flow("b", *HELD["steps"])
    with project.start("-m", "pytest", *options, stdout=None, stderr=None) as process:
        try:
            wait_until(lambda: len(project.lines()) == 2)
            with running_ui(project) as ui:
                assert set(statuses_in_history(project, "").values()) == {"running"}
                assert project.klaus("history", "runs", "--failed").json == []
                copy = tmp_path_factory.mktemp("copy")
                project.klaus("history", "merge", ".klaus", "--dir", copy).expect(0)
                assert project.klaus("history", "runs", "--dir", copy).json[0]["status"] == "incomplete"
                state, before = ui.get("/changes").text, badge(ui.get("/").text)
                process.kill(), process.wait()
                assert (before, badge(ui.get("/").text)) == ("running", "incomplete")
                assert ui.get("/changes").text != state
        finally:
            process.kill()
            project.api.released = True
    assert set(statuses_in_history(project, "no end on record").values()) == {"incomplete"}
    assert len(project.klaus("history", "runs", "--failed").json) == 1
    assert re.search(r"(?m)^b +flows/b.yaml +incomplete", project.klaus("history", "show", "latest", "--text").out)
