"""Differences between executions, as text."""

import os
import re
from typing import TYPE_CHECKING, Any

from pytest_klaus.base.values import ABSENT, as_text, counted
from pytest_klaus.compare.differences import Difference
from pytest_klaus.model.records import MASK
from pytest_klaus.render.text import clipped, local_time, short_commit, short_id, shown_value

if TYPE_CHECKING:
    from pytest_klaus.history.baselines import LastPass

STILL_LEARNING = "Ids and timestamps are told from real changes once a step has passed twice before the later run."

_VALUE_WIDTH = 70
_CHANGES_IN_A_FAILURE = 5
_ORDER_SHOWN = 20
_HASH_PATH = re.compile(r"(?:response\.(?:body|text)|events\[\d+\]\.data)Sha256")
_RANKS = {"type": 0, "removed": 0, "changed": 1, "reordered": 1, "added": 2}


def change_text(difference: Difference) -> str:
    path, kind, before, after = difference[:4]
    if difference.items > 1:
        return f"{clipped(path, 120)}: {_group_words(difference)}"
    if kind == "reordered":
        return f"{clipped(path, 120)}: reordered{_orders(before, after)}"
    if kind == "changed" and _HASH_PATH.fullmatch(path) and isinstance(before, str) and isinstance(after, str):
        hashes = f"{clipped(before[:8], 8)} -> {clipped(after[:8], 8)}"
        return f"{path.removesuffix('Sha256')}: changed, but history keeps only its start (sha256 {hashes})"
    if kind in ("added", "removed"):
        words = (
            f"added {shown_value(after, _VALUE_WIDTH)}"
            if kind == "added"
            else f"removed, was {shown_value(before, _VALUE_WIDTH)}"
        )
    else:
        before, after = from_first_difference(before, after)
        words = f"{shown_value(before, _VALUE_WIDTH)} -> {shown_value(after, _VALUE_WIDTH)}{_types(difference)}"
    return f"{clipped(path, 120)}: {words}"


def _group_words(group: Difference) -> str:
    items = f"({counted(group.items, 'item')})"
    if group.types:
        return f"{' to '.join(group.types)} {items}"
    if group.kind != "changed":
        return f"{group.kind} {items}"
    values = " -> ".join(shown_value(v, _VALUE_WIDTH) for v in from_first_difference(group.before, group.after))
    return f"changed {items}, such as {values}" if group.varies else f"{values} {items}"


def _orders(before: Any, after: Any) -> str:
    """Both orders if they are short, or else the number of items."""
    orders = [shown_value(order, 2 * _VALUE_WIDTH) for order in (before[:_ORDER_SHOWN], after[:_ORDER_SHOWN])]
    is_short = max(len(before), len(after)) < _ORDER_SHOWN and max(map(len, orders)) <= _VALUE_WIDTH
    return f", {orders[0]} -> {orders[1]}" if is_short else f" ({counted(len(after), 'item')})"


def _types(difference: Difference) -> str:
    return " ({} to {})".format(*difference.types) if difference.types else ""


def _change_text_for_logs(difference: Difference) -> str:
    """Hides the old value if the new one is masked: it may have been stored before it was declared a secret."""
    before, after = difference.before, difference.after
    if before is ABSENT or after is ABSENT or as_text(after).count(MASK) <= as_text(before).count(MASK):
        return change_text(difference)
    if difference.kind == "reordered":
        return f"{clipped(difference.path, 120)}: reordered"
    items = f" ({counted(difference.items, 'item')})" if difference.items > 1 else ""
    return f"{clipped(difference.path, 120)}: changed to {shown_value(after, _VALUE_WIDTH)}{_types(difference)}{items}"


def from_first_difference(before: object, after: object) -> tuple[object, object]:
    """Drops most of a long common prefix, so that the difference is still visible after clipping."""
    if isinstance(before, str) and isinstance(after, str):
        shared = len(os.path.commonprefix([before, after]))
        if shared > _VALUE_WIDTH // 2 and max(len(before), len(after)) > _VALUE_WIDTH:
            return f"...{before[shared - 20 :]}", f"...{after[shared - 20 :]}"
    return before, after


def noise_note(hidden: int) -> str:
    return f"{counted(hidden, 'noisy value')} hidden"


def last_pass_lines(last: "LastPass", *, has_response: bool) -> list[str]:
    commit = short_commit(last.record.git)
    when = local_time(last.entry.started_at) + (f", commit {commit}" if commit else "")
    when += f", run {short_id(last.record.run_id)}"
    # Likeliest causes first: the status, then removals and type changes. An addition rarely fails an assertion.
    ranked = sorted(
        last.differences, key=lambda d: (d.path != "response.status", ".headers" in d.path[:16], _RANKS[d.kind])
    )
    lines = [_change_text_for_logs(difference) for difference in ranked[:_CHANGES_IN_A_FAILURE]]
    notes = [f"{len(ranked) - len(lines):,} more"] if len(ranked) > len(lines) else []
    notes += ["the response is the same"] if has_response and not ranked else []
    notes += [noise_note(last.hidden)] if last.hidden else []
    lines += [f"({'; '.join(notes)})"] if notes else []
    return [
        f"  since it last passed ({when}):",
        *(f"    {line}" for line in lines or ["this time there is no response"]),
    ]
