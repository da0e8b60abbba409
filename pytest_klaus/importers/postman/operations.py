"""Translates the JavaScript operators, functions and methods that have an equivalent in a flow's expressions."""

import re
from dataclasses import replace
from typing import Any

from pytest_klaus.base.values import ABSENT, compact, parse_json
from pytest_klaus.importers.draft import Unsupported
from pytest_klaus.importers.names import json_path
from pytest_klaus.importers.postman import checks, values
from pytest_klaus.importers.postman.values import ResponsePart, Value, as_string, derived, filtered

_COMPARISONS = {symbol: key for key, symbol in checks.OPERATORS.items()}
_SAME_METHODS = {"toLowerCase": "lower", "toUpperCase": "upper", "trim": "trim"}
_FILTERS = {
    "Number": ("number", "number"),
    "parseFloat": ("number", "number"),
    "parseInt": ("number | int", "number"),
    "Math.abs": ("abs", "number"),
    "Math.floor": ("round(0, 'floor') | int", "number"),
    "Math.ceil": ("round(0, 'ceil') | int", "number"),
    "encodeURIComponent": ("urlencode", "string"),
    "decodeURIComponent": ("replace('+', '%2B') | urldecode", "string"),
    "btoa": ("base64", "string"),
    "atob": ("unbase64", "string"),
    "Object.keys": ("list", "array"),
}
_GENERATORS = {
    "Date.now": Value("newTimestamp", "number", is_generated=True),
    "Math.random": Value("range(100000) | random / 100000", "number", is_generated=True),
    "uuid.v4": Value("newUuid", "string", is_generated=True),
    "crypto.randomUUID": Value("newUuid", "string", is_generated=True),
}
NOW = Value("newDate", "date", is_generated=True)


def member(owner: Value, key: Any) -> Value:
    if type(key) not in (str, int) or owner.kind in values.NOT_JSON:
        raise Unsupported("a flow cannot read this member")
    if key == "length":
        return replace(filtered(owner, "length", "number"), length_of=owner)
    if isinstance(owner.constant, dict) and key in owner.constant:
        return values.constant(owner.constant[key])
    key = int(key) if isinstance(key, str) and re.fullmatch(r"\d{1,2}", key) and owner.kind == "array" else key
    if owner.source and owner.source.part in ("body", "item"):
        return values.of_response(owner.source._replace(keys=(*owner.source.keys, key)))
    return derived(owner.owner + values.member_code(key), "", owner)


def member_at(owner: Value, path: str) -> Value:
    """The member at a path such as `items[0].id`."""
    for key in re.findall(r"[^.\[\]]+", str(path)):
        owner = member(owner, int(key) if re.fullmatch(r"[0-9]{1,9}", key) else key)
    return owner


def indexed(owner: Value, key: Value) -> Value:
    if key.constant is not ABSENT:
        return member(owner, key.constant)
    if from_end := re.fullmatch(rf"{re.escape(owner.operand)} \| length - ([1-9]\d?)", key.code):
        return member(owner, -int(from_end[1]))
    return derived(f"{owner.owner}[{key.code}]", "", owner, key)


def header(name: Value) -> Value:
    if not isinstance(name.constant, str):
        raise Unsupported("the header's name must be written out")
    return values.of_response(ResponsePart("header", (name.constant.lower(),)))


def condition(value: Value) -> Value:
    return value if value.kind == "boolean" else checks.condition_of(checks.truthy(value))


def unary(operator: str, value: Value) -> Value:
    if operator == "!":
        found = value.checks[0] if len(value.checks) == 1 else checks.truthy(value)
        return checks.as_value(checks.negated(found))
    if operator == "-" and value.kind == "number" and value.constant is not ABSENT:
        return values.constant(parse_json(f"-{compact(value.constant)}".removeprefix("--")))
    if operator == "+":
        return filtered(value, "number", "number")
    if operator == "typeof":
        return derived("?", "", value, type_of=value)
    raise Unsupported(f"a flow has nothing like {operator}")


def binary(operator: str, left: Value, right: Value) -> Value:
    if operator in ("!=", "!=="):
        return unary("!", binary(operator.replace("!", "="), left, right))
    if operator in ("==", "==="):
        return _equality(*((right, left) if left.constant is not ABSENT else (left, right)), operator == "==")
    if operator in _COMPARISONS:
        return checks.as_value(checks.compared(left, _COMPARISONS[operator], right))
    if operator == "&&":
        return checks.as_value(*(found for side in (left, right) for found in side.checks or [checks.truthy(side)]))
    if operator == "||" and "boolean" in (left.kind, right.kind):
        return derived(f"{condition(left).operand} or {condition(right).operand}", "boolean", left, right)
    if operator == "||":
        return filtered(left, f"default({right.code}, true)", left.kind if left.kind == right.kind else "", right)
    if operator == "in" and isinstance(left.constant, str):
        return checks.as_value(checks.defined(member(right, left.constant)))
    if operator == "+" and "string" in (left.kind, right.kind):
        return values.joined([left, right])
    if operator in ("+", "-", "*", "/", "%"):
        left, right = (filtered(side, "number", "number") if side.kind == "string" else side for side in (left, right))
        return derived(f"{left.operand} {operator} {right.operand}", "number", left, right)
    raise Unsupported(f"a flow has nothing like {operator}")


