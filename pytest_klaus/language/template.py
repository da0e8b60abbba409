"""Splits a template into literal text and placeholders: `{{name | filter}}` or `{{ expression }}`."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

from pytest_klaus.language.filters import FILTERS, Filter

if TYPE_CHECKING:
    from pytest_klaus.language.expressions.expression import Expression

GENERATED = ("newUuid", "newDate", "newTimestamp")
OS_PREFIX = "env."

_NAME = re.compile(r"[\w.-]+")
_BARE_PLACEHOLDER = re.compile(r"\{\{([\w.-]+)\}\}")
# Most flows need none of the patterns below, so they are compiled on first use.
_TOKEN = r"""\{\{(?: *(?:'([^'\n]{0,200})'|"([^"\n]{0,200})") *|([^{}]*))\}\}"""
_HALF_CLOSED = r"\{\{ *[A-Za-z_][\w.-]* *\}(?!\})"
_WORDS = r"(?!.*\b(?:and|or|not|in|is|if)\b)\w[\w.]*(?: +\w[\w.]*)+"
_PLAIN_PLACEHOLDER = rf"\{{\{{\s*[\w.-]+\s*(?:\|\s*(?:{'|'.join(FILTERS)})\s*)*\}}\}}"
_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_QUOTES_ARE_CLOSED = rf"""(?s)(?:[^'"]|{_QUOTED})*+"""
_QUOTE_OR_BRACE = rf"""(?s){_QUOTED}|\{{\{{|[{{}}'"]"""
_SEARCHED_FOR_END = 5000


class Placeholder(NamedTuple):
    """Text such as `Price (EUR)` sets both `name` and `expression`. The name wins if there is such a variable."""

    name: str
    filters: tuple[Filter, ...]
    # The text between the braces, if it may be an expression.
    expression: str = ""


@lru_cache(maxsize=4096)
def parse(text: str) -> tuple[str | Placeholder, ...]:
    """The literal pieces and placeholders of `text`. Raises ValueError with a message for the user."""
    pieces = _BARE_PLACEHOLDER.split(text)
    if "{" not in "".join(pieces):
        # The usual case: every placeholder is a name alone. The names are at the odd indexes.
        return tuple([_placeholder(piece) if index % 2 else piece for index, piece in enumerate(pieces) if piece])
    parts: list[str | Placeholder] = []
    position = 0
    for start, end, token in _placeholders(text):
        parts.append(_literal(text[position:start]))
        if token and token[3] is None:
            parts.append(token[1] or token[2] or "")
        else:
            parts.append(_placeholder(text[start + 2 : end - 2]))
        position = end
    parts.append(_literal(text[position:]))
    filled = tuple(part for part in parts if part)
    if len(filled) > 1:
        used = (entry for part in filled if isinstance(part, Placeholder) for entry in part.filters)
        for entry in (entry for entry in used if entry.must_stand_alone):
            raise ValueError(f'the filter "{entry.key}" needs its placeholder alone in the string')
    return filled


def _placeholders(text: str) -> Iterator[tuple[int, int, re.Match[str] | None]]:
    """The start, end and _TOKEN match of each placeholder. The match is None for an expression with braces in it."""
    start = text.find("{{")
    while start >= 0:
        token = re.compile(_TOKEN).match(text, start)
        is_whole = token and (token[3] is None or re.fullmatch(_QUOTES_ARE_CLOSED, token[3]))
        if not is_whole and (end := _end_past_braces(text, start)):
            yield start, end, None
        elif token:
            yield start, (end := token.end()), token
        else:
            end = start + 1
        start = text.find("{{", end)


def _end_past_braces(text: str, start: int) -> int | None:
    """The end of an expression with braces in it. None if it does not parse, since it may be JSON or GraphQL."""
    if text.startswith("{{{", start):
        return None
    depth = 0
    for mark in re.compile(_QUOTE_OR_BRACE).finditer(text, start + 2, start + _SEARCHED_FOR_END):
        if mark[0] in ("{{", "'", '"'):
            return None
        if mark[0] == "}" and not depth:
            inside = text[start + 2 : mark.start()]
            if not text.startswith("}}", mark.start()) or re.search(_PLAIN_PLACEHOLDER, inside):
                return None
            from pytest_klaus.language.expressions.expression import has_syntax

            return mark.end() + 1 if has_syntax(inside.strip()) else None
        depth += {"{": 1, "}": -1}.get(mark[0], 0)
    return None


def _literal(text: str) -> str:
    if half := re.search(_HALF_CLOSED, text):
        raise ValueError(f"{half[0]} lacks its second closing brace")
    return text


@lru_cache(maxsize=1024)
def _placeholder(inside: str) -> Placeholder:
    name, *filters = (piece.strip() for piece in inside.split("|"))
    if name in ("", OS_PREFIX):
        raise ValueError("a placeholder needs a name; write {{ '{{' }} for literal braces")
    if all(key in FILTERS for key in filters) and "{" not in inside and "}" not in inside:
        is_name = _NAME.fullmatch(name) or re.fullmatch(_WORDS, name)
        return Placeholder(name, tuple(FILTERS[key] for key in filters), "" if is_name else inside.strip())
    compiled(inside.strip())
    return Placeholder("", (), inside.strip())


def compiled(source: str, is_variable: Callable[[str], bool] = lambda name: False) -> "Expression":
    """Imports Jinja on first use. Raises ValueError with a message for the user."""
    from pytest_klaus.language.expressions import expression

    return expression.compiled(source, is_variable)


def check_condition(text: str) -> None:
    """Raises ValueError unless `text` is one placeholder, which reads a variable and may give true or false."""
    parts = parse(text.strip())
    if len(parts) != 1 or isinstance(alone := parts[0], str):
        raise ValueError('a condition is one expression in braces, such as "{{ count > 0 }}"')
    source = text.strip()[2:-2].strip()
    is_literal = re.fullmatch(r"[-\d.]+|[Tt]rue|[Ff]alse|[Nn]one|null", alone.name)
    if is_literal or not _NAME.fullmatch(source) or source.startswith(OS_PREFIX):
        compiled(source).check_condition()


def names(text: str, *, required_only: bool = False) -> list[str]:
    """The variables that a template may read, each with its dotted members. Raises ValueError as `parse` does.

    `required_only` leaves out those that an expression guards with `default` or `is defined`.
    """
    as_named, has_expression = [], False
    for part in parse(text):
        if isinstance(part, Placeholder):
            has_expression |= bool(part.expression)
            if part.name:
                as_named.append(part.name)
    if not has_expression:
        return as_named
    found = reads(text, lambda name: False, required_only=required_only)
    if required_only:
        # Taken as a name, `a.b is defined` would look like a member of `a`, and so make `a` required.
        found += [name for name in as_named if "." not in name]
    else:
        # `a-b` may also be a subtraction.
        found += as_named + reads(text, lambda name: bool(re.fullmatch(r"[\w.]+", name)))
    return list(dict.fromkeys(found))


def reads(text: str, is_variable: Callable[[str], bool], *, required_only: bool = False) -> list[str]:
    """Like `names`, but exact: `is_variable` settles whether an ambiguous placeholder is a name or an expression."""
    found: list[str] = []
    for part in parse(text):
        if isinstance(part, Placeholder):
            try:
                is_name = not part.expression or (part.name and is_variable(part.name))
                expression = None if is_name else compiled(part.expression, is_variable)
            except ValueError:
                expression = None
            found += expression.names(required_only=required_only) if expression else [part.name]
    return found


def carried_names(text: str) -> list[str]:
    """Like `names`, without the variables that only select a value, such as `role` in `tokens[role]`."""
    selecting_names: set[str] = set()
    for part in parse(text):
        if isinstance(part, Placeholder) and part.expression:
            with suppress(ValueError):
                selecting_names |= compiled(part.expression).selecting_names()
    return [name for name in names(text) if name not in selecting_names]


def has_placeholder(text: str) -> bool:
    return "{{" in text


def is_one_placeholder(text: str) -> bool:
    """Also if it is a bad one, whose fault is for `parse` to name."""
    try:
        return [type(part) for part in parse(text)] == [Placeholder]
    except ValueError:
        return text.startswith("{{")


def with_samples(text: str) -> str:
    """`text` with a digit for each placeholder, so that the syntax around them can be checked at load time."""
    if not has_placeholder(text):
        return text
    pieces, position = [], 0
    for start, end, _ in _placeholders(text):
        pieces.append(text[position:start])
        position = end
    return "1".join([*pieces, text[position:]])
