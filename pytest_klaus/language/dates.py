"""Parses ISO dates, HTTP dates and times of day, so that matchers can compare them."""

import re
from contextlib import suppress
from datetime import UTC, datetime, time
from email.utils import parsedate_to_datetime
from typing import Any, NamedTuple

_CLOCK = r"\d\d:\d\d(?::\d\d(?:[.,](?P<fraction>\d+))?)?"
# Compiled on first use, since most flows compare no dates.
_DATE = rf"(?ai)\d{{4}}-\d\d-\d\d(?:[T ]{_CLOCK}(?:Z|[+-]\d\d(?::?\d\d)?)?)?"
_TIME_OF_DAY = f"(?a){_CLOCK}"
_HTTP_DATE = r"(?a)[A-Z][a-z]{2}, \d\d [A-Z][a-z]{2} \d{4} \d\d:\d\d:\d\d GMT"


class Moment(NamedTuple):
    """Two moments can be compared only if they have the same `kind`."""

    to_the_second: datetime | time
    # The fraction of a second, without trailing zeros. It is text because datetime keeps only six digits.
    fraction: str = ""

    @property
    def kind(self) -> str:
        return "a date" if isinstance(self.to_the_second, datetime) else "a time of day"


def as_moment(value: Any) -> Moment | None:
    """A date alone is its midnight, and a time without an offset is in UTC."""
    if not isinstance(value, str):
        return None
    with suppress(ValueError):
        if parts := re.fullmatch(_DATE, value):
            moment = datetime.fromisoformat(value.upper())
            return Moment(moment.replace(microsecond=0, tzinfo=moment.tzinfo or UTC), _fraction(parts))
        if parts := re.fullmatch(_TIME_OF_DAY, value):
            return Moment(time.fromisoformat(value).replace(microsecond=0), _fraction(parts))
        if re.fullmatch(_HTTP_DATE, value):
            return Moment(parsedate_to_datetime(value))
    return None


def _fraction(parts: re.Match[str]) -> str:
    return (parts["fraction"] or "").rstrip("0")
