"""URL-encodes a query or a form. Sending a request and exporting it as curl or HAR share this."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any
from urllib.parse import quote_plus

from pytest_klaus.base.values import as_text


def one_by_one(fields: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    """Yields (name, value) pairs, with one pair for each item of a list."""
    for name, given in fields.items():
        yield from ((name, value) for value in (given if isinstance(given, list) else [given]))


def form_text(fields: Mapping[str, Any], *, safe: str = "", quote: Callable[..., str] = quote_plus) -> str:
    """A value of None gives the name without `=`."""

    def encoded(value: Any) -> str:
        return quote(as_text(value), safe, errors="replace")

    return "&".join(
        [encoded(name) if value is None else f"{encoded(name)}={encoded(value)}" for name, value in one_by_one(fields)]
    )
