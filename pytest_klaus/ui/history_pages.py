"""The pages that show history."""

from collections.abc import Iterable, Iterator
from datetime import datetime
from itertools import dropwhile, islice

from flask import Response, abort, g, request

from pytest_klaus.base.errors import UsageError
from pytest_klaus.history.comparison import compare_stored_runs
from pytest_klaus.history.entries import Entry
from pytest_klaus.history.listing import StepFilter
from pytest_klaus.history.reader import Reader
from pytest_klaus.history.runs import SummaryCache, find_run, newest_runs, run_order
from pytest_klaus.history.stats import StepStats, step_stats
from pytest_klaus.model.identity import distinct_titles
from pytest_klaus.model.runs import NOT_GREEN, Run
from pytest_klaus.render.comparison import caveats, not_run_note, tally
from pytest_klaus.render.text import inert_json
from pytest_klaus.ui.page import render
from pytest_klaus.ui.processes import RunProcesses
from pytest_klaus.ui.run_page import RunPage, Totals, totals_of
from pytest_klaus.ui.step_rows import locator_of, step_rows

_RUNS_PER_PAGE = 50
_TRENDS_PER_PAGE = 60
_CHANGES_PER_PAGE = 200
_QUICK_BYTES = 2**23


class HistoryPages:
    def __init__(self, processes: RunProcesses) -> None:
        self._processes = processes
        self._summaries = SummaryCache()

    def runs(self) -> str:
        reader = Reader(g.store)
        flow, status, before = (request.args.get(name, "") for name in ("flow", "status", "before"))
        found = newest_runs(reader, self._summaries)
        if before:
            # A cursor rather than a page number, so that new runs do not shift the pages.
            position = _position(before)
            found = dropwhile(lambda run: run_order(run) >= position, found)
        statuses = NOT_GREEN if status == "failed" else (status,)
        every = newest_runs(reader, self._summaries) if flow else ()
        files = {file for run in every for name, file in run.flow_files if name == flow and file} or {flow}
        with_totals = _with_totals(found, flow, files)
        rows = list(islice((row for row in with_totals if not status or row[1].status in statuses), _RUNS_PER_PAGE + 1))
        last = rows[_RUNS_PER_PAGE - 1][0] if len(rows) > _RUNS_PER_PAGE else None
        # The flow filter needs all of history. If that is large, the page loads first and fetches the names later.
        knows_all = "all" in request.args or sum(file.version()[0] for file in reader.all_files) < _QUICK_BYTES
        named = newest_runs(reader, self._summaries) if knows_all else (run for run, _ in rows)
        return render(
            "runs.html",
            rows=rows[:_RUNS_PER_PAGE],
            older=last and f"{last.started_at.isoformat()} {last.run_id}",
            flow_names=sorted(_filter_names(named) | {flow} - {""}),
            is_unfinished=not knows_all,
            chosen={"flow": flow, "status": status},
            before=before,
            reader=reader,
        )

    def run(self, name: str) -> str:
        reader, process = Reader(g.store), self._processes.by_run_id.get(name)
        # Read before history, so that a run shown as ended has all its steps.
        exit_code = process.exit_code if process else None
        try:
            model = RunPage(reader, find_run(reader, name, self._summaries))
        except UsageError:
            if process is None:
                raise
            return render("starting.html", process=process, exit_code=exit_code)
        previous = _previous(newest_runs(reader, self._summaries), model.summary)
        return render("run.html", run=model, previous=previous, process=process, exit_code=exit_code, reader=reader)

    def step(self, name: str, locator: str) -> str:
        model, entry = self._located(name, locator)
        siblings = [line for row in step_rows(model.flow_of(entry).steps) for line in row.lines()]
        index = siblings.index(entry)
        neighbours = {
            "before": siblings[index - 1] if index else None,
            "after": next(iter(siblings[index + 1 :]), None),
        }
        return render("step.html", run=model, entry=entry, is_whole="whole" in request.args, **neighbours)

    def line(self, name: str, locator: str) -> Response:
        entry = self._located(name, locator)[1]
        line = inert_json(entry.stored() if entry.credentials_masked else entry.record().as_json())
        return Response(line, mimetype="application/json", headers={"Content-Disposition": "attachment"})

    def compare(self) -> str:
        reader = Reader(g.store)
        choices, show_noise = list(newest_runs(reader, self._summaries)), "noise" in request.args
        if len(choices) < 2 and not request.args.get("a"):
            return render("compare.html", steps=None)
        b = find_run(reader, request.args.get("b") or "latest", self._summaries)
        # The oldest run has no previous one, and is compared with the next instead.
        previous = _previous(choices, b.run)
        a = find_run(reader, request.args.get("a") or (previous or choices[-2]).run_id, self._summaries, other=b.run)
        looks_further = previous is not None and a.run.run_id == previous.run_id
        steps, not_compared, lacking = compare_stored_runs(
            reader, a, b, show_noise=show_noise, looks_further=looks_further, newest_first=choices
        )
        changed = [step for step in steps if step.state != "same" and not step.was_not_run]
        page = _page_number()
        return render(
            "compare.html",
            a=a.run,
            b=b.run,
            chosen={"a": a.run.run_id, "b": b.run.run_id, "noise": int(show_noise)},
            choices=choices,
            steps=steps,
            tally=tally(steps),
            notes=[b.no_steps_note, *(run.missing_lines_note for run in lacking), not_run_note(steps)],
            caveats=caveats(a.run, steps, not_compared),
            is_complete=not (lacking or any(step.was_not_run for step in steps)),
            changed=changed,
            shown=changed[(page - 1) * _CHANGES_PER_PAGE : page * _CHANGES_PER_PAGE],
            page=page,
            has_more=len(changed) > page * _CHANGES_PER_PAGE,
            is_whole="whole" in request.args,
            titles=distinct_titles(step.id.flow for step in steps),
            reader=reader,
        )

    def trends(self) -> str:
        reader = Reader(g.store)
        flow, page = request.args.get("flow", ""), _page_number()
        every = step_stats(reader, StepFilter())
        steps = sorted((s for s in every if flow in ("", s.id.flow.name)), key=_need_of_attention)
        return render(
            "trends.html",
            steps=steps[(page - 1) * _TRENDS_PER_PAGE : page * _TRENDS_PER_PAGE],
            has_more=len(steps) > page * _TRENDS_PER_PAGE,
            flow_names=sorted({stats.id.flow.name for stats in every}),
            titles=distinct_titles(stats.id.flow._replace(env=None) for stats in every),
            flow=flow,
            page=page,
            reader=reader,
        )

    def _located(self, name: str, locator: str) -> tuple[RunPage, Entry]:
        reader = Reader(g.store)
        stored = find_run(reader, name)
        entry = next((entry for entry in stored.entries if locator_of(entry) == locator), None)
        if entry is None:
            raise UsageError("the run has no such step")
        return RunPage(reader, stored), entry


