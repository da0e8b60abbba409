"""Which commit a run tested."""

import subprocess
from pathlib import Path

from pytest_klaus.base.files import repository_root
from pytest_klaus.model.records import Git

_TIMEOUT_SECONDS = 5


def git_state(folder: Path) -> Git | None:
    """None outside a repository, before its first commit, or without git.

    Changes under `.klaus` do not count as dirty.
    """
    if repository_root(folder) is None:
        return None
    command = ["git", "--no-optional-locks", "status", "--porcelain=v2", "--branch", "--no-ahead-behind", "-uno"]
    try:
        status = subprocess.run(
            [*command, "--", ":/", ":(top,exclude,glob)**/.klaus/**"],
            cwd=folder,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_TIMEOUT_SECONDS,
            check=True,
        )
    except (OSError, subprocess.SubprocessError):
        return None
    lines = status.stdout.decode("utf-8", "replace").splitlines()
    commit = next((line.split()[2] for line in lines if line.startswith("# branch.oid ")), "")
    return Git(commit, any(not line.startswith("#") for line in lines)) if commit.isalnum() else None
