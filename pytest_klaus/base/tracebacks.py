"""Tracebacks of the user's code, in an app or a `call` step. The frames of libraries are only counted.

No message is shortened or indented here: masking comes later, and must find each secret whole.
"""

import linecache
import sys
import traceback
from collections.abc import Iterable, Iterator
from itertools import groupby
from pathlib import Path, PurePath
from types import FrameType
from typing import NamedTuple

from pytest_klaus.base.files import shown_path
from pytest_klaus.base.values import counted

Stack = Iterable[tuple[FrameType, int]]

_MAX_FRAMES = 30
_MAX_EXCEPTIONS = 5
_PACKAGE_FOLDERS = ("site-packages", "dist-packages")
_STANDARD_LIBRARY = PurePath(traceback.__file__).parent
# If the app is itself an installed package, only these and the standard library count as libraries.
_FRAMEWORKS = {"anyio", "asgiref", "django", "falcon", "fastapi", "flask", "litestar", "quart", "starlette", "werkzeug"}


class _Frame(NamedTuple):
    file: str
    line: int
    function: str
    package: str
    is_installed: bool


def exception_text(error: BaseException, folder: Path) -> str:
    """With the exceptions that led to it, as Python prints them."""
    return "\n\n".join(list(_blocks(error, folder, []))[-2 * _MAX_EXCEPTIONS + 1 :])


def stack_text(title: str, stack: Stack, folder: Path) -> str:
    return "\n".join([f"{title} (most recent call last):", *_lines(_frames(stack), folder)])


def has_own_code(stack: Stack) -> bool:
    return any(_own(_frames(stack)))


def first_cause(error: BaseException) -> BaseException:
    """A task group wraps what the app raised."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error


def _blocks(error: BaseException, folder: Path, seen: list[BaseException]) -> Iterator[str]:
    if any(error is other for other in seen) or len(seen) > 10 * _MAX_EXCEPTIONS:
        return
    seen.append(error)
    if isinstance(error, BaseExceptionGroup):
        for member in error.exceptions:
            yield from _blocks(member, folder, seen)
        return
    earlier, link = error.__cause__, "That caused:"
    if earlier is None and (context := error.__context__) and not error.__suppress_context__:
        # Frameworks use exceptions for their own control flow.
        earlier = context if has_own_code(traceback.walk_tb(context.__traceback__)) else None
        link = "While that was handled:"
    if earlier is not None and (blocks := list(_blocks(earlier, folder, seen))):
        yield from (*blocks, link)
    stack = stack_text("Traceback", traceback.walk_tb(error.__traceback__), folder)
    yield f"{stack}\n{''.join(traceback.format_exception_only(error)).rstrip()}"


def is_installed(file: str) -> bool:
    """Whether it is a file of Python or of a library."""
    path = PurePath(file)
    in_a_package = any(name in path.parts for name in _PACKAGE_FOLDERS)
    return file.startswith("<") or path.is_relative_to(_STANDARD_LIBRARY) or in_a_package


def _frames(stack: Stack) -> list[_Frame]:
    frames = []
    for frame, line in stack:
        file, package = frame.f_code.co_filename, str(frame.f_globals.get("__name__", "")).partition(".")[0]
        if package != "pytest_klaus":
            frames.append(_Frame(file, line or 0, frame.f_code.co_name, package, is_installed(file)))
    return frames


def _own(frames: list[_Frame]) -> list[bool]:
    in_project = [not frame.is_installed for frame in frames]
    if any(in_project):
        return in_project
    return [frame.package not in _FRAMEWORKS and frame.package not in sys.stdlib_module_names for frame in frames]


def _lines(frames: list[_Frame], folder: Path) -> list[str]:
    """Starts at the user's first frame. The last frame is always shown, even if it is a library's."""
    shown = [*_own(frames)[:-1], True] if frames else []
    entries: list[str] = []
    for is_shown, pairs in groupby(zip(shown, frames, strict=True), key=lambda pair: pair[0]):
        run = [frame for _, frame in pairs]
        if is_shown:
            entries += (_entry(frame, folder) for frame in run)
        elif entries:
            packages = ", ".join(dict.fromkeys(frame.package for frame in run))
            entries.append(f"  ... {counted(len(run), 'frame')} in {packages}")
    if len(entries) > _MAX_FRAMES:
        half = _MAX_FRAMES // 2
        entries[half:-half] = [f"  ... {len(entries) - _MAX_FRAMES:,} more"]
    return entries


def _entry(frame: _Frame, folder: Path) -> str:
    path = Path(frame.file)
    if starts := [index for index, name in enumerate(path.parts) if name in _PACKAGE_FOLDERS]:
        file = "/".join(path.parts[starts[-1] :])
    else:
        file = shown_path(path, folder) if path.is_relative_to(folder) else frame.file
    source = linecache.getline(frame.file, frame.line).strip()
    return f'  File "{file}", line {frame.line}, in {frame.function}' + (f"\n    {source}" if source else "")
