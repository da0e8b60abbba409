"""Each limit is refused in words, under caps on memory and CPU."""

import pytest

from tests.support.project import capped, get

START = "name: a\nsteps:\n  - name: b\n    request:\n      method: POST\n      url: '{{base}}'\n      body:"
LAUGHS = "".join(f"\n        k{n}: &a{n} [{', '.join([f'*a{n - 1}' if n else 'x'] * 9)}]" for n in range(12))
FILES = {
    "size": (START + " " + "a" * 5 * 2**20, "limit of 5 MiB"),
    "depth": (START + " " + "[" * 100_000 + "]" * 100_000, "limit of 100 levels"),
    "aliases": (START + LAUGHS, "limit of 1,000,000 nodes"),
    "an alias of itself": (START + " &a [*a]", "no finished anchor"),
    "a tag": (START + " !!python/object/apply:print [x]", "cannot be applied"),
    "repeats": (START + " x\n    assert: {bodyText: {regex: '((a{1000}){1000}){1000}'}}", "regex"),
}


@pytest.mark.parametrize("name", FILES)
def test_a_file_past_a_limit(project, name):
    text, words = FILES[name]
    project.write("flows/a.yaml", text.encode())
    result = project.run(**capped(300)).expect(2)
    assert words in result.err
    assert len(result.err) < 1000


def test_a_chain_of_files(project):
    for number in range(60):
        project.flow(f"_{number}", {"name": "a", "use": f"_{number + 1}.yaml"})
    assert "limit of 50 files" in project.klaus("validate", "flows/_0.yaml").expect(2).out


SLOW = "^(a|aa)+$"


@pytest.mark.parametrize(
    "check",
    [
        {"body": [{"path": "$[0]", "regex": SLOW}]},
        {"body": [{"path": "$[?match(@, '(a|aa)+')]", "exists": False}]},
        {"bodySchema": {"items": {"pattern": SLOW}}},
    ],
    ids=["matcher", "path", "schema"],
)
def test_a_regex_that_would_never_end(project, check):
    project.flow("a", get("/mirror", "slow", request={"method": "POST", "body": ["a" * 80 + "!"]}, check=check))
    project.run(**capped(300)).expect(3)
    assert "2 s" in project.errors()["slow"]


def test_json_past_two_hundred_levels_stays_text(project):
    bodies = {str(depth): "[" * depth + "]" * depth for depth in (200, 201)}
    project.flow("a", *(get("/reply", name, request={"query": {"body": body}}) for name, body in bodies.items()))
    project.run().expect(0)
    shown = project.klaus("history", "show", "latest").expect(0).json
    assert [type(line["response"]["body"]) for line in shown] == [list, str]
