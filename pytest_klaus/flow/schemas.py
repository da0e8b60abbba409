"""JSON Schemas for `bodySchema`. Every reference is resolved at load time, from local files only."""

from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlsplit
from urllib.request import url2pathname

import jsonschema
from referencing import Registry, Resource, Specification
from referencing.exceptions import Unresolvable
from referencing.jsonschema import specification_with

from pytest_klaus.errors import DefinitionError, Place, Problem, StepError
from pytest_klaus.flow.project import Project
from pytest_klaus.flow.schema_formats import FORMATS
from pytest_klaus.flow.source import read_text, read_yaml
from pytest_klaus.language import patterns
from pytest_klaus.spelling import is_slip_of
from pytest_klaus.values import ABSENT, parse_json

Keyword = Callable[..., Iterator[jsonschema.ValidationError]]

_MAX_FILE_BYTES = 50 * 2**20


class BodySchema:
    def __init__(self, written: dict[str, Any] | str, validator: Any) -> None:
        self.written = written
        self._validator = validator

    def violations(self, value: Any) -> Iterator[jsonschema.ValidationError]:
        try:
            yield from self._validator.iter_errors(value)
        except (RecursionError, ArithmeticError, Unresolvable) as error:
            raise StepError(f"the schema cannot be applied to this body ({type(error).__name__})") from None


class SchemaLoader:
    def __init__(self, project: Project) -> None:
        self._project = project
        self._read = cache(_read_document)

    def load(self, written: dict[str, Any] | str, place: Place) -> BodySchema:
        try:
            return self._load(written, place.file)
        except ValueError as error:
            raise DefinitionError.at(place, str(error)) from None
        except RecursionError:
            raise DefinitionError.at(place, "invalid schema: it is nested too deep") from None

    def _load(self, written: dict[str, Any] | str, flow_file: Path) -> BodySchema:
        if isinstance(written, str):
            name, _, pointer = written.partition("#")
            path = self._local_file(name, flow_file.parent)
            document, uri = self._read(path), path.as_uri()
        else:
            document, uri, pointer = written, flow_file.as_uri(), ""
        draft = _draft_of(document)
        specification = specification_with(draft.ID_OF(draft.META_SCHEMA))
        resources = {uri: _resource(document, specification)}

        def retrieve(wanted: str) -> Resource[Any]:
            address = urlsplit(wanted)
            name = url2pathname(address.path) if address.scheme == "file" and not address.netloc else wanted
            resources[wanted] = _resource(self._read(self._local_file(name, flow_file.parent)), specification)
            return resources[wanted]

        entry = {"$ref": f"{uri}#{quote(pointer, safe='/~%')}"}
        registry: Registry[Any] = Registry(retrieve=retrieve).with_resources(resources.items())  # type: ignore[call-arg]
        target = _follow(registry.resolver(), entry["$ref"], str(written), draft, specification, set())
        if target is True or (isinstance(target, dict) and not target.keys() & draft.VALIDATORS.keys()):
            raise ValueError("the schema has no keyword that checks anything")
        closed: Registry[Any] = Registry().with_resources(resources.items()).crawl()
        validator = _extended(draft, _is_openapi_30(document))(entry, registry=closed, format_checker=FORMATS)
        return BodySchema(written, validator)

    def _local_file(self, name: str, folder: Path) -> Path:
        if "://" in name:
            raise ValueError(f'"{name}" is not fetched: a schema can refer to local files only')
        return self._project.file(name, folder)


def _read_document(path: Path) -> Any:
    if path.suffix == ".json" and (parsed := parse_json(read_text(path, _MAX_FILE_BYTES))) is not ABSENT:
        return parsed
    problems: list[Problem] = []
    document = read_yaml(path, problems).to_json(problems)
    if problems:
        raise DefinitionError(problems)
    return document


def _is_openapi_30(document: Any) -> bool:
    return isinstance(document, dict) and (str(document.get("openapi")).startswith("3.0") or "swagger" in document)


def _draft_of(document: Any) -> Any:
    if _is_openapi_30(document):
        return jsonschema.Draft4Validator
    if not isinstance(document, dict) or "$schema" not in document:
        return jsonschema.Draft202012Validator
    named = str(document["$schema"])
    for spelling in (named, named.replace("https:", "http:")):
        if draft := jsonschema.validators.validator_for({"$schema": spelling}, default=None):  # type: ignore[arg-type]
            return draft
    raise ValueError(f'unknown JSON Schema draft "{named}"')


