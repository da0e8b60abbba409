"""Finds credentials that history holds in the clear. It reports where, never what."""

import re
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from pytest_klaus.base.paths import member_path
from pytest_klaus.base.values import parse_line
from pytest_klaus.history.entries import as_record
from pytest_klaus.history.reader import Reader
from pytest_klaus.history.run_log import run_log_lines
from pytest_klaus.history.store import DayFile
from pytest_klaus.masking.detector import Detector, Find
from pytest_klaus.masking.masker import search_step
from pytest_klaus.masking.rules import Kind, Rules
from pytest_klaus.masking.shapes import looks_random
from pytest_klaus.model.records import StepRecord
from pytest_klaus.model.run_records import FlowRecord

_PLAIN_NAME = re.compile(r"[\w.-]{1,40}")
_KNOWN_FIELDS = frozenset(StepRecord.__struct_encode_fields__)
_NESTED_FIELDS = ("request", "response", "events", "assertions", "captures", "redirects")


class Exposure(NamedTuple):
    """Where history holds a credential in the clear."""

    flow: str
    step: str
    path: str
    kind: str
    # The header or the variable that a setting could name to mask it.
    header: str = ""
    variable: str = ""

    @property
    def member(self) -> str:
        """The name for `mask.members`, if the value was sent or received. Unlike `secrets`, that needs no capture."""
        return self.variable if self.path.startswith(("request", "response", "events", "redirects")) else ""

    @property
    def setting(self) -> str:
        if self.header:
            return f"mask.headers: [{self.header}]"
        return f"secrets: [{self.variable}]" if self.variable else "auth.basic, in place of user:password@"


def audit(reader: Reader, rules: Rules) -> tuple[Counter[Exposure], list[Path]]:
    """Each exposure with the number of lines that have it, and the files that those are in."""
    exposures: Counter[Exposure] = Counter()
    files: set[Path] = set()
    for file in reader.all_files:
        for flow, step, finds in (_in_run_log if file.is_run_log else _in_steps)(reader, file, rules):
            exposures.update({_exposure(flow, step, find): 1 for find in finds})
            files.add(file.path)
    return exposures, sorted(files)


def _in_steps(reader: Reader, file: DayFile, rules: Rules) -> Iterator[tuple[str, str, list[Find]]]:
    for line, entry in reader.lines(file):
        if entry and isinstance(stored := parse_line(line), dict):
            search_step(record := as_record(stored | {"v": entry.v}), detector := Detector(rules))
            # Another tool may have written more fields, or types that a record cannot hold.
            unknown = stored.keys() - _KNOWN_FIELDS
            unknown.update(name for name in _NESTED_FIELDS if stored.get(name) and not getattr(record, name))
            if unknown:
                detector.value({name: stored[name] for name in sorted(unknown)})
            if detector.finds:
                yield entry.flow, entry.step, detector.finds


def _in_run_log(reader: Reader, file: DayFile, rules: Rules) -> Iterator[tuple[str, str, list[Find]]]:
    for _, line in run_log_lines(reader, file):
        detector = Detector(rules)
        if isinstance(line, FlowRecord):
            texts = {"problem": line.problem, "reason": line.reason, "param": line.param, "row": line.row}
            detector.value({"run": texts})
        elif line:
            detector.value({"run": {"problems": [problem.message for problem in line.problems]}})
        if detector.finds:
            yield (
                (line.flow, "(flow)", detector.finds)
                if isinstance(line, FlowRecord)
                else ("(run)", "(run)", detector.finds)
            )


def _exposure(flow: str, step: str, find: Find) -> Exposure:
    names: list[str | None] = []
    trail = find.trail
    while trail:
        trail, name = trail
        names.append(name and _shown(name))
    path = ""
    for name in reversed(names):
        path = f"{path}[*]" if name is None else member_path(path, name)
    path = path.removeprefix(".") + (f" ({_shown(find.name)}{find.sign})" if find.sign else "")
    if len(names) == 3 and names[-2] == "headers":
        return Exposure(flow, step, path, find.kind.value, header=(names[0] or "").lower())
    if find.kind is Kind.URL_PASSWORD:
        return Exposure(flow, step, path, find.kind.value)
    return Exposure(flow, step, path, find.kind.value, variable=_shown(find.name or "token"))


@lru_cache(maxsize=4096)
def _shown(name: str) -> str:
    """The name, or "*" if it could itself be a credential."""
    return name if _PLAIN_NAME.fullmatch(name) and not looks_random(name) else "*"
