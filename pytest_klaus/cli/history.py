"""klaus history, with its subcommands that list steps, runs and statistics."""

from dataclasses import replace
from datetime import datetime
from itertools import islice, takewhile
from pathlib import Path

import click

from pytest_klaus.base.errors import UsageError
from pytest_klaus.base.files import from_os
from pytest_klaus.base.values import as_text, counted
from pytest_klaus.cli.export import export
from pytest_klaus.cli.housekeeping import merge, prune
from pytest_klaus.console import reading
from pytest_klaus.console.output import json_or_text, print_json_list, print_text, say
from pytest_klaus.features.audit.command import audit
from pytest_klaus.history.entries import Entry
from pytest_klaus.history.listing import StepFilter, latest_steps, step_names, steps_named
from pytest_klaus.history.reader import Reader
from pytest_klaus.model.records import STATUSES, StepRecord
from pytest_klaus.render.text import clipped

_DEFAULT_FIELDS = "startedAt,runId,flow,step,status,durationMs"


def _chosen(text: str, known: tuple[str, ...], noun: str) -> list[str]:
    names = [name.strip() for name in text.split(",") if name.strip()]
    for name in names or [text]:
        if name not in known:
            raise UsageError(f'unknown {noun} "{name}"; known: {", ".join(known)}')
    return names


def _say_left_out(count: int, example: str = "") -> None:
    if count:
        say(f"left out {counted(count, 'step')} that ended in an error{example}; add --errors")


def _longer_names(reader: Reader, flow: str | None, step: str) -> set[str]:
    """The names that `step` is short for. An ambiguous one lists no steps, which is not an error in a listing."""
    try:
        return steps_named(step, step_names(reader, flow)) - {step}
    except UsageError as error:
        say(str(error))
        return set()


@click.group(invoke_without_command=True, commands=[export, audit, merge, prune])
@reading.last_option
@reading.flow_option
@reading.step_option
@click.option("--failed", is_flag=True, help="Only steps that failed or, with --errors, ended in an error.")
@click.option("--status", metavar="A,B", help="Only these of passed, failed, error and skipped.")
@reading.since_option
@reading.errors_option
@click.option("--fields", metavar="A,B", default=_DEFAULT_FIELDS, show_default=True, help="The fields to print.")
@reading.dir_option
@json_or_text
@click.pass_context
def history(
    context: click.Context,
    last: int,
    flow: str | None,
    step: str | None,
    failed: bool,
    status: str | None,
    since: datetime | None,
    with_errors: bool,
    fields: str,
    folder: Path | None,
    as_json: bool,
) -> None:
    """List the latest steps, newest first."""
    if context.invoked_subcommand:
        for option in context.command.params:
            if (
                option.name != "folder"
                and context.get_parameter_source(option.name or "") is click.core.ParameterSource.COMMANDLINE
            ):
                raise UsageError(f'put {option.opts[0]} after "{context.invoked_subcommand}"')
        return
    names = _chosen(fields, StepRecord.__struct_encode_fields__, "field")
    asked = [] if status is None else _chosen(status, STATUSES, "status")
    statuses = {*asked, *(("failed", "error") if failed else ())}
    wanted = StepFilter(flow, None if step is None else {step}, statuses, since)
    with_errors = with_errors or "error" in asked
    with reading.opened(reading.store(folder), expects_history=True) as reader:
        entries, left_out = latest_steps(reader, wanted, last, with_errors=with_errors)
        if step is not None and not (entries or left_out) and (longer := _longer_names(reader, flow, step)):
            entries, left_out = latest_steps(reader, replace(wanted, steps=longer), last, with_errors=with_errors)
    lines = map(Entry.stored if as_json else Entry.shown, entries)
    rows = ({name: line[name] for name in names if name in line} for line in lines)
    if as_json:
        print_json_list(rows)
    elif entries:
        from pytest_klaus.render.tables import steps_table

        print_text([steps_table(names, rows)])
    elif reader.all_files:
        say("no step matches")
    _say_left_out(left_out)


@history.command()
@click.argument("run", default="latest")
@reading.flow_option
@reading.step_option
@click.option("--path", metavar="JSONPATH", help="With --step: print what this finds in the response, as JSON.")
@reading.errors_option
@reading.dir_option
@json_or_text
def show(
    run: str,
    flow: str | None,
    step: str | None,
    path: str | None,
    with_errors: bool,
    folder: Path | None,
    as_json: bool,
) -> None:
    """Show the steps of RUN, oldest first.

    RUN is a run's id, the start of one, latest or previous. With --step, the step is shown in full.
    """
    from pytest_klaus.history.runs import find_run

    if path is not None and step is None:
        raise UsageError("--path needs --step")
    with reading.opened(reading.store(folder)) as reader:
        stored = find_run(reader, run)
    matching = stored.select(flow, step)
    if path is not None:
        from pytest_klaus.cli.show_path import print_found

        counting = set(map(id, stored.last_tries))
        print_found([entry for entry in matching if id(entry) in counting] or matching, from_os(path))
        return
    entries = [entry for entry in matching if with_errors or not entry.in_error_log]
    if as_json:
        print_json_list(entry.stored() for entry in entries)
        reading.say_how_it_ended(stored.run)
    else:
        from pytest_klaus.cli.run_view import stored_run_parts
        from pytest_klaus.history.progress import progress_of

        flows, progress = stored.narrowed(entries, flow, step), progress_of(reader.root, stored)
        print_text(stored_run_parts(stored.run, flows, progress, in_full=step is not None))
    left_out = [] if with_errors else [entry for entry in matching if entry.in_error_log]
    _say_left_out(
        len(left_out), "".join(f' ("{e.step}": {clipped(as_text(e.record().error), 200)})' for e in left_out[:1])
    )


@history.command()
@reading.last_option
@click.option("--failed", is_flag=True, help="Only runs that failed, ended in an error or are incomplete.")
@reading.since_option
@reading.dir_option
@json_or_text
def runs(last: int, failed: bool, since: datetime | None, folder: Path | None, as_json: bool) -> None:
    """List the latest runs, newest first."""
    from pytest_klaus.cli.listings import run_summary_json
    from pytest_klaus.history.runs import newest_runs
    from pytest_klaus.model.runs import NOT_GREEN

    with reading.opened(reading.store(folder), expects_history=True) as reader:
        recent = takewhile(lambda run: since is None or run.started_at >= since, newest_runs(reader))
        found = list(islice((run for run in recent if not failed or run.status in NOT_GREEN), last))
    if as_json:
        print_json_list(map(run_summary_json, found))
    elif found:
        from pytest_klaus.render.tables import runs_table

        print_text([runs_table(found)])
    elif reader.all_files:
        say("no run matches")


@history.command()
@reading.flow_option
@reading.since_option
@click.option("--flaky", is_flag=True, help="Only steps that keep switching between passing and not.")
@click.option("--slower", is_flag=True, help="Only steps that have become slower.")
@reading.dir_option
@json_or_text
def stats(
    flow: str | None, since: datetime | None, flaky: bool, slower: bool, folder: Path | None, as_json: bool
) -> None:
    """Count outcomes and durations per step and environment."""
    from pytest_klaus.cli.listings import stats_json
    from pytest_klaus.history.stats import step_stats

    with reading.opened(reading.store(folder), expects_history=True) as reader:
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
