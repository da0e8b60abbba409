"""Drift: a passing step whose response has changed shape since earlier runs."""

from argparse import Namespace
from collections.abc import Sequence
from typing import TYPE_CHECKING

from pytest_klaus.base.options import Option

if TYPE_CHECKING:
    from pytest_klaus.flow.cases import Case

OPTIONS = [Option("drift", "When a passing step changes shape (default: warn)", choices=("warn", "fail", "off"))]


def is_used(options: Namespace, cases: Sequence["Case"]) -> bool:
    members = (member for case in cases for member in case.with_needs())
    return any((options.klaus_drift or member.config.run.drift) != "off" for member in members)
