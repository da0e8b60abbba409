"""What a user's function returned, as JSON."""

import math
from collections.abc import Iterable, Mapping, Set
from dataclasses import fields, is_dataclass
from decimal import Decimal
from itertools import islice
from os import PathLike
from typing import Any

import msgspec

from pytest_klaus.base import digits
from pytest_klaus.base.values import MAX_JSON_DEPTH, plain_text

_MAX_ITEMS = 1_000_000


def result_as_json(value: Any, depth: int = 0) -> Any:
    """Raises ValueError with what has no such form. Nothing is turned into its `repr`, which could match by chance."""
    if depth > MAX_JSON_DEPTH:
        raise ValueError(f"a value that is nested deeper than the limit of {MAX_JSON_DEPTH} levels")
    if value is None or type(value) in (str, int, bool):
        return value
    if isinstance(value, float | Decimal):
        if not math.isfinite(value):
            raise ValueError(f"the number {value}")
        return digits.from_text(str(value)) if isinstance(value, Decimal) else digits.from_python(float(value))
    if callable(dump := getattr(value, "model_dump", None)) and not isinstance(value, type):
        return result_as_json(dump(mode="json"), depth + 1)
    # A database's row is no Mapping, but has keys.
    row = getattr(value, "_mapping", value)
    if isinstance(row, Mapping) or (callable(getattr(row, "keys", None)) and hasattr(row, "__getitem__")):
        keys = row.keys()
        return {_key(key): result_as_json(row[key], depth + 1) for key in keys}
    if isinstance(value, Iterable) and not isinstance(value, str | bytes | bytearray):
        items = list(islice(value, _MAX_ITEMS + 1))
        if len(items) > _MAX_ITEMS:
            raise ValueError(f"more items than the limit of {_MAX_ITEMS:,}")
        return [
            result_as_json(item, depth + 1) for item in (sorted(items, key=str) if isinstance(value, Set) else items)
        ]
    if isinstance(value, PathLike):
        return str(value)
    if is_dataclass(value) and not isinstance(value, type):
        return {field.name: result_as_json(getattr(value, field.name), depth + 1) for field in fields(value)}
    try:
        return result_as_json(msgspec.to_builtins(value), depth + 1)
    except TypeError:
        raise ValueError(f"an object of the type {type(value).__name__}") from None


def _key(key: Any) -> str:
    return plain_text(result_as_json(key))
