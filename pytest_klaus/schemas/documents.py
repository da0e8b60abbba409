"""Documents that hold schemas, and the references between them. Nothing is fetched while a value is checked."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple
from urllib.parse import quote, urldefrag, urljoin

from jsonschema import ValidationError
from referencing import Registry, Resource
from referencing.exceptions import Unresolvable

from pytest_klaus.base.errors import DefinitionError, StepError
from pytest_klaus.schemas.dialects import Dialect, dialect_of
from pytest_klaus.schemas.discriminators import link_discriminator
from pytest_klaus.schemas.formats import FORMATS


class Schema(NamedTuple):
    validator: Any
    checks_anything: bool

    def violations(self, value: Any) -> Iterator[ValidationError]:
        try:
            seen = set()
            for error in self.validator.iter_errors(value):
                # A parent's keywords apply a second time through the child that its discriminator chooses.
                if (key := (*error.absolute_path, error.message)) not in seen:
                    seen.add(key)
                    yield error
        except (RecursionError, ArithmeticError, Unresolvable) as error:
            raise StepError(f"the schema cannot be applied to this body ({type(error).__name__})") from None


class SchemaDocument:
    """A schema, or a file of them such as an OpenAPI description. Only the parts that are asked for are checked.

    `read` returns the document at a URI, and must return the same object each time. It and the methods raise ValueError
    or DefinitionError. If a document has an `$id` at its root, its references are made absolute in place.

    Set `is_description` for an OpenAPI document whose references the caller has rewritten as plain JSON pointers. Its
    files are not treated as schemas. Mistakes that affect no check are allowed, since the user may not own the files.
    """

    def __init__(self, contents: Any, uri: str, read: Callable[[str], Any], *, is_description: bool = False) -> None:
        self._is_description = is_description
        self._uri = uri
        self._read = read
        self._dialect = dialect_of(_mapping(contents))
        self._resources = {uri: self._resource(contents, uri)}
        self._start: Registry[Any] = Registry(retrieve=self._retrieve).with_resources(self._resources.items())  # type: ignore[call-arg]
        self._registry: Registry[Any] = Registry()
        self._checked: set[tuple[int, Dialect]] = set()

    def schema(self, pointer: str = "", *, shown: str = "") -> Schema:
        """The schema at a JSON pointer or an anchor, checked along with all that it refers to."""
        return self.schema_at(f"{self._uri}#{quote(pointer, safe='/~%')}", shown or f"#{pointer}")

    def schema_at(self, entry: str, shown: str) -> Schema:
        """Like `schema`, for a full URI in any of the files. `shown` names it in errors."""
        try:
            target = _look_up(self._start.resolver(), entry, shown)
            self._check(target)
            if new := [(uri, resource) for uri, resource in self._resources.items() if uri not in self._registry]:
                self._registry = self._registry.with_resources(new).crawl()
        except RecursionError:
            raise ValueError("invalid schema: it is nested too deep") from None
        except (AttributeError, TypeError):
            raise ValueError("invalid schema: another part of its file is no schema") from None
        validator = self._dialect.validator_class({"$ref": entry}, registry=self._registry, format_checker=FORMATS)
        keywords = self._dialect.within(target.contents).keywords
        checks_nothing = target.contents is True or (
            isinstance(target.contents, dict) and keywords.isdisjoint(target.contents)
        )
        return Schema(validator, not checks_nothing)

    def _retrieve(self, uri: str) -> Resource[Any]:
        if uri not in self._resources:
            self._resources[uri] = self._resource(self._read(uri), uri)
        return self._resources[uri]

    def _resource(self, contents: Any, uri: str) -> Resource[Any]:
        return Resource.opaque(contents) if self._is_description else _resource(_mapping(contents), uri, self._dialect)

    def _check(self, target: Any) -> None:
        """Validates `target` and all that it refers to. A large API's chains of `$ref` are too long for recursion."""
        checked = set()
        pending = [(target, self._dialect)]
        while pending:
            resolved, outer = pending.pop()
            dialect = outer.within(resolved.contents)
            if (key := (id(resolved.contents), dialect)) not in self._checked and key not in checked:
                checked.add(key)
                dialect.check_shape(resolved.contents, is_lenient=self._is_description)
                pending += _referred_to(resolved.contents, resolved.resolver, dialect, self._is_description)
        self._checked |= checked


def _referred_to(schema: Any, resolver: Any, dialect: Dialect, is_lenient: bool) -> Iterator[tuple[Any, Dialect]]:
    """Yields the target of each `$ref` in `schema` and its subschemas, and checks their keywords on the way."""
    if not isinstance(schema, dict):
        return
    dialect.check_keywords(schema, is_lenient=is_lenient)
    for child in link_discriminator(schema, resolver):
        yield _look_up(resolver, child, child), dialect
    if isinstance(reference := schema.get("$ref"), str):
        yield _look_up(resolver, reference, reference), dialect
    for part in _parts(schema, dialect):
        scope = resolver.in_subresource(dialect.specification.create_resource(part))
        yield from _referred_to(part, scope, dialect.within(part), is_lenient)


def _parts(schema: dict[str, Any], dialect: Dialect) -> Iterator[dict[str, Any]]:
    return (part for part in dialect.specification.subresources_of(schema) if isinstance(part, dict))


def _look_up(resolver: Any, reference: str, shown: str) -> Any:
    try:
        return resolver.lookup(reference)
    except Unresolvable as error:
        cause: BaseException | None = error
        while cause is not None and not isinstance(cause, ValueError | DefinitionError):
            cause = cause.__cause__
        raise cause or ValueError(f'the schema reference "{shown}" leads nowhere') from None
    except (AttributeError, TypeError):
        raise ValueError(f'invalid schema at "{shown}"') from None


def _mapping(contents: Any) -> dict[str, Any]:
    if not isinstance(contents, dict):
        raise ValueError("invalid schema: it must be a mapping")
    return contents


def _resource(contents: dict[str, Any], uri: str, outer: Dialect) -> Resource[Any]:
    dialect = outer.within(contents)
    # A malformed schema is reported later, by check_shape, which can say where the mistake is.
    with suppress(AttributeError, TypeError):
        if dialect.specification.id_of(contents):
            _link_bundle(contents, uri, dialect)
    return dialect.specification.create_resource(contents)


def _link_bundle(root: dict[str, Any], uri: str, dialect: Dialect) -> None:
    """Makes each `$ref` absolute. It is resolved against `$id` if that leads to a part of the same document.

    Otherwise it is resolved against the file, so that a schema whose `$id` is a web address finds the files beside it.
    """
    addresses: dict[str, str] = {}
    references = []
    pending = [(root, uri, uri)]
    while pending:
        schema, by_id, by_file = pending.pop()
        if own := dialect.specification.id_of(schema):
            by_id, by_file = urljoin(by_id, own).rstrip("#"), uri if schema is root else urljoin(by_file, own)
            addresses.setdefault(by_id, uri if schema is root else by_id)
            schema["$id" if schema.get("$id") == own else "id"] = by_id
        if not (reference := schema.get("$ref", "#")).startswith("#"):
            references.append((schema, urldefrag(urljoin(by_id, reference)), urljoin(by_file, reference)))
        pending += [(part, by_id, by_file) for part in _parts(schema, dialect)]
    for schema, (address, fragment), from_file in references:
        schema["$ref"] = f"{addresses[address]}#{fragment}" if address in addresses else from_file
