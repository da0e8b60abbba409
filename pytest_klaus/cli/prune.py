"""klaus history prune."""

from pathlib import Path

import click

from pytest_klaus.console import reading as common
from pytest_klaus.console.output import print_line
from pytest_klaus.console.reading import store


@click.command()
@click.option(
    "--keep-days", type=click.IntRange(0), metavar="N", required=True, help="Keep today and the N days before."
)
@click.option("--dry-run", is_flag=True, help="Only say what would be removed.")
@common.dir_option
def prune(keep_days: int, dry_run: bool, folder: Path | None) -> None:
    """Remove the files of older days."""
    from pytest_klaus.history import pruning

    expired = pruning.expired_files(store(folder), keep_days)
    for path in expired:
        if not dry_run:
            path.unlink(missing_ok=True)
        print_line(f"{'would remove' if dry_run else 'removed'} {path.parent.name}/{path.name}")
    if not expired:
        print_line("nothing to remove")
    if not dry_run:
        pruning.remove_stale_locks(store(folder))
