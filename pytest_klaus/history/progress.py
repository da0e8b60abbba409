"""Where the flows are that have no outcome, in a run that is under way or was cut off."""

from pathlib import Path
from typing import NamedTuple

from pytest_klaus.history.run_log import last_steps_begun
from pytest_klaus.history.stored_run import StoredRun
from pytest_klaus.model.identity import FlowId, StepId, step_id
from pytest_klaus.model.run_records import SelectedFlow


class Progress(NamedTuple):
    # The steps that began and have no line.
    open_steps: list[StepId]
    # The other flows that have no outcome.
    others: list[FlowId]


def progress_of(root: Path, stored: StoredRun) -> Progress:
    run = stored.run
    begun = [step for part in run.parts if part.end is None for step in last_steps_begun(root, part).values()]
    ended = set(map(step_id, stored.entries)) if begun else set()
    open_steps = [step for step in begun if step not in ended]
    busy = {step.flow._replace(param=None, env=None) for step in open_steps}
    return Progress(open_steps, [flow for flow in map(_id_of, run.unended) if flow not in busy])


def _id_of(flow: SelectedFlow) -> FlowId:
    return FlowId(flow.flow, flow.file, flow.iteration)
