"""Turns the statements of a script into a step's assertions and captures, and lists those that it cannot."""

import re
import textwrap
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from tree_sitter import Node

from pytest_klaus.importers.draft import Loss, Unsupported
from pytest_klaus.importers.postman import checks, operations, values
from pytest_klaus.importers.postman.chai import Chain, ChainWord
from pytest_klaus.importers.postman.checks import AssertBlock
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
        for statement in children(parse(script).root_node):
            self._statement(statement)

    def _lose(self, node: Node, message: str) -> None:
        code = textwrap.dedent(" " * min(node.start_point.column, 40) + text_of(node))
        self._variables.step.losses.append(Loss(f"{self._place}, line {node.start_point.row + 1}", message, code))

    def _statement(self, node: Node) -> None:
        self._statements += 1
        try:
            if node.has_error or self._statements > _MAX_STATEMENTS:
                raise Unsupported(
                    "this is not JavaScript that can be read" if node.has_error else "the script is too long"
                )
            self._translate(node)
        except (Unsupported, RecursionError) as error:
            self._lose(node, str(error) if isinstance(error, Unsupported) else "it is nested too deep")
            self._forget_changed(node)

    def _forget_changed(self, statement: Node) -> None:
        """Marks as unknown each local variable that a statement which was left out may have changed."""
        pending = [statement]
        while pending:
            node = pending.pop()
            pending += node.named_children
            target = next(filter(None, map(node.child_by_field_name, ("left", "argument", "name", "function"))), None)
            if target is None or node.type in ("binary_expression", "unary_expression"):
                continue
            if node.type == "call_expression" and not text_of(target).endswith(
                (".push", ".sort", ".reverse", ".splice", ".shift", ".pop")
            ):
                continue
            while owner := target.child_by_field_name("object"):
                target = owner
            if target.type == "identifier" and not (
                node.type != "variable_declarator" and self._js.global_name(target) in ("tests", "pm")
            ):
                self._assign(text_of(target), None)

    def _assign(self, name: str, value: Value | str | None) -> None:
        scopes = self._js.locals.maps
        next((scope for scope in scopes if name in scope), scopes[-1])[name] = value

    def _translate(self, node: Node) -> None:
        match node.type:
            case "empty_statement" | "string":
                pass
            case "statement_block":
                for statement in children(node):
                    self._statement(statement)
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
        self._block.parses_json |= value.source == ResponsePart("body") and not (self._guards or self._ignores_errors)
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
        elif target.type == "identifier" and not self._guards:
            self._assign(text_of(target), self._local_value(text_of(target), node))
        else:
            raise Unsupported("a flow cannot change a value so")

    def _old_schema_check(self, node: Node) -> bool:
        """If `node` is `tv4.validate(body, schema)`, asserts the schema and returns True."""
        if node.type != "call_expression" or self._js.global_name(part(node, "function")) != "tv4.validate":
            return False
        arguments = list(map(self._js.value, children(part(node, "arguments"))))
        if len(arguments) != 2 or arguments[0].source != ResponsePart("body") or self._guards:
            raise Unsupported("a step has one schema, for the whole body")
        self._block.add_schema(arguments[1])
        return True

    @contextmanager
    def _under(self, guard: Value | None) -> Iterator[None]:
        self._guards.append(guard)
        try:
            yield
        finally:
            self._guards.pop()

    def _if(self, node: Node) -> None:
        try:
            test: Value | None = expressible(operations.condition(self._js.value(part(node, "condition"))))
        except Unsupported:
            test = None
        with self._under(test):
            self._statement(part(node, "consequence"))
        if otherwise := node.child_by_field_name("alternative"):
            with self._under(test and replace(checks.opposite(test), kind="else")):
                self._statement(children(otherwise)[0])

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
        outer, self._block.on_items = self._block.on_items, []
        with self._js.item_scope(names), self._under(Value("", "loop")):
            self._statement(body)
        found, self._block.on_items = self._block.on_items, outer
        for entry in found:
            self._block.add(checks.check(items, {"each": entry, "length": {"min": 0}}, None))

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
            if self._guards:
                raise Unsupported("a step's schema cannot depend on a condition")
            self._block.add_schema(schema)

    def _assert(self, found: list[Check]) -> None:
        for each in found:
            known = [guard for guard in self._conditions if guard]
            if len(known) < len(self._conditions):
                raise Unsupported("it depends on a condition that is not carried over")
            if known:
                holds = checks.condition_of(each)
                code = " or ".join([*(checks.opposite(guard).operand for guard in known), holds.operand])
                condition = values.derived(code, "boolean", holds, *known)
                each = Check(condition, None, condition)
            self._block.add(each)
            self.checked |= self._variables.used(each.subject).names
            self.checked |= self._variables.used(each.condition).names if each.condition else frozenset()
