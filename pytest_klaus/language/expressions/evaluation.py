"""Walks Jinja's tree over JSON values.

Jinja's own evaluator is not used, because even its sandbox follows Python's rules: a dict's methods hide its members,
1 == true, fractions are binary, and an unknown name compares as false. An expression can do only what this file
implements.
"""

import time
from collections.abc import Callable, Mapping
from typing import Any, Protocol

from jinja2 import nodes

from pytest_klaus.base.spelling import nearest
from pytest_klaus.base.values import compact, counted, is_number, json_copy
from pytest_klaus.language.expressions import library, limits
from pytest_klaus.language.expressions.arithmetic import calculate
from pytest_klaus.language.expressions.comparisons import COMPARISONS
from pytest_klaus.language.expressions.expression import Call, Expression, VariablePath, dotted, keywords
from pytest_klaus.language.expressions.functions import Function, Secrecy
from pytest_klaus.language.expressions.kinds import ExpressionError, Missing, kind, member, number_hint, parts, present
from pytest_klaus.language.expressions.list_filters import RANGE, attribute_of
from pytest_klaus.language.expressions.secrecy import SecretTracker
from pytest_klaus.language.expressions.text_filters import as_string

_MEMBERS_LISTED = 12


class VariableReader(Protocol):
    def read(self, path: VariablePath) -> tuple[Any, VariablePath]:
        """The value of the variable that `path` starts with, or Missing, and the remainder of the path."""

    def call(self, name: str, arguments: list[Any], named: dict[str, Any], *, has_secret: bool) -> Any: ...


