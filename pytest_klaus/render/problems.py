"""Problems as text: those in users' files, with the source line and a caret, and a run's, with its closing lines."""

import unicodedata
from collections import Counter
from collections.abc import Iterable
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from pytest_klaus.base.errors import Place, Problem
from pytest_klaus.base.files import shown_path
from pytest_klaus.base.values import counted
from pytest_klaus.model.records import JsonObject
from pytest_klaus.model.run_records import RunProblem
from pytest_klaus.model.runs import NOT_GREEN, FlowTry, Run
from pytest_klaus.render.text import clipped, counts_text, listed, printable

if TYPE_CHECKING:
    from pytest_klaus.history.progress import Progress

_SOURCE_WIDTH = 120


def location(place: Place, base: Path) -> str:
    return printable(shown_path(place.file, base)) + (f":{place.line}" if place.line else "")


def source_lines(place: Place, *, with_caret: bool) -> list[str]:
    """A long line is cut to the part around the problem's column."""
    if not place.source.strip():
        return []
    column = max(place.column - 1, 0)
    start = 0 if column < _SOURCE_WIDTH - 20 else column - _SOURCE_WIDTH // 2
    source = place.source.rstrip().replace("\t", " ")
    lead = ("..." if start else "") + printable(source[start:column])
    rest = printable(source[column : start + _SOURCE_WIDTH]) + ("..." if len(source) > start + _SOURCE_WIDTH else "")
    caret = f"{'':>5} | {' ' * sum(map(_width, lead))}^"
    return [f"{place.line:>5} | {lead}{rest}", *([caret] if with_caret and place.column else [])]


def _width(character: str) -> int:
    return 0 if unicodedata.combining(character) else 2 if unicodedata.east_asian_width(character) in "WF" else 1


def problems_text(problems: Iterable[Problem], base: Path) -> str:
    blocks = []
    for place, message, remedy in problems:
        column = f":{place.column}" if place.line and place.column else ""
        lines = [f"{location(place, base)}{column}: {clipped(message, 400)}", *source_lines(place, with_caret=True)]
        blocks.append("\n".join(lines + ([f"{'':>5} = {clipped(remedy, 400)}"] if remedy else [])))
    return "\n".join(blocks)


def problem_line(problem: Problem, base: Path) -> str:
    """For reports. Omits the source line, since that is not masked."""
    remedy = f"; {clipped(problem.remedy, 400)}" if problem.remedy else ""
    return f"{location(problem.place, base)}: {clipped(problem.message, 400)}{remedy}"


def problem_json(problem: Problem, base: Path) -> JsonObject:
    place = problem.place
    fields = {"file": shown_path(place.file, base), "line": place.line, "column": place.column}
    fields |= {"message": problem.message, "remedy": problem.remedy, "source": place.source[:1000]}
    return {key: value for key, value in fields.items() if value}


_PROBLEMS = 20


def summary_lines(run: Run, command: str, notes: Iterable[str]) -> list[str]:
    """`command` is the one that shows the run, or empty if no history was written."""
    flows, watched = ([flow for flow in run.flows if bool(flow.source) is wanted] for wanted in (False, True))
    totals = "; ".join(
        ([_of_flows(flows)] if flows or not watched else []) + ([_of_watched(watched)] if watched else [])
    )
    unloaded = len({problem.file for problem in run.problems_outside_flows} - {None})
    # pytest prints the problems of flow files, but not those of an OpenAPI document or a baseline.
    of_files = [problem for part in run.parts if part.end for problem in part.end.problems if problem.file]
    lines = [f"{totals}; status {run.status}" + (f"; see {command}" if command else "")]
    lines += [f"{counted(unloaded, 'file')} did not load"] if unloaded else []
    lines += [clipped(p.message.partition("\n")[0], 300) for p in run.problems_outside_flows if p.file is None]
    return [*lines, *(clipped(problem.message, 500) for problem in of_files), *map(printable, notes)]


def _of_flows(flows: list[FlowTry]) -> str:
    steps: Counter[str] = Counter()
    for flow in flows:
        steps.update(flow.counts)
    tallies = (("flow", Counter(flow.status for flow in flows)), ("step", steps))
    return ", ".join(f"{counted(c.total(), noun)}{f' ({counts_text(c)})' if c else ''}" for noun, c in tallies)


def _of_watched(senders: list[FlowTry]) -> str:
    tests = [sender.status for sender in senders if sender.source == "python"]
    wrong = counts_text(Counter(status for status in tests if status in NOT_GREEN))
    requests = counted(sum(sender.counts.total() for sender in senders), "request")
    return f"{counted(len(tests), 'test')} watched{f' ({wrong})' if wrong else ''}, {requests}"


def progress_lines(run: Run, progress: "Progress") -> list[str]:
    """Names the flows that have no outcome."""
    is_running = run.status == "running"
    steps = (f"{clipped(step.flow.title, 120)} > {clipped(step.title, 120)}" for step in progress.open_steps)
    lines = [f"{'in progress' if is_running else 'never ended'}: {step}" for step in islice(steps, _PROBLEMS)]
    if progress.others and not is_running:
        lines.append(f"no outcome: {listed([clipped(flow.title, 120) for flow in progress.others], _PROBLEMS)}")
    return lines


def flows_text(run: Run) -> str:
    if not run.unended:
        counts = {"flow": run.flow_count - run.test_count, "test": run.test_count}
        return ", ".join(counted(count, noun) for noun, count in counts.items() if count) or "0 flows"
    selected = len({key for part in run.parts for key in part.selected})
    return f"{selected - len(run.unended):,} of {counted(selected, 'flow')} ended"


def problem_text(problem: RunProblem) -> str:
    """Prefixes the flow and its file, unless the message already starts with that file."""
    is_said = problem.file is None or problem.message.startswith(f"{problem.file}:")
    where = f"{problem.flow} ({problem.file})" if problem.flow else problem.file
    return problem.message if is_said else f"{where}: {problem.message}"


def problem_lines(run: Run) -> list[str]:
    lines = [clipped(line, 500) for problem in run.problems for line in problem_text(problem).split("\n")]
    more = [f"... {counted(len(lines) - _PROBLEMS, 'more line')}; klaus history runs --json has them"]
    return lines if len(lines) <= _PROBLEMS else lines[:_PROBLEMS] + more
