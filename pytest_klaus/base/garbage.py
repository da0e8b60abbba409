"""Keeps Python's cycle collector away from large structures in which it has nothing to find."""

import atexit
import gc
from collections.abc import Iterator
from contextlib import contextmanager

_is_frozen = False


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


def freeze() -> None:
    """Keeps later collections from looking at the objects that exist now, until `unfreeze`.

    Those that pytest makes as it ends would otherwise go through every flow several times.
    """
    global _is_frozen
    _is_frozen = True
    gc.freeze()


def unfreeze() -> None:
    """For a program that goes on after `pytest.main()`. The collection as Python exits is still spared the work."""
    global _is_frozen
    if _is_frozen:
        _is_frozen = False
        gc.unfreeze()
        atexit.unregister(gc.freeze)
        atexit.register(gc.freeze)
