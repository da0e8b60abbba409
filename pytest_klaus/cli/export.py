"""klaus history export."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

import click

from pytest_klaus.base.files import replacing
from pytest_klaus.console import reading
from pytest_klaus.console.output import print_bytes
from pytest_klaus.flow.report_formats import refuse_other_file
from pytest_klaus.history.entries import Entry
from pytest_klaus.history.reader import Reader
from pytest_klaus.render.text import inert_json

if TYPE_CHECKING:
    from pytest_klaus.history.stored_run import StoredFlow, StoredRun

_FORMATS_BY_SUFFIX = {".har": "har", ".json": "har", ".html": "html", ".htm": "html"}


@click.command()
@click.argument("run", default="latest")
@click.option(
    "--format",
    "kind",
    type=click.Choice(["curl", "har", "html"]),
    help="Default: by the suffix of --output, else curl.",
)
@reading.flow_option
@reading.step_option
@click.option("-o", "--output", type=click.Path(path_type=Path), metavar="PATH", help="Write to this file.")
@reading.dir_option
def export(
    run: str, kind: str | None, flow: str | None, step: str | None, output: Path | None, folder: Path | None
) -> None:
    """Write RUN as a script of curl commands, a HAR file or one HTML page."""
    from pytest_klaus.history.runs import find_run

    if output:
        refuse_other_file(output, "--output")
    kind = kind or _FORMATS_BY_SUFFIX.get(output.suffix.lower() if output else "", "curl")
    with reading.opened(reading.store(folder)) as reader:
        stored = find_run(reader, run)
        chosen = stored.select(flow, step)
        pieces = _pieces(kind, reader, stored, chosen, stored.narrowed(chosen, flow, step))
    if kind != "html":
        reading.say_how_it_ended(stored.run)
    if output is None:
        print_bytes(pieces)
    else:
        with replacing(output) as file:
            file.writelines(pieces)


def _pieces(
    kind: str, reader: Reader, stored: "StoredRun", chosen: list[Entry], flows: "list[StoredFlow]"
) -> Iterable[bytes]:
    if kind == "curl":
        from pytest_klaus.render.curl import curl_script

        wanted = set(map(id, chosen))
        script = curl_script((entry.record(), id(entry) in wanted) for entry in stored.entries)
        return (text.encode() for text in script)
    if kind == "har":
        from importlib.metadata import version

        from pytest_klaus.render.har import har

        return [inert_json(har(map(Entry.record, chosen), version("pytest-klaus"))), b"\n"]
    from pytest_klaus.ui.export import run_page

    return (text.encode() for text in run_page(reader, stored, flows))
