"""Changes to jsonschema's keywords: OpenAPI's nullable and writeOnly, decimal multipleOf, and regex timeouts."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from decimal import MIN_EMIN, Context
from functools import partial
from typing import Any

from jsonschema import ValidationError

from pytest_klaus.base.digits import as_decimal
from pytest_klaus.language import patterns
from pytest_klaus.schemas.discriminators import chosen_among, chosen_child

Errors = Iterable[ValidationError]
# jsonschema calls a keyword with the validator, the keyword's own value, the value to check, and the whole schema.
Keyword = Callable[[Any, Any, Any, dict[str, Any]], Errors]

EXCLUSIVE_BOUNDS = {"exclusiveMinimum": "minimum", "exclusiveMaximum": "maximum"}

# A quotient of more than 10,000 digits raises ArithmeticError, which becomes an error of the step.
_EXACT = Context(prec=10_000, Emin=MIN_EMIN)
_REFERENCES = ("$ref", "$dynamicRef", "$recursiveRef")
_CAN_REFUSE_NULL = ("type", "enum", "const", "allOf", "anyOf", "oneOf", "not", "if", *_REFERENCES)


def our_keywords(stock: Mapping[str, Keyword]) -> dict[str, Keyword]:
    """The draft's `stock` keywords, with some replaced or wrapped."""
    replaced = {
        "pattern": _pattern,
        "patternProperties": _pattern_properties,
        "multipleOf": _multiple_of,
        "divisibleBy": _multiple_of,
        "required": _required,
    }
    keywords = {name: replaced.get(name, keyword) for name, keyword in stock.items()} | {"writeOnly": _write_only}
    keywords["discriminator"] = _unless_probing(chosen_child)

    def wrap(wrapper: Callable[..., Errors], *names: str) -> None:
        keywords.update({name: partial(wrapper, keywords[name]) for name in names if name in keywords})

    wrap(_with_discriminator, "oneOf", "anyOf")
    wrap(_with_names_matched, "additionalProperties")
    for name, bound in EXCLUSIVE_BOUNDS.items():
        wrap(partial(_as_flag_too, bound), name)
    wrap(_excusing_write_only, "required", "allOf", "if", *_REFERENCES)
    wrap(_unless_nullable, *_CAN_REFUSE_NULL)
    return keywords


def _with_discriminator(keyword: Keyword, validator: Any, own: Any, value: Any, schema: dict[str, Any]) -> Errors:
    if "discriminator" not in schema:
        return keyword(validator, own, value, schema)
    return _unless_probing(partial(chosen_among, keyword))(validator, own, value, schema)


def _unless_probing(keyword: Keyword) -> Keyword:
    return lambda validator, own, value, schema: () if type(value) is _Probe else keyword(validator, own, value, schema)


def _unless_nullable(keyword: Keyword, validator: Any, own: Any, value: Any, schema: dict[str, Any]) -> Errors:
    is_allowed = value is None and (schema.get("nullable") is True or schema.get("x-nullable") is True)
    return () if is_allowed else keyword(validator, own, value, schema)


def _as_flag_too(bound: str, keyword: Keyword, validator: Any, own: Any, value: Any, schema: dict[str, Any]) -> Errors:
    """OpenAPI 3.0 writes `exclusiveMinimum: true` beside `minimum`, where later drafts put the number itself."""
    return () if own is False else keyword(validator, schema[bound] if own is True else own, value, schema)


def _multiple_of(validator: Any, factor: Any, value: Any, schema: dict[str, Any]) -> Errors:
    """Calculated in decimal: as floats, 19.99 is not a multiple of 0.01."""
    if validator.is_type(value, "number") and _EXACT.remainder(as_decimal(value), as_decimal(factor)):
        yield ValidationError(f"{value!r} is not a multiple of {factor}")


def _pattern(validator: Any, pattern: str, value: Any, schema: dict[str, Any]) -> Errors:
    if isinstance(value, str) and not patterns.search(pattern, value):
        yield ValidationError(f"{value!r} does not match {pattern!r}")


def _matched(value: Any, schema: dict[str, Any]) -> list[tuple[str, Any]]:
    """The keys that match patternProperties, each with its schema. jsonschema's own matching has no timeout."""
    by_pattern = schema.get("patternProperties", {}) if isinstance(value, dict) else {}
    return [(key, part) for pattern, part in by_pattern.items() for key in value if patterns.search(pattern, key)]


def _pattern_properties(validator: Any, own: Any, value: Any, schema: dict[str, Any]) -> Errors:
    for key, part in _matched(value, schema):
        yield from validator.descend(value[key], part, path=key)


def _with_names_matched(keyword: Keyword, validator: Any, own: Any, value: Any, schema: dict[str, Any]) -> Errors:
    named = schema.get("properties", {}) | dict(_matched(value, schema))
    return keyword(validator, own, value, {"properties": named})


class _Missing(ValidationError):
    member = ""


class _Probe(dict[str, Any]):
    """{name: _MARKER}. Validating it reaches that property's schema through allOf and $ref, to find a writeOnly."""


_MARKER = object()


def _required(validator: Any, names: list[str], value: Any, schema: dict[str, Any]) -> Iterator[ValidationError]:
    if isinstance(value, dict) and not isinstance(value, _Probe):
        for name in (name for name in names if name not in value):
            error = _Missing(f"{name!r} is a required property")
            error.member = name
            yield error


def _write_only(validator: Any, is_set: Any, value: Any, schema: dict[str, Any]) -> Errors:
    return [ValidationError("write-only", validator="writeOnly")] if value is _MARKER and is_set is True else ()


def _excusing_write_only(keyword: Keyword, validator: Any, own: Any, value: Any, schema: dict[str, Any]) -> Errors:
    """A response need not have a write-only member, even if one part of an allOf requires what another describes."""
    if value is _MARKER:
        # Older drafts ignore the keywords next to a $ref, so writeOnly is checked here too.
        yield from _write_only(validator, schema.get("writeOnly"), value, schema)
    for error in keyword(validator, own, value, schema):
        if not (isinstance(error, _Missing) and not error.path and _is_write_only(validator, error.member)):
            yield error


def _is_write_only(validator: Any, member: str) -> bool:
    return any(error.validator == "writeOnly" for error in validator.iter_errors(_Probe({member: _MARKER})))
