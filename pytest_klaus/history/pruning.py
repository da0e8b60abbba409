"""Finds what `klaus history prune` removes. It removes whole files, so it cannot lose a line that is being appended."""

import time
from contextlib import suppress
from datetime import date
from pathlib import Path

from pytest_klaus.history.run_log import lock_files
from pytest_klaus.history.store import day_files

# A process creates its lock file just before locking it, so a new unlocked file may not be stale.
_NEW_LOCK_SECONDS = 60


def expired_files(root: Path, keep_days: int) -> list[Path]:
    """The day files from more than `keep_days` days ago, oldest first. Today's is never among them."""
    today = date.today()
    return [file.path for file in reversed(day_files(root)) if file.day and (today - file.day).days > keep_days]


def remove_stale_locks(root: Path) -> None:
    for path, is_held in lock_files(root).items():
        with suppress(FileNotFoundError):
            if not is_held and time.time() - path.stat().st_mtime > _NEW_LOCK_SECONDS:
                path.unlink()
