"""Parses an expression into Jinja's tree. No other module uses Jinja's lexer or parser.

Leans on Jinja's `Parser`, `TokenStream` and `Lexer.wrap`. Jinja only parses: our evaluator has JSON's types and limits,
and follows secrets.
"""

import re
from collections.abc import Collection, Iterator
from typing import NamedTuple

from jinja2 import Environment, TemplateSyntaxError, nodes
from jinja2.lexer import Token, TokenStream
from jinja2.parser import Parser

from pytest_klaus.base import digits
from pytest_klaus.language.expressions.kinds import ExpressionError
from pytest_klaus.language.expressions.limits import MAX_DIGITS, MAX_NESTING, MAX_SOURCE, too_many_digits

_JINJA = Environment()
_ESCAPE = re.compile(r"""\\(u[0-9a-fA-F]{4}|x[0-9a-fA-F]{2}|[\\'"nrt])""")
_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
# Group 1 is a name with a hyphen. The other branches skip strings, numbers, and the word after `|`, `.` or `is`.
_HYPHENATED = re.compile(
    rf"{_QUOTED}|(?:\|\s*|\.|\bis\s+(?:not\s+)?)\w+|\d\w*|([^\W\d]\w*(?:\.\w+)*-\w+(?:[.-]\w+)*)|\w+", re.DOTALL
)
_REMEDIES = {
    r"&&": 'write "and" for &&',
    r"\|\|": 'write "or" for ||',
    r"[=!]==": "compare with == or !=",
    r"!(?!=)": 'write "not" for !',
    r"\?\?": 'write "| default(...)" for ??',
    r"\?": 'write "A if CONDITION else B"',
    r"\{\{": "inside an expression, write a variable without braces",
    r"\$": "a path with $ belongs in a capture or an assertion; here, write response.body.NAME",
    r"[“”‘’]": "use straight quotes",
    r"(?<![=!<>])=(?!=)": "compare with ==",
}


class NotAnExpression(ExpressionError):
    """The text does not parse, as opposed to naming an unknown filter or having wrong arguments."""


class Tree(NamedTuple):
    root: nodes.Expr
    # The text of each operand of a comparison, by the id of its node.
    texts: dict[int, str]


def hyphenated(source: str) -> list[str]:
    """Finds text such as `user-id`, which may be one name or a subtraction."""
    return [name for name in _HYPHENATED.findall(source) if name]


def parse(source: str, as_names: Collection[str]) -> Tree:
    """`as_names` are the results of `hyphenated` to read as one name."""
    if len(source) > MAX_SOURCE:
        raise NotAnExpression(f"the expression is longer than the limit of {MAX_SOURCE:,} characters")
    source = re.sub(r"\r\n?", "\n", source)
    too_deep = NotAnExpression(f"the expression is nested deeper than the limit of {MAX_NESTING}")
    try:
        tree = _Parser(source, as_names).tree()
    except TemplateSyntaxError as error:
        raise NotAnExpression(f"invalid expression: {_syntax_message(error.message or '', source)}") from None
    except RecursionError:
        raise too_deep from None
    level: list[nodes.Node] = [tree.root]
    for _ in range(MAX_NESTING):
        level = [child for node in level for child in node.iter_child_nodes()]
    if level:
        raise too_deep
    return tree


def _syntax_message(message: str, source: str) -> str:
    bare = re.sub(_QUOTED, "_", source)
    remedy = next((remedy for mistake, remedy in _REMEDIES.items() if re.search(mistake, bare)), "")
    if "'" in bare or '"' in bare:
        return "a quote is not closed"
    if sum(map(bare.count, "([{")) > sum(map(bare.count, ")]}")):
        return "a bracket is not closed"
    if re.search("end of (template|print statement)", message):
        message = "it ends too early"
    return "; ".join(filter(None, [re.sub(r" at \d+$", "", message), remedy]))


def _unescaped(escape: re.Match[str]) -> str:
    code = escape[1]
    return chr(int(code[1:], 16)) if len(code) > 1 else {"n": "\n", "r": "\r", "t": "\t"}.get(code, code)


class _Parser(Parser):
    """Stores each token's offset in Jinja's `lineno`, so that an operand's text can be cut from the source."""

    def __init__(self, source: str, as_names: Collection[str]) -> None:
        super().__init__(_JINJA, "")
        self._source = source
        self._texts: dict[int, str] = {}
        self.stream = TokenStream(list(self._tokens(as_names)), None, None)

    def tree(self) -> Tree:
        root = self.parse_expression()
        if (left_over := self.stream.current).type != "variable_end" or left_over.lineno < len(self._source):
            self.fail(f"unexpected {str(left_over.value)!r}")
        return Tree(root, self._texts)

    def parse_math1(self) -> nodes.Expr:
        start = self.stream.current.lineno
        node = super().parse_math1()
        self._texts.setdefault(id(node), self._source[start : self.stream.current.lineno].strip())
        return node

    def parse_pow(self) -> nodes.Expr:
        """Right-associative, as in mathematics: 2 ** 3 ** 2 is 512, where Jinja gives 64."""
        base = self.parse_unary()
        return nodes.Pow(base, self.parse_pow()) if self.stream.skip_if("pow") else base

    def parse_primary(self, *arguments: bool, **named: bool) -> nodes.Expr:
        node = super().parse_primary(*arguments, **named)
        return nodes.Const(None) if isinstance(node, nodes.Name) and node.name == "null" else node

    def _tokens(self, as_names: Collection[str]) -> Iterator[Token]:
        def one_word(found: re.Match[str]) -> str:
            if found[1] not in as_names:
                return found[0]
            return ".".join("_" * len(word) if "-" in word else word for word in found[0].split("."))

        offset = -len("{{ ")
        for _, token_type, lexed in _JINJA.lex(f"{{{{ {_HYPHENATED.sub(one_word, self._source)} }}}}"):
            text = self._source[offset : offset + len(lexed)]
            if token_type == "name":
                yield Token(offset, token_type, text)
            elif token_type == "string":
                # Jinja would read a regex's \b as a backspace, and raise a DeprecationWarning at its \d.
                yield Token(offset, token_type, _ESCAPE.sub(_unescaped, text[1:-1]))
            elif token_type == "float":
                yield Token(offset, token_type, self._decimal(text))  # type: ignore[arg-type]
            elif token_type == "integer" and len(text) > MAX_DIGITS:
                raise NotAnExpression(str(too_many_digits()))
            elif token_type != "variable_begin":
                yield from _JINJA.lexer.wrap([(offset, token_type, lexed)])
            offset += len(lexed)

    def _decimal(self, text: str) -> float:
        try:
            return digits.from_text(text)
        except ValueError:
            raise NotAnExpression("a number is out of range") from None
