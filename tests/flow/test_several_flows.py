import json

import pytest


def flow(name, path="/echo", more=""):
    step = f'{{name: read, request: {{method: GET, url: "{{{{base}}}}{path}"}}, assert: {{status: 200{more}}}}}'
    return f"name: {name}\nsteps:\n  - {step}\n"


def write(project, *documents, name="flows/all.yaml"):
    project.write(name, "---\n".join(documents))


@pytest.mark.parametrize("options", [[], ["-p", "xdist", "-n2"], ["--klaus-jobs=2"]])
def test_each_is_a_test(project, options):
    write(project, "", flow("a"), flow("b", "/reply?status=500"), "data: [{n: 1}, {n: 2}]\n" + flow("c"), "# end\n")
    out = project.pytest("-rf", *options).expect(1).out
    assert "FAILED flows/all.yaml::b" in out and "flows/all.yaml:8" in out
    assert sorted((line["flow"], line["status"]) for line in project.lines()) == [
        ("a", "passed"), ("b", "failed"), ("c", "passed"), ("c", "passed")
    ]  # fmt: skip
    assert "3 flows checked" in project.klaus("validate", "--text").expect(0).out


def test_they_share_a_module_fixture_and_one_can_be_named(project):
    fixture = "@pytest.fixture(scope='module')\ndef login():\n    print('LOGGED IN')"
    project.write("conftest.py", f"import pytest\n{fixture}")
    write(project, *("fixtures: [login]\n" + flow(name) for name in "abc"))
    assert project.pytest("-s").expect(0).out.count("LOGGED IN") == 1
    assert [flow["name"] for flow in project.klaus("run", "flows/all.yaml::b").expect(0).json["flows"]] == ["b"]


def test_names_that_give_one_test_id_are_still_two_flows(project):
    write(project, flow('"a[1]"', "/reply?status=500"), flow('"a(1)"'))
    assert project.run().expect(4).json["status"] == "failed"


@pytest.mark.parametrize(
    ("second", "line", "words"),
    [
        (flow("a"), 5, 'the flow on line 1 is also named "a"'),
        ("name: b\nstepz: []\n", 6, 'unknown key "stepz"'),
        ("- a list\n", 5, "a flow must be a mapping"),
        ("name: b\nsteps: *steps\n", 6, "the anchor &steps ended with its document"),
        ("name: b\nsteps: [\n", 6, "invalid YAML"),
    ],
)
def test_a_bad_document_is_an_error_with_its_line(flows, second, line, words):
    write(flows, flow("a").replace("steps:", "steps: &steps"), second)
    assert f"all.yaml:{line}:" in flows.problems() and words in flows.problems()


def test_a_forgotten_separator_is_named(flows):
    write(flows, flow("a") + flow("b"))
    assert "put --- between two flows" in flows.problems()


@pytest.mark.parametrize("keys", ["needs: [_two.yaml]\n" + flow("a"), "use", "flow"])
def test_another_flow_cannot_name_such_a_file(flows, keys):
    write(flows, flow("b"), flow("c"), name="flows/_two.yaml")
    write(flows, keys if "\n" in keys else f"name: a\nsteps: [{{name: s, {keys}: _two.yaml}}]")
    assert 'takes a file of one flow, and "_two.yaml" has 2' in flows.problems()


def test_each_has_its_own_snapshots_and_keeps_them_as_others_come_and_go(project):
    def taking(name, body):
        return flow(name, f"/reply?body={body}", ", snapshot: true")

    def keys():
        return list(json.loads(project.read("flows/__snapshots__/all.yaml.snap.json")))

    write(project, taking("a", 1))
    project.pytest().expect(0)
    write(project, taking("a", 9), taking("b", 2))
    assert "1 -> 9" in project.pytest().expect(1).out
    write(project, taking("a", 1), taking("b", 2))
    project.pytest("--klaus-update-snapshots").expect(0)
    project.pytest("--klaus-update-snapshots", "flows/all.yaml::a").expect(0)
    assert keys() == ["(flow a) read", "(flow b) read"]
    write(project, taking("b", 3))
    assert "2 -> 3" in project.pytest().expect(1).out
