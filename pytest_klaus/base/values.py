"""JSON values: parsing, writing and comparing them as JSON does, not as Python does."""

import json
from collections.abc import Callable, Hashable, Iterator
from typing import Any, Final

import msgspec

from pytest_klaus.base import digits
from pytest_klaus.base.digits import Digits
from pytest_klaus.base.garbage import collector_paused

MAX_JSON_DEPTH: Final = 200
_LARGE_TEXT: Final = 2**20
_BRIEF_CHARACTERS: Final = 120
ABSENT: Final[Any] = msgspec.UNSET

_TYPE_NAMES: Final = {dict: "object", list: "array", str: "string", bool: "boolean", type(None): "null"}


def _as_written(value: Any) -> msgspec.Raw:
    if type(value) is not Digits:
        raise TypeError(f"{type(value).__name__} is not a JSON value")
    return msgspec.Raw(value.text)


_DECODER: Final = msgspec.json.Decoder(float_hook=digits.from_json)
_ENCODER: Final = msgspec.json.Encoder(enc_hook=_as_written)


def parse_json(text: str, max_depth: int = MAX_JSON_DEPTH) -> Any:
    """The value that `text` spells, or ABSENT if it is not JSON or is nested too deep."""
    try:
        value = _decode_large(text) if len(text) > _LARGE_TEXT else _decode(text)
    except (ValueError, RecursionError):
        return ABSENT
    could_be_deep = text.count("[") + text.count("{") > max_depth
    return ABSENT if could_be_deep and _is_deeper(value, max_depth) else value


def parse_line(line: bytes) -> Any:
    """Parses a history line, which nests a little deeper than the bodies in it. ABSENT if it is not JSON."""
    fields = parse_json(line.decode("utf-8-sig", "replace"), MAX_JSON_DEPTH + 10)
    if isinstance(fields, dict) and type(fields.get("durationMs")) is Digits:
        # Another tool may write 12.50, and msgspec converts no subclass to a float field.
        fields["durationMs"] = float(fields["durationMs"])
    return fields


def parsed_if_json(text: str) -> Any:
    value = parse_json(text)
    return text if value is ABSENT else value


@collector_paused()
def _decode_large(text: str) -> Any:
    return _decode(text)


def _decode(text: str) -> Any:
    try:
        return _DECODER.decode(text)
    except ValueError:
        # msgspec refuses lone surrogates, which JSON allows; json takes NaN, which JSON does not.
        return json.loads(text, parse_constant=digits.from_text, parse_float=digits.from_json)


def _is_deeper(value: Any, limit: int) -> bool:
    containers = {dict, list}
    level = [value] if type(value) in containers else []
    for _ in range(limit):
        level = [
            child
            for parent in level
            for child in (parent.values() if type(parent) is dict else parent)
            if type(child) in containers
        ]
        if not level:
            return False
    return True


def dump_json(value: Any) -> bytes:
    """Compact UTF-8 JSON, in which numbers have their digits. A lone surrogate is written as its escape."""
    try:
        return _ENCODER.encode(value)
    except UnicodeEncodeError:
        value = json_copy(value) if isinstance(value, msgspec.Struct) else value
    if isinstance(value, str):
        return json.dumps(value, ensure_ascii=False).encode("utf-8", "backslashreplace")
    if isinstance(value, dict):
        return b"{%b}" % b",".join([dump_json(str(key)) + b":" + dump_json(member) for key, member in value.items()])
    return b"[%b]" % b",".join([dump_json(item) for item in value])


def json_copy(value: Any) -> Any:
    """A record or a JSON value as new dicts and lists."""
    return msgspec.to_builtins(value, builtin_types=(Digits,))


def for_python(value: Any) -> Any:
    """A copy for users' own code, made of Python's plain types only."""
    return msgspec.to_builtins(value, enc_hook=float)


def compact(value: Any) -> str:
    return dump_json(value).decode()


def indented(value: Any, *, sort_keys: bool = False) -> str:
    def written(value: Any, margin: str) -> str:
        if not (value and isinstance(value, dict | list)):
            return compact(value)
        inner = f"{margin}  "
        if isinstance(value, list):
            return f"[{inner}{f',{inner}'.join([written(item, inner) for item in value])}{margin}]"
        members = [f"{compact(key)}: {written(value[key], inner)}" for key in (sorted(value) if sort_keys else value)]
        return f"{{{inner}{f',{inner}'.join(members)}{margin}}}"

    return written(value, "\n")


def as_text(value: Any) -> str:
    """Text as it is, and anything else as the JSON that is sent or stored."""
    return value if isinstance(value, str) else compact(value)


def plain_text(value: Any) -> str:
    """A value as a placeholder, `if`, `contains` and `regex` read it: each number in its fewest digits."""
    return value if isinstance(value, str) else compact(with_floats(digits.shortest, value))


def with_floats(change: Callable[[float], Any], value: Any) -> Any:
    """A copy in which `change` has been applied to each float, and tuples have become lists."""
    if isinstance(value, float):
        return change(value)
    if isinstance(value, dict):
        return {key: with_floats(change, member) for key, member in value.items()}
    return [with_floats(change, item) for item in value] if isinstance(value, (list, tuple)) else value


def as_number(value: Any) -> int | float | None:
    """A number, or the number that a text spells."""
    if isinstance(value, str):
        try:
            return int(value) if value.strip().lstrip("+-").isdigit() else digits.from_text(value)
        except ValueError:
            return None
    return value if is_number(value) else None


def is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def type_name(value: Any) -> str:
    return _TYPE_NAMES.get(type(value)) or ("array" if isinstance(value, list) else "number")


def json_equal(left: Any, right: Any) -> bool:
    """Deep equality in which 2 equals 2.0 but 1 is not true."""
    if isinstance(left, dict) and isinstance(right, dict):
        return left.keys() == right.keys() and all(json_equal(left[key], right[key]) for key in left)
    if isinstance(left, list) and isinstance(right, list):
        return len(left) == len(right) and all(map(json_equal, left, right))
    return bool(left == right) and isinstance(left, bool) == isinstance(right, bool)


def hashable(value: Any) -> Hashable:
    """A dict key that is the same for values that are equal as JSON: 2 and 2.0, but not 1 and true."""
    if isinstance(value, dict):
        return frozenset([(key, hashable(member)) for key, member in value.items()])
    if isinstance(value, list):
        return tuple(map(hashable, value))
    return (bool, value) if isinstance(value, bool) else value


def leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, dict | list):
        for child in value.values() if isinstance(value, dict) else value:
            yield from leaves(child)
    else:
        yield value


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def a_kind(value: Any) -> str:
    """Such as "an array"."""
    name = type_name(value)
    return {"string": "text", "null": "null", "array": "an array", "object": "an object"}.get(name, f"a {name}")


def brief(value: Any) -> str:
    """A value for a message. A long one is described and never truncated: masking would miss half a secret."""
    if value is ABSENT:
        return "nothing"
    if isinstance(value, dict | list | str):
        if len(value) <= _BRIEF_CHARACTERS and len(text := compact(value)) <= _BRIEF_CHARACTERS:
            return text
        if isinstance(value, str):
            return f"a text of {counted(len(value), 'character')}"
        return f"an {type_name(value)} of {counted(len(value), 'item' if isinstance(value, list) else 'member')}"
    return compact(value)
