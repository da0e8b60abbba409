"""Results go to stdout, as JSON or text, and everything else to stderr."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from enum import IntEnum
from functools import wraps
from typing import TYPE_CHECKING, Any

import click

from pytest_klaus.render.text import inert_json, printable

if TYPE_CHECKING:
    from rich.console import RenderableType


class Exit(IntEnum):
    OK = 0
    BAD_ARGUMENTS = 1
    BAD_DEFINITION = 2
    RUNTIME_ERROR = 3
    FAILED = 4
    INTERRUPTED = 130
    TERMINATED = 143


def say(message: str) -> None:
    print(f"klaus: {printable(message)}", file=sys.stderr)


def json_or_text(command: Callable[..., Any]) -> Callable[..., Any]:
    """Adds --json and --text, and gives the command `as_json`."""

    @click.option("--json", "wants_json", is_flag=True, help="Print JSON, as when the output is piped.")
    @click.option("--text", "wants_text", is_flag=True, help="Print text, as on a terminal.")
    @wraps(command)
    def with_format(*arguments: Any, wants_json: bool, wants_text: bool, **options: Any) -> Any:
        if wants_json and wants_text:
            raise click.UsageError("--json and --text cannot be used together")
        return command(*arguments, as_json=wants_json or not (wants_text or sys.stdout.isatty()), **options)

    return with_format


@contextmanager
def _until_pipe_closes() -> Iterator[None]:
    """A pipe that closes early, as with `| head`, is not an error and does not change the exit code."""
    try:
        yield
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def print_bytes(pieces: Iterable[bytes]) -> None:
    with _until_pipe_closes():
        sys.stdout.flush()
        sys.stdout.buffer.writelines(pieces)


def print_line(line: str) -> None:
    print_bytes([printable(line).encode(), b"\n"])


def print_json(value: Any) -> None:
    print_bytes([inert_json(value), b"\n"])


def print_json_list(items: Iterable[Any]) -> None:
    """Streams the list, one item per line, so that it is never all in memory."""

    def pieces() -> Iterator[bytes]:
        opening = b"[\n"
        for item in items:
            yield opening + inert_json(item)
            opening = b",\n"
        yield b"[]\n" if opening == b"[\n" else b"\n]\n"

    print_bytes(pieces())


def print_text(parts: Iterable["RenderableType"]) -> None:
    from rich.console import Console

    class Output(Console):
        def on_broken_pipe(self) -> None:
            raise BrokenPipeError

    # Piped output is not wrapped, so that grep finds whole names.
    console = Output(markup=False, highlight=False, emoji=False, width=None if sys.stdout.isatty() else 10_000)
    with _until_pipe_closes():
        for part in parts:
            console.print(part, soft_wrap=True)
