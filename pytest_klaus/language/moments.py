"""Dates and times in text, as far as they can be put in order."""

import re
from contextlib import suppress
from datetime import UTC, datetime, time
from email.utils import parsedate_to_datetime
from typing import Any, NamedTuple

_CLOCK = r"\d\d:\d\d(?::\d\d(?:[.,](?P<fraction>\d+))?)?"
_DATE = re.compile(rf"\d{{4}}-\d\d-\d\d(?:[T ]{_CLOCK}(?:Z|[+-]\d\d(?::?\d\d)?)?)?", re.ASCII | re.IGNORECASE)
_TIME_OF_DAY = re.compile(_CLOCK, re.ASCII)
_HTTP_DATE = re.compile(r"[A-Z][a-z]{2}, \d\d [A-Z][a-z]{2} \d{4} \d\d:\d\d:\d\d GMT", re.ASCII)


class Moment(NamedTuple):
    """Those of one `kind` compare as tuples."""

    to_the_second: datetime | time
    # The digits after the point, without final zeros. Python would drop those beyond the sixth.
    fraction: str = ""

    @property
    def kind(self) -> str:
        return "a date" if isinstance(self.to_the_second, datetime) else "a time of day"


def as_moment(value: Any) -> Moment | None:
    """A date alone is its midnight, and a time without an offset is in UTC."""
    if not isinstance(value, str):
        return None
    with suppress(ValueError):
        if parts := _DATE.fullmatch(value):
            moment = datetime.fromisoformat(value.upper())
            return Moment(moment.replace(microsecond=0, tzinfo=moment.tzinfo or UTC), _fraction(parts))
        if parts := _TIME_OF_DAY.fullmatch(value):
            return Moment(time.fromisoformat(value).replace(microsecond=0), _fraction(parts))
        if _HTTP_DATE.fullmatch(value):
            return Moment(parsedate_to_datetime(value))
    return None


def _fraction(parts: re.Match[str]) -> str:
    return (parts["fraction"] or "").rstrip("0")