class Evaluation:
    """One evaluation of one expression. Its methods raise ExpressionError."""

    def __init__(self, expression: Expression, variables: VariableReader, tracker: SecretTracker) -> None:
        self._expression = expression
        self._variables = variables
        self._tracker = tracker
        self._budget = limits.Budget()
        # The text and value of each operand or variable that decided the result, for a failure message.
        self._sides: list[tuple[str, Any]] = []
        # The lists and dicts read from variables, by id.
        self._plain_values: dict[int, Any] = {}

    def result(self) -> Any:
        value = self._value(self._expression.root)
        if isinstance(value, list | dict):
            limits.allow_copies(value)
        for data in (part for part in parts(value) if isinstance(part, bytes)):
            as_string(data)
        self._tracker.release(value)
        return json_copy(value) if isinstance(value, list | dict) else value

    def judgement(self) -> tuple[bool, dict[str, Any]]:
        if not isinstance(value := self._value(self._expression.root), bool):
            hint = '; if it spells one of them, add "| fromjson"' if isinstance(value, str) else ""
            raise ExpressionError(f"a condition must give true or false, but this gave {kind(value)}{hint}")
        return value, {text: self._for_message(side) for text, side in self._sides if not isinstance(side, bytes)}

    def _for_message(self, side: Any) -> Any:
        """Copies `side` into plain lists and dicts, since masking skips other types. A variable's value is plain."""
        side = self._tracker.shown(side)
        return side if id(side) in self._plain_values else json_copy(side)

    def _value(self, node: nodes.Node) -> Any:
        return present(self._maybe(node))

    def _maybe(self, node: Any) -> Any:
        """The value, or Missing."""
        if path := self._expression.paths.get(id(node)):
            return self._variable(path)
        return _BY_TYPE[type(node)](self, node)

    def _made(self, secrecy: Secrecy, make: Callable[[Any], Any], inputs: list[Any]) -> Any:
        try:
            result = self._tracker.follow(secrecy, make, inputs)
        except (OverflowError, RecursionError):
            raise ExpressionError("a value is too large or too deeply nested") from None
        self._budget.spend(result)
        return result

    def _apply(self, function: Function, arguments: list[Any], named: Mapping[str, Any]) -> Any:
        only_picks = function.name in library.PICK_FROM_LISTS and not isinstance(arguments[0], str)
        return self._made(
            "picks" if only_picks else function.secrecy,
            lambda inputs: function(inputs[0], dict(zip(named, inputs[1], strict=True))),
            [arguments, list(named.values())],
        )

    def _arguments(self, node: Call) -> tuple[list[Any], dict[str, Any]]:
        arguments = [self._value(argument) for argument in node.args]
        return arguments, {keyword.key: self._value(keyword.value) for keyword in keywords(node)}

    def _variable(self, path: VariablePath) -> Any:
        value, rest = self._variables.read(path)
        for position in range(len(path) - len(rest), len(path)):
            value = self._member(value, path[position], path[:position])
        if type(value) is not Missing:
            self._sides.append((dotted(path), value))
        if type(value) in (list, dict):
            self._plain_values[id(value)] = value
        return value

    def _member(self, holder: Any, key: Any, path: VariablePath | None) -> Any:
        if type(holder) is Missing:
            return holder
        if isinstance(holder, str) and type(key) is int:
            found = self._made("derives", lambda inputs: member(inputs[0], key), [holder])
        else:
            found = member(holder, key)
        if type(found) is not Missing:
            return found
        if not (isinstance(key, str) or is_number(key)):
            raise ExpressionError(f"a member is named by text or a whole number, not {kind(key)}")
        if isinstance(holder, list) and isinstance(key, str) and key.lstrip("-").isdecimal():
            raise ExpressionError(f"an item of a list is named by a number{number_hint(key)}")
        owner = f'"{dotted(path)}"' if path else "the value"
        return Missing(
            lambda: f"{owner} has no {compact(self._tracker.shown(key))}; {self._what_is_there(holder, key)}"
        )

    def _what_is_there(self, holder: Any, key: Any) -> str:
        if isinstance(holder, dict):
            names = [self._tracker.shown(name) for name, _ in zip(holder, range(100), strict=False)]
            listing = ", ".join(names[:_MEMBERS_LISTED]) + (", ..." if len(names) > _MEMBERS_LISTED else "")
            return nearest(str(key)[:100], names) or f"it has: {listing or 'no members'}"
        if isinstance(holder, list | str) and key in ("length", "size", "count"):
            return 'write "| length"'
        return (
            f"it is a list of {counted(len(holder), 'item')}" if isinstance(holder, list) else f"it is {kind(holder)}"
        )

    def _getattr(self, node: nodes.Getattr) -> Any:
        return self._member(self._maybe(node.node), node.attr, None)

    def _getitem(self, node: nodes.Getitem) -> Any:
        if not isinstance(node.arg, nodes.Slice):
            return self._member(
                self._maybe(node.node), self._value(node.arg), self._expression.paths.get(id(node.node))
            )
        whole = self._value(node.node)
        bounds = [bound and self._value(bound) for bound in (node.arg.start, node.arg.stop, node.arg.step)]
        if not isinstance(whole, str | list):
            raise ExpressionError(f"only text or a list can be sliced, not {kind(whole)}")
        if bounds[2] == 0 or any(type(bound) is not int for bound in bounds if bound is not None):
            raise ExpressionError(f"a slice needs whole numbers, and a step other than 0{number_hint(*bounds)}")
        secrecy: Secrecy = "derives" if isinstance(whole, str) else "picks"
        return self._made(secrecy, lambda inputs: inputs[0][slice(*bounds)], [whole])

    def _list(self, node: nodes.List) -> list[Any]:
        items = [self._value(item) for item in node.items]
        limits.allow_copies(items)
        return items

    def _dict(self, node: nodes.Dict) -> dict[str, Any]:
        members: dict[str, Any] = {}
        for pair in node.items:
            if not (isinstance(key := self._value(pair.key), str) or is_number(key)):
                raise ExpressionError(f"a key must be text, not {kind(key)}")
            if as_string(key) in members:
                raise ExpressionError("two keys came out the same, so one would be lost")
            members[as_string(key)] = self._value(pair.value)
        limits.allow_copies(members)
        return members

    def _concat(self, node: nodes.Concat) -> Any:
        return self._apply(library.FILTERS["join"], [[self._value(piece) for piece in node.nodes]], {})

    def _arithmetic(self, node: nodes.BinExpr) -> Any:
        operator, left, right = node.operator, self._value(node.left), self._value(node.right)
        # `*` and `%` apply only to literal text. A variable that holds text is probably a number that lacks `| number`.
        is_quoted = isinstance(node.left, nodes.Const) and isinstance(left, str)
        if operator == "+" and isinstance(left, list) and isinstance(right, list):
            limits.allow_copies([left, right])
            return self._made("picks", lambda inputs: inputs[0] + inputs[1], [left, right])
        if operator == "*" and (is_quoted or isinstance(left, list)) and type(right) is int:
            limits.allow_copies(left, max(right, 1))
            return self._made("picks", lambda inputs: inputs[0] * max(right, 0), [left])
        if operator == "%" and is_quoted:
            values = right if isinstance(node.right, nodes.Tuple) else [right]
            return self._apply(library.FILTERS["format"], [left, *values], {})
        return self._made("counts", lambda inputs: calculate(operator, *inputs), [left, right])

    def _sign(self, node: nodes.UnaryExpr) -> Any:
        return self._made("counts", lambda inputs: calculate(node.operator, 0, *inputs), [self._value(node.node)])

    def _logic(self, node: nodes.And | nodes.Or) -> Any:
        before = len(self._sides)
        left = self._value(node.left)
        if bool(left) == isinstance(node, nodes.Or):
            return left
        between = len(self._sides)
        right = self._value(node.right)
        if bool(right) != bool(left):
            del self._sides[before:between]
        return right

    def _choice(self, node: nodes.CondExpr) -> Any:
        if self._value(node.test):
            return self._maybe(node.expr1)
        return self._maybe(node.expr2) if node.expr2 else Missing('its "if" is false, and it has no "else"')

    def _compare(self, node: nodes.Compare) -> bool:
        left = self._side(node.expr)
        for operand in node.ops:
            right = self._side(operand.expr)
            holds = COMPARISONS[operand.op](left, right)
            self._budget.spend(holds)
            if not holds:
                return False
            left = right
        return True

    def _side(self, node: nodes.Expr) -> Any:
        """Evaluates an operand, and notes it for the message in place of its variables. Constants are not noted."""
        before = len(self._sides)
        value = self._value(node)
        if len(self._sides) > before or isinstance(node, nodes.Filter | nodes.Call):
            self._sides[before:] = [(self._expression.texts[id(node)], value)]
        return value

    def _test(self, node: nodes.Test) -> Any:
        subject = self._maybe(node.node) if node.name in library.PRESENCE_TESTS else self._value(node.node)
        arguments, named = self._arguments(node)
        return self._apply(library.TESTS[node.name], [subject, *arguments], named)

    def _filter(self, node: nodes.Filter) -> Any:
        if node.name in library.DEFAULTS:
            return self._default(node)
        subject = present(self._maybe(node.node))
        arguments, named = self._arguments(node)
        if node.name in library.FILTERS:
            return self._apply(library.FILTERS[node.name], [subject, *arguments], named)
        if not isinstance(subject, list):
            raise ExpressionError(f'"{node.name}" needs a list, not {kind(subject)}')
        if node.name == "map":
            return self._map(subject, arguments, named)
        return self._select(node.name, subject, arguments, named)

    def _default(self, node: nodes.Filter) -> Any:
        """The default is evaluated only if it is needed."""
        given = dict(zip(("default_value", "boolean"), node.args, strict=False))
        given |= {keyword.key: keyword.value for keyword in keywords(node)}
        value = self._maybe(node.node)
        if type(value) is Missing or (not value and "boolean" in given and self._value(given["boolean"])):
            return self._maybe(given["default_value"]) if "default_value" in given else ""
        return value

    def _attribute(self, item: Any, attribute: Any) -> Any:
        if not (isinstance(attribute, str) or type(attribute) is int):
            raise ExpressionError(f"an attribute is named by text, not {kind(attribute)}")
        if type(found := attribute_of(item, str(attribute))) is not Missing:
            return found
        return Missing(
            lambda: f"an item has no {compact(self._tracker.shown(attribute))}; {self._what_is_there(item, attribute)}"
        )

    def _map(self, items: list[Any], arguments: list[Any], named: dict[str, Any]) -> list[Any]:
        if arguments:
            function = library.FILTERS[arguments[0]]
            results = [present(self._apply(function, [item, *arguments[1:]], named)) for item in items]
        else:
            found = (self._attribute(item, named["attribute"]) for item in items)
            results = [present(named.get("default", one) if type(one) is Missing else one) for one in found]
        self._budget.spend(results)
        if arguments[1:] or named.keys() - {"attribute"}:
            # Every result may contain the same large argument.
            limits.allow_copies(results)
        return results

    def _select(self, name: str, items: list[Any], arguments: list[Any], named: dict[str, Any]) -> list[Any]:
        attribute = arguments.pop(0) if name.endswith("attr") else None
        test = library.TESTS[arguments.pop(0)] if arguments else None

        def holds(item: Any) -> bool:
            subject = self._attribute(item, attribute) if name.endswith("attr") else item
            if test is None or test.name not in library.PRESENCE_TESTS:
                present(subject)
            return bool(self._apply(test, [subject, *arguments], named) if test else subject)

        return [item for item in items if holds(item) == name.startswith("select")]

    def _call(self, node: nodes.Call) -> Any:
        callee: Any = node.node
        if isinstance(callee, nodes.Getattr):
            subject = self._value(callee.node)
            arguments, named = self._arguments(node)
            return self._apply(library.METHODS[callee.attr], [subject, *arguments], named)
        arguments, named = self._arguments(node)
        if callee.name == RANGE.name:
            return self._apply(RANGE, arguments, named)
        has_secret = self._tracker.holds_secret([arguments, list(named.values())])
        started = time.thread_time()
        result = self._variables.call(callee.name, arguments, named, has_secret=has_secret)
        # Time spent in the user's function does not count towards the limit.
        self._budget.ends_at += time.thread_time() - started
        if has_secret:
            self._tracker.note_call(result)
        return result


_BY_TYPE: dict[type, Callable[[Evaluation, Any], Any]] = {
    nodes.Const: lambda _, node: node.value,
    nodes.Not: lambda evaluation, node: not evaluation._value(node.node),
    nodes.Getattr: Evaluation._getattr,
    nodes.Getitem: Evaluation._getitem,
    nodes.Dict: Evaluation._dict,
    nodes.Concat: Evaluation._concat,
    nodes.CondExpr: Evaluation._choice,
    nodes.Compare: Evaluation._compare,
    nodes.Test: Evaluation._test,
    nodes.Filter: Evaluation._filter,
    nodes.Call: Evaluation._call,
    **dict.fromkeys((nodes.List, nodes.Tuple), Evaluation._list),
    **dict.fromkeys((nodes.And, nodes.Or), Evaluation._logic),
    **dict.fromkeys((nodes.Neg, nodes.Pos), Evaluation._sign),
    **dict.fromkeys(
        (nodes.Add, nodes.Sub, nodes.Mul, nodes.Div, nodes.FloorDiv, nodes.Mod, nodes.Pow), Evaluation._arithmetic
    ),
}
