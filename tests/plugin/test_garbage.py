from tests.support.project import get

TEST = """
import gc
import weakref


class Cycle:
    pass


made_at_import = [Cycle()]
made_at_import[0].itself = made_at_import[0]


def test_it_is_collected():
    watched = weakref.ref(made_at_import.pop())
    gc.collect()
    assert gc.isenabled() and watched() is None
"""


def test_python_tests_beside_flows_keep_their_cycle_collector(project):
    project.flow("a", get("/get"))
    project.write("test_b.py", TEST)
    assert "2 passed in" in project.pytest().expect(0).out


def test_the_cycle_collector_runs_again_once_flows_are_loaded(project):
    project.flow("a", get("/echo"))
    project.write("flows/test_b.py", "import gc\nassert gc.isenabled()\ndef test_b(): pass")
    project.write("flows/z.yaml", "name: z\nsteps: [{request: {}}]")
    project.write("conftest.py", "import gc\ndef pytest_sessionfinish(): print('collector on:', gc.isenabled())")
    for options in ([], ["--collect-only"]):
        out = project.pytest(*options).expect(2).out
        assert "collector on: True" in out and "1 error" in out


def test_a_program_that_called_pytest_can_collect_what_it_had_made_before(project):
    project.flow("a", get("/echo"))
    project.write("program.py", f"{TEST}\nimport pytest\nassert pytest.main(['flows']) == 0\ntest_it_is_collected()")
    project.python("program.py").expect(0)
