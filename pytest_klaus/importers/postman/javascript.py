"""Reads the expressions of a script. The script is parsed, never run."""

import re
from collections import ChainMap
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import lru_cache
from typing import Any

import tree_sitter_javascript
from tree_sitter import Language, Node, Parser, Tree

from pytest_klaus.base.values import ABSENT, as_number
from pytest_klaus.importers.draft import Unsupported
from pytest_klaus.importers.postman import checks, operations, values
from pytest_klaus.importers.postman.chai import status_named
from pytest_klaus.importers.postman.values import ResponsePart, Value
from pytest_klaus.importers.postman.variables import SCOPES, PostmanVariables

FUNCTIONS = ("arrow_function", "function_expression")

_RESPONSE = {
    **dict.fromkeys(("pm.response.code", "responseCode.code"), ResponsePart("status")),
    **dict.fromkeys(("pm.response.responseTime", "responseTime"), ResponsePart("time")),
    **dict.fromkeys(("pm.response.text()", "responseBody"), ResponsePart("text")),
    "pm.response.json()": ResponsePart("body"),
}
_GETTERS = {f"pm.{scope}.get": scope for scope in SCOPES} | {"pm.iterationData.get": "variables"}
_GETTERS |= {"postman.getEnvironmentVariable": "environment", "postman.getGlobalVariable": "globals"}
_OLD_SCOPES = {"environment": "environment", "globals": "globals", "data": "variables"}
_LITERALS = {"true": True, "false": False, "null": None}
_ESCAPE = re.compile(r"\\(?:u\{(\w+)\}|u(\w{4})|x(\w\w)|(.))", re.DOTALL)
_ESCAPED = dict(zip("nrtbfv0\n", [*"\n\r\t\b\f\v\0", ""], strict=True))
_NO_EXPRESSION = re.compile(r"'[^']*'|(\?)")


@lru_cache(maxsize=64)
def parse(script: str) -> Tree:
    return Parser(Language(tree_sitter_javascript.language())).parse(script.encode("utf-8", "replace"))


def text_of(node: Node) -> str:
    return (node.text or b"").decode("utf-8", "replace")


def children(node: Node) -> list[Node]:
    return [child for child in node.named_children if child.type != "comment"]


def part(node: Node, name: str) -> Node:
    if (found := node.child_by_field_name(name)) is None:
        raise Unsupported("a flow has nothing like this")
    return found


def parameters(function: Node) -> list[str]:
    single = function.child_by_field_name("parameter")
    return [text_of(node) for node in ([single] if single else children(part(function, "parameters")))]


def _unescaped(text: str) -> str:
    def character(escape: re.Match[str]) -> str:
        return _ESCAPED.get(escape[4], escape[4]) if escape[4] else chr(int(escape[1] or escape[2] or escape[3], 16))

    try:
        return _ESCAPE.sub(character, text).encode("utf-16", "surrogatepass").decode("utf-16")
    except ValueError:
        raise Unsupported("it has an escape that is no character") from None


def expressible(value: Value) -> Value:
    """Raises Unsupported if `value` has no expression. A regex, for one, can only go to a matcher."""
    if any(_NO_EXPRESSION.findall(value.code)):
        raise Unsupported("a flow cannot say this")
    return value


