"""Paths with wildcards, slices or filters: rewritten to RFC 9535 and given to jsonpath-rfc9535.

Leans on the JSONPath library's syntax tree and how it parses a number, to see a filter's names and keep a long id
whole.
"""

import re
from collections.abc import Iterator
from itertools import takewhile
from typing import Any

from jsonpath_rfc9535 import NOTHING, JSONPathEnvironment, JSONPathError, JSONPathQuery, JSONPathSyntaxError
from jsonpath_rfc9535.filter_expressions import (
    ComparisonExpression,
    Expression,
    FloatLiteral,
    FunctionExtension,
    RelativeFilterQuery,
)
from jsonpath_rfc9535.function_extensions import ExpressionType, FilterFunction
from jsonpath_rfc9535.parse import Parser
from jsonpath_rfc9535.segments import JSONPathRecursiveDescentSegment, JSONPathSegment
from jsonpath_rfc9535.selectors import FilterSelector, IndexSelector, NameSelector
from jsonpath_rfc9535.tokens import TokenStream

from pytest_klaus.base.values import ABSENT, MAX_JSON_DEPTH, parse_json
from pytest_klaus.language import patterns
from pytest_klaus.language.paths.basics import (
    NAME,
    NO_MATCHES,
    CompiledPath,
    Unsound,
    dotted_member,
    is_index,
    with_root,
)

_STRING = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_SHORTHAND = re.compile(rf"{_STRING}|\d+\.\d+|(?P<dots>\.\.?)(?P<name>{NAME})|(?P<strict>[=!]=)=|(?P<bracket>[\[\]])")
_SINGULAR = rf"[@$](?:\.{NAME}|\[(?:-?\d+|{_STRING})\])*"
_COMPARED_LENGTH = re.compile(
    rf"{_STRING}|(?P<left>{_SINGULAR})\.length(?=\s*(?:[<>]|[=!]=))|(?P<operator>[<>=]\s*)(?P<right>{_SINGULAR})\.length"
    r"(?![\w.\[-])"
)


class _DottedLength(FilterFunction):
    arg_types = [ExpressionType.VALUE]
    return_type = ExpressionType.VALUE

    def __call__(self, value: Any) -> Any:
        found = dotted_member(value, "length")
        return NOTHING if found is ABSENT else found


class _TimedRegex(FilterFunction):
    """The library's match() and search() have no timeout."""

    arg_types = [ExpressionType.VALUE, ExpressionType.VALUE]
    return_type = ExpressionType.LOGICAL

    def __init__(self, frame: str) -> None:
        self._frame = frame

    def __call__(self, text: Any, pattern: Any) -> bool:
        is_text = isinstance(text, str) and isinstance(pattern, str)
        return is_text and patterns.search(self._frame.format(pattern), text) is not None


class _Parser(Parser):
    """The library reads each number in a filter through float, which rounds a 19-digit id."""

    def parse_float_literal(self, stream: TokenStream) -> Expression:
        # The library takes -01, so that stays allowed.
        number = parse_json(re.sub(r"^-0+(?=[0-9])", "-", stream.current.value))
        if number is ABSENT:
            raise JSONPathSyntaxError("invalid number", token=stream.current)
        return FloatLiteral(stream.current, value=number)

    parse_integer_literal = parse_float_literal


class _Environment(JSONPathEnvironment):
    parser_class = _Parser
    max_recursion_depth = MAX_JSON_DEPTH + 2

    def setup_function_extensions(self) -> None:
        super().setup_function_extensions()
        self.function_extensions.update(
            dotted_length=_DottedLength(), match=_TimedRegex("^(?:{})$"), search=_TimedRegex("{}")
        )


_ENVIRONMENT = _Environment()


def compile_query(path: str) -> CompiledPath:
    wants_length = path.endswith(".length") and not path.endswith("..length")
    path = _COMPARED_LENGTH.sub(_length_as_call, path.removesuffix(".length") if wants_length else path)
    written = _compile(_rewrite(path, keys_too=False))
    query = _compile(_rewrite(path, keys_too=True))
    is_singular = written.singular_query()

    def select(document: Any) -> Any:
        found: list[Any] = [node.value for node in query.finditer(document)]
        if not found:
            return ABSENT if is_singular else _why_nothing(query, written, document)
        if wants_length:
            found = [size for value in found if (size := dotted_member(value, "length")) is not ABSENT]
        return ABSENT if not found else found[0] if is_singular else found

    return CompiledPath(select, is_singular, any(map(_searches, written.segments)))


