"""Asks git which commit a run tested, and which one a user means by `git:REF`."""

import re
import subprocess
from pathlib import Path

from pytest_klaus.base.errors import UsageError
from pytest_klaus.base.files import repository_root
from pytest_klaus.model.records import Git

_TIMEOUT_SECONDS = 5


def _git(folder: Path | None, *arguments: str) -> str:
    done = subprocess.run(
        ["git", *arguments], cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, timeout=_TIMEOUT_SECONDS
    )
    return done.stdout.decode("utf-8", "replace") if done.returncode == 0 else ""


def git_state(folder: Path) -> Git | None:
    """None outside a repository, before its first commit, or without git.

    Changes under `.klaus` do not count as dirty.
    """
    if repository_root(folder) is None:
        return None
    command = ["--no-optional-locks", "status", "--porcelain=v2", "--branch", "--no-ahead-behind", "-uno"]
    try:
        lines = _git(folder, *command, "--", ":/", ":(top,exclude,glob)**/.klaus/**").splitlines()
    except (OSError, subprocess.SubprocessError):
        return None
    commit = next((line.split()[2] for line in lines if line.startswith("# branch.oid ")), "")
    return Git(commit, any(not line.startswith("#") for line in lines)) if commit.isalnum() else None


def commit_of(ref: str, folder: Path) -> str:
    """Its hash, or the start of one. Raises UsageError."""
    try:
        # History from CI may have been unpacked outside the checkout.
        cwd = folder if repository_root(folder.absolute()) else None
        if found := _git(cwd, "rev-parse", "--verify", "--quiet", "--end-of-options", f"{ref}^{{commit}}"):
            return found.strip()
        cause = f'git knows no commit "{ref}" here'
    except (OSError, ValueError, subprocess.SubprocessError) as error:
        cause = f'cannot ask git for "{ref}": {error}'
    # A shallow clone may lack a commit that history has.
    if re.fullmatch(r"[0-9a-fA-F]{4,64}", ref):
        return ref.lower()
    raise UsageError(f"{cause}; name a branch, a tag or a commit's hash after git:")
