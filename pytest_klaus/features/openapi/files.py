"""The files of a document, as JSON values. Lines are looked up only for an error, since JSON is read without them."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit
from urllib.request import url2pathname

from pytest_klaus.base.errors import DefinitionError, Place, Problem
from pytest_klaus.base.files import repository_root, to_os
from pytest_klaus.base.values import ABSENT, parse_json
from pytest_klaus.flow.source import Node, parse_yaml, read_text

MAX_BYTES = 50 * 2**20

_URI_OF_TEXT = "https://document.invalid/"


def is_url(source: str) -> bool:
    return "://" in source


class DocumentFile:
    """If `text` is given, nothing is read, and `path` only names the document in errors."""

    def __init__(self, path: Path, uri: str, text: str | None = None) -> None:
        self.path, self.uri = path, uri
        self._text = text = read_text(path, MAX_BYTES) if text is None else text
        self.contents: Any = parse_json(text) if text.lstrip().startswith("{") else ABSENT
        if self.contents is ABSENT:
            # A number that JSON lacks, such as `maximum: .inf`, does no harm here.
            self.contents = self._yaml().to_json([])

    def place(self, keys: Iterable[str | int]) -> Place:
        """That of the last of the keys that the text has."""
        if (node := self._nodes) is None:
            return Place(self.path)
        with suppress(LookupError, TypeError):
            for key in keys:
                node = node.value[key]
        return node.key_place

    @cached_property
    def _nodes(self) -> Node | None:
        """None for the rare JSON text that the YAML parser refuses."""
        with suppress(DefinitionError):
            return self._yaml()
        return None

    def _yaml(self) -> Node:
        problems: list[Problem] = []
        # libyaml cannot take half a surrogate pair, which a fetched text may have.
        node = parse_yaml(self._text.encode("utf-8", "replace").decode(), self.path, problems, MAX_BYTES)
        if problems:
            raise DefinitionError(problems)
        return node


class DocumentFiles:
    """A document's first file, and those that it refers to. These must lie in one of `folders`."""

    def __init__(self, first: DocumentFile, folders: list[Path]) -> None:
        self.first = first
        self._folders = folders
        self._by_uri = {first.uri: first}

    @classmethod
    def on_disk(cls, path: Path, project: Path) -> "DocumentFiles":
        path = Path(os.path.realpath(path))
        folders = [Path(os.path.realpath(project)), repository_root(path.parent) or path.parent]
        return cls(DocumentFile(path, path.as_uri()), folders)

    @classmethod
    def of_text(cls, text: str, name: str) -> "DocumentFiles":
        return cls(DocumentFile(Path(name), _URI_OF_TEXT, text.removeprefix("\ufeff")), [])

    def __iter__(self) -> Iterator[DocumentFile]:
        return iter(dict.fromkeys(self._by_uri.values()))

    def at(self, uri: str) -> DocumentFile:
        """Raises ValueError with the reason why the file is not read, or DefinitionError if it is bad."""
        if uri not in self._by_uri:
            path = self._path(uri)
            self._by_uri[uri] = self._by_uri.get(path.as_uri()) or DocumentFile(path, path.as_uri())
            self._by_uri[path.as_uri()] = self._by_uri[uri]
        return self._by_uri[uri]

    def _path(self, uri: str) -> Path:
        address = urlsplit(uri)
        if not self._folders:
            raise ValueError("only a document on disk can refer to other files; save them all, or bundle them")
        if address.scheme != "file" or address.netloc:
            raise ValueError("a reference is never fetched; save that file beside the document")
        path = Path(os.path.realpath(to_os(url2pathname(address.path))))
        if not any(path.is_relative_to(folder) for folder in self._folders):
            raise ValueError("that file is outside both the project and the document's own repository or folder")
        if not os.path.isfile(path):
            raise ValueError("that file does not exist")
        return path
