"""A marker for each tag of a flow.

Leans on `getini("markers")` giving the live list.
"""

from collections.abc import Callable
from functools import cache

import pytest


def tag_marker(config: pytest.Config) -> Callable[[str], pytest.MarkDecorator]:
    @cache
    def marker(tag: str) -> pytest.MarkDecorator:
        # For each new name, pytest parses all registered markers again. Hiding the others keeps that from being
        # quadratic.
        registered: list[str] = config.getini("markers")
        others, registered[:] = registered[:], [f"{tag}: a tag of klaus flows"]
        try:
            found: pytest.MarkDecorator = getattr(pytest.mark, tag)
            return found
        finally:
            registered[:0] = others

    return marker
