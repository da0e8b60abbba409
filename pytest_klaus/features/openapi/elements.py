"""A value in an OpenAPI document, with its position for errors and a way to follow its `$ref`."""

from collections.abc import Iterator
from typing import Any
from urllib.parse import quote, unquote, urldefrag, urljoin

from pytest_klaus.base.errors import DefinitionError, Problem
from pytest_klaus.features.openapi.files import DocumentFile, DocumentFiles

_MAX_HOPS = 100


class Element:
    """`element["responses"]["200"]` follows references on the way. The `value` of what is missing is None."""

    __slots__ = ("file", "files", "key", "parent", "value")

    def __init__(
        self, value: Any, files: DocumentFiles, file: DocumentFile, parent: "Element | None" = None, key: str | int = ""
    ):
        self.value, self.files, self.file, self.parent, self.key = value, files, file, parent, key

    @classmethod
    def root(cls, files: DocumentFiles, file: DocumentFile) -> "Element":
        return cls(file.contents, files, file)

    def __getitem__(self, key: str | int) -> "Element":
        return self.child(key).followed()

    def __iter__(self) -> Iterator["Element"]:
        """The members of a mapping or the items of a list, as written: each has its `key`, and may be a reference."""
        keys = range(len(self.value)) if isinstance(self.value, list) else self.value
        return map(self.child, keys if isinstance(self.value, dict | list) else ())

    def child(self, key: str | int) -> "Element":
        """Does not follow a `$ref`: in OpenAPI 3.1, the keys beside a schema's `$ref` count too."""
        return Element(self.value[key] if self.has(key) else None, self.files, self.file, self, key)

    def has(self, key: str | int) -> bool:
        if isinstance(self.value, list):
            return isinstance(key, int) and key < len(self.value)
        return isinstance(self.value, dict) and key in self.value

    @property
    def reference(self) -> str | None:
        written = self.value.get("$ref") if isinstance(self.value, dict) else None
        return written if isinstance(written, str) else None

    def followed(self) -> "Element":
        """The end of the chain of references that starts here."""
        element = self
        for _ in range(_MAX_HOPS):
            if element.reference is None:
                return element
            element = element.target()
        raise DefinitionError([self.child("$ref").problem(f'the reference "{self.reference}" leads round in a circle')])

    def target(self) -> "Element":
        """What this element's own `$ref` names."""
        try:
            return self.look_up(self.reference or "")
        except ValueError as error:
            message = f'the reference "{self.reference}" leads nowhere'
            raise DefinitionError([self.child("$ref").problem(message, str(error))]) from None

    def look_up(self, reference: str) -> "Element":
        """Raises ValueError with the reason why the reference names nothing."""
        if reference.startswith("#"):
            return Element.root(self.files, self.file).at(reference[1:])
        address, fragment = urldefrag(urljoin(self.file.uri, reference))
        return Element.root(self.files, self.files.at(address)).at(fragment)

    def at(self, fragment: str) -> "Element":
        """The element at a percent-encoded JSON pointer, starting from this one. Raises ValueError."""
        before, *tokens = unquote(fragment).split("/")
        if before:
            raise ValueError(f'no schema has the anchor "{fragment}"; a pointer starts with "#/"')
        element = self
        for token in tokens:
            name = token.replace("~1", "/").replace("~0", "~")
            key = int(name) if isinstance(element.value, list) and name.isdecimal() else name
            if not element.has(key) and (whole_file := element.reference) and not urldefrag(whole_file).fragment:
                # Documents that are split into files often write `schemas: {$ref: schemas.yaml}`.
                element = element.look_up(whole_file)
            if not element.has(key):
                raise ValueError(f'{element.pointer} has no "{name}"')
            element = element.child(key)
        return element

    @property
    def keys(self) -> list[str | int]:
        return [*self.parent.keys, self.key] if self.parent else []

    @property
    def pointer(self) -> str:
        return "#" + "".join("/" + str(key).replace("~", "~0").replace("/", "~1") for key in self.keys)

    @property
    def uri(self) -> str:
        return f"{self.file.uri}#{quote(self.pointer[1:], safe='/~$', errors='replace')}"

    def problem(self, message: str, remedy: str = "") -> Problem:
        """Names this element's pointer. For a missing element, the line is that of its nearest parent."""
        written = self
        while written.parent and not written.parent.has(written.key):
            written = written.parent
        return Problem(self.file.place(written.keys), f"{message} (at {self.pointer})", remedy)
