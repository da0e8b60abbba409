"""Settings that take a number, and the templates that may stand for one."""

import math
from typing import NamedTuple

from pytest_klaus.base.digits import Digits


class NumberKind(NamedTuple):
    """Which numbers a setting accepts."""

    is_whole: bool
    least: float | None
    most: float | None

    @property
    def noun(self) -> str:
        return "a whole number" if self.is_whole else "a number"

    @property
    def bounds(self) -> str:
        return f"{self.least} or more" if self.most is None else f"between {self.least} and {self.most}"

    def has(self, number: float) -> bool:
        """Whether `number` is of the right type. `allows` checks the bounds."""
        if isinstance(number, int):
            return True
        if self.is_whole:
            return math.isfinite(number) and number.is_integer()
        return math.isfinite(number) or isinstance(number, Digits)

    def allows(self, number: float) -> bool:
        return (self.least is None or number >= self.least) and (self.most is None or number <= self.most)


class NumberTemplate(NamedTuple):
    """A template written where a number is expected. engine/settings.py fills it when the step runs."""

    key: str
    text: str
    kind: NumberKind
