import re

import pytest

from tests.support.project import get

ROLES = """
import pytest

@pytest.fixture(scope="session", params=["admin", "guest"])
def role(request):
    return request.param
"""


def ids(project):
    return re.findall(r"(?m)^flows/\w+.yaml::(.*)", project.pytest("--collect-only", "-q").expect(0).out)


@pytest.mark.parametrize("options", [[], ["--klaus-jobs=4"], ["-p", "xdist", "-n2"]], ids=str)
def test_a_fixture_with_params_gives_a_test_for_each(project, options):
    project.write("conftest.py", ROLES)
    project.flow("_login", get("/echo/login/{{role}}"), fixtures=["role"])
    project.flow("a", get("/echo/{{role}}/{{n}}"), needs=["_login.yaml"], data=[{"n": 1}])
    project.flow("b", get("/echo/plain"))
    assert sorted(ids(project)) == ["a #1[admin]", "a #1[guest]", "b"]
    project.pytest(*options).expect(0)
    assert sorted((line.get("param", ""), line["request"]["url"].split("/echo")[1]) for line in project.lines()) == [
        ("", "/plain"),
        ("admin", "/admin/1"),
        ("admin", "/login/admin"),
        ("guest", "/guest/1"),
        ("guest", "/login/guest"),
    ]


def test_one_parameter_can_fail_be_rerun_and_be_compared(project):
    project.write("conftest.py", ROLES)
    check = {"body": [{"path": "$.target", "contains": "admin"}]}
    project.flow("a", get("/echo/{{role}}", "read", check=check), fixtures=["role"])
    assert 'FAILED flows/a.yaml::a[guest] - step "read"' in project.pytest().expect(1).out
    project.pytest("--lf").expect(1)
    assert {step["param"]: step["state"] for step in project.klaus("diff").json["steps"]} == {
        "guest": "same",
        "admin": "removed",
    }


def test_pytest_generate_tests_applies_to_flows_that_have_fixtures(project):
    project.write(
        "conftest.py",
        """
        import pytest

        def pytest_generate_tests(metafunc):
            if "region" in metafunc.fixturenames:
                metafunc.parametrize("region", ["eu", pytest.param("us", marks=pytest.mark.skip)])

        @pytest.fixture
        def host(region):
            return f"{region}.test"
        """,
    )
    project.flow("a", get("/echo/{{region}}"), fixtures=["region"])
    project.flow("b", get("/echo/{{host}}"), fixtures=["host"])
    assert "2 passed, 2 skipped" in project.pytest().expect(0).out
    assert project.api.paths == ["/echo/eu", "/echo/eu.test"]


@pytest.mark.parametrize("body", ["metafunc.cls.scenarios", "metafunc.parametrize('browser', ['a', 'b'])"])
def test_a_hook_written_for_python_tests_leaves_the_flow_one_test(project, body):
    project.write("conftest.py", f"def pytest_generate_tests(metafunc):\n    {body}\n")
    project.flow("a", get("/echo"), fixtures=["tmp_path"])
    project.flow("b", get("/echo"))
    result = project.pytest("-Werror").expect(0)
    assert (ids(project), result.err.count("each stays one test")) == (["a", "b"], 1)


def test_a_parametrized_fixture_that_the_flow_does_not_name_gets_the_remedy(project):
    project.write("conftest.py", ROLES.replace("def role", "def klaus_vars"))
    project.flow("a", get("/echo"))
    assert 'name it under "fixtures"' in project.pytest().expect(1).out
