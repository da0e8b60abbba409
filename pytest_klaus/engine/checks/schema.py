"""Evaluates `bodySchema`."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

from pytest_klaus.base.paths import BODY, path_to
from pytest_klaus.base.values import ABSENT, brief
from pytest_klaus.engine.checks.body import Body
from pytest_klaus.engine.checks.results import Result, result
from pytest_klaus.engine.variables.scope import Scope
from pytest_klaus.flow.assertions import Assertions

MAX_VIOLATIONS = 1000


def on_schema(block: Assertions, body: Body, scope: Scope) -> Iterator[Result]:
    from pytest_klaus.flow.templated_schema import TemplatedSchema

    schema: Any = block.body_schema
    if isinstance(schema, TemplatedSchema):
        schema = schema.fill(scope)

    def entry(ok: bool, expected: Any, actual: Any, message: str) -> Result:
        return result(block, "bodySchema", "bodySchema", ok, expected, actual, message)

    if body.json is ABSENT:
        yield entry(False, schema.written, ABSENT, f"schema: {body.why_not_json}")
        return
    violations = list(islice(schema.violations(body.json), MAX_VIOLATIONS))
    if not violations:
        yield entry(True, schema.written, ABSENT, "schema: the body matches")
    for violation in violations:
        path = path_to("$", violation.absolute_path)
        words = violation.message.replace(repr(violation.instance), brief(violation.instance), 1)
        actual = ABSENT if isinstance(violation.instance, dict | list) else violation.instance
        expected = {str(violation.validator): violation.validator_value}
        yield entry(False, expected, actual, f"schema: {path}: {words}").reading(BODY, path)
