"""Values that were the same in each of a step's last passing runs, and no longer are.

Counts and ids depend on which tests ran before, so only runs of the same tests, in the same way, are compared.
"""

from collections import Counter, deque
from collections.abc import Iterator
from datetime import datetime
from itertools import islice
from pathlib import Path
from typing import Any

import msgspec

from pytest_klaus.base import lazy
from pytest_klaus.base.paths import BODY, ITEMS, member_path
from pytest_klaus.base.urls import path_of
from pytest_klaus.base.values import ABSENT, as_text, compact, hashable, is_number
from pytest_klaus.compare.record_view import stored_body
from pytest_klaus.compare.text_formats import NAMES_A_TIME, is_id
from pytest_klaus.history.entries import Entry
from pytest_klaus.history.reader import Reader
from pytest_klaus.history.timeline import MAX_PARSED_BYTES, PASSING_RUNS, Timeline
from pytest_klaus.masking.masker import Masker
from pytest_klaus.model.identity import flow_fields, step_fields
from pytest_klaus.model.records import MASK, StepRecord
from pytest_klaus.model.run_records import PartStart, ValueChange

# All the values at one path, such as `items[*].price`, in order. A list is its length, in a tuple.
Columns = dict[str, list[Any]]

MIN_RUNS = 3
_MAX_PER_STEP = 20
_MAX_TEXT = 200
_ORDER_SHOWN = 5
_REQUESTS_KEPT = 50
_MAX_DAYS = 60
_TIME_IN_TEXT = lazy.pattern(r"\d{4}-\d\d-\d\d|\d:\d\d\b|\b\d\d?[./]\d\d?[./]\d{4}|\b\d\d? [A-Z][a-z]{2} \d{4}")


class StableValues:
    """Whatever state history is in, it cannot change a run: a caller need not expect an exception."""

    def __init__(self, root: Path, run_id: str, selection: str) -> None:
        self._reader = Reader(root)
        self._run_id = run_id
        self._selection = selection
        self._runs: dict[str, datetime] | None = None
        self._timeline: Timeline[None] | None = None
        self._lines: dict[Any, list[Entry]] = {}
        self._requests: deque[StepRecord] = deque(maxlen=_REQUESTS_KEPT)

    def changes(self, record: StepRecord) -> list[ValueChange]:
        try:
            if self._runs is None:
                self._runs = {}
                self._runs = dict(islice(self._comparable_runs(), PASSING_RUNS))
            if len(self._runs) < MIN_RUNS:
                return []
            self._requests.append(msgspec.structs.replace(record, response=None, events=None))
            is_compared = record.values_hash and record.status == "passed" and not record.test_failed
            return self._changes(record) if is_compared and record.request_hash != "loop" else []
        except Exception:
            return []

    def _comparable_runs(self) -> Iterator[tuple[str, datetime]]:
        """Newest first."""
        needle = f'"selection":"{self._selection}"'.encode()
        for file in islice((file for file in self._reader.all_files if file.is_run_log), _MAX_DAYS):
            data = file.path.read_bytes()
            at = len(data)
            while (at := data.rfind(needle, 0, at)) >= 0:
                line = data[data.rfind(b"\n", 0, at) + 1 : data.find(b"\n", at)]
                try:
                    start = msgspec.json.decode(line, type=PartStart)
                except ValueError:
                    continue
                if start.run_id != self._run_id:
                    yield start.run_id, start.started_at

    def _passes(self, record: StepRecord) -> Iterator[Entry]:
        """The step's lines in those runs, newest first, back to the last edit of its request."""
        lines, index = self._lines.setdefault(step_fields(record), []), 0
        while index < len(lines) or self._read_on():
            for entry in lines[index:]:
                index += 1
                if entry.request_hash != record.request_hash or entry.values_hash is None:
                    return
                yield entry

    def _read_on(self) -> bool:
        runs = self._runs or {}
        if self._timeline is None:
            files = [file for file in self._reader.files if not file.is_error_log]
            self._timeline = Timeline(self._reader, files, bounded=True, from_the_end=True)
        if not runs or (entries := self._timeline.read_on()) is None:
            return False
        for entry in reversed(entries):
            if entry.run_id in runs and entry.has_passed:
                self._lines.setdefault(step_fields(entry), []).append(entry)
        if entries and max(entry.started_at for entry in entries) < min(runs.values()):
            self._timeline.stop()
        return True

    def _changes(self, record: StepRecord) -> list[ValueChange]:
        passes = self._passes(record)
        if (last := next(passes, None)) is None or last.values_hash == record.values_hash:
            return []
        before, now = (
            _columns(last.record()),
            _columns(record if record.credentials_masked else Masker().record(record)),
        )
        paths = {path for path in now.keys() & before.keys() if _differ(now[path], before[path])}
        paths = {path for path in paths if not _is_left_out(path, [*before[path], *now[path]])}
        runs, size = {last.run_id}, 0
        while paths and size < MAX_PARSED_BYTES and (entry := next(passes, None)):
            runs.add(entry.run_id)
            if entry.values_hash != last.values_hash:
                size += entry.size
                earlier = _columns(entry.record())
                paths = {path for path in paths if not _differ(earlier.get(path, []), before[path])}
        if len(runs) < MIN_RUNS:
            return []
        found = (change for change in _told(sorted(paths), before, now) if not self._is_an_echo(change, record, last))
        return [_of_step(record, *change) for change in islice(found, _MAX_PER_STEP)]

    def _is_an_echo(self, change: tuple[Any, ...], record: StepRecord, last: Entry) -> bool:
        """Whether the test sent the new value itself, as with random data, and did not when it last passed."""
        path, kind, _, after, _ = change
        name, flow = path.rpartition(".")[2], flow_fields(record)

        def sends(step: StepRecord) -> bool:
            if step.request and name == "id" and as_text(after) in path_of(step.request.url).split("/"):
                return True
            sent = _columns_of(step.request.body, "", {}) if step.request else {}
            return any(p.rpartition(".")[2] == name and not _lacks(values, after) for p, values in sent.items())

        for sender in (step for step in self._requests if kind == "changed" and flow_fields(step) == flow):
            if sends(sender):
                then = (line for line in self._lines.get(step_fields(sender), ()) if line.run_id == last.run_id)
                return not any(sends(line.record()) for line in then)
        return False