def _previous(newest_first: Iterable[Run], run: Run) -> Run | None:
    return next((other for other in newest_first if run_order(other) < run_order(run)), None)


def _page_number() -> int:
    return max(request.args.get("page", 1, type=int), 1)


def _with_totals(runs: Iterable[Run], flow: str, files: set[str]) -> Iterator[tuple[Run, Totals]]:
    for run in runs:
        if not flow:
            yield run, Totals(run.status, run.counts)
        elif flow in run.flow_names or run.could_not_load(files):
            yield run, totals_of(run, flow, files)


def _filter_names(runs: Iterable[Run]) -> set[str]:
    """A flow that has never loaded has no name, and goes by its file."""
    known: set[tuple[str, str | None]] = set()
    unloaded: set[str] = set()
    for run in runs:
        known |= run.flow_files
        unloaded.update(filter(None, (problem.file for problem in run.problems_outside_flows)))
    return {name for name, _ in known} | unloaded.difference(file for _, file in known)


def _need_of_attention(stats: StepStats) -> tuple[bool, ...]:
    return not stats.flaky, all(entry.status == "passed" for entry in stats.trend[-1:]), not stats.slower


def _position(cursor: str) -> tuple[datetime, str]:
    moment, _, run_id = cursor.partition(" ")
    try:
        return datetime.fromisoformat(moment).astimezone(), run_id
    except (ValueError, OverflowError):
        abort(400, "This address names no position in the list of runs.")
