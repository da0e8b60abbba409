"""Builds the checks that scripts make. Each gives JavaScript's verdict on any body, or raises Unsupported."""

import re
from dataclasses import replace
from typing import Any

from pytest_klaus.base.values import ABSENT, is_number
from pytest_klaus.importers.draft import Unsupported
from pytest_klaus.importers.placeholders import quoted
from pytest_klaus.importers.postman import values
from pytest_klaus.importers.postman.values import Check, Value, derived
from pytest_klaus.language.patterns import compile_pattern

OPERATORS = {"gt": ">", "gte": ">=", "lt": "<", "lte": "<="}

_FALSY = [False, 0, "", None]
_TYPE_TESTS = {"array": "sequence", "object": "mapping"} | {
    name: name for name in ("string", "number", "boolean", "null")
}
_OPPOSITES = {"==": "!=", "!=": "==", "in": "not in", "not in": "in", "is": "is not", "is not": "is"}
_OPERATOR = re.compile(r"(?<!\S)(?:[=!]=|[<>]=?|not in|is not|in|is|not|and|or|if)(?= )")
_BRACKETED = re.compile(r"[(\[][^()\[\]]*[)\]]")
_NOT_NULL = {"not": {"equals": None}}
_NOT_TEXT = ("true", "false", "null", "-1.5", "1.25", *(digit * size for digit in "0129" for size in range(1, 21)))


def check(subject: Value, matchers: dict[str, Any] | None, code: str | None, *operands: Value, **fields: Any) -> Check:
    """Drops the matchers where only a condition can say it: of two parts of the response, or of an unset variable."""
    if any(operand.sources or operand.is_optional for operand in operands) or _may_hold_for_a_letter(subject, matchers):
        matchers = None
    own = derived(
        subject.code, subject.kind, subject, *operands, source=subject.source, is_optional=subject.is_optional
    )
    return Check(own, matchers, derived(code, "boolean", subject, *operands) if code else None, **fields)


def _may_hold_for_a_letter(subject: Value, matchers: dict[str, Any] | None) -> bool:
    """In JavaScript `a[0]` may be the first letter of a text, which a path does not find."""
    if not (matchers and (source := subject.source) and source.keys and isinstance(source.keys[-1], int)):
        return False
    is_letter = isinstance(letter := matchers.get("equals"), str) and len(letter) == 1
    may_hold = (
        is_letter or matchers.get("type") == "string" or not matchers.keys().isdisjoint(["exists", "not", "length"])
    )
    return may_hold and source.part == "body"


def negated(found: Check) -> Check:
    subject, matchers, condition, throws, _ = found
    if matchers is not None and list(matchers) == ["exists"]:
        matchers = {"exists": not matchers["exists"]}
    elif matchers is not None:
        # `not` fails for a value that is missing, which JavaScript mostly lets pass.
        is_opposite = (throws or not subject.is_optional) and len(matchers) == 1 and "not" not in matchers
        matchers = {"not": matchers} if is_opposite and "any" not in matchers else None
    return Check(subject, matchers, condition and opposite(condition), throws)


def opposite(condition: Value) -> Value:
    """The negation: `a != b` for `a == b`, and `not (...)` for anything more complex."""
    # Strings and brackets are blanked out, keeping their length, so that only top-level operators are found.
    outline = re.sub(r"'[^']*'", lambda found: "_" * len(found[0]), condition.code)
    while (blotted := _BRACKETED.sub(lambda found: "_" * len(found[0]), outline)) != outline:
        outline = blotted
    operators = list(_OPERATOR.finditer(outline))
    if len(operators) == 1 and (first := operators[0])[0] in _OPPOSITES:
        code = condition.code[: first.start()] + _OPPOSITES[first[0]] + condition.code[first.end() :]
    else:
        code = f"not {condition.operand}"
    return derived(code, "boolean", condition)


def requiring(value: Value, required: Check, **changes: Any) -> Value:
    """`value`, for a use of it that throws unless `required` holds."""
    return replace(value, requires=(*value.requires, required) if value.sources else value.requires, **changes)


def there(value: Value) -> Value:
    """`value`, for reading a member of it."""
    return requiring(value, present(value), is_optional=False) if value.is_optional or not value.kind else value


def typed(value: Value, kind: str) -> Value:
    """`value`, for a use that throws if it has another type."""
    if value.kind not in ("", kind):
        raise Unsupported(f"it needs a value of the type {kind}")
    return there(value) if value.kind else requiring(value, of_type(value, kind), kind=kind, is_optional=False)


def defined(subject: Value) -> Check:
    return check(subject, {"exists": True}, f"{subject.operand} is defined")


def present(subject: Value) -> Check:
    return check(subject, _NOT_NULL, f"{subject.or_else()} is not null")


