"""klaus history merge and prune."""

from pathlib import Path

import click

from pytest_klaus.base.errors import UsageError
from pytest_klaus.base.values import counted
from pytest_klaus.console import reading
from pytest_klaus.console.output import print_line
from pytest_klaus.history.reader import Reader
from pytest_klaus.history.store import FOLDER, day_files, named_store


@click.command()
@click.argument("sources", nargs=-1, required=True, type=click.Path(path_type=Path), metavar="DIR...")
@reading.dir_option
def merge(sources: tuple[Path, ...], folder: Path | None) -> None:
    """Copy in the history of other .klaus folders. Doing it twice adds nothing."""
    from pytest_klaus.history import housekeeping

    roots = [named_store(source) for source in sources]
    for source, root in zip(sources, roots, strict=True):
        if root.name != FOLDER and not day_files(root):
            raise UsageError(f'"{source}" holds no history; name a {FOLDER} folder or the folder that has one')
    if folder:
        folder.mkdir(0o700, parents=True, exist_ok=True)
    target = reading.store(folder)
    for source, root in zip(sources, roots, strict=True):
        with reading.opened(root) as reader:
            added = housekeeping.merge(reader, Reader(target))
        print_line(f"{counted(added, 'line')} added from {source}")


@click.command()
@click.option(
    "--keep-days", type=click.IntRange(0), metavar="N", required=True, help="Keep today and the N days before."
)
@click.option("--dry-run", is_flag=True, help="Only say what would be removed.")
@reading.dir_option
def prune(keep_days: int, dry_run: bool, folder: Path | None) -> None:
    """Remove the files of older days."""
    from pytest_klaus.history import housekeeping

    expired = housekeeping.expired_files(reading.store(folder), keep_days)
    if expired and not dry_run:
        housekeeping.carry_over_statuses(Reader(reading.store(folder)), expired)
    for path, _ in expired:
        if not dry_run:
            path.unlink(missing_ok=True)
        print_line(f"{'would remove' if dry_run else 'removed'} {path.parent.name}/{path.name}")
    if not expired:
        print_line("nothing to remove")
    if not dry_run:
        housekeeping.remove_stale_locks(reading.store(folder))
