"""Follows Postman's variables through a collection, request by request.

A value from the file goes to the environment. One that a script sets becomes a capture if it is a part of a response,
a flow's `vars` if it is known from the start, and otherwise an expression wherever it is used.
"""

import re
from collections.abc import Iterator, Set
from dataclasses import replace
from typing import Any

from pytest_klaus.base.values import ABSENT, as_text, compact, is_number, parse_json, type_name
from pytest_klaus.importers.credentials import is_credential
from pytest_klaus.importers.draft import Draft, DraftFlow, DraftStep, Unsupported
from pytest_klaus.importers.names import camel_case, singular, variable_name
from pytest_klaus.importers.placeholders import PLACEHOLDER, expressions, sole_expression
from pytest_klaus.importers.postman import values
from pytest_klaus.importers.postman.values import ResponsePart, Value

# In order of precedence.
SCOPES = ("variables", "environment", "collectionVariables", "globals")

_REFERENCE = re.compile(r"\{\{([^{}]*)\}\}")
_MADE_OF_ANOTHER = re.compile(r"\{\{(?=[\w{])(?P<start>[\w.-]*)\{\{(?P<inner>[\w .-]+)\}\}(?P<end>[\w.-]*)\}\}")
_DYNAMIC = {
    "$guid": "newUuid",
    "$randomUUID": "newUuid",
    "$timestamp": "newTimestamp // 1000",
    "$isoTimestamp": "newDate",
    "$randomInt": "range(1001) | random",
    "$randomBoolean": "[true, false] | random",
    "$randomEmail": "newUuid[:8] ~ '@example.com'",
    "$randomExampleEmail": "newUuid[:8] ~ '@example.com'",
}
_MAX_NESTING = 19


