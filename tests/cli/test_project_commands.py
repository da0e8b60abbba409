import jsonschema
import pytest
import yaml

from tests.support.project import ROOT, get


def test_validate_reports_every_flow_and_sends_nothing(project):
    project.flow("good", get("/echo"))
    assert project.klaus("validate", "--text").expect(0).out == "1 flow checked, no problems\n"
    project.write("flows/_bad.yaml", "name: a\nsteps:\n  - name: b\n    use: missing.yaml\n    asert: {}\n")
    bad, good = project.klaus("validate").expect(2).json["files"]
    assert (good["valid"], [problem["line"] for problem in bad["problems"]]) == (True, [4, 5])
    assert project.api.requests == []


def test_init_makes_a_project_that_runs_and_overwrites_nothing(project):
    project.write(".gitignore", b"build")
    project.klaus("init").expect(0)
    project.write("environments/local.yaml", f"baseUrl: {project.api.url}\n")
    assert project.klaus("init").expect(0).out.count("kept") == 4
    assert project.read(".gitignore") == "build\n.klaus/\n.env\n.env.*\n"
    project.flow("second", get("{{baseUrl}}/echo", request={"headers": {"Authorization": "Bearer literal"}}))
    assert "2 passed" in project.pytest("flows/").expect(0).out
    project.klaus("history", "audit").expect(0)


@pytest.mark.parametrize("target", ["flow", "config", "history"])
def test_a_schema_describes_every_key(project, target):
    schema = project.klaus("schema", "--target", target).expect(0).json
    jsonschema.Draft202012Validator.check_schema(schema)
    keys = [(key, member) for part in (schema, *schema["$defs"].values()) for key, member in part["properties"].items()]
    assert len(keys) > 20
    assert [key for key, member in keys if not member.get("description")] == []


def test_the_flow_schema_agrees_with_the_loader(project):
    validator = jsonschema.Draft202012Validator(project.klaus("schema").json)
    for path in ROOT.glob("example_flows/recipes/*.yaml"):
        assert list(validator.iter_errors(yaml.safe_load(path.read_bytes()))) == []
    assert not validator.is_valid({"name": "a", "steps": [{"name": "b", "asert": {}}]})


def test_init_adds_only_what_gitignore_lacks_and_keeps_its_exceptions(project):
    project.write(".gitignore", b"/.klaus\r\n.env\r\n!.env.example\r\n")
    project.klaus("init").expect(0)
    assert (project.folder / ".gitignore").read_bytes().endswith(b"example\r\n.env.*\r\n!.env.example\r\n")


def test_init_suggests_a_pytest_configuration_only_where_there_is_none(project):
    (project.folder / ".git").mkdir()
    assert "pytest.ini" not in project.klaus("init").expect(0).out
    (project.folder / "pytest.ini").unlink()
    assert "add an empty pytest.ini here" in project.klaus("init").expect(0).out
    assert not (project.folder / "pytest.ini").exists()
