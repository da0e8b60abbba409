"""The hooks that a conftest or another plugin may implement."""

from typing import Any


def pytest_klaus_step(record: dict[str, Any]) -> None:
    """Called with the masked history line of each step as it ends, errors included.

    It is called on the xdist controller, one call at a time, and not always on the main thread.
    """