def _equality(left: Value, right: Value, is_loose: bool) -> Value:
    if left.type_of:
        if right.constant == "object":
            subject = left.type_of.operand
            return derived(f"{subject} is mapping or {subject} is sequence or {subject} is null", "boolean", left)
        return checks.as_value(checks.of_type(left.type_of, str(right.constant)))
    if is_loose and right.kind in ("null", "undefined"):
        return derived(f"{left.operand} | default(null) is null", "boolean", left)
    if is_loose and right.kind != "boolean" and not (left.kind and left.kind == right.kind):
        left, right = as_string(left), as_string(right)
    return checks.as_value(checks.equal(left, right))


def function(name: str, arguments: list[Value]) -> Value:
    match name, arguments:
        case _, [] if name in _GENERATORS:
            return _GENERATORS[name]
        case "parseInt", [value, base] if base.constant == 10:
            return function(name, [value])
        case _, [value] if name in _FILTERS:
            return filtered(value, *_FILTERS[name])
        case "Math.round", [value]:
            # JavaScript rounds a half upward, and the `round` filter away from zero.
            return function("Math.floor", [derived(f"{value.operand} + 0.5", "number", value)])
        case "String", [value]:
            return as_string(value)
        case "JSON.parse", [value] if value.source == ResponsePart("text"):
            return values.of_response(ResponsePart("body"))
        case "JSON.parse", [value]:
            parsed = parse_json(value.constant) if isinstance(value.constant, str) else ABSENT
            return filtered(value, "fromjson", "") if parsed is ABSENT else values.constant(parsed)
        case "JSON.stringify", [value]:
            return (
                filtered(value, "json", "string")
                if value.constant is ABSENT
                else values.constant(compact(value.constant))
            )
        case "Array.isArray", [value]:
            return checks.as_value(checks.of_type(value, "array"))
        case "Number.isInteger", [value]:
            return checks.as_value(checks.check(value, {"type": "integer"}, f"{value.operand} is integer"))
        case "_.get", [value, path] if isinstance(path.constant, str):
            return member_at(value, path.constant)
        case "_.has", [value, path] if isinstance(path.constant, str):
            return checks.as_value(checks.defined(member_at(value, path.constant)))
        case "_.random", [low, high] if type(low.constant) is int and type(high.constant) is int:
            if 0 <= high.constant - low.constant <= 100_000:
                return Value(f"range({low.constant}, {high.constant + 1}) | random", "number", is_generated=True)
    raise Unsupported(f"a flow has nothing like {name}")


def method(owner: Value, name: str, arguments: list[Value]) -> Value:
    match name, arguments:
        case "toISOString" | "toJSON", [] if owner.kind == "date":
            return replace(owner, kind="string")
        case "getTime" | "valueOf", [] if owner.kind == "date":
            return _GENERATORS["Date.now"]
        case "test", [text] if owner.kind == "regex":
            return checks.as_value(checks.matching(text, owner))
        case _ if owner.kind in values.NOT_JSON:
            pass
        case "toString", []:
            return as_string(owner)
        case _, [] if name in _SAME_METHODS:
            return filtered(owner, _SAME_METHODS[name], "string")
        case "includes" | "has", [part]:
            return checks.as_value(checks.containing(owner, part))
        case "hasOwnProperty", [key]:
            return checks.as_value(checks.defined(member(owner, key.constant)))
        case "startsWith" | "endsWith", [part]:
            return derived(f"{owner.owner}.{name.lower()}({part.code})", "boolean", owner, part)
        case "split", [separator] if separator.kind == "string" and separator.constant != "":
            return derived(f"{owner.owner}.split({separator.code})", "array", owner, separator)
        case "join", [separator]:
            return filtered(owner, f"join({separator.code})", "string", separator)
        case "pop", [] if owner.kind == "array" and owner.code.endswith(")"):
            return member(owner, -1)
        case "replace", [old, new] if old.kind == new.kind == "string" and "$" not in new.code:
            return filtered(owner, f"replace({old.code}, {new.code}, 1)", "string", old, new)
        case "slice" | "substring", [_] | [_, _] if all(type(bound.constant) is int for bound in arguments):
            bounds = [bound.constant for bound in arguments]
            # `substring` takes a negative bound for 0, and its bounds in either order.
            start, *end = sorted(max(bound, 0) for bound in bounds) if name == "substring" else bounds
            return derived(f"{owner.owner}[{start}:{end[0] if end else ''}]", owner.kind, owner)
    raise Unsupported(f"a flow has nothing like {name}")


def list_method(owner: Value, name: str, body: Value) -> Value:
    """Translates `map`, `some`, `every`, `find` and `filter`. `body` is the callback's result for an item."""
    if name == "map" and body.source and body.source.part == "item" and body.source.keys:
        return filtered(owner, f"map(attribute={_attribute(body.source)})", "array")
    subject, matchers, _ = body.checks[0] if len(body.checks) == 1 else (body, None, None)
    if subject.source and subject.source.part == "item" and matchers:
        about = {"path": json_path(subject.source.keys)} if subject.source.keys else {}
        if name == "some":
            return checks.as_value(
                checks.check(owner, {"any": about | matchers}, None, replace(body, sources=frozenset()))
            )
        if name == "every":
            each = {"each": about | matchers, "length": {"min": 0}}
            return checks.as_value(checks.check(owner, each, None, replace(body, sources=frozenset())))
        if name in ("find", "filter") and about and list(matchers) == ["equals"] and " == " in body.code:
            wanted = replace(body, sources=frozenset())
            chosen = filtered(
                owner,
                f"selectattr({_attribute(subject.source)}, 'eq', {body.code.partition(' == ')[2]})",
                "array",
                wanted,
            )
            return filtered(chosen, "first", "") if name == "find" else chosen
    raise Unsupported(f"a flow has nothing like this {name}")


def _attribute(source: ResponsePart) -> str:
    return values.constant(".".join(map(str, source.keys))).code
