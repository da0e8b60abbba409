"""Reports of a run: JUnit, TAP, HTML and GitHub."""

from argparse import SUPPRESS, Namespace
from collections.abc import Sequence

from pytest_klaus.base.options import Option

OPTIONS = [
    Option("report", "Write reports: junit, tap, html, github", "A,B", is_repeatable=True, is_of_run=False),
    Option("report-file", "Where to write one; once per format", "PATH", is_repeatable=True, is_of_run=False),
    Option("junit", "Write a JUnit report with one case per step", "PATH", is_of_run=False),
    # What `klaus run` has made of its own options and the configuration.
    Option("run-report", SUPPRESS, "FORMAT=PATH", is_repeatable=True, is_of_run=False),
]


def is_used(options: Namespace, cases: Sequence[object]) -> bool:
    return bool(options.klaus_report or options.klaus_report_file or options.klaus_junit or options.klaus_run_report)
