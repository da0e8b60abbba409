"""Filters and methods on lists and objects. Unlike Jinja's, they are case-sensitive by default and return lists."""

import itertools
import random
from collections.abc import Callable
from typing import Any, Literal

from jinja2 import filters

from pytest_klaus.base.values import hashable
from pytest_klaus.language.expressions import limits
from pytest_klaus.language.expressions.arithmetic import Number, total
from pytest_klaus.language.expressions.comparisons import check_order
from pytest_klaus.language.expressions.functions import Function, FunctionTable, Items, Members, Series, Sized
from pytest_klaus.language.expressions.kinds import ExpressionError, Missing, kind, member, present
from pytest_klaus.language.expressions.text_filters import as_string

FILTERS = FunctionTable()
METHODS = FunctionTable()

_NO_DEFAULT: Any = object()


def attribute_of(item: Any, attribute: str | None, default: Any = _NO_DEFAULT) -> Any:
    """`attribute` is a dotted path."""
    found = item
    for step in attribute.split(".") if attribute is not None else ():
        found = member(found, int(step) if isinstance(found, list) and step.isdecimal() else step)
    if type(found) is not Missing:
        return found
    return Missing(f"an item, which is {kind(item)}, lacks that attribute") if default is _NO_DEFAULT else default


def _keys(items: list[Any], attribute: str | None, case_sensitive: bool, default: Any = _NO_DEFAULT) -> list[Any]:
    keys = items if attribute is None else [present(attribute_of(item, attribute, default)) for item in items]
    return keys if case_sensitive else [key.lower() if isinstance(key, str) else key for key in keys]


def _in_order(keys: list[Any]) -> list[Any]:
    for example in {type(key): key for key in keys}.values():
        check_order(keys[0], example)
    return keys


@FILTERS.add("length count")
def _length(value: Sized) -> int:
    return len(value)


@FILTERS.add("list", "derives")
def _list(value: Sized) -> list[Any]:
    limits.allow(items=len(value))
    return list(value)


@FILTERS.add("first", "derives")
def _first(value: Series) -> Any:
    return value[0] if value else Missing('"first" has nothing to take: it is empty')


@FILTERS.add("last", "derives")
def _last(value: Series) -> Any:
    return value[-1] if value else Missing('"last" has nothing to take: it is empty')


@FILTERS.add("reverse", "derives")
def _reverse(value: Series) -> Any:
    return value[::-1]


@FILTERS.add("random")
def _random(value: Items) -> Any:
    return random.choice(value) if value else Missing('"random" has nothing to take: it is empty')


@FILTERS.add("join", "embeds")
def _join(value: Items, d: str = "", attribute: str | None = None) -> str:
    items = _keys(value, attribute, True)
    limits.allow_copies(items)
    texts = [as_string(item) for item in items]
    limits.allow(characters=sum(map(len, texts)) + len(d) * (len(texts) - 1))
    return d.join(texts)


@FILTERS.add("sort")
def _sort(value: Items, reverse: bool = False, case_sensitive: bool = True, attribute: str | None = None) -> Any:
    paths: list[Any] = [None] if attribute is None else [path.strip() for path in attribute.split(",")]
    limits.allow(items=len(paths) * len(value))
    keys = list(zip(*(_in_order(_keys(value, path, case_sensitive)) for path in paths), strict=True))
    return [value[index] for index in sorted(range(len(value)), key=keys.__getitem__, reverse=reverse)]


@FILTERS.add("unique")
def _unique(value: Items, case_sensitive: bool = True, attribute: str | None = None) -> list[Any]:
    firsts: dict[Any, Any] = {}
    for key, item in zip(_keys(value, attribute, case_sensitive), value, strict=True):
        firsts.setdefault(hashable(key), item)
    return list(firsts.values())


def _extreme(choose: Callable[..., Any]) -> Callable[..., Any]:
    def extreme(value: Items, case_sensitive: bool = True, attribute: str | None = None) -> Any:
        if not value:
            return Missing(f'"{choose.__name__}" has nothing to take: it is empty')
        keys = _in_order(_keys(value, attribute, case_sensitive))
        return value[choose(range(len(value)), key=keys.__getitem__)]

    return extreme


FILTERS.add("min")(_extreme(min))
FILTERS.add("max")(_extreme(max))


@FILTERS.add("sum", "counts")
def _sum(value: Items, attribute: str | None = None, start: Number = 0) -> Number:
    return total([start, *_keys(value, attribute, True)])


@FILTERS.add("groupby")
def _groupby(value: Items, attribute: str, default: Any = _NO_DEFAULT, case_sensitive: bool = True) -> list[Any]:
    keys = _in_order(_keys(value, attribute, case_sensitive, default))
    order = sorted(range(len(value)), key=keys.__getitem__)
    groups = ([value[index] for index in group] for _, group in itertools.groupby(order, keys.__getitem__))
    return [{"grouper": attribute_of(group[0], attribute, default), "list": group} for group in groups]


def _check_count(name: str, count: int, fill_with: Any) -> None:
    if count < 1:
        raise ExpressionError(f'"{name}" needs a count of 1 or more')
    limits.allow_copies([fill_with], count)


@FILTERS.add("batch")
def _batch(value: Items, linecount: int, fill_with: Any = None) -> list[Any]:
    _check_count("batch", linecount, fill_with)
    return list(filters.do_batch(value, linecount, fill_with))


@FILTERS.add("slice")
def _slice(value: Items, slices: int, fill_with: Any = None) -> list[Any]:
    _check_count("slice", slices, fill_with)
    return list(filters.sync_do_slice(value, slices, fill_with))


@FILTERS.add("items")
@METHODS.add("items")
def _items(value: Members) -> list[Any]:
    return [list(pair) for pair in value.items()]


@FILTERS.add("dictsort")
def _dictsort(
    value: Members, case_sensitive: bool = True, by: Literal["key", "value"] = "key", reverse: bool = False
) -> Any:
    return _sort(_items(value), reverse, case_sensitive, "0" if by == "key" else "1")


@METHODS.add("keys")
def _names(value: Members) -> list[str]:
    return list(value)


@METHODS.add("values")
def _values(value: Members) -> list[Any]:
    return list(value.values())


@METHODS.add("get")
def _get(value: Members, key: str, default: Any = None) -> Any:
    return value.get(key, default)


def _range(start: int, stop: int | None = None, step: int = 1) -> list[int]:
    if step == 0:
        raise ExpressionError('"range" needs a step other than 0')
    numbers = range(start) if stop is None else range(start, stop, step)
    count = len(numbers[: limits.MAX_ITEMS + 1])
    limits.allow(items=count)
    limits.allow(characters=count * len(str(max(abs(start), abs(stop or 0)))))
    return list(numbers)


RANGE = Function("range", _range, "counts")
