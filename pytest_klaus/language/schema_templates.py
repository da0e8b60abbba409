"""Fills the templates in an inline JSON Schema. Annotations, such as `description`, are left as they are."""

from collections.abc import Callable, Mapping
from typing import Any, Protocol

from pytest_klaus.base.values import as_number, compact
from pytest_klaus.language.matchers import expected
from pytest_klaus.language.template import has_placeholder

_ANNOTATIONS = {"title", "description", "default", "example", "examples", "discriminator", "xml", "externalDocs"}
_DEFINITIONS = {"$defs", "definitions"}
_BY_MEMBER_NAME = {"properties", "patternProperties", "dependentSchemas", "dependencies"}
_TAKE_A_NUMBER = {"multipleOf", "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"} | {
    bound + size for bound in ("min", "max") for size in ("Length", "Items", "Properties", "Contains")
}
_TAKE_A_VALUE = _TAKE_A_NUMBER | {
    *("const", "enum", "pattern", "format", "type", "required", "dependentRequired", "uniqueItems")
}


class SchemaFiller(Protocol):
    """Fills the templates that name variables, and leaves the others as typed."""

    def keys(self, written: Mapping[str, Any]) -> Mapping[str, Any]: ...

    def value(self, written: Any, *, lenient: bool = False, if_known: bool = False) -> Any: ...


def has_templates(value: Any) -> bool:
    """Searching the JSON text is safe: outside a string, it never has two opening braces in a row."""
    return has_placeholder(compact(value))


def without_templates(schema: dict[str, Any]) -> Any:
    """The schema to validate at load time: each keyword that has a template is replaced by a valid dummy."""

    def stand_in(keyword: str, written: Any) -> dict[str, Any]:
        if keyword in _TAKE_A_NUMBER:
            return {keyword: 1}
        return {keyword: written} if keyword == "pattern" else {"minProperties": 0}

    return _rewritten(schema, stand_in, lambda members: members)


def filled(schema: dict[str, Any], variables: SchemaFiller) -> Any:
    def fill(keyword: str, written: Any) -> dict[str, Any]:
        value = variables.value(written, lenient=True, if_known=True)
        if keyword == "const" and len(options := _options([value])) > 1:
            return {"enum": options}
        if keyword in ("const", "pattern", "format"):
            return {keyword: expected.as_json(value)}
        if isinstance(value, expected.Either):
            value = value.value
        if keyword in _TAKE_A_NUMBER and (number := as_number(value)) is not None:
            return {keyword: number}
        return {keyword: _options(value) if keyword == "enum" and isinstance(value, list) else expected.as_json(value)}

    return _rewritten(schema, fill, variables.keys)


def _options(values: list[Any]) -> list[Any]:
    """As in `equals`, a placeholder that stands alone matches its text or its own JSON value."""
    options = (form(value) for value in values for form in (expected.as_json, expected.as_own_values))
    return list({compact(option): option for option in options}.values())


def _rewritten(
    schema: Any, change: Callable[[str, Any], dict[str, Any]], names: Callable[[Any], Mapping[str, Any]]
) -> Any:
    """`change` returns the replacement for a keyword that has templates. `names` fills property names."""
    if isinstance(schema, list):
        return [_rewritten(part, change, names) for part in schema]
    if not isinstance(schema, dict):
        return schema
    result: dict[str, Any] = {}
    beside = []
    for keyword, written in schema.items():
        if keyword in _ANNOTATIONS or keyword.startswith("x-") or not has_templates(written):
            result[keyword] = written
        elif keyword in _TAKE_A_VALUE:
            changed = change(keyword, written)
            # A `const` may become an `enum`, which must not overwrite one that the schema already has.
            if changed.keys() & (schema.keys() - {keyword}):
                beside.append(changed)
            else:
                result |= changed
        elif keyword in _BY_MEMBER_NAME | _DEFINITIONS and isinstance(written, dict):
            members = written if keyword in _DEFINITIONS else names(written)
            result[keyword] = {name: _rewritten(part, change, names) for name, part in members.items()}
        else:
            result[keyword] = _rewritten(written, change, names)
    if beside and isinstance(others := result.get("allOf", []), list):
        result["allOf"] = others + beside
    return result
