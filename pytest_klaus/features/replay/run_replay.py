"""The replay of a run: finds the recordings for each flow, and for the flows that it needs."""

import threading
from functools import partial

from pytest_klaus.engine.replay_protocol import Playback
from pytest_klaus.engine.variables.scope import Scope
from pytest_klaus.features.replay.flow_replay import FlowReplay
from pytest_klaus.features.replay.recordings import Recording, ReplaySource
from pytest_klaus.features.replay.scope import ReplayScope
from pytest_klaus.flow.cases import Case
from pytest_klaus.model.identity import FlowId


class RunReplay:
    scope: type[Scope] = ReplayScope

    def __init__(self, source: ReplaySource) -> None:
        self._source = source
        self._lock = threading.Lock()

    def playbacks(self, case: Case, param: str | None) -> dict[Case, Playback]:
        """A needed flow gets the recording that served `case`, since the requests of `case` carry its ids."""
        with self._lock:
            own = self._recordings(_flow_id(case, param), [])
            playbacks: dict[Case, Playback] = {}
            for member in case.with_needs():
                flow = _flow_id(member, param if member is case or member.fixture_names else None)
                recordings = own if member is case else self._recordings(flow, own)
                playbacks[member] = FlowReplay(recordings, partial(self._source.why_none, flow))
            return playbacks

    def _recordings(self, flow: FlowId, of_dependant: list[Recording]) -> list[Recording]:
        if (stored := self._source.stored_id(flow)) is None:
            return []
        found = [needed for own in of_dependant for needed in own.needed() if needed.id == stored]
        found = found or [needed for own in of_dependant for needed in own.run.of(stored)]
        return list(dict.fromkeys(found)) or self._source.latest(stored)


def _flow_id(case: Case, param: str | None) -> FlowId:
    return FlowId(case.flow.name, case.file, case.iteration, param, case.environment.name)
