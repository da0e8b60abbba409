"""Recognises formats such as UUID and date in values, and object keys that are ids rather than field names."""

import re
from functools import lru_cache

from pytest_klaus.base import lazy
from pytest_klaus.model.records import MASK

EMPTY = "empty"
MASKED = "masked"
TEXT = "text"

_DATE = r"\d{4}-\d\d-\d\d"
_TIME = r"\d\d:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?(?:[Zz]|UTC|[-+]\d\d(?::?\d\d)?))?"
_PATTERNS = {
    "UUID": r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}",
    "date": _DATE,
    "date-time": f"{_DATE}[Tt ]{_TIME}",
    "time": _TIME,
    "URL": r"[a-zA-Z][a-zA-Z0-9+.-]{0,30}+://.+",
}
FORMATS = tuple(_PATTERNS)
_FORMAT = lazy.pattern("|".join(f"({pattern})" for pattern in _PATTERNS.values()), re.ASCII)

_ID_KEY = lazy.pattern(
    r"""
    [_$@\#]*+(?![^\W\d]).*              # no letter first: 17, 2026-08-08, /a/path
    | .+[/@].*                          # a URL, an address
    | (?:.*[-_:.\#\ ]|[a-zA-Z])\d+      # order-17, u17
    | \D*+\d++\D++\d.*                  # a1b2
    | \D*+(?<!sha)(?<!SHA)(?<!Sha)(?<!iso)\d{3}.*
    | [a-f]{8,} | [A-F]{8,}
    """,
    re.VERBOSE | re.DOTALL,
)
_NUMBERED_FIELD = lazy.pattern(r"(?i)(?:^|_)(?:line|address|street|phone|email|name|field|option|level)_\d$")
_MIN_RANDOM_LENGTH = 12
NAMES_A_TIME = lazy.pattern(
    r"(?:(?i:time|timestamp|date|duration|elapsed|latency|took|ttl|expires_?in|seconds|millis|_at|_ms)|At|Ms)$"
)


def format_of(text: str) -> str:
    """One of FORMATS, or else EMPTY, MASKED or TEXT."""
    if not text:
        return EMPTY
    if MASK in text:
        return MASKED
    # Every format has a colon or a hyphen, so most text can skip the regex.
    match = _FORMAT.fullmatch(text) if ":" in text or "-" in text else None
    return FORMATS[(match.lastindex or 0) - 1] if match else TEXT


@lru_cache(maxsize=4096)
def is_id(key: str) -> bool:
    """`order-17` is an id, while `line_2` and `sha256` are field names. A masked key counts as a field name."""
    if MASK in key or _NUMBERED_FIELD.search(key):
        return False
    # A random token may have no digit, but it has more capitals than camel case does.
    is_random = len(key) >= _MIN_RANDOM_LENGTH and not key.isupper() and 3 * sum(map(str.isupper, key)) > len(key)
    return is_random or bool(_ID_KEY.fullmatch(key))