def implies(found: Check, required: Check) -> bool:
    """Whether `required` holds wherever `found` does."""
    own, other, matchers = found.subject.source, required.subject.source, found.matchers or {}
    if not (own and other and (matchers or found.short) and required.matchers) or matchers.get("exists") is False:
        return False
    if own.part != other.part or own.keys[: len(other.keys)] != other.keys:
        return own.part == "item" and required.matchers == {"exists": True}
    if (required.matchers == {"exists": True} and (matchers or own != other)) or (
        required.matchers == _NOT_NULL and (own != other or own.part == "header")
    ):
        return True
    if required.matchers == _NOT_NULL and matchers.keys() & {"length", "each", "any", "type"}:
        return matchers.get("type") != "null"
    if required.matchers == {"type": "array"} and matchers.keys() & {"each", "any"}:
        return own == other
    return own == other and all(matchers.get(key, ABSENT) == value for key, value in required.matchers.items())


def equal(subject: Value, other: Value) -> Check:
    """Deeply, as chai's `eql`."""
    if other.kind == "undefined":
        return check(subject, {"exists": False}, f"{subject.operand} is not defined")
    if subject.kind in values.NOT_JSON or other.kind in values.NOT_JSON:
        raise Unsupported("a flow cannot compare this")
    if subject.length_of and type(other.constant) is int and other.constant >= 0:
        return check(subject.length_of, {"length": other.constant}, f"{subject.operand} == {other.operand}")
    stand_in = "'undefined'" if {subject.kind, other.kind} <= {"", "null"} else "null"
    left, right = subject.or_else(stand_in), other.or_else(stand_in)
    # To compare text with a number by == is an error, where JavaScript says false.
    is_alike = subject.kind == other.kind != "" or other.kind in ("null", "boolean")
    code = f"{left} == {right}" if is_alike else f"{left} is sameas({right if other.is_optional else other.code})"
    short = None if other.is_optional else f"{subject.operand} == {other.operand}"
    return check(subject, {"equals": other.expected}, code, other, short=short)


def identical(subject: Value, other: Value) -> Check:
    """As `===`, to which two lists or objects are never the same."""
    if "array" in (subject.kind, other.kind) or "object" in (subject.kind, other.kind):
        raise Unsupported("without deep, this compares identity, not content")
    found = equal(subject, other)
    if not (subject.is_of_unknown_type and other.is_of_unknown_type and found.condition):
        return found
    own = subject.or_else()
    return check(subject, None, f"{found.condition.code} and {own} is not mapping and {own} is not sequence", other)


def compared(subject: Value, key: str, bound: Value, *, throws: bool = False) -> Check:
    """Of two numbers."""
    code = short = f"{subject.operand} {OPERATORS[key]} {bound.operand}"
    if subject.length_of and type(bound.constant) is int:
        size = bound.constant + {"gt": 1, "lt": -1}.get(key, 0)
        length = {"length": {"min" if key[0] == "g" else "max": size}} if size >= 0 else None
        return check(subject.length_of, length, code, throws=True)
    for side in () if throws else (bound, subject):
        code = f"{side.or_else()} is number and {code}" if side.is_optional else code
    matchers = {key: bound.constant if is_number(bound.constant) else bound.text}
    return check(subject, matchers, code, bound, throws=throws, short=short)


def truthy(subject: Value) -> Check:
    if subject.kind in ("boolean", "truth") and not subject.is_optional:
        return Check(subject, None, replace(subject, kind="boolean"))
    if subject.length_of:
        return compared(subject, "gt", values.constant(0))
    code = f"{subject.or_else()} not in [false, 0, '', null]"
    return check(subject, {"not": {"equals": ""} if subject.kind == "string" else {"oneOf": _FALSY}}, code)


def of_type(subject: Value, name: Any) -> Check:
    if name == "undefined":
        return equal(subject, values.UNDEFINED)
    if name not in _TYPE_TESTS:
        raise Unsupported("JSON has no such type")
    code = f"{subject.or_else('0' if name == 'null' else 'null')} is {_TYPE_TESTS[name]}"
    return check(subject, {"type": name}, code, short=f"{subject.operand} is {_TYPE_TESTS[name]}")


