"""Tokenizes an XPath, to find mistakes that libxml2 reports late or never, and to give it a timeout."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Literal, NamedTuple

from pytest_klaus.base.spelling import nearest

# An XPath function of ours that raises once time is up. lxml has no other way to interrupt libxml2.
CHECKPOINT = "klaus-in-time"

_NAME = r"[^\W\d][\w.\u00b7\u0300-\u036f-]*+"
_TOKEN = re.compile(
    rf"""(?P<value>'[^']*'|"[^"]*"|\d+\.?\d*|\.\d+)|(?P<name>(?:{_NAME}:(?!:))?(?:{_NAME}|\*))|\.\.|//|::|[!<>]=|\S"""
)
_NODE_TYPES = ("node", "text", "comment", "processing-instruction")
_FUNCTIONS = (
    *("last", "position", "count", "id", "local-name", "namespace-uri", "name", "string", "concat", "starts-with"),
    *("contains", "substring-before", "substring-after", "substring", "string-length", "normalize-space", "translate"),
    *("boolean", "not", "true", "false", "lang", "number", "sum", "floor", "ceiling", "round", *_NODE_TYPES),
)
# A step with neither an axis nor a predicate.
_BARE_TEST = re.compile(rf"\s*(?:(?:{_NAME}:)?(?:{_NAME}|\*))(?:\s*\(\s*\))?+(?!\s*[\[(:])")
_FIXED_POSITION = re.compile(r"\s*\[\s*\d+\s*\]")


class _Token(NamedTuple):
    text: str
    kind: Literal["value", "test", "call", "axis", "operator", "mark"]
    # Whether an operand is expected here. That tells the element `div` from the operator `div`.
    is_at_start: bool
    end: int


@lru_cache(maxsize=1024)
def _tokens(xpath: str) -> list[_Token]:
    tokens, is_at_start = [], True
    found = list(_TOKEN.finditer(xpath))
    for token, following in zip(found, [*(token[0] for token in found[1:]), ""], strict=False):
        kind: Literal["value", "test", "call", "axis", "operator", "mark"] = "value" if token["value"] else "mark"
        if token["name"]:
            kind = "call" if following == "(" else "axis" if following == "::" else "test"
            kind = kind if is_at_start else "operator"
        tokens.append(_Token(token[0], kind, is_at_start, token.end()))
        is_at_start = kind not in ("value", "test") and token[0] not in (")", "]", ".", "..")
    return tokens


def check(xpath: str) -> None:
    """Raises ValueError with a message for the user."""
    for token in _tokens(xpath):
        if token.text == "$":
            raise ValueError("an XPath has no variables, and a JSONPath goes in path; write {{name}} for a value")
        if token.kind == "call" and token.text not in _FUNCTIONS:
            raise ValueError(f"XPath 1.0 has no function {token.text}(); {nearest(token.text, _FUNCTIONS)}".strip("; "))


def prefixes(xpath: str) -> set[str]:
    names = (token.text for token in _tokens(xpath) if token.kind == "test" and ":" in token.text)
    return {name.partition(":")[0] for name in names} - {"xml"}


def element_names(xpath: str) -> Iterator[str]:
    tokens = _tokens(xpath)
    for before, token in zip(["", *(token.text for token in tokens)], tokens, strict=False):
        if token.kind == "test" and "*" not in token.text and before not in ("@", "::"):
            yield token.text


@lru_cache(maxsize=1024)
def with_checkpoints(xpath: str) -> str:
    """The same XPath, calling CHECKPOINT wherever it can become quadratic: in predicates, and on long axes."""
    tokens, predicate = _tokens(xpath), f"[{CHECKPOINT}()]"
    here = f"self::node(){predicate}"
    pieces, depth, is_on_long_axis = [], 0, False
    for before, token, after in zip([None, *tokens], tokens, [*tokens[1:], None], strict=False):
        text = token.text
        starts_path = token.is_at_start and not (before and before.text in ("/", "//", "::", "@"))
        if text == "//" and starts_path:
            text = f"/{here}//" if depth else text
        elif text == "//" and _BARE_TEST.match(xpath, token.end):
            # Keep libxml2's own optimisation of `//name`, which a checkpoint in between would prevent.
            text, is_on_long_axis = "/descendant::", True
        elif text == "//":
            text = f"/descendant-or-self::node(){predicate}/"
        elif depth and starts_path and text == "/" and after and _starts_step(after):
            text = f"/{here}/"
        elif depth and starts_path and _starts_step(token):
            text = f"{here}/{text}"
        if is_on_long_axis and (token.kind == "test" or token.text == ")"):
            is_on_long_axis = False
            # libxml2 stops walking an axis at a fixed position, but only if no other predicate stands there.
            if not _FIXED_POSITION.match(xpath, token.end):
                text = f"*{predicate}[self::{text}]" if token.kind == "test" else text + predicate
        is_on_long_axis |= token.kind == "axis" and token.text.startswith(("following", "preceding", "descendant"))
        depth += {"[": 1, "]": -1}.get(token.text, 0)
        pieces.append(text)
    return " ".join(pieces)


def _starts_step(token: _Token) -> bool:
    is_node_type = token.kind == "call" and token.text in _NODE_TYPES
    return is_node_type or token.kind in ("test", "axis") or token.text in (".", "..", "@")
