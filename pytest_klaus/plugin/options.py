"""The command-line options, and the table of features."""

import argparse
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from typing import TYPE_CHECKING

from pytest_klaus.base.files import from_os
from pytest_klaus.base.options import Option

if TYPE_CHECKING:
    import pytest

    from pytest_klaus.flow.cases import Case

# Each is a folder of features/, whose __init__.py has OPTIONS and is_used. Its plugin.py is imported only if it is
# used. Their checks, and their lines in the summary, come in this order.
FEATURES = ("reports", "dry_run", "replay", "snapshots", "openapi", "drift", "watch")
_PACKAGES = {name: import_module(f"pytest_klaus.features.{name}") for name in FEATURES}


def features_used(options: argparse.Namespace, cases: Sequence["Case"] = ()) -> list[str]:
    """Without cases: those that the options alone ask for, and that must be set up before collection."""
    return [name for name, package in _PACKAGES.items() if package.is_used(options, cases)]


def is_watching(options: argparse.Namespace) -> bool:
    return "watch" in features_used(options)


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


_SUBTESTS = "Report each step as a subtest. auto (default): unless a tool in use would misread them"
OPTIONS = [
    Option("env", "Use environments/NAME.yaml for every flow", "NAME", letter="e"),
    Option("env-file", "Use this file as the environment of every flow", "PATH"),
    Option("var", "Set a variable", "NAME=VALUE", parse=variable, is_repeatable=True),
    Option("data", "Run each flow once per row of this CSV, JSON or YAML file", "PATH"),
    Option("jobs", "Run up to N flows at once in this process", "N", parse=_jobs),
    Option("no-history", "Write nothing under .klaus/"),
    Option("allow-protected", "Run against a protected environment"),
    Option("run-id", "Join the run with this id, which may be any text (also KLAUS_RUN_ID)", "ID", is_of_run=False),
    Option("show", "Print each step's exchange and captures, masked"),
    Option("until", "Skip the steps after this one, except cleanup", "STEP"),
    Option("subtests", _SUBTESTS, choices=("auto", "on", "off"), is_of_run=False),
    # What `klaus run` asks for. An option is what reaches xdist's workers.
    Option("run-command", argparse.SUPPRESS, "JSON", is_of_run=False),
    *(option for package in _PACKAGES.values() for option in package.OPTIONS),
]


def add_options(parser: "pytest.Parser") -> None:
    group = parser.getgroup("klaus", "YAML API flows (klaus)")
    for option in OPTIONS:
        name, words = f"--klaus-{option.name}", option.help.replace("%", "%%")
        if option.is_flag:
            group.addoption(name, action="store_true", help=words)
        else:
            storing = {"action": "append", "default": []} if option.is_repeatable else {}
            group.addoption(
                name, metavar=option.metavar, choices=option.choices, type=option.parse or str, help=words, **storing
            )


def add_short_option(parser: "pytest.Parser") -> None:
    """Called after the conftests have added theirs: a project that has its own --no-history keeps it."""
    with suppress(ValueError, argparse.ArgumentError):
        parser.getgroup("klaus").addoption(
            "--no-history", dest="klaus_no_history", action="store_true", help=argparse.SUPPRESS
        )


def typed_names(config: "pytest.Config") -> set[str]:
    """The options on the command line itself, without those of `addopts`."""
    return {str(argument).partition("=")[0] for argument in config.invocation_params.args}


def typed_gates(config: "pytest.Config") -> list[str]:
    """The checks that the command line itself asks for. One in `addopts` also applies to runs of other tests."""
    typed = typed_names(config)
    return [
        name
        for option in OPTIONS
        if option.is_gate and (name := f"--klaus-{option.name}") in typed
        if option.is_gate(config.getoption(name))
    ]


def is_only_looking(config: "pytest.Config") -> bool:
    """Whether pytest will collect tests without running them."""
    names = ("collectonly", "setuponly", "showfixtures", "show_fixtures_per_test")
    return any(getattr(config.option, name, False) for name in names)
