"""Reads a chain such as `.to.have.property("id").that.is.a("number")`."""

from collections.abc import Iterator
from dataclasses import replace
from http import HTTPStatus
from typing import Any

from pytest_klaus.base.values import ABSENT, is_number
from pytest_klaus.importers.draft import Unsupported
from pytest_klaus.importers.postman import checks, values
from pytest_klaus.importers.postman.checks import check
from pytest_klaus.importers.postman.operations import binary, header, member, member_at
from pytest_klaus.importers.postman.values import Check, ResponsePart, Value

# A word of the chain, and its arguments if it is called.
ChainWord = tuple[str, list[Value] | None]

_FILLERS = {"to", "be", "been", "is", "that", "which", "and", "has", "have", "with", "at", "of", "same", "but", "does"}
_FILLERS |= {"still", "also", "all", "own", "a", "an"}
_INCLUDE = ("include", "includes", "contain", "contains")
_BOUNDS = {
    **dict.fromkeys(("above", "gt", "greaterThan"), "gt"),
    **dict.fromkeys(("least", "gte", "greaterThanOrEqual"), "gte"),
    **dict.fromkeys(("below", "lt", "lessThan"), "lt"),
    **dict.fromkeys(("most", "lte", "lessThanOrEqual"), "lte"),
}
_CONSTANTS = {"true": True, "false": False, "null": None}
_STATUSES = {
    "ok": 200, "accepted": 202, "withoutContent": 204, "badRequest": 400, "unauthorized": 401, "unauthorised": 401,
    "forbidden": 403, "notFound": 404, "notAcceptable": 406, "rateLimited": 429,
}  # fmt: skip
_CLASSES = {"info": [1], "success": [2], "redirection": [3], "clientError": [4], "serverError": [5], "error": [4, 5]}
_UNDEFINED = "'undefined'"
_BY_PHRASE = {status.phrase.lower(): status.value for status in HTTPStatus}
_STATUS, _BODY, _TEXT = (values.of_response(ResponsePart(part)) for part in ("status", "body", "text"))


def status_named(phrase: Any) -> Value:
    if (code := _BY_PHRASE.get(str(phrase).lower())) is None:
        raise Unsupported("a flow checks a status by its number")
    return values.constant(code)


def _length(subject: Value) -> Value:
    """Chai throws for a value that has none."""
    found = member(subject, "length")
    return checks.requiring(found, checks.defined(found), is_optional=False) if found.is_optional else found


def _number(value: Value) -> Value:
    if value.kind != "number":
        raise Unsupported("this must be a number, and may not be")
    return value


def _compared(subject: Value, key: str, bound: Value) -> Check:
    """Chai throws unless both are numbers. A flow would also compare two texts."""
    if bound.kind or subject.kind == "number" or subject.is_length or bound.is_length:
        bound = checks.typed(bound, "number") if bound.kind else bound
    else:
        subject = checks.typed(subject, "number")
    if subject.kind not in ("", "number"):
        raise Unsupported("this must be a number, and is not")
    found = checks.compared(subject, key, bound, throws=True)
    return found if bound.kind else found._replace(matchers=None)


def _members_of(container: Value) -> dict[Any, Value]:
    if container.members is not None or not isinstance(written := container.constant, dict | list):
        return container.members or {}
    pairs = written.items() if isinstance(written, dict) else enumerate(written)
    return {key: values.constant(value) for key, value in pairs}


def _scalars(container: Value) -> list[Value]:
    items = list(_members_of(container).values()) if container.kind == "array" else []
    if not items or any(item.kind in ("array", "object") or item.sources for item in items):
        raise Unsupported("the list must be written out, and hold no list or object")
    return items


def _status_or_phrase(status: Value) -> Check:
    """Postman takes text for the status's phrase, so "200" from a variable fails."""
    if status.kind:
        raise Unsupported("a flow checks a status by its number")
    return checks.equal(_STATUS, status)._replace(matchers=None)


