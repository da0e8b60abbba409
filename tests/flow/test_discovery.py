import os
import sys

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import fields

from pytest_klaus.flow.definition import BOOKKEEPING
from pytest_klaus.flow.discovery import FLOW_KEYS, judge, judge_file, search
from pytest_klaus.flow.model import FlowDefinition
from tests.support.project import get, posix_only
from tests.support.ui import running_ui

STEP = "- name: b\n{0}  request: {{method: GET, url: 'http://127.0.0.1/'}}\n"


def steps_at(indent, items=None):
    items = " " * (indent + 2 if items is None else items)
    return f"{' ' * indent}steps:\n{items}{STEP.format(items)}"


FLOWS = {
    "block": "name: a\nsteps:\n  - name: b\n    request: {}\n",
    "unindented list": "steps:\n- name: b\n  ws:\n    url: x\n",
    "inline": "name: a\nsteps: [{name: b, use: c.yaml}]\n",
    "JSON": '{"name": "a", "steps": [{"name": "b", "request": {}}]}',
    "on the line of ---": "--- {name: a, steps: [{name: b, request: {}}]}",
    "all indented": "    name: a\n" + steps_at(4),
    "an apostrophe": "name: a\nsteps:\n  - {name: user's page, request: {url: x}}\n",
    "an inch sign": 'name: a\nsteps:\n  - {name: 5" disk, request: {url: x}}\n',
    "tags": "name: a\nsteps: !!seq\n  - !!map {name: b, request: {}}\n",
    "explicit keys": "description: a\n? name\n: a\n? steps # all\n: - ? request\n    : {}\n",
    "a step by alias": "name: a\ndata: [&b {name: b, request: {}}]\nsteps: [*b]\n",
    "steps by alias": "name: a\ndata: &b [{name: b, request: {}}]\nsteps: *b\n",
    "a merged step": "x-base: &b\n  request: {}\nname: a\nsteps:\n  - <<: *b\n    name: b\n",
    "merged steps": "env: a\n<<: {name: a, steps: [{name: b, request: {}}]}\n",
    "a second document": "name: a\n---\n" + steps_at(0),
    "misspelt steps": "name: a\nsetps:\n  - name: b\n    request: {}\n",
    "misspelt request": "name: a\nsteps:\n  - name: b\n    reqest: {}\n",
    "request at the top": "name: a\nsteps:\n  - name: b\nrequest: {}\n",
    "no dash": "name: a\nsteps:\n  name: b\n  request: {}\n",
    "no colon": "name: a\nsteps\n  - name: b\n    request: {}\n",
    "no space": "name: a\nsteps:\n  - use:b.yaml\n",
    "tabs": "name: a\nsteps:\n\t- name: b\n\t  request: {}\n",
    "a control character": "name: \x1b\n" + steps_at(0),
    "syntax error": 'name: "a\nsteps:\n  - name: b\n    request: {url: {{x}}/\n',
    "syntax error and an apostrophe": "name: a: b\nsteps:\n  - {name: user's page, request: {url: x}}\n",
    "nested too deep": f"name: a\ndata: {'[' * 100_000}{']' * 100_000}\n" + steps_at(0),
}
INDENTED = {
    "under name": "name: a\n" + steps_at(2),
    "under http": "name: a\nhttp:\n  timeoutMs: 5\n" + steps_at(2),
    "under headers": "name: a\nhttp:\n  headers:\n    A: b\n" + steps_at(4),
    "further than its items": "name: a\nhttp:\n  timeoutMs: 5\n" + steps_at(2, 0),
    "after tags": "name: a\ntags:\n  - smoke\n" + steps_at(2),
    "after unindented tags": "name: a\ntags:\n- smoke\n" + steps_at(2),
    "after inline tags": "name: a\ntags: [smoke]\n" + steps_at(2),
    "as a tag": "name: a\ntags:\n  - smoke\n  - " + steps_at(0, 4),
    "in a row": "name: a\ndata:\n  - user: ada\n" + steps_at(4),
    "in the description": "name: a\ndescription: |\n  Words.\n" + steps_at(2),
}
NEAR_MISSES = {
    "no value": ("name: a\nsteps:\n", "is empty"),
    "commented out": ("name: a\nsteps: # soon\n#  - name: b\n#    request: {}\ntags: [a]\n", "is empty"),
    "an empty list": ("name: a\nsteps: []\n", "is empty"),
    "null": ('{"name": "a", "steps": null}', "is empty"),
    "no request": ("name: a\nsteps:\n  - name: b\n    method: GET\n    url: x\n", 'no "request"'),
    "no request and no YAML": ("name: a\nsteps:\n  - name: b\n    method: GET\n    url: {{a}}/b\n", 'no "request"'),
    "keyed by name": ("name: a\nsteps:\n  login:\n    request: {url: x}\n", "keyed by"),
    "indented, beside an unknown key": ("name: a\nowner: b\nhttp:\n" + steps_at(2), "indentation"),
}
# Their words alone show that they are no flows.
PLAINLY_OTHERS = {
    "compose": "name: shop\nservices:\n  web:\n    image: nginx\n",
    "GitHub": "name: ci\non: pull_request\njobs:\n  a:\n    steps:\n      - name: Open a request\n        uses: a/b\n",
    "GitLab": "stages: [test]\ntest:\n  script: [make]\n",
    "Azure": "name: ci\nsteps:\n  - script: make # what we use\n",
    "Cloud Build": "steps:\n  - name: gcr.io/builder\n    args: [request]\n",
    "playbook": "---\n- name: a\n  steps: 2\n  tasks:\n    - assert: {that: b}\n",
    "Tavern": "test_name: a\nname: a\nstages:\n  - name: b\n    request: {method: GET, url: x}\n",
    "runn": "desc: a\nrunners: {req: x}\nsteps:\n  - req:\n      /users: {get: {}}\n    test: current.res.status\n",
    "OpenAPI": "openapi: 3.1.0\ncomponents:\n  schemas:\n    steps:\n      properties: {name: {}, request: {}}\n",
    "environment": "name: staging\nsteps: 3\n",
    "rows": "- name: a\n  steps: 2\n  request: x\n",
    "broken template": "{{- if .Values }}\n\tkind: [\n",
    "empty": "",
}
OTHERS = PLAINLY_OTHERS | {
    "Azure with our words": "name: ci\nsteps:\n  - script: make\n    env:\n      request: x\n",
    "Azure, templated": "name: ci\nsteps:\n{% if a %}\n  - script: make\n    env:\n      request: x\n",
    "Azure's empty template": "name: ci\nparameters: []\nsteps: []\n",
    "a script that mentions our keys": "steps:\n  - script: |\n      request: x\n",
    "Step CI": "version: '1.1'\nname: a\nenv: {}\ntests:\n  b:\n    steps:\n      - http: {method: GET, url: x}\n",
    "early Step CI": "version: '1.0'\nname: a\nsteps:\n  - name: b\n    method: GET\n    url: x\n",
    "steps under a key of theirs": "name: a\nscenario:\n" + steps_at(2),
    "a ConfigMap that holds a flow": "kind: ConfigMap\ndata:\n  a.yaml: |\n    name: a\n" + steps_at(4),
    "an environment with our words": "name: a\ndata: {steps: 3, request: b}\n",
    "an alias bomb": "name: a\nk0: &k0 {request: a}\nsteps: 1\n"
    + "".join(f"k{n + 1}: &k{n + 1} {{name: *k{n}, url: *k{n}, method: *k{n}}}\n" for n in range(50)),
}


