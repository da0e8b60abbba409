"""Translates the JavaScript operators, functions and methods that have an equivalent in a flow's expressions."""

import re
from dataclasses import replace
from typing import Any

from pytest_klaus.base.values import ABSENT, as_number, compact, parse_json
from pytest_klaus.importers.draft import Unsupported
from pytest_klaus.importers.names import json_path
from pytest_klaus.importers.postman import checks, values
from pytest_klaus.importers.postman.values import ResponsePart, Value, as_string, derived, filtered

_COMPARISONS = {symbol: key for key, symbol in checks.OPERATORS.items()}
_SAME_METHODS = {"toLowerCase": "lower", "toUpperCase": "upper", "trim": "trim"}
_OF_TEXT = {*_SAME_METHODS, "has", "startsWith", "endsWith", "split", "replace", "substring"}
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
}
_GENERATORS = {
    "Date.now": Value("newTimestamp", "number", is_generated=True),
    "Math.random": Value("range(100000) | random / 100000", "number", is_generated=True),
    "uuid.v4": Value("newUuid", "string", is_generated=True),
    "crypto.randomUUID": Value("newUuid", "string", is_generated=True),
}
NOW = Value("newDate", "date", is_generated=True)


def member(owner: Value, key: Any, *, throws: bool = True) -> Value:
    """Without `throws`, an owner that is missing or null gives undefined, as after `?.`."""
    if type(key) not in (str, int) or owner.kind in values.NOT_JSON:
        raise Unsupported("a flow cannot read this member")
    if owner.members is not None and key in owner.members:
        return owner.members[key]
    if key == "length" and not throws and owner.is_optional:
        raise Unsupported("a flow cannot read the length of what may be missing")
    owner = checks.there(owner) if throws else owner
    if key == "length" and owner.kind in ("string", "array"):
        return replace(filtered(owner, "length", "number"), length_of=owner)
    if isinstance(owner.constant, dict) and key in owner.constant:
        return values.constant(owner.constant[key])
    if isinstance(key, str) and key.isdecimal() and owner.kind != "object":
        if owner.kind != "array":
            raise Unsupported("a flow cannot tell whether this is a name or an index")
        key = int(key[:9])
    if owner.source and owner.source.part in ("body", "item") and not owner.is_length:
        return replace(
            values.of_response(owner.source._replace(keys=(*owner.source.keys, key))), requires=owner.requires
        )
    code = values.length_code(owner.owner) if key == "length" else owner.owner + values.member_code(key)
    return derived(code, "number" if key == "length" else "", owner, is_optional=True)


def member_at(owner: Value, path: str) -> Value:
    """The member at a path such as `items[0].id`. It never throws."""
    for key in re.findall(r"[^.\[\]]+", str(path)):
        owner = member(owner, int(key) if re.fullmatch(r"[0-9]{1,9}", key) else key, throws=False)
    return owner


def indexed(owner: Value, key: Value, *, throws: bool = True) -> Value:
    if key.constant is not ABSENT:
        if type(key.constant) is int and key.constant < 0:
            raise Unsupported("JavaScript does not count from the end")
        return member(owner, key.constant, throws=throws)
    if from_end := re.fullmatch(rf"{re.escape(member(owner, 'length').operand)} - ([1-9]\d?)", key.code):
        return member(owner, -int(from_end[1]))
    owner = checks.there(owner) if throws else owner
    return derived(f"{owner.owner}[{key.code}]", "", owner, key, is_optional=True, converts=bool(key.sources))


def header(name: Value) -> Value:
    if not isinstance(name.constant, str):
        raise Unsupported("the header's name must be written out")
    return values.of_response(ResponsePart("header", (name.constant.lower(),)))


def condition(value: Value) -> Value:
    if value.kind == "undefined" or value.constant is not ABSENT:
        return values.constant(value.kind != "undefined" and value.constant not in (False, 0, "", None))
    is_plain = value.kind in ("boolean", "truth") and not value.is_optional
    return replace(value, kind="boolean") if is_plain else checks.condition_of(checks.truthy(value))


def unary(operator: str, value: Value) -> Value:
    if operator == "!" and (value.kind == "undefined" or value.constant is not ABSENT):
        return values.constant(not condition(value).constant)
    if operator == "!":
        found = value.checks[0] if len(value.checks) == 1 else checks.truthy(value)
        return checks.as_value(checks.negated(found))
    if operator == "-" and value.kind == "number" and value.constant is not ABSENT:
        return values.constant(parse_json(f"-{compact(value.constant)}".removeprefix("--")))
    if operator == "+":
        return _as_number(value)
    if operator == "typeof":
        return derived("?", "", value, type_of=value)
    raise Unsupported(f"a flow has nothing like {operator}")


def _as_number(value: Value) -> Value:
    if value.kind == "number" or value.is_length:
        return value
    return replace(filtered(value, "number", "number"), converts=value.converts or _is_from_the_body(value))


def _is_from_the_body(value: Value) -> bool:
    return any(source.part in ("body", "item") for source in value.sources) and not value.is_length


