"""The commit that a user means by `git:REF`."""

import re
import subprocess
from pathlib import Path

from pytest_klaus.base.errors import UsageError
from pytest_klaus.base.files import repository_root

_TIMEOUT_SECONDS = 10


def commit_of(ref: str, folder: Path) -> str:
    """Its hash, or the start of one. Raises UsageError."""
    command = ["git", "rev-parse", "--verify", "--quiet", "--end-of-options", f"{ref}^{{commit}}"]
    try:
        # History from CI may have been unpacked outside the checkout.
        cwd = folder if repository_root(folder.absolute()) else None
        found = subprocess.run(
            command, cwd=cwd, stdin=subprocess.DEVNULL, capture_output=True, timeout=_TIMEOUT_SECONDS
        )
        if found.returncode == 0:
            return found.stdout.decode("ascii", "replace").strip()
        cause = f'git knows no commit "{ref}" here'
    except (OSError, ValueError, subprocess.SubprocessError) as error:
        cause = f'cannot ask git for "{ref}": {error}'
    # A shallow clone may lack a commit that history has.
    if re.fullmatch(r"[0-9a-fA-F]{4,64}", ref):
        return ref.lower()
    raise UsageError(f"{cause}; name a branch, a tag or a commit's hash after git:")
