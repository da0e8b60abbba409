"""Our objects for a pytest run. Each is made only when it is first needed."""

from collections.abc import Callable
from typing import TypeVar, cast

import pytest

T = TypeVar("T")


def registered(config: pytest.Config, name: str, make: Callable[[], T]) -> T:
    if not config.pluginmanager.has_plugin(name := f"klaus-{name}"):
        config.pluginmanager.register(make(), name)
    return cast(T, config.pluginmanager.get_plugin(name))
