import signal
import time

import pytest

from tests.support.project import failing, finish, get, posix_only, wait_until

QUICK = {"timeoutMs": 20_000}


def meeting(key, count):
    """Passes only if `count` flows are under way at once."""
    return get(f"/meet/{key}?n={count}", "meet", 200, request=QUICK)


def test_flows_overlap_but_share_nothing_and_report_in_order(project):
    project.flow("_login", get("/count", capture={"token": "$.count"}))
    for n in range(6):
        own = get(f"/reply?Set-Cookie=sid%3D{n}&body={n}&ms={120 - 20 * n}", "own", capture={"n": "$"})
        check = {"body": [{"path": "$", "includes": {"cookies": {"sid": str(n)}, "target": f"/echo/1/{n}"}}]}
        steps = own, meeting("all", 6), get("/echo/{{token}}/{{n}}", "check", check=check)
        project.flow(f"f{n}", *steps, needs=["_login.yaml"], http={"cookies": True})
    out = project.pytest("--klaus-jobs=6", "-v").expect(0).out
    assert [line.split()[0][-2:] for line in out.splitlines() if " PASSED" in line] == [f"f{n}" for n in range(6)]
    assert [line["step"] for line in project.lines() if line["flow"] == "f3"] == ["own", "meet", "check"]


def test_no_more_than_n_run_at_once_and_lines_are_written_as_steps_end(project):
    project.config(run={"jobs": 2})
    project.flow("a", get("/hold/a"))
    project.flow("b", get("/echo", "early"), get("/hold/b"))
    project.flow("c", get("/echo/c"))
    process = project.start("-m", "pytest")
    wait_until(lambda: {"/hold/a", "/hold/b"} <= set(project.api.paths))
    assert ([line["step"] for line in project.lines()], len(project.api.paths)) == (["early"], 3)
    project.api.released = True
    finish(process).expect(0)


def test_nothing_is_sent_for_a_flow_that_pytest_skips(project):
    project.write(
        "conftest.py",
        """
        import pytest

        MARKS = {
            "b": pytest.mark.skip,
            "c": pytest.mark.skipif(True, reason="decided"),
            "e": pytest.mark.skipif("1 == 1", reason="as text"),
            "f": pytest.mark.xfail(run=False),
        }

        def pytest_itemcollected(item):
            item.add_marker(MARKS.get(item.name, "klaus"))

        @pytest.fixture(scope="session")
        def absent():
            pytest.skip("no service")
        """,
    )
    project.write(
        "flows/own/conftest.py", "import pytest\ndef pytest_runtest_setup(item):\n    pytest.skip('by hook')\n"
    )
    for name in "bcef":
        project.flow(name, get("/echo"))
    for name in "ad":
        project.flow(name, meeting("pair", 2))
    project.flow("g", get("/echo"), fixtures=["absent"])
    project.flow("own/h", get("/echo"))
    assert "2 passed, 5 skipped, 1 xfailed" in project.pytest("--klaus-jobs=8").expect(0).out
    assert project.api.paths == ["/meet/pair?n=2"] * 2


def test_a_flow_with_a_narrower_fixture_runs_alone_inside_it(project):
    project.write(
        "conftest.py",
        f"""
        import pytest, urllib.request

        @pytest.fixture
        def db():
            urllib.request.urlopen("{project.api.url}/echo/up").close()
            yield
            urllib.request.urlopen("{project.api.url}/echo/down").close()
        """,
    )
    for name in "ab":
        project.flow(name, meeting("before", 2))
    for name in "cd":
        project.flow(name, get(f"/echo/{name}"), fixtures=["db"])
    for name in "ef":
        project.flow(name, meeting("after", 2))
    assert "2 flows ran alone: 2 for the fixture db" in project.pytest("--klaus-jobs=8").expect(0).out
    order = [request.path.split("/")[2] for request in project.api.requests]
    assert order == ["before", "before", "up", "c", "down", "up", "d", "down", "after", "after"]


def test_a_fixture_overridden_in_a_folder_is_not_taken_from_another(project):
    for folder, scope in (("one", "session"), ("two", "function")):
        fixture = (
            f"import pytest\n@pytest.fixture(scope='{scope}')\ndef klaus_vars():\n    return {{'who': '{folder}'}}\n"
        )
        project.write(f"flows/{folder}/conftest.py", fixture)
        project.flow(f"{folder}/a", get("/echo/{{who}}"))
    project.pytest("--klaus-jobs=4").expect(0)
    assert project.api.paths == ["/echo/one", "/echo/two"]