def binary(operator: str, left: Value, right: Value) -> Value:
    if operator in ("!=", "!=="):
        return unary("!", binary(operator.replace("!", "="), left, right))
    if operator in ("==", "==="):
        is_swapped = left.constant is not ABSENT or left.kind == "undefined"
        return _equality(*((right, left) if is_swapped else (left, right)), operator == "==")
    if operator in _COMPARISONS and "number" not in (left.kind, right.kind) and not (left.is_length or right.is_length):
        code = f"{left.operand} {operator} {right.operand}"
        return derived(code, "boolean", left, right, converts=not left.kind == right.kind == "string")
    if operator in _COMPARISONS:
        return checks.as_value(checks.compared(_as_number(left), _COMPARISONS[operator], _as_number(right)))
    if operator in ("&&", "||"):
        return _both(left, right) if operator == "&&" else _either(left, right)
    if operator == "in" and isinstance(left.constant, str):
        is_container = checks.check(right, None, f"{right.or_else()} is mapping or {right.or_else()} is sequence")
        return checks.as_value(checks.defined(member(checks.requiring(right, is_container), left.constant)))
    if operator == "+" and "string" in (left.kind, right.kind):
        return values.joined([left, right])
    if operator in ("+", "-", "*", "/", "%"):
        # Decimals are exact in a flow, and its % takes the sign of the right side.
        converts = any(side.converts or _is_from_the_body(side) for side in (left, right)) or operator == "%"
        left, right = (_as_number(side) if side.kind == "string" else side for side in (left, right))
        return derived(f"{left.operand} {operator} {right.operand}", "number", left, right, converts=converts)
    raise Unsupported(f"a flow has nothing like {operator}")


def choice(test: Value, yes: Value, no: Value) -> Value:
    """`test ? yes : no`."""
    if isinstance((test := condition(test)).constant, bool):
        return yes if test.constant else no
    if yes.kind in values.NOT_JSON or no.kind in values.NOT_JSON:
        raise Unsupported("a flow cannot choose between these")
    yes, no = checks.used_only_if(test, yes), checks.used_only_if(checks.opposite(test), no)
    code, kind = f"{yes.operand} if {test.operand} else {no.operand}", yes.kind if yes.kind == no.kind else ""
    return derived(code, kind, test, yes, no, is_optional=yes.is_optional or no.is_optional)


def _both(left: Value, right: Value) -> Value:
    own, others = (side.checks or (checks.truthy(side),) for side in (left, right))
    found = checks.as_value(*own, *others)
    if found.code != "?":
        requires = values.requirements(left, checks.used_only_if(checks.condition_of(*own), right))
        found = replace(found, requires=requires)
    return found if left.kind == right.kind == "boolean" else replace(found, kind="truth")


def _either(left: Value, right: Value) -> Value:
    if isinstance(is_true := condition(left).constant, bool):
        return left if is_true else right
    right = checks.used_only_if(checks.opposite(condition(left)), right)
    if {left.kind, right.kind} & {"boolean", "truth"}:
        kind = "boolean" if left.kind == right.kind == "boolean" else "truth"
        return derived(f"{condition(left).operand} or {condition(right).operand}", kind, left, right)
    kind = left.kind if left.kind == right.kind else ""
    if not left.is_of_unknown_type and not right.is_optional:
        return filtered(left, f"default({right.code}, true)", kind, right)
    # To JavaScript, an empty list or object is true.
    code = f"{left.operand} if {condition(left).code} else {right.operand}"
    return derived(code, kind, left, right, is_optional=right.is_optional)


def _equality(left: Value, right: Value, is_loose: bool) -> Value:
    if left.type_of:
        if right.constant == "object":
            own = left.type_of.or_else("0")
            return derived(f"{own} is mapping or {own} is sequence or {own} is null", "boolean", left)
        if right.constant in ("array", "null"):
            raise Unsupported(f"typeof never gives {right.constant}")
        return checks.as_value(checks.of_type(left.type_of, str(right.constant)))
    if left.kind == "undefined" and right.constant is not ABSENT:
        return values.constant(is_loose and right.constant is None)
    if is_loose and right.kind in ("null", "undefined"):
        return checks.as_value(checks.negated(checks.present(left)))
    is_number = right.kind == "number" and left.is_length
    if not is_loose or is_number or (left.kind and left.kind == right.kind):
        return checks.as_value(checks.identical(left, right))
    text = as_string(right)
    # To ==, these are equal to false, true or an empty list too.
    converts = right.kind not in ("string", "number", "") or text.constant in ("", "0", "1") or text.converts
    left = replace(left, converts=left.converts or (converts and not left.kind))
    options = [text.constant, *filter(None, [as_number(text.constant)])] if text.constant is not ABSENT else None
    matchers = options and ({"oneOf": options[::-1]} if options[1:] else {"equals": options[0]})
    code = f"{checks.text_code(left)} == {text.or_else()}"
    return checks.as_value(checks.check(left, matchers or None, code, text))


