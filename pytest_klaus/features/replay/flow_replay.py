"""The replay of one execution of a flow: gives each step an action that answers from the recording."""

from collections.abc import Callable, Hashable

from pytest_klaus.engine.attempt import Attempt
from pytest_klaus.engine.context import Context
from pytest_klaus.engine.replay_protocol import RunInner
from pytest_klaus.engine.steps.base import Action
from pytest_klaus.engine.variables.scope import Scope
from pytest_klaus.features.replay.actions import ReplayedCall, ReplayedCheck, ReplayedFlow, ReplayedHttp, ReplayedWeb
from pytest_klaus.features.replay.recordings import Recording
from pytest_klaus.features.replay.step_replay import StepReplay
from pytest_klaus.flow.model import Step
from pytest_klaus.model.records import MASK

_LISTED = 3


class FlowReplay:
    def __init__(self, recordings: list[Recording], why_none: Callable[[], str]) -> None:
        self.identity: Hashable = frozenset(recording.fingerprint for recording in recordings)
        self._recordings = list(recordings)
        self._why_none = why_none
        self._cookies: dict[str, str] = {}
        self._steps_not_checked = 0

    def start(self, scope: Scope) -> None:
        # A flow that is run twice in the same way gets its recordings in turn.
        self._recordings.sort(key=lambda recording: recording.uses)
        for recording in self._recordings[:1]:
            recording.uses += 1
        scope.generated = StepReplay(self._recordings, self._why_none, None, "", None)

    def begin_iteration(self, step: Step, name: str, loop: int | None) -> StepReplay:
        return StepReplay(self._recordings, self._why_none, step, name, loop)

    def action(self, step: Step, context: Context, run_inner: RunInner | None = None) -> Action:
        if run_inner:
            return ReplayedFlow(step, context, run_inner, lambda: self._steps_not_checked)
        if step.kind in ("call", "check"):
            return ReplayedCall(step, context) if step.call else ReplayedCheck(step, context)
        action: ReplayedWeb
        if step.kind == "http":
            action = ReplayedHttp(step, context)
        else:
            from pytest_klaus.features.replay.streams import ReplayedSse, ReplayedWebSocket

            action = ReplayedWebSocket(step, context) if step.ws else ReplayedSse(step, context)
        action.cookies_so_far = self._cookies
        return action

    def settle(self, attempt: Attempt) -> None:
        """Marks a step as skipped if a check could not be made and none failed. The flow still goes on."""
        replay, action = attempt.generated, attempt.action
        assert isinstance(replay, StepReplay)
        if attempt.step.retry and replay.is_answered and replay.line:
            attempt.number = replay.line.attempts or 1
        if replay.undecided_conditions:
            undecided = replay.undecided_conditions
            attempt.results = [
                r for r in attempt.results if r.entry.kind != "that" or r.entry.expected not in undecided
            ]
        if attempt.snapshot:
            from pytest_klaus.features.replay.snapshots import drop_if_mask_decides

            drop_if_mask_decides(attempt, replay)
        names = list(replay.not_checked)
        self._steps_not_checked += bool(replay.not_checked)
        if attempt.status != "passed":
            return
        if names:
            more = f" and {len(names) - _LISTED:,} more" if names[_LISTED:] else ""
            failed = "; the recorded step failed" if replay.line and replay.line.status == "failed" else ""
            attempt.skip(f"not checked, since {MASK} would decide it: {', '.join(names[:_LISTED])}{more}{failed}")
        elif isinstance(action, ReplayedFlow) and action.has_steps_not_checked:
            attempt.skip(f"not checked in full: see the steps of {attempt.step.flow}")
