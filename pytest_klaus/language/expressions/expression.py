"""A parsed expression, and the checks on it that need no variable's value."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

from jinja2 import nodes

from pytest_klaus.language.expressions import library, syntax
from pytest_klaus.language.expressions.kinds import ExpressionError
from pytest_klaus.language.expressions.list_filters import RANGE

VariablePath = tuple[str | int, ...]
Call = nodes.Filter | nodes.Test | nodes.Call

# Only these filters can return a boolean, so only they can end a condition.
_MAY_GIVE_BOOLEAN = (*library.DEFAULTS, "typed", "safe", "first", "last", "random", "fromjson")


def path_of(node: nodes.Node) -> VariablePath | None:
    """The path of a variable with constant members, such as `page.items[0]`. None for any other node."""
    if isinstance(node, nodes.Name):
        return (node.name,)
    if isinstance(node, nodes.Getattr):
        return (path := path_of(node.node)) and (*path, node.attr)
    if isinstance(node, nodes.Getitem) and isinstance(node.arg, nodes.Const) and type(node.arg.value) in (str, int):
        return (path := path_of(node.node)) and (*path, node.arg.value)
    return None


def dotted(path: VariablePath) -> str:
    return ".".join(map(str, path))


class Expression:
    def __init__(self, source: str, as_names: tuple[str, ...]) -> None:
        self.source = source
        self.root, self.texts = syntax.parse(source, as_names)
        # Keyed by the id of the node.
        self.paths: dict[int, VariablePath] = {}
        self._called: list[str] = []
        self._optional: list[VariablePath] = []
        self._check(self.root)

    def names(self, *, required_only: bool = False) -> list[str]:
        """The variables that it reads. `required_only` leaves out any that `default` or `is defined` guards."""
        optional = self._optional if required_only else []
        paths = (path for path in self.paths.values() if not any(path[: len(other)] == other for other in optional))
        names = (dotted(path[:2] if path[0] == "env" else path) for path in paths)
        return list(dict.fromkeys([*names, *self._called]))

    def selecting_names(self) -> set[str]:
        """The variables that only select a value and do not appear in it, such as `role` in `tokens[role]`."""
        tree = [self.root, *self.root.find_all(nodes.Expr)]
        deciding = [node.arg for node in tree if isinstance(node, nodes.Getitem)]
        deciding += [node.test for node in tree if isinstance(node, nodes.CondExpr)]
        inside = {id(part) for node in deciding for part in (node, *node.find_all(nodes.Expr))}
        carried = {path for node, path in self.paths.items() if node not in inside}
        return set(map(dotted, set(self.paths.values()) - carried))

    def check_condition(self) -> None:
        if not self.names():
            raise ExpressionError("the condition has no variable, so it checks nothing")
        if not _may_give_boolean(self.root):
            raise ExpressionError("a condition must give true or false; compare this with something, as in == or >")

    def _check(self, node: nodes.Node) -> None:
        if path := path_of(node):
            if path[0] == "env" and not (len(path) > 1 and isinstance(path[1], str)):
                raise ExpressionError('"env" can be used only as env.NAME')
            self.paths[id(node)] = path
            return
        children = list(node.iter_child_nodes())
        if isinstance(node, nodes.Tuple) and any(isinstance(item, nodes.Slice) for item in children):
            raise ExpressionError("a slice cannot have a comma")
        if isinstance(node, Call):
            self._check_call(node)
        if isinstance(node, nodes.Call):
            children[:1] = [node.node.node] if isinstance(node.node, nodes.Getattr) else []
        for child in children:
            self._check(child)

    def _check_call(self, node: Call) -> None:
        if node.dyn_args or node.dyn_kwargs:
            raise ExpressionError("arguments cannot be given with * or **")
        arguments = [_literal(argument) for argument in node.args]
        named = {keyword.key: _literal(keyword.value) for keyword in keywords(node)}
        if len(named) < len(node.kwargs):
            raise ExpressionError("an argument is given twice")
        if isinstance(node, nodes.Call):
            if isinstance(node.node, nodes.Getattr):
                library.method_named(node.node.attr).bind([..., *arguments], named)
            elif not isinstance(node.node, nodes.Name):
                raise ExpressionError("only a variable that is a function can be called")
            elif node.node.name == RANGE.name:
                RANGE.bind(arguments, named)
            else:
                self._called.append(node.node.name)
            return
        if node.name in (library.PRESENCE_TESTS if isinstance(node, nodes.Test) else library.DEFAULTS):
            self._note_optional(node.node)
        if isinstance(node, nodes.Test):
            library.test_named(node.name).bind([..., *arguments], named)
        elif node.name == "map":
            _check_map(arguments, named)
        elif node.name in library.SELECTIONS:
            _check_selection(node.name, arguments, named)
        else:
            library.filter_named(node.name).bind([..., *arguments], named)

    def _note_optional(self, node: nodes.Node | None) -> None:
        if node is not None and (path := path_of(node)):
            self._optional.append(path)
        elif isinstance(node, nodes.Getattr | nodes.Getitem):
            self._note_optional(node.node)
        elif isinstance(node, nodes.Filter) and node.name in library.DEFAULTS and node.args:
            self._note_optional(node.args[0])


def keywords(node: Call) -> list[nodes.Keyword]:
    return [keyword for keyword in node.kwargs if isinstance(keyword, nodes.Keyword)]


def _literal(node: nodes.Node) -> Any:
    return node.value if isinstance(node, nodes.Const) else ...


def _check_map(arguments: list[Any], named: dict[str, Any]) -> None:
    if arguments and isinstance(arguments[0], str):
        library.filter_named(arguments[0]).bind([..., *arguments[1:]], named)
    elif arguments or "attribute" not in named or named.keys() - {"attribute", "default"}:
        raise ExpressionError("\"map\" takes a filter's name in quotes, or attribute='NAME' and perhaps a default")


def _check_selection(name: str, arguments: list[Any], named: dict[str, Any]) -> None:
    if name.endswith("attr") and not arguments:
        raise ExpressionError(f'"{name}" lacks the name of an attribute')
    test = arguments[1:] if name.endswith("attr") else arguments
    if test and isinstance(test[0], str):
        library.test_named(test[0]).bind([..., *test[1:]], named)
    elif test or named:
        raise ExpressionError(f"\"{name}\" takes a test's name in quotes, then its argument, as in 'eq', 1")


def _may_give_boolean(node: nodes.Node | None) -> bool:
    if isinstance(node, nodes.And | nodes.Or):
        return _may_give_boolean(node.left) and _may_give_boolean(node.right)
    if isinstance(node, nodes.CondExpr):
        return _may_give_boolean(node.expr1) and _may_give_boolean(node.expr2)
    if isinstance(node, nodes.Const):
        return isinstance(node.value, bool)
    if isinstance(node, nodes.Filter):
        return node.name in _MAY_GIVE_BOOLEAN
    if isinstance(node, nodes.Call):
        return not isinstance(node.node, nodes.Getattr) or node.node.attr in ("get", "startswith", "endswith")
    if isinstance(node, nodes.Getitem) and isinstance(node.arg, nodes.Slice):
        return False
    if isinstance(node, nodes.Name | nodes.Getattr | nodes.Getitem):
        return (path_of(node) or ("",))[0] != "env"
    return isinstance(node, nodes.Compare | nodes.Test | nodes.Not)


_hyphenated = lru_cache(maxsize=4096)(syntax.hyphenated)
_compiled = lru_cache(maxsize=4096)(Expression)


def compiled(source: str, is_variable: Callable[[str], bool]) -> Expression:
    """Raises ExpressionError.

    `a-b` is a subtraction only if no variable has that name, and each side is a variable or a number.
    """

    def is_one_name(text: str) -> bool:
        return is_variable(text) or not all(side[0].isdecimal() or is_variable(side) for side in text.split("-"))

    return _compiled(source, tuple(filter(is_one_name, _hyphenated(source))))


def has_syntax(source: str) -> bool:
    try:
        syntax.parse(source, ())
    except syntax.NotAnExpression:
        return False
    return True
