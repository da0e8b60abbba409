"""Reports each `$ref` of a document that leads nowhere, and rewrites the others as plain JSON pointers."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any
from urllib.parse import urldefrag, urljoin

from pytest_klaus.base.errors import DefinitionError, Problem
from pytest_klaus.features.openapi.elements import Element

# The keys of these mappings are names that the author chose, so `example` or `$ref` means nothing special there.
_NAMED = frozenset(
    {"properties", "patternProperties", "dependentSchemas", "dependencies", "$defs", "definitions", "schemas"}
    | {"paths", "webhooks", "pathItems", "callbacks", "responses", "headers", "content", "encoding", "examples"}
    | {"parameters", "requestBodies", "links", "securitySchemes"}
)
_DATA = frozenset({"example", "default", "enum", "const", "value", "required", "tags", "security"})
# Only these named mappings may hold extensions too.
_EXTENSIBLE = ("paths", "responses")


def link(root: Element) -> Iterator[Problem]:
    return _Linker(root).problems()


class _Linker:
    """`$id` and `$anchor` are resolved here and `$id` is dropped: jsonschema sees neither outside a root schema."""

    def __init__(self, root: Element) -> None:
        # An element, whether it is one of the _NAMED mappings, and the base URI of its references.
        self._pending: list[tuple[Element, bool, str]] = [(root, False, root.file.uri)]
        self._seen: set[int] = set()
        self._references: list[tuple[Element, bool, str]] = []
        self._by_uri: dict[str, Element] = {}
        self._targets: dict[tuple[str, str], Element] = {}

    def problems(self) -> Iterator[Problem]:
        linked = []
        self._walk()
        while self._references:
            element, is_named, base = self._references.pop()
            try:
                target = self._target(element, base)
            except DefinitionError as error:
                yield from error.problems
                continue
            if element.value["$ref"] != target.pointer or target.file is not element.file:
                element.value["$ref"] = target.uri.removeprefix(element.file.uri)
            if target.reference is not None:
                linked.append(element)
            self._pending.append((target, is_named, target.file.uri))
            self._walk()
        for element in linked:
            try:
                element.followed()
            except DefinitionError as error:
                yield from error.problems

    def _target(self, element: Element, base: str) -> Element:
        key = base, element.value["$ref"]
        if key not in self._targets:
            self._targets[key] = self._by_id(element, base) or element.target()
        return self._targets[key]

    def _by_id(self, element: Element, base: str) -> Element | None:
        with suppress(ValueError):
            address, fragment = urldefrag(uri := urljoin(base, element.value["$ref"]))
            if address not in self._by_uri and address != element.file.uri:
                self._learn_ids(element, address, fragment)
            return self._by_uri.get(uri) or (self._by_uri[address].at(fragment) if address in self._by_uri else None)
        return None

    def _learn_ids(self, element: Element, address: str, fragment: str) -> None:
        root = element.look_up(address)
        if root.has("$id") or fragment[:1] not in ("", "/"):
            self._pending.append((root, False, root.file.uri))
            self._walk()

    def _walk(self) -> None:
        while self._pending:
            element, is_named, base = self._pending.pop()
            value = element.value
            if id(value) in self._seen or not isinstance(value, dict | list):
                continue
            self._seen.add(id(value))
            if isinstance(value, list):
                self._pending += [(item, False, base) for item in element]
                continue
            if not is_named and ("$id" in value or "$anchor" in value):
                base = self._note_ids(element, base)
            if type(value.get("$ref")) is str:
                self._references.append((element, is_named, base))
            for key, member in value.items():
                if type(member) in (dict, list) and not _is_data(element, is_named, key, member):
                    self._pending.append((element.child(key), not is_named and key in _NAMED, base))

    def _note_ids(self, element: Element, base: str) -> str:
        if isinstance(own := element.value.pop("$id", None), str):
            with suppress(ValueError):
                base = urljoin(base, own).rstrip("#")
                self._by_uri[base] = element
        if isinstance(anchor := element.value.get("$anchor"), str):
            self._by_uri[f"{base}#{anchor}"] = self._by_uri[f"{element.file.uri}#{anchor}"] = element
        return base


def _is_data(owner: Element, is_named: bool, key: str, member: Any) -> bool:
    if is_named:
        return key.startswith("x-") and owner.key in _EXTENSIBLE
    return key in _DATA or key.startswith("x-") or (key == "examples" and type(member) is list)
