"""A command-line option, declared once for `pytest --klaus-NAME` and `klaus run --NAME`."""

from collections.abc import Callable
from typing import Any, NamedTuple


class Option(NamedTuple):
    name: str
    help: str
    # Without this or `choices`, it is a flag.
    metavar: str | None = None
    choices: tuple[str, ...] | None = None
    # Raises argparse.ArgumentTypeError.
    parse: Callable[[str], Any] | None = None
    is_repeatable: bool = False
    # Whether `klaus run` takes it and passes it on, and its one-letter name there.
    is_of_run: bool = True
    letter: str | None = None
    # Whether, with this value, it asks for a check that can fail the run.
    is_gate: Callable[[Any], bool] | None = None

    @property
    def is_flag(self) -> bool:
        return not (self.metavar or self.choices)
