"""Checks a body against a schema of a document. Importing this imports jsonschema."""

import threading
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

from jsonschema import ValidationError

from pytest_klaus.base.errors import DefinitionError
from pytest_klaus.base.paths import path_to
from pytest_klaus.base.values import ABSENT, as_text, brief
from pytest_klaus.features.openapi.document import Document, Violation
from pytest_klaus.features.openapi.elements import Element
from pytest_klaus.schemas.dialects import InvalidSchema
from pytest_klaus.schemas.documents import Schema, SchemaDocument


class BodySchemas:
    """The schemas of one document. Each is compiled when a response first needs it."""

    def __init__(self, document: Document) -> None:
        self._files = files = document.root.files
        self._document = SchemaDocument(
            files.first.contents, files.first.uri, lambda uri: files.at(uri).contents, is_description=True
        )
        self._compiled: dict[str, Schema | DefinitionError] = {}
        self._lock = threading.Lock()

    def violations(self, schema: Element, body: Any) -> Iterator[Violation]:
        """Raises DefinitionError if the schema is invalid, and StepError if it cannot be applied to this body."""
        uri = schema.uri
        with self._lock:
            if uri not in self._compiled:
                self._compiled[uri] = self._compile(schema)
        if isinstance(compiled := self._compiled[uri], DefinitionError):
            raise DefinitionError(compiled.problems)
        return (cause for error in compiled.violations(body) for cause in _causes(error))

    def _compile(self, schema: Element) -> Schema | DefinitionError:
        try:
            return self._document.schema_at(schema.uri, schema.pointer)
        except InvalidSchema as error:
            return DefinitionError([(self._element_of(error) or schema).problem(f"invalid schema: {error.words}")])
        except ValueError as error:
            return DefinitionError([schema.problem(str(error))])

    def _element_of(self, error: InvalidSchema) -> Element | None:
        pending = [Element.root(self._files, file) for file in self._files] if type(error.schema) is dict else []
        while pending:
            element = pending.pop()
            if element.value is error.schema:
                for key in error.keys:
                    element = element.child(key)
                return element
            pending += element
        return None


def _causes(error: ValidationError) -> Iterator[Violation]:
    """For a `oneOf` or `anyOf`, reports only the errors of the alternative that the value was meant to match."""
    if error.validator not in ("oneOf", "anyOf"):
        yield _violation(error, error.message.replace(repr(error.instance), brief(error.instance), 1))
        return
    options: Any = error.validator_value
    by_option: dict[Any, list[ValidationError]] = {}
    for inner in error.context:
        by_option.setdefault(inner.relative_schema_path[0], []).append(inner)
    if not by_option:
        yield _violation(error, f"{brief(error.instance)} matches more than one of {_names(options)}")
    elif len(meant := _meant(by_option)) == 1:
        yield from (cause for inner in by_option[meant[0]] for cause in _causes(inner))
    else:
        yield _violation(error, f"{brief(error.instance)} matches none of {_names(options)}")


def _meant(by_option: dict[int, list[ValidationError]]) -> list[int]:
    """The alternatives that the value may be meant for, going by its type and constant members."""
    left = [
        index for index, errors in by_option.items() if not any(e.validator == "type" and not e.path for e in errors)
    ]
    return left if len(left) == 1 else [index for index in left if not any(map(_is_other_kind, by_option[index]))]


def _is_other_kind(error: ValidationError) -> bool:
    """Whether the error is on a member such as `type: {const: cat}`, which rules this alternative out."""
    allowed: Any = error.validator_value
    return len(error.path) == 1 and (error.validator == "const" or (error.validator == "enum" and len(allowed) == 1))


def _name(reference: str) -> str:
    return unquote(reference.rstrip("#").rpartition("/")[2])


def _names(options: Any) -> str:
    def name(number: int, option: Any) -> str:
        written = option if isinstance(option, dict) else {}
        return as_text(_name(written.get("$ref", "")) or written.get("title") or written.get("type") or f"#{number}")

    return ", ".join(name(number, option) for number, option in enumerate(options, 1))


def _shown(value: Any) -> Any:
    return ABSENT if isinstance(value, dict | list) else value


def _violation(error: ValidationError, words: str) -> Violation:
    wanted: Any = _names(error.validator_value) if error.validator in ("oneOf", "anyOf") else error.validator_value
    keys = tuple(error.absolute_path)
    words = f"{path_to('$', keys)}: {words}"
    return Violation(words, {str(error.validator): wanted}, _shown(error.instance), keys, _members(error))


def _members(error: Any) -> tuple[str, ...]:
    """jsonschema names them only in its message."""
    if error.validator == "required":
        return tuple(name for name in error.validator_value if error.message.startswith(repr(name)))
    is_of_extras = error.validator in ("additionalProperties", "unevaluatedProperties")
    return tuple(name for name in error.instance if repr(name) in error.message) if is_of_extras else ()