def test_exitfirst_stops_the_others_after_their_cleanup(project):
    project.write(
        "conftest.py",
        f"""
        import pytest, urllib.request

        @pytest.fixture(scope="session", autouse=True)
        def server():
            yield
            urllib.request.urlopen("{project.api.url}/echo/server-stops").close()
        """,
    )
    project.flow("a", meeting("pair", 2), get("/reply?ms=300"), failing())
    project.flow("b", meeting("pair", 2), get("/hold", "stuck"), get("/echo/never"), get("/echo/tidy", always=True))
    project.flow("c", get("/echo/never"))
    assert "stopped with 1 more flow begun" in project.pytest("--klaus-jobs=2", "-x").expect(1).out
    assert ("/echo/never" in project.api.paths, project.api.paths[-2:]) == (False, ["/echo/tidy", "/echo/server-stops"])
    assert project.errors() == {"stuck": "interrupted: the run was stopped"}


@posix_only
@pytest.mark.parametrize("jobs", [1, 2])
def test_ctrl_c_keeps_history_and_runs_cleanup(project, jobs):
    for name in "abc":
        steps = get("/echo", "done"), get(f"/hold/{name}", "stuck"), get(f"/echo/tidy/{name}", "tidy", always=True)
        project.flow(name, *steps)
    process = project.start("-m", "pytest_klaus", "run", f"--jobs={jobs}")
    wait_until(lambda: sum("hold" in path for path in project.api.paths) == jobs)
    process.send_signal(signal.SIGINT)
    assert finish(process).expect(130).json["status"] == "error"
    assert sorted(line["step"] for line in project.lines()) == ["done"] * jobs + ["tidy"] * jobs
    assert [line["error"].split(":")[0] for line in project.lines("errors")] == ["interrupted"] * jobs


@posix_only
@pytest.mark.parametrize("jobs", [1, 2])
def test_a_second_ctrl_c_gives_up_the_cleanup(project, jobs):
    project.flow("a", get("/hold/step"), get("/hold/tidy", always=True), get("/echo/never", always=True))
    process = project.start("-m", "pytest", f"--klaus-jobs={jobs}")
    for path in ("/hold/step", "/hold/tidy"):
        wait_until(lambda path=path: path in project.api.paths)
        process.send_signal(signal.SIGINT)
    assert (finish(process).code, "/echo/never" in project.api.paths) == (2, False)


@posix_only
@pytest.mark.parametrize("jobs", [1, 2])
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM], ids=["Ctrl-C", "SIGTERM"])
@pytest.mark.parametrize("cleanup", ["request", "retry", "flow"])
def test_a_first_ctrl_c_during_cleanup_lets_it_finish(project, cleanup, number, jobs):
    done = {"body": [{"path": "$.count", "equals": 2}]}
    project.flow("_tidy", get("/hold/tidy"), get("/echo/more"))
    step = {
        "request": get("/hold/tidy", "tidy"),
        "retry": get("/count/tidy", "tidy", check=done, retry={"count": 1, "intervalMs": 1000}),
        "flow": {"name": "tidy", "flow": "_tidy.yaml"},
    }[cleanup]
    project.flow("a", step | {"always": True}, get("/echo/never"), get("/echo/last", "last", always=True))
    process = project.start("-m", "pytest_klaus", "run", f"--jobs={jobs}")
    wait_until(lambda: project.api.paths)
    process.send_signal(number)
    time.sleep(0.3)
    project.api.released = True
    assert finish(process).expect(128 + number).json["status"] == "error"
    assert (project.statuses()["tidy"], project.statuses()["last"]) == ("passed", "passed")
    assert "/echo/never" not in project.api.paths


@posix_only
def test_a_first_ctrl_c_does_not_cut_the_cleanup_that_exitfirst_began(project):
    project.flow("a", meeting("pair", 2), failing())
    project.flow("b", meeting("pair", 2), get("/reply?ms=60000", "slow"), get("/hold/tidy", "tidy", always=True))
    process = project.start("-m", "pytest", "--klaus-jobs=2", "-x")
    wait_until(lambda: "/hold/tidy" in project.api.paths)
    process.send_signal(signal.SIGINT)
    time.sleep(0.3)
    project.api.released = True
    assert (bool(finish(process).code), project.statuses()["tidy"]) == (True, "passed")


FIRST_CONVERSION = """
import sys, threading
from concurrent.futures import ThreadPoolExecutor
import msgspec
from pytest_klaus.model.records import StepRecord

line = {"v": 1, "runId": "r", "flow": "f", "step": "s", "startedAt": "", "status": "passed"}
line |= {"request": {"method": "GET"}, "response": {"status": 200}, "assertions": [{"ok": True, "kind": "status"}]}
together = threading.Barrier(8)

def read(_):
    together.wait()
    return msgspec.convert(line, StepRecord).response.status

sys.setswitchinterval(1e-6)
print(set(ThreadPoolExecutor(8).map(read, range(8))))
"""


def test_threads_can_read_their_first_record_at_once(project):
    """Each process has one first time, and an affected msgspec crashes in about half of them."""
    assert {project.python("-c", FIRST_CONVERSION).expect(0).out.strip() for _ in range(10)} == {"{200}"}
