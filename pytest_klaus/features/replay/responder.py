"""Answers flows from their recordings. The steps' own code still fills the templates, checks and captures."""

import threading
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from pytest_klaus.base.values import as_text
from pytest_klaus.engine.attempt import Attempt
from pytest_klaus.engine.checks.results import Result
from pytest_klaus.engine.recording import Observation
from pytest_klaus.engine.responder import FlowResponder, Responder, RunResponder
from pytest_klaus.engine.steps.base import Action
from pytest_klaus.engine.steps.web import WebAction
from pytest_klaus.engine.variables.scope import Scope
from pytest_klaus.features.replay.answers import answer_call, answer_request
from pytest_klaus.features.replay.checks import MaskedAnswer
from pytest_klaus.features.replay.generated import RecordedValues
from pytest_klaus.features.replay.masked_matching import has_mask
from pytest_klaus.features.replay.recordings import Recording, ReplaySource
from pytest_klaus.features.replay.responses import RecordedExchange
from pytest_klaus.features.replay.scope import ReplayScope
from pytest_klaus.features.replay.step_replay import StepReplay
from pytest_klaus.features.snapshots.check import SnapshotCheck
from pytest_klaus.flow.assertions import Assertions
from pytest_klaus.flow.cases import Case
from pytest_klaus.flow.model import Step
from pytest_klaus.flow.requests import Capture
from pytest_klaus.model.exchange import Exchange
from pytest_klaus.model.identity import FlowId, StepId
from pytest_klaus.model.older_lines import cause_of
from pytest_klaus.model.records import MASK, StepRecord
from pytest_klaus.transport.deadline import Stop

_LISTED = 3


class RunReplay(RunResponder):
    is_live = False
    scope = ReplayScope

    def __init__(self, source: ReplaySource) -> None:
        self._source = source
        self._lock = threading.Lock()

    def for_flows(self, case: Case, param: str | None) -> dict[Case, FlowResponder]:
        """A needed flow gets the recording that served `case`, since the requests of `case` carry its ids."""
        with self._lock:
            own = self._recordings(case.id(param), [])
            responders: dict[Case, FlowResponder] = {}
            for member in case.with_needs():
                flow = member.id(param if member is case or member.fixture_names else None)
                recordings = own if member is case else self._recordings(flow, own)
                responders[member] = FlowReplay(recordings, partial(self._source.why_none, flow))
            return responders

    def _recordings(self, flow: FlowId, of_dependant: list[Recording]) -> list[Recording]:
        if (stored := self._source.stored_id(flow)) is None:
            return []
        found = [needed for own in of_dependant for needed in own.needed() if needed.id == stored]
        found = found or [needed for own in of_dependant for needed in own.run.of(stored)]
        return list(dict.fromkeys(found)) or self._source.latest(stored)


class FlowReplay(FlowResponder):
    def __init__(self, recordings: list[Recording], why_none: Callable[[], str]) -> None:
        self.identity = frozenset(recording.fingerprint for recording in recordings)
        self.cookies: dict[str, str] = {}
        self._recordings = list(recordings)
        self._why_none = why_none

    def start(self) -> Responder:
        # A flow that is run twice in the same way gets its recordings in turn.
        self._recordings.sort(key=lambda recording: recording.uses)
        for recording in self._recordings[:1]:
            recording.uses += 1
        return ReplayResponder(self, StepReplay(self._recordings, self._why_none, None, "", None))

    def for_step(self, step: Step, step_id: StepId) -> Responder:
        return ReplayResponder(self, StepReplay(self._recordings, self._why_none, step, step_id.step, step_id.loop))


class ReplayResponder(Responder):
    may_retry = False

    def __init__(self, flow: FlowReplay, replay: StepReplay) -> None:
        super().__init__()
        self.replay, self.generated = replay, RecordedValues(replay)
        self._flow = flow
        self._answer: MaskedAnswer | None = None

    def prepare(self, action: Action, stop: Stop) -> None:
        action.prepare()

    def answer(self, action: Action, stop: Stop) -> list[Result]:
        if isinstance(action, WebAction):
            return answer_request(action, self.replay, self._flow.cookies)
        if action.step.call:
            return answer_call(action, self.replay)
        checks = action.step.checks
        try:
            return action.perform(stop)
        finally:
            self.replay.is_answered = True
            if line := self.replay.line:
                action.exchange.duration_ms = line.duration_ms
            elif checks and checks.duration and not action.is_cut_short:
                self.replay.answer()

    def _masked(self, exchange: Exchange, scope: Scope) -> MaskedAnswer:
        self._answer = self._answer or MaskedAnswer(exchange, scope, self.replay)
        return self._answer

    def evaluate(self, step: Step, block: Assertions, exchange: Exchange, scope: Scope) -> Iterator[Result]:
        return self._masked(exchange, scope).evaluate(step, block)

    def capture(self, name: str, source: str | Capture, exchange: Exchange, scope: Scope, *, as_list: bool) -> Any:
        return self._masked(exchange, scope).capture(name, source, as_list)

    def response_variable(self, exchange: Exchange) -> dict[str, Any]:
        if isinstance(exchange, RecordedExchange) and exchange.kind != "call":
            return exchange.response_variable()
        return super().response_variable(exchange)

    def settle(self, attempt: Observation) -> str | None:
        assert isinstance(attempt, Attempt)
        replay, step = self.replay, attempt.step
        if step.retry and replay.is_answered and replay.line:
            attempt.number = replay.line.attempts or 1
        if undecided := replay.undecided_conditions:
            attempt.results = [
                r for r in attempt.results if r.entry.kind != "that" or r.entry.expected not in undecided
            ]
        use, line = attempt.notes.get(SnapshotCheck), replay.line
        if use and use.has_more_masks and line and has_mask([line.response, line.events]):
            for passed in [result for result in attempt.results if result.entry.kind == "snapshot" and result.ok]:
                attempt.results.remove(passed)
                replay.mark_not_checked(passed)
        attempt.results += replay.failures_not_checked()
        if line and line.error and not attempt.error and self._lacks_a_capture_as_recorded(line):
            attempt.fail(f"as recorded: {as_text(line.error)}", "flow")
        if names := list(replay.not_checked):
            more = f" and {len(names) - _LISTED:,} more" if names[_LISTED:] else ""
            return f"not checked, since {MASK} would decide it: {', '.join(names[:_LISTED])}{more}"
        return None

    def _lacks_a_capture_as_recorded(self, line: StepRecord) -> bool:
        return cause_of(line) == "flow" and any(f'"{name}"' in line.error for name in self.replay.captures_not_checked)

    def describe(self, record: StepRecord) -> None:
        super().describe(record)
        record.replayed, record.not_checked = True, list(self.replay.not_checked) or None
        record.literal_stars = self.replay.line.literal_stars if self.replay.line else None
