"""klaus history stats."""

from datetime import datetime
from pathlib import Path

import click

from pytest_klaus.console import reading as common
from pytest_klaus.console.output import json_or_text, print_json_list, print_text, say
from pytest_klaus.console.reading import reading, store
from pytest_klaus.history.listing import StepFilter


@click.command()
@common.flow_option
@common.since_option
@click.option("--flaky", is_flag=True, help="Only steps that keep switching between passing and not.")
@click.option("--slower", is_flag=True, help="Only steps that have become slower.")
@common.dir_option
@json_or_text
def stats(
    flow: str | None, since: datetime | None, flaky: bool, slower: bool, folder: Path | None, as_json: bool
) -> None:
    """Count outcomes and durations per step and environment."""
    from pytest_klaus.cli.listings import stats_json
    from pytest_klaus.history.stats import step_stats

    with reading(store(folder), expects_history=True) as reader:
        found = step_stats(reader, StepFilter(flow, since=since))
    if flaky or slower:
        found = [step for step in found if (flaky and step.flaky) or (slower and step.slower)]
    if as_json:
        print_json_list(map(stats_json, found))
    elif found:
        from pytest_klaus.render.tables import flaky_notes, stats_table

        print_text([stats_table(found), *flaky_notes(found)])
    elif reader.all_files:
        say("no step matches")
