"""klaus import, generate and promote."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from pytest_klaus.base.files import from_os, shown_path
from pytest_klaus.base.values import counted
from pytest_klaus.console import reading
from pytest_klaus.console.output import json_or_text, print_bytes, print_json, print_text, say
from pytest_klaus.render.text import clipped, printable

if TYPE_CHECKING:
    from pytest_klaus.importers.pipeline import ImportResult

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
    from pytest_klaus.importers.pipeline import import_draft
    from pytest_klaus.importers.sources import read_sources

    _show(_report(import_draft(*read_sources(list(files), sys.stdin.buffer), out_dir)), as_json)


@click.command()
@click.argument("spec", metavar="FILE|URL")
@click.option("--tag", "tags", multiple=True, metavar="TAG", help="Only operations with this tag. Repeatable.")
@click.option("--method", "methods", multiple=True, metavar="METHOD", help="Only this method. Repeatable.")
@click.option("--path", "paths", multiple=True, metavar="PATH", help="Only at or below this path. Repeatable.")
@_out_dir
@json_or_text
def generate(spec: str, out_dir: Path, as_json: bool, **filters: tuple[str, ...]) -> None:
    """Make a flow for each operation of an OpenAPI or Swagger document. Existing flow files are kept."""
    from pytest_klaus.importers.openapi.operations import OperationFilter
    from pytest_klaus.importers.pipeline import import_draft
    from pytest_klaus.importers.sources import read_description

    wanted = OperationFilter(**{name: [*map(from_os, texts)] for name, texts in filters.items()})
    _show(_report(import_draft(*read_description(spec, wanted, sys.stdin.buffer), out_dir)), as_json)


@click.command()
@click.argument("runs", nargs=-1, required=True, metavar="RUN...")
@click.option("-o", "--out", type=click.Path(path_type=Path), help="A .yaml file, or a folder. Default: flows.")
@click.option("--stdout", "prints", is_flag=True, help="Print the flow, and write nothing.")
@click.option("--flow", metavar="NAME", help="The test or flow to take. For runs of klaus req, the new flow's name.")
@click.option(
    "--assert", "depth", type=click.Choice(["status", "schema", "values"]), default="schema", show_default=True
)
@reading.dir_option
@json_or_text
def promote(runs: tuple[str, ...], out: Path | None, prints: bool, as_json: bool, **options: Any) -> None:
    """Write a flow from history: from runs of klaus req in order, or from a watched test. Nothing is overwritten."""
    from pytest_klaus.history.runs import find_run
    from pytest_klaus.importers.history import promoting

    if out and prints:
        raise click.UsageError("--out and --stdout cannot be used together")
    with reading.opened(reading.store(options["folder"])) as reader:
        stored, name = [find_run(reader, run) for run in runs], options["flow"] and from_os(options["flow"])
        text, result = promoting.promote(stored, name, options["depth"], None if prints else out or Path("flows"))
    if not prints:
        _show(_report(result), as_json)
        return
    print_bytes([text.encode()])
    for line in filter(None, _lines(_report(result))):
        say(line)


def _report(result: "ImportResult") -> dict[str, Any]:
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
