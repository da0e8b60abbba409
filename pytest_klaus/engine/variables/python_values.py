"""Python objects as JSON: what fixtures give, and what their functions return."""

import inspect
import math
from collections.abc import Iterable, Mapping, Set
from dataclasses import fields, is_dataclass
from decimal import Decimal
from functools import partial
from itertools import islice
from os import PathLike
from types import AsyncGeneratorType, CodeType, CoroutineType, FrameType, GeneratorType, TracebackType
from typing import Any

import msgspec

from pytest_klaus.base import digits
from pytest_klaus.base.digits import Digits
from pytest_klaus.base.errors import StepError
from pytest_klaus.base.values import ABSENT, MAX_JSON_DEPTH, for_python, plain_text

# Templates may not read these: their public attributes, such as `gi_frame`, lead into the interpreter.
_INTERNALS = (GeneratorType, AsyncGeneratorType, CoroutineType, FrameType, TracebackType, CodeType)
_MAX_ITEMS = 1_000_000


def reach(value: Any, steps: Iterable[str]) -> Any:
    """The member that `steps` lead to, or ABSENT. Never a method, nor a private attribute."""
    for step in steps:
        if isinstance(value, Mapping):
            value = value.get(step, ABSENT)
        elif isinstance(value, list | tuple) and step.isdecimal():
            value = value[int(step)] if int(step) < len(value) else ABSENT
        elif step.startswith("_") or isinstance(value, _INTERNALS) or callable(value := getattr(value, step, ABSENT)):
            return ABSENT
    return value


def as_json(name: str, value: Any) -> Any:
    """A variable may be any object that has a form as text, such as a URL or an address."""
    try:
        return _json(value, is_variable=True)
    except (ValueError, TypeError):
        kind = type(value).__name__
        remedy = f"call it, as in {name}()" if callable(value) else "name one of its attributes"
        raise StepError(f'the variable "{name}" ({kind}) has no form as text; {remedy}') from None


def result_as_json(value: Any) -> Any:
    """Raises ValueError with what has no such form. No result is taken as its text, which could match by chance."""
    return _json(value, is_variable=False)


def _json(value: Any, depth: int = 0, *, is_variable: bool) -> Any:
    if depth > MAX_JSON_DEPTH:
        raise ValueError(f"a value that is nested deeper than the limit of {MAX_JSON_DEPTH} levels")
    if value is None or type(value) in (str, int, bool, Digits):
        return value
    inner = partial(_json, depth=depth + 1, is_variable=is_variable)
    if isinstance(value, float | Decimal):
        if not (is_variable or math.isfinite(value)):
            raise ValueError(f"the number {value}")
        if isinstance(value, Decimal):
            return str(value) if is_variable else digits.from_text(str(value))
        return digits.from_python(float(value))
    # A variable may be a mock, which has every attribute, or an iterator, which must not be used up.
    if callable(getattr(type(value) if is_variable else value, "model_dump", None)) and not isinstance(value, type):
        return inner(value.model_dump(mode="json"))
    row = value if is_variable else getattr(value, "_mapping", value)
    is_database_row = not is_variable and callable(getattr(row, "keys", None)) and hasattr(row, "__getitem__")
    if isinstance(row, Mapping) or is_database_row:
        return {plain_text(inner(key)): inner(row[key]) for key in row.keys()}  # noqa: SIM118
    if isinstance(value, list | tuple if is_variable else Iterable) and not isinstance(value, str | bytes | bytearray):
        items: Any = value if is_variable else list(islice(value, _MAX_ITEMS + 1))
        if len(items) > _MAX_ITEMS and not is_variable:
            raise ValueError(f"more items than the limit of {_MAX_ITEMS:,}")
        return [*map(inner, sorted(items, key=str) if isinstance(value, Set) else items)]
    if is_dataclass(value) and not isinstance(value, type):
        members = ((field.name, getattr(value, field.name, msgspec.UNSET)) for field in fields(value))
        return {name: inner(member) for name, member in members if member is not msgspec.UNSET}

    def plain(odd: Any) -> Any:
        has_text = is_variable and any("__str__" in vars(base) for base in type(odd).__mro__[:-1])
        if not (has_text or isinstance(odd, Mapping | PathLike)):
            raise ValueError(f"an object of the type {type(odd).__name__}")
        return dict(odd) if isinstance(odd, Mapping) else str(odd)

    return inner(msgspec.to_builtins(value, enc_hook=plain))


def call(name: str, function: Any, arguments: list[Any], named: dict[str, Any], *, has_secret: bool) -> Any:
    """The result as JSON. An exception may quote any piece of an argument, so with a secret its text is left out."""
    try:
        result = function(*for_python(arguments), **for_python(named))
        # A generator runs as it is read, so it is read here, where its exceptions are caught.
        result = list(islice(result, _MAX_ITEMS + 1)) if inspect.isgenerator(result) else result
    except Exception as error:
        said = f": {error}" if str(error) else ""
        said = ", whose text is not shown since an argument is secret" if has_secret and said else said
        raise StepError(f"{name}() raised {type(error).__name__}{said}") from None
    if inspect.iscoroutine(result):
        result.close()
        raise StepError(f"{name}() is async, which an expression cannot wait for; use a call step")
    try:
        return result_as_json(result)
    except ValueError as error:
        raise StepError(f"{name}() returned {error}, which JSON cannot hold") from None


class ByIdentity:
    """Equal only for one and the same object, which it keeps alive so that its id is not given to another."""

    def __init__(self, value: object) -> None:
        self._value = value

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ByIdentity) and self._value is other._value

    def __hash__(self) -> int:
        return id(self._value)
