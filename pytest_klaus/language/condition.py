"""Parses an `if` that is written without braces, such as `steps.login.status == passed`."""

import re
from functools import lru_cache
from typing import NamedTuple

_SUBJECT = r"steps\.(?P<step>.+)\.status|captures\.(?P<capture>.+)"
_LITERAL = r""""([^"]*)"|'([^']*)'|([^\s"'=]\S*)"""


class Condition(NamedTuple):
    """Exactly one of `step` and `capture` is set."""

    step: str | None
    capture: str | None
    negated: bool
    literal: str


@lru_cache(maxsize=1024)
def parse_condition(text: str) -> Condition:
    """Raises ValueError with a message for the user."""
    operator = re.search("[=!]=", text)
    if operator is None:
        raise ValueError("a condition compares with == or !=")
    subject = re.fullmatch(_SUBJECT, text[: operator.start()].strip())
    if subject is None:
        raise ValueError("a condition starts with steps.NAME.status or captures.NAME")
    literal = re.fullmatch(_LITERAL, text[operator.end() :].strip())
    if literal is None or "{{" in literal[0]:
        raise ValueError("a condition ends with one literal: a word, or text in quotes, without templates")
    return Condition(subject["step"], subject["capture"], operator[0] == "!=", "".join(literal.groups("")))
