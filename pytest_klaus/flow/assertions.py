"""The model of an `assert` block."""

from typing import Annotated, Any, Literal

from msgspec import UNSET, Meta

from pytest_klaus.flow.definition import Count, Definition, Name
from pytest_klaus.records import doc

MATCHERS = ("exists", "equals", "contains", "regex", "gt", "gte", "lt", "lte", "length", "type", "oneOf", "includes")

Bound = int | float | str | None
StatusCode = Annotated[int, Meta(ge=100, le=999)]
NotEmpty = Meta(min_length=1)


class Range(Definition, frozen=True):
    """Bounds on a size."""

    min: Annotated[Count | None, doc("At least this many.")] = None
    max: Annotated[Count | None, doc("At most this many.")] = None


class CountCheck(Range, frozen=True):
    """Bounds on how many items arrived."""

    equals: Annotated[Count | None, doc("Exactly this many.")] = None


class Matchers(Definition, frozen=True):
    """What must hold of one value."""

    exists: Annotated[bool | None, doc("Whether there is a value at all; null counts as one.")] = None
    equals: Annotated[Any, doc('Deep equality: 2 equals 2.0, but 1 is neither "1" nor true.')] = UNSET
    contains: Annotated[Name | None, doc("A substring. Other values are read as compact JSON.")] = None
    regex: Annotated[Name | None, doc("A regular expression found anywhere in the text.")] = None
    gt: Annotated[Bound, doc("The number is greater than this.")] = None
    gte: Annotated[Bound, doc("The number is this or greater.")] = None
    lt: Annotated[Bound, doc("The number is less than this.")] = None
    lte: Annotated[Bound, doc("The number is this or less.")] = None
    length: Annotated[Count | str | Range | None, doc("The size of an array, text or object, or {min, max}.")] = None
    type: Annotated[
        Literal["string", "number", "integer", "boolean", "null", "array", "object"] | None, doc("The JSON type.")
    ] = None
    one_of: Annotated[Annotated[list[Any], NotEmpty] | None, doc("The value equals one of these.")] = None
    includes: Annotated[Any, doc("An item of the array, or members of the object; objects match by subset.")] = UNSET

    def given(self) -> list[tuple[str, Any]]:
        """The matchers that were written, in the order of their results."""
        written = self.node.value
        return [(key, getattr(self, "one_of" if key == "oneOf" else key)) for key in MATCHERS if key in written]


class TextCheck(Matchers, frozen=True):
    """What must hold of a text."""

    equals: Annotated[str | None, doc("The whole text.")] = None
    one_of: Annotated[Annotated[list[str], NotEmpty] | None, doc("The text is one of these.")] = None


class HeaderCheck(TextCheck, frozen=True, kw_only=True):
    """What must hold of one response header."""

    name: Annotated[Name, doc("The header's name, in any case.")]


class BodyCheck(Matchers, frozen=True, kw_only=True):
    """What must hold of one place in a JSON body."""

    path: Annotated[Name, doc("A JSONPath, such as $.items[0].id.")]


class ItemMatch(Matchers, frozen=True):
    """Describes an event or a message."""

    path: Annotated[Name | None, doc("A JSONPath into the item, read as JSON. Without it, its whole text.")] = None


class ItemCheck(ItemMatch, frozen=True):
    """What must hold of an event or a message."""

    index: Annotated[Count | None, doc("Which item, from 0. Without it, any one item may satisfy the entry.")] = None


class DurationCheck(Definition, frozen=True, kw_only=True):
    """A bound on time."""

    max_ms: Annotated[Annotated[int, Meta(ge=0)] | Annotated[float, Meta(ge=0)], doc("At most this many milliseconds.")]


class Assertions(Definition, frozen=True):
    """Checks on a response. All are evaluated."""

    status: Annotated[
        StatusCode | str | Annotated[list[StatusCode | str], NotEmpty] | None,
        doc('The HTTP status: a number, a list of them, or a class such as "2xx".'),
    ] = None
    headers: Annotated[list[HeaderCheck], NotEmpty, doc("Checks on response headers.")] = []
    body: Annotated[list[BodyCheck], NotEmpty, doc("Checks on places in a JSON body.")] = []
    body_schema: Annotated[
        dict[str, Any] | Name | None, doc("A JSON Schema, or the path of a file that holds one, with #/pointer.")
    ] = None
    body_text: Annotated[TextCheck | None, doc("Checks on the body as text.")] = None
    duration: Annotated[DurationCheck | None, doc("A bound on how long the exchange takes.")] = None
    event_count: Annotated[CountCheck | None, doc("How many events an SSE step received.")] = None
    message_count: Annotated[CountCheck | None, doc("How many messages a WebSocket step received.")] = None
    events: Annotated[list[ItemCheck], NotEmpty, doc("Checks on the data of an SSE step's events.")] = []
    messages: Annotated[list[ItemCheck], NotEmpty, doc("Checks on a WebSocket step's messages.")] = []
    close_code: Annotated[
        Annotated[int, Meta(ge=1000, le=4999)] | None, doc("The code that the WebSocket's peer must close with.")
    ] = None
