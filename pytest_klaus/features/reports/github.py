"""A run for GitHub Actions: annotations, which are lines of output, and a job summary in Markdown."""

import os
import re
from collections import Counter
from collections.abc import Iterator
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

from pytest_klaus.base.files import shown_path
from pytest_klaus.base.values import counted
from pytest_klaus.features.drift.text import change_text, drift_text
from pytest_klaus.model.identity import StepId, distinct_titles, flow_id, step_id, without_loop_numbers
from pytest_klaus.model.outcomes import RunOutcome
from pytest_klaus.render.problems import problem_text, summary_lines
from pytest_klaus.render.text import clipped, printable, printable_lines

# GitHub drops the whole summary of a step if it is larger.
MAX_SUMMARY_BYTES = 2**20
# For each level. GitHub shows only the first few annotations of a job step anyway.
_MAX_ANNOTATIONS = 50
_MAX_MESSAGE = 4000
_IN_A_MESSAGE, _IN_A_PROPERTY = "%\n", "%:,"
_PLACE = re.compile(r"(.+?):(\d+): ")


class _Annotation(NamedTuple):
    level: str
    title: str
    file: str | None
    line: int
    headline: str
    text: str


def _annotations(outcome: RunOutcome) -> Iterator[_Annotation]:
    for problem in outcome.run.problems:
        place = _PLACE.match(problem.message) if problem.file and not problem.flow else None
        file, line = (place[1], int(place[2])) if place else (problem.file, 0)
        text = problem_text(problem)
        yield _Annotation("error", problem.flow or "klaus", file, line, text.partition("\n")[0], text)
    titles = distinct_titles(flow_id(flow.record) for flow in outcome.flows)
    for flow in (flow for flow in outcome.flows if not flow.record.expected_to_fail):
        for step in (step for step in flow.steps if step.went_wrong):
            file, line = step.place or (flow.record.file, step.line)
            title = f"{titles[flow_id(flow.record)]} > {step.name}"
            yield _Annotation("error", title, file, line, step.headline, f"{step.headline}\n\n{step.text}")
    for flow in outcome.flows:
        lines = {without_loop_numbers(step.name): step.line for step in flow.steps} if flow.record.drift else {}
        for drift in (drift for drift in flow.record.drift if not drift.failed):
            title = f"{titles[flow_id(flow.record)]} > {drift.step}"
            text = f"{drift.operation or ''} changed shape: {drift_text(drift)}".lstrip()
            step_name = without_loop_numbers(drift.step)
            line = lines.get(step_name) or lines.get(StepId(flow_id(flow.record), step_name, drift.loop or 1).title, 0)
            yield _Annotation("warning", title, flow.record.file, line, text, text)
    lines_by_step = {(flow_id(flow.record), step.name): step.line for flow in outcome.flows for step in flow.steps}
    for change in outcome.run.changes:
        name, text = step_id(change).title, f"changed a value that had been stable: {change_text(change)}"
        title = f"{titles.get(flow_id(change), change.flow)} > {name}"
        yield _Annotation("notice", title, change.file, lines_by_step.get((flow_id(change), name), 0), text, text)


def annotations(outcome: RunOutcome, folder: Path, workspace: Path) -> list[str]:
    """GitHub wants paths relative to `workspace`, the top of the checkout; the run's are relative to `folder`."""
    lines, counts = [], Counter[str]()
    for found in _annotations(outcome):
        counts[found.level] += 1
        if counts[found.level] <= _MAX_ANNOTATIONS:
            file = found.file and shown_path(Path(os.path.realpath(folder / found.file)), workspace.resolve())
            lines.append(command(found.level, found.text, file=file, line=found.line, title=clipped(found.title, 200)))
    return lines


def command(level: str, message: str, **properties: object) -> str:
    """A workflow command, escaped so that no text can end a property or start another command."""
    written = ",".join(
        f"{key}={_escaped(printable(str(value)), _IN_A_PROPERTY)}" for key, value in properties.items() if value
    )
    return f"::{level}{written and ' '}{written}::{_escaped(printable_lines(message[:_MAX_MESSAGE]), _IN_A_MESSAGE)}"


def _escaped(text: str, characters: str) -> str:
    return text.translate({ord(character): f"%{ord(character):02X}" for character in characters})


def job_summary(outcome: RunOutcome, room: int) -> bytes:
    """At most `room` bytes."""
    totals, *_ = summary_lines(outcome.run, "", ())
    totals += "".join(f"; {banner}" for banner in outcome.banners.values())
    summary = f"\n### klaus: {outcome.run.status}\n\n{_text(totals)}\n".encode()
    rows = [
        f"| {found.level} | {_text(found.title)} | {_text(_where(found))} | {_text(found.headline)} |\n".encode()
        for found in _annotations(outcome)
    ]
    if not rows:
        return summary if len(summary) <= room else b""
    summary += b"\n| | Step | Where | What |\n|---|---|---|---|\n"
    closing = len(f"\n{counted(len(rows), 'more row')} did not fit.\n")
    sizes = accumulate(map(len, rows), initial=len(summary) + closing)
    fitting = sum(size <= room for size in sizes) - 1
    more = f"\n{counted(len(rows) - fitting, 'more row')} did not fit.\n" if fitting < len(rows) else ""
    return b"" if fitting < 0 else summary + b"".join(rows[:fitting]) + more.encode()


def _where(found: _Annotation) -> str:
    return (found.file or "") + (f":{found.line}" if found.line else "")


def _text(text: str) -> str:
    """Escapes Markdown and HTML, and wraps the text in <code>, where GitHub makes no links or mentions."""
    inert = re.sub(r"[^\w .,;/()=\"'-]|_", lambda sign: f"&#{ord(sign[0])};", clipped(text, 400))
    return f"<code>{inert}</code>" if inert else ""
