"""JSON values: parsing, writing and comparing them as JSON does, not as Python does."""

import json
import math
from collections.abc import Iterator
from typing import Any, Final

import msgspec

MAX_JSON_DEPTH: Final = 200
ABSENT: Final[Any] = msgspec.UNSET

_TYPE_NAMES: Final = {dict: "object", list: "array", str: "string", bool: "boolean", type(None): "null"}


def parse_json(text: str, max_depth: int = MAX_JSON_DEPTH) -> Any:
    """The value that `text` spells, or ABSENT if it is not JSON or is nested too deep."""
    try:
        value = _decode(text)
    except (ValueError, RecursionError):
        return ABSENT
    could_be_deep = text.count("[") + text.count("{") > max_depth
    return ABSENT if could_be_deep and _is_deeper(value, max_depth) else value


def parse_line(line: bytes) -> Any:
    """A line of ours, whose own fields lie around values of the greatest depth. ABSENT if it is not JSON."""
    return parse_json(line.decode("utf-8-sig", "replace"), MAX_JSON_DEPTH + 10)


def parsed_if_json(text: str) -> Any:
    value = parse_json(text)
    return text if value is ABSENT else value


def _decode(text: str) -> Any:
    try:
        return msgspec.json.decode(text)
    except ValueError:
        # msgspec refuses lone surrogates, which JSON allows; json takes NaN, which JSON does not.
        return json.loads(text, parse_constant=_finite, parse_float=_finite)


def _finite(text: str) -> float:
    number = float(text)
    if not math.isfinite(number):
        raise ValueError("not a JSON number")
    return number


def _is_deeper(value: Any, limit: int) -> bool:
    level = [value]
    for _ in range(limit):
        level = [
            child
            for parent in level
            if isinstance(parent, dict | list)
            for child in (parent.values() if isinstance(parent, dict) else parent)
            if isinstance(child, dict | list)
        ]
        if not level:
            return False
    return True


def dump_json(value: Any) -> bytes:
    """Compact UTF-8 JSON. A lone surrogate is written as its escape."""
    try:
        return msgspec.json.encode(value)
    except UnicodeEncodeError:
        text = json.dumps(msgspec.to_builtins(value), ensure_ascii=False, separators=(",", ":"))
        return text.encode("utf-8", "backslashreplace")


def json_copy(value: Any) -> Any:
    """A record or a JSON value as new dicts and lists."""
    return msgspec.to_builtins(value)


def for_python(value: Any) -> Any:
    """A copy for users' own code, made of Python's plain types only."""
    return msgspec.to_builtins(value)


def indented(value: Any, *, sort_keys: bool = False) -> str:
    return json.dumps(value, ensure_ascii=False, indent=2, sort_keys=sort_keys)


def compact(value: Any) -> str:
    """Compact JSON as JavaScript writes it: `2` for 2.0."""
    return dump_json(_whole_floats_as_ints(value)).decode()


def _whole_floats_as_ints(value: Any) -> Any:
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e21:
        return int(value)
    if isinstance(value, dict):
        return {key: _whole_floats_as_ints(member) for key, member in value.items()}
    if isinstance(value, list):
        return [_whole_floats_as_ints(item) for item in value]
    return value


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else compact(value)


def as_number(value: Any) -> int | float | None:
    """A number, or the number that a text spells."""
    if isinstance(value, str):
        try:
            return int(value) if value.strip().lstrip("+-").isdigit() else _finite(value)
        except ValueError:
            return None
    return value if is_number(value) else None


def is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def type_name(value: Any) -> str:
    return _TYPE_NAMES.get(type(value), "number")


def json_equal(left: Any, right: Any) -> bool:
    """Deep equality in which 2 equals 2.0 but 1 is not true."""
    if isinstance(left, dict) and isinstance(right, dict):
        return left.keys() == right.keys() and all(json_equal(left[key], right[key]) for key in left)
    if isinstance(left, list) and isinstance(right, list):
        return len(left) == len(right) and all(map(json_equal, left, right))
    return bool(left == right) and isinstance(left, bool) == isinstance(right, bool)


def leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, dict | list):
        for child in value.values() if isinstance(value, dict) else value:
            yield from leaves(child)
    else:
        yield value


def member_path(parent: str, key: str | int) -> str:
    """`parent` extended by a key or an index: `body.items[0]`, `body["odd key"]`."""
    if isinstance(key, int):
        return f"{parent}[{key}]"
    return f"{parent}.{key}" if key.replace("-", "_").isidentifier() else f"{parent}[{compact(key)}]"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