def _resource(document: Any, specification: Specification[Any]) -> Resource[Any]:
    """Without `$schema`, at which jsonschema would switch to a validator that lacks our keywords."""
    if not isinstance(document, dict):
        raise ValueError("invalid schema: it must be a mapping")
    return specification.create_resource({key: value for key, value in document.items() if key != "$schema"})


def _follow(resolver: Any, ref: str, shown: str, draft: Any, specification: Specification[Any], seen: set[int]) -> Any:
    """The schema that `ref` names, checked along with all that it refers to."""
    try:
        resolved = resolver.lookup(ref)
    except Unresolvable as error:
        cause: BaseException | None = error
        while cause is not None and not isinstance(cause, ValueError | DefinitionError):
            cause = cause.__cause__
        raise cause or ValueError(f'the schema reference "{shown}" leads nowhere') from None
    except (AttributeError, TypeError):
        raise ValueError(f'invalid schema at "{shown}"') from None
    if id(resolved.contents) in seen:
        return resolved.contents
    seen.add(id(resolved.contents))
    if fault := jsonschema.exceptions.best_match(draft(draft.META_SCHEMA).iter_errors(resolved.contents)):
        raise ValueError(f"invalid schema at {fault.json_path}: {fault.message}")
    pending = [(specification.create_resource(resolved.contents), resolved.resolver)]
    while pending:
        resource, scope = pending.pop()
        if isinstance(schema := resource.contents, dict):
            _check_keywords(schema, draft)
            if isinstance(inner := schema.get("$ref"), str):
                _follow(scope, inner, inner, draft, specification, seen)
            parts = (part for part in resource.subresources() if isinstance(part.contents, dict))
            pending += [(part, scope.in_subresource(part)) for part in parts]
    return resolved.contents


def _check_keywords(schema: dict[str, Any], draft: Any) -> None:
    """JSON Schema ignores a keyword that it does not know, so a misspelt one would check nothing."""
    for key in schema.keys() - draft.VALIDATORS.keys() - {"id", "name"}:
        for keyword in (known for known in draft.VALIDATORS if len(known) > 3 and is_slip_of(key, known)):
            raise ValueError(f'invalid schema: unknown keyword "{key}"; did you mean "{keyword}"?')
    for pattern in filter(None, [schema.get("pattern"), *schema.get("patternProperties", ())]):
        patterns.compile_pattern(pattern)


def _pattern(validator: Any, pattern: str, value: Any, schema: Any) -> Iterator[jsonschema.ValidationError]:
    if isinstance(value, str) and not patterns.search(pattern, value):
        yield jsonschema.ValidationError(f"{value!r} does not match {pattern!r}")


def _with_names_matched(draft: Any, name: str) -> Keyword:
    """jsonschema would match patternProperties with no timeout; hand it the matching names instead."""

    def keyword(validator: Any, own: Any, value: Any, schema: Any) -> Iterator[jsonschema.ValidationError]:
        if not isinstance(value, dict):
            return
        by_pattern = schema.get("patternProperties", {})
        matched = [
            (key, part) for pattern, part in by_pattern.items() for key in value if patterns.search(pattern, key)
        ]
        if name == "patternProperties":
            for key, part in matched:
                yield from validator.descend(value[key], part, path=key)
        else:
            named = {"properties": schema.get("properties", {}) | dict(matched)}
            yield from draft.VALIDATORS[name](validator, own, value, named)

    return keyword


@cache
def _extended(draft: Any, honours_nullable: bool) -> Any:
    def nullable_type(validator: Any, types: Any, value: Any, schema: Any) -> Iterator[jsonschema.ValidationError]:
        if not (value is None and schema.get("nullable") is True):
            yield from draft.VALIDATORS["type"](validator, types, value, schema)

    keywords: dict[str, Keyword] = {"pattern": _pattern}
    keywords |= {name: _with_names_matched(draft, name) for name in ("patternProperties", "additionalProperties")}
    if honours_nullable:
        keywords["type"] = nullable_type
    return jsonschema.validators.extend(draft, keywords)  # type: ignore[no-untyped-call]