def function(name: str, arguments: list[Value]) -> Value:
    match name, arguments:
        case _, [] if name in _GENERATORS:
            return _GENERATORS[name]
        case "parseInt", [value, base] if base.constant == 10:
            return function(name, [value])
        case _, [value] if name in _FILTERS:
            found = filtered(value, *_FILTERS[name])
            return replace(found, converts=found.converts or (_is_from_the_body(value) and found.kind != value.kind))
        case "Object.keys", [value]:
            return _keys(checks.there(value))
        case "Math.round", [value]:
            # JavaScript rounds a half upward, and the `round` filter away from zero.
            return function("Math.floor", [binary("+", value, values.constant(0.5))])
        case "String", [value]:
            return as_string(value)
        case "JSON.parse", [value] if value.source == ResponsePart("text"):
            return values.of_response(ResponsePart("body"))
        case "JSON.parse", [value] if value.members is not None:
            return replace(value, code=f"{value.operand} | fromjson", kind="object", constant=ABSENT, written=ABSENT)
        case "JSON.parse", [value]:
            parsed = parse_json(value.constant) if isinstance(value.constant, str) else ABSENT
            return filtered(value, "fromjson", "") if parsed is ABSENT else values.constant(parsed)
        case "JSON.stringify", [value]:
            if value.constant is not ABSENT:
                return values.constant(compact(value.constant))
            return filtered(value, "json", "string")
        case "Array.isArray", [value]:
            return checks.as_value(checks.of_type(value, "array"))
        case "Number.isInteger", [value]:
            return checks.as_value(checks.check(value, {"type": "integer"}, f"{value.or_else()} is integer"))
        case "_.get", [value, path] if isinstance(path.constant, str):
            return member_at(value, path.constant)
        case "_.has", [value, path] if isinstance(path.constant, str):
            return checks.as_value(checks.defined(member_at(value, path.constant)))
        case "_.random", [low, high] if type(low.constant) is int and type(high.constant) is int:
            if 0 <= high.constant - low.constant <= 100_000:
                return Value(f"range({low.constant}, {high.constant + 1}) | random", "number", is_generated=True)
    raise Unsupported(f"a flow has nothing like {name}")


def _keys(value: Value) -> Value:
    own = value.operand
    indexes = f"range({own} | length) | map('string') if {own} is sequence or {own} is string else []"
    return derived(
        f"{own} | list" + ("" if value.kind == "object" else f" if {own} is mapping else {indexes}"), "array", value
    )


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
            return as_string(checks.there(owner))
        case _ if name in _OF_TEXT and (owner.kind != "string" or owner.is_optional):
            return method(checks.typed(owner, "string"), name, arguments)
        case _, [] if name in _SAME_METHODS:
            return filtered(owner, _SAME_METHODS[name], "string")
        case "includes" | "has", [part]:
            return checks.as_value(checks.containing(owner, part))
        case "hasOwnProperty", [key]:
            return checks.as_value(checks.defined(member(owner, key.constant)))
        case "startsWith" | "endsWith", [part]:
            return derived(f"{owner.owner}.{name.lower()}({as_string(part).code})", "boolean", owner, as_string(part))
        case "split", [separator] if separator.kind == "string" and separator.constant != "":
            return derived(f"{owner.owner}.split({separator.code})", "array", owner, separator)
        case "join", [separator]:
            joined = filtered(owner, f"join({separator.code})", "string", separator)
            return replace(joined, converts=joined.converts or _is_from_the_body(owner))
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
    subject, matchers, *_ = body.checks[0] if len(body.checks) == 1 else (body, None)
    keys = subject.source.keys if subject.source and subject.source.part == "item" else None
    # Only `item.name` may throw in it, and so the list must have no null.
    if keys is None or len(keys) > 1 or "length" in keys or body.converts or len(body.requires) > len(keys):
        raise Unsupported(f"a flow has nothing like this {name}")
    owner = checks.typed(owner, "array")
    if keys and name != "every":
        no_nulls = {"each": {"not": {"equals": None}}, "length": {"min": 0}}
        owner = checks.requiring(owner, checks.check(owner, no_nulls, f"null not in {owner.operand}"))
    about, read = {"path": json_path(keys)} if keys else {}, replace(body, sources=frozenset(), requires=())
    if name == "map" and keys and not body.checks:
        return filtered(owner, f"map(attribute={_attribute(keys)}, default=null)", "array")
    if name == "some" and matchers:
        return checks.as_value(checks.check(owner, {"any": about | matchers}, None, read))
    if name == "every" and matchers and matchers.get("exists") is not False:
        return checks.as_value(checks.check(owner, {"each": about | matchers, "length": {"min": 0}}, None, read))
    if name in ("find", "filter") and keys and list(matchers or ()) == ["equals"] and (short := body.checks[0].short):
        member_name, wanted = _attribute(keys), short.partition(" == ")[2]
        filters = f"selectattr({member_name}, 'defined') | selectattr({member_name}, 'sameas', {wanted})"
        chosen = filtered(owner, filters, "array", read)
        return replace(filtered(chosen, "first", ""), is_optional=True) if name == "find" else chosen
    raise Unsupported(f"a flow has nothing like this {name}")


def _attribute(keys: tuple[str | int, ...]) -> str:
    return values.constant(".".join(map(str, keys))).code
