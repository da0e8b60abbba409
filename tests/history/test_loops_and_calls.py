"""The commands that read history know passes, inner flows, calls and captures."""

import pytest

from tests.support.project import get


@pytest.fixture(scope="module")
def twice(shared_project):
    project = shared_project
    project.write("conftest.py", "import pytest\n@pytest.fixture\ndef double():\n    return lambda n: n * 2")
    project.flow("_inner", get("/document/{{item}}", "read", capture={"n": "$.n"}))
    each = {"name": "each", "flow": "_inner.yaml", "forEach": ["a", "b"], "collect": {"all": "$.n"}}
    check = {"name": "check", "assert": {"that": ["{{ all | length == 2 }}"]}}
    project.flow("a", each, {"name": "call", "call": "double", "with": {"n": 2}}, check)
    for second in (2, 3):
        project.api.documents |= {"/document/a": lambda _: {"n": 1}, "/document/b": lambda _, n=second: {"n": n}}
        project.pytest().expect(0)
    return project


def test_show(twice):
    text = twice.klaus("history", "show", "--text", "--step=each / read").expect(0).out
    assert "each / read (pass 2)" in text and "captures  n = 3" in text
    assert "CALL double" in twice.klaus("history", "show", "--text").expect(0).out


def test_diff_pairs_passes(twice):
    steps = twice.klaus("diff").expect(4).json["steps"]
    assert [(step["step"], step["loop"]) for step in steps if step["state"] != "same"] == [("each / read", 2)]


def test_stats_count_passes_together(twice):
    counts = {row["step"]: row["passed"] for row in twice.klaus("history", "stats").json}
    assert counts == {"each / read": 4, "each": 4, "call": 2, "check": 2}


def test_exports(twice):
    script, har, page = (
        twice.klaus("history", "export", "--format", kind).expect(0) for kind in ("curl", "har", "html")
    )
    assert (script.out.count("\ncurl "), "curl cannot repeat" in script.out) == (2, True)
    assert [entry["comment"] for entry in har.json["log"]["entries"]] == [
        f"a / each / read (pass {n}): passed" for n in "12"
    ]
    assert "each / read" in page.out
