"""Compares output with a stored copy, apart from what differs from run to run."""

import os
import re

_VARYING = [
    (r"127\.0\.0\.1:\d+", "127.0.0.1:8000"),
    (r"\b[0-9a-f]{8}-[0-9a-f-]{27}\b", "RUN"),
    (r"\d{4}-\d\d-\d\d[ T][\d:.+]{8,}", "TIME"),
    (r"\b\d+(\.\d+)? ?m?s\b", "N ms"),
    (r"\b(run|commit|from|to  ) [0-9a-f]{7,8}\b", r"\1 ID"),
    # The Date header is among them only if a second has ended between two runs.
    (r"\d+ noisy values?", "N noisy values"),
    (r"[▁-█]", "▁"),
    (r"(?m) +$", ""),
]


def steady(text):
    for pattern, replacement in _VARYING:
        text = re.sub(pattern, replacement, text)
    return text


def assert_as_stored(text, path):
    if os.environ.get("KLAUS_UPDATE_CASES"):
        path.write_text(steady(text), encoding="utf-8")
    assert steady(text) == path.read_text(encoding="utf-8")
