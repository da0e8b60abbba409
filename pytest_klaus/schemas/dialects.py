"""The drafts of JSON Schema: which one a schema is written in, and whether it is valid in it.

Leans on jsonschema's validators being attrs classes, as our keywords must also hold behind a `$ref` to another dialect.
"""

from collections.abc import Iterable
from functools import cache, cached_property, reduce
from itertools import groupby
from operator import getitem
from typing import Any

import attrs
import jsonschema
from referencing.jsonschema import specification_with

from pytest_klaus.base.spelling import is_slip_of, nearest
from pytest_klaus.language import patterns
from pytest_klaus.schemas.keywords import EXCLUSIVE_BOUNDS, our_keywords

_ANNOTATIONS = frozenset({"title", "description", "examples", "deprecated", "$comment"})
# People write these whatever the draft.
_IN_EVERY_DRAFT = {name: jsonschema.Draft7Validator.VALIDATORS[name] for name in ("const", "dependencies")}
# These check something in a later draft, and would be ignored in an earlier one.
_OF_LATER_DRAFTS = frozenset(
    {"if", "contains", "propertyNames", "prefixItems", "dependentRequired", "dependentSchemas"}
    | {"unevaluatedProperties", "unevaluatedItems"}
)


class InvalidSchema(ValueError):
    """`keys` is the path from `schema` to the mistake."""

    def __init__(self, words: str, schema: Any, keys: Iterable[str | int] = (), *, where: str = "") -> None:
        super().__init__(f"invalid schema{where and f' at {where}'}: {words}")
        self.words, self.schema, self.keys = words, schema, list(keys)


class Dialect:
    """A draft of JSON Schema, with the changes in keywords.py."""

    def __init__(self, draft: Any) -> None:
        self._draft = draft
        self.uri: str = draft.ID_OF(draft.META_SCHEMA)
        self.specification = specification_with(self.uri)
        self._stock = _IN_EVERY_DRAFT | draft.VALIDATORS
        self.keywords = frozenset(self._stock)
        self._meant_by = cache(self._keywords_near)

    @cached_property
    def validator_class(self) -> Any:
        # Draft 4 would not take 1.0 for an integer, though JSON cannot tell it from 1.
        types = jsonschema.Draft6Validator.TYPE_CHECKER if self._draft is jsonschema.Draft4Validator else None
        extended = jsonschema.validators.extend(self._draft, our_keywords(self._stock), type_checker=types)  # type: ignore[no-untyped-call]
        fields = [(field.alias, field.name) for field in attrs.fields(extended) if field.init]

        def evolve(validator: Any, **changes: Any) -> Any:
            """At a nested `$schema`, jsonschema's `evolve` would switch to a stock class without our keywords."""
            arguments = {alias: getattr(validator, name) for alias, name in fields} | changes
            return self.within(arguments["schema"]).validator_class(**arguments)

        extended.evolve = evolve
        return extended

    def within(self, schema: Any) -> "Dialect":
        """The dialect that `schema` names, or else this one."""
        return _named_by(schema) or self

    def check_shape(self, schema: Any, *, is_lenient: bool = False) -> None:
        """Raises InvalidSchema if it breaks the meta-schema. `is_lenient` allows mistakes that affect no check."""
        faults = self._draft(self._draft.META_SCHEMA).iter_errors(schema)
        if fault := jsonschema.exceptions.best_match(f for f in faults if not _is_excused(f, schema, is_lenient)):
            raise InvalidSchema(fault.message, schema, fault.absolute_path, where=fault.json_path)

    def check_keywords(self, schema: dict[str, Any], *, is_lenient: bool = False) -> None:
        """JSON Schema ignores a keyword that it does not know, so a misspelt one would check nothing."""
        for key in sorted(schema.keys() - self.keywords - {"id", "name"}):
            if key in _OF_LATER_DRAFTS and not is_lenient:
                raise InvalidSchema(
                    f'"{key}" would be ignored in this draft; name a later one in $schema', schema, [key]
                )
            if near := self._meant_by(key):
                remedy = nearest(key, near) or "JSON Schema would ignore it"
                raise InvalidSchema(f'unknown keyword "{key}"; {remedy}', schema, [key])
        for pattern in filter(None, [schema.get("pattern"), *schema.get("patternProperties", ())]):
            patterns.compile_pattern(pattern)

    def _keywords_near(self, key: str) -> list[str]:
        return [known for known in self._draft.VALIDATORS if len(known) > 3 and is_slip_of(key, known)]


def _is_excused(fault: jsonschema.ValidationError, schema: Any, is_lenient: bool) -> bool:
    if fault.context:
        # In older meta-schemas, `items` and `additionalProperties` are an anyOf. One excused branch is enough.
        options = groupby(fault.context, key=lambda inner: inner.relative_schema_path[0])
        return any(all(_is_excused(inner, schema, is_lenient) for inner in faults) for _, faults in options)
    return _is_flag(fault, schema) or (is_lenient and _is_harmless(fault))


def _is_harmless(fault: jsonschema.ValidationError) -> bool:
    """Generated documents often have an empty `required`, a repeated `enum` value, or `examples` as a mapping."""
    parent, key = (None, None, *fault.absolute_path)[-2:]
    is_annotation = key in _ANNOTATIONS and parent != "properties"
    return is_annotation or (key in ("required", "enum") and fault.validator in ("minItems", "uniqueItems"))


def _is_flag(fault: jsonschema.ValidationError, schema: Any) -> bool:
    """Whether the fault is only OpenAPI 3.0's way of writing an exclusive bound, which our keywords take."""
    if not (isinstance(fault.instance, bool) and fault.absolute_path):
        return False
    *parents, key = fault.absolute_path
    return key in EXCLUSIVE_BOUNDS and EXCLUSIVE_BOUNDS[key] in reduce(getitem, parents, schema)


def _bare(uri: str) -> str:
    return uri.partition("://")[2].rstrip("#")


_LATEST, _OPENAPI_30 = Dialect(jsonschema.Draft202012Validator), Dialect(jsonschema.Draft4Validator)
_OTHERS = (
    jsonschema.Draft3Validator,
    jsonschema.Draft6Validator,
    jsonschema.Draft7Validator,
    jsonschema.Draft201909Validator,
)
_BY_URI = {_bare(dialect.uri): dialect for dialect in (_LATEST, _OPENAPI_30, *map(Dialect, _OTHERS))}


def _named_by(schema: Any) -> Dialect | None:
    return _BY_URI.get(_bare(str(schema["$schema"]))) if isinstance(schema, dict) and "$schema" in schema else None


def dialect_of(document: dict[str, Any]) -> Dialect:
    """Raises ValueError if it names a draft that is not known."""
    if str(document.get("openapi")).startswith("3.0") or "swagger" in document:
        return _OPENAPI_30
    if "$schema" in document and not _named_by(document):
        raise ValueError(f'unknown JSON Schema draft "{document["$schema"]}"')
    return _named_by(document) or _named_by({"$schema": document.get("jsonSchemaDialect")}) or _LATEST
