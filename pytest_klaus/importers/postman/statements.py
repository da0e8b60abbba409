"""What a statement may do, judged by its syntax alone. That is all there is to go on for one that is left out."""

import re
from collections.abc import Iterator

from tree_sitter import Node

from pytest_klaus.importers.postman.javascript import FUNCTIONS, children, part, text_of

_CHECKS = re.compile(r"\b(?:pm\.test|expect|assert|tv4|throw|eval|Ajv|response\.to)\b|\btests\s*[\[.]")
_OWN_FUNCTION = re.compile(r"(?!pm\.|postman\.|console\.)[\w$]+(?:\.[\w$]+)?")
_SETS = re.compile(r"""\.(?:set|set\w+Variable|unset|clear\w+Variable)\(\s*["'`]([^"'`]+)""")
_CHANGING_METHODS = (".push", ".sort", ".reverse", ".splice", ".shift", ".pop")
_JUMPS = ("return_statement", "break_statement", "continue_statement")


def may_check(statement: Node, *, is_test: bool) -> bool:
    """In a test script, so may a call of the script's own function, and what could not be read."""
    call = children(statement)[0] if statement.type == "expression_statement" else statement
    callee = text_of(part(call, "function")) if call.type == "call_expression" else ""
    calls_own = _OWN_FUNCTION.fullmatch(callee) and not callee.endswith(_CHANGING_METHODS)
    return bool(_CHECKS.search(text_of(statement)) or (is_test and (calls_own or statement.has_error)))


def set_by(statement: Node) -> list[str]:
    """Postman's variables."""
    return _SETS.findall(text_of(statement))


def changed_by(statement: Node) -> Iterator[str]:
    """The script's own variables."""
    for node in _within(statement):
        target = next(filter(None, map(node.child_by_field_name, ("left", "argument", "name", "function"))), None)
        if target is None or node.type in ("binary_expression", "unary_expression"):
            continue
        if node.type == "call_expression" and not text_of(target).endswith(_CHANGING_METHODS):
            continue
        while owner := target.child_by_field_name("object"):
            target = owner
        if target.type == "identifier":
            yield text_of(target)


def _within(statement: Node, *, enters_functions: bool = True) -> Iterator[Node]:
    pending = [statement]
    while pending:
        yield (node := pending.pop())
        if enters_functions or node.type not in (*FUNCTIONS, "function_declaration"):
            pending += reversed(node.named_children)


def may_jump(statement: Node) -> bool:
    """Whether the statements after it may not run."""
    is_loop = statement.type.startswith(("for", "while", "do", "switch"))
    kinds = _JUMPS[:1] if is_loop else _JUMPS
    return any(node.type in kinds for node in _within(statement, enters_functions=False))


def early_return(statement: Node) -> Node | None:
    """The condition of `if (...) return;`."""
    if statement.type != "if_statement" or statement.child_by_field_name("alternative") or statement.has_error:
        return None
    is_bare = re.fullmatch(r"[{\s]*return[;\s}]*", text_of(part(statement, "consequence")))
    return part(statement, "condition") if is_bare else None
