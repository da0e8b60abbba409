"""The filters of a plain placeholder, which need no Jinja. Expressions have these too, and many more."""

import base64
from collections.abc import Callable
from typing import Any, NamedTuple
from urllib.parse import quote

from pytest_klaus.base.values import as_number, plain_text


class Filter(NamedTuple):
    key: str
    # Raises ValueError, whose message is shown after the variable's name.
    apply: Callable[[Any], Any]
    # Whether "{{name | filter}}" as a whole string gives a JSON value rather than text.
    keeps_type: bool = False
    # Whether it is refused in a placeholder that has other text around it.
    must_stand_alone: bool = False


def _number(value: Any) -> Any:
    if (number := as_number(value)) is None:
        raise ValueError("does not hold a number")
    return number


def _bytes(value: Any) -> bytes:
    return value if isinstance(value, bytes) else plain_text(value).encode("utf-8", "replace")


_TABLE = (
    Filter("typed", lambda value: value, keeps_type=True, must_stand_alone=True),
    Filter("number", _number, keeps_type=True),
    Filter("urlencode", lambda value: quote(_bytes(value), safe="")),
    Filter("base64", lambda value: base64.b64encode(_bytes(value)).decode()),
)
FILTERS = {entry.key: entry for entry in _TABLE}