@pytest.mark.parametrize("name", FLOWS)
def test_claimed(name):
    assert judge(FLOWS[name]).is_flow


@pytest.mark.parametrize("name", INDENTED)
def test_indented_steps_are_an_error_with_its_place(flows, name):
    assert judge_file(flows.write("flows/a.yaml", INDENTED[name])).is_flow
    assert flows.problems().removeprefix("flows/a.yaml:")[0].isdigit()


@pytest.mark.parametrize("name", NEAR_MISSES)
def test_near_miss(name):
    text, reason = NEAR_MISSES[name]
    assert not judge(text).is_flow
    assert reason in judge(text).near_miss


@pytest.mark.parametrize("name", OTHERS)
def test_left_alone(name):
    assert judge(OTHERS[name]) == (False, "", False)


def test_discovery_knows_every_key_of_a_flow():
    assert {field.encode_name for field in fields(FlowDefinition) if field.name not in BOOKKEEPING} <= FLOW_KEYS


def test_a_flow_is_recognised_without_a_parse(monkeypatch):
    events, parse = [], yaml.parse
    monkeypatch.setattr(yaml, "parse", lambda *arguments: (events.append(e) or e for e in parse(*arguments)))
    assert judge("name: a\nsteps:\n" + STEP.format("") * 1000).is_flow
    assert events == []


