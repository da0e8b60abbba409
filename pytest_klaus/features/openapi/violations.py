"""A way in which a response differs from its document."""

from typing import Any, NamedTuple

from pytest_klaus.base.values import ABSENT


class Violation(NamedTuple):
    words: str
    expected: Any = ABSENT
    actual: Any = ABSENT
    # The JSONPath, if it is about the body.
    path: str | None = None
