"""OpenAPI's `discriminator`: a member of the value chooses the schema that it must fit."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from contextvars import ContextVar
from typing import Any
from urllib.parse import quote, unquote

from jsonschema import ValidationError
from referencing.exceptions import Unresolvable

from pytest_klaus.base.values import ABSENT, as_text, brief

_Schema = dict[str, Any]

_ALTERNATIVES = ("oneOf", "anyOf")
_NAMED_SCHEMAS = ("#/components/schemas", "#/definitions", "#/$defs")
# The schemas that are choosing, each with its value. A child refers back to its parent, which must not choose again.
_CHOOSING: ContextVar[frozenset[tuple[int, int]]] = ContextVar("choosing", default=frozenset())


class Discriminator(dict[str, Any]):
    """As it is written, and with the schema that each value of the member stands for."""

    choices: dict[str, _Schema]
    # Whether an alternative has no value of its own, so that any value may be meant for it.
    is_open = False

    def choice(self, value: Any) -> _Schema | None:
        text = as_text(value)
        # Generators name the schema Cat, and send "cat".
        return self.choices.get(text) or next((s for n, s in self.choices.items() if n.lower() == text.lower()), None)


def link_discriminator(schema: _Schema, resolver: Any) -> list[str]:
    """Gives `schema` its Discriminator, in place. Returns the references of the children that it may choose."""
    options = next((schema[key] for key in _ALTERNATIVES if key in schema), None)
    written = schema.get("discriminator")
    if isinstance(written, Discriminator) or not (options or written):
        return []
    lineages = [list(_lineage(option, resolver)) for option in options or ()]
    owner, scope = (schema, resolver) if written else _shared_parent(lineages)
    written = owner.get("discriminator")
    if not (isinstance(written, dict) and isinstance(member := written.get("propertyName"), str)):
        return []
    mapping = written["mapping"] if isinstance(written.get("mapping"), dict) else {}
    mapped = {as_text(value): _reference(as_text(target)) for value, target in mapping.items()}
    found = Discriminator(written)
    if options:
        by_value = {value: _target(reference, scope) for value, reference in mapped.items()}
        values = [_values_for(lineage, by_value, member) for lineage in lineages]
        found.choices = {value: option for option, own in zip(options, values, strict=True) for value in own}
        # Two alternatives that claim one value are told apart by the rest of their schemas.
        found.is_open = not all(values) or sum(map(len, values)) > len(found.choices)
        found.choices = {v: option for v, option in found.choices.items() if sum(v in own for own in values) == 1}
    else:
        targets = [_target(reference, resolver) for reference in mapped.values()]
        children = {name: ref for name, ref, child in _children(schema, resolver) if not _is_in(child, targets)}
        found.choices = {value: {"$ref": reference} for value, reference in (children | mapped).items()}
        found.is_open = len(found.choices) < 2
    schema["discriminator"] = found
    return [] if options else [choice["$ref"] for choice in found.choices.values()]


def _reference(target: str) -> str:
    """A mapping may give a schema's name in place of a reference."""
    return (
        target
        if "/" in target or "#" in target or target.endswith((".json", "ml"))
        else f"{_NAMED_SCHEMAS[0]}/{target}"
    )


def _target(reference: str, resolver: Any) -> Any:
    with suppress(Unresolvable):
        return resolver.lookup(reference).contents
    return None


def _is_in(schema: Any, schemas: Iterable[Any]) -> bool:
    return any(schema is other for other in schemas)


def _lineage(schema: Any, resolver: Any) -> Iterator[tuple[_Schema, Any]]:
    """The schema and all that it extends by `$ref` and `allOf`, nearest first, each with its resolver."""
    pending, seen = [(schema, resolver)], set()
    for found, scope in pending:
        if isinstance(found, dict) and id(found) not in seen:
            seen.add(id(found))
            yield found, scope
            with suppress(Unresolvable, KeyError, AttributeError):
                target = scope.lookup(found["$ref"])
                pending.append((target.contents, target.resolver))
            pending += [(part, scope) for part in found["allOf"]] if isinstance(found.get("allOf"), list) else []


def _shared_parent(lineages: list[list[tuple[_Schema, Any]]]) -> tuple[_Schema, Any]:
    """Alternatives with no discriminator of their own use that of a schema which they all extend."""
    for parent, scope in lineages[0]:
        if "discriminator" in parent and all(_is_in(parent, (s for s, _ in other[2:])) for other in lineages):
            return parent, scope
    return {}, None


def _values_for(lineage: list[tuple[_Schema, Any]], mapped: dict[str, Any], member: str) -> list[str]:
    """The values that stand for an alternative: by the mapping, by its own `const` or `enum`, or else its name."""
    schemas = [schema for schema, _ in lineage]
    if values := [value for value, target in mapped.items() if _is_in(target, schemas[:2])]:
        return values
    for own in (schema.get("properties", {}).get(member) for schema in schemas if "discriminator" not in schema):
        if isinstance(own, dict) and ("const" in own or "enum" in own):
            return list(map(as_text, [own["const"]] if "const" in own else own["enum"]))
    return [unquote(schema["$ref"].rstrip("#").rpartition("/")[2]) for schema in schemas[:1] if "$ref" in schema]


def _children(parent: _Schema, resolver: Any) -> Iterator[tuple[str, str, _Schema]]:
    """The named schemas that are or extend `parent`, each with its name and its reference."""
    for place in _NAMED_SCHEMAS:
        named = _target(place, resolver)
        for name, schema in named.items() if isinstance(named, dict) else ():
            if _is_in(parent, (found for found, _ in _lineage(schema, resolver))):
                yield name, f"{place}/{quote(name.replace('~', '~0').replace('/', '~1'))}", schema


def chosen_among(
    keyword: Callable[..., Iterable[ValidationError]], validator: Any, own: Any, value: Any, schema: _Schema
) -> list[ValidationError]:
    """Wraps `oneOf` and `anyOf`."""
    found, key = schema.get("discriminator"), (id(schema), id(value))
    if not (isinstance(found, Discriminator) and isinstance(value, dict)):
        return list(keyword(validator, own, value, schema))
    if key in _CHOOSING.get():
        return []
    token = _CHOOSING.set(_CHOOSING.get() | {key})
    try:
        said = value.get(member := found["propertyName"], ABSENT)
        if said is not ABSENT and (choice := found.choice(said)):
            return list(validator.descend(value, choice))
        if found.is_open:
            return list(keyword(validator, own, value, schema))
        words = f"the discriminator must be one of {', '.join(found.choices)}, but is {brief(said)}"
        choices = list(found.choices)
        return [ValidationError(words, "discriminator", [member], validator_value=choices, instance=said)]
    finally:
        _CHOOSING.reset(token)


def chosen_child(validator: Any, own: Any, value: Any, schema: _Schema) -> list[ValidationError]:
    """The keyword `discriminator`, for a parent that does not list its children."""
    is_alone = schema.keys().isdisjoint(_ALTERNATIVES)
    return chosen_among(lambda *_: (), validator, own, value, schema) if is_alone else []
