import pytest

from pytest_klaus.flow.discovery import looks_like_flow

FLOWS = {
    "block": "name: a\nsteps:\n  - name: b\n    request: {}\n",
    "unindented list": "steps:\n- name: b\n  ws:\n    url: x\n",
    "inline": "name: a\nsteps: [{name: b, use: c.yaml}]\n",
    "JSON": '{"name": "a", "steps": [{"name": "b", "request": {}}]}',
    "misspelt steps": "name: a\nsetps:\n  - name: b\n    request: {}\n",
    "misspelt request": "name: a\nsteps:\n  - name: b\n    reqest: {}\n",
    "syntax error": 'name: "a\nsteps:\n  - name: b\n    request: {url: {{x}}/\n',
}
OTHERS = {
    "compose": "services:\n  web:\n    image: nginx\n",
    "GitHub": "name: ci\non: push\njobs:\n  a:\n    steps:\n      - uses: actions/checkout@v4\n",
    "Azure": "name: ci\nsteps:\n  - script: make\n    env:\n      request: x\n",
    "Cloud Build": "steps:\n  - name: gcr.io/builder\n    args: [request]\n",
    "a script that mentions our keys": "steps:\n  - script: |\n      request: x\n",
    "Tavern": "test_name: a\nname: a\nstages:\n  - name: b\n    request: {}\n",
    "OpenAPI": "openapi: 3.1.0\npaths:\n  /steps:\n    get: {}\n",
    "environment": "name: staging\nsteps: 3\n",
    "rows": "- name: a\n  steps: 2\n  request: x\n",
    "broken template": "{{- if .Values }}\n\tkind: [\n",
    "empty": "",
}


@pytest.mark.parametrize("name", FLOWS)
def test_claimed(name):
    assert looks_like_flow(FLOWS[name])


@pytest.mark.parametrize("name", OTHERS)
def test_left_alone(name):
    assert not looks_like_flow(OTHERS[name])


def test_under_pytest_only_flows_are_collected(project):
    for number, text in enumerate(OTHERS.values()):
        project.write(f"other{number}.yml", text)
    project.write("binary.yaml", bytes(range(256)))
    project.pytest().expect(5)
    project.write("empty.flow.yaml", "")
    project.write("_fragment.yaml", FLOWS["block"])
    assert "2 errors" in project.pytest().expect(2).out
