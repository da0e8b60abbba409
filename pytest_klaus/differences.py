"""How two executions of a step differ, and which of the differences are noise."""

import re
from collections import Counter
from collections.abc import Iterable
from itertools import compress, pairwise, zip_longest
from typing import Any, Literal, NamedTuple

from pytest_klaus import masked_values
from pytest_klaus.masked_values import is_masked, may_be_equal
from pytest_klaus.record_view import Keys, RecordView, cut_fields, path_of
from pytest_klaus.records import MASK, JsonObject, StepRecord
from pytest_klaus.size_limits import Cut
from pytest_klaus.values import ABSENT, dump_json, member_path, type_name

_HEADERS = "response.headers."
_LIMITED_PLACE = re.compile(r"response\.(?:body|text)|events\[[^\]]*\]\.data")
_NOISY_HEADER = re.compile(
    r"date|age|expires|etag|last-modified|content-length|server-timing|traceparent|tracestate|cf-ray|x-amz-cf-id"
    r"|sec-websocket-accept|x-runtime|x-(?:response|process)-time|x-envoy-upstream-service-time|(?:x-)?rate-?limit-(?:remaining|reset)"
    r"|.*(?:request|correlation|trace|span)-?id"
)


class Difference(NamedTuple):
    path: str
    kind: Literal["changed", "type", "added", "removed"]
    before: Any
    after: Any
    is_noise: bool = False
    # The steps of `path`.
    keys: Keys = ()
    # For another type, the two: a masked number is stored as text.
    types: tuple[str, str] | None = None


def _plain(value: Any) -> Any:
    """For showing a whole event, whose data may have been left out."""
    if isinstance(value, list) and value and isinstance(value[0], dict) and "data" in value[0]:
        return [_plain(item) for item in value]
    if isinstance(value, dict) and isinstance(cut := value.get("data"), Cut):
        return {key: member for key, member in value.items() if key != "data"} | cut_fields("data", cut)
    return value


def differences(before: StepRecord, after: StepRecord) -> list[Difference]:
    """Of the outcome, and of the responses and events if both got that far. What masking can explain is none."""
    comparison = _Comparison(RecordView(before), RecordView(after))
    for name in ("status", "response", "events") if before.response and after.response else ("status",):
        comparison.add(name, (name,), comparison.old.fields[name], comparison.new.fields[name])
    return comparison.found


class _Comparison:
    def __init__(self, old: RecordView, new: RecordView) -> None:
        self.old = old
        self.new = new
        self.found: list[Difference] = []
        # Where two values are stored alike and yet had other types, and the way there.
        self._retyped = {
            path[:end]
            for path in set(old.typed_paths).intersection(new.typed_paths)
            if not old.types(MASK, path) & new.types(MASK, path)
            for end in range(len(path) + 1)
        }

    def add(self, path: str, keys: Keys, before: Any, after: Any) -> None:
        kind = type(before)
        if kind is Cut or type(after) is Cut:
            self._add_cut(keys, before, after)
        elif before is ABSENT or after is ABSENT:
            if before is not after:
                verb: Literal["added", "removed"] = "added" if before is ABSENT else "removed"
                self.found.append(Difference(path, verb, _plain(before), _plain(after), keys=keys))
        elif kind is dict and type(after) is dict:
            self._add_members(path, keys, before, after)
        elif kind is list and type(after) is list:
            for index, (old, new) in enumerate(zip_longest(before, after, fillvalue=ABSENT)):
                if path in self._retyped or not _is_same(old, new):
                    self.add(f"{path}[{index}]", (*keys, index), old, new)
        elif kind is type(after) and (kind is not str or (MASK not in before and MASK not in after)):
            if before != after:
                self.found.append(Difference(path, "changed", before, after, False, keys))
        elif difference := self._of_values(path, keys, before, after):
            self.found.append(difference)

    def _of_values(self, path: str, keys: Keys, before: Any, after: Any) -> Difference | None:
        if is_masked(before) or is_masked(after):
            old, new = self.old.types(before, path), self.new.types(after, path)
            if not old & new:
                return Difference(path, "type", before, after, keys=keys, types=(_likeliest(old), _likeliest(new)))
        elif (types := (type_name(before), type_name(after)))[0] != types[1]:
            return Difference(path, "type", before, after, keys=keys, types=types)
        is_equal = before == after or may_be_equal(before, after)
        return None if is_equal else Difference(path, "changed", before, after, keys=keys)

    def _add_members(self, path: str, keys: Keys, before: JsonObject, after: JsonObject) -> None:
        renamed: dict[str, str] = {}
        added: list[str] = []
        if before.keys() != after.keys():
            added = [key for key in after if key not in before]
            renamed = masked_values.paired_keys([key for key in before if key not in after], added)
        skips_equals = path not in self._retyped
        for key, old in before.items():
            new = after.get(other := renamed.get(key, key) if renamed else key, ABSENT)
            if not (skips_equals and (old is new or _is_same(old, new))):
                # Of two spellings, the masked one is the one to show.
                name = other if other is not key and other.count(MASK) >= key.count(MASK) else key
                self.add(member_path(path, name), (*keys, name), old, new)
        paired = set(renamed.values()) if added else ()
        for key in added:
            if key not in paired:
                self.add(member_path(path, key), (*keys, key), ABSENT, after[key])

    def _add_cut(self, keys: Keys, before: Any, after: Any) -> None:
        """A whole value is compared by what would stand in for it, so passing the limit is no change in itself."""
        parent, name = keys[:-1], str(keys[-1])
        cuts = [None if v is ABSENT else view.cut(v, keys) for view, v in ((self.old, before), (self.new, after))]
        old, new = (cut_fields(name, cut) if cut else {} for cut in cuts)
        if cuts[0] and cuts[1]:
            if cuts[0].sha256 and cuts[0].sha256 == cuts[1].sha256:
                return
            # A line of the first release has no hash to compare.
            compared = old.keys() & new.keys()
            if masked_values.may_start_alike(cuts[0].start, cuts[1].start):
                compared.remove(f"{name}Start")
            old, new = ({key: value for key, value in side.items() if key in compared} for side in (old, new))
        self._add_members(path_of(parent), parent, old, new)


