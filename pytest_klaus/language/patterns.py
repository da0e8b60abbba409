"""Users' regular expressions. They have JavaScript's meaning where Python's differs, and a timeout."""

import re
from functools import lru_cache
from typing import TYPE_CHECKING

from pytest_klaus.base.errors import StepError

if TYPE_CHECKING:
    import regex

TIMEOUT_SECONDS = 2
# The regex module unrolls counted repeats as it compiles, which its timeout does not cover.
MAX_UNROLLED = 200_000

_REPEAT = r"\{(\d{1,12})(?:,\d*)?\}|\{(?:\d+,?\d*|,\d+)\}"
_TOKEN = rf"(?s)\\k<\w+>|\\[upPN]\{{[^}}]*\}}|\\.|\[\^\]|\[(?:\\.|[^\]\\])*\]|{_REPEAT}|."
_MULTILINE = r"\(\?[a-z]*m"
# To the regex module, the braces of /users/{id} would ask for fuzzy matching.
_ASCII_ESCAPES = {rf"\{letter}": rf"(?a:\{letter})" for letter in "dDwWbB"} | {"[^]": r"[\s\S]", "{": r"\{"}
_CODE_POINT = r"\\u\{([0-9A-Fa-f]{1,6})\}"
_ASCII_RANGES = {r"\d": r"\p{posix_digit}", r"\w": r"A-Za-z_\p{posix_digit}"}


@lru_cache(maxsize=1024)
def compile_pattern(pattern: str) -> "regex.Pattern[str]":
    """Raises ValueError with a message for the user."""
    import regex

    if _unrolled_size(pattern) > MAX_UNROLLED:
        raise ValueError(f"invalid regex: its counted repeats come to more than the limit of {MAX_UNROLLED:,}")
    # Python's $ also matches before a final newline.
    spellings = _ASCII_ESCAPES if re.search(_MULTILINE, pattern) else _ASCII_ESCAPES | {"$": r"\Z"}
    try:
        return regex.compile(re.sub(_TOKEN, lambda token: _respell(token[0], spellings), pattern))
    except (regex.error, RecursionError, OverflowError, KeyError, ValueError) as error:
        raise ValueError(f"invalid regex: {getattr(error, 'msg', 'it cannot be compiled')}") from None


def _respell(token: str, spellings: dict[str, str]) -> str:
    if token in spellings:
        return spellings[token]
    if token.startswith("["):
        return re.sub(rf"{_CODE_POINT}|\\.", lambda escape: _respell(escape[0], _ASCII_RANGES), token)
    if code_point := re.fullmatch(_CODE_POINT, token):
        return rf"\U{code_point[1]:0>8}"
    return r"\g" + token[2:] if token.startswith(r"\k<") else token


def _unrolled_size(pattern: str) -> int:
    groups, last = [0], 1
    for token in re.finditer(_TOKEN, pattern):
        if token[0] == "(":
            groups.append(0)
        elif token[1]:
            groups[-1] += last * max(int(token[1]) - 1, 0)
        else:
            last = groups.pop() if token[0] == ")" and len(groups) > 1 else 1
            groups[-1] += last
    return sum(groups)


def search(pattern: str, text: str) -> "regex.Match[str] | None":
    try:
        return compile_pattern(pattern).search(text, timeout=TIMEOUT_SECONDS)
    except ValueError as error:
        raise StepError(f"{error}: {pattern}") from None
    except (TimeoutError, MemoryError):
        raise StepError(f"the regex {pattern} ran longer than the limit of {TIMEOUT_SECONDS} s") from None
