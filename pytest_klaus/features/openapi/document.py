"""Reads an OpenAPI 3.0, 3.1 or Swagger 2.0 document and lists its operations. A bad one raises DefinitionError."""

from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from pytest_klaus.base.errors import DefinitionError, Problem
from pytest_klaus.base.urls import ROUTE_VARIABLE
from pytest_klaus.base.values import ABSENT, as_text
from pytest_klaus.features.openapi.elements import Element
from pytest_klaus.features.openapi.files import DocumentFiles
from pytest_klaus.features.openapi.references import link
from pytest_klaus.features.openapi.structure import (
    METHODS,
    is_extension,
    is_swagger,
    structure_problems,
    version_problem,
)
from pytest_klaus.features.openapi.swagger import upgrade

_MAX_PROBLEMS = 20


class Server(NamedTuple):
    url: str
    # The values that each variable may take, its default first. Empty if the document names none.
    values: dict[str, list[str]]
    # The variables that may take other values too.
    open_variables: frozenset[str]

    @property
    def default_url(self) -> str:
        return ROUTE_VARIABLE.sub(lambda found: (self.values.get(found[1]) or [found[0]])[0], self.url)


class Operation(NamedTuple):
    method: str
    path: str
    element: Element
    path_item: Element
    # The operation's own, else those of its path, else those of the document, else "/".
    servers: list[Server]

    @property
    def name(self) -> str:
        return f"{self.method} {self.path}"

    @property
    def parameters(self) -> list[Element]:
        """Those of its path and its own, except those of a body. Its own win where `name` and `in` are the same."""
        found = (item.followed() for owner in (self.path_item, self.element) for item in owner["parameters"])
        if is_swagger(Element.root(self.element.files, self.element.files.first)):
            found = (item for item in found if item["in"].value not in ("body", "formData"))
        return list({(as_text(item["name"].value), item["in"].value): item for item in found}.values())

    @property
    def responses(self) -> dict[str, Element]:
        """By status, such as `200`, `2XX` or `default`."""
        written = (item for item in self.element["responses"] if not is_extension(item))
        return {str(item.key).replace("x", "X"): item.followed() for item in written}


class Document:
    def __init__(self, files: DocumentFiles) -> None:
        self.root = Element.root(files, files.first)
        _refuse(filter(None, [version_problem(self.root)]))
        _refuse(link(self.root))
        if is_swagger(self.root):
            upgrade(self.root)
        _refuse(structure_problems(self.root))
        self.servers = _servers(self.root) or [Server("/", {}, frozenset())]
        self.operations = list(self._operations())

    def _operations(self) -> Iterator[Operation]:
        for written in self.root["paths"]:
            if is_extension(written):
                continue
            # A path item may have operations of its own beside its `$ref`.
            items = [written.followed(), written]
            shared = _servers(items[1]) or _servers(items[0]) or self.servers
            owners = {key: item for item in items for key in item.value if key in METHODS}
            for method, item in owners.items():
                element = item[method]
                yield Operation(method.upper(), str(written.key), element, item, _servers(element) or shared)


def read_document(path: Path, project: Path | None = None) -> Document:
    """It may refer to files in `project`, by default the working directory, and in its own repository or folder."""
    return Document(DocumentFiles.on_disk(path, project or Path.cwd()))


def parse_document(text: str, name: str) -> Document:
    """For a document that was fetched or piped in, which can refer to no file. Errors call it `name`."""
    return Document(DocumentFiles.of_text(text, name))


def _refuse(problems: Iterable[Problem]) -> None:
    if found := list(islice(problems, _MAX_PROBLEMS)):
        raise DefinitionError(found)


def _servers(owner: Element) -> list[Server]:
    return [_server(written.followed()) for written in owner["servers"]]


def _server(server: Element) -> Server:
    url, values, closed = server["url"].value, {}, set()
    for name in ROUTE_VARIABLE.findall(url):
        variable = server["variables"][name]
        choices = [variable["default"].value, *(choice.value for choice in variable["enum"])]
        values[name] = list(dict.fromkeys(as_text(choice) for choice in choices if choice is not None))
        if variable["enum"].value:
            closed.add(name)
    return Server(url, values, frozenset(values.keys() - closed))


class Violation(NamedTuple):
    words: str
    expected: Any = ABSENT
    actual: Any = ABSENT
    # Where in the body, if it is about the body.
    keys: tuple[str | int, ...] | None = None
    # The members that are lacking there, or are not allowed.
    members: tuple[str, ...] = ()
