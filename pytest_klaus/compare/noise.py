"""Which differences are noise: those at paths that change from run to run anyway."""

import re
from collections import Counter
from collections.abc import Iterable
from itertools import pairwise
from typing import Any

from pytest_klaus.base.values import ABSENT, type_name
from pytest_klaus.compare.alignment import align
from pytest_klaus.compare.differences import Difference
from pytest_klaus.compare.path_patterns import AssertedPaths
from pytest_klaus.compare.record_view import Item, RecordView, in_new
from pytest_klaus.compare.text_formats import EMPTY, FORMATS, MASKED, format_of
from pytest_klaus.masking.masked_values import is_masked, may_be_equal
from pytest_klaus.model.records import StepRecord
from pytest_klaus.model.size_limits import Cut

_HEADERS = "response.headers."
_NOISY_HEADER = re.compile(
    r"date|age|expires|etag|last-modified|content-length|server-timing|traceparent|tracestate|cf-ray|x-amz-cf-id"
    r"|sec-websocket-accept|x-runtime|x-(?:response|process)-time|x-envoy-upstream-service-time|(?:x-)?rate-?limit-(?:remaining|reset)"
    r"|.*(?:request|correlation|trace|span)-?id"
)


def is_noisy_header(name: str) -> bool:
    return bool(_NOISY_HEADER.fullmatch(name))


def _is_at_noisy_header(difference: Difference) -> bool:
    return difference.path.startswith(_HEADERS) and is_noisy_header(difference.path.removeprefix(_HEADERS))


def _may_be_noise(difference: Difference) -> bool:
    """False for a type change, an added or removed member, and a text that lost its format or became empty."""
    if difference.kind != "changed" or difference.path == "status":
        return difference.kind == "reordered"
    if type(difference.before) is not str or type(difference.after) is not str:
        return True
    before, after = format_of(difference.before), format_of(difference.after)
    return after != EMPTY and (before not in FORMATS or after in (before, MASKED))


def can_be_learnt(difference: Difference) -> bool:
    """Whether it takes the step's earlier passes to tell if this is noise."""
    return _may_be_noise(difference) and not _is_at_noisy_header(difference)


def noisy_paths(passes: Iterable[StepRecord], found: Iterable[Difference]) -> set[str]:
    """The paths in `found` whose value or order changed in most consecutive pairs of `passes`."""
    changes = [difference for difference in found if can_be_learnt(difference)]
    if not changes:
        return set()
    # For a list item that was matched by id, only the passes that contain the item count.
    has_id = [any(type(key) is Item and key.id_member for key in change.keys) for change in changes]
    votes: Counter[str] = Counter()
    # Only the values at those paths are kept, so one record at a time is in memory.
    values = ([view.at(change.keys) for change in changes] for view in map(RecordView, passes))
    for before, after in pairwise(values):
        for change, is_item, old, new in zip(changes, has_id, before, after, strict=True):
            if not (is_item and (old is ABSENT or new is ABSENT)):
                has_changed = _is_reordered if change.kind == "reordered" else _is_other_value
                votes[change.path] += 1 if has_changed(old, new) else -1
    return set(+votes)


def _is_reordered(before: Any, after: Any) -> bool:
    return type(before) is list and type(after) is list and align(before, after).is_reordered


def _is_other_value(before: Any, after: Any) -> bool:
    """Whether a scalar changed its value but not its type, as far as masking lets us tell."""
    if before is ABSENT or after is ABSENT or isinstance(before, (dict, list, Cut)) or before == after:
        return False
    if is_masked(before) or is_masked(after):
        return {type_name(before), type_name(after)} <= {"string", "number"} and not may_be_equal(before, after)
    return type(before) is type(after) or type_name(before) == type_name(after)


def with_noise_marked(found: Iterable[Difference], noisy: set[str], read: AssertedPaths) -> list[Difference]:
    """Sets `is_noise`, except at the paths that a failed assertion has `read`."""

    def is_noise(difference: Difference) -> bool:
        if not ((difference.path in noisy or _is_at_noisy_header(difference)) and _may_be_noise(difference)):
            return False
        return not (read and read.include(in_new(difference.keys), difference.after))

    marked = [difference._replace(is_noise=True) if is_noise(difference) else difference for difference in found]
    return _with_replacements(marked, noisy)


def _with_replacements(found: list[Difference], noisy: set[str]) -> list[Difference]:
    """Reports a list item whose id changed as removed and added, unless that id changes in every run."""
    replaced = {d.keys[:-1]: d.replacement for d in found if d.replacement and d.path not in noisy}
    depths = sorted(set(map(len, replaced)))
    kept: list[Difference] = []
    for difference in found:
        item = next((difference.keys[:depth] for depth in depths if difference.keys[:depth] in replaced), None)
        if item is None:
            kept.append(difference)
        else:
            kept += replaced[item]
            replaced[item] = ()
    return kept
