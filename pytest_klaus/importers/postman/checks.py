"""Builds the checks that scripts make, and collects them into a step's `assert`."""

import re
from typing import Any

from pytest_klaus.base.values import ABSENT, is_number
from pytest_klaus.importers.draft import Unsupported
from pytest_klaus.importers.names import json_path
from pytest_klaus.importers.placeholders import expressions, placeholder, quoted
from pytest_klaus.importers.postman import values
from pytest_klaus.importers.postman.values import Check, ResponsePart, Value, derived
from pytest_klaus.language import template
from pytest_klaus.language.patterns import compile_pattern

OPERATORS = {"gt": ">", "gte": ">=", "lt": "<", "lte": "<="}

_FALSY = [False, 0, "", None]
_TYPE_TESTS = {"array": "sequence", "object": "mapping"} | {
    name: name for name in ("string", "number", "boolean", "null")
}
_OPPOSITES = {"==": "!=", "!=": "==", "in": "not in", "not in": "in", "is": "is not", "is not": "is"}
_OPERATOR = re.compile(r"(?<!\S)(?:[=!]=|[<>]=?|not in|is not|in|is|not|and|or|if)(?= )")
_BRACKETED = re.compile(r"[(\[][^()\[\]]*[)\]]")
_ON_TEXT = {"exists", "equals", "contains", "regex", "oneOf", "length", "not"}


def check(subject: Value, matchers: dict[str, Any] | None, code: str | None, *operands: Value) -> Check:
    """Drops the matchers if an operand reads the response: only a condition can compare two parts of it."""
    if any(operand.sources for operand in operands):
        matchers = None
    return Check(
        derived(subject.code, subject.kind, subject, *operands, source=subject.source),
        matchers,
        _holds(code, subject, *operands),
    )


def _holds(code: str | None, *operands: Value) -> Value | None:
    return derived(code, "boolean", *operands) if code else None


def negated(found: Check) -> Check:
    subject, matchers, condition = found
    if matchers is not None:
        if list(matchers) == ["exists"]:
            matchers = {"exists": not matchers["exists"]}
        else:
            # The opposite of a `not` also holds where the value is missing, which no matcher can say.
            matchers = None if "not" in matchers else {"not": matchers}
    return Check(subject, matchers, condition and opposite(condition))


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


def defined(subject: Value) -> Check:
    return check(subject, {"exists": True}, f"{subject.operand} is defined")


def equal(subject: Value, other: Value) -> Check:
    if other.kind == "undefined":
        return check(subject, {"exists": False}, f"{subject.operand} is not defined")
    # To compare text with a number by == is an error, where JavaScript says false.
    is_mixed = {subject.kind, other.kind} == {"string", "number"}
    code = f"{subject.operand} is sameas({other.code})" if is_mixed else f"{subject.operand} == {other.operand}"
    if subject.length_of and type(other.constant) is int and other.constant >= 0:
        return check(subject.length_of, {"length": other.constant}, code)
    return check(subject, {"equals": other.data}, code, other)


def compared(subject: Value, key: str, bound: Value) -> Check:
    if subject.kind == "number" and bound.kind == "string":
        bound = values.filtered(bound, "number", "number")
    code = f"{subject.operand} {OPERATORS[key]} {bound.operand}"
    if subject.length_of and type(bound.constant) is int:
        size = bound.constant + {"gt": 1, "lt": -1}.get(key, 0)
        return check(
            subject.length_of, {"length": {"min" if key[0] == "g" else "max": size}} if size >= 0 else None, code
        )
    return check(subject, {key: bound.constant if is_number(bound.constant) else bound.text}, code, bound)


def truthy(subject: Value) -> Check:
    if subject.kind == "boolean":
        return Check(subject, None, subject)
    if subject.length_of:
        return compared(subject, "gt", values.constant(0))
    code = f"{subject.operand} | default(null) not in [false, 0, '', null]"
    return check(subject, {"not": {"equals": ""} if subject.kind == "string" else {"oneOf": _FALSY}}, code)


def of_type(subject: Value, name: Any) -> Check:
    if name == "undefined":
        return equal(subject, values.UNDEFINED)
    if name not in _TYPE_TESTS:
        raise Unsupported("JSON has no such type")
    return check(subject, {"type": name}, f"{subject.operand} is {_TYPE_TESTS[name]}")


def containing(subject: Value, part: Value) -> Check:
    """Chai's `include`. If the subject may be a string or a list, only a condition with `in` covers both."""
    code = f"{part.operand} in {subject.operand}"
    if subject.kind == "string":
        return check(subject, {"contains": part.text} if part.text else None, code, part)
    if part.kind in ("string", ""):
        is_item = subject.source and subject.source.part == "item"
        return check(subject, {"contains": part.text} if is_item else None, code, part)
    return check(subject, {"includes": part.data}, None if part.kind == "object" else code, part)


def matching(subject: Value, pattern: Value) -> Check:
    if pattern.kind != "regex":
        raise Unsupported("only a regex that is written out can be carried over")
    try:
        compile_pattern(pattern.written)
    except ValueError:
        raise Unsupported("a flow cannot read this regex") from None
    code = f"{subject.operand} | match({quoted(f'((?:{pattern.written}))')}) is defined"
    return check(subject, {"regex": pattern.written}, code)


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


