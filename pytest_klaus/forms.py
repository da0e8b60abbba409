"""The fields of a query or a form as text: for sending them, and for the exports that repeat a step."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any
from urllib.parse import quote_plus

from pytest_klaus.values import as_text


def one_by_one(fields: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    """A list repeats its name. That holds for recorded headers and parts too."""
    for name, given in fields.items():
        yield from ((name, value) for value in (given if isinstance(given, list) else [given]))


def form_text(fields: Mapping[str, Any], *, safe: str = "", quote: Callable[..., str] = quote_plus) -> str:
    """None gives the bare name."""

    def encoded(value: Any) -> str:
        return quote(as_text(value), safe, errors="replace")

    return "&".join(
        [encoded(name) if value is None else f"{encoded(name)}={encoded(value)}" for name, value in one_by_one(fields)]
    )
