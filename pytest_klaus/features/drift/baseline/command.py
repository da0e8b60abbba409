"""klaus accept."""

from collections import Counter
from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

import click

from pytest_klaus.base.errors import UsageError
from pytest_klaus.base.files import replacing, shown_path, to_os
from pytest_klaus.base.values import counted
from pytest_klaus.console import reading
from pytest_klaus.console.output import print_line, say
from pytest_klaus.model.coverage import is_server_error

if TYPE_CHECKING:
    from pytest_klaus.features.drift.baseline.accepting import Responses
    from pytest_klaus.flow.config import BaselineSettings
    from pytest_klaus.history.stored_run import StoredRun

Entries = Mapping[str, Mapping[str, str]]


@click.command()
@click.argument("name", metavar="[RUN]", default="latest")
@reading.dir_option
@click.option("--dry-run", is_flag=True, help="Only print what would change.")
@click.option("--fresh", is_flag=True, help="Write the baseline from this run alone, which drops what is gone.")
def accept(name: str, folder: Path | None, dry_run: bool, fresh: bool) -> None:
    """Take the shapes of the responses of RUN (latest) into klaus.baseline.yaml. Sends nothing."""
    from pytest_klaus.features.drift.baseline.accepting import Earlier, accepted, earlier_than
    from pytest_klaus.features.drift.baseline.file import baseline_text, read_baseline
    from pytest_klaus.history.runs import find_run

    with reading.opened(reading.store(folder)) as reader:
        stored = find_run(reader, name)
        if stored.run.status == "running":
            raise UsageError(f"the run {stored.run.run_id[:8]} has not ended yet")
        # History from elsewhere, such as a CI job's, is for the project at hand.
        by_file = _responses(stored, Path.cwd() if folder else reader.root.parent)
        for why, count in sum((found.left_out for _, found in by_file.values()), Counter[str]()).items():
            say(f"left out {counted(count, stored.run.step_noun)} {why}")
        say(f"accepting the run {stored.run.run_id[:8]}, of {shown_path(reader.root, Path.cwd())}")
        if note := stored.run.missing_lines_note:
            say(note)
        if not any(found.shapes for _, found in by_file.values()):
            raise UsageError(stored.no_steps_note or f"the run {stored.run.run_id[:8]} has no response to accept")
        earlier = cache(lambda: Earlier() if fresh else earlier_than(stored, reader))
        results = {}
        for path, (settings, found) in by_file.items():
            if found.shapes:
                old = read_baseline(path) if path.exists() else {}
                results[path] = old, accepted({} if fresh else old, found, settings, earlier)
    for path, (old, new) in results.items():
        for line in (*_differences(old, new), *_cautions(old, new)):
            print_line(line)
        if old != new and not dry_run:
            text = baseline_text(new)
            is_crlf = path.exists() and b"\r\n" in path.read_bytes()
            with replacing(path) as file:
                file.write((text.replace("\n", "\r\n") if is_crlf else text).encode())
        verb = "is unchanged" if old == new else "would be written" if dry_run else "was written; review and commit it"
        print_line(f"{shown_path(path, Path.cwd())}, with {counted(len(new), 'operation')}, {verb}")


def _responses(stored: "StoredRun", folder: Path) -> "dict[Path, tuple[BaselineSettings, Responses]]":
    """By baseline: flows and tests with another configuration have another."""
    from pytest_klaus.features.drift.baseline import baseline_path
    from pytest_klaus.features.drift.baseline.accepting import Responses
    from pytest_klaus.flow.cases import Catalog, Choices
    from pytest_klaus.masking.masker import Masker

    folder = folder.resolve()
    rootdir = (folder / next((part.start.rootdir for part in stored.run.parts if part.start), ".")).resolve()
    catalog = Catalog(folder, rootdir, Choices(connects=False))
    found: dict[Path, tuple[BaselineSettings, Responses]] = {}

    @cache
    def place_of(file: str | None) -> tuple[Responses, Masker]:
        start = (folder / to_os(file or "")).resolve().parent
        # A fixture may be a library's.
        config = catalog.config(start if start.is_relative_to(catalog.project(folder).root) else folder)
        _, responses = found.setdefault(baseline_path(config, rootdir), (config.baseline, Responses()))
        return responses, Masker(rules=config.mask.rules)

    for entry in stored.last_tries:
        responses, masker = place_of(entry.file)
        responses.add(entry, masker)
    return found


def _differences(old: Entries, new: Entries) -> Iterator[str]:
    for name in sorted(old.keys() | new.keys()):
        if name not in old or name not in new:
            yield f"{'+' if name in new else '-'} {name}"
        elif old[name] != new[name]:
            yield f"  {name}"
            for path in sorted(old[name].keys() | new[name].keys()):
                sides = {"-": old[name].get(path), "+": new[name].get(path)}
                if sides["-"] != sides["+"]:
                    yield from (f"{sign}   {path}: {words}" for sign, words in sides.items() if words)


def _cautions(old: Entries, new: Entries) -> Iterator[str]:
    """What passes from now on, and a reader of the differences would not expect."""
    from pytest_klaus.features.drift.baseline.checking import status_of

    for name, lines in sorted(new.items()):
        if name not in old and is_server_error(status_of(name)):
            yield f"note: {name} is a server error, and passes from now on"
        for path in (path for path in lines if path.endswith(".*") and path not in old.get(name, ())):
            yield f"note: {name}: {path} is a map, so its keys are not checked; if they are fixed, list them instead"
