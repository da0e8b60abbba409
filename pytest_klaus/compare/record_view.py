"""A stored step's body, whatever its kind, and its record in the form in which it is compared with another."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from pytest_klaus.base.paths import path_to
from pytest_klaus.base.values import ABSENT, parse_json, type_name
from pytest_klaus.masking import masked_values
from pytest_klaus.masking.masked_values import is_masked, parsed_item
from pytest_klaus.model.records import MASK, JsonObject, Recorded, RecordedResponse, StepRecord
from pytest_klaus.model.size_limits import Cut, as_cut, cut_of


class Item(NamedTuple):
    """A list index in a path, as the item's position in both the old list and the new."""

    old: int
    new: int
    # If the items were matched by id: the id's member name, and its value as text.
    id_member: str | None = None
    id: str = ""


Keys = tuple[str | int | Item, ...]

# Larger objects are not searched for a masked spelling of a missing key, which would take quadratic time.
_MAX_MEMBERS_SEARCHED = 200


class RecordView:
    """JSON in events and messages is parsed, and a value that was too large to store is a Cut."""

    def __init__(self, record: StepRecord) -> None:
        self.fields: JsonObject = {"status": record.status}
        # The types that masked values may have had, by path, where that is known.
        self._types: dict[str, frozenset[str]] = {}
        # Values before parsing. A Cut's size and hash must be computed from these to match the stored ones.
        self._unparsed: dict[Keys, Any] = {}
        self._items_by_id: dict[tuple[int, str], dict[str, Any]] = {}
        if (response := record.response) is None:
            return
        for path, name in (response.masked_types or {}).items():
            if name in ("string", "number"):
                self._types["response.body" + path.removeprefix("$")] = frozenset({name})
        body = self._whole_or_cut(response, "body", ("response",))
        if record.events is None and record.stream:
            body = [
                self._structured(message, ("response", "body", index)) for index, message in enumerate(record.stream)
            ]
        self.fields["response"] = {
            "status": response.status,
            "body": body,
            "binary": response.binary.as_json() if response.binary else ABSENT,
            "text": cut_of(response, "text") or (ABSENT if response.text is None else response.text),
            "headers": {name.lower(): value for name, value in response.headers.items()},
        }
        self.fields["events"] = ABSENT if record.events is None else []
        for index, event in enumerate(record.events or ()):
            data = self._structured(self._whole_or_cut(event, "data", ("events", index)), ("events", index, "data"))
            named = {key: value for key, value in (("event", event.event), ("id", event.id)) if value is not None}
            self.fields["events"].append(named | {"data": data})

    def _whole_or_cut(self, holder: Recorded, name: str, keys: Keys) -> Any:
        value = self._unparsed[*keys, name] = getattr(holder, name)
        return cut_of(holder, name) or value

    def _structured(self, item: Any, keys: Keys) -> Any:
        """Parses a JSON message, so that one changing timestamp does not make the whole message noise."""
        if not isinstance(item, str):
            return item
        if MASK not in item:
            return value if isinstance(value := parse_json(item), dict | list) else item
        value, types = masked_values.parse_masked_json(item)
        if value is not ABSENT:
            self._types |= {path_of((*keys, *below)): names for below, names in types.items()}
            return value
        if item.lstrip().startswith(("{", "[", MASK)):
            self._types[path_of(keys)] = masked_values.ANY_TYPE
        return item

    @property
    def typed_paths(self) -> Iterable[str]:
        return self._types

    def types(self, value: Any, path: str) -> frozenset[str]:
        """The JSON types that `value` may have had before it was masked."""
        if not is_masked(value):
            return frozenset({type_name(value)})
        unknown = {"string", "number"} if masked_values.may_be_number(value) else {"string"}
        return self._types.get(path) or frozenset(unknown)

    def cut(self, value: Any, keys: Keys) -> Cut:
        return value if isinstance(value, Cut) else as_cut(self._unparsed.get(keys, value))

    def at(self, keys: Keys) -> Any:
        """The value at the path `keys`, or ABSENT."""
        value: Any = self.fields
        for key in keys:
            if isinstance(key, Item):
                value = self._item(value, key) if type(value) is list else ABSENT
                continue
            try:
                value = ABSENT if type(value) in (str, Cut) else value[key]
            except (LookupError, TypeError):
                value = _member_by_another_name(value, key)
        return value

    def _item(self, items: list[Any], key: Item) -> Any:
        item, member = items[key.old] if key.old < len(items) else ABSENT, key.id_member
        if member is None or (type(item) is dict and str(item.get(member)) == key.id):
            return item
        if (by_id := self._items_by_id.get((id(items), member))) is None:
            by_id = self._items_by_id[id(items), member] = {str(i.get(member)): i for i in items if type(i) is dict}
        return by_id.get(key.id, ABSENT)


def _member_by_another_name(holder: Any, key: str | int) -> Any:
    if not (isinstance(holder, dict) and isinstance(key, str)) or len(holder) > _MAX_MEMBERS_SEARCHED:
        return ABSENT
    for name, value in holder.items():
        if isinstance(value, Cut) and key in (parts := cut_fields(name, value)):
            return parts[key]
    return next((value for name, value in holder.items() if masked_values.may_be_one_key(key, name)), ABSENT)


def cut_fields(name: str, cut: Cut) -> JsonObject:
    """The fields that history stores instead of the value, such as `bodySize` and `bodyStart`."""
    fields = {f"{name}Size": cut.size, f"{name}Start": cut.start}
    return fields | {f"{name}Sha256": cut.sha256} if cut.sha256 else fields


def in_old(keys: Keys) -> tuple[str | int, ...]:
    return tuple(key.old if isinstance(key, Item) else key for key in keys)


def in_new(keys: Keys) -> tuple[str | int, ...]:
    return tuple(key.new if isinstance(key, Item) else key for key in keys)


def path_of(keys: Keys) -> str:
    return path_to(str(keys[0]), in_new(keys[1:]))


def stored_body(record: StepRecord) -> Any:
    """As a capture sees it: for a stream, the list of its messages or its events' data. ABSENT if history lacks it."""
    if (stream := record.stream) is not None:
        return [*map(parsed_item, stream)]
    response = record.response or RecordedResponse()
    return response.body if response.text is None else response.text