class Evaluator:
    def __init__(self, variables: PostmanVariables, *, has_response: bool) -> None:
        self._variables = variables
        self._has_response = has_response
        # The script's local variables. A string is an alias for a global such as `pm.response`; None is unknown.
        self.locals: ChainMap[str, Value | str | None] = ChainMap()
        # The types that the script has asserted so far. A body with another has failed the step already.
        self.types: dict[ResponsePart, str] = {}

    @contextmanager
    def scope(self, **names: Value | None) -> Iterator[None]:
        self.locals = self.locals.new_child(dict(names))
        try:
            yield
        finally:
            self.locals = self.locals.parents

    def global_name(self, node: Node) -> str:
        """The node's dotted name, such as `pm.response.json()`. Empty unless it starts at a global."""
        if node.type == "identifier":
            found = self.locals.get(name := text_of(node), name)
            return found if isinstance(found, str) else ""
        if node.type == "member_expression" and (owner := self.global_name(part(node, "object"))):
            return "" if owner in _RESPONSE or owner.endswith("()") else f"{owner}.{text_of(part(node, 'property'))}"
        if node.type == "call_expression" and (callee := self.global_name(part(node, "function"))):
            arguments = children(part(node, "arguments"))
            if callee == "require" and len(arguments) == 1:
                return text_of(arguments[0]).strip("'\"`").replace("lodash", "_")
            return f"{callee}()" if f"{callee}()" in _RESPONSE else ""
        return ""

    def value(self, node: Node) -> Value:
        found = self._value(node)
        kind = self.types.get(found.source) if found.source and not found.kind else None
        return replace(found, kind=kind, is_optional=False) if kind else found

    def _value(self, node: Node) -> Value:
        name = self.global_name(node)
        if name == "pm.request.body.raw" and self._has_response:
            return self._variables.sent_body()
        if name in _RESPONSE:
            return self._of_response(values.of_response(_RESPONSE[name]))
        if name in ("pm.response.status", "responseCode.name"):
            return self._of_response(replace(values.of_response(ResponsePart("status")), kind="phrase"))
        match node.type:
            case "parenthesized_expression" | "await_expression" if len(children(node)) == 1:
                return self.value(children(node)[0])
            case "string":
                return values.constant(_unescaped(text_of(node)[1:-1]))
            case "number" if (number := as_number(text_of(node))) is not None:
                return values.constant(number)
            case "true" | "false" | "null":
                return values.constant(_LITERALS[node.type])
            case "undefined":
                return values.UNDEFINED
            case "regex":
                return checks.regex(text_of(part(node, "pattern")), text_of(node).rpartition("/")[2])
            case "template_string":
                return values.joined(map(self._template_piece, children(node)))
            case "array" | "object":
                return self._container(node)
            case "identifier":
                if isinstance(found := self.locals.get(text_of(node)), Value):
                    return found
                raise Unsupported(f"it needs {text_of(node)}, which is not carried over")
            case "member_expression" | "subscript_expression":
                return self._member(node)
            case "call_expression":
                return self._call(part(node, "function"), children(part(node, "arguments")))
            case "new_expression" if re.fullmatch(r"new\s+Date(?:\(\s*\))?", text_of(node)):
                return operations.NOW
            case "unary_expression":
                return operations.unary(text_of(part(node, "operator")), self.value(part(node, "argument")))
            case "binary_expression":
                left, right = self.value(part(node, "left")), self.value(part(node, "right"))
                right = status_named(right.constant) if left.kind == "phrase" else right
                return operations.binary(text_of(part(node, "operator")), left, right)
            case "ternary_expression":
                test, yes, no = (self.value(part(node, key)) for key in ("condition", "consequence", "alternative"))
                return operations.choice(test, yes, no)
        raise Unsupported("a flow has nothing like this")

    def _of_response(self, value: Value) -> Value:
        if not self._has_response:
            raise Unsupported("there is no response before the request")
        return value

    def _template_piece(self, node: Node) -> Value:
        if node.type == "template_substitution":
            return self.value(children(node)[0])
        return values.constant(_unescaped(text_of(node)))

    def _container(self, node: Node) -> Value:
        if node.type == "array":
            items = list(map(self.value, children(node)))
            code, written = f"[{', '.join(item.code for item in items)}]", [item.expected for item in items]
            return self._built(code, written, dict(enumerate(items)))
        members = {self.key(pair): self.value(part(pair, "value")) for pair in children(node)}
        code = ", ".join(f"{values.constant(key).code}: {member.code}" for key, member in members.items())
        return self._built(f"{{{code} }}", {key: member.expected for key, member in members.items()}, members)

    @staticmethod
    def _built(code: str, written: object, members: dict[Any, Value]) -> Value:
        parts = list(members.values())
        if any(item.kind in values.NOT_JSON for item in parts):
            raise Unsupported("JSON cannot hold this")
        if all(item.constant is not ABSENT for item in parts):
            return values.constant(written)
        return values.derived(
            code, "array" if isinstance(written, list) else "object", *parts, written=written, members=members
        )

    def key(self, pair: Node) -> str:
        key = part(pair, "key")
        return text_of(key) if key.type == "property_identifier" else self.written_text(key)

    def written_text(self, node: Node) -> str:
        if (value := self.value(node)).constant is ABSENT:
            raise Unsupported("a name must be written out")
        return value.text

    def _member(self, node: Node) -> Value:
        owner, index = part(node, "object"), node.child_by_field_name("index")
        key = self.value(index) if index else values.constant(text_of(part(node, "property")))
        name = self.global_name(owner)
        if name in _OLD_SCOPES and isinstance(key.constant, str):
            return self._variables.for_a_script(key.constant, _OLD_SCOPES[name])
        if name == "responseHeaders":
            return self._of_response(operations.header(key))
        if name and name not in _RESPONSE:
            raise Unsupported(f"a flow has nothing like {name}.{key.text if index is None else '...'}")
        found = self.value(owner)
        if found.kind == "cookie" and key.constant == "value":
            return found
        is_optional = node.child_by_field_name("optional_chain") is not None
        if "?." in text_of(owner) and not is_optional:
            raise Unsupported("after ?., a flow needs it before each further member")
        return operations.indexed(found, key, throws=not is_optional)

    def _call(self, callee: Node, nodes: list[Node]) -> Value:
        name = self.global_name(callee)
        if name in _GETTERS and len(nodes) == 1:
            return self._variables.for_a_script(self.written_text(nodes[0]), _GETTERS[name])
        if name.endswith(".replaceIn") and len(nodes) == 1:
            return self._variables.filled(self.written_text(nodes[0]))
        if name in ("pm.response.headers.get", "postman.getResponseHeader") and nodes:
            return self._of_response(operations.header(self.value(nodes[0])))
        if name in ("pm.response.headers.has", "responseHeaders.hasOwnProperty") and len(nodes) == 1:
            return self._of_response(checks.as_value(checks.defined(operations.header(self.value(nodes[0])))))
        if name in ("pm.cookies.get", "postman.getResponseCookie") and nodes:
            cookie = self._of_response(values.of_response(ResponsePart("cookie", (self.written_text(nodes[0]),))))
            return replace(cookie, kind="cookie") if name.startswith("postman") else cookie
        if name:
            if any(node.type in FUNCTIONS for node in nodes):
                raise Unsupported(f"a flow has nothing like {name}")
            return operations.function(name, list(map(self.value, nodes)))
        if callee.type != "member_expression":
            raise Unsupported("it calls a function of its own")
        if "?." in text_of(callee):
            raise Unsupported("a flow has nothing like a call after ?.")
        owner, name = self.value(part(callee, "object")), text_of(part(callee, "property"))
        if len(nodes) == 1 and nodes[0].type in FUNCTIONS:
            return operations.list_method(owner, name, self._for_an_item(nodes[0]))
        return operations.method(owner, name, list(map(self.value, nodes)))

    def _for_an_item(self, function: Node) -> Value:
        body, names = part(function, "body"), parameters(function)
        if body.type == "statement_block":
            statements = children(body)
            if [statement.type for statement in statements] != ["return_statement"] or not children(statements[0]):
                raise Unsupported("it calls a function of its own")
            body = children(statements[0])[0]
        with self.item_scope(names):
            return self.value(body)

    @contextmanager
    def item_scope(self, names: list[str]) -> Iterator[None]:
        """Binds the first name to a list's item. An outer loop's item becomes unknown, as `each` cannot reach it."""
        outer = {
            name: None
            for name, value in self.locals.items()
            if isinstance(value, Value) and any(source.part == "item" for source in value.sources)
        }
        types, self.types = self.types, {source: kind for source, kind in self.types.items() if source.part != "item"}
        with self.scope(), ExitStack() as stack:
            stack.callback(setattr, self, "types", types)
            self.locals.update(outer | dict.fromkeys(names))
            self.locals.update(dict.fromkeys(names[:1], values.of_response(ResponsePart("item"))))
            yield
