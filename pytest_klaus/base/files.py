"""Where things are on disk, and how the operating system's names for them read as text."""

import os
from pathlib import Path


def repository_root(folder: Path) -> Path | None:
    return next((parent for parent in (folder, *folder.parents) if os.path.exists(parent / ".git")), None)


def upward(folder: Path) -> list[Path]:
    """`folder` and its parents, as far as the repository root if there is one."""
    chain = [folder, *folder.parents]
    root = repository_root(folder)
    return chain[: chain.index(root) + 1] if root else chain


def shown_path(path: Path, base: Path) -> str:
    """`path` relative to `base`, with forward slashes. On another Windows drive it stays absolute."""
    return from_os((Path(os.path.relpath(path, base)) if path.drive == base.drive else path).as_posix())


def from_os(text: str) -> str:
    """An argument, OS variable or file name, with the bytes that the locale could not decode read as UTF-8."""
    return text.encode("utf-8", "surrogateescape").decode("utf-8", "replace")


def to_os(name: str) -> str:
    """A file name that was written in a flow, in a form that can be opened under any locale."""
    try:
        os.fsencode(name)
    except UnicodeEncodeError:
        return os.fsdecode(name.encode("utf-8", "replace"))
    return name
