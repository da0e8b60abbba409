"""The `klaus` command. A command's module is imported only when it is asked for."""

import io
import sys
from importlib import import_module
from pathlib import Path

import click

from pytest_klaus.base.errors import DefinitionError, UsageError
from pytest_klaus.console.output import Exit, say

_COMMANDS: tuple[str, ...] = ("run", "req", "validate", "history", "diff", "accept", "coverage", "ui")
_COMMANDS += ("init", "import", "generate", "promote", "schema")
# The module and function of each command that is not cli/NAME.py's function NAME.
_DEFINED_IN = {
    "accept": ("features.drift.baseline.command", "accept"),
    "coverage": ("features.openapi.command", "coverage"),
    "schema": ("cli.validate", "schema"),
    "import": ("cli.importing", "import_"),
    "generate": ("cli.importing", "generate"),
    "promote": ("cli.importing", "promote"),
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        module, function = _DEFINED_IN.get(cmd_name, (f"cli.{cmd_name}", cmd_name))
        return getattr(import_module(f"pytest_klaus.{module}"), function) if cmd_name in _COMMANDS else None


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="pytest-klaus", message="klaus %(version)s")
def klaus() -> None:
    """Run YAML API flows and look into their history."""


def _hint(error: click.UsageError) -> str:
    if error.ctx is None:
        return ""
    if isinstance(error, click.NoSuchOption) and error.ctx.command.name == "run":
        return " (see klaus run --help; options for pytest go after --)"
    return f" (see {error.ctx.command_path} --help)"


def _run() -> int:
    try:
        code = klaus.main(prog_name="klaus", standalone_mode=False)
    except click.exceptions.NoArgsIsHelpError as error:
        click.echo(error.format_message(), err=True)
    except click.UsageError as error:
        say(f"{error.format_message().removesuffix('.')}{_hint(error)}")
    except UsageError as error:
        say(str(error))
    except DefinitionError as error:
        from pytest_klaus.render.problems import problems_text

        print(problems_text(error.problems, Path.cwd()), file=sys.stderr)
        return Exit.BAD_DEFINITION
    except (click.Abort, KeyboardInterrupt):
        return Exit.INTERRUPTED
    except OSError as error:
        say(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    else:
        return int(code or Exit.OK)
    return Exit.BAD_ARGUMENTS


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    sys.exit(_run())
