"""Converts nodes to the model's structs, listing every problem of shape with its place.

msgspec's own conversion stops at the first problem, knows no places, and cannot take a number as it was typed.
"""

from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple, TypeVar

from msgspec import inspect as types

from pytest_klaus.base.digits import Digits
from pytest_klaus.base.errors import Problem
from pytest_klaus.base.spelling import nearest
from pytest_klaus.flow.definition import BOOKKEEPING, Definition
from pytest_klaus.flow.key_remedies import remedy_for_key
from pytest_klaus.flow.source import Node
from pytest_klaus.language.number_settings import NumberKind, NumberTemplate
from pytest_klaus.language.template import has_placeholder, is_one_placeholder

D = TypeVar("D", bound=Definition)

_REFUSED: Any = object()
_WITH_FIELDS = (types.StructType, types.TypedDictType)
_NUMERIC = (types.IntType, types.FloatType)
_FITTING: dict[type, tuple[Any, ...]] = {
    dict: (types.StructType, types.TypedDictType, types.DictType),
    list: (types.ListType,),
    str: (types.StrType, types.LiteralType),
    bool: (types.BoolType, types.StrType, types.LiteralType),
    int: (types.IntType, types.FloatType, types.StrType, types.LiteralType),
    float: (types.FloatType, types.IntType, types.StrType, types.LiteralType),
    Digits: (types.FloatType, types.IntType, types.StrType, types.LiteralType),
    type(None): (),
}
_WANTED: dict[Any, str] = {
    types.StructType: "a mapping",
    types.TypedDictType: "a mapping",
    types.DictType: "a mapping",
    types.ListType: "a list",
    types.StrType: "text",
    types.BoolType: "true or false",
    types.IntType: "a whole number",
    types.FloatType: "a number",
}
_FOUND: dict[type, str] = {dict: "a mapping", list: "a list", str: "this text"}


class _Shape(NamedTuple):
    """What a key accepts: the type to convert to for each kind of YAML value, and the shapes of its parts."""

    options: list[Any]
    by_kind: dict[type, tuple[Any, Any]]
    # The numbers that a template may stand for here.
    by_template: NumberKind | None
    # Whether one template may stand for the whole mapping.
    takes_one_template: bool


@dataclass(slots=True)
class _Notes:
    problems: list[Problem]
    number_templates: int = 0


def convert(node: Node, model: type[D], what: str, problems: list[Problem]) -> D | None:
    """`node` as a `model`, less whatever was refused; None if it is not even a mapping."""
    converted = _convert(node, _root_shape(model), what, _Notes(problems))
    return None if converted is _REFUSED else converted


@cache
def _root_shape(model: type[Definition]) -> _Shape:
    return _shape(types.type_info(model), {})


def _alternatives(info: Any) -> list[Any]:
    if isinstance(info, types.Metadata):
        return _alternatives(info.type)
    if isinstance(info, types.UnionType):
        return [option for member in info.types for option in _alternatives(member)]
    return [] if isinstance(info, types.NoneType) else [info]


def _shape(info: Any, seen: dict[type, Any], *, takes_templates: bool = True) -> _Shape:
    every = _alternatives(info)
    options = [option for option in every if not getattr(option, "pattern", None)]
    by_kind = {}
    for kind, fitting in _FITTING.items():
        fits = [option for wanted in (types.AnyType, *fitting) for option in options if isinstance(option, wanted)]
        if fits:
            by_kind[kind] = (fits[0], _parts(fits[0], seen))
    numeric = by_kind[float][0] if float in by_kind and takes_templates else None
    by_template = _number_kind(numeric) if isinstance(numeric, _NUMERIC) else None
    return _Shape(options, by_kind, by_template, len(options) < len(every))


def _number_kind(info: types.IntType | types.FloatType) -> NumberKind:
    return NumberKind(isinstance(info, types.IntType), info.ge, info.le)


def _parts(info: Any, seen: dict[type, Any]) -> Any:
    """For a model: the field and shape of each key, and the keys that are required. Else the shape of its items."""
    if isinstance(info, _WITH_FIELDS):
        if info.cls not in seen:
            # Noted before it is filled in, since a type may hold itself.
            fields: dict[str, Any] = {}
            seen[info.cls] = fields, [field.encode_name for field in info.fields if field.required]
            takes_templates = getattr(info.cls, "takes_templates", True)
            for field in (field for field in _declared(info) if field.name not in BOOKKEEPING):
                fields[field.encode_name] = field.name, _shape(field.type, seen, takes_templates=takes_templates)
        return seen[info.cls]
    if isinstance(info, types.ListType | types.DictType):
        item = info.item_type if isinstance(info, types.ListType) else info.value_type
        shape = _shape(item, seen)
        # In a model's field None only means that the key is left out, but an item is always written.
        if isinstance(item, types.UnionType) and item.includes_none:
            shape.by_kind[type(None)] = types.AnyType(), None
        return shape
    return None


def _declared(info: Any) -> list[Any]:
    """The fields in the order of their declaration. msgspec sorts those of a TypedDict by name."""
    if isinstance(info, types.StructType):
        return list(info.fields)
    return sorted(info.fields, key=lambda field: list(info.cls.__annotations__).index(field.name))


