"""Loads the JSON Schema of a `bodySchema`, from the flow itself or from the project's files."""

from collections.abc import Iterator
from copy import deepcopy
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit
from urllib.request import url2pathname

from jsonschema import ValidationError

from pytest_klaus.base.errors import DefinitionError, Place, Problem
from pytest_klaus.base.values import ABSENT, parse_json
from pytest_klaus.flow.project import Project
from pytest_klaus.flow.source import read_text, read_yaml
from pytest_klaus.schemas.documents import Schema, SchemaDocument

_MAX_FILE_BYTES = 50 * 2**20


class BodySchema:
    def __init__(self, written: dict[str, Any] | str, schema: Schema) -> None:
        self.written = written
        self._schema = schema

    def violations(self, value: Any) -> Iterator[ValidationError]:
        return self._schema.violations(value)


class SchemaLoader:
    """Reads each file of one project once."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self._read = cache(_read_file)
        self.document = cache(self._document)

    def load(self, written: dict[str, Any] | str, place: Place) -> BodySchema:
        try:
            if isinstance(written, str):
                name, _, pointer = written.partition("#")
                schema = self.document(self._local_file(name, place.file.parent)).schema(pointer, shown=written)
            else:
                schema = SchemaDocument(deepcopy(written), place.file.as_uri(), self._read_uri).schema()
        except ValueError as error:
            raise DefinitionError.at(place, str(error)) from None
        if not schema.checks_anything:
            raise DefinitionError.at(place, "the schema has no keyword that checks anything")
        return BodySchema(written, schema)

    def _document(self, path: Path) -> SchemaDocument:
        return SchemaDocument(self._read(path), path.as_uri(), self._read_uri)

    def _read_uri(self, uri: str) -> Any:
        address = urlsplit(uri)
        name = url2pathname(address.path) if address.scheme == "file" and not address.netloc else uri
        return self._read(self._local_file(name, self._project.root))

    def _local_file(self, name: str, folder: Path) -> Path:
        if "://" in name:
            raise ValueError(f'"{name}" is not fetched: a schema can refer to local files only')
        return self._project.file(name, folder)


def _read_file(path: Path) -> Any:
    if path.suffix == ".json" and (parsed := parse_json(read_text(path, _MAX_FILE_BYTES))) is not ABSENT:
        return parsed
    problems: list[Problem] = []
    document = read_yaml(path, problems, _MAX_FILE_BYTES).to_json(problems)
    if problems:
        raise DefinitionError(problems)
    return document
