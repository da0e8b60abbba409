"""The shape of a step's answer: its status, members, types and formats, without its values.

It is taken from the masked record, so a stored line gives the shape that its step had when it ran.
"""

import zlib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import chain
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from pytest_klaus.base import lazy
from pytest_klaus.base.digits import Digits
from pytest_klaus.base.paths import joined, member_path, steps_of
from pytest_klaus.base.values import ABSENT, dump_json
from pytest_klaus.compare.record_view import RecordView
from pytest_klaus.compare.text_formats import EMPTY, FORMATS, MASKED, TEXT, format_of, is_id
from pytest_klaus.masking.masked_values import may_be_number
from pytest_klaus.model.records import StepRecord

# The type of a masked value that may have been a number or a string.
IN_DOUBT = "masked"
# The key, among a stream's shapes, of the shape of all its items together.
ALL_ITEMS = ""

# A larger object is a table, whatever its keys look like.
_MAX_MEMBERS = 200
_MAX_DEPTH = 40
_MAX_LABELS = 50
_LABEL_MEMBERS = ("type", "kind", "event", "op", "__typename", "msg_type")
_LABEL = lazy.pattern(r"(?:[^\W\d]|[-*./: ]){1,60}\d{0,2}")
_OWN_NAMES = ("id", "key", "slug", "name")


class _Masked(str):
    """Stands in for masked text that is known to have been text."""


_MASKED_TEXT = _Masked()
_TYPES: dict[type, str] = {dict: "object", list: "array", str: "string", _Masked: "string", bool: "boolean"}
_TYPES |= {int: "number", float: "number", Digits: "number", type(None): "null"}


class Shape(Struct, omit_defaults=True, rename="camel", frozen=True, gc=False):
    """The shape of all values at one path, such as `items[*].id`. Without types, nothing is known."""

    types: tuple[str, ...] = ()
    # The formats of its strings, such as uuid or date.
    formats: tuple[str, ...] = ()
    # For a member: whether some of the objects lack it.
    optional: bool = False
    members: "dict[str, Shape] | None" = None
    # The shape of the members whose keys are ids.
    by_id: "Shape | None" = None
    items: "Shape | None" = None
    # For items with a member such as "type": "refund", the values of that member.
    labels: tuple[str, ...] = ()
    # For items that are lists of plain values, all of one length: the shape at each index.
    cells: "tuple[Shape, ...]" = ()

    @property
    def possible_types(self) -> set[str]:
        """A masked value whose type was not kept may have been a number or a text."""
        return set(self.types) - {IN_DOUBT} | ({"number", "string"} if IN_DOUBT in self.types else set())


class AnswerShape(Struct, omit_defaults=True, frozen=True, gc=False):
    statuses: tuple[int, ...] = ()
    body: Shape | None = None
    # A stream mixes items of many sorts, so each sort has a shape.
    events: dict[str, Shape] | None = None
    messages: dict[str, Shape] | None = None

    def hash(self) -> str:
        return f"{zlib.crc32(dump_json(self)):08x}"


_UNKNOWN = Shape()
_SCALARS = {kind: Shape((name,)) for kind, name in _TYPES.items() if name in ("boolean", "number", "null")}
_TEXTS = {name: Shape(("string",), (name,)) for name in (*FORMATS, EMPTY, TEXT)}


def answer_shape(record: StepRecord) -> AnswerShape | None:
    """None if there was no answer."""
    if (response := record.response) is None:
        return None
    statuses = (response.status,) if response.status else ()
    is_stream = record.events is not None or record.kind == "ws"
    if not (is_stream or response.masked_types):
        return AnswerShape(statuses, Shape(("binary",)) if response.binary else _shape([response.body], 0))
    fields = _with_known_types(RecordView(record))
    body = fields["response"]["body"]
    if record.events is not None:
        return AnswerShape(statuses, events=_by_sort((e.get("event", ""), e["data"]) for e in fields["events"]))
    if is_stream and isinstance(body, list):
        return AnswerShape(statuses, messages=_by_sort(("", message) for message in body))
    return AnswerShape(statuses, _shape([body], 0))


