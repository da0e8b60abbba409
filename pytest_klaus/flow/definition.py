"""The base of everything that users write in YAML."""

import re
from collections.abc import Iterator
from typing import Annotated, Any, ClassVar

from msgspec import Meta, Struct, field

from pytest_klaus.base.errors import Place, Problem
from pytest_klaus.flow.source import Node
from pytest_klaus.language.template import with_samples

Name = Annotated[str, Meta(min_length=1)]
# Stands for a whole mapping.
OneTemplate = Annotated[str, Meta(pattern=r"^\{\{[\s\S]*\}\}$")]
Count = Annotated[int, Meta(ge=0)]
Limit = Annotated[int, Meta(ge=1)]
Milliseconds = Annotated[int, Meta(ge=1, le=2**31 - 1)]

HTTP_TOKEN = re.compile(r"[!#$%&'*+.^_`|~0-9A-Za-z-]+")
BOOKKEEPING = ("node", "flawed", "has_number_templates")


class Definition(Struct, frozen=True, kw_only=True, rename="camel", forbid_unknown_fields=True):
    # The Node that this was read from.
    node: Any = None
    # Whether one of its own keys was refused. Missing keys are not reported after a misspelt one.
    flawed: bool = False
    # Whether a template stands for a number in it, at any depth. If so, that field holds a NumberTemplate.
    has_number_templates: bool = field(default=False, name="has_number_templates")
    # False for settings that are read before there are any variables.
    takes_templates: ClassVar[bool] = True

    def written(self, key: str) -> Node | None:
        found: Node | None = self.node.value.get(key) if self.node else None
        return found

    def place(self, key: str = "") -> Place:
        """Where `key` stands, or else this definition."""
        node: Node = self.written(key) or self.node
        return node.key_place

    def line(self, key: str) -> int:
        """As `place(key).line`, without the search for the line's text."""
        node: Node = self.written(key) or self.node
        return node.key_position[0] + 1

    def __repr__(self) -> str:
        return f"<{type(self).__name__}>"


def is_token(text: str) -> bool:
    """Whether it can be a method or a header's name, once its templates are filled."""
    return bool(HTTP_TOKEN.fullmatch(text) or HTTP_TOKEN.fullmatch(with_samples(text)))


def one_of(owner: Definition, keys: tuple[str, ...], what: str, *, optional: bool = False) -> Iterator[Problem]:
    given = [key for key in owner.node.value if key in keys]
    if len(given) > 1:
        yield Problem(owner.place(given[1]), f'{what} cannot have both "{given[0]}" and "{given[1]}"')
    elif not (given or optional or owner.flawed):
        yield Problem(owner.place(), f"{what} needs one of {', '.join(keys)}")
