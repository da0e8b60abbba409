"""Which reports a run writes, and where."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from pytest_klaus.base.errors import UsageError
from pytest_klaus.base.files import is_replaceable, shown_path

# Each format with its default file. `github` has none: it prints, and appends to a file that GitHub names.
REPORT_FORMATS = {"junit": "klaus-report.xml", "tap": "klaus-report.tap", "html": "klaus-report.html", "github": ""}


_OUTPUT_SUFFIXES = (".xml", ".junit", ".tap", ".html", ".htm", ".har", ".sh", ".txt", ".log", ".out")
_OUTPUT_STARTS = (b"<?xml", b"TAP version", b"<!doctype html", b'{"log":', b"#!/bin/sh")


def refuse_other_file(path: Path, option: str) -> None:
    """If an option's value is forgotten, the next argument takes its place: a flow, or a test. Raises UsageError."""
    if is_replaceable(path) and path.resolve().suffix.lower() not in _OUTPUT_SUFFIXES:
        with suppress(OSError), path.open("rb") as file:
            if (start := file.read(100)) and not start.startswith(_OUTPUT_STARTS):
                shown = shown_path(path.absolute(), Path.cwd())
                raise UsageError(f"{option} would replace {shown}, which is no report; give it a file to write")


def listed(value: str | Sequence[str]) -> list[str]:
    """The names in a list, or in text with commas between them."""
    texts = [value] if isinstance(value, str) else value
    return [name.strip() for text in texts for name in text.split(",") if name.strip()]


def files_by_format(formats: Sequence[str], files: Sequence[str]) -> dict[str, str]:
    """`files` are in the order of the formats, and may leave out those that have no file."""
    with_file = [name for name in formats if REPORT_FORMATS.get(name)]
    return dict(zip(formats if len(files) > len(with_file) else with_file, files, strict=False))


def chosen_reports(
    formats: Sequence[str], files: Sequence[str], folder: Path, option: str, usual: dict[str, str] | None = None
) -> dict[str, Path]:
    """The path of each report. `option` is how the user spells it, and `usual` has the configuration's files."""
    names = list(dict.fromkeys(listed(formats)))
    for name in names:
        if name not in REPORT_FORMATS:
            raise UsageError(f'unknown report format "{name}"; known: {", ".join(REPORT_FORMATS)}')
    with_file = [name for name in names if REPORT_FORMATS[name]]
    if files and len(files) not in (len(with_file), len(names)):
        raise UsageError(f"give {option}-file once for each format of {option}, in the same order; github takes none")
    paths = REPORT_FORMATS | (usual or {}) | files_by_format(names, files)
    if len({folder / paths[name] for name in with_file}) < len(with_file):
        raise UsageError("two reports cannot go to the same file")
    for name in with_file:
        refuse_other_file(folder / paths[name], f"{option}-file")
    return {name: folder / paths[name] for name in names}
