"""Reads a chain such as `.to.have.property("id").that.is.a("number")`."""

from collections.abc import Iterator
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
_BY_PHRASE = {status.phrase.lower(): status.value for status in HTTPStatus}
_STATUS, _BODY, _TEXT = (values.of_response(ResponsePart(part)) for part in ("status", "body", "text"))


def status_named(phrase: Any) -> Value:
    if (code := _BY_PHRASE.get(str(phrase).lower())) is None:
        raise Unsupported("a flow checks a status by its number")
    return values.constant(code)


class Chain:
    def __init__(self, subject: Value | None) -> None:
        """`subject` is the argument of `pm.expect`, or None for `pm.response.to`."""
        self._subject = subject
        self._flags: set[str] = set()
        self.schemas: list[Value] = []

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
        measured = member(subject, "length") if "length" in self._flags else subject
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
                return [check(subject, {"not": {"equals": None}}, f"{subject.operand} | default(null) is not null")]
            case "empty", None:
                return [check(subject, {"length": 0}, f"{subject.operand} | length == 0")]
            case "equal" | "equals" | "eq" | "eql" | "eqls", [other, *_]:
                if subject.type_of:
                    return self._on_value(binary("===", subject, other), "ok", None)
                if other.kind in ("array", "object") and not ("deep" in self._flags or name.startswith("eql")):
                    raise Unsupported("without deep, this compares identity, not content")
                return [checks.equal(subject, status_named(other.constant) if subject.kind == "phrase" else other)]
            case "a" | "an", [kind, *_]:
                return [checks.of_type(subject, str(kind.constant).lower())]
            case "include" | "includes" | "contain" | "contains", [part, *_] if "nested" not in self._flags:
                return [checks.containing(subject, part)]
            case "string", [part, *_]:
                return [check(subject, {"contains": part.text}, f"{part.operand} in {subject.operand}", part)]
            case "match" | "matches", [pattern, *_]:
                return [checks.matching(subject, pattern)]
            case "length" | "lengthOf", [size, *_]:
                return [checks.equal(member(subject, "length"), size)]
            case _, [bound, *_] if name in _BOUNDS:
                return [checks.compared(measured, _BOUNDS[name], bound)]
            case "within", [low, high, *_]:
                return [checks.compared(measured, "gte", low), checks.compared(measured, "lte", high)]
            case "closeTo" | "approximately", [middle, distance, *_]:
                code = f"({subject.operand} - {middle.operand}) | abs <= {distance.operand}"
                are_numbers = is_number(middle.constant) and is_number(distance.constant)
                near = {"closeTo": {"value": middle.constant, "within": distance.constant}} if are_numbers else None
                return [check(subject, near, code, middle, distance)]
            case "oneOf", [choices, *_] if "include" not in self._flags:
                listed = {"oneOf": choices.data} if isinstance(choices.data, list) and choices.data else None
                return [check(subject, listed, f"{subject.operand} in {choices.operand}", choices)]
            case "property" | "ownProperty" | "haveOwnProperty", [key, *expected] if key.constant is not ABSENT:
                self._subject = found = (member_at if "nested" in self._flags else member)(subject, key.constant)
                return [checks.equal(found, expected[0]) if expected else checks.defined(found)]
            case "keys" | "key", [_, *_]:
                return self._keys(subject, arguments or [])
            case "members", [members, *_] if isinstance(members.constant, list):
                return self._members(subject, members)
            case "jsonSchema", [schema] if subject.source == ResponsePart("body") and "not" not in self._flags:
                self.schemas.append(schema)
                return []
        raise Unsupported(f"a flow has nothing like {name}")

    def _keys(self, subject: Value, arguments: list[Value]) -> list[Check]:
        keys = arguments[0].constant if arguments[0].kind in ("array", "object") else [a.constant for a in arguments]
        if not keys or not all(isinstance(key, str) for key in keys):
            raise Unsupported("the keys must be written out")
        each = [checks.defined(member(subject, key)) for key in keys]
        if "any" in self._flags:
            return [check(subject, None, " or ".join(checks.condition_of(found).code for found in each))]
        return (
            each
            if "include" in self._flags
            else [*each, checks.equal(member(subject, "length"), values.constant(len(each)))]
        )

    def _members(self, subject: Value, members: Value) -> list[Check]:
        if "ordered" in self._flags and "include" not in self._flags:
            return [checks.equal(subject, members)]
        if "ordered" in self._flags or not members.constant:
            raise Unsupported("a flow cannot check this")
        if "include" not in self._flags:
            as_set = "| map('json') | sort"
            return [check(subject, None, f"{subject.operand} {as_set} == {members.operand} {as_set}")]
        items = map(values.constant, members.constant)
        return [check(subject, {"any": {"equals": item.data}}, f"{item.code} in {subject.operand}") for item in items]

    def _on_response(self, name: str, arguments: list[Value]) -> list[Check]:
        match name, arguments:
            case "status" | "statusCode" | "statusReason", [status]:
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
                found = member_at(_BODY, path.constant)
                return [checks.equal(found, expected[0]) if expected else checks.defined(found)]
            case "jsonSchema", [schema, *_] if "not" not in self._flags:
                self.schemas.append(schema)
                return []
        raise Unsupported(f"a flow has nothing like {name}")
