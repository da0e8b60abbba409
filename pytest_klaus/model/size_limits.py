"""Leaves values that are too large out of a record, with their size and their start in their place.

This comes after masking: a cut could leave half a secret that nothing would recognise.
"""

import hashlib
from typing import Any, Final, NamedTuple, TypeVar

from msgspec.structs import replace

from pytest_klaus.base.values import ABSENT, dump_json
from pytest_klaus.model.records import (
    Recorded,
    RecordedAssertion,
    RecordedEvent,
    RecordedRequest,
    RecordedResponse,
    StepRecord,
)

R = TypeVar("R", bound=Recorded)

# An `actual` or a capture repeats a part of the body, so a large one is left out even if no limit is set.
MAX_ACTUAL_BYTES: Final = 2**16
_START_BYTES = 1024
# A status or a count is shorter than what would stand in for it.
_MAX_KEPT_NUMBER_BYTES = 40

# The fields that history.maxBodyBytes limits, each with the value that stands for "not there".
# For a field `x`, its record has `x_size` and `x_start`, and `x_sha256` if `diff` compares it.
_LIMITED: Final[dict[type[Recorded], dict[str, Any]]] = {
    StepRecord: {"captures": None},
    RecordedRequest: {"body": ABSENT},
    RecordedResponse: {"body": ABSENT, "text": None},
    RecordedEvent: {"data": ABSENT},
    RecordedAssertion: {"expected": ABSENT, "actual": ABSENT},
}


class Cut(NamedTuple):
    """What stands in for a value. A line of the first release has no hash."""

    size: int
    start: str
    sha256: str | None


class _Shortened(RecordedAssertion, dict=True):
    """Has the attribute `whole`, which is no field and so is never written."""


def cut_of(holder: Recorded, name: str) -> Cut | None:
    """What stands in for the field `name`, or None if that was not left out."""
    if (size := getattr(holder, f"{name}_size")) is None:
        return None
    return Cut(size, getattr(holder, f"{name}_start") or "", getattr(holder, f"{name}_sha256", None))


def as_cut(value: Any) -> Cut:
    """What would stand in for `value`."""
    return _cut(_as_bytes(value), _START_BYTES, with_hash=True)


def uncut(result: RecordedAssertion) -> RecordedAssertion:
    """The result with its whole values, for the failure text of a step that has just run."""
    return getattr(result, "whole", result)


def limited(masked: StepRecord, max_bytes: int | None, like: StepRecord | None = None) -> StepRecord:
    """The record without its large values. `like` is the same step as stored, whose sizes and hashes are then kept."""
    if max_bytes is None and not masked.captures and all(_is_small(result.actual) for result in masked.assertions):
        return masked
    changes: dict[str, Any] = {"assertions": [_limited_result(result, max_bytes) for result in masked.assertions]}
    if max_bytes is None:
        if masked.captures:
            changes |= _left_out(masked, "captures", MAX_ACTUAL_BYTES)
        return replace(masked, **changes)
    for name, side in masked.sides.items():
        changes[name] = _limited(side, max_bytes, getattr(like, name, None))
    if masked.events:
        others = like.events if like and like.events else [None] * len(masked.events)
        changes["events"] = [_limited(e, max_bytes, other) for e, other in zip(masked.events, others, strict=True)]
    return replace(_limited(masked, max_bytes), **changes)


def _is_small(value: Any) -> bool:
    """Whether it is within MAX_ACTUAL_BYTES at a glance. A character takes up to four bytes."""
    return len(value) <= MAX_ACTUAL_BYTES // 4 if type(value) is str else type(value) in (int, bool, float)


def _limited_result(result: RecordedAssertion, max_bytes: int | None) -> RecordedAssertion:
    changes = _left_out(result, "actual", MAX_ACTUAL_BYTES if max_bytes is None else min(max_bytes, MAX_ACTUAL_BYTES))
    if max_bytes is not None:
        changes |= _left_out(result, "expected", max_bytes)
        # A message stays, as far as it fits: it is words for people, and other tools print it.
        if len(words := _as_bytes(result.message or "")) > max_bytes:
            changes |= {"message": words[:max_bytes].decode("utf-8", "ignore"), "message_size": len(words)}
    if not changes:
        return result
    if result.ok:
        return replace(result, **changes)
    shortened = _Shortened(**{name: getattr(result, name) for name in result.__struct_fields__} | changes)
    vars(shortened)["whole"] = result
    return shortened


def _limited(holder: R, max_bytes: int, like: R | None = None) -> R:
    changes: dict[str, Any] = {}
    for name in _LIMITED[type(holder)]:
        changes |= _left_out(holder, name, max_bytes, cut_of(like, name) if like else None)
    return replace(holder, **changes) if changes else holder


def _left_out(holder: Recorded, name: str, max_bytes: int, like: Cut | None = None) -> dict[str, Any]:
    """The changes to `holder`, if its field is too large."""
    value, nothing = getattr(holder, name), _LIMITED[type(holder)][name]
    if value is nothing:
        return {}
    data = _as_bytes(value)
    limit = max_bytes if isinstance(value, str | list | dict) else max(max_bytes, _MAX_KEPT_NUMBER_BYTES)
    if len(data) <= limit and not like:
        return {}
    has_hash = hasattr(holder, f"{name}_sha256")
    cut = _cut(data, min(max_bytes, _START_BYTES), with_hash=has_hash and not like)
    size, _, sha256 = like or cut
    changes = {name: nothing, f"{name}_size": size, f"{name}_start": cut.start}
    return changes | {f"{name}_sha256": sha256} if has_hash else changes


def _as_bytes(value: Any) -> bytes:
    return value.encode("utf-8", "replace") if isinstance(value, str) else dump_json(value)


def _cut(data: bytes, start_bytes: int, *, with_hash: bool) -> Cut:
    sha256 = hashlib.sha256(data).hexdigest() if with_hash else None
    return Cut(len(data), data[:start_bytes].decode("utf-8", "ignore"), sha256)
