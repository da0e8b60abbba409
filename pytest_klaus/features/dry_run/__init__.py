"""A dry run prints each request as it would be sent, and sends none."""

from argparse import Namespace
from collections.abc import Sequence

from pytest_klaus.base.options import Option

OPTIONS = [Option("dry-run", "Print each request, masked, and send nothing")]


def is_used(options: Namespace, cases: Sequence[object]) -> bool:
    return bool(options.klaus_dry_run)
