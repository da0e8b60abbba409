"""Drift: a response that has changed shape since earlier runs or the baseline, and values that had been stable."""

from argparse import Namespace
from collections.abc import Sequence
from typing import TYPE_CHECKING

from pytest_klaus.base.options import Option

if TYPE_CHECKING:
    from pytest_klaus.flow.cases import Case

_HELP = "When a response changes shape (default: fail with a baseline, else warn)"
OPTIONS = [Option("drift", _HELP, choices=("warn", "fail", "off"), is_gate=lambda mode: mode == "fail")]


def is_used(options: Namespace, cases: Sequence["Case"]) -> bool:
    members = (member for case in cases for member in case.with_needs())
    return any((options.klaus_drift or member.config.run.drift) != "off" for member in members)
