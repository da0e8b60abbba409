"""JavaScript values, translated to a flow's expressions."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

from pytest_klaus.base.values import ABSENT, compact, plain_text, type_name
from pytest_klaus.importers.draft import Unsupported
from pytest_klaus.importers.names import json_path
from pytest_klaus.importers.placeholders import placeholder, quoted, rewritten

_MAX_CODE = 100_000
_NEEDS_NO_BRACKETS = re.compile(r"(?:[\w.]|'[^']*'|\[[^\[\]]*\]| \| (?=\w)|(?<=\w)\([^()]*\))+")


class ResponsePart(NamedTuple):
    """A part of the response, or of the current item in a loop over one of its lists."""

    part: Literal["body", "item", "header", "cookie", "status", "text", "time"]
    keys: tuple[str | int, ...] = ()

    @property
    def code(self) -> str:
        keys = "".join(map(member_code, self.keys))
        return f"response.{'headers' if self.part == 'header' else self.part}{keys}"

    @property
    def is_in_conditions(self) -> bool:
        return self.part in ("body", "header", "status", "text")

    @property
    def capture(self) -> Any:
        match self.part:
            case "body":
                return json_path(self.keys)
            case "header" | "cookie":
                return {self.part: self.keys[0]}
            case "status":
                return {"status": True}
            case "text":
                return {"regex": "(?s).*"}
        raise Unsupported("a flow cannot capture this")


class Check(NamedTuple):
    """One assertion about `subject`, as matchers and as a `that` condition. None where that form cannot say it."""

    subject: "Value"
    matchers: dict[str, Any] | None
    condition: "Value | None"


@dataclass(frozen=True)
class Value:
    # An expression of the flow language. `?` marks a value that has none, such as a regex.
    code: str
    # The JSON type or one of NOT_JSON; empty if unknown. `phrase` marks a status text, and `cookie` a cookie object.
    kind: str = ""
    constant: Any = ABSENT
    # What to write under `equals` or `vars`, if not `{{ code }}`.
    written: Any = ABSENT
    # Set if the value is exactly a part of the response, or the length or type of another value.
    source: ResponsePart | None = None
    length_of: "Value | None" = None
    type_of: "Value | None" = None
    # For a boolean: the checks that it is equivalent to.
    checks: tuple[Check, ...] = ()
    # The parts of the response and the variables that it reads.
    sources: frozenset[ResponsePart] = frozenset()
    names: frozenset[str] = frozenset()
    # Whether it differs each time, as a UUID or the time does.
    is_generated: bool = False

    def __post_init__(self) -> None:
        if len(self.code) > _MAX_CODE:
            raise Unsupported("its value is too long")

    @property
    def operand(self) -> str:
        """The code, in parentheses if a filter or an operator would need them."""
        return self.code if _NEEDS_NO_BRACKETS.fullmatch(self.code) else f"({self.code})"

    @property
    def owner(self) -> str:
        """The code, in parentheses if `.member` or `[index]` would need them."""
        return f"({self.code})" if " | " in self.code else self.operand

    @property
    def text(self) -> str:
        if self.constant is not ABSENT:
            return plain_text(self.constant)
        return self.written if self.kind == "string" and self.written is not ABSENT else placeholder(self.code)

    @property
    def data(self) -> Any:
        if self.constant is not ABSENT or self.written is not ABSENT:
            return self.written if self.constant is ABSENT else self.constant
        keeps_type = self.kind == "string" or not re.fullmatch(r"[\w.]+", self.code)
        return placeholder(self.code if keeps_type else f"{self.code} | typed")


UNDEFINED = Value("null", "undefined")
# The kinds of value that JavaScript has and JSON lacks.
NOT_JSON = ("undefined", "regex", "date")


def member_code(key: str | int) -> str:
    if isinstance(key, str) and key.isidentifier() and not key.startswith("_"):
        return f".{key}"
    return f"[{quoted(key) if isinstance(key, str) else key}]"


def _code_of(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{quoted(key)}: {_code_of(member)}" for key, member in value.items()) + " }"
    if isinstance(value, list):
        return f"[{', '.join(map(_code_of, value))}]"
    return quoted(value) if isinstance(value, str) else compact(value)


def constant(value: Any) -> Value:
    return Value(_code_of(value), type_name(value), value)


def variable(name: str, kind: str = "") -> Value:
    return Value(name, kind, names=frozenset([name]))


def of_response(source: ResponsePart) -> Value:
    kind = {"body": "", "item": "", "status": "number", "time": "number"}.get(source.part, "string")
    return Value(source.code, kind, source=source, sources=frozenset([source]))


def derived(code: str, kind: str, *operands: Value, **fields: Any) -> Value:
    return Value(
        code,
        kind,
        sources=frozenset().union(*(operand.sources for operand in operands)),
        names=frozenset().union(*(operand.names for operand in operands)),
        is_generated=any(operand.is_generated for operand in operands),
        **fields,
    )


def filtered(value: Value, filters: str, kind: str, *arguments: Value) -> Value:
    return derived(f"{value.operand} | {filters}", kind, value, *arguments)


def as_string(value: Value) -> Value:
    if value.constant is not ABSENT:
        return constant(value.text)
    return value if value.kind == "string" else replace(filtered(value, "string", "string"), written=value.text)


def joined(pieces: Iterable[Value]) -> Value:
    parts = [piece for piece in pieces if piece.constant != ""]
    text = "".join(part.text for part in parts)
    if all(part.constant is not ABSENT for part in parts):
        return constant(text)
    if len(parts) == 1:
        return as_string(parts[0])
    return derived(" ~ ".join(part.operand for part in parts), "string", *parts, written=text)


def with_captured(value: Value, names: dict[ResponsePart, str]) -> Value:
    """`value` for use in later steps: each part of the response is replaced by the variable that captured it."""
    by_code = {source.code: name for source, name in names.items()}
    pattern = re.compile("|".join(map(re.escape, sorted(by_code, key=len, reverse=True))))

    def renamed(code: str) -> str:
        return pattern.sub(lambda match: by_code[match[0]], code)

    written = ABSENT
    if value.kind == "string" and value.written is not ABSENT:
        written = rewritten(value.written, expression=lambda code: placeholder(renamed(code)))
    return Value(renamed(value.code), value.kind, written=written, names=value.names | set(names.values()))
