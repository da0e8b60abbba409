"""Work that most runs never need, put off until one does."""

import re
from typing import Any, cast


class _Pattern:
    def __init__(self, text: str, flags: int) -> None:
        self._arguments = text, flags

    def __getattr__(self, name: str) -> Any:
        """Called once for each method, which is then found at no cost."""
        found = vars(self)[name] = getattr(re.compile(*self._arguments), name)
        return found


def pattern(text: str, flags: int = 0) -> re.Pattern[str]:
    """As `re.compile`, which takes up to a millisecond, at the first use of one of its methods."""
    return cast(re.Pattern[str], _Pattern(text, flags))
