"""Turns the statements of a script into a step's assertions and captures, and lists those that it cannot."""

import re
import textwrap
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace

from tree_sitter import Node

from pytest_klaus.importers.draft import Loss, Unsupported
from pytest_klaus.importers.postman import checks, operations, statements, values
from pytest_klaus.importers.postman.assert_block import AssertBlock
from pytest_klaus.importers.postman.chai import Chain, ChainWord
from pytest_klaus.importers.postman.javascript import (
    FUNCTIONS,
    Evaluator,
    children,
    expressible,
    parameters,
    parse,
    part,
    text_of,
)
from pytest_klaus.importers.postman.requests import ScriptHeader
from pytest_klaus.importers.postman.schemas import ScriptSchema
from pytest_klaus.importers.postman.values import Check, ResponsePart, Value
from pytest_klaus.importers.postman.variables import SCOPES, PostmanVariables

_SETTERS = {f"pm.{scope}.set": scope for scope in SCOPES}
_OLD_SETTERS = {"postman.setEnvironmentVariable": "environment", "postman.setGlobalVariable": "globals"}
_UNSETTERS = {f"pm.{scope}.unset": scope for scope in SCOPES}
_UNSETTERS |= {"postman.clearEnvironmentVariable": "environment", "postman.clearGlobalVariable": "globals"}
_CLEARERS = {f"pm.{scope}.clear": scope for scope in SCOPES}
_CLEARERS |= {"postman.clearEnvironmentVariables": "environment", "postman.clearGlobalVariables": "globals"}
_HEADER_ADDERS = ("pm.request.headers.add", "pm.request.addHeader")
_HEADER_REPLACERS = ("pm.request.headers.upsert", "pm.request.upsertHeader")
_WITHOUT_EFFECT = ("console.", "pm.test.skip", "pm.visualizer.")
_ALIASES = ("pm", "pm.response", "pm.expect", "uuid", "_", *(f"pm.{scope}" for scope in SCOPES))
_REMEDIES = {
    "pm.sendRequest": "a script sends a request; make it a step",
    "postman.setNextRequest": 'a script chooses the next request; see "if", "retry" and "while"',
    "pm.execution.setNextRequest": 'a script chooses the next request; see "if", "retry" and "while"',
    "pm.execution.skipRequest": 'a script skips the request; see "if"',
}
_FAILS = re.compile(r"tests\[.*\]\s*=\s*false|throw\b|pm\.expect\.fail\(")
_MAX_STATEMENTS = 20_000