def _likeliest(types: frozenset[str]) -> str:
    return next((name for name in ("string", "number") if name in types), min(types))


def _is_same(before: Any, after: Any) -> bool:
    """Quick, and never wrongly true. Python takes True for 1, so equal containers must also be written alike."""
    kind = type(before)
    if kind is not type(after) or before != after:
        return False
    return (kind is not dict and kind is not list) or dump_json(before) == dump_json(after)


def noisy_places(passes: Iterable[StepRecord], found: Iterable[Difference]) -> set[str]:
    """Of the places in `found`, those whose value changed in most consecutive pairs of `passes`."""
    places = [difference for difference in found if can_be_learnt(difference)]
    if not places:
        return set()
    changes: Counter[str] = Counter()
    pairs = 0
    # Only the values at those places are kept, so one record at a time is in memory.
    values = ([view.at(place.keys) for place in places] for view in map(RecordView, passes))
    for before, after in pairwise(values):
        pairs += 1
        changes.update(compress((place.path for place in places), map(_is_other_value, before, after)))
    return {path for path, count in changes.items() if count * 2 > pairs}


def can_be_learnt(difference: Difference) -> bool:
    """Whether it takes the step's earlier passes to tell if this is noise."""
    return difference.kind == "changed" and difference.path != "status" and not _is_noisy_header(difference.path)


def _is_other_value(before: Any, after: Any) -> bool:
    """Another value of what may be the same type."""
    if before is ABSENT or after is ABSENT or isinstance(before, (dict, list, Cut)) or before == after:
        return False
    if is_masked(before) or is_masked(after):
        return {type_name(before), type_name(after)} <= {"string", "number"} and not may_be_equal(before, after)
    return type(before) is type(after) or type_name(before) == type_name(after)


def is_noise(difference: Difference, noisy: set[str]) -> bool:
    """Only a changed value can be noise: another type or a vanished member is always news."""
    return difference.kind == "changed" and (difference.path in noisy or _is_noisy_header(difference.path))


def with_noise_marked(found: Iterable[Difference], noisy: set[str]) -> list[Difference]:
    return [difference._replace(is_noise=True) if is_noise(difference, noisy) else difference for difference in found]


def _is_noisy_header(path: str) -> bool:
    return path.startswith(_HEADERS) and is_noisy_header(path.removeprefix(_HEADERS))


def is_noisy_header(name: str) -> bool:
    return bool(_NOISY_HEADER.fullmatch(name))


def ignoring(paths: Iterable[str], headers: Iterable[str]) -> re.Pattern[str]:
    """Matches the paths at and below those given. `*` stands for one member or index, `$` for the response body."""
    full = [member_path("response.headers", name.lower()) for name in headers]
    for path in paths:
        rooted = re.sub(r"^(?:\$|body)(?=[.\[]|$)", "response.body", path)
        full.append(
            rooted if re.match(r"(?:response|events)(?:[.\[]|$)|status$", rooted) else f"response.body.{rooted}"
        )
    # A value that was left out goes by other names.
    full += [path + end for path in full if _LIMITED_PLACE.fullmatch(path) for end in ("Size", "Start", "Sha256")]
    patterns = (re.escape(path).replace(r"\*", r"[^.\[\]]*") + r"(?![^.\[])" for path in full)
    return re.compile("|".join(patterns) or "(?!)")
