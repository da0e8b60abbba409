"""OpenAPI and Swagger: reading a document, checking responses against it, and what a run covered of it."""

from argparse import ArgumentTypeError, Namespace
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from pytest_klaus.base.options import Option

if TYPE_CHECKING:
    from pytest_klaus.flow.cases import Case


def _percent(text: str) -> float:
    with suppress(ValueError):
        if 0 <= (percent := float(text)) <= 100:
            return percent
    raise ArgumentTypeError("must be a number from 0 to 100")


OPTIONS = [
    Option("openapi", "Check responses against OpenAPI", "FILE|URL", is_repeatable=True, is_gate=bool),
    Option("openapi-strict", "Fail a step whose path or status is not documented", is_gate=bool),
    Option("openapi-coverage-min", "Fail if under N% of operations are reached", "N", parse=_percent, is_gate=bool),
]


def is_used(options: Namespace, cases: Sequence["Case"]) -> bool:
    is_asked = options.klaus_openapi or options.klaus_openapi_strict or options.klaus_openapi_coverage_min
    return any(is_asked or case.config.run.openapi for case in cases)
