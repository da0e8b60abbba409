"""klaus run."""

import io
import sys
from argparse import ArgumentTypeError
from collections.abc import Callable
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from pytest_klaus.base.errors import DefinitionError, Place, Problem, UsageError
from pytest_klaus.base.files import from_os
from pytest_klaus.base.options import Option
from pytest_klaus.console.output import Exit, json_or_text, print_json, print_text, say
from pytest_klaus.flow.discovery import SUFFIXES
from pytest_klaus.flow.report_formats import REPORT_FORMATS, chosen_reports, files_by_format, listed
from pytest_klaus.plugin.options import OPTIONS

if TYPE_CHECKING:
    from pytest_klaus.cli.run_plugin import RunPlugin

_EXIT_CODES = {
    "passed": Exit.OK,
    "skipped": Exit.OK,
    "failed": Exit.FAILED,
    "error": Exit.RUNTIME_ERROR,
    "incomplete": Exit.RUNTIME_ERROR,
}
# The "classic" style has no percentages.
_QUIET = ("-q", "--tb=no", "-rN", "-o", "console_output_style=classic")
_PASSED_ON = [option for option in OPTIONS if option.is_of_run]


class _WithPytestArguments(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        own = args.index("--") if "--" in args else len(args)
        ctx.params["pytest_arguments"] = args[own + 1 :]
        return super().parse_args(ctx, args[:own])


def _with_plugin_options(command: Callable[..., Any]) -> Callable[..., Any]:
    for option in reversed(_PASSED_ON):
        command = click.option(
            *([f"-{option.letter}"] if option.letter else []),
            f"--{option.name}",
            metavar=option.metavar,
            type=click.Choice(option.choices) if option.choices else None,
            is_flag=option.is_flag,
            multiple=option.is_repeatable,
            help=f"{option.help}.{' Repeatable.' if option.is_repeatable else ''}",
        )(command)
    return command


def _passed_on(option: Option, given: Any) -> list[str]:
    """The arguments for pytest. A bad value is refused here, under the name that the user typed."""
    if option.is_flag:
        return [f"--klaus-{option.name}"] if given else []
    texts = given if option.is_repeatable else [] if given is None else [given]
    try:
        for text in texts:
            (option.parse or str)(text)
    except ArgumentTypeError as error:
        raise UsageError(f"--{option.name}: {error}") from None
    return [f"--klaus-{option.name}={text}" for text in texts]


@click.command(cls=_WithPytestArguments, options_metavar="[OPTIONS]")
@click.argument("paths", nargs=-1, metavar="PATH... [-- PYTEST OPTIONS]")
@_with_plugin_options
@click.option("--tags", metavar="A,B", multiple=True, help="Run only flows with any of these tags.")
@click.option("--exclude-tags", metavar="A,B", multiple=True, help="Leave out flows with any of these tags.")
@click.option("--report", "formats", metavar="A,B", multiple=True, help="Write reports: junit, tap, html, github.")
@click.option("--report-file", "files", metavar="PATH", multiple=True, help="Where to write one; once per format.")
@click.option("--for-ui", hidden=True)
@json_or_text
def run(paths: tuple[str, ...], pytest_arguments: list[str], as_json: bool, **options: Any) -> int:
    """Run flows. pytest runs them, so the fixtures of your conftest.py apply."""
    import pytest

    from pytest_klaus.cli.run_plugin import RunPlugin, UiPlugin

    for_ui = UiPlugin(options["for_ui"]) if options["for_ui"] else None
    files = [Path(path.partition("::")[0]).absolute() for path in paths]
    reports = [] if for_ui and for_ui.only_collects else _reports(files, options["formats"], options["files"])
    arguments = [
        *_plugin_arguments(paths, options, reports, keeps_records=as_json),
        *(for_ui.arguments if for_ui else ()),
    ]
    if problems := _missing(files):
        from pytest_klaus.render.problems import problem_line

        _replace_reports(reports, [problem_line(problem, Path.cwd()) for problem in problems])
        raise DefinitionError(problems)
    plugin = RunPlugin(is_text=not as_json, shows_pytest=bool(pytest_arguments))
    # pytest's own output is shown only if the user passed it options, or after an internal error.
    pytest_output = sys.stderr if pytest_arguments else io.StringIO()
    with redirect_stdout(pytest_output):
        code = pytest.main([*arguments, *_QUIET, *pytest_arguments], plugins=[plugin, *filter(None, [for_ui])])
    if code == pytest.ExitCode.INTERNAL_ERROR and isinstance(pytest_output, io.StringIO):
        print(pytest_output.getvalue(), file=sys.stderr)
    return _conclude(plugin, code, reports, as_json)


def _missing(files: list[Path]) -> list[Problem]:
    problems = [Problem(Place(file), "there is no such file or folder") for file in files if not file.exists()]
    problems += [
        Problem(Place(file), "this is not a flow", "a flow is a .yaml or .yml file")
        for file in files
        if file.is_file() and file.suffix not in SUFFIXES
    ]
    return problems


def _replace_reports(reports: list[str], messages: list[str]) -> None:
    if reports:
        from pytest_klaus.features.reports.plugin import replace_reports

        replace_reports(reports, messages)


def _reports(paths: list[Path], formats: tuple[str, ...], files: tuple[str, ...]) -> list[str]:
    from pytest_klaus.flow.outside_pytest import catalog_for

    first = paths[0].resolve() if paths else Path.cwd()
    settings = catalog_for(paths).run_settings(first if first.is_dir() else first.parent)
    # An unknown format in the configuration is reported with its line number, when the flows are loaded.
    configured = [name for name in listed(settings.report) if name in REPORT_FORMATS]
    names, written = listed(formats) or configured, settings.report_file
    usual = files_by_format(configured or names, [written] if isinstance(written, str) else written)
    return [f"{name}={path}" for name, path in chosen_reports(names, files, Path.cwd(), "--report", usual).items()]


def _plugin_arguments(
    paths: tuple[str, ...], options: dict[str, Any], reports: list[str], *, keeps_records: bool
) -> list[str]:
    from pytest_klaus.plugin.run_command import RunCommand

    if options["env"] and options["env_file"]:
        raise UsageError("--env and --env-file cannot be used together")
    tags, excluded = (listed([from_os(text) for text in options[name]]) for name in ("tags", "exclude_tags"))
    command = RunCommand(tags, excluded, keeps_records)
    command.is_from_ui = bool(options["for_ui"])
    targets = command.arguments_for(list(paths))
    arguments = ["-p", "klaus", command.as_argument(), *targets]
    arguments += (text for option in _PASSED_ON for text in _passed_on(option, options[option.name.replace("-", "_")]))
    return arguments + [f"--klaus-run-report={report}" for report in reports]


def _conclude(plugin: "RunPlugin", code: int, reports: list[str], as_json: bool) -> int:
    from pytest_klaus.cli.listings import run_json
    from pytest_klaus.cli.run_view import failure_parts

    reporter = plugin.reporter
    for text in plugin.collection_errors:
        print(text, file=sys.stderr)
    for annotation in reporter.annotations if reporter else ():
        # GitHub reads annotations from stderr too, which keeps stdout valid JSON.
        print(annotation, file=sys.stderr if as_json else sys.stdout)
    if not (reporter and reporter.outcome) and code:
        _replace_reports(reports, [f"pytest ended with the exit code {int(code)} before any flow ran"])
    if not (reporter and reporter.outcome and reporter.is_a_run):
        return _without_a_run(plugin, code)
    outcome = reporter.outcome
    plugin.print_steps()
    if as_json:
        members = (member for feature in reporter.features for member in feature.as_json(outcome.run).items())
        print_json(run_json(outcome) | dict(members))
        for note in reporter.notes:
            say(note)
    elif outcome.flows or not plugin.collection_errors:
        details = [*failure_parts(outcome), *(part for feature in reporter.features for part in feature.details())]
        print_text([*plugin.unshown_lines(), *details, "", *reporter.summary_lines()])
    if plugin.collection_errors and not outcome.flows:
        say(f"nothing was run; status {outcome.run.status}")
    if reporter.was_interrupted:
        return Exit.TERMINATED if code == Exit.TERMINATED else Exit.INTERRUPTED
    return Exit.BAD_DEFINITION if plugin.collection_errors else _EXIT_CODES[outcome.run.status]


def _without_a_run(plugin: "RunPlugin", code: int) -> int:
    from pytest import ExitCode

    if plugin.collection_errors:
        say("nothing was run")
        return Exit.BAD_DEFINITION
    if code == ExitCode.NO_TESTS_COLLECTED:
        raise UsageError("no flow was selected: check the paths and tags")
    codes: dict[int, Exit] = {
        ExitCode.OK: Exit.OK,
        ExitCode.USAGE_ERROR: Exit.BAD_ARGUMENTS,
        ExitCode.INTERRUPTED: Exit.INTERRUPTED,
    }
    return codes.get(code, Exit.RUNTIME_ERROR)
