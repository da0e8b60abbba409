"""The model of `assert.snapshot`, and what it can get wrong."""

from collections.abc import Iterator
from typing import Annotated, Literal

from msgspec import Meta, field

from pytest_klaus.base.errors import Problem
from pytest_klaus.flow.definition import Definition, Name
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
