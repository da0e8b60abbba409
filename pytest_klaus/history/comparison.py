"""Two runs, step by step."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from operator import attrgetter
from typing import Literal, NamedTuple

from pytest_klaus.base.garbage import collector_paused
from pytest_klaus.base.values import as_text
from pytest_klaus.compare.differences import Difference, differences
from pytest_klaus.compare.grouping import grouped
from pytest_klaus.compare.noise import can_be_learnt, noisy_paths, with_noise_marked
from pytest_klaus.compare.path_patterns import AssertedPaths
from pytest_klaus.history.entries import Entry
from pytest_klaus.history.listing import StepFilter
from pytest_klaus.history.moves import Moves
from pytest_klaus.history.reader import Reader
from pytest_klaus.history.runs import newest_runs, run_order
from pytest_klaus.history.stored_run import StoredRun
from pytest_klaus.history.timeline import PASSING_RUNS, LatestExecutions, Timeline, files_until
from pytest_klaus.model.identity import FlowId, StepId, step_id
from pytest_klaus.model.records import StepRecord
from pytest_klaus.model.runs import Run

_UNFILED = attrgetter("flow", "iteration", "param", "env", "step", "loop")
# Leaves out the differences between two records that the user does not want to see.
Sift = Callable[[list[Difference], StepRecord, StepRecord], list[Difference]]
_Pair = tuple[Entry | None, Entry | None]


class StepComparison(NamedTuple):
    id: StepId
    state: Literal["same", "different", "added", "removed"]
    differences: list[Difference]
    hidden: int = 0
    # Values changed, but the step has passed too few times to tell which of them are noise.
    is_learning: bool = False
    error: str = ""
    # The id of the run that it was compared with, if the older run lacks the step.
    compared_with: str | None = None
    # For a removed step: whether nothing of its flow ran in the new run.
    was_not_run: bool = False
    old: Entry | None = None
    new: Entry | None = None

    @property
    def grouped(self) -> list[Difference]:
        return grouped(self.differences)


class Comparison(NamedTuple):
    steps: list[StepComparison]
    # How many steps are not in `steps`, because the line to compare them with may be missing from history.
    not_compared: int
    # The runs that lack lines which the comparison needs.
    lacking: list[Run]


def compare_stored_runs(
    reader: Reader,
    a: StoredRun,
    b: StoredRun,
    *,
    flow: str | None = None,
    sift: Sift | None = None,
    show_noise: bool = False,
    looks_further: bool = False,
    newest_first: Iterable[Run] | None = None,
) -> Comparison:
    """Like `compare_runs`, but a step whose line is missing from history is not taken for one that did not run."""
    before, after = (list(StepFilter(flow).select(stored.last_tries)) for stored in (a, b))
    steps = compare_runs(reader, before, after, sift=sift, show_noise=show_noise, looks_further=looks_further)
    gaps_of_a, gaps_of_b = (_flows_lacking_lines(stored, flow) for stored in (a, b))
    lacking = [stored.run for stored, gaps in ((a, gaps_of_a), (b, gaps_of_b)) if gaps]
    only_in_b = [step for step in steps if step.state == "added" or step.compared_with]
    unknown = {step.id for step in only_in_b if _anywhere(step.id.flow) in gaps_of_a}
    unknown |= {step.id for step in steps if step.state == "removed" and _anywhere(step.id.flow) in gaps_of_b}
    if looks_further and (rest := [step for step in only_in_b if step.id not in unknown]):
        earlier = (run for run in newest_first or newest_runs(reader) if run_order(run) < run_order(a.run))
        for run, lost in _last_run_lacks_lines(rest, earlier, a.run):
            lacking.append(run)
            unknown |= lost
    known = [step for step in steps if step.id not in unknown]
    return Comparison(known, len(steps) - len(known), list({run.run_id: run for run in lacking}.values()))


def _anywhere(flow: FlowId) -> FlowId:
    """Without the file and the environment, since steps pair across a moved file and across environments."""
    return flow._replace(file=None, env=None)


def _flows_lacking_lines(stored: StoredRun, name: str | None) -> set[FlowId]:
    tries = (flow.execution for flow in stored.flows if flow.missing and not flow.execution.is_replaced)
    return {_anywhere(execution.id) for execution in tries if name in (None, execution.id.name)}


def _last_run_lacks_lines(
    steps: list[StepComparison], earlier: Iterable[Run], previous: Run
) -> Iterator[tuple[Run, set[StepId]]]:
    """Finds the steps whose flow lacks lines in a run that is newer than the line that they were compared with."""
    for run in chain([previous], earlier):
        ran = {execution.id._replace(file=None) for execution in run.tries if execution.counts}
        gaps = set() if run is previous else {flow._replace(file=None) for flow in run.missing_lines}
        steps = [step for step in steps if step.compared_with != run.run_id]
        if lost := {step.id for step in steps if step.id.flow._replace(file=None) in gaps}:
            yield run, lost
        # A step that has no earlier line is new if its flow's last run is whole.
        new = {step.id for step in steps if not step.compared_with and step.id.flow._replace(file=None) in ran}
        if not (steps := [step for step in steps if step.id not in lost and step.id not in new]):
            return


def compare_runs(
    reader: Reader,
    a: list[Entry],
    b: list[Entry],
    *,
    sift: Sift | None = None,
    show_noise: bool = False,
    looks_further: bool = False,
) -> list[StepComparison]:
    """With `looks_further`, a step that `a` lacks is compared with its own latest execution before `b`."""
    pairs = list(_pairs(reader, a, b))
    earlier = _latest_before(reader, [new for old, new in pairs if new and not old], b) if looks_further else {}
    pairs = [(old or earlier.get(id(new)), new) for old, new in pairs]
    firsts = [min(old, new, key=Entry.order) for old, new in pairs if old and new]
    passes = _executions_until(reader, firsts, PASSING_RUNS, attrgetter("has_passed"))
    flows_run = {(entry.flow, entry.file, entry.param) for pair in pairs if pair[1] for entry in pair if entry}
    steps = []
    for old, new in pairs:
        if old and new:
            step = _compared(old, new, passes, sift, show_noise=show_noise)
            steps.append(step._replace(compared_with=old.run_id) if id(new) in earlier else step)
        elif old:
            was_not_run = (old.flow, old.file, old.param) not in flows_run
            steps.append(StepComparison(step_id(old), "removed", [], was_not_run=was_not_run, old=old))
        else:
            steps.append(StepComparison(step_id(new), "added", [], new=new))
    return steps


@collector_paused()
def _compared(
    old: Entry, new: Entry, passes: LatestExecutions, sift: Sift | None, *, show_noise: bool
) -> StepComparison:
    records = old.record(), new.record()
    found = sift(differences(*records), *records) if sift else differences(*records)
    noisy, is_learning = set[str](), False
    if any(map(can_be_learnt, found)):
        history = passes.of(step_id(min(old, new, key=Entry.order)))
        noisy, is_learning = noisy_paths(map(Entry.stored_record, history), found), len(history) < 2
    marked = with_noise_marked(found, noisy, AssertedPaths(records))
    shown = [difference for difference in marked if show_noise or not difference.is_noise]
    state: Literal["different", "same"] = "different" if shown else "same"
    error = as_text(records[1].error or "")
    return StepComparison(step_id(new), state, shown, len(marked) - len(shown), is_learning, error, old=old, new=new)


def _latest_before(reader: Reader, steps: list[Entry], run: list[Entry]) -> dict[int, Entry]:
    """Maps the `id()` of each of `steps` to its latest earlier execution outside `run`, if it has one."""
    latest = _executions_until(reader, steps, 1, lambda entry: entry.run_id != run[0].run_id, with_errors=True)
    for entry in run:
        latest.moves.see(entry.flow, entry.file, entry.started_at, entry.run_id)
    return {id(step): found[0] for step in steps if (found := latest.of(step_id(step)))}


def _executions_until(
    reader: Reader, steps: list[Entry], count: int, accepts: Callable[[Entry], bool], *, with_errors: bool = False
) -> LatestExecutions:
    """For each of `steps`, those that did not start after it."""
    until = {_UNFILED(step): step.started_at for step in sorted(steps, key=Entry.order)}
    files = files_until(reader, max(until.values()), with_errors=with_errors) if until else []

    def is_wanted(entry: Entry) -> bool:
        moment = until.get(_UNFILED(entry))
        return moment is not None and entry.started_at <= moment and accepts(entry)

    return LatestExecutions(Timeline(reader, files, bounded=False), count, is_wanted)


def _pairs(reader: Reader, a: list[Entry], b: list[Entry]) -> Iterator[_Pair]:
    """Pairs steps across environments, unless a run has the same step in several: then they pair by environment."""
    moves = Moves(reader.root)
    for entry in (*a, *b):
        moves.see(entry.flow, entry.file, entry.started_at, entry.run_id)
    sides: dict[StepId, tuple[dict[str | None, Entry], dict[str | None, Entry]]] = {}
    for side, entries in ((1, b), (0, a)):
        for entry in entries:
            sides.setdefault(moves.present(step_id(entry)).in_flow(env=None), ({}, {}))[side][entry.env] = entry
    for old, new in sides.values():
        if len(old) == len(new) == 1:
            yield old.popitem()[1], new.popitem()[1]
        else:
            yield from ((old.get(env), new.get(env)) for env in new | old)
