"""A value for a schema of an OpenAPI document: its example, or else a minimal valid value."""

import math
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from pytest_klaus.base.errors import StepError
from pytest_klaus.base.values import ABSENT, as_text, is_number
from pytest_klaus.features.openapi.elements import Element
from pytest_klaus.language import patterns

_FORMATS = {
    "date": "2030-01-01",
    "date-time": "2030-01-01T00:00:00Z",
    "time": "00:00:00Z",
    "duration": "P1D",
    "email": "user@example.com",
    "hostname": "example.com",
    "ipv4": "192.0.2.1",
    "ipv6": "2001:db8::1",
    "uri": "https://example.com/",
    "url": "https://example.com/",
    "uri-reference": "/",
    "uuid": "00000000-0000-4000-8000-000000000000",
    "byte": "c3RyaW5n",
}
# Tried in this order against a schema's `pattern`.
_TEXTS = ("string", "1", "A", "1.0.0")
_MAX_DEPTH = 20
_MAX_SCHEMAS = 5000
_MAX_SIZE = 1000


def example_of(owner: Element) -> Any:
    """The example of a parameter or a media type, or ABSENT."""
    examples = [owner["example"].value, *(each.followed()["value"].value for each in owner["examples"])]
    return next((example for example in examples if example is not None), ABSENT)


class Sampler:
    def __init__(self) -> None:
        self._visited = 0
        # The schema's rules that the sample may break, as messages for the report.
        self.unmet_rules: list[str] = []
        self.is_made_up = False

    def keywords(self, schema: Element) -> dict[str, Any]:
        """A schema's keywords, merged with its `$ref`, its `allOf`, and the first choice of `oneOf` or `anyOf`."""
        merged: dict[str, Any] = {"properties": {}, "required": []}
        for part in self._parts(schema, 0):
            for key, value in part.value.items():
                if key == "properties":
                    for member in part[key]:
                        merged[key].setdefault(member.key, member)
                elif key == "required":
                    merged[key] += [name for name in value if isinstance(name, str)] if isinstance(value, list) else []
                else:
                    merged.setdefault(key, part.child(key) if key == "items" else value)
        return merged

    def _parts(self, schema: Element, depth: int) -> Iterator[Element]:
        self._visited += 1
        if not isinstance(schema.value, dict) or depth > _MAX_DEPTH or self._visited > _MAX_SCHEMAS:
            return
        yield schema
        inner = [schema.target()] if schema.reference else []
        inner += schema.child("allOf")
        for key in ("oneOf", "anyOf"):
            inner += [each for each in schema.child(key) if each.followed()["type"].value != "null"][:1]
        for part in inner:
            yield from self._parts(part, depth + 1)

    def sample(self, schema: Element, name: str = "", outer: tuple[int, ...] = ()) -> Any:
        keywords = self.keywords(schema)
        for key in ("example", "examples", "const", "default", "enum"):
            value = keywords.get(key)
            if key in ("examples", "enum"):
                value = next((each for each in value if each is not None), None) if isinstance(value, list) else None
            if value is not None:
                return value
        kinds = keywords.get("type")
        kind = next((each for each in kinds if each != "null"), "null") if isinstance(kinds, list) else kinds
        kind = kind or (
            "object" if keywords["properties"] or keywords["required"] else "array" if "items" in keywords else ""
        )
        identity = id(schema.followed().value)
        if kind in ("object", "array") and (
            identity in outer or len(outer) > _MAX_DEPTH or self._visited > _MAX_SCHEMAS
        ):
            return {} if kind == "object" else []
        self.is_made_up = True
        if kind == "object":
            return self._object(keywords, schema, (*outer, identity))
        if kind == "array":
            items = keywords.get("items")
            if items is None or (id(items.followed().value) in outer and not keywords.get("minItems")):
                return []
            count = min(max(_size(keywords, "minItems", 0), 1), _size(keywords, "maxItems", _MAX_SIZE))
            if count > 1 and keywords.get("uniqueItems"):
                self.unmet_rules.append(f'the items of "{name}" must differ')
            return [self.sample(items, name, (*outer, identity)) for _ in range(count)]
        if kind in ("integer", "number"):
            return _number(keywords, kind == "integer")
        if kind in ("boolean", "null"):
            return True if kind == "boolean" else None
        if kind not in ("", "string"):
            self.unmet_rules.append(f'"{name}" has the unknown type "{kind}"')
        return self._text(keywords, name)

    def _object(self, keywords: dict[str, Any], schema: Element, outer: tuple[int, ...]) -> dict[str, Any]:
        members: dict[str, Element] = keywords["properties"]
        names = [
            name
            for name in keywords["required"]
            if name not in members or not self.keywords(members[name]).get("readOnly")
        ]
        names += [name for name in members if name not in names][
            : max(_size(keywords, "minProperties", 0) - len(names), 0)
        ]
        value = {name: self.sample(members.get(name) or schema.child(""), name, outer) for name in names}
        return value | self._discriminator(keywords, schema, value)

    def _discriminator(self, keywords: dict[str, Any], schema: Element, value: dict[str, Any]) -> dict[str, str]:
        """The member that says which schema the sample is of: by the mapping, or else by that schema's name."""
        written = keywords.get("discriminator")
        if not (isinstance(written, dict) and isinstance(member := written.get("propertyName"), str)):
            return {}
        own = self.keywords(keywords["properties"][member]) if member in keywords["properties"] else {}
        named = [(part.reference, part.target()) for part in self._parts(schema, 0) if part.reference]
        # A schema that only lists its alternatives is none of them.
        names = [_name(ref) for ref, target in named if not (target.has("oneOf") or target.has("anyOf"))]
        mapping = written["mapping"] if isinstance(written.get("mapping"), dict) else {}
        mapped = [as_text(key) for name in names[:1] for key, target in mapping.items() if _name(target) == name]
        is_fixed = not mapped and member in value and ("const" in own or "enum" in own)
        return {member: [*mapped, *names][0]} if names and not is_fixed else {}

    def _text(self, keywords: dict[str, Any], name: str) -> str:
        if text := _FORMATS.get(str(keywords.get("format"))):
            return text
        shortest, longest = _size(keywords, "minLength", 0), _size(keywords, "maxLength", _MAX_SIZE)
        texts = [text.ljust(shortest, text[-1])[:longest] for text in _TEXTS]
        pattern = str(keywords.get("pattern", ""))
        with suppress(ValueError, StepError, StopIteration):
            return next(text for text in texts if patterns.search(pattern, text))
        self.unmet_rules.append(f'"{name}" must match {pattern}')
        return texts[0]


