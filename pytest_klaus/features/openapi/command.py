"""klaus coverage."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import click

from pytest_klaus.base.errors import UsageError
from pytest_klaus.base.files import shown_path
from pytest_klaus.console import reading
from pytest_klaus.console.output import Exit, json_or_text, print_json, print_text, say
from pytest_klaus.features.openapi.text import coverage_json, undocumented, undocumented_lines
from pytest_klaus.model.coverage import Coverage, OperationCoverage
from pytest_klaus.render.text import clipped

if TYPE_CHECKING:
    from pytest_klaus.history.stored_run import StoredRun

_NAME_WIDTH = 70


@click.command()
@click.argument("name", metavar="[RUN]", default="latest")
@click.option("--openapi", "files", metavar="FILE", multiple=True, help="The OpenAPI document. Repeatable.")
@click.option("--openapi-coverage-min", "minimum", metavar="N", type=click.FloatRange(0, 100), help="Fail below N %.")
@reading.dir_option
@json_or_text
def coverage(name: str, files: tuple[str, ...], minimum: float | None, folder: Path | None, as_json: bool) -> int:
    """List the OpenAPI operations that RUN (latest) did not reach, and the statuses that it saw of the others."""
    from pytest_klaus.history.runs import find_run

    with reading.opened(reading.store(folder)) as reader:
        stored = find_run(reader, name)
        found = _coverage(stored, files, reader.root.absolute().parent)
    reading.say_how_it_ended(stored.run)
    operations = sorted(found.operations, key=lambda operation: (operation.is_covered, not operation.unseen))
    if as_json:
        listed = [_operation_json(operation) for operation in operations]
        print_json({"runId": stored.run.run_id} | coverage_json(found) | {"byOperation": listed})
    else:
        print_text(["\n".join(_lines(found, operations))])
    if minimum and (shortfall := found.shortfall(minimum)):
        say(shortfall)
        return Exit.FAILED
    return Exit.OK


def _coverage(stored: "StoredRun", files: tuple[str, ...], run_folder: Path) -> Coverage:
    from pytest_klaus.features.openapi.document import read_document
    from pytest_klaus.features.openapi.files import is_url
    from pytest_klaus.features.openapi.stored_coverage import stored_coverage
    from pytest_klaus.flow.outside_pytest import catalog_for

    if any(map(is_url, files)):
        raise UsageError("klaus coverage sends nothing: name a file, or leave --openapi out to use what the run used")
    logged = stored.run.coverage
    if paths := [Path(file).resolve() for file in files] or _configured(stored, run_folder):
        project = catalog_for().project(Path.cwd()).root
        documents = {shown_path(path, run_folder): read_document(path, project) for path in paths}
        return stored_coverage(documents, (entry.record() for entry in stored.last_tries), logged)
    if logged is None or not logged.total:
        raise UsageError("the run was not checked against an OpenAPI document; name a file with --openapi")
    return logged


def _configured(stored: "StoredRun", run_folder: Path) -> list[Path]:
    """The `run.openapi` files of the run's flows. Empty if any is a URL or a template: only a run can resolve those."""
    from pytest_klaus.features.openapi.files import is_url
    from pytest_klaus.flow.outside_pytest import catalog_for
    from pytest_klaus.language.template import has_placeholder

    folders = {(run_folder / flow.id.file).resolve().parent for flow in stored.run.flows if flow.id.file}
    catalog, paths = catalog_for(), list[Path]()
    for folder in sorted(folder for folder in folders if folder.is_dir()) or [Path.cwd()]:
        config = catalog.config(folder)
        if any(is_url(source) or has_placeholder(source) for source in config.run.documents):
            return []
        paths += (config.file(source).resolve() for source in config.run.documents)
    return list(dict.fromkeys(paths))


def _operation_json(operation: OperationCoverage) -> dict[str, object]:
    fields = {"operation": operation.name, "document": operation.source, "covered": operation.is_covered}
    return fields | {"documented": operation.documented, "seen": sorted(operation.seen)}


def _lines(found: Coverage, operations: list[OperationCoverage]) -> Iterator[str]:
    titles = found.titles()
    rows = [("operation", "seen", "documented")]
    for operation in operations:
        seen = " ".join(map(str, sorted(operation.seen))) or ("redirect" if operation.is_covered else "-")
        rows.append((clipped(titles[operation], 300), seen, clipped(" ".join(operation.documented), 300)))
    name_width, seen_width = (min(max(len(row[column]) for row in rows), _NAME_WIDTH) for column in (0, 1))
    yield from (f"{name:{name_width}}  {seen:{seen_width}}  {documented}".rstrip() for name, seen, documented in rows)
    yield ""
    yield from undocumented_lines(undocumented(found), None)
    yield f"openapi: {found.in_words}"
