"""The closing lines of a run."""

from collections import Counter
from collections.abc import Iterable

from pytest_klaus.base.values import counted
from pytest_klaus.model.run_records import RunProblem
from pytest_klaus.model.runs import Run
from pytest_klaus.render.text import clipped, counts_text, printable

_PROBLEMS = 20


def summary_lines(run: Run, command: str, notes: Iterable[str]) -> list[str]:
    """`command` is the one that shows the run, or empty if no history was written."""
    tallies = (("flow", Counter(flow.status for flow in run.flows)), ("step", run.counts))
    totals = ", ".join(f"{counted(c.total(), noun)}{f' ({counts_text(c)})' if c else ''}" for noun, c in tallies)
    unloaded = len({problem.file for problem in run.problems_outside_flows} - {None})
    lines = [f"{totals}; status {run.status}" + (f"; see {command}" if command else "")]
    lines += [f"{counted(unloaded, 'file')} did not load"] if unloaded else []
    lines += [clipped(p.message.partition("\n")[0], 300) for p in run.problems_outside_flows if p.file is None]
    return [*lines, *map(printable, notes)]


def problem_text(problem: RunProblem) -> str:
    """Prefixes the flow and its file, unless the message already starts with that file."""
    is_said = problem.file is None or problem.message.startswith(f"{problem.file}:")
    where = f"{problem.flow} ({problem.file})" if problem.flow else problem.file
    return problem.message if is_said else f"{where}: {problem.message}"


def problem_lines(run: Run) -> list[str]:
    lines = [clipped(line, 500) for problem in run.problems for line in problem_text(problem).split("\n")]
    more = [f"... {counted(len(lines) - _PROBLEMS, 'more line')}; klaus history runs --json has them"]
    return lines if len(lines) <= _PROBLEMS else lines[:_PROBLEMS] + more