def _columns(record: StepRecord) -> Columns:
    columns: Columns = {"response.status": [record.response.status]} if record.response else {}
    root = BODY if record.events is None or record.stream is None else ITEMS["event"].removesuffix("[*].data")
    body = stored_body(record)
    return _columns_of([{"data": item} for item in body] if root != BODY else body, root, columns)


def _columns_of(value: Any, path: str, columns: Columns) -> Columns:
    if isinstance(value, dict):
        for name, member in value.items():
            _columns_of(member, f"{path}.*" if is_id(name) else member_path(path, name), columns)
    elif isinstance(value, list):
        columns.setdefault(path, []).append((len(value),))
        for item in value:
            _columns_of(item, f"{path}[*]", columns)
    elif value is not ABSENT:
        columns.setdefault(path, []).append(value)
    return columns


def _differ(one: list[Any], other: list[Any]) -> bool:
    return one != other or hashable(one) != hashable(other)


def _lacks(values: list[Any], wanted: Any) -> bool:
    return hashable(wanted) not in map(hashable, values)


def _is_left_out(path: str, values: list[Any]) -> bool:
    """Times, which change with the day even if three runs in a row had the same, and masked values."""
    if NAMES_A_TIME.search(path):
        return True
    texts = "\n".join(value for value in values if isinstance(value, str))
    is_epoch = any(is_number(value) and (1e9 < value < 4e9 or 1e12 < value < 4e12) for value in values)
    return is_epoch or MASK in texts or bool(_TIME_IN_TEXT.search(texts))


def _told(paths: list[str], before: Columns, now: Columns) -> Iterator[tuple[str, str, Any, Any, int]]:
    """The path, the kind, both values and the number of items. A list that changed as a whole is told once."""
    if "response.status" in paths:
        paths = ["response.status"]
    whole_lists: list[str] = []
    reordered = {_list_of(p): p for p in paths if "[*]" in p and _is_reordering(before[p], now[p])}
    for path in paths:
        old, new = before[path], now[path]
        if len(old) != len(new) or path.startswith(tuple(whole_lists)):
            continue
        if (owner := next((owner for owner in reordered if path.startswith(f"{owner}[*]")), None)) is not None:
            whole_lists.append(f"{owner}[*]")
            telling = reordered[owner]
            yield owner, "reordered", before[telling][:_ORDER_SHOWN], now[telling][:_ORDER_SHOWN], 1
            continue
        pairs = [pair for pair in zip(old, new, strict=True) if hashable(pair[0]) != hashable(pair[1])]
        first, second = pairs[0]
        if isinstance(first, tuple) and isinstance(second, tuple):
            whole_lists.append(f"{path}[*]")
            yield path, "length", first[0], second[0], len(pairs)
        elif _is_no_change_of_type(first, second) and not _is_reordering(old, new):
            yield path, "changed", first, second, len(pairs)


def _list_of(path: str) -> str:
    return path.partition("[*]")[0]


def _is_reordering(old: list[Any], new: list[Any]) -> bool:
    return Counter(map(hashable, old)) == Counter(map(hashable, new))


def _is_no_change_of_type(old: Any, new: Any) -> bool:
    if isinstance(old, tuple) or isinstance(new, tuple):
        return False
    return old is None or new is None or type(old) is type(new) or (is_number(old) and is_number(new))


def _of_step(record: StepRecord, path: str, kind: str, before: Any, after: Any, items: int) -> ValueChange:
    before, after = (
        value if len(text := compact(value)) <= _MAX_TEXT else f"{text[:_MAX_TEXT]}..." for value in (before, after)
    )
    where = record.file, record.env, record.iteration, record.param, record.loop
    return ValueChange(record.flow, record.step, path, kind, before, after, items, *where)