def _convert(node: Node, shape: _Shape, what: str, notes: _Notes) -> Any:
    fit, problems = shape.by_kind.get(type(node.value)), notes.problems
    if fit is None:
        if shape.by_template and isinstance(node.value, str) and has_placeholder(node.value):
            notes.number_templates += 1
            return NumberTemplate(what, node.value, shape.by_template)
        if shape.takes_one_template and isinstance(node.value, str) and is_one_placeholder(node.value):
            return node.value
        if node.typed == "null" and any("null" in getattr(option, "values", ()) for option in shape.options):
            return "null"
        return _refuse(node, shape, what, problems)
    info, parts = fit
    kind = type(info)
    if kind is types.StructType:
        before = notes.number_templates
        values, flawed = _members(node, info.cls, parts[0], parts[1], what, notes)
        return info.cls(node=node, flawed=flawed, has_number_templates=notes.number_templates > before, **values)
    if kind is types.AnyType:
        return node.to_json(problems)
    if kind is types.TypedDictType:
        values, flawed = _members(node, info.cls, parts[0], parts[1], what, notes)
        return _REFUSED if flawed else {key: values[key] for key in parts[0] if key in values}
    value = node.typed if kind in (types.StrType, types.LiteralType) else node.value
    if kind in (types.StrType, types.ListType) and info.min_length and not value:
        problems.append(Problem(node.key_place, f"{what} is empty"))
        return _REFUSED
    if kind is types.ListType:
        items = [_convert(item, parts, f"an item of {what}", notes) for item in node.value]
        return [item for item in items if item is not _REFUSED]
    if kind is types.DictType:
        members = {key: _convert(member, parts, f'"{key}"', notes) for key, member in node.value.items()}
        return {key: member for key, member in members.items() if member is not _REFUSED}
    if kind is types.LiteralType and value not in info.values:
        return _refuse(node, shape, what, problems, nearest(str(value), info.values))
    return _number(node, _number_kind(info), shape, what, problems) if kind in _NUMERIC else value


def _number(node: Node, kind: NumberKind, shape: _Shape, what: str, problems: list[Problem]) -> Any:
    if not kind.has(node.value):
        return _refuse(node, shape, what, problems)
    if not kind.allows(node.value):
        problems.append(Problem(node.place, f"{what} must be {kind.bounds}"))
        return _REFUSED
    return int(node.value) if kind.is_whole else node.value


def _members(
    node: Node, model: Any, fields: dict[str, Any], required: list[str], what: str, notes: _Notes
) -> tuple[dict[str, Any], bool]:
    """The value of each field, and whether any was refused or is missing."""
    values, problems = {}, notes.problems
    misspelt = ""
    for key, member in node.value.items():
        if key not in fields:
            remedy = remedy_for_key(key, model.__name__, fields, node.value)
            problems.append(Problem(member.key_place, f'unknown key "{key}"', remedy))
            misspelt += remedy
            continue
        name, shape = fields[key]
        value = _convert(member, shape, f'"{key}"', notes)
        if value is not _REFUSED:
            values[name] = value
    flawed = len(values) < len(node.value)
    for key in required:
        name, shape = fields[key]
        if name not in values:
            values[name], flawed = [] if list in shape.by_kind else "", True
            if key not in node.value and f'"{key}"' not in misspelt:
                problems.append(Problem(node.key_place, f'{what} lacks "{key}"'))
    return values, flawed


def _keys_of(shape: _Shape) -> str:
    """The first few keys that a mapping takes, required ones first, for a hint."""
    info, parts = shape.by_kind.get(dict, (None, None))
    if not isinstance(info, _WITH_FIELDS):
        return ""
    return ", ".join(sorted(parts[0], key=lambda key: key not in (*parts[1], "path"))[:4])


def _refuse(node: Node, shape: _Shape, what: str, problems: list[Problem], remedy: str = "") -> Any:
    names = (
        str(name)
        for option in shape.options
        for name in (option.values if isinstance(option, types.LiteralType) else [_WANTED[type(option)]])
    )
    wanted = " or ".join(dict.fromkeys(names))
    if node.typed == "" and node.value is None:
        problems.append(Problem(node.key_place, f"{what} has no value; it must be {wanted}"))
        return _REFUSED
    found = _FOUND.get(type(node.value), node.typed)
    if isinstance(node.value, dict) and list in shape.by_kind:
        keys = _keys_of(shape.by_kind[list][1])
        remedy = 'start each item with "- "' + (f"; an item has keys such as {keys}" if keys else "")
    elif isinstance(node.value, dict) and what == '"cookies"':
        remedy = "this turns the jar on or off; to send cookies of your own, write a Cookie header"
    elif isinstance(node.value, str) and shape.takes_one_template:
        remedy = 'write NAME: VALUE below it, or one template that gives an object, as in "{{name}}"'
    elif isinstance(node.value, str) and int in shape.by_kind and node.value.isdigit():
        remedy = "remove the quotes"
    elif not remedy and (keys := _keys_of(shape)):
        remedy = f"it has keys such as {keys}"
    place = node.key_place if node.typed is None else node.place
    problems.append(Problem(place, f"{what} must be {wanted}, not {found}", remedy))
    return _REFUSED
