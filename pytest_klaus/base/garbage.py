"""Keeps Python's cycle collector away from large structures in which it has nothing to find."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def collector_paused() -> Iterator[None]:
    """Pauses the cycle collector. While JSON or flows are loaded, it would take a third of the time or more."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def keep_what_exists() -> None:
    """Keeps later collections from looking at the objects that exist now.

    Those that pytest makes as it ends would otherwise go through every flow several times.
    """
    gc.freeze()
