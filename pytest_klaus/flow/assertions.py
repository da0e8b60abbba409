"""The model of an `assert` block."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Annotated, Any, Literal

from msgspec import UNSET, Meta, defstruct, field

from pytest_klaus.base.errors import Problem
from pytest_klaus.flow.definition import Count, Definition, Name
from pytest_klaus.language.matchers import table as matchers
from pytest_klaus.language.matchers.table import MATCHERS, ON_JSON, ON_TEXT
from pytest_klaus.language.paths.jsonpath import compile_path
from pytest_klaus.language.template import has_placeholder
from pytest_klaus.model.records import doc


class Snapshot(Definition, frozen=True):
    """What to keep of the response, in a file beside the flow."""

    ignore: Annotated[list[Name], doc("Paths in the body whose values may change; * and .. work.")] = []
    unordered: Annotated[list[Name], doc("Paths of lists whose order may change.")] = []
    include: Annotated[
        list[Literal["status", "headers", "body"]], Meta(min_length=1), doc("The parts to keep. Default: status, body.")
    ] = field(default_factory=lambda: ["status", "body"])
    headers: Annotated[list[Name], Meta(min_length=1), doc("Which headers to keep. Default: content-type.")] = field(
        default_factory=lambda: ["content-type"]
    )
    name: Annotated[Name | None, doc("Added to the step's name in the file.")] = None


def snapshot_problems(block: Snapshot) -> Iterator[Problem]:
    written = block.node.value
    for key, part in (("ignore", "body"), ("unordered", "body"), ("headers", "headers")):
        if key in written and part not in block.include:
            message = f'"{key}" has no effect, since the snapshot does not include the {part}'
            yield Problem(block.place(key), message, f"write include: [{', '.join([*block.include, part])}]")
    if has_placeholder(block.name or ""):
        yield Problem(
            block.place("name"), "a snapshot's name cannot be a template", "rows and iterations have their own"
        )
    for key in ("ignore", "unordered"):
        for node in written[key].children() if key in written else ():
            if key == "ignore" and (node.typed or "").strip() == "$":
                yield Problem(node.place, "this leaves nothing of the body", "write include: [status] instead")
            elif has_placeholder(node.typed or ""):
                yield Problem(node.place, "a path of a snapshot cannot be a template", "write * for what varies")
            elif node.typed:
                try:
                    compile_path(node.typed)
                except ValueError as error:
                    yield Problem(node.place, str(error))


StatusCode = Annotated[int, Meta(ge=100, le=999)]
NotEmpty = Meta(min_length=1)


class CountCheck(Definition, frozen=True):
    """Bounds on how many items arrived."""

    min: Annotated[Count | None, doc("At least this many.")] = None
    max: Annotated[Count | None, doc("At most this many.")] = None
    equals: Annotated[Count | None, doc("Exactly this many.")] = None


class Matchers(Definition, frozen=True):
    """What must hold of one value. Its subclasses have a field for each matcher in the table."""

    def given(self) -> dict[str, Any]:
        """What was written for each matcher and not refused, in the order of their results."""
        keys = self.node.value
        return {key: written for key in MATCHERS if key in keys and (written := getattr(self, key)) is not UNSET}


def _with_fields(name: str, types: Mapping[str, Any]) -> type:
    fields = [(key, takes, UNSET) for key, takes in types.items()]
    # Python 3.14 looks up the forward references in these types in the struct's module, whichever module they name.
    return defstruct(name, fields, bases=(Matchers,), module=matchers.__name__, frozen=True)


if TYPE_CHECKING:
    _OnJson = Matchers
    _OnText = Matchers
else:
    _OnJson = _with_fields("OnJson", ON_JSON)
    _OnText = _with_fields("OnText", ON_TEXT)


class TextCheck(_OnText, frozen=True):
    """What must hold of a text."""


class HeaderCheck(TextCheck, frozen=True, kw_only=True):
    """What must hold of one response header."""

    name: Annotated[Name, doc("The header's name, in any case.")]


class BodyCheck(_OnJson, frozen=True, kw_only=True):
    """What must hold of one place in the body."""

    path: Annotated[Name | None, doc("A JSONPath, such as $.items[0].id.")] = None
    xpath: Annotated[Name | None, doc("In place of path, for XML and HTML: an XPath, such as //item/@id.")] = None


class ItemMatch(_OnJson, frozen=True):
    """Describes an event or a message."""

    path: Annotated[Name | None, doc("A JSONPath into the item, read as JSON. Without it, its whole text.")] = None


class ItemCheck(ItemMatch, frozen=True):
    """What must hold of an event or a message."""

    index: Annotated[
        Count | None, doc("Which item, from 0. Without it, any one; or all, if the entry only denies.")
    ] = None

    @property
    def is_for_all(self) -> bool:
        denies = all(key == "not" or (key == "exists" and not value) for key, value in self.given().items())
        return denies and self.index is None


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
    body: Annotated[list[BodyCheck], NotEmpty, doc("Checks on places in a JSON, XML or HTML body.")] = []
    body_schema: Annotated[
        dict[str, Any] | Name | None, doc("A JSON Schema, or the path of a file that holds one, with #/pointer.")
    ] = None
    body_text: Annotated[TextCheck | None, doc("Checks on the body as text.")] = None
    duration: Annotated[DurationCheck | None, doc("A bound on how long the exchange takes.")] = None
    event_count: Annotated[CountCheck | None, doc("How many events an SSE step received.")] = None
    message_count: Annotated[CountCheck | None, doc("How many messages a WebSocket step received.")] = None
    events: Annotated[list[ItemCheck], NotEmpty, doc("Checks on the data of an SSE step's events.")] = []
    messages: Annotated[list[ItemCheck], NotEmpty, doc("Checks on a WebSocket step's messages.")] = []
    snapshot: Annotated[bool | Snapshot | None, doc("The response is as it was in a file beside the flow.")] = None
    that: Annotated[list[Name], NotEmpty, doc("Conditions on the variables, the captures and response.")] = []
    close_code: Annotated[
        Annotated[int, Meta(ge=1000, le=4999)] | None, doc("The code that the WebSocket's peer must close with.")
    ] = None

    @property
    def reads_body(self) -> bool:
        return bool(self.body or self.body_text or self.body_schema is not None)
