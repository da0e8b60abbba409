"""Files that seem meant as flows but were not collected. They are named in the summary and change no outcome."""

from collections.abc import Mapping
from pathlib import Path

import pytest

from pytest_klaus.base.files import shown_path

# The reason for each file, by its path as shown. Plain text, which an xdist worker can send.
NEAR_MISSES = pytest.StashKey[dict[str, str]]()


def note(session: pytest.Session, path: Path, reason: str) -> None:
    # For an argument that names one file, pytest offers the others in its folder too.
    if any(map(session.isinitpath, (path, *path.parents))):
        config = session.config
        config.stash.setdefault(NEAR_MISSES, {})[shown_path(path, config.invocation_params.dir)] = reason


def near_miss_lines(near_misses: Mapping[str, str]) -> list[str]:
    """For the summary of a run that has flows. A run without any must not notice this plugin."""
    from pytest_klaus.render.text import printable

    return [f"{printable(file)}: {reason}" for file, reason in sorted(near_misses.items())]
