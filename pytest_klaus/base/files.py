"""Where things are on disk, how the operating system's names for them read as text, and writing a file whole."""

import errno
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO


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


def is_replaceable(path: Path) -> bool:
    """Whether it is a file, and not a pipe or a device. /dev/stdout may lead to a file."""
    return os.path.isfile(path) and not path.is_relative_to("/dev")


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file to write to, which takes the place of `path` only if the block ends well. Raises OSError."""
    path.parent.mkdir(parents=True, exist_ok=True)
    real = Path(os.path.realpath(path))
    # A pipe or a device cannot be replaced, nor can a file in a folder that is read-only.
    is_special = not (is_replaceable(path) and os.access(real.parent, os.W_OK))
    draft = real.with_name(f".klaus-{os.urandom(6).hex()}.tmp")
    try:
        if is_special and path.exists():
            with path.open("wb") as file:
                yield file
            return
        with draft.open("xb") as file:
            with suppress(FileNotFoundError):
                shutil.copymode(real, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        try:
            os.replace(draft, real)
        except OSError as error:
            # A file that is mounted into a container can only be written to.
            if error.errno != errno.EBUSY:
                raise
            shutil.copyfile(draft, real)
    except OSError as error:
        if error.filename in (None, str(draft)):
            error.filename = str(path)
        raise
    finally:
        with suppress(OSError):
            draft.unlink()


def version_of(path: Path) -> tuple[int, int]:
    """A file's size and the time of its last change; zeros once it is gone."""
    try:
        status = path.stat()
    except OSError:
        return 0, 0
    return status.st_size, status.st_mtime_ns
