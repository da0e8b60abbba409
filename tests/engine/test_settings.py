"""A template may stand for a number."""

from types import SimpleNamespace

import jsonschema
import pytest
import yaml

from pytest_klaus.base.errors import DefinitionError, StepError
from pytest_klaus.engine.variables.settings import with_numbers
from pytest_klaus.flow.config import load_config
from pytest_klaus.flow.editor_schema import editor_schema
from tests.support.project import get

N = "{{n}}"
STEP = get(
    "/events",
    request={"timeoutMs": "{{n}}000"},
    sse={"maxEvents": N, "until": {"length": {"min": N, "max": 9}}},
    retry={"count": N, "intervalMs": N, "abortIf": {"eventCount": {"min": N, "max": 9}}},
    check={"duration": {"maxMs": "{{n}}.5"}, "events": [{"index": N, "exists": True}]},
    maxLoops=N,
    **{"while": "{{go}}"},
)


def filled(flows, value):
    (case,) = flows.cases()
    return with_numbers(case.flow.steps[0], SimpleNamespace(number_text=lambda number: number.text.replace(N, value)))


def test_numbers_are_filled_at_any_depth(flows):
    flows.flow("a", STEP)
    step = filled(flows, "3")
    assert (step.request.timeout_ms, step.checks.duration.max_ms) == (3000, 3.5)
    assert step.sse.until.given() == {"length": {"min": 3, "max": 9}}
    assert {step.max_loops, step.retry.count, step.retry.abort_if.event_count.min, step.checks.events[0].index} == {3}


def test_what_a_step_uses_is_filled_too(flows):
    flows.yaml("used.yaml", {"name": "used", "steps": [get("/", request={"timeoutMs": N})]})
    flows.flow("a", {"name": "a", "use": "../used.yaml"})
    assert filled(flows, "7.0").request.timeout_ms == 7


def test_a_step_without_them_is_left_as_it_is(flows):
    flows.flow("a", get("/{{n}}", retry={"count": 1}), STEP)
    step = flows.cases()[0].flow.steps[0]
    assert with_numbers(step, None) is step


@pytest.mark.parametrize(
    ("value", "wanted"),
    [("0", "between 1 and 100"), ("101", "between 1 and 100")]
    + [(value, "a whole number") for value in ("1.5", "", "true", "nan", "1e999999")],
)
def test_a_number_that_the_setting_does_not_take_is_an_error(flows, value, wanted):
    flows.flow("a", get("/", retry={"count": N}))
    with pytest.raises(StepError) as raised:
        filled(flows, value)
    assert str(raised.value) == f'"count" must be {wanted}, but {N} came out as "{value}"'


def test_http_settings_are_filled_for_each_step(flows):
    flows.config(http={"maxResponseBytes": "{{limit}}"})
    flows.flow("a", get("/reply?body=3", "a", capture={"limit": "$"}), get("/echo", "b"))
    flows.flow("slow", get("/reply?ms=5000", "slow"), http={"timeoutMs": "{{limit}}"})
    flows.flow("unknown", get("/echo", "unknown"), http={"followRedirects": True, "maxRedirects": "{{typo}}"})
    assert set(flows.run(variables={"limit": "50"}).values()) == {"error"}
    errors = flows.errors()
    assert "3 bytes" in errors["b"] and "timed out after 50 ms" in errors["slow"]
    assert errors["unknown"].startswith('unknown variable "typo"')


def test_other_text_and_a_broken_template_are_refused_at_load(flows):
    flows.flow("a", get("/", retry={"count": "three"}, request={"timeoutMs": "{{n}} {{n}"}))
    assert '"count" must be a whole number' in flows.problems() and "second closing brace" in flows.problems()


@pytest.mark.parametrize("keys", [{"ui": {"port": N}}, {"run": {"jobs": N}}, {"history": {"maxBodyBytes": N}}])
def test_settings_that_are_read_without_variables_take_no_template(flows, keys):
    with pytest.raises(DefinitionError, match="must be a whole number"):
        load_config(flows.config(**keys))
    assert not jsonschema.Draft202012Validator(editor_schema("config")).is_valid(keys)


def test_the_editor_schema_takes_a_template_but_no_other_text(flows):
    text = flows.flow("a", STEP, http={"timeoutMs": N}).read_text("utf-8")
    validator = jsonschema.Draft202012Validator(editor_schema("flow"))
    validator.validate(yaml.safe_load(text))
    assert not validator.is_valid({"name": "a", "steps": [get("/", retry={"count": "three"})]})
    jsonschema.validate({"http": {"timeoutMs": N}}, editor_schema("config"))


def test_a_flow_runs_by_them(flows):
    near = {"body": [{"path": "$.count", "closeTo": {"value": "{{ n + 1 }}", "within": "{{slack}}"}}]}
    retry = {"count": N, "intervalMs": "{{slack}}"}
    flows.flow("a", get("/count", "a", check=near, retry=retry, vars={"slack": 0}), vars={"n": 2})
    flows.flow("b", get("/echo", "b", maxLoops=N, **{"while": "{{ n > 0 }}"}), vars={"n": 2})
    assert flows.run() == {"a": "passed", "b": "error"}
    assert (flows.steps()["a"]["attempts"], flows.api.paths.count("/echo")) == (3, 2)
    assert "maxLoops" in flows.errors()["b"]
