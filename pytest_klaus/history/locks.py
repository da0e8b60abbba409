"""Locks on files. The operating system releases them when their process dies, however it dies."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

if sys.platform == "win32":
    import errno
    import msvcrt

    # Windows locks keep readers out too, so the byte to lock lies where no file reaches.
    _LOCKED_BYTE = 2**40

    def _locking(descriptor: int, mode: int) -> None:
        os.lseek(descriptor, _LOCKED_BYTE, os.SEEK_SET)
        msvcrt.locking(descriptor, mode, 1)

    def lock(descriptor: int) -> None:
        # msvcrt gives up after ten seconds, and a merge may hold the lock for longer.
        while True:
            try:
                return _locking(descriptor, msvcrt.LK_LOCK)
            except OSError as error:
                if error.errno != errno.EDEADLOCK:
                    raise

    def unlock(descriptor: int) -> None:
        _locking(descriptor, msvcrt.LK_UNLCK)

    def is_locked(descriptor: int) -> bool:
        try:
            _locking(descriptor, msvcrt.LK_NBLCK)
        except OSError:
            return True
        unlock(descriptor)
        return False

else:
    import fcntl

    def lock(descriptor: int) -> None:
        # Some network file systems have no locks. There, appending alone has to do.
        with suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_EX)

    def unlock(descriptor: int) -> None:
        with suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_UN)

    def is_locked(descriptor: int) -> bool:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except OSError as error:
            return isinstance(error, BlockingIOError)
        unlock(descriptor)
        return False


@contextmanager
def locked(descriptor: int) -> Iterator[None]:
    lock(descriptor)
    try:
        yield
    finally:
        # Closing would not release it if another thread had just forked.
        unlock(descriptor)


def is_held(path: str | os.PathLike[str]) -> bool:
    try:
        with open(path, "rb") as file:
            return is_locked(file.fileno())
    except OSError:
        return False