def locations(path: str, document: Any) -> Iterator[tuple[str | int, ...]]:
    """The keys and indexes that lead to each match. Raises ValueError with a message for the user."""
    query = _compile(_rewrite(with_root(path), keys_too=True))
    return (node.location for node in query.finditer(document))


def _searches(segment: JSONPathSegment) -> bool:
    has_filter = any(isinstance(selector, FilterSelector) for selector in segment.selectors)
    return has_filter or isinstance(segment, JSONPathRecursiveDescentSegment)


def _why_nothing(query: JSONPathQuery, written: JSONPathQuery, document: Any) -> Any:
    """NO_MATCHES for an empty list or a filter that nothing passes. Any other cause may be a typo."""
    nodes = list(_ENVIRONMENT.finditer("$", document))
    is_in_items = False
    for segment, as_written in zip(query.segments, written.segments, strict=True):
        reached, nodes = [node.value for node in nodes], list(segment.resolve(nodes))
        takes_many = len(as_written.selectors) > 1 or not _is_by_key(segment) or _searches(segment)
        if nodes:
            is_in_items |= takes_many
        elif not _is_by_key(segment) and any(isinstance(value, list | dict) for value in reached):
            name = _compared_but_missing(segment, reached)
            return NO_MATCHES if name is None else Unsound(f'the filter compares "{name}", which no item has')
        elif _is_by_key(segment) and takes_many:
            return NO_MATCHES if all(value == [] for value in reached) else ABSENT
        else:
            return ABSENT if is_in_items else Unsound("there are no items to look in")
    return ABSENT


def _is_by_key(segment: JSONPathSegment) -> bool:
    return all(isinstance(selector, NameSelector | IndexSelector) for selector in segment.selectors)


def _compared_but_missing(segment: JSONPathSegment, holders: list[Any]) -> str | None:
    """A name that the segment's filter compares, without asking if it exists, and that none of the objects has."""
    items = "$..*" if isinstance(segment, JSONPathRecursiveDescentSegment) else "$.*"
    for selector in segment.selectors:
        read = list(_names_read(selector.expression)) if isinstance(selector, FilterSelector) else []
        tested = {names for names, is_compared in read if not is_compared}
        for names, _ in read:
            values = [node.value for holder in holders for node in _ENVIRONMENT.finditer(items, holder)]
            for depth, name in enumerate(names, 1):
                objects = [value for value in values if isinstance(value, dict)]
                if not (values := [found[name] for found in objects if name in found]):
                    if objects and not any(other[:depth] == names[:depth] for other in tested):
                        return name
                    break
    return None


def _names_read(expression: Any, *, is_compared: bool = False) -> Iterator[tuple[tuple[str, ...], bool]]:
    """For each `@.a.b` in a filter: its names, and whether its value is used rather than its existence."""
    if isinstance(expression, RelativeFilterQuery):
        selectors = (segment.selectors[0] for segment in takewhile(_is_one_name, expression.query.segments))
        yield tuple(selector.name for selector in selectors if isinstance(selector, NameSelector)), is_compared
    is_compared |= isinstance(expression, ComparisonExpression | FunctionExtension)
    parts = (getattr(expression, name, None) for name in ("expression", "left", "right"))
    for part in filter(None, [*parts, *getattr(expression, "args", ())]):
        yield from _names_read(part, is_compared=is_compared)


def _is_one_name(segment: JSONPathSegment) -> bool:
    return len(segment.selectors) == 1 and isinstance(segment.selectors[0], NameSelector) and not _searches(segment)


def _length_as_call(token: re.Match[str]) -> str:
    owner = token["left"] or token["right"]
    return f"{token['operator'] or ''}dotted_length({owner})" if owner else token[0]


def _rewrite(path: str, *, keys_too: bool) -> str:
    """Dotted names become brackets. With `keys_too`, `.0` outside a filter also selects the member "0"."""
    depth = 0

    def respell(token: re.Match[str]) -> str:
        nonlocal depth
        if token["bracket"]:
            depth += 1 if token["bracket"] == "[" else -1
        name = token["name"]
        if name is None:
            return token["strict"] or token[0]
        selector = f"'{name}'"
        if is_index(name):
            selector = f"{selector},{name}" if keys_too and depth == 0 else name
        return f"{'..' if token['dots'] == '..' else ''}[{selector}]"

    return _SHORTHAND.sub(respell, path)


def _compile(path: str) -> JSONPathQuery:
    try:
        return _ENVIRONMENT.compile(path)
    except JSONPathError as error:
        raise ValueError(f"invalid JSONPath: {error.args[0] if error.args else 'unexpected text'}") from None
    except (RecursionError, OverflowError, ValueError):
        raise ValueError("invalid JSONPath: it cannot be compiled") from None
