"""What a failing test's report gains: its last exchanges, and what differs in them since it last passed."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from pytest_klaus.base.values import as_text, counted
from pytest_klaus.features.watch.log import Logged
from pytest_klaus.model.records import StepRecord
from pytest_klaus.render.changes import last_pass_lines
from pytest_klaus.render.failure import exchange_lines
from pytest_klaus.render.problems import location
from pytest_klaus.render.text import clipped

if TYPE_CHECKING:
    from pytest_klaus.history.baselines import LastPass

_IN_FULL = 2
_IN_BRIEF = 8


def last_requests(
    steps: list[Logged],
    folder: Path,
    masked: Callable[[StepRecord], StepRecord],
    last_pass: Callable[[StepRecord], "LastPass | None"],
) -> str:
    """An earlier request gets one line, and more only if its answer has changed."""
    shown = steps[-_IN_FULL - _IN_BRIEF :]
    lines = [f"... {counted(len(steps) - len(shown), 'earlier request')}"] if len(steps) > len(shown) else []
    for index, step in enumerate(shown):
        record, is_in_full = masked(step.record), index >= len(shown) - _IN_FULL
        answer = record.response.status if record.response else "raised"
        lines += [""] if is_in_full and lines else []
        lines.append(f"{clipped(record.step, 200)}  {answer}  at {location(step.place, folder)}")
        if is_in_full:
            lines += exchange_lines(record, with_curl=not step.is_in_process)
            lines += [f"  raised    {clipped(as_text(record.error), 400)}"] if record.error else []
        if (last := last_pass(record)) and (last.differences or is_in_full):
            lines += last_pass_lines(last, has_response=record.response is not None)
    return "\n".join(lines)
