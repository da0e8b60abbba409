"""A flow's steps as a tree: a loop's iterations under one row, and an inner flow's steps under their caller."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from pytest_klaus.history.entries import Entry
from pytest_klaus.model.identity import step_id, without_loop_numbers
from pytest_klaus.model.records import Status, worst

_SEPARATOR = " / "
_OUTER_ITERATION = re.compile(r" \(pass (\d{1,9})\)(?= / )")
# A browser lays out only what is unfolded, and would take seconds for thousands of rows.
_ROWS_PER_RANGE = 100

# A step's name without "(pass N)", and its iteration number in each enclosing loop.
_Key = tuple[str, tuple[int, ...]]


def locator_of(entry: Entry) -> str:
    """A step's id in URLs: its file and byte offset, which do not change while its run grows."""
    return f"{'e' if entry.in_error_log else 'h'}{entry.source.path.name.removesuffix('.jsonl')}-{entry.offset}"


@dataclass(eq=False, slots=True)
class Row:
    kind: Literal["step", "loop", "flow", "range"]
    title: str
    # The executions that the row sums up, oldest first, without the steps of inner flows.
    entries: list[Entry]
    children: list["Row"] = field(default_factory=list)

    @property
    def status(self) -> Status:
        return worst({entry.status for entry in self.entries})

    @property
    def counts(self) -> Counter[Status]:
        return Counter(entry.status for entry in self.entries)

    @property
    def duration_ms(self) -> float:
        return sum(entry.duration_ms for entry in self.entries)

    def lines(self) -> Iterator[Entry]:
        """Every execution in this row and the rows nested in it."""
        if self.kind == "step":
            yield self.entries[0]
        for child in self.children:
            yield from child.lines()


def step_rows(entries: list[Entry]) -> list[Row]:
    """A `flow` step is recorded after its inner steps, so while it runs they are top-level rows with full names."""
    callers = _callers(entries)
    inner: dict[_Key | None, list[Entry]] = {}
    for entry in entries:
        inner.setdefault(_caller_of(entry, callers) if callers else None, []).append(entry)
    return _rows(None, inner)


def _key(entry: Entry) -> _Key:
    own = () if entry.loop is None else (entry.loop,)
    if _SEPARATOR not in entry.step:
        return entry.step, own
    return without_loop_numbers(entry.step), (*map(int, _OUTER_ITERATION.findall(entry.step)), *own)


def _prefixes(name: str) -> list[str]:
    """The names that its caller may have, longest first."""
    return [name[: match.start()] for match in re.finditer(_SEPARATOR, name)][::-1]


def _callers(entries: list[Entry]) -> set[_Key]:
    """A step may have " / " in its own name, so only a line's kind tells that it ran a flow."""
    names = {without_loop_numbers(step) for step in {entry.step for entry in entries} if _SEPARATOR in step}
    if not (possible := {prefix for name in names for prefix in _prefixes(name)}):
        return set()
    lines = {key: entry for entry in entries if (key := _key(entry))[0] in possible}
    one_of_each = {name: entry for (name, _), entry in lines.items()}
    certain = {name for name, entry in one_of_each.items() if entry.stored_record().kind == "flow"}
    return {key for key in lines if key[0] in certain}


def _caller_of(entry: Entry, callers: set[_Key]) -> _Key | None:
    name, iterations = _key(entry)
    possible = ((prefix, outer) for prefix in _prefixes(name) for outer in (iterations, iterations[:-1]))
    return next((key for key in possible if key in callers), None)


def _rows(caller: _Key | None, inner: dict[_Key | None, list[Entry]]) -> list[Row]:
    prefix, outer = (caller[0] + _SEPARATOR, caller[1]) if caller else ("", ())
    rows: list[Row] = []
    loops: dict[str, Row] = {}
    for entry in inner.pop(caller, []):
        name, iterations = key = _key(entry)
        row = Row("step", name.removeprefix(prefix), [entry])
        if key in inner:
            row = Row("flow", row.title, [entry], [*_rows(key, inner), Row("step", "its result", [entry])])
        if len(iterations) == len(outer):
            rows.append(row)
            continue
        if name not in loops:
            loops[name] = Row("loop", row.title, [])
            rows.append(loops[name])
        row.title = f"pass {iterations[-1]}" if len(iterations) == len(outer) + 1 else step_id(entry).title
        loops[name].entries.append(entry)
        loops[name].children.append(row)
    for loop in loops.values():
        loop.children = _in_ranges(loop.children, "passes")
    return _in_ranges(rows, "steps")


def _in_ranges(rows: list[Row], noun: str) -> list[Row]:
    """Groups rows by the hundred, except the first hundred: a live page must not fold away what is being read."""
    ranges = []
    for start in range(_ROWS_PER_RANGE, len(rows), _ROWS_PER_RANGE):
        part = rows[start : start + _ROWS_PER_RANGE]
        title = f"{noun} {start + 1:,} to {start + len(part):,}"
        ranges.append(Row("range", title, [entry for row in part for entry in row.entries], part))
    return rows[:_ROWS_PER_RANGE] + ranges
