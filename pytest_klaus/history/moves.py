"""Tells a flow whose file has moved from another flow of the same name."""

import os
from dataclasses import dataclass
from datetime import datetime
from itertools import combinations
from pathlib import Path

from pytest_klaus.base.files import to_os
from pytest_klaus.model.identity import StepId


@dataclass(slots=True)
class _Span:
    """When a flow first and last ran from one file, and in which runs."""

    first: datetime
    first_run: str
    last: datetime
    last_run: str

    def is_before(self, other: "_Span") -> bool:
        return self.last < other.first and self.last_run != other.first_run


class Moves:
    """A flow has moved if its file is gone, and exactly one other file with its name first ran after its last run."""

    def __init__(self, store: Path) -> None:
        self._folder = store.parent
        self._spans: dict[str, dict[str, _Span]] = {}
        self._present: dict[str, dict[str | None, str]] = {}

    def see(self, flow: str, file: str | None, moment: datetime, run_id: str) -> None:
        if file is None:
            return
        self._present.pop(flow, None)
        spans = self._spans.setdefault(flow, {})
        if (span := spans.get(file)) is None:
            spans[file] = _Span(moment, run_id, moment, run_id)
        elif moment > span.last:
            span.last, span.last_run = moment, run_id
        elif moment < span.first:
            span.first, span.first_run = moment, run_id

    def present_file(self, flow: str, file: str | None) -> str | None:
        """The flow's current file. If `file` is None and only one flow has this name, that flow's file."""
        if flow not in self._present:
            self._present[flow] = self._follow(self._spans.get(flow, {}))
        return self._present[flow].get(file, file)

    def is_gone(self, file: str | None) -> bool:
        return not os.path.exists(self._folder / to_os(file or ""))

    def present(self, step: StepId) -> StepId:
        return step.in_flow(file=self.present_file(step.flow.name, step.flow.file))

    def _follow(self, spans: dict[str, _Span]) -> dict[str | None, str]:
        present: dict[str, str] = {}
        for file in sorted(spans, key=lambda file: spans[file].last, reverse=True):
            heirs = {heir for later, heir in present.items() if spans[file].is_before(spans[later])}
            present[file] = heirs.pop() if len(heirs) == 1 and self.is_gone(file) else file
        # Two files that were in use at the same time are different flows, so they cannot have moved to the same file.
        moved = [file for file in present if present[file] != file]
        for newer, older in combinations(moved, 2):
            if present[newer] == present[older] and not spans[older].is_before(spans[newer]):
                present[newer], present[older] = newer, older
        distinct = set(present.values())
        return dict([*present.items(), *([(None, distinct.pop())] if len(distinct) == 1 else [])])
