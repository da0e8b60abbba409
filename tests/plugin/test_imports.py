from tests.support.project import get

# As pytest does for an installed plugin.
CONFTEST = """
import sys
import pytest

pytest.register_assert_rewrite("pytest_klaus")
finders = list(sys.meta_path)


def pytest_sessionfinish():
    print("finders added:", len(sys.meta_path) - len(finders))
    if engine := sys.modules.get("pytest_klaus.engine.engine"):
        print("loaded by", type(engine.__spec__.loader).__name__)
"""


def test_pytest_does_not_compile_the_engine_again_but_still_rewrites_tests(project):
    project.write("conftest.py", CONFTEST)
    project.flow("a", get("/echo"))
    project.write("test_b.py", "def test_b():\n    one = 1\n    assert one == 2")
    project.write("test_c.py", "def test_c(klaus):\n    klaus.run('flows/a.yaml')")
    out = project.pytest("flows", "test_b.py").expect(1).out
    assert "loaded by SourceFileLoader" in out and "assert 1 == 2" in out
    assert "loaded by SourceFileLoader" in project.pytest("test_c.py").expect(0).out


def test_a_run_without_flows_keeps_its_finders(project):
    project.write("conftest.py", CONFTEST)
    project.write("compose.yaml", "services: {}")
    project.write("test_a.py", "def test_a(): pass")
    assert "finders added: 0" in project.pytest().expect(0).out