class AssertBlock:
    """Collects a step's `assert`."""

    def __init__(self) -> None:
        self.written: dict[str, Any] = {}
        self.parses_json = False
        # Inside a loop: the entries to write under `each`.
        self.on_items: list[dict[str, Any]] = []

    def add(self, found: Check) -> None:
        subject, matchers, condition = found
        if not (subject.source and matchers and self._add_matchers(subject.source, matchers)):
            if condition is None:
                raise Unsupported("a flow cannot check this")
            self.add_condition(condition)

    def add_condition(self, condition: Value) -> None:
        if not all(source.is_in_conditions for source in condition.sources):
            raise Unsupported("a flow cannot check this")
        if not (condition.sources or condition.names):
            raise Unsupported("it checks neither the response nor a variable")
        try:
            template.check_condition(f"{{{{ {condition.code} }}}}")
        except ValueError:
            raise Unsupported("a flow cannot check this") from None
        _append(self.written.setdefault("that", []), placeholder(condition.code))

    def require_json(self, captures: dict[str, Any]) -> None:
        """Asserts that the body is JSON if the script parses it and nothing else would fail on other text."""
        reads_json = self.written.keys() & {"body", "bodySchema"} or any(
            isinstance(each, str) for each in captures.values()
        )
        if (
            self.parses_json
            and not reads_json
            and not any("response.body" in code for code in expressions("".join(self.written.get("that", ()))))
        ):
            self._add_matchers(ResponsePart("body"), {"exists": True})

    def add_schema(self, schema: Value) -> None:
        if (
            not isinstance(schema.constant, dict)
            or self.written.setdefault("bodySchema", schema.constant) != schema.constant
        ):
            raise Unsupported("a step has one schema, which must be written out")

    def _add_matchers(self, source: ResponsePart, matchers: dict[str, Any]) -> bool:
        if source.part == "status":
            return self._once("status", matchers.get("status") or _statuses(matchers))
        if source.part == "time":
            limit = next((matchers[key] for key in ("lt", "lte") if key in matchers), None)
            if (
                limit is not None
                and is_number(old := self.written.get("duration", {}).get("maxMs"))
                and is_number(limit)
            ):
                self.written["duration"]["maxMs"] = limit = min(old, limit)
            return limit is not None and self._once("duration", {"maxMs": limit})
        if source.part == "item":
            _merge(self.on_items, {"path": json_path(source.keys)} if source.keys else {}, matchers)
        elif source.part == "body":
            if matchers.get("exists") is False and len(source.keys) > 1:
                # In JavaScript, `a.b` throws if `a` is missing, so the parent must exist.
                self._add_matchers(source._replace(keys=source.keys[:-1]), {"exists": True})
            _merge(self.written.setdefault("body", []), {"path": json_path(source.keys)}, matchers)
        elif source.part == "cookie" or not _is_for_text(matchers):
            return False
        elif source.part == "header":
            _merge(self.written.setdefault("headers", []), {"name": source.keys[0]}, matchers)
        elif self.written.get("bodyText", {}).keys() & matchers.keys():
            return False
        else:
            self.written.setdefault("bodyText", {}).update(matchers)
        return True

    def _once(self, key: str, value: Any) -> bool:
        return value is not None and self.written.setdefault(key, value) == value


def _statuses(matchers: dict[str, Any]) -> Any:
    wanted = matchers.get("equals", matchers.get("oneOf", ABSENT))
    listed = wanted if isinstance(wanted, list) and "oneOf" in matchers else [wanted]
    return wanted if listed and all(type(code) is int and 100 <= code <= 999 for code in listed) else None


def _is_for_text(matchers: dict[str, Any]) -> bool:
    texts = [matchers.get("equals", ""), *matchers.get("oneOf", ())]
    is_text = matchers.keys() <= _ON_TEXT and all(isinstance(text, str) for text in texts)
    return is_text and ("not" not in matchers or _is_for_text(matchers["not"]))


def _merge(entries: list[dict[str, Any]], about: dict[str, Any], matchers: dict[str, Any]) -> None:
    last = entries[-1] if entries else {}
    is_same_place = entries and all(last.get(key) == about.get(key) for key in ("path", "name"))
    if is_same_place and False not in (last.get("exists"), matchers.get("exists")) and last.keys().isdisjoint(matchers):
        last |= matchers
    else:
        _append(entries, about | matchers)


def _append(entries: list[Any], entry: Any) -> None:
    if entry not in entries:
        entries.append(entry)


def status_class(subject: Value, *digits: int) -> Check:
    classes = [f"{digit}xx" for digit in digits]
    code = f"{subject.operand} // 100 in {list(digits)}"
    return check(subject, {"status": classes if len(digits) > 1 else classes[0]}, code)


def regex(pattern: str, flags: str) -> Value:
    inline = re.sub("[^ims]", "", flags)
    return Value("?", "regex", written=(f"(?{inline})" if inline else "") + pattern.replace(r"\/", "/"))
