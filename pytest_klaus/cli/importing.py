"""klaus import and klaus generate."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from pytest_klaus.base.files import shown_path
from pytest_klaus.base.values import counted
from pytest_klaus.console.output import json_or_text, print_json, print_text
from pytest_klaus.render.text import clipped, printable

_FILE = click.Path(path_type=Path, allow_dash=True)
_out_dir = click.option(
    "-o",
    "--out-dir",
    type=click.Path(path_type=Path, file_okay=False),
    default="flows",
    show_default=True,
    metavar="DIR",
    help="Where the flows and their environment go.",
)


@click.command("import")
@click.argument("files", nargs=-1, required=True, type=_FILE, metavar="FILE [ENVIRONMENT...]")
@_out_dir
@json_or_text
def import_(files: tuple[Path, ...], out_dir: Path, as_json: bool) -> None:
    """Make flows of curl commands, a HAR file, a Postman collection or an OpenAPI document.

    FILE may be - for standard input. A collection may be followed by its Postman environments. Nothing is sent, and
    nothing is overwritten.
    """
    _show(_import(list(files), out_dir, only_openapi=False), as_json)


@click.command()
@click.argument("spec", type=_FILE)
@_out_dir
@json_or_text
def generate(spec: Path, out_dir: Path, as_json: bool) -> None:
    """Make a flow for each operation of an OpenAPI document. Existing flow files are kept."""
    _show(_import([spec], out_dir, only_openapi=True), as_json)


def _import(paths: list[Path], folder: Path, *, only_openapi: bool) -> dict[str, Any]:
    from pytest_klaus.importers.pipeline import import_files

    result = import_files(paths, folder, sys.stdin.buffer, only_openapi=only_openapi)

    def shown(path: Path | None) -> str | None:
        return shown_path(path.absolute(), Path.cwd()) if path else None

    return {
        "files": [{"file": shown(path), "status": "created" if is_new else "kept"} for path, is_new in result.files],
        "osVariables": [{"name": name, "place": place} for name, place in result.os_variables.items()],
        "notImported": [{"file": shown(path), **loss._asdict()} for path, loss in result.losses],
        "remarks": result.remarks,
    }


def _show(report: dict[str, Any], as_json: bool) -> None:
    if as_json:
        print_json(report)
    else:
        print_text(["\n".join(map(printable, _lines(report)))])


def _lines(report: dict[str, Any]) -> Iterator[str]:
    yield from (f"{file['status']:<8} {file['file']}" for file in report["files"])
    if variables := report["osVariables"]:
        yield from ("", "No credential is written. Set these OS variables, or put them in .env:")
        width = max(len(variable["name"]) for variable in variables)
        yield from (f"  {variable['name']:<{width}}  from {variable['place']}" for variable in variables)
    if losses := report["notImported"]:
        yield from ("", f"Not imported: {counted(len(losses), 'thing')}, each left as a comment.")
        for loss in losses:
            yield f"  {loss['place']}: {loss['message']}"
            yield from (f"    {clipped(line, 100)}" for line in loss["code"].splitlines()[:1])
    if report["remarks"]:
        yield from ("", *report["remarks"])
