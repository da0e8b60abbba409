"""JavaScript values, translated to a flow's expressions."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

from pytest_klaus.base.values import ABSENT, compact, plain_text, type_name
from pytest_klaus.importers.draft import Unsupported
from pytest_klaus.importers.names import json_path
from pytest_klaus.importers.placeholders import placeholder, quoted, rewritten, sole_expression

_MAX_CODE = 100_000
_NEEDS_NO_BRACKETS = re.compile(r"(?:[\w.]|'[^']*'|\[[^\[\]]*\]| \| (?=\w)|(?<=\w)\([^()]*\))+")


class ResponsePart(NamedTuple):
    """A part of the response, or of the current item in a loop over one of its lists."""

    part: Literal["body", "item", "header", "cookie", "status", "text", "time"]
    keys: tuple[str | int, ...] = ()

    @property
    def code(self) -> str:
        if self.keys[-1:] == ("length",) and self.part in ("body", "item"):
            return length_code(self._replace(keys=self.keys[:-1]).code)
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
    # False, and no error, wherever JavaScript says false. So it can be negated.
    condition: "Value | None"
    # Whether JavaScript throws for a value that is missing or of another type, as `not` fails for one.
    throws: bool = False
    # A plainer condition. It may be an error where `condition` is false, which is the same verdict.
    short: str | None = None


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
    # Whether it may be undefined.
    is_optional: bool = False
    # What must hold, or JavaScript throws while working it out. `a.b` needs an `a`.
    requires: tuple[Check, ...] = ()
    # Whether JavaScript may convert a part of the response to get it, as in `null < 5`. No check can then use it.
    converts: bool = False
    # The members of an object that is written out, or the items of such a list.
    members: "dict[Any, Value] | None" = None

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

    def or_else(self, stand_in: str = "null") -> str:
        """An operand that is never undefined."""
        return f"{self.operand} | default({stand_in})" if self.is_optional else self.operand

    @property
    def is_length(self) -> bool:
        return self.length_of is not None or bool(self.source and self.source.keys[-1:] == ("length",))

    @property
    def is_of_unknown_type(self) -> bool:
        """A variable has the type that the script expects, but a server may send anything."""
        return not self.kind and bool(self.sources) and not self.is_length

    @property
    def expected(self) -> Any:
        """As `data`, for `equals`, in which a bare `{{name}}` would match both 7 and "7"."""
        if self.constant is ABSENT and isinstance(self.data, str) and sole_expression(self.data):
            return placeholder(f"{self.code} | typed" if re.fullmatch(r"[\w.]+", self.code) else self.code)
        return self.data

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
# The kinds of value that JSON lacks. Of a `truth`, such as `a && b`, we know only whether it is truthy.
NOT_JSON = ("undefined", "regex", "date", "truth")
SCALARS = ("string", "number", "boolean", "null")


def length_code(owner: str) -> str:
    """Only text and a list have a size for `.length`."""
    return f"{owner} | length if {owner} is sequence or {owner} is string else {owner}.length"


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
    is_optional = bool(source.keys)
    found = Value(source.code, kind, source=source, sources=frozenset([source]), is_optional=is_optional)
    if source != ResponsePart("body"):
        return found
    parses = derived("response.text | fromjson is defined", "boolean", found)
    return replace(found, requires=(Check(found, {"exists": True}, parses),))


def requirements(*operands: Value) -> tuple[Check, ...]:
    found = (required for operand in operands for required in operand.requires)
    return tuple({required.condition and required.condition.code: required for required in found}.values())


def derived(code: str, kind: str, *operands: Value, **fields: Any) -> Value:
    fields.setdefault("requires", requirements(*operands))
    fields.setdefault("converts", any(operand.converts for operand in operands))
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
    if value.kind == "string":
        return value
    return replace(filtered(value, "string", "string"), written=value.text, converts=_is_converted(value))


def _is_converted(value: Value) -> bool:
    """JavaScript's text for a list or an object is not JSON."""
    return value.converts or (bool(value.sources) and value.kind not in SCALARS and not value.is_length)


def joined(pieces: Iterable[Value]) -> Value:
    parts = [piece for piece in pieces if piece.constant != ""]
    text = "".join(part.text for part in parts)
    if all(part.constant is not ABSENT for part in parts):
        return constant(text)
    if len(parts) == 1:
        return as_string(parts[0])
    return derived(
        " ~ ".join(part.operand for part in parts),
        "string",
        *parts,
        written=text,
        converts=any(map(_is_converted, parts)),
    )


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
