"""The exceptions. A failed assertion is not one of them: it is data in a record."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple


class Place(NamedTuple):
    """A position in a user's file. Lines and columns count from 1; line 0 means the whole file."""

    file: Path
    line: int = 0
    column: int = 0
    source: str = ""


class Problem(NamedTuple):
    place: Place
    message: str
    remedy: str = ""


def _in_one_line(problem: Problem) -> str:
    """The problem with its file and line: VS Code shows only an exception's own text."""
    place, message, remedy = problem
    return f"{place.file}{f':{place.line}' if place.line else ''}: {message}{f'; {remedy}' if remedy else ''}"


class DefinitionError(Exception):
    """A flow, environment, configuration or data file is bad. Holds all its problems."""

    def __init__(self, problems: Iterable[Problem]) -> None:
        self.problems = sorted(set(problems))
        super().__init__("\n".join(map(_in_one_line, self.problems)))

    @classmethod
    def at(cls, place: Place, message: str, remedy: str = "") -> "DefinitionError":
        return cls([Problem(place, message, remedy)])


class StepError(Exception):
    """A step cannot be carried out. The text may hold secrets until the runner has masked it."""

    def __init__(self, words: str, *, traceback: str | None = None) -> None:
        super().__init__(words)
        # The traceback of the user's code, if that is the cause.
        self.traceback = traceback


class NothingToCapture(StepError):
    """The response could be read, but lacks what a capture asks for."""


class UsageError(Exception):
    """A mistake on the command line, told in one line."""
