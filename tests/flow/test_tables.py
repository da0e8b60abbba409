"""The tables of matchers and filters are the only lists of them."""

import pytest

from pytest_klaus.flow.editor_schema import editor_schema
from pytest_klaus.language.filters import FILTERS
from pytest_klaus.language.matchers.base import Matcher
from pytest_klaus.language.matchers.table import MATCHERS
from tests.support.project import ROOT, get


@pytest.mark.parametrize("model", ["BodyCheck", "HeaderCheck", "TextCheck", "ItemCheck", "ItemMatch"])
def test_the_editor_schema_describes_each_matcher(model):
    properties = editor_schema("flow")["$defs"][model]["properties"]
    assert [key for key in properties if key in MATCHERS and properties[key]["description"]] == list(MATCHERS)


def test_a_matcher_without_its_evaluation_cannot_enter_the_table():
    class Half(Matcher):
        def fill(self, written, variables):
            return written

    with pytest.raises(TypeError, match="judge"):
        Half("half", bool, "")


def test_the_manual_has_each_matcher_and_filter():
    matchers, filters = ((ROOT / "docs" / page).read_text("utf-8") for page in ("assertions.md", "variables.md"))
    assert [key for key in MATCHERS if f"`{key}`" not in matchers] == []
    assert [key for key in FILTERS if f"| {key}" not in filters] == []


@pytest.mark.parametrize(
    ("length", "said"),
    [
        ({}, "this block checks nothing"),
        ({"min": 2, "max": 1}, '"min" is greater than "max"'),
        ({"min": -1}, '"min" must be 0 or more'),
        ({"mn": 1}, 'unknown key "mn"'),
        ("many", '"length" must be a number or a template'),
    ],
)
def test_a_bad_length_is_one_problem(flows, length, said):
    flows.flow("a", get("/", check={"body": [{"path": "$", "length": length}]}))
    assert said in flows.problems() and flows.problems().count("flows/a.yaml:") == 1