# It starts with a letter, since PyYAML leaves unquoted some text that YAML 1.2 reads as a number.
_TEXT = st.lists(st.sampled_from([*"a '\"#:,-?&*![]}\\\né日", "steps:", "--- ", "\U0001f600"]), max_size=8).map(
    lambda parts: "x" + "".join(parts)
)
_STYLES = st.fixed_dictionaries(
    {
        "default_flow_style": st.sampled_from([False, True, None]),
        "default_style": st.sampled_from([None, None, '"', "'", "|", ">"]),
        "canonical": st.sampled_from([False, False, True]),
        "explicit_start": st.booleans(),
        "explicit_end": st.booleans(),
        "version": st.sampled_from([None, (1, 1), (1, 2)]),
        "indent": st.integers(2, 9),
        "width": st.sampled_from([5, 20, 80, 10_000]),
        "sort_keys": st.booleans(),
        "allow_unicode": st.booleans(),
        "line_break": st.sampled_from(["\n", "\r\n", "\r"]),
        "encoding": st.sampled_from(["utf-8", "utf-16-le", "utf-16-be"]),
        "Dumper": st.sampled_from([yaml.SafeDumper, yaml.CSafeDumper]),
    }
)


@st.composite
def _valid_flows(draw):
    request = {"method": "POST", "url": "{{base}}/echo", "body": {draw(_TEXT): draw(_TEXT)}}
    kinds = st.sampled_from([{"request": request}, {"ws": {"url": "{{ws}}"}}, {"use": "../_used.yaml"}])
    steps = [
        dict(draw(st.permutations([("name", name), ("description", draw(_TEXT)), *draw(kinds).items()])))
        for name in draw(st.lists(_TEXT, min_size=1, max_size=3, unique=True))
    ]
    # A list or mapping that stands in two places is written as an anchor and an alias.
    rows = st.sampled_from([steps, steps[:], [{"a": request}]])
    optional = {"description": _TEXT, "tags": st.lists(_TEXT, max_size=2), "data": rows}
    flow = draw(st.fixed_dictionaries({"name": _TEXT}, optional=optional)) | {"steps": steps}
    return dict(draw(st.permutations(list(flow.items()))))


@settings(max_examples=400)
@given(flow=_valid_flows(), style=_STYLES)
def test_any_valid_flow_in_any_style_is_collected(shared_flows, flow, style):
    shared_flows.yaml("_used.yaml", {"name": "used", "steps": [get("/echo")]})
    path = shared_flows.write("flows/a.yaml", yaml.dump(flow, **style))
    assert search(path.parent) == ([path], {})
    assert [step.name for step in shared_flows.cases()[0].flow.steps] == [step["name"] for step in flow["steps"]]


def test_under_pytest_only_flows_are_collected(project):
    for number, text in enumerate([*OTHERS.values(), *(text for text, _ in NEAR_MISSES.values())]):
        project.write(f"other{number}.yml", text)
    project.write("binary.yaml", bytes(range(256)))
    assert "klaus:" not in project.pytest("-Werror").expect(5).text
    project.write("empty.flow.yaml", "")
    project.write("_fragment.yaml", FLOWS["block"])
    assert "2 errors" in project.pytest().expect(2).out


def test_other_tools_files_do_not_bring_in_the_parser(project):
    for number, text in enumerate(PLAINLY_OTHERS.values()):
        project.write(f"other{number}.yml", text)
    project.write("test_a.py", "import sys\ndef test_a():\n    assert 'yaml' not in sys.modules\n")
    project.pytest().expect(0)


