"""Record and replay: steps are answered from stored lines, and nothing is sent."""

from argparse import Namespace
from collections.abc import Sequence

from pytest_klaus.base.options import Option

OPTIONS = [
    Option("replay", "Answer each step from a run or a folder, and send nothing", "RUN|DIR"),
    Option("record", "Keep the run in this folder, for replaying and committing", "DIR"),
]


def is_used(options: Namespace, cases: Sequence[object]) -> bool:
    return options.klaus_replay is not None or options.klaus_record is not None
