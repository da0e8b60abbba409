"""Shared by the commands that read history: their options, a progress line, and the warning about damaged lines."""

import re
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING

import click

from pytest_klaus.base.files import from_os
from pytest_klaus.console.output import say
from pytest_klaus.history.reader import Reader
from pytest_klaus.history.store import named_store, nearest_store

if TYPE_CHECKING:
    from pytest_klaus.model.runs import Run

_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
_QUIET_SECONDS = 1
_REDRAW_SECONDS = 0.1


def _moment(context: click.Context, parameter: click.Parameter, text: str | None) -> datetime | None:
    if text is None:
        return None
    try:
        if span := re.fullmatch(r"(\d+) ?([smhdw])", text.strip()):
            return datetime.now(UTC) - timedelta(**{_UNITS[span[2]]: int(span[1])})
        return datetime.fromisoformat(text.strip()).astimezone()
    except (ValueError, OverflowError, OSError):
        raise click.BadParameter(f'"{text}" is neither a span (30m, 12h, 2d, 1w) nor a date (2026-08-08)') from None


def _name(context: click.Context, parameter: click.Parameter, text: str | None) -> str | None:
    return text and from_os(text)


dir_option = click.option(
    "--dir", "folder", type=click.Path(path_type=Path), metavar="PATH", help="The .klaus folder. Default: the nearest."
)
flow_option = click.option("--flow", metavar="NAME", callback=_name, help="Only this flow.")
step_option = click.option(
    "--step", metavar="NAME", callback=_name, help="Only this step. The end of a name such as A / B is enough."
)
since_option = click.option("--since", metavar="2d|DATE", callback=_moment, help="Only from then on.")
errors_option = click.option("--errors", "with_errors", is_flag=True, help="Include steps that ended in an error.")
last_option = click.option(
    "--last", type=click.IntRange(1), metavar="N", default=20, show_default=True, help="How many."
)


def store(folder: Path | None) -> Path:
    """The `.klaus` folder to read. --dir may be given before or after a subcommand."""
    parent = click.get_current_context().parent
    folder = folder or (parent.params.get("folder") if parent else None)
    return named_store(folder) if folder else nearest_store(Path.cwd())


def say_how_it_ended(run: "Run") -> None:
    """Prints the run's problems and missing lines to stderr, for commands whose output has only steps."""
    say_problems(run)
    if note := run.missing_lines_note:
        say(note)


def say_problems(run: "Run") -> None:
    from pytest_klaus.render.problems import problem_lines

    if run.problems or run.status == "running":
        say(f"the status of the run {run.run_id[:8]} is {run.status}")
    for line in problem_lines(run):
        say(line)


class _Progress:
    def __init__(self) -> None:
        self._bytes = 0
        self._due = time.monotonic() + _QUIET_SECONDS if sys.stderr.isatty() else float("inf")
        self._width = 0

    def add(self, size: int) -> None:
        self._bytes += size
        if time.monotonic() >= self._due:
            self._due = time.monotonic() + _REDRAW_SECONDS
            text = f"reading history: {self._bytes / 2**20:,.0f} MiB"
            self._width = len(text)
            print(f"\r{text}", end="", file=sys.stderr, flush=True)

    def clear(self) -> None:
        if self._width:
            print(f"\r{' ' * self._width}\r", end="", file=sys.stderr, flush=True)


@contextmanager
def opened(root: Path, *, expects_history: bool = False) -> Iterator[Reader]:
    progress = _Progress()
    reader = Reader(root, progress.add)
    try:
        yield reader
    finally:
        progress.clear()
        if damage := reader.damage():
            say(damage)
    if expects_history and not reader.all_files:
        say(reader.absence())
