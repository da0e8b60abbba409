"""The drafts of JSON Schema: which one a schema is written in, and whether it is valid in it."""

from functools import cache, cached_property, reduce
from operator import getitem
from typing import Any

import attrs
import jsonschema
from referencing.jsonschema import specification_with

from pytest_klaus.flow.schema_keywords import EXCLUSIVE_BOUNDS, our_keywords
from pytest_klaus.language import patterns
from pytest_klaus.spelling import is_slip_of, nearest


class Dialect:
    """A draft, with our keywords."""

    def __init__(self, draft: Any) -> None:
        self._draft = draft
        self.uri: str = draft.ID_OF(draft.META_SCHEMA)
        self.specification = specification_with(self.uri)
        self.keywords = frozenset(draft.VALIDATORS)
        self._meant_by = cache(self._keywords_near)

    @cached_property
    def validator_class(self) -> Any:
        extended = jsonschema.validators.extend(self._draft, our_keywords(self._draft.VALIDATORS))  # type: ignore[no-untyped-call]
        fields = [(field.alias, field.name) for field in attrs.fields(extended) if field.init]

        def evolve(validator: Any, **changes: Any) -> Any:
            """At a `$schema`, jsonschema's own would switch to a class that lacks our keywords."""
            arguments = {alias: getattr(validator, name) for alias, name in fields} | changes
            return self.within(arguments["schema"]).validator_class(**arguments)

        extended.evolve = evolve
        return extended

    def within(self, schema: Any) -> "Dialect":
        """The dialect that `schema` names, or else this one."""
        return _named_by(schema) or self

    def check_shape(self, schema: Any) -> None:
        """Raises ValueError if `schema` or a part of it is not valid."""
        faults = self._draft(self._draft.META_SCHEMA).iter_errors(schema)
        if fault := jsonschema.exceptions.best_match(fault for fault in faults if not _is_flag(fault, schema)):
            raise ValueError(f"invalid schema at {fault.json_path}: {fault.message}")

    def check_keywords(self, schema: dict[str, Any]) -> None:
        """JSON Schema ignores a keyword that it does not know, so a misspelt one would check nothing."""
        for key in sorted(schema.keys() - self.keywords - {"id", "name"}):
            if near := self._meant_by(key):
                remedy = nearest(key, near) or "JSON Schema would ignore it"
                raise ValueError(f'invalid schema: unknown keyword "{key}"; {remedy}')
        for pattern in filter(None, [schema.get("pattern"), *schema.get("patternProperties", ())]):
            patterns.compile_pattern(pattern)

    def _keywords_near(self, key: str) -> list[str]:
        return [known for known in self._draft.VALIDATORS if len(known) > 3 and is_slip_of(key, known)]


def _is_flag(fault: jsonschema.ValidationError, schema: Any) -> bool:
    """Whether the fault is only OpenAPI 3.0's way of writing an exclusive bound, which our keywords take."""
    if not (isinstance(fault.instance, bool) and fault.path):
        return False
    *parents, key = fault.path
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
    return _LATEST.within(document)
