"""klaus history merge."""

from pathlib import Path

import click

from pytest_klaus.base.errors import UsageError
from pytest_klaus.base.values import counted
from pytest_klaus.console import reading as common
from pytest_klaus.console.output import print_line
from pytest_klaus.console.reading import reading, store
from pytest_klaus.history.reader import Reader
from pytest_klaus.history.store import FOLDER, day_files, named_store


@click.command()
@click.argument("sources", nargs=-1, required=True, type=click.Path(path_type=Path), metavar="DIR...")
@common.dir_option
def merge(sources: tuple[Path, ...], folder: Path | None) -> None:
    """Copy in the history of other .klaus folders. Doing it twice adds nothing."""
    from pytest_klaus.history import merging

    roots = [named_store(source) for source in sources]
    for source, root in zip(sources, roots, strict=True):
        if root.name != FOLDER and not day_files(root):
            raise UsageError(f'"{source}" holds no history; name a {FOLDER} folder or the folder that has one')
    if folder:
        folder.mkdir(0o700, parents=True, exist_ok=True)
    target = store(folder)
    for source, root in zip(sources, roots, strict=True):
        with reading(root) as reader:
            added = merging.merge(reader, Reader(target))
        print_line(f"{counted(added, 'line')} added from {source}")
