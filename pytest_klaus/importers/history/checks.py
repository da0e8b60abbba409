"""The assertions that a recorded response suggests."""

import re
from collections.abc import Iterator
from typing import Any

from pytest_klaus.base.values import is_number
from pytest_klaus.compare.ids import is_gibberish
from pytest_klaus.compare.text_formats import NAMES_A_TIME
from pytest_klaus.features.drift.shapes import Shape, answer_shape
from pytest_klaus.importers.captures import is_id_name
from pytest_klaus.importers.names import json_path
from pytest_klaus.model.records import MASK, StepRecord

_SHORT_WORDS = re.compile(r"[^\W\d](?:[^\W\d]|[ -]){0,29}")
_SMALL = 1000
_MAX_VALUES = 30


def assertions_for(record: StepRecord, depth: str) -> dict[str, Any]:
    """`depth` is status, schema or values."""
    assert record.response is not None
    found: dict[str, Any] = {"status": record.response.status}
    body, shape = record.response.body, answer_shape(record)
    if depth != "status" and isinstance(body, dict | list) and shape and shape.body:
        found["bodySchema"] = _schema(shape.body)
        if depth == "values" and (values := list(_values(body, ()))[:_MAX_VALUES]):
            found["body"] = values
    return found


def _schema(shape: Shape) -> dict[str, Any]:
    """Where only null was seen, anything may come."""
    types = sorted(shape.possible_types)
    if types in ([], ["null"]):
        return {}
    schema: dict[str, Any] = {"type": types if types[1:] else types[0]}
    if members := {name: member for name, member in (shape.members or {}).items() if MASK not in name}:
        schema["required"] = [name for name, member in members.items() if not member.optional]
        schema["properties"] = {name: _schema(member) for name, member in members.items()}
    elif shape.by_id:
        schema["additionalProperties"] = _schema(shape.by_id)
    schema["items"] = _schema(shape.items) if shape.items else None
    return {key: value for key, value in schema.items() if value}


def _values(value: Any, keys: tuple[str, ...]) -> Iterator[dict[str, Any]]:
    """Not those in lists, whose order and length vary."""
    if isinstance(value, dict):
        for name, member in value.items():
            if re.fullmatch(r"[^\W\d]\D*", name) and MASK not in name:
                yield from _values(member, (*keys, name))
    elif keys and (isinstance(value, bool) or _is_steady(keys[-1], value)):
        yield {"path": json_path(keys), "equals": value}


def _is_steady(name: str, value: Any) -> bool:
    if is_id_name(name) or NAMES_A_TIME.search(name):
        return False
    if isinstance(value, str):
        return bool(_SHORT_WORDS.fullmatch(value)) and not is_gibberish([value])
    return is_number(value) and abs(value) < _SMALL
