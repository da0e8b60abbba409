"""Snapshots: a response compared with the one that is stored beside its flow."""

from argparse import Namespace
from collections.abc import Sequence
from typing import TYPE_CHECKING

from pytest_klaus.base.options import Option

if TYPE_CHECKING:
    from pytest_klaus.flow.cases import Case

OPTIONS = [Option("update-snapshots", "Accept the present responses as snapshots", letter="u")]


def is_used(options: Namespace, cases: Sequence["Case"]) -> bool:
    flows = (flow for case in cases for member in case.with_needs() for flow in member.flow.with_inner)
    has_one = any(step.checks and step.checks.snapshot for flow in flows for step in flow.steps)
    return has_one or bool(cases and options.klaus_update_snapshots)
