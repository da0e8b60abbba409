"""`mask.members`: makes secrets of the values under given names, wherever a request or a response has them."""

from collections.abc import Collection, Iterator, Set
from typing import Any
from urllib.parse import unquote_plus

from pytest_klaus.credentials import MEMBER, PAIR
from pytest_klaus.masking.numbers import declare_secret
from pytest_klaus.masking.secrets import Secrets
from pytest_klaus.records import MASK, StepRecord
from pytest_klaus.values import leaves, parse_json


def learn_members(value: Any, names: Collection[str], secrets: Secrets) -> None:
    for found in _named(value, {name.lower() for name in names}):
        # A stored or replayed body already has the mask in its place.
        if any(leaf != MASK for leaf in leaves(found)):
            declare_secret(found, secrets)


def exchanged_values(record: StepRecord) -> list[Any]:
    """All that was sent and received, without the record's own field names, which `mask.members` must not match."""
    values: list[Any] = [record.request and record.request.url, record.response and record.response.text]
    for side in record.sides.values():
        values += side.body, side.body_start, *side.headers.values()
    return [*values, record.redirects, *(event.data for event in record.events or ())]


def _named(value: Any, names: Set[str]) -> Iterator[Any]:
    if isinstance(value, dict):
        for key, member in value.items():
            yield from [member] if key.lower() in names else _named(member, names)
    elif isinstance(value, list):
        for item in value:
            yield from _named(item, names)
    elif isinstance(value, str):
        yield from _in_text(value, names)


def _in_text(text: str, names: Set[str]) -> Iterator[Any]:
    """Text may be JSON, whole or cut short, a form, or a URL with a query."""
    if text.lstrip().startswith(("{", "[")) and isinstance(parsed := parse_json(text), dict | list):
        yield from _named(parsed, names)
        return
    if "=" in text:
        for name, value in PAIR.findall(text):
            if name.lower() in names:
                yield from (value, unquote_plus(value))
    if '"' in text:
        yield from (quoted or number for name, quoted, number in MEMBER.findall(text) if name.lower() in names)
