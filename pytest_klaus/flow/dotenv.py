"""`.env` files. python-dotenv parses them, but it would drop the `${ss}` of the password `pa${ss}word` in silence.

Leans on python-dotenv's parser, to tell single quotes.
"""

import io
import os
from pathlib import Path

from pytest_klaus.base import lazy
from pytest_klaus.base.errors import Place, Problem
from pytest_klaus.flow.source import read_text

# Each value, or why it cannot be used. That is an error only for a flow that needs it.
DotEnv = dict[str, str | Problem]

_REFERENCE = lazy.pattern(r"\$\{([^}:]*)(?::-([^}]*))?\}")


def read_dotenv(path: Path) -> DotEnv:
    """As in a shell, `${OTHER}` is filled in unless the value is in single quotes. Raises DefinitionError."""
    from dotenv.parser import parse_stream

    values: DotEnv = {}
    for name, value, (written, line), _ in parse_stream(io.StringIO(read_text(path), newline=None)):
        if name is not None and value is not None:
            place = Place(path, line + written[: len(written) - len(written.lstrip())].count("\n"))
            is_literal = written.partition("=")[2].lstrip().startswith("'")
            values[name] = value if is_literal else _filled(value, values, place)
    return values


def _filled(value: str, earlier: DotEnv, place: Place) -> str | Problem:
    pieces = _REFERENCE.split(value)
    filled = pieces[0]
    for name, default, text in zip(pieces[1::3], pieces[2::3], pieces[3::3], strict=True):
        found = earlier.get(name, os.environ.get(name, default))
        if not isinstance(found, str):
            # The name is not shown, since it may be a piece of a password.
            return found or Problem(place, "its ${...} names no variable", "to keep it as typed, use single quotes")
        filled += found + text
    return filled
