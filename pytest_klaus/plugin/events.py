"""What a process that executes flows tells the reporter. Events go one way, and all but one are masked."""

from typing import Any

from msgspec import Struct

from pytest_klaus.model.identity import FlowId, StepId
from pytest_klaus.model.outcomes import FlowOutcome
from pytest_klaus.model.records import Git, StepRecord
from pytest_klaus.model.run_records import RunProblem, SelectedFlow


class _Event(Struct, tag=True):
    pass


class Collected(_Event):
    """Every xdist worker sends this, and the first counts."""

    flows: list[SelectedFlow]
    problems: list[RunProblem]
    git: Git | None
    keeps_history: bool
    selection: str
    rootdir: str


class FlowBegan(_Event):
    """`unfinished` stands if the flow never gets another outcome."""

    unfinished: FlowOutcome


class StepBegan(_Event):
    step: StepId


class StepEnded(_Event):
    record: StepRecord
    keeps_history: bool


class CredentialsFound(_Event):
    """For what is written at the end of the run, which can mask these in earlier steps too."""

    values: list[str]


class StepShown(_Event):
    flow: FlowId
    text: str


class FlowEnded(_Event):
    outcome: FlowOutcome


class HookRaised(_Event):
    text: str


class Interrupted(_Event):
    cause: str


class AppUsed(_Event):
    """Whether an app of klaus_app got a request. It is enough if one worker's did."""

    base_url: str
    was_asked: bool


class FeatureNews(_Event):
    """For the reporter's side of a feature. Without a value, it only says that the feature is in use."""

    feature: str
    value: Any = None


class Remark(_Event):
    """A line for the summary or, if it is a warning, for stderr. Each is shown once."""

    text: str
    is_warning: bool = False


Event = (
    Collected
    | FlowBegan
    | StepBegan
    | StepEnded
    | CredentialsFound
    | StepShown
    | FlowEnded
    | HookRaised
    | Interrupted
    | AppUsed
    | FeatureNews
    | Remark
)