def test_pytest_notes_the_near_misses_within_its_arguments(project):
    project.flow("good", get("/echo"))
    project.write("flows/draft.yaml", "name: a\nsteps: []\n")
    project.write(
        "conftest.py",
        """
        from pytest_klaus.plugin.collect.near_misses import NEAR_MISSES, near_miss_lines
        def pytest_collection_finish(session):
            print("noted", near_miss_lines(session.config.stash.get(NEAR_MISSES, {})))
        """,
    )
    assert "noted ['flows/draft.yaml: not taken for a flow: " in project.pytest("-Werror").expect(0).out
    assert "noted []" in project.pytest("flows/good.yaml").expect(0).out


def test_validate_and_the_ui_name_a_near_miss(project):
    project.write("flows/a&b.yaml", "name: a\nsteps: []\n")
    reason = 'not taken for a flow: "steps" is empty; add a step'
    assert f"flows/a&b.yaml: {reason}" in project.klaus("validate", "flows").expect(2).err
    project.flow("good", get("/echo"))
    text = project.klaus("validate", "--text").expect(0).out
    assert text == f"flows/a&b.yaml: {reason}\n1 flow checked, no problems\n"
    assert project.klaus("validate", "flows").expect(0).json == {
        "valid": True,
        "files": [{"file": "flows/good.yaml", "valid": True, "problems": []}],
        "passedOver": [{"file": "flows/a&b.yaml", "message": reason}],
    }
    with running_ui(project) as ui:
        assert "<strong>flows/a&amp;b.yaml</strong>: not taken for a flow" in ui.get("/flows").text


@pytest.mark.skipif(sys.platform != "linux", reason="needs a file that not even root can read")
def test_a_file_that_cannot_be_read(project):
    project.flow("good", get("/echo"))
    os.symlink("/proc/self/mem", project.folder / "flows/a.yaml")
    project.pytest().expect(0)
    assert "it cannot be read" in project.klaus("validate").expect(0).json["passedOver"][0]["message"]
    assert "cannot read the file" in project.pytest("flows/a.yaml").expect(2).out
    os.rename(project.folder / "flows/a.yaml", project.folder / "flows/a.flow.yaml")
    assert "cannot read the file" in project.pytest().expect(2).out


@posix_only
def test_a_link_to_nowhere_is_an_error_if_it_is_named_as_a_flow(project):
    project.flow("good", get("/echo"))
    for name in ("other.yaml", ".#good.flow.yaml", "a.flow.yaml"):
        os.symlink("gone", project.folder / "flows" / name)
    os.mkfifo(project.folder / "flows/pipe.yaml")
    out = project.pytest().expect(2).out
    assert "ERROR flows/a.flow.yaml" in out and "cannot read the file" in out and "1 error" in out
    assert [file["valid"] for file in project.klaus("validate").expect(2).json["files"]] == [False, True]
    project.pytest("--ignore=flows/a.flow.yaml").expect(0)
    project.pytest("flows/good.yaml").expect(0)


@pytest.mark.parametrize(
    ("text", "key"),
    [
        ("name: a\nvariables: {n: 1}\nsteps:\n  - {name: b, flow: _b.yaml}\n", "variables"),
        ("steps:\n  - name: b\n    call: audit\n", "name"),
        ("name: a\nsteps:\n  - name: b\n    flows: _b.yaml\n", "flows"),
        ("name: a\nstep:\n  - name: b\n    call: audit\n", "step"),
    ],
)
def test_a_flow_of_calls_with_a_mistake_is_an_error_among_flows_and_else_a_notice(project, text, key):
    project.flow("good", get("/echo"))
    project.write("other/a.yaml", text)
    out = project.pytest().expect(0).out
    assert f'"{key}"' in out.partition("klaus: other/a.yaml: not taken for a flow: ")[2]
    assert f'"{key}"' in project.pytest("other/a.yaml").expect(2).text
    project.write("flows/a.yaml", text)
    assert f'"{key}"' in project.pytest("flows").expect(2).out