def _name(reference: Any) -> str:
    return as_text(reference).rpartition("/")[2]


def _size(keywords: dict[str, Any], key: str, default: int) -> int:
    return min(value, _MAX_SIZE) if type(value := keywords.get(key)) is int and value >= 0 else default


def _number(keywords: dict[str, Any], is_whole: bool) -> float:
    def bound(key: str, default: float) -> tuple[float, bool]:
        exclusive = keywords.get(f"exclusive{key.capitalize()}")
        value: Any = exclusive if is_number(exclusive) else keywords.get(key)
        return (
            (value, is_number(exclusive) or exclusive is True)
            if is_number(value) and abs(value) < 1e300
            else (default, False)
        )

    (low, is_above), (high, is_below) = bound("minimum", -math.inf), bound("maximum", math.inf)
    multiple: Any = keywords.get("multipleOf")
    step = multiple if is_number(multiple) and 1e-9 < multiple < 1e300 else 1
    nearest = min(max(1, low), high)
    multiples = (round(n * step, 10) for n in (math.ceil(nearest / step) + shift for shift in (0, 1, -1)))
    fitting = (n for n in multiples if (n > low if is_above else n >= low) and (n < high if is_below else n <= high))
    found = next(fitting, nearest if is_whole or math.inf in (-low, high) else (low + high) / 2)
    return int(found) if found == int(found) else found
