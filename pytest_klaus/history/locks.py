"""Locks on files. The operating system releases them when their process dies, however it dies."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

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


@contextmanager
def one_writer(path: Path) -> Iterator[None]:
    """For a file that is read and then replaced, and so cannot hold the lock itself. Raises OSError."""
    path.parent.mkdir(parents=True, exist_ok=True)
    lock_path = path.with_name(f".{path.name}.lock")
    while True:
        with lock_path.open("ab") as file, locked(file.fileno()):
            # The one before us removes the file that we may have been waiting for.
            if not _is_at(file.fileno(), lock_path):
                continue
            try:
                yield
            finally:
                with suppress(OSError):
                    lock_path.unlink()
        break
    # Windows removes no file that is open.
    with suppress(OSError):
        if sys.platform == "win32":
            lock_path.unlink()


def _is_at(descriptor: int, path: Path) -> bool:
    try:
        return os.path.samestat(os.fstat(descriptor), path.stat())
    except FileNotFoundError:
        return False


def is_held(path: str | os.PathLike[str]) -> bool:
    try:
        with open(path, "rb") as file:
            return is_locked(file.fileno())
    except OSError:
        return False
