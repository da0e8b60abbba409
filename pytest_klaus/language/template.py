"""The syntax of `{{name | filter}}`."""

import re
from functools import lru_cache
from typing import NamedTuple

from pytest_klaus.language.filters import FILTERS, Filter
from pytest_klaus.spelling import nearest

GENERATED = ("newUuid", "newDate", "newTimestamp")
OS_PREFIX = "env."

_TOKEN = re.compile(r"""\{\{(?: *(?:'([^'\n]{0,200})'|"([^"\n]{0,200})") *|([^{}]*))\}\}""")
_HALF_CLOSED = re.compile(r"\{\{ *[A-Za-z_][\w.-]* *\}(?!\})")


class Placeholder(NamedTuple):
    name: str
    filters: tuple[Filter, ...]


@lru_cache(maxsize=4096)
def parse(text: str) -> tuple[str | Placeholder, ...]:
    """The literal pieces and placeholders of `text`. Raises ValueError with the fault in words."""
    parts: list[str | Placeholder] = []
    position = 0
    for token in _TOKEN.finditer(text):
        parts.append(_literal(text[position : token.start()]))
        parts.append(_placeholder(token[3]) if token[3] is not None else token[1] or token[2] or "")
        position = token.end()
    parts.append(_literal(text[position:]))
    filled = tuple(part for part in parts if part)
    if len(filled) > 1:
        used = (entry for part in filled if isinstance(part, Placeholder) for entry in part.filters)
        for entry in (entry for entry in used if entry.must_stand_alone):
            raise ValueError(f'the filter "{entry.key}" needs its placeholder alone in the string')
    return filled


def _literal(text: str) -> str:
    if half := _HALF_CLOSED.search(text):
        raise ValueError(f"{half[0]} lacks its second closing brace")
    return text


def _placeholder(inside: str) -> Placeholder:
    name, *filters = (piece.strip() for piece in inside.split("|"))
    if name in ("", OS_PREFIX):
        raise ValueError("a placeholder needs a name; write {{ '{{' }} for literal braces")
    for unknown in (piece for piece in filters if piece not in FILTERS):
        raise ValueError(f'unknown filter "{unknown}"; {nearest(unknown, FILTERS) or "known: " + ", ".join(FILTERS)}')
    return Placeholder(name, tuple(FILTERS[key] for key in filters))


def check_condition(text: str) -> None:
    """Raises ValueError unless `text` is one placeholder and nothing else."""
    parts = parse(text.strip())
    if len(parts) != 1 or isinstance(parts[0], str):
        raise ValueError('a condition is one expression in braces, such as "{{ count > 0 }}"')


def names(text: str) -> list[str]:
    """The variables that a template names, each with its dotted members. Raises ValueError as `parse` does."""
    return [part.name for part in parse(text) if isinstance(part, Placeholder)]


def has_placeholder(text: str) -> bool:
    return "{{" in text


def with_samples(text: str) -> str:
    """`text` with a digit for each placeholder, so that the syntax around them can be checked at load time."""
    return _TOKEN.sub("1", text)