def values_hash(record: StepRecord) -> str | None:
    if (response := record.response) is None:
        return None
    body = None if response.body is ABSENT else response.body
    return f"{zlib.crc32(dump_json([response.status, body, record.events])):08x}"


def _with_known_types(view: RecordView) -> Any:
    """The record's fields, with each masked value whose type is known replaced by a value of that type."""
    typed = set(view.typed_paths)
    on_the_way = {joined(steps[:end]) for steps in map(steps_of, typed) for end in range(len(steps))}

    def replaced(value: Any, path: str) -> Any:
        if path in typed:
            types = view.types(value, path)
            return _MASKED_TEXT if types == {"string"} else 0 if types == {"number"} else ABSENT
        if path not in on_the_way:
            return value
        if type(value) is dict:
            return {key: replaced(member, member_path(path, key)) for key, member in value.items()}
        return [replaced(item, f"{path}[{n}]") for n, item in enumerate(value)] if type(value) is list else value

    return {name: replaced(value, name) for name, value in view.fields.items()}


def _by_sort(items: Iterable[tuple[str, Any]]) -> dict[str, Shape]:
    """Groups a stream's items by event name and by a member such as `type`, or else by their first key."""
    sorts: defaultdict[str, list[Any]] = defaultdict(list)
    labels = set()
    for event, data in items:
        is_object = type(data) is dict
        label = next(filter(None, (_label(data.get(name)) for name in _LABEL_MEMBERS)), "") if is_object else ""
        first = next(iter(data), "") if is_object and not label else ""
        labels.add(f"{_label(event)} {label}".strip())
        sorts[f"{_label(event)} {label} {'' if is_id(first) else first}"].append(data)
    together = _shape(list(chain.from_iterable(sorts.values())), 0)
    shapes = {ALL_ITEMS: replace(together, labels=_first_sorted(labels) if any(labels) else ())}
    return shapes | {sort: _shape(sorts[sort], 0) for sort in _first_sorted(sorts)}


def _label(value: Any) -> str:
    return value if type(value) is str and _LABEL.fullmatch(value) else ""


def _first_sorted(labels: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted(labels)[:_MAX_LABELS])


def _shape(values: Sequence[Any], depth: int, *, are_items: bool = False) -> Shape:
    """The shape of `values` taken together. It goes path by path, not item by item, which leaves long loops to C."""
    if len(values) == 1:
        if type(value := values[0]) is dict and not are_items and depth < _MAX_DEPTH:
            known = _of_object(value, depth)
        else:
            known = _of_scalar(value)
        if known:
            return known
    if depth > _MAX_DEPTH:
        return _UNKNOWN
    kinds = set(map(type, values))
    if kinds == {list}:
        inner = list(chain.from_iterable(values))
        items = _shape(inner, depth + 1, are_items=True) if inner else None
        return Shape(("array",), items=items, cells=_cells(values, items) if are_items and items else ())

    if kinds == {str} and MASKED not in (found := set(map(format_of, set(values)))):
        return Shape(("string",), tuple(sorted(found)))
    return _of_any(values, kinds, depth, are_items=are_items)


def _of_any(values: Sequence[Any], kinds: set[type], depth: int, *, are_items: bool) -> Shape:
    def only(kind: type) -> Sequence[Any]:
        return values if len(kinds) == 1 else [value for value in values if type(value) is kind]

    types = {_TYPES[kind] for kind in kinds if kind is not str and kind in _TYPES}
    formats = {MASKED} if _Masked in kinds else set()
    if str in kinds:
        texts = set(only(str))
        found = set(map(format_of, texts))
        if MASKED in found and (doubtful := set(filter(may_be_number, texts))):
            types.add(IN_DOUBT)
            found = set(map(format_of, texts - doubtful))
        if found:
            types.add("string")
            formats |= found
    members = by_id = items = None
    labels: tuple[str, ...] = ()
    if dict in kinds:
        objects = only(dict)
        members, by_id = _members(objects, depth + 1)
        if are_items and (name := next(filter(members.__contains__, _LABEL_MEMBERS), None)):
            said = {value for item in objects if type(value := item.get(name)) is str}
            labels = _first_sorted(filter(_label, said))
    if list in kinds and (inner := list(chain.from_iterable(only(list)))):
        items = _shape(inner, depth + 1, are_items=True)
    return Shape(tuple(sorted(types)), tuple(sorted(formats)), False, members or None, by_id, items, labels)


