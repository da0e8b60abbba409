import os
import re

import pytest

from tests.support.project import get, posix_only

FILES = {
    "klaus.config.yaml": "run: {env: läge}\nhttp: {headers: {X-Config: set}}\n",
    "environments/läge.yaml": "city: 東京\n",
    "my flows/rows.csv": 'name,note\nZoë,"two\nlines"\n',
    "my flows/café.yaml": """name: 注文 é
data: rows.csv
steps:
  - name: шаг
    request:
      method: POST
      url: "{{base}}/echo"
      body: |
        {{city}} {{name}} {{word}} {{env.WORD}}
""",
}
SAVERS = {
    "clean": lambda text: text.encode(),
    "BOM and CRLF": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "UTF-16": lambda text: text.encode("utf-16"),
}


def assert_runs(project, **env):
    project.klaus("run", "my flows", "--var", "word=ñandú", "--text", env={"WORD": "größe"} | env).expect(0)
    assert project.api.bodies == ["東京 Zoë ñandú größe\n".encode()]
    assert project.api.requests[0].headers["X-Config"] == "set"
    (line,) = project.klaus("history", "show", "latest", "--step", "шаг", env=env).expect(0).json
    assert (line["flow"], line["file"], line["env"]) == ("注文 é", "my flows/café.yaml", "läge")
    assert line["request"]["body"] == "東京 Zoë ñandú ***\n"


@pytest.mark.parametrize("saver", SAVERS)
def test_every_kind_of_file(project, saver):
    for name, text in FILES.items():
        project.write(name, SAVERS[saver](text))
    assert_runs(project)


@posix_only
def test_under_a_locale_that_is_not_utf8(project):
    for name, text in FILES.items():
        project.write(name, text.encode())
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0", "PYTHONIOENCODING": ""}
    assert_runs(project, **ascii_only)
    for command in (["history"], ["history", "stats"], ["history", "show", "latest"], ["validate"]):
        project.klaus(*command, "--text", env=ascii_only).expect(0)
    project.pytest("-v", env=ascii_only | {"WORD": "größe", "PYTEST_ADDOPTS": "--klaus-var=word=x"}).expect(0)


def test_a_file_in_a_legacy_encoding_names_the_cause(project):
    project.write("flows/a.yaml", FILES["my flows/café.yaml"].encode("cp1252", "replace"))
    assert "flows/a.yaml:1: the file is not valid UTF-8" in project.run().expect(2).err


@pytest.mark.parametrize(
    "name, content",
    [
        ("a.csv", b'\xef\xbb\xbfword;n\r\n"a,b";1\r\n;\r\n\r\nc;2\r\n'),
        ("a.csv", b"sep=;\r\nword;n;\r\na,b;1;\r\nc;2;"),
        ("a.csv", "word\tn\r\na,b\t1\r\nc\t2\r\n".encode("utf-16")),
        ("a.csv", b'word, n\r"a,b", 1\rc, 2\r'),
        ("a.json", b'[{"word": "a,b", "n": 1},\n\t{"word": "c", "n": 2}]'),
        ("a.yaml", b"- {word: 'a,b', n: 1}\n- {word: c, n: 2}\n"),
    ],
    ids=["semicolons", "Excel's hint", "Unicode text", "old Mac", "JSON", "YAML"],
)
def test_rows_as_spreadsheets_save_them(project, name, content):
    project.write(name, content)
    project.flow("a", get("/echo/{{word}}/{{n}}"), data=[{"word": "replaced", "n": 0}])
    project.run("--data", name).expect(0)
    assert project.api.paths == ["/echo/a,b/1", "/echo/c/2"]
    assert [line["iteration"] for line in project.lines()] == [1, 2]


@posix_only
def test_a_link_cannot_lead_out_of_the_project(project, tmp_path_factory):
    outside = tmp_path_factory.mktemp("outside") / "private.txt"
    outside.write_bytes(b"private")
    os.symlink(outside, project.folder / "link.txt")
    project.flow("a", get("/echo", request={"method": "POST", "bodyFile": "{{file}}"}))
    assert "outside the project" in project.run("--var", "file=link.txt").expect(3).out
    assert project.api.requests == []


@posix_only
def test_an_environment_above_that_anyone_may_write_is_refused(project):
    project.yaml("environments/shared.yaml", {"a": "b"}).chmod(0o666)
    project.flow("a", get("/echo"), env="shared")
    assert "anyone may write" in project.klaus("run", ".", cwd="flows").expect(2).err
    project.run().expect(0)


@pytest.mark.parametrize(
    ("text", "remedy"),
    [
        ("```yaml\nname: a\nsteps: []\n```\n", "remove the lines with ```"),
        ("name:\xa0a\nsteps: []\n", "line 1 has a no-break space"),
        ("name: a\nsteps:\n  - name:\xa0b\n    request: {url: /}\n", "line 3 has a no-break space"),
    ],
)
def test_what_pasting_left_behind_is_named(flows, text, remedy):
    flows.write("flows/a.flow.yaml", text)
    assert remedy in flows.problems()


def test_pyyaml_without_libyaml_gives_the_same(project):
    project.write(
        "no_libyaml.py", "import sys\nsys.modules['yaml._yaml'] = None\nimport yaml\nassert not yaml.__with_libyaml__"
    )
    project.flow("a", get("/echo", "Łódź", 200))
    project.pytest("-p", "no_libyaml").expect(0)
    for text in ("name: a\nsteps:\n  - name: b\n   request: {}\n", "name: a\0\nsteps:\n  - request: {}\n"):
        project.write("flows/b.yaml", text)
        assert re.search(r"flows/b.yaml:\d+:\d+", project.pytest("-p", "no_libyaml").expect(2).out)
