"""The table of matchers. A new matcher is a class and an entry here: the model and the editor schema derive from it."""

import operator
from typing import Annotated, Any, ForwardRef, Literal, TypedDict

from msgspec import Meta

from pytest_klaus.language.matchers.entries import MatcherTable
from pytest_klaus.language.matchers.lists import AnyItem, Each, Sorted, Unique
from pytest_klaus.language.matchers.negation import Not
from pytest_klaus.language.matchers.numbers import CloseTo, Comparison, Length, Nearness, Range, Size
from pytest_klaus.language.matchers.values import Contains, Equals, Exists, Includes, OneOf, Regex, Type
from pytest_klaus.model.records import doc

_NOT_EMPTY = Meta(min_length=1)
_Text = Annotated[str, _NOT_EMPTY]
_TypeName = Literal["string", "number", "integer", "boolean", "null", "array", "object"]
# Forward references, because these types are built from the table below.
_Nested, _NestedEntry, _NestedOnText = (
    ForwardRef(name, module=__name__) for name in ("Nested", "NestedEntry", "NestedOnText")
)
_NOT = "The value is there, and these matchers do not all hold."

MATCHERS = MatcherTable()
# An entry's results are reported in this order.
MATCHERS.add(
    Exists("exists", bool, "Whether there is a value at all; null counts as one."),
    Equals(
        "equals", Any, 'Deep equality: 2 equals 2.0, but 1 is neither "1" nor true.', for_text=(str, "The whole text.")
    ),
    Contains("contains", _Text, "A substring. Other values are read as compact JSON."),
    Regex("regex", _Text, "A regular expression found anywhere in the text."),
    Comparison("gt", operator.gt, ("more than", "later than"), "The number or ISO date is greater than this."),
    Comparison("gte", operator.ge, ("at least", "no earlier than"), "The number or ISO date is this or greater."),
    Comparison("lt", operator.lt, ("less than", "earlier than"), "The number or ISO date is less than this."),
    Comparison("lte", operator.le, ("at most", "no later than"), "The number or ISO date is this or less."),
    CloseTo("closeTo", Nearness, "The number is this near to another."),
    Length("length", Size | str | Range, "The size of an array, text or object, or {min, max}."),
    Type("type", _TypeName, "The JSON type."),
    OneOf(
        "oneOf",
        Annotated[list[Any], _NOT_EMPTY],
        "The value equals one of these.",
        for_text=(Annotated[list[str], _NOT_EMPTY], "The text is one of these."),
    ),
    Includes("includes", Any, "An item of the array, or members of the object; objects match by subset."),
    Not(MATCHERS, "not", _Nested, _NOT, for_text=(_NestedOnText, _NOT)),
    Each(
        MATCHERS,
        "each",
        _NestedEntry,
        "Every item of the array matches. An empty one fails, unless length stands beside this.",
        for_text=(_NestedOnText, "Every one of the header's values matches."),
    ),
    AnyItem(
        MATCHERS,
        "any",
        _NestedEntry,
        "Some item of the array matches.",
        for_text=(_NestedOnText, "One of the header's values matches."),
    ),
    Sorted("sorted", Literal["asc", "desc"], "The array's numbers, dates or texts are in this order."),
    Unique("unique", bool, "No item of the array comes twice."),
)

LIST_MATCHERS = frozenset({"each", "any", "sorted", "unique"})

# For the flow's model: each matcher's type and description, on a JSON value and on text such as a header.
ON_JSON: dict[str, Any] = {key: Annotated[m.takes, doc(m.doc)] for key, m in MATCHERS.items()}
ON_TEXT: dict[str, Any] = ON_JSON | {
    key: Annotated[m.for_text[0], doc(m.for_text[1])] for key, m in MATCHERS.items() if m.for_text
}


def _mapping(name: str, fields: dict[str, Any]) -> Any:
    return TypedDict(name, fields, total=False)  # type: ignore[operator]


Nested = _mapping("Nested", ON_JSON)
NestedOnText = _mapping("NestedOnText", ON_TEXT)
_PATHS = {
    "path": Annotated[_Text, doc("A JSONPath, in which $ is the item.")],
    "xpath": Annotated[_Text, doc("An XPath that starts at the item, such as price or @id.")],
}
NestedEntry = _mapping("NestedEntry", ON_JSON | _PATHS)
