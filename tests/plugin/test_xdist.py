import shutil
from xml.etree import ElementTree

from tests.support.project import Project, failing, get

HOOK = """
import os
def pytest_klaus_step(record):
    with open("hook.txt", "a", encoding="utf-8") as file:
        print(os.environ.get("PYTEST_XDIST_WORKER", "controller"), file=file)
"""
SOCKET_SERVER = """
from execnet.gateway_base import get_execmodel
from execnet.script import socketserver

socketserver.execmodel = get_execmodel("main_thread_only")
listener = socketserver.bind_and_listen("127.0.0.1:0", socketserver.execmodel)
print("port", listener.getsockname()[1], flush=True)
socketserver.startserver(listener, loop=False)
"""


def test_workers_share_one_run(project):
    project.write("conftest.py", HOOK)
    for name in "abcd":
        project.flow(name, get("/meet/pair?n=2"), failing() if name == "c" else get("/echo"))
    project.pytest("-p", "xdist", "-n2", "--klaus-junit=steps.xml").expect(1)
    assert (len(project.lines()), len({line["runId"] for line in project.lines()})) == (8, 1)
    assert project.read("hook.txt").split() == ["controller"] * 8
    assert [suite.get("name") for suite in ElementTree.parse(project.folder / "steps.xml").getroot()] == list("abcd")


def test_a_socket_workers_lines_land_on_the_controllers_disk(project, tmp_path_factory):
    project.flow("a", get("/echo"), get("/count"))
    remote = Project(tmp_path_factory.mktemp("remote"), project.api)
    shutil.copytree(project.folder / "flows", remote.folder / "flows")
    with remote.start("-c", SOCKET_SERVER) as server:
        try:
            port = next(line.split()[1] for line in map(bytes.decode, server.stdout) if line.startswith("port"))
            worker = f"socket=127.0.0.1:{port}//chdir={remote.folder}"
            project.pytest("-p", "xdist", "-d", "--tx", worker, "-o", "testpaths=flows").expect(0)
        finally:
            server.kill()
    assert [line["file"] for line in project.lines()] == ["flows/a.yaml"] * 2
    assert not (remote.folder / ".klaus").exists()


def test_finished_steps_outlive_their_worker(project):
    project.write(
        "conftest.py",
        """
        import os, pytest

        class Fatal:
            @property
            def value(self):
                os._exit(1)

        @pytest.fixture
        def fatal():
            return Fatal()
        """,
    )
    project.flow("a", get("/echo", "finished"), get("/echo/{{fatal.value}}", "fatal"), fixtures=["fatal"])
    project.flow("b", get("/echo", "other"))
    outcome = project.run("--", "-p", "xdist", "-n1").expect(3).json
    assert [flow["status"] for flow in outcome["flows"]] == ["error", "passed"]
    assert [line["step"] for line in project.lines()] == ["finished", "other"]
