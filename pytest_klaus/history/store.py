"""The files of a `.klaus` folder."""

import os
from datetime import UTC, date, datetime, time, timedelta
from pathlib import Path
from typing import NamedTuple

from pytest_klaus.base.errors import UsageError
from pytest_klaus.base.files import upward, version_of

FOLDER = ".klaus"
HISTORY = "history"
ERRORS = "errors"
RUNS = "runs"

_DISTANT_PAST = datetime.min.replace(tzinfo=UTC)
_DISTANT_FUTURE = datetime.max.replace(tzinfo=UTC)


class DayFile(NamedTuple):
    """`day` is None for a file that somebody has named otherwise."""

    path: Path
    day: date | None

    @property
    def is_error_log(self) -> bool:
        return self.path.parent.name == ERRORS

    @property
    def is_run_log(self) -> bool:
        return self.path.parent.name == RUNS

    def version(self) -> tuple[int, int]:
        return version_of(self.path)

    # The day is that of whichever time zone wrote the file, and zones run from UTC-12 to UTC+14.
    @property
    def earliest(self) -> datetime:
        return datetime.combine(self.day, time(), UTC) - timedelta(hours=14) if self.day else _DISTANT_PAST

    @property
    def latest(self) -> datetime:
        return datetime.combine(self.day, time(), UTC) + timedelta(hours=36) if self.day else _DISTANT_FUTURE


def day_files(root: Path) -> list[DayFile]:
    """The files of all three logs, newest first."""
    files = []
    for folder in (root / RUNS, root / HISTORY, root / ERRORS):
        # Steps can be read without the run log.
        if folder.is_dir() and (folder.name != RUNS or os.access(folder, os.R_OK | os.X_OK)):
            names = (entry.name for entry in os.scandir(folder) if entry.name.endswith(".jsonl") and entry.is_file())
            files += [DayFile(folder / name, _day(name)) for name in sorted(names)]
    return sorted(files, key=lambda file: file.day or date.max, reverse=True)


def _day(name: str) -> date | None:
    try:
        day = date.fromisoformat(name.removesuffix(".jsonl"))
    except ValueError:
        return None
    return day if 1970 <= day.year < 9999 else None


def nearest_store(working_folder: Path) -> Path:
    """The nearest `.klaus` up to the repository root, or else where a run from here would make one."""
    candidates = [folder / FOLDER for folder in upward(working_folder)]
    return next((candidate for candidate in candidates if os.path.isdir(candidate)), candidates[0])


def named_store(folder: Path) -> Path:
    """The store that a user means by `folder`: itself, the `.klaus` in it, or the one whose `history` it is."""
    if not folder.is_dir():
        raise UsageError(f'there is no folder "{folder}"')
    if (folder / FOLDER).is_dir():
        return folder / FOLDER
    return folder.parent if folder.name == HISTORY and not day_files(folder) else folder
