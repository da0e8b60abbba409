"""Tables for a terminal."""

import sys
from collections.abc import Iterable, Iterator
from datetime import datetime
from itertools import groupby
from operator import attrgetter
from typing import TYPE_CHECKING, Any

from rich.text import Text

from pytest_klaus.base.values import as_text, counted, is_number
from pytest_klaus.history.entries import Entry
from pytest_klaus.model.identity import distinct_titles
from pytest_klaus.model.records import JsonObject
from pytest_klaus.render.columns import Cell, Column, Styled, TextTable
from pytest_klaus.render.text import clipped, counts_text, duration, local_time, short_commit, short_id

if TYPE_CHECKING:
    from pytest_klaus.history.stats import StepStats
    from pytest_klaus.model.runs import Run

STYLES = {"passed": "green", "failed": "bold red", "error": "bold magenta", "skipped": "yellow"}
STYLES |= {"incomplete": "bold yellow", "running": "cyan"}

_UNBROKEN = ("startedAt", "runId", "status", "durationMs")


def status_text(status: str, width: int = 0) -> Text:
    return Text.assemble((status.ljust(width), STYLES.get(status, "")))


def _status(status: str) -> Cell:
    return [(status, STYLES.get(status, ""))]


def _name(header: str) -> Column:
    return Column(header, "name")


def _whole(header: str, *, is_number: bool = False) -> Column:
    return Column(header, "number" if is_number else "whole")


def steps_table(fields: list[str], rows: Iterable[JsonObject]) -> TextTable:
    table = TextTable(
        *(_whole(name, is_number=name == "durationMs") if name in _UNBROKEN else _name(name) for name in fields)
    )
    for row in rows:
        table.add_row(*(_cell(name, row[name]) if name in row else "" for name in fields))
    return table


def _cell(field: str, value: Any) -> Cell:
    if field == "status":
        return _status(value)
    if field == "startedAt":
        return local_time(datetime.fromisoformat(value))
    if field == "durationMs" and is_number(value):
        return f"{value:.1f}"
    return short_id(value) if field == "runId" else clipped(as_text(value), 300)


def runs_table(runs: list["Run"]) -> TextTable:
    nouns = ("tests", "requests") if runs and all(run.step_noun == "request" for run in runs) else ("flows", "steps")
    columns = [_whole("run"), _whole("started"), _whole("status"), _whole(nouns[0], is_number=True), _name(nouns[1])]
    columns += [_whole("took", is_number=True)]
    optional = {"env": [clipped(run.env, 40) for run in runs], "commit": [short_commit(run.git) for run in runs]}
    optional["drift"] = [
        counted(run.drifted_steps, "operation" if run.drift[0][1].operation else "step") if run.drift else ""
        for run in runs
    ]
    missing = (run.missing_lines.total() for run in runs)
    optional["missing"] = [counted(count, "step") if count else "" for count in missing]
    optional = {header: cells for header, cells in optional.items() if any(cells)}
    table = TextTable(*columns, *map(_name, optional))
    for index, run in enumerate(runs):
        cells = [str(run.flow_count), counts_text(run.counts), duration(run.duration_ms)]
        cells += [column[index] for column in optional.values()]
        table.add_row(short_id(run.run_id), local_time(run.started_at), _status(run.status), *cells)
    return table


def stats_table(steps: list["StepStats"]) -> TextTable:
    from pytest_klaus.history.stats import FLAKY_WINDOW

    counts = {"pass": "passed", "fail": "failed", "error": "error", "skip": "skipped", "retry": "retried"}
    numbers = [{str(key): count for key, count in step.counts.items()} | {"retried": step.retried} for step in steps]
    counts = {header: key for header, key in counts.items() if key == "passed" or any(row[key] for row in numbers)}
    right = (_whole(header, is_number=True) for header in (*counts, "p50", "p95"))
    table = TextTable(_name("step"), *right, _whole("trend"), _whole(""))
    titles = distinct_titles(flow._replace(env=None) for flow in {step.id.flow for step in steps})
    bars = "▁▂▃▄▅▆▇█" if (sys.stdout.encoding or "").lower().startswith("utf") else "_.-~=+*#"
    heading = None
    for step, row in zip(steps, numbers, strict=True):
        if heading != (heading := step.id.flow):
            title, env = clipped(titles[heading._replace(env=None)], 160), clipped(heading.env or "", 40)
            table.add_row([(title, "bold"), (f" ({env})" if env else "", "dim")])
        tallies = ([(f"{row[key]:,}", STYLES.get(key, "") if row[key] else "dim")] for key in counts.values())
        times = ("" if value is None else duration(value) for value in (step.p50_ms, step.p95_ms))
        marks = f"{'flaky' if step.flaky else ''} {'slower' if step.slower else ''}".strip()
        trend = _trend(step.trend[-FLAKY_WINDOW:], bars)
        table.add_row(f"  {clipped(step.id.step, 80)}", *tallies, *times, trend, [(marks, "bold yellow")])
    return table


def flaky_notes(steps: list["StepStats"]) -> Iterator[Text]:
    """Explains the mark. It names a flaky row, whose failures may be older than the trend of the step's other rows."""
    from pytest_klaus.history.stats import FLAKY_SWITCHES, FLAKY_WINDOW

    if any(step.flaky for step in steps):
        switches = f"{FLAKY_SWITCHES} or more times in its last {FLAKY_WINDOW} executions"
        yield Text(f"\nflaky: switched between passing and not (x) {switches}", "dim")
    for step in steps:
        if rows := sorted(filter(None, (row.row_name for row in step.flaky_rows))):
            title = f"{clipped(step.id.flow.name, 160)} > {clipped(step.id.step, 80)}"
            yield Text(f"  {title} is flaky in {clipped('; '.join(rows), 200)}", "dim")


def _trend(entries: list[Entry], bars: str) -> list[Styled]:
    """Bars are scaled from zero, so that small variations look small. An execution that did not pass is an x."""
    longest = max([entry.duration_ms for entry in entries if entry.status == "passed"], default=0) or 1
    return [
        ("".join([bars[round(entry.duration_ms / longest * 7)] for entry in alike]), "cyan")
        if status == "passed"
        else ("x" * len(list(alike)), STYLES[status])
        for status, alike in groupby(entries, attrgetter("status"))
    ]
