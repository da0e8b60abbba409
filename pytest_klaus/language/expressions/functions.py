"""Wraps a filter, test or method, and checks its arguments against its annotations."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Annotated, Any, Literal, get_args, get_origin

from pytest_klaus.base.spelling import nearest
from pytest_klaus.base.values import as_text, is_number, plain_text
from pytest_klaus.language.expressions import limits
from pytest_klaus.language.expressions.arithmetic import Number, rounded
from pytest_klaus.language.expressions.kinds import ExpressionError, kind, number_hint

# How a result depends on a secret among the arguments:
#   "picks"    no new secret: whole input values (sort), a length, a boolean, or a JWT's claims
#   "embeds"   text that contains the inputs unchanged (join, json)
#   "derives"  a new secret: transformed text (upper, sha256), or a number parsed from text
#   "counts"   like "derives", but numbers under four characters are not secret (sum, fromjson)
Secrecy = Literal["picks", "embeds", "derives", "counts"]


def _text(value: Any) -> str:
    if not (isinstance(value, str) or is_number(value)):
        raise ExpressionError(f"text, not {kind(value)}")
    return plain_text(value)


def _data(value: Any) -> bytes:
    """A list or an object gives the same bytes as when it is sent as a body, so that a signature matches."""
    if value is None:
        raise ExpressionError("text, not null")
    if isinstance(value, list | dict):
        limits.allow_copies(value)
    return value if isinstance(value, bytes) else as_text(value).encode("utf-8", "replace")


def _whole(value: Any) -> int:
    if not is_number(value):
        raise ExpressionError(f"a whole number, not {kind(value)}{number_hint(value)}")
    if isinstance(value, float) and not value.is_integer():
        raise ExpressionError("a whole number, not a fraction")
    return value if isinstance(value, int) else int(rounded(value, 0, "ROUND_DOWN"))


def _of_kind(*wanted: str) -> Callable[[Any], Any]:
    def check(value: Any) -> Any:
        if kind(value) not in wanted:
            hint = number_hint(value) if "a number" in wanted else ""
            raise ExpressionError(f"{' or '.join(wanted)}, not {kind(value)}{hint}")
        return value

    return check


Items = Annotated[list[Any], _of_kind("a list")]
Members = Annotated[dict[str, Any], _of_kind("an object")]
Series = Annotated[list[Any] | str, _of_kind("a list", "text")]
Sized = Annotated[list[Any] | dict[str, Any] | str, _of_kind("a list", "an object", "text")]

_CHECKS: dict[Any, Callable[[Any], Any]] = {
    str: _text,
    bytes: _data,
    int: _whole,
    bool: _of_kind("a boolean"),
    Number: _of_kind("a number"),
    str | None: lambda value: None if value is None else _text(value),
    int | None: lambda value: None if value is None else _whole(value),
}


def _checked(annotation: Any, value: Any) -> Any:
    """Raises ExpressionError, whose message completes the sentence "the filter needs ..."."""
    if get_origin(annotation) is Annotated:
        return get_args(annotation)[1](value)
    if get_origin(annotation) is Literal:
        if value not in get_args(annotation):
            raise ExpressionError(f"one of {', '.join(get_args(annotation))}")
        return value
    return value if annotation is Any else _CHECKS[annotation](value)


class Function:
    def __init__(self, name: str, call: Callable[..., Any], secrecy: Secrecy = "picks") -> None:
        self.name = name
        self.secrecy = secrecy
        self._call = call

    @cached_property
    def _signature(self) -> inspect.Signature:
        return inspect.signature(self._call)

    def __call__(self, arguments: Sequence[Any], named: Mapping[str, Any]) -> Any:
        bound = self.bind(arguments, named)
        return self._call(*bound.args, **bound.kwargs)

    def bind(self, arguments: Sequence[Any], named: Mapping[str, Any]) -> inspect.BoundArguments:
        """Checks and converts the arguments. At load time, `...` stands for one whose value is not known yet."""
        parameters = self._signature.parameters
        try:
            bound = self._signature.bind(*arguments, **named)
        except TypeError:
            raise self._misused(arguments, named) from None
        for position, (name, value) in enumerate(bound.arguments.items()):
            try:
                bound.arguments[name] = value if value is ... else _checked(parameters[name].annotation, value)
            except ExpressionError as error:
                what = f'"{name}" of "{self.name}"' if position else f'"{self.name}"'
                raise ExpressionError(f"{what} needs {error}") from None
        return bound

    def _misused(self, arguments: Sequence[Any], named: Mapping[str, Any]) -> ExpressionError:
        known = [name for name in self._signature.parameters if name != "value"]
        listing = f"it takes {', '.join(known) or 'no arguments'}"
        for name in (name for name in named if name not in known):
            return ExpressionError(f'"{self.name}" has no argument "{name}"; {nearest(name, known) or listing}')
        for name, parameter in list(self._signature.parameters.items())[len(arguments) :]:
            if parameter.default is parameter.empty and name not in named:
                return ExpressionError(f'"{self.name}" lacks its argument "{name}"')
        return ExpressionError(f'"{self.name}" has too many arguments; {listing}')


class FunctionTable(dict[str, Function]):
    def add(self, names: str, secrecy: Secrecy = "picks") -> Callable[[Callable[..., Any]], Callable[..., Any]]:
        def register(call: Callable[..., Any]) -> Callable[..., Any]:
            self.update({name: Function(name, call, secrecy) for name in names.split()})
            return call

        return register
