"""The tables of all filters, tests and methods, and the definitions of the tests."""

from collections.abc import Callable, Collection
from typing import Any

from pytest_klaus.base.spelling import nearest
from pytest_klaus.base.values import json_equal
from pytest_klaus.language.expressions import data_filters, list_filters, text_filters
from pytest_klaus.language.expressions.arithmetic import Number, calculate
from pytest_klaus.language.expressions.comparisons import COMPARISONS
from pytest_klaus.language.expressions.functions import Function, FunctionTable
from pytest_klaus.language.expressions.kinds import ExpressionError, Missing, kind

FILTERS = FunctionTable(text_filters.FILTERS | list_filters.FILTERS | data_filters.FILTERS)
METHODS = FunctionTable(text_filters.METHODS | list_filters.METHODS)
TESTS = FunctionTable()

# The filters and tests that accept a missing value.
DEFAULTS = ("default", "d")
PRESENCE_TESTS = ("defined", "undefined")
# These apply a test to each item. Like `map`, they are implemented in evaluation.py.
SELECTIONS = ("select", "reject", "selectattr", "rejectattr")
# On text these make new secrets ("derives"). On a list or an object they only return whole items ("picks").
PICK_FROM_LISTS = ("list", "first", "last", "reverse")


@FILTERS.add(" ".join(DEFAULTS))
def _default(value: Any, default_value: Any = "", boolean: bool = False) -> Any:
    return default_value if type(value) is Missing or (boolean and not value) else value


def _test(names: str, holds: Callable[[Any], bool]) -> None:
    @TESTS.add(names)
    def test(value: Any) -> bool:
        return holds(value)


def _comparison(names: str, holds: Callable[[Any, Any], bool]) -> None:
    @TESTS.add(names)
    def test(value: Any, other: Any) -> bool:
        return holds(value, other)


_test("defined", lambda value: type(value) is not Missing)
_test("undefined", lambda value: type(value) is Missing)
_test("none null", lambda value: value is None)
_test("true", lambda value: value is True)
_test("false", lambda value: value is False)
_test("boolean", lambda value: isinstance(value, bool))
_test("number", lambda value: kind(value) == "a number")
_test("integer", lambda value: type(value) is int)
_test("float", lambda value: isinstance(value, float))
_test("string", lambda value: isinstance(value, str))
_test("mapping", lambda value: isinstance(value, dict))
_test("sequence", lambda value: isinstance(value, list))
_test("iterable", lambda value: isinstance(value, list | dict | str))
_test("lower", lambda value: isinstance(value, str) and value.islower())
_test("upper", lambda value: isinstance(value, str) and value.isupper())
_comparison("eq equalto ==", COMPARISONS["eq"])
_comparison("ne !=", COMPARISONS["ne"])
_comparison("gt greaterthan >", COMPARISONS["gt"])
_comparison("ge >=", COMPARISONS["gteq"])
_comparison("lt lessthan <", COMPARISONS["lt"])
_comparison("le <=", COMPARISONS["lteq"])
_comparison("in", COMPARISONS["in"])
_comparison("sameas", json_equal)


@TESTS.add("divisibleby")
def _divisibleby(value: Number, num: Number) -> bool:
    return calculate("%", value, num) == 0


@TESTS.add("even")
def _even(value: int) -> bool:
    return value % 2 == 0


@TESTS.add("odd")
def _odd(value: int) -> bool:
    return value % 2 == 1


def _unknown(what: str, name: str, known: Collection[str]) -> ExpressionError:
    return ExpressionError(f'unknown {what} "{name}"; {nearest(name, known) or "known: " + ", ".join(sorted(known))}')


def filter_named(name: str) -> Function:
    if name in FILTERS:
        return FILTERS[name]
    if name in METHODS:
        raise ExpressionError(f'unknown filter "{name}"; write it as a method: value.{name}(...)')
    if name == "map" or name in SELECTIONS:
        raise ExpressionError(f'"map" cannot apply "{name}"')
    raise _unknown("filter", name, [*FILTERS, "map", *SELECTIONS])


def test_named(name: str) -> Function:
    if name not in TESTS:
        raise _unknown("test", name, TESTS)
    return TESTS[name]


def method_named(name: str) -> Function:
    if name not in METHODS:
        remedy = f'write "| {name}"' if name in FILTERS else f"the only methods are {', '.join(sorted(METHODS))}"
        raise ExpressionError(f'the method "{name}" cannot be called; {remedy}')
    return METHODS[name]