class PostmanScript:
    def __init__(self, variables: PostmanVariables, block: AssertBlock, place: str, *, has_response: bool) -> None:
        self._variables, self._block, self._place = variables, block, place
        self._js = Evaluator(variables, has_response=has_response)
        self._has_response = has_response
        # The enclosing `if` conditions and loops. None is a condition that could not be translated.
        self._guards: list[Value | None] = []
        self._statements = 0
        # True inside a `try` whose `catch` does not fail the test.
        self._ignores_errors = False
        # The variables that the script's assertions read.
        self.checked: frozenset[str] = frozenset()
        self.headers: list[ScriptHeader] = []

    @property
    def _conditions(self) -> list[Value | None]:
        return [guard for guard in self._guards if not (guard and guard.kind == "loop")]

    def read(self, script: str) -> None:
        self._statements_of(parse(script).root_node)

    def _statements_of(self, block: Node) -> None:
        with ExitStack() as rest:
            for statement in children(block):
                if (test := statements.early_return(statement)) and not any(
                    g and g.kind == "loop" for g in self._guards
                ):
                    guard = self._guard(test)
                    rest.enter_context(self._under(guard and operations.unary("!", guard)))
                    continue
                self._statement(statement)
                if statements.may_jump(statement):
                    rest.enter_context(self._under(None))

    def _lose(self, node: Node, message: str, *, is_check: bool = False) -> None:
        code = textwrap.dedent(" " * min(node.start_point.column, 40) + text_of(node))
        place = f"{self._place}, line {node.start_point.row + 1}"
        self._variables.step.losses.append(Loss(place, message, code, is_check))

    def _statement(self, node: Node) -> None:
        self._statements += 1
        try:
            if node.has_error or self._statements > _MAX_STATEMENTS:
                raise Unsupported(
                    "this is not JavaScript that can be read" if node.has_error else "the script is too long"
                )
            self._translate(node)
        except (Unsupported, RecursionError) as error:
            why = str(error) if isinstance(error, Unsupported) else "it is nested too deep"
            self._lose(node, why, is_check=statements.may_check(node, is_test=self._has_response))
            self._forget_changed(node)
            for name in statements.set_by(node):
                self._variables.forget(name)

    def _forget_changed(self, statement: Node) -> None:
        """Marks as unknown each local variable that a statement which is not followed may have changed."""
        for name in statements.changed_by(statement):
            if name in self._js.locals or name not in ("tests", "pm"):
                self._assign(name, None)

    def _assign(self, name: str, value: Value | str | None) -> None:
        scopes = self._js.locals.maps
        next((scope for scope in scopes if name in scope), scopes[-1])[name] = value

    def _translate(self, node: Node) -> None:
        match node.type:
            case "empty_statement" | "string":
                pass
            case "statement_block":
                self._statements_of(node)
            case "expression_statement" | "parenthesized_expression" | "sequence_expression":
                for child in children(node):
                    self._translate(child)
            case "lexical_declaration" | "variable_declaration":
                for declarator in children(node):
                    self._declare(part(declarator, "name"), declarator.child_by_field_name("value"))
            case "assignment_expression":
                self._assignment(part(node, "left"), part(node, "right"))
            case "if_statement":
                self._if(node)
            case "try_statement":
                self._try(node)
            case "for_in_statement" if text_of(part(node, "operator")) == "of":
                self._loop(self._js.value(part(node, "right")), [text_of(part(node, "left"))], part(node, "body"))
            case "call_expression" | "member_expression":
                self._call(node)
            case _:
                raise Unsupported("a flow has nothing like this")

    def _local_value(self, name: str, node: Node) -> Value | str:
        if (alias := self._js.global_name(node)) in _ALIASES:
            return alias
        value = self._js.value(node)
        self._require(value)
        return (
            self._variables.define(name, expressible(value)) if value.is_generated and value.kind != "date" else value
        )

    def _declare(self, target: Node, node: Node | None) -> None:
        if target.type == "identifier":
            self._js.locals[text_of(target)] = self._local_value(text_of(target), node) if node else values.UNDEFINED
        elif target.type == "object_pattern" and node:
            for each in children(target):
                key, name = (part(each, "key"), part(each, "value")) if each.type == "pair_pattern" else (each, each)
                if not text_of(name).isidentifier():
                    raise Unsupported("a flow has nothing like this")
                self._js.locals[text_of(name)] = operations.member(self._js.value(node), text_of(key))
        else:
            raise Unsupported("a flow has nothing like this")

    def _assignment(self, target: Node, node: Node) -> None:
        owner = target.child_by_field_name("object")
        if owner and self._js.global_name(owner) == "tests":
            if not self._old_schema_check(node):
                value = self._js.value(node)
                self._assert([] if value.constant is True else list(value.checks) or [checks.truthy(value)])
        elif target.type == "identifier":
            self._assign(text_of(target), self._local_value(text_of(target), node))
        else:
            raise Unsupported("a flow cannot change a value so")

    def _old_schema_check(self, node: Node) -> bool:
        """If `node` is `tv4.validate(body, schema)`, asserts the schema and returns True."""
        if node.type != "call_expression" or self._js.global_name(part(node, "function")) != "tv4.validate":
            return False
        arguments = list(map(self._js.value, children(part(node, "arguments"))))
        if len(arguments) != 2 or arguments[0].source != ResponsePart("body"):
            raise Unsupported("a step has one schema, for the whole body")
        self._add_schema(node, arguments[1], "tv4")
        return True

    def _add_schema(self, node: Node, written: Value, validator: str) -> None:
        if self._guards:
            raise Unsupported("a step's schema cannot depend on a condition")
        schema = ScriptSchema(written, validator)
        self._block.add_schema(schema.written)
        if schema.left_out:
            message = f"Postman checks {', '.join(schema.left_out)} in a way of its own, so the schema is without it"
            self._variables.step.losses.append(
                Loss(f"{self._place}, line {node.start_point.row + 1}", message, "", True)
            )

    @contextmanager
    def _under(self, guard: Value | None) -> Iterator[None]:
        """A local variable that gets a value under a condition is unknown after it."""
        self._guards.append(guard)
        scopes = [(scope, dict(scope)) for scope in self._js.locals.maps]
        try:
            yield
        finally:
            self._guards.pop()
            for scope, before in scopes:
                scope.update({name: None for name, value in scope.items() if before.get(name) is not value})

    def _guard(self, node: Node) -> Value | None:
        try:
            test = expressible(operations.condition(self._js.value(node)))
            self._require(test)
        except Unsupported:
            return None
        return None if test.converts else test

    def _if(self, node: Node) -> None:
        test, otherwise = self._guard(part(node, "condition")), node.child_by_field_name("alternative")
        branches = [part(node, "consequence"), otherwise and children(otherwise)[0]]
        if test and isinstance(test.constant, bool):
            for branch in filter(None, [branches[not test.constant]]):
                self._statement(branch)
            return
        for taken, guard in zip(branches, (test, test and replace(checks.opposite(test), kind="else")), strict=True):
            if taken:
                with self._under(guard):
                    self._statement(taken)

    def _try(self, node: Node) -> None:
        """Translates the `try` block as if it succeeds, so the step fails where the script would run `catch`."""
        handler = node.child_by_field_name("handler")
        handling = list(map(text_of, children(part(handler, "body")))) if handler else []
        fails = not handler or any(map(_FAILS.match, handling))
        ignored_errors, self._ignores_errors = self._ignores_errors, self._ignores_errors or not fails
        self._statement(part(node, "body"))
        self._ignores_errors = ignored_errors
        if handler and not fails:
            self._lose(handler, "a flow has no catch; where the script would come here, the step fails")
        if last := node.child_by_field_name("finalizer"):
            self._statement(part(last, "body"))

    def _loop(self, items: Value, names: list[str], body: Node) -> None:
        if isinstance(items.constant, list):
            for item in items.constant:
                with self._js.scope():
                    self._js.locals.update(dict.fromkeys(names) | dict.fromkeys(names[:1], values.constant(item)))
                    self._statement(body)
            return
        if not (items.source and items.source.part in ("body", "item")) or self._conditions:
            raise Unsupported("a flow cannot go through this list")
        # One pass would see what the pass before it has changed.
        self._forget_changed(body)
        with self._block.in_loop(items), self._js.item_scope(names), self._under(Value("", "loop")):
            self._statement(body)

    def _call(self, node: Node) -> None:
        callee = node.child_by_field_name("function")
        name = self._js.global_name(callee) if callee else ""
        nodes = children(part(node, "arguments")) if callee else []
        if name.startswith(_WITHOUT_EFFECT) or (name == "pm.test" and len(nodes) == 1):
            return
        if name in _REMEDIES:
            raise Unsupported(_REMEDIES[name])
        if name == "pm.test" and len(nodes) == 2 and nodes[1].type in FUNCTIONS:
            with self._js.scope():
                self._statement(part(nodes[1], "body"))
        elif name in _SETTERS | _OLD_SETTERS and len(nodes) == 2:
            self._set(name, node, *nodes)
        elif name in _UNSETTERS and len(nodes) == 1 and not self._guards:
            self._variables.unset(self._js.written_text(nodes[0]), _UNSETTERS[name])
        elif name in _CLEARERS and not self._guards:
            self._variables.clear(_CLEARERS[name])
        elif callee and text_of(callee).endswith(".forEach") and len(nodes) == 1 and nodes[0].type in FUNCTIONS:
            self._loop(self._js.value(part(callee, "object")), parameters(nodes[0]), part(nodes[0], "body"))
        elif name in (*_HEADER_ADDERS, *_HEADER_REPLACERS) and len(nodes) == 1:
            self._add_header(nodes[0], replaces=name in _HEADER_REPLACERS)
        elif name.startswith("pm.request."):
            raise Unsupported(f'{name} is not carried over; make the change in the step\'s "request"')
        else:
            self._chain(node, name)

    def _add_header(self, node: Node, *, replaces: bool) -> None:
        if self._has_response:
            raise Unsupported("a header that is added after the response is never sent")
        try:
            name, value = self._header(node)
        except Unsupported as error:
            raise Unsupported(f'this header is left out ({error}); add it to the step\'s "headers"') from None
        self.headers.append(ScriptHeader(name, self._variables.used(value).text, replaces))

    def _header(self, node: Node) -> tuple[str, Value]:
        if self._guards:
            raise Unsupported("it depends on a condition")
        members = {}
        for member in children(node) if node.type == "object" else ():
            is_pair = member.type == "pair"
            members[self._js.key(member) if is_pair else text_of(member)] = part(member, "value") if is_pair else member
        if members.keys() != {"key", "value"}:
            raise Unsupported("it is not written as {key: ..., value: ...}")
        name, value = self._js.written_text(members["key"]), expressible(self._js.value(members["value"]))
        if not name or value.kind not in ("string", "number", "boolean", ""):
            raise Unsupported("its name or value is not text")
        return name, value

    def _set(self, setter: str, call: Node, name: Node, node: Node) -> None:
        if any(guard and guard.kind in ("else", "loop") for guard in self._guards):
            raise Unsupported("a flow cannot set a variable in a loop or under else")
        value = expressible(self._js.value(node))
        self._require(value)
        if setter in _OLD_SETTERS and not value.source:
            value = values.as_string(value)
        self._variables.set(self._js.written_text(name), (_SETTERS | _OLD_SETTERS)[setter], value)
        if self._guards:
            self._lose(call, "the condition around this is left out, so the flow always sets the variable")

    def _chain(self, node: Node, called: str) -> None:
        written: list[tuple[str, list[Node] | None]] = []
        while (name := self._js.global_name(node)) != "pm.response":
            arguments = None
            if node.type == "call_expression":
                node, arguments = part(node, "function"), children(part(node, "arguments"))
                if self._js.global_name(node) == "pm.expect" and arguments:
                    break
            if node.type != "member_expression":
                raise Unsupported(f"a flow has nothing like {called or 'this'}")
            written.insert(0, (text_of(part(node, "property")), arguments))
            node = part(node, "object")
        subject = None
        if name != "pm.response" and arguments and self._js.global_name(arguments[0]) != "pm.response":
            if (
                [word for word, _ in written][-1:] == ["true"]
                and "not" not in dict(written)
                and self._old_schema_check(arguments[0])
            ):
                return
            subject = self._js.value(arguments[0])
        words: list[ChainWord] = [
            (word, None if nodes is None else list(map(self._js.value, nodes))) for word, nodes in written
        ]
        chain = Chain(subject)
        self._assert(list(chain.read(words)))
        for schema in chain.schemas:
            self._add_schema(node, schema, "Ajv")
        if (typed := chain.subject) and typed.source and typed.kind and not self._conditions:
            self._js.types[typed.source] = typed.kind

    def _known_conditions(self) -> list[Value]:
        known = [guard for guard in self._conditions if guard]
        if len(known) < len(self._conditions):
            raise Unsupported("it depends on a condition that is not carried over")
        return known

    def _require(self, value: Value) -> None:
        """A script that throws fails the request, even outside a test."""
        if value.requires and None not in self._conditions and not self._ignores_errors:
            self._block.require(value, guards := self._known_conditions())
            self._note_read(*guards, *(required.subject for required in value.requires))

    def _assert(self, found: list[Check]) -> None:
        for each in found:
            self._block.add(each, guards := self._known_conditions())
            self._note_read(each.subject, *guards, *filter(None, [each.condition]))

    def _note_read(self, *read: Value) -> None:
        self.checked = self.checked.union(*(self._variables.used(value).names for value in read))
