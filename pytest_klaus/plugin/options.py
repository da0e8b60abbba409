"""The plugin's command-line options."""

import argparse
from contextlib import suppress
from pathlib import Path

import pytest

from pytest_klaus.base.files import from_os


def variable(text: str) -> tuple[str, str]:
    name, equals, value = from_os(text).partition("=")
    if not (equals and name.strip()):
        # The text is not quoted: it may be a secret whose name was forgotten.
        raise argparse.ArgumentTypeError("write it as NAME=VALUE")
    return name.strip(), value


def _jobs(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError("must be a whole number, 1 or more")
    return int(text)


def _percent(text: str) -> float:
    with suppress(ValueError):
        if 0 <= (percent := float(text)) <= 100:
            return percent
    raise argparse.ArgumentTypeError("must be a number from 0 to 100")


def add_options(parser: pytest.Parser) -> None:
    add = parser.getgroup("klaus", "YAML API flows (klaus)").addoption
    add("--klaus-env", metavar="NAME", help="Use environments/NAME.yaml for every flow")
    add("--klaus-env-file", metavar="PATH", help="Use this file as the environment of every flow")
    add("--klaus-var", metavar="NAME=VALUE", type=variable, action="append", default=[], help="Set a variable")
    add("--klaus-data", metavar="PATH", help="Run each flow once per row of this CSV, JSON or YAML file")
    add("--klaus-no-history", action="store_true", help="Write nothing under .klaus/ (also --no-history)")
    add("--klaus-allow-protected", action="store_true", help="Run against a protected environment")
    add("--klaus-run-id", metavar="ID", help="Join the run with this id, which may be any text (also KLAUS_RUN_ID)")
    add("--klaus-jobs", metavar="N", type=_jobs, help="Run up to N flows at once in this process")
    add("--klaus-drift", choices=("warn", "fail", "off"), help="When a passing step changes shape (default: warn)")
    add("--klaus-update-snapshots", action="store_true", help="Accept the present responses as snapshots")
    add("--klaus-replay", metavar="RUN|DIR", help="Answer each step from a run or a folder, and send nothing")
    add("--klaus-record", metavar="DIR", help="Keep the run in this folder, for replaying and committing")
    add("--klaus-show", action="store_true", help="Print each step's exchange and captures, masked")
    add("--klaus-until", metavar="STEP", help="Skip the steps after this one, except cleanup")
    add("--klaus-openapi", metavar="FILE|URL", action="append", default=[], help="Check responses against OpenAPI")
    add("--klaus-openapi-strict", action="store_true", help="Fail a step whose path or status is not documented")
    add("--klaus-openapi-coverage-min", metavar="N", type=_percent, help="Fail if under N%% of operations are reached")
    add("--klaus-report", metavar="A,B", action="append", default=[], help="Write reports: junit, tap, html, github")
    add("--klaus-report-file", metavar="PATH", action="append", default=[], help="Where to write one; once per format")
    add("--klaus-junit", metavar="PATH", help="Write a JUnit report with one case per step")
    add(
        "--klaus-subtests",
        choices=("auto", "on", "off"),
        default="auto",
        help="Report each step as a subtest. auto: unless a tool in use would misread them",
    )
    # What `klaus run` asks for, as JSON. An option is what reaches xdist's workers.
    add("--klaus-run-command", help=argparse.SUPPRESS)


def add_short_option(parser: pytest.Parser) -> None:
    """Called after the conftests have added theirs: a project that has its own --no-history keeps it."""
    with suppress(ValueError, argparse.ArgumentError):
        parser.getgroup("klaus").addoption(
            "--no-history", dest="klaus_no_history", action="store_true", help=argparse.SUPPRESS
        )


def is_only_looking(config: pytest.Config) -> bool:
    """Whether pytest will collect tests without running them."""
    names = ("collectonly", "setuponly", "showfixtures", "show_fixtures_per_test")
    return any(getattr(config.option, name, False) for name in names)


def asked_reports(options: argparse.Namespace, folder: Path) -> list[tuple[str, Path]]:
    """The format and the path of each."""
    reports = [("junit", folder / options.klaus_junit)] if options.klaus_junit else []
    if options.klaus_report or options.klaus_report_file:
        from pytest_klaus.base.errors import UsageError
        from pytest_klaus.flow.report_formats import chosen_reports

        try:
            reports += chosen_reports(options.klaus_report, options.klaus_report_file, folder, "--klaus-report").items()
        except UsageError as error:
            raise pytest.UsageError(str(error)) from None
    return reports
