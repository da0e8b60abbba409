"""What fixtures give, which may be any Python object, as templates see it."""

import inspect
from collections.abc import Iterable, Mapping
from itertools import islice
from types import AsyncGeneratorType, CodeType, CoroutineType, FrameType, GeneratorType, TracebackType
from typing import Any

import msgspec

from pytest_klaus.base import digits
from pytest_klaus.base.digits import Digits
from pytest_klaus.base.errors import StepError
from pytest_klaus.base.values import ABSENT, for_python, with_floats
from pytest_klaus.engine.variables.python_values import result_as_json

# Templates may not read these: their public attributes, such as `gi_frame`, lead into the interpreter.
_INTERNALS = (GeneratorType, AsyncGeneratorType, CoroutineType, FrameType, TracebackType, CodeType)
# One more than the most items that a result may have, so that passing the limit is noticed.
_MAX_YIELDED = 1_000_001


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
    """A fixture may give any object: a path, a date, a dataclass."""

    def plain(odd: Any) -> Any:
        if isinstance(odd, Mapping):
            return dict(odd)
        if not any("__str__" in vars(base) for base in type(odd).__mro__[:-1]):
            raise TypeError
        return str(odd)

    try:
        return with_floats(
            digits.from_python, msgspec.to_builtins(value, builtin_types=(Digits,), enc_hook=plain, str_keys=True)
        )
    except (TypeError, RecursionError):
        kind = type(value).__name__
        remedy = f"call it, as in {name}()" if callable(value) else "name one of its attributes"
        raise StepError(f'the variable "{name}" ({kind}) has no form as text; {remedy}') from None


def call(name: str, function: Any, arguments: list[Any], named: dict[str, Any], *, has_secret: bool) -> Any:
    """The result as JSON. An exception may quote any piece of an argument, so with a secret its text is left out."""
    try:
        result = function(*for_python(arguments), **for_python(named))
        # A generator runs as it is read, so it is read here, where its exceptions are caught.
        result = list(islice(result, _MAX_YIELDED)) if inspect.isgenerator(result) else result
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


class Same:
    """Equal only for one and the same object, which it keeps alive so that its id is not given to another."""

    def __init__(self, value: object) -> None:
        self._value = value

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Same) and self._value is other._value

    def __hash__(self) -> int:
        return id(self._value)