class PostmanVariables:
    def __init__(self, draft: Draft, tables: dict[str, dict[str, Any]], optional: Set[str] = frozenset()) -> None:
        """`optional` is `asked_about` of an earlier reading."""
        self._draft = draft
        self._optional = optional
        # The variables that nothing defines, and that a script reads. To a script they are undefined, not `{{name}}`.
        self.asked_about: set[str] = set()
        # Those that a statement which was left out has set.
        self._unknown: set[str] = set()
        # The raw body of the step's request, as it is written and with the values that it was sent with.
        self._sent: Value | None = None
        # By scope and name: a value as the file has it, or the Value that a script gave it.
        self._tables = {scope: dict(tables.get(scope, {})) for scope in SCOPES}
        self._given = {name: value for scope in reversed(SCOPES) for name, value in self._tables[scope].items()}
        self._names: dict[str, str] = {}
        self._resolving: list[str] = []
        self._resolved: dict[str, Value] = {}
        # By variable: the flow that captures it, or the flow that has it in `vars`, with its value.
        self._captured: dict[str, DraftFlow] = {}
        self._defined: dict[str, tuple[DraftFlow, Value]] = {}
        self._read: set[str] = set()
        self._was_set: set[str] = set()
        self._was_got: set[str] = set()
        self.undefined: list[str] = []
        # Pairs of flows where the second reads a value that the first generates. `needs` passes on only captures.
        self.must_merge: list[tuple[DraftFlow, DraftFlow]] = []
        self.flow, self.step = DraftFlow(), DraftStep("")
        for name in self._given:
            self.name(name)

    def name(self, postman_name: str) -> str:
        if postman_name not in self._names:
            self._names[postman_name] = self._draft.new_name(variable_name(postman_name))
        return self._names[postman_name]

    def is_needed(self, postman_name: str) -> bool:
        """False if a script replaces the file's value before anything reads it."""
        return postman_name in self._was_got or postman_name not in self._was_set

    def text(self, written: str) -> str:
        """A text of the request, with a placeholder for each `{{variable}}`."""
        return self.used(self.filled(written)).text if "{{" in written else written

    def start_of(self, url: str) -> str:
        """Resolves a leading variable, to see if `url` has a scheme. An unknown value is assumed to have one."""
        for _ in range(_MAX_NESTING):
            if not (reference := _REFERENCE.match(url)):
                return url
            found = self._find(reference[1])
            found = found.constant if isinstance(found, Value) else found
            url = found if found and isinstance(found, str) else "http://"
        return url

    def filled(self, written: str) -> Value:
        pieces = _REFERENCE.split(_MADE_OF_ANOTHER.sub(self._with_inner_filled, written))
        return values.joined(
            self._reference(piece) if index % 2 else values.constant(piece) for index, piece in enumerate(pieces)
        )

    def _with_inner_filled(self, reference: re.Match[str]) -> str:
        """`{{path_{{stage}}}}` becomes `{{path_dev}}`: a flow cannot work out a variable's name."""
        inner = self._find(reference["inner"])
        name = reference["start"] + as_text(inner.constant if isinstance(inner, Value) else inner) + reference["end"]
        if not self.has(name):
            self.step.lose(f"the name of {reference[0]} is made of another variable, which a flow cannot do")
            return reference[0]
        self.step.lose(f"{reference[0]} is always read as {{{{{name}}}}}, whatever the environment")
        return f"{{{{{name}}}}}"

    def has_escapes(self, written: str, depth: int = 0) -> bool:
        """Whether a variable in `written` is known to hold a backslash or a quote."""
        found = (self._find(name) for name in _REFERENCE.findall(written) if depth < 3)
        texts = [as_text(each.text if isinstance(each, Value) else each) for each in found if each is not ABSENT]
        return any("\\" in text or '"' in text or self.has_escapes(text, depth + 1) for text in texts)

    def note_sent(self, raw: str | None) -> None:
        """Called with the request's raw body, before its test scripts can change the variables."""
        self._sent = None
        if raw is not None and "{{$" not in raw:
            self._sent = replace(whole := self.filled(raw), members=_members_in(parse_json(whole.text), whole))

    def sent_body(self) -> Value:
        if self._sent is None:
            raise Unsupported("the request has no raw body, or one with made-up values")
        return self._sent

    def for_a_script(self, name: str, scope: str) -> Value:
        """Unlike a request, a script reads one scope only, and may get undefined."""
        if name in self._unknown:
            raise Unsupported(f'it needs "{name}", which is set by something that is not carried over')
        if name in self._tables[scope] or (scope == "variables" and self.has(name)):
            return self.get(name, scope)
        if self.has(name) or name in self._was_set or name in self._given:
            return values.UNDEFINED
        self.asked_about.add(name)
        return replace(values.variable(self.name(name)), is_optional=True)

    def forget(self, name: str) -> None:
        self._unknown.add(name)

    def _reference(self, name: str) -> Value:
        if name.startswith("$") and self._find(name) is ABSENT:
            if name not in _DYNAMIC:
                self.step.lose(f"{{{{{name}}}}} has no equal; eight random characters stand in for it")
            return Value(_DYNAMIC.get(name, "newUuid[:8]"), is_generated=True)
        if not re.fullmatch(r"\w[\w .:-]*", name) and self._find(name) is ABSENT:
            return values.constant(f"{{{{{name}}}}}")
        value = self.get(name)
        is_from_file = value.code == f"{self.name(name)} | number" or value.code == f"{self.name(name)} | fromjson"
        return values.variable(self.name(name), "string") if is_from_file else value

    def _find(self, name: str, scope: str = "") -> Any:
        tables = (self._tables[each] for each in ([scope] if scope else []) + list(SCOPES))
        return next((table[name] for table in tables if name in table), ABSENT)

    def has(self, name: str) -> bool:
        return self._find(name) is not ABSENT

    def get(self, name: str, scope: str = "") -> Value:
        found = self._find(name, scope)
        if isinstance(found, Value):
            return found
        self._was_got.add(name)
        if self.name(name) in self._captured or self.name(name) in self._defined:
            # A script has unset it, or set it in another scope. In a flow, the name keeps the script's value.
            if found is ABSENT:
                return values.constant(f"{{{{{name}}}}}")
            return self._nested(name, found) if isinstance(found, str) else values.constant(found)
        if found is ABSENT and name in self._optional and not is_credential(name):
            self.step.lose(f'nothing defines "{name}" by then; give it a value in the environment file')
            as_typed = values.constant(f"{{{{{name}}}}}")
            return values.filtered(values.variable(self.name(name)), f"default({as_typed.code})", "string")
        if found is ABSENT:
            if name not in self.undefined:
                self.undefined.append(name)
                if not is_credential(name):
                    self.step.lose(f'nothing defines "{name}" by then; give it a value in the environment file')
            return values.variable(self.name(name), "string")
        if found != self._given[name]:
            return values.constant(found)
        own = values.variable(self.name(name), "string")
        if not isinstance(found, str):
            return values.filtered(own, *(("number", "number") if is_number(found) else ("fromjson", "")))
        if "{{" in found and not (inner := self._nested(name, found)).names.isdisjoint(
            {*self._captured, *self._defined}
        ):
            return inner
        return replace(own, names=own.names | inner.names) if "{{" in found else own

    def _nested(self, name: str, written: str) -> Value:
        if name in self._resolving or len(self._resolving) > _MAX_NESTING:
            raise Unsupported(f'the variable "{name}" is made of itself')
        if name not in self._resolved:
            self._resolving.append(name)
            try:
                self._resolved[name] = self.filled(written)
            finally:
                self._resolving.pop()
        return self._resolved[name]

    def used(self, value: Value) -> Value:
        """Adds to the current flow the `needs` and `vars` that `value` depends on."""
        for name in sorted(value.names):
            self._read.add(name)
            if name in self._captured:
                if (owner := self._captured[name]) is not self.flow and owner not in self.flow.needs:
                    self.flow.needs.append(owner)
            elif name in self._defined and name not in self.flow.variables:
                owner, definition = self._defined[name]
                if definition.is_generated and owner is not self.flow:
                    self.must_merge.append((owner, self.flow))
                self.flow.variables[name] = self.used(definition).data
        return value

    def set(self, name: str, scope: str, value: Value) -> None:
        if value.kind in values.NOT_JSON:
            raise Unsupported("a variable cannot hold this")
        for source in value.sources:
            _ = source.capture  # Raises Unsupported if it cannot be captured.
        if value.is_generated or not (
            value.sources or value.names & self._captured.keys() or value.code in value.names
        ):
            value = self.define(name, value)
        self._tables[scope][name] = value
        self._was_set.add(name)
        self._unknown.discard(name)
        self._resolved.clear()

    def unset(self, name: str, scope: str) -> None:
        self._tables[scope].pop(name, None)
        self._resolved.clear()

    def clear(self, scope: str) -> None:
        self._tables[scope].clear()
        self._resolved.clear()

    def define(self, postman_name: str, value: Value) -> Value:
        """Puts `value` into the flow's `vars`, so that a generated value is the same at each use."""
        if value.sources or value.names & self._captured.keys():
            raise Unsupported("it mixes a value that is made up with one from a response")
        name = self.name(postman_name)
        if name not in self._defined or value.is_generated or self._defined[name][1] != value:
            if name in {*self._read, *self._captured, *self._defined, *value.names, *self._names_in_set_values()}:
                name = self._draft.new_name(name)
            self._defined[name] = self.flow, value
        return values.variable(name, value.kind)

    def _names_in_set_values(self, but: str = "") -> Iterator[str]:
        """The variables that are read by the values that scripts have set."""
        for table in self._tables.values():
            for name, value in table.items():
                if isinstance(value, Value) and name != but:
                    yield from value.names

    def capture(self, checked: frozenset[str]) -> list[ResponsePart]:
        """Captures what the step's scripts took from the response. `checked` is the variables that it asserts on."""
        captured: dict[ResponsePart, str] = {}
        pending = [
            (table, name, value)
            for table in self._tables.values()
            for name, value in table.items()
            if isinstance(value, Value) and value.sources
        ]
        for table, name, value in sorted(pending, key=lambda entry: entry[2].source is None):
            for source in sorted(value.sources - captured.keys(), key=str):
                if source == value.source:
                    variable = self._capture_name(name, checked)
                else:
                    words = [key for key in source.keys if isinstance(key, str)] or [source.part]
                    variable = self._draft.new_name(
                        camel_case(singular(words[-1]) if isinstance((source.keys or [""])[-1], int) else words[-1])
                    )
                captured[source], self.step.captures[variable] = variable, source.capture
                self._captured[variable] = self.flow
            table[name] = values.with_captured(value, {source: captured[source] for source in value.sources})
        self._resolved.clear()
        return list(captured)

    def _capture_name(self, postman_name: str, checked: frozenset[str]) -> str:
        """The variable's own name, or a new one if something still needs the variable's current value."""
        name = self.name(postman_name)
        owner = self._captured.get(name, self.flow)
        is_needed_elsewhere = owner is not self.flow and any(owner in flow.needs for flow in self._draft.flows)
        is_in_use = name in {
            *checked,
            *self._names_in_set_values(but=postman_name),
            *self._defined,
            *self.step.captures,
        }
        return self._draft.new_name(name) if is_needed_elsewhere or is_in_use else name

    def environment(self, given: dict[str, Any]) -> dict[str, str]:
        """The values for an environment file. An undefined variable gets `{{name}}`, which is what Postman sends."""
        reader = PostmanVariables(Draft(), {"environment": given})
        reader._names = reader._names | self._names
        written = {}
        for name, value in given.items():
            try:
                written[name] = reader.filled(as_text(value)).text
            except Unsupported:
                written[name] = as_text(value)
        for name in dict.fromkeys([*self.undefined, *reader.undefined]):
            written.setdefault(name, "" if is_credential(name) else f"{{{{{name}}}}}")
        return {reader.name(name): text for name, text in written.items() if self.is_needed(name)}


def _members_in(parsed: Any, whole: Value) -> dict[Any, Value] | None:
    """Those of a JSON body that was parsed with its placeholders in it. `whole` has the variables that they name."""
    if not isinstance(parsed, dict | list):
        return None
    members: dict[Any, Value] = {}
    for key, written in parsed.items() if isinstance(parsed, dict) else enumerate(parsed):
        if not expressions(compact(written)):
            members[key] = values.constant(written)
        elif isinstance(written, str):
            pieces = (
                Value(sole_expression(piece) or "", names=whole.names)
                if sole_expression(piece)
                else values.constant(piece)
                for piece in re.split(f"({PLACEHOLDER.pattern.replace('(', '(?:')})", written)
            )
            members[key] = values.joined(pieces)
        else:
            kind = type_name(written)
            members[key] = Value("?", kind, written=written, names=whole.names, members=_members_in(written, whole))
    return members