class Chain:
    def __init__(self, subject: Value | None) -> None:
        """`subject` is the argument of `pm.expect`, or None for `pm.response.to`."""
        self._subject = subject
        self._flags: set[str] = set()
        self.schemas: list[Value] = []

    @property
    def subject(self) -> Value | None:
        """With the type that the chain has asserted."""
        return self._subject

    def read(self, words: list[ChainWord]) -> Iterator[Check]:
        is_checked = False
        for name, arguments in words:
            if arguments is None and name in (
                *_FILLERS,
                *_INCLUDE,
                "not",
                "deep",
                "nested",
                "any",
                "ordered",
                "length",
                "lengthOf",
            ):
                self._flags.add("include" if name in _INCLUDE else name.removesuffix("Of"))
                continue
            is_checked = True
            if self._subject is None:
                found = self._on_response(name, arguments or [])
            else:
                found = self._on_value(self._subject, name, arguments)
            if "not" not in self._flags:
                yield from found
            elif len(found) == 1:
                yield checks.negated(found[0])
            else:
                yield checks.negated(checks.truthy(checks.condition_of(*found)))
        if not is_checked:
            raise Unsupported("it checks nothing")

    def _on_value(self, subject: Value, name: str, arguments: list[Value] | None) -> list[Check]:
        measured = _length(subject) if "length" in self._flags else subject
        if subject.kind == "truth" and name != "ok":
            raise Unsupported("&& and || give one of their sides, which may be no boolean")
        match name, arguments:
            case "true", None if subject.checks:
                return list(subject.checks)
            case "true" | "false" | "null", None:
                return [checks.equal(subject, values.constant(_CONSTANTS[name]))]
            case "undefined", None:
                return [checks.equal(subject, values.UNDEFINED)]
            case "ok", None:
                return list(subject.checks) or [checks.truthy(subject)]
            case "exist" | "exists", None:
                return [checks.present(subject)]
            case "empty", None:
                return [check(subject, {"length": 0}, f"{subject.operand} | length == 0", throws=True)]
            case "equal" | "equals" | "eq" | "eql" | "eqls", [other, *_]:
                if subject.type_of:
                    return self._on_value(binary("===", subject, other), "ok", None)
                other = status_named(other.constant) if subject.kind == "phrase" else other
                return [(checks.equal if name.startswith("eql") else self._same)(subject, other)]
            case "a" | "an", [named, *_]:
                found = checks.of_type(subject, kind := str(named.constant).lower())
                if "not" not in self._flags and kind != "undefined" and not subject.kind:
                    self._subject = replace(subject, kind=kind, is_optional=False)
                return [found]
            case "include" | "includes" | "contain" | "contains", [part, *_] if "nested" not in self._flags:
                return self._including(subject, part) if part.kind == "object" else [checks.containing(subject, part)]
            case "string", [part, *_]:
                return [checks.containing(checks.typed(subject, "string"), part)]
            case "match" | "matches", [pattern, *_]:
                return [checks.matching(subject, pattern)]
            case "length" | "lengthOf", [size, *_]:
                return [checks.equal(_length(subject), size if size.is_length else _number(size))]
            case _, [bound, *_] if name in _BOUNDS:
                return [_compared(measured, _BOUNDS[name], bound)]
            case "within", [low, high, *_]:
                return [_compared(measured, "gte", low), _compared(measured, "lte", high)]
            case "closeTo" | "approximately", [middle, distance, *_]:
                code = f"({subject.operand} - {middle.operand}) | abs <= {distance.operand}"
                are_numbers = is_number(middle.constant) and is_number(distance.constant)
                near = {"closeTo": {"value": middle.constant, "within": distance.constant}} if are_numbers else None
                return [check(subject, near, code, middle, distance, throws=True)]
            case "oneOf", [choices, *_] if "include" not in self._flags:
                items = _scalars(choices)
                code = f"{choices.operand} | select('sameas', {subject.or_else(_UNDEFINED)}) != []"
                short = f"{subject.operand} in {choices.operand}"
                return [check(subject, {"oneOf": [item.expected for item in items]}, code, choices, short=short)]
            case "property" | "ownProperty" | "haveOwnProperty", [key, *expected] if key.constant is not ABSENT:
                is_nested = "nested" in self._flags
                self._subject = own = (member_at if is_nested else member)(checks.there(subject), key.constant)
                return [self._same(own, expected[0]) if expected else checks.defined(own)]
            case "keys" | "key", [_, *_]:
                return self._keys(subject, arguments or [])
            case "members", [members, *_] if isinstance(members.constant, list):
                return self._members(checks.typed(subject, "array"), members)
            case "jsonSchema", [schema] if subject.source == ResponsePart("body") and "not" not in self._flags:
                self.schemas.append(schema)
                return []
        raise Unsupported(f"a flow has nothing like {name}")

    def _same(self, subject: Value, other: Value) -> Check:
        return (checks.equal if "deep" in self._flags else checks.identical)(subject, other)

    def _including(self, subject: Value, part: Value) -> list[Check]:
        """An object's members or, if deep, a list's item."""
        if not (members := _members_of(part)):
            raise Unsupported("the members must be written out")
        each = [self._same(member(subject, key), value) for key, value in members.items()]
        if "deep" not in self._flags or subject.kind == "object":
            return each
        in_list = f"{subject.operand} | select('sameas', {part.code}) != []"
        if subject.kind == "array":
            return [check(subject, {"any": {"equals": part.expected}}, in_list, part)]
        in_object = checks.condition_of(*each)
        return [
            check(subject, None, f"({in_list} if {subject.operand} is sequence else {in_object.code})", part, in_object)
        ]

    def _keys(self, subject: Value, arguments: list[Value]) -> list[Check]:
        keys = arguments[0].constant if arguments[0].kind in ("array", "object") else [a.constant for a in arguments]
        if (
            not isinstance(keys, list | dict)
            or not keys
            or not all(isinstance(key, str) and key != "length" for key in keys)
        ):
            raise Unsupported("the keys must be written out")
        each = [checks.defined(member(subject, key)) for key in keys]
        if "any" in self._flags:
            either = " or ".join(checks.condition_of(found).code for found in each)
            return [check(checks.there(subject), None, either)]
        size = check(subject, {"length": len(each)}, f"{subject.operand} | length == {len(each)}")
        return each if "include" in self._flags else [*each, size]

    def _members(self, subject: Value, members: Value) -> list[Check]:
        items = _scalars(members)
        if "ordered" in self._flags and "include" not in self._flags:
            return [checks.equal(subject, members)]
        if "ordered" in self._flags:
            raise Unsupported("a flow cannot check this")
        if "include" not in self._flags:
            as_set = "| map('json') | sort"
            return [check(subject, None, f"{subject.operand} {as_set} == {members.operand} {as_set}")]
        return [checks.containing(subject, item) for item in items]

    def _on_response(self, name: str, arguments: list[Value]) -> list[Check]:
        match name, arguments:
            case "status" | "statusCode" | "statusReason", [status]:
                if status.kind != "number" and status.constant is ABSENT:
                    return [_status_or_phrase(status)]
                return [checks.equal(_STATUS, status_named(status.constant) if status.kind == "string" else status)]
            case _, [] if name in _STATUSES:
                return [checks.equal(_STATUS, values.constant(_STATUSES[name]))]
            case _, [] if name in _CLASSES:
                return [checks.status_class(_STATUS, *_CLASSES[name])]
            case "header", [key, *expected]:
                return [checks.equal(header(key), expected[0]) if expected else checks.defined(header(key))]
            case "body" | "withBody", []:
                return [checks.compared(member(_TEXT, "length"), "gt", values.constant(0))]
            case "body", [body]:
                if body.kind == "regex":
                    return [checks.matching(_TEXT, body)]
                return [checks.equal(_BODY if body.kind == "object" else _TEXT, body)]
            case "json" | "jsonBody", [] if "not" not in self._flags:
                return [checks.defined(_BODY)]
            case "jsonBody", [body] if body.kind in ("object", "array"):
                return [checks.equal(_BODY, body)]
            case "jsonBody", [path, *expected] if isinstance(path.constant, str):
                own = replace(member_at(_BODY, path.constant), requires=())
                found = checks.equal(own, expected[0]) if expected else checks.defined(own)
                # With `not`, it also holds for a body that is no JSON, which a matcher does not.
                return [found._replace(matchers=None) if "not" in self._flags else found]
            case "jsonSchema", [schema, *_] if "not" not in self._flags:
                self.schemas.append(schema)
                return []
        raise Unsupported(f"a flow has nothing like {name}")
