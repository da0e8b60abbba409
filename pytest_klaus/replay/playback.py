"""Pairs the flows and steps of a run with their recordings."""

import threading
from collections.abc import Callable, Hashable
from functools import partial

from pytest_klaus.engine import playback
from pytest_klaus.engine.attempt import Attempt
from pytest_klaus.engine.context import Context
from pytest_klaus.engine.scope import Scope
from pytest_klaus.engine.steps.base import Action
from pytest_klaus.flow.cases import Case
from pytest_klaus.flow.model import Step
from pytest_klaus.identity import FlowId
from pytest_klaus.records import MASK
from pytest_klaus.replay.actions import ReplayedCall, ReplayedCheck, ReplayedFlow, ReplayedHttp, ReplayedWeb
from pytest_klaus.replay.cue import Cue
from pytest_klaus.replay.recordings import Recording, Source
from pytest_klaus.replay.scope import ReplayScope

_LISTED = 3


class Replay:
    scope: type[Scope] = ReplayScope

    def __init__(self, source: Source) -> None:
        self._source = source
        self._lock = threading.Lock()

    def playbacks(self, case: Case, param: str | None) -> dict[Case, playback.Playback]:
        """A needed flow gets the execution that served this one, whose ids and tokens its requests have."""
        with self._lock:
            own = self._recordings(_flow_id(case, param), [])
            playbacks: dict[Case, playback.Playback] = {}
            for member in case.with_needs():
                flow = _flow_id(member, param if member is case or member.fixture_names else None)
                recordings = own if member is case else self._recordings(flow, own)
                playbacks[member] = Playback(recordings, partial(self._source.why_none, flow))
            return playbacks

    def _recordings(self, flow: FlowId, of_dependant: list[Recording]) -> list[Recording]:
        if (stored := self._source.stored_id(flow)) is None:
            return []
        found = [needed for own in of_dependant for needed in own.needed() if needed.id == stored]
        found = found or [needed for own in of_dependant for needed in own.run.of(stored)]
        return list(dict.fromkeys(found)) or self._source.latest(stored)


def _flow_id(case: Case, param: str | None) -> FlowId:
    return FlowId(case.flow.name, case.file, case.iteration, param, case.environment.name)


class Playback:
    def __init__(self, recordings: list[Recording], why_none: Callable[[], str]) -> None:
        self.identity: Hashable = frozenset(recording.fingerprint for recording in recordings)
        self._recordings = list(recordings)
        self._why_none = why_none
        self._cookies: dict[str, str] = {}
        self._steps_not_checked = 0

    def start(self, scope: Scope) -> None:
        # A flow that was called twice alike gets its executions in turn.
        self._recordings.sort(key=lambda recording: recording.uses)
        for recording in self._recordings[:1]:
            recording.uses += 1
        scope.generated = Cue(self._recordings, self._why_none, None, "", None)

    def begin_pass(self, step: Step, name: str, loop: int | None) -> Cue:
        return Cue(self._recordings, self._why_none, step, name, loop)

    def action(self, step: Step, context: Context, run_inner: playback.RunInner | None = None) -> Action:
        if run_inner:
            return ReplayedFlow(step, context, run_inner, lambda: self._steps_not_checked)
        if step.kind in ("call", "check"):
            return ReplayedCall(step, context) if step.call else ReplayedCheck(step, context)
        action: ReplayedWeb
        if step.kind == "http":
            action = ReplayedHttp(step, context)
        else:
            from pytest_klaus.replay.streams import ReplayedSse, ReplayedWebSocket

            action = ReplayedWebSocket(step, context) if step.ws else ReplayedSse(step, context)
        action.cookies_so_far = self._cookies
        return action

    def settle(self, attempt: Attempt) -> None:
        """A step with a check that was not made is skipped, unless another failed. The flow goes on as after a pass."""
        cue, action = attempt.generated, attempt.action
        assert isinstance(cue, Cue)
        if attempt.step.retry and cue.is_answered and cue.line:
            attempt.number = cue.line.attempts or 1
        if cue.undecided_conditions:
            undecided = cue.undecided_conditions
            attempt.results = [
                r for r in attempt.results if r.entry.kind != "that" or r.entry.expected not in undecided
            ]
        if attempt.snapshot:
            from pytest_klaus.replay.snapshots import leave_out_if_in_doubt

            leave_out_if_in_doubt(attempt, cue)
        names = list(cue.not_checked)
        self._steps_not_checked += bool(cue.not_checked)
        if attempt.status != "passed":
            return
        if names:
            more = f" and {len(names) - _LISTED:,} more" if names[_LISTED:] else ""
            failed = "; the recorded step failed" if cue.line and cue.line.status == "failed" else ""
            attempt.skip(f"not checked, since {MASK} would decide it: {', '.join(names[:_LISTED])}{more}{failed}")
        elif isinstance(action, ReplayedFlow) and action.has_steps_not_checked:
            attempt.skip(f"not checked in full: see the steps of {attempt.step.flow}")
