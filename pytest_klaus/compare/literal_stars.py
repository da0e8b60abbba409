"""Tells the stars that a server sent, as in a card number, from our masks."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from pytest_klaus.base.paths import member_path
from pytest_klaus.compare.record_view import RecordView
from pytest_klaus.masking.masked_values import is_masked
from pytest_klaus.model.records import StepRecord

_MAX_PATHS = 100


def literal_stars(real: StepRecord, masked: StepRecord) -> list[str] | None:
    """The paths, with `[*]` for any index, that have stars and at which masking has changed nothing."""
    sent, shown = (
        Counter((general, text) for general, _, text in starred(RecordView(record))) for record in (real, masked)
    )
    changed = {general for general, _ in shown - sent}
    return [*dict.fromkeys(general for general, _ in shown if general not in changed)][:_MAX_PATHS] or None


def starred(view: RecordView) -> Iterator[tuple[str, str, str]]:
    """Each text with `***` in it: its path with `[*]` for any index, its own path, and the text."""
    for name, value in view.fields.items():
        yield from _starred(value, name, name)


def _starred(value: Any, general: str, path: str) -> Iterator[tuple[str, str, str]]:
    if isinstance(value, dict):
        for key, member in value.items():
            yield from _starred(member, member_path(general, key), member_path(path, key))
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from _starred(item, f"{general}[*]", member_path(path, index))
    elif is_masked(value):
        yield general, path, value
