"""Gives `newUuid` and its like, and fixtures, the values that they had when the step was recorded."""

from collections.abc import Callable
from datetime import datetime, timedelta
from typing import Any

from pytest_klaus.base.values import ABSENT
from pytest_klaus.engine.variables.generated import GENERATORS, OF_A_FLOW, Generated, is_an_origin
from pytest_klaus.engine.variables.python_values import reach
from pytest_klaus.features.replay.masked_matching import has_mask
from pytest_klaus.features.replay.step_replay import StepReplay
from pytest_klaus.model.records import MASK, OF_A_FIXTURE, StepRecord, timestamp


class RecordedValues(Generated):
    def __init__(self, replay: StepReplay) -> None:
        super().__init__()
        self._replay = replay

    def next(self, generator: str) -> Any:
        key, line = self.variable or generator, self._replay.line
        if (recorded := self._take(key)) is not ABSENT and _is_of_kind(recorded, generator):
            value = recorded
        elif line and (line.generated or self._replay.is_answered):
            value = _generated_at(line, generator)
        else:
            value = MASK
        self.values.append((key, value))
        return value

    def of_fixture(self, name: str, value: Any) -> Any:
        for recorded in () if is_an_origin(name, value) else reversed(self._of_fixture(name)):
            value = _unmasked(recorded, value)
        return super().of_fixture(name, value)

    def _of_fixture(self, name: str) -> list[Any]:
        """The step's own first. Each line has only the parts that it shows, and an edited flow may read any of them."""
        parts, found = name.split("."), list[Any]()
        for length in range(len(parts), 0, -1):
            key = OF_A_FIXTURE + ".".join(parts[:length])
            found += (reach(whole, parts[length:]) for whole in (*self._recorded(key), *self._in_any_line(key)))
        return [value for value in found if value is not ABSENT]

    def of_function(self, name: str, call: Callable[[], Any]) -> Any:
        def result() -> Any:
            if (recorded := self._take(self._key_of_function(name))) is ABSENT:
                return call()
            return _unmasked(recorded, call()) if has_mask(recorded) else recorded

        return super().of_function(name, result)

    def _take(self, key: str) -> Any:
        recorded, position = self._recorded(key), self._replay.taken[key]
        self._replay.taken[key] += 1
        return recorded[position] if position < len(recorded) else ABSENT

    def _recorded(self, key: str) -> list[Any]:
        if self._replay.step is None:
            return self._in_any_line(key) if key.startswith((OF_A_FLOW, OF_A_FIXTURE)) else []
        return (self._replay.line.generated or {}).get(key, []) if self._replay.line else []

    def _in_any_line(self, key: str) -> list[Any]:
        return self._replay.recordings[0].generated.get(key, []) if self._replay.recordings else []


def _is_of_kind(value: Any, generator: str) -> bool:
    """False if the flow has since changed the generator, say from `newUuid` to `newDate`."""
    if value == MASK:
        return True
    if generator == "newTimestamp":
        return type(value) is int
    return isinstance(value, str) and value.endswith("Z") == (generator == "newDate")


def _generated_at(line: StepRecord, generator: str) -> Any:
    """For a placeholder added after the recording. The time is that at which the recorded step ended."""
    moment = datetime.fromisoformat(line.started_at) + timedelta(milliseconds=line.duration_ms + 1)
    if generator == "newTimestamp":
        return round(moment.timestamp() * 1000)
    return timestamp(moment) if generator == "newDate" else GENERATORS[generator]()


def _unmasked(recorded: Any, now: Any) -> Any:
    """Where history has a mask, the fixture's present value stands in."""
    if not has_mask(recorded):
        return recorded
    if isinstance(recorded, dict) and isinstance(now, dict) and recorded.keys() <= now.keys():
        return {key: _unmasked(member, now[key]) for key, member in recorded.items()}
    if isinstance(recorded, list) and isinstance(now, list) and len(recorded) == len(now):
        return list(map(_unmasked, recorded, now))
    return now
