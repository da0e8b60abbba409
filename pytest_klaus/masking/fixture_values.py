"""Of the fixtures' values that a line keeps for a replay, only those stay that its masked exchange shows anyway.

A key that signs a request is never sent, and so never detected.
"""

import re
from collections.abc import Callable, Iterable
from typing import Any

from msgspec.structs import replace

from pytest_klaus.base.values import compact, leaves, plain_text
from pytest_klaus.masking import encodings
from pytest_klaus.masking.detector import Find
from pytest_klaus.masking.shapes import looks_random
from pytest_klaus.model.records import MASK, OF_A_FIXTURE, StepRecord


def without_unsent(masked: StepRecord, finds: Iterable[Find]) -> StepRecord:
    """`finds` has the short credentials too, which were masked only where they stood."""
    if not masked.generated or not any(key.startswith(OF_A_FIXTURE) for key in masked.generated):
        return masked
    shown = "\0".join(encodings.layers(compact([masked.request, masked.response, masked.events])))
    shown, hidden = encodings.comparable(shown), {find.text for find in finds}

    def is_shown(value: Any) -> bool:
        if value is None or isinstance(value, bool):
            return True
        text = encodings.comparable(plain_text(value))
        is_there = text in shown and re.search(rf"(?<![^\W_]){re.escape(text)}(?![^\W_])", shown)
        return bool(is_there) and plain_text(value) not in hidden

    kept = {k: _only(v, is_shown) if k.startswith(OF_A_FIXTURE) else v for k, v in masked.generated.items()}
    telling = {k: v for k, v in kept.items() if not (k.startswith(OF_A_FIXTURE) and set(map(str, leaves(v))) == {MASK})}
    return replace(masked, generated=telling or None)


def _only(value: Any, is_shown: Callable[[Any], bool]) -> Any:
    if isinstance(value, dict):
        if any(looks_random(key) and not is_shown(key) for key in value):
            return MASK
        return {key: _only(member, is_shown) for key, member in value.items()}
    if isinstance(value, list):
        return [_only(item, is_shown) for item in value]
    return value if is_shown(value) else MASK
