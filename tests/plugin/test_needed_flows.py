"""A needed flow is shared only among the flows for which it would read the same values."""

import pytest

from tests.support.project import get


def folder_with(project, name, variables):
    project.write(
        f"flows/{name}/conftest.py",
        f"import pytest\n@pytest.fixture(scope='session')\ndef klaus_vars():\n    return {variables}\n",
    )
    project.flow(f"{name}/use", get(f"/echo/{name}/{{{{token}}}}"), needs=["../shared/login.yaml"])


@pytest.mark.parametrize("options", [[], ["--jobs=4"], ["--", "-p", "xdist", "-n1"]], ids=str)
def test_each_folder_gets_a_login_with_its_own_values(project, options):
    folder_with(project, "a", {"status": 200})
    folder_with(project, "b", {"status": 500})
    folder_with(project, "shared", {"status": 200, "unread": 1})
    project.flow("shared/login", get("/reply?status={{status}}&body=7", status=200, capture={"token": "$"}))
    printed = project.run(*options).expect(4).json
    assert [(flow["name"], flow["status"]) for flow in printed["flows"] if "login" in flow["name"]] == [
        ("shared/login", "passed"),
        ("shared/login", "failed"),
    ]
    assert sorted(path.partition("&")[0] for path in project.api.paths) == [
        "/echo/a/7",
        "/echo/shared/7",
        "/reply?status=200",
        "/reply?status=500",
    ]
    (run,) = project.klaus("history", "runs").json
    assert (run["flows"], run["passed"], run["failed"], run["skipped"]) == (5, 3, 1, 1)


def test_generated_values_and_unread_variables_make_no_difference(project):
    project.yaml("environments/local.yaml", {"trace": "{{newUuid}}"})
    project.config(run={"env": "local"})
    for name in "ab":
        folder_with(project, name, {"unread": name})
    project.flow("shared/login", get("/count?{{newUuid}}&{{trace}}", capture={"token": "$.count"}))
    assert "3 flows (3 passed)" in project.pytest().expect(0).out
    assert project.api.paths[1:] == ["/echo/a/1", "/echo/b/1"]


def test_an_os_variable_that_a_fixture_sets_is_a_value_too(project):
    for name in "ab":
        project.write(
            f"flows/{name}/conftest.py",
            "import pytest\n@pytest.fixture(autouse=True)\n"
            f"def user(monkeypatch):\n    monkeypatch.setenv('WHO', '{name}')",
        )
        project.flow(f"{name}/use", get("/count"), needs=["../_login.yaml"], env="local")
    project.yaml("environments/local.yaml", {"who": "{{env.WHO}}"})
    project.flow("_login", get("/echo/{{who}}"))
    project.pytest().expect(0)
    assert project.api.paths == ["/echo/a", "/count", "/echo/b", "/count"]