def _cells(rows: Sequence[list[Any]], items: Shape) -> tuple[Shape, ...]:
    is_table = len(set(map(len, rows))) == 1 and 1 < len(rows[0]) <= _MAX_MEMBERS
    if not is_table or "array" in items.types or "object" in items.types:
        return ()
    return tuple(_shape(column, 0) for column in zip(*rows, strict=True))


def _of_scalar(value: Any) -> Shape | None:
    return _TEXTS.get(format_of(value)) if type(value) is str else _SCALARS.get(type(value))


def _of_object(holder: dict[str, Any], depth: int) -> Shape | None:
    """A shortcut for most bodies. None if a key may be an id."""
    if not 0 < len(holder) <= _MAX_MEMBERS or (names := _sorted_names(tuple(holder))) is None:
        return None
    members = {}
    for name in names:
        value = holder[name]
        if type(value) is dict and _is_own_name(name, value):
            return None
        members[name] = _of_scalar(value) or _shape([value], depth + 1)
    return Shape(("object",), members=members)


@lru_cache(maxsize=256)
def _sorted_names(keys: tuple[str, ...]) -> list[str] | None:
    return None if any(map(is_id, keys)) else sorted(keys)


def _is_own_name(key: str, value: dict[str, Any]) -> bool:
    return key in map(value.get, _OWN_NAMES)


def _members(objects: Sequence[dict[str, Any]], depth: int) -> tuple[dict[str, Shape], Shape | None]:
    columns: defaultdict[str, list[Any]] = defaultdict(list)
    for holder in objects:
        for key, value in holder.items():
            columns[key].append(value)
    members, under_ids = {}, []
    is_table = len(columns) > _MAX_MEMBERS
    for key in columns if is_table else sorted(columns):
        column = columns[key]
        if is_table or is_id(key) or (type(column[0]) is dict and _is_own_name(key, column[0])):
            under_ids += column
        else:
            shape = _shape(column, depth)
            members[key] = shape if len(column) == len(objects) else replace(shape, optional=True)
    return members, _shape(under_ids, depth, are_items=True) if under_ids else None


def merged(answers: Sequence[AnswerShape]) -> AnswerShape:
    """The shape of several answers taken together, as if they were the items of a list."""
    if len(answers) == 1:
        return answers[0]
    return AnswerShape(
        tuple(sorted({status for answer in answers for status in answer.statuses})),
        merged_shapes([answer.body for answer in answers]),
        _merged_by_key([answer.events for answer in answers]),
        _merged_by_key([answer.messages for answer in answers]),
    )


def merged_shapes(candidates: Sequence[Shape | None]) -> Shape | None:
    shapes = [shape for shape in candidates if shape is not None]
    if len(shapes) < 2:
        return shapes[0] if shapes else None
    rows = [shape.cells for shape in shapes]
    objects = [shape.members or {} for shape in shapes if "object" in shape.types]
    members = {
        name: member if all(name in other for other in objects) else replace(member, optional=True)
        for name, member in (_merged_by_key(objects) or {}).items()
    }
    return Shape(
        tuple(sorted({name for shape in shapes for name in shape.types})),
        tuple(sorted({name for shape in shapes for name in shape.formats})),
        any(shape.optional for shape in shapes),
        members or None,
        merged_shapes([shape.by_id for shape in shapes]),
        merged_shapes([shape.items for shape in shapes]),
        _first_sorted({label for shape in shapes for label in shape.labels}),
        tuple(merged_shapes(column) or _UNKNOWN for column in zip(*rows, strict=True))
        if len(set(map(len, rows))) == 1
        else (),
    )


def _merged_by_key(groups: Sequence[dict[str, Shape] | None]) -> dict[str, Shape] | None:
    by_key: defaultdict[str, list[Shape]] = defaultdict(list)
    for group in groups:
        for key, shape in (group or {}).items():
            by_key[key].append(shape)
    return {key: merged_shapes(by_key[key]) or _UNKNOWN for key in sorted(by_key)} or None
