"""Whatever is typed gives a result or a worded error, never a traceback."""

import copy
import json

import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_klaus.base.errors import DefinitionError
from pytest_klaus.base.values import ABSENT
from pytest_klaus.flow.cases import Catalog, Choices
from pytest_klaus.language import template
from pytest_klaus.language.condition import parse_condition
from pytest_klaus.language.paths.jsonpath import compile_path, find
from pytest_klaus.render.problems import problems_text
from tests.support.project import ROOT

SOUND = [path.read_text(encoding="utf-8") for path in sorted(ROOT.glob("tests/cases/[pf]*/[!_]*.yaml"))]
VALUES = st.sampled_from([None, True, 0, -1, 1.5, "", "x", "{{", "$[", [], [None], [[]], [{}], {}, {"a": None}, "\0"])


def made_of(*pieces):
    return st.lists(st.sampled_from(pieces), max_size=12).map("".join)


@given(made_of("{{", "}}", "{", "}", "|", " ", "a", "env.", "typed", "base64", "'", '"', "\n"))
def test_templates(text):
    try:
        parts = template.parse(text)
    except ValueError as error:
        assert str(error)
    else:
        assert "{{" in text or "".join(parts) == text


@given(made_of("steps.", "captures.", "a b", ".status", "==", "!=", " ", "'", '"', "passed", "\n"))
def test_conditions(text):
    try:
        condition = parse_condition(text)
    except ValueError as error:
        assert str(error)
    else:
        assert (condition.step is None) != (condition.capture is None)


@given(
    made_of(
        "$", ".", "..", "a", "a-b", "0", "-1", "length", "[", "]", "?", "(", ")", "@", "===", "'", "*", ":", "日", "\\"
    )
)
@settings(max_examples=1000)
def test_any_path(text):
    document = {"a": [{"a-b": 1}, "text"], "日": {"length": None}}
    try:
        compile_path(text)
    except ValueError as error:
        assert str(error)
    else:
        found = find(text, document)
        assert found is ABSENT or json.dumps(found)


@given(st.lists(st.text("ab-_日é9", min_size=1, max_size=4), min_size=1, max_size=4))
def test_a_dotted_path_finds_what_its_bracketed_form_does(keys):
    document = "found"
    for key in reversed(keys):
        document = {key: document}
    assert (
        find("$." + ".".join(keys), document) == find("$" + "".join(f"['{key}']" for key in keys), document) == "found"
    )


def assert_loads_or_is_explained(folder, text):
    path = folder / "a.yaml"
    path.write_text(text, encoding="utf-8")
    try:
        assert Catalog(folder, folder, Choices()).cases(path)
    except DefinitionError as error:
        assert error.problems and problems_text(error.problems, folder).startswith("a.yaml")


@given(st.sampled_from(SOUND), st.integers(0, 3000), st.integers(0, 20), made_of(*"{}[]:-&*!|>#'\" \n\t?,", "<<: "))
@settings(max_examples=400)
def test_a_flow_with_a_slip_of_the_hand(tmp_path, text, position, removed, inserted):
    position %= len(text)
    assert_loads_or_is_explained(tmp_path, text[:position] + inserted + text[position + removed :])


@given(st.sampled_from(SOUND), st.data(), VALUES)
@settings(max_examples=400)
def test_a_flow_with_a_value_of_the_wrong_kind(tmp_path, text, data, value):
    flow = yaml.load(text, yaml.CSafeLoader)
    places, pending = [], [flow]
    while pending:
        holder = pending.pop()
        for key in holder if isinstance(holder, dict) else range(len(holder)):
            places.append((holder, key))
            pending += [holder[key]] if isinstance(holder[key], dict | list) else []
    holder, key = places[data.draw(st.integers(0, len(places) - 1))]
    holder[key] = copy.deepcopy(value)
    assert_loads_or_is_explained(tmp_path, json.dumps(flow, default=str))