def containing(subject: Value, part: Value) -> Check:
    """As `includes`: a piece of a text, or an item of a list. It throws for anything else."""
    if part.kind not in ("", *values.SCALARS) or part.is_of_unknown_type or part.is_optional:
        raise Unsupported("a flow cannot look for this")
    text = values.as_string(part)
    in_text, in_list = (
        f"{text.operand} in {subject.operand}",
        f"{subject.operand} | select('sameas', {part.code}) != []",
    )
    if subject.kind == "string":
        return check(there(subject), {"contains": text.text} if text.text else None, in_text, part, throws=True)
    short = f"{part.operand} in {subject.operand}"
    if subject.kind == "array":
        return check(subject, {"any": {"equals": part.expected}}, in_list, part, short=short)
    is_either = f"{subject.or_else()} is string or {subject.or_else()} is sequence"
    subject = requiring(subject, check(subject, None, is_either, short=is_either.replace(" | default(null)", "")))
    code = f"({in_text} if {subject.operand} is string else {in_list})"
    return check(subject, None, code, part, short=short if part.kind == "string" else None)


def text_code(value: Value) -> str:
    """An operand for the text that JavaScript makes of `value`."""
    own = value.or_else("'undefined'")
    if value.kind in values.SCALARS:
        return own if value.kind == "string" else f"{own} | string"
    of_list = f"{own} | reject('null') | reject('mapping') | join(',') if {own} is sequence"
    return f"({of_list} else '[object Object]' if {own} is mapping else {own} | string)"


def matching(subject: Value, pattern: Value) -> Check:
    if pattern.kind != "regex":
        raise Unsupported("only a regex that is written out can be carried over")
    try:
        finds = compile_pattern(pattern.written).search
    except ValueError:
        raise Unsupported("a flow cannot read this regex") from None
    # A first group that takes no part in a match would read as no match.
    whole = f"({pattern.written})" if compile_pattern(pattern.written).groups else pattern.written
    if whole != pattern.written and re.search(r"\\[1-9]", whole):
        raise Unsupported("a flow cannot read this regex")
    test, matchers = f"| match({quoted(whole)}) is defined", {"regex": pattern.written}
    code = f"{text_code(subject)} {test}"
    if (subject.is_optional and finds("undefined")) or (
        subject.kind not in values.SCALARS and finds("[object Object]")
    ):
        return check(subject, None, code)
    if subject.kind in values.SCALARS:
        return check(subject, matchers, code)
    literal = re.sub(r"\\.|\[[^\]]*\]|\(\?\w+\)|\(\?.|\{[^}]*\}", "", pattern.written)
    if re.search(r"[A-Za-z:/@ ]|-.*-", literal) and "|" not in literal and not any(map(finds, _NOT_TEXT)):
        short = f"{subject.operand} is string and {subject.operand} {test}"
        return check(subject, {"type": "string"} | matchers, code, short=short)
    # The matcher would search a list or an object as JSON.
    return check(subject, matchers | {"not": {"regex": r"^[\[{]"}}, code)


def condition_of(*checks: Check) -> Value:
    """A condition that is true if all the checks hold."""
    conditions = [found.condition for found in checks if found.condition]
    if len(conditions) < len(checks):
        raise Unsupported("a condition cannot say this")
    code = conditions[0].code if len(checks) == 1 else " and ".join(each.operand for each in conditions)
    return derived(code, "boolean", *conditions, checks=checks)


def as_value(*checks: Check) -> Value:
    """Like `condition_of`, but also accepts checks that have only matchers."""
    if all(found.condition for found in checks):
        return condition_of(*checks)
    return derived("?", "boolean", *(found.subject for found in checks), checks=checks)


def only_if(guards: list[Value], found: Check) -> Check:
    """Holds if one of the `guards` is false."""
    if not guards:
        return found
    holds = replace(condition_of(found), code=found.short or condition_of(found).code)
    code = " or ".join([*(opposite(guard).operand for guard in guards), holds.operand])
    condition = derived(code, "boolean", holds, *guards, requires=())
    return Check(condition, None, condition)


def used_only_if(guard: Value, value: Value) -> Value:
    """`value`, for a place that JavaScript reaches only if `guard` holds, such as the right of `&&`."""
    known = [*guard.checks, *guard.requires]
    needed = (required for required in value.requires if not any(_excludes_null(own, required) for own in known))
    return replace(value, requires=tuple(only_if([guard], required) for required in needed))


def _excludes_null(found: Check, required: Check) -> bool:
    is_truthy = found.matchers == {"not": {"oneOf": _FALSY}} and found.subject.source == required.subject.source
    return implies(found, required) or (is_truthy and required.matchers == _NOT_NULL)


def status_class(subject: Value, *digits: int) -> Check:
    classes = [f"{digit}xx" for digit in digits]
    code = f"{subject.operand} // 100 in {list(digits)}"
    return check(subject, {"status": classes if len(digits) > 1 else classes[0]}, code)


def regex(pattern: str, flags: str) -> Value:
    inline = re.sub("[^ims]", "", flags)
    return Value("?", "regex", written=(f"(?{inline})" if inline else "") + pattern.replace(r"\/", "/"))
