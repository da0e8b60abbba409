"""Recorded values as HTML. The rest of a large value goes in a closed <details>, which a browser does not lay out."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from markupsafe import Markup, escape

from pytest_klaus.base.values import as_text, compact, counted, type_name
from pytest_klaus.render.text import printable, printable_as_sent

_MAX_NODES = 2000
_MAX_CHILDREN = 200
_MAX_STRING = 1000
_MAX_DEPTH = 40
_OPEN_NODES = 60
# The most text in one <details>. Also the most in all of a step's together, unless the page shows values whole.
_FOLD_CHARACTERS = 100_000


class ValueHtml:
    """Renders one step's values. Text over the limit becomes a link to `whole_address`; with None, all is kept."""

    def __init__(self, whole_address: str | None, *, has_anchors: bool = False) -> None:
        self.whole_address = whole_address
        self._has_anchors = has_anchors
        self._room = _FOLD_CHARACTERS
        self._rests = 0
        self._nodes = 0

    def text(self, text: str, limit: int) -> Markup:
        return escape(printable(text[:limit])) + self._rest_of_text(text[limit:])

    def lines(self, text: str, limit: int = _FOLD_CHARACTERS) -> Markup:
        text = text.replace("\r\n", "\n")
        return escape(printable_as_sent(text[:limit])) + self._rest_of_text(text[limit:])

    def body(self, value: Any) -> Markup:
        if isinstance(value, str):
            return Markup('<div class="text">{}</div>').format(self.lines(value))
        self._nodes = 0
        return Markup(f'<div class="json">{"".join(self._node("", value, 0))}</div>')

    def rest(self, lines: Iterable[str], count: int, noun: str) -> Markup:
        """A closed "`count` more `noun`s" that holds `lines`, one for each."""
        return self._folded(_joined(map(printable, lines)), counted(count, f"more {noun}")) if count > 0 else Markup()

    def whole(self, value: Any, shown: Any, limit: int) -> Markup:
        """A closed fold with all of `value`, unless `shown`, cut at `limit`, is all of it."""
        if shown is value and len(compact(value)) <= limit:
            return Markup()
        return self._rest_of_text(as_text(value), "the whole value")

    def _rest_of_text(self, rest: str, label: str = "") -> Markup:
        if not rest:
            return Markup()
        starts = range(0, len(rest), _FOLD_CHARACTERS)
        pieces = (printable_as_sent(rest[start : start + _FOLD_CHARACTERS]) for start in starts)
        return self._folded(pieces, label or counted(len(rest), "more character"))

    def _folded(self, pieces: Iterator[str], label: str) -> Markup:
        self._rests += 1
        anchor = f"rest-{self._rests}" if self._has_anchors else ""
        texts = list(islice(pieces, 2 if self.whole_address else None))
        self._room -= sum(map(len, texts))
        if self.whole_address and (self._room < 0 or len(texts) > 1):
            return Markup('<a class="more" href="{}#{}">{}</a>').format(self.whole_address, anchor, label)
        fold = Markup('<details class="more"{}><summary>{}</summary><pre>{}</pre></details>')
        labels = [label] if len(texts) == 1 else [f"{label}, part {n + 1} of {len(texts)}" for n in range(len(texts))]
        ids = [Markup(' id="{}"').format(anchor) if anchor and not n else "" for n in range(len(texts))]
        return Markup().join(map(fold.format, ids, labels, texts))

    def _node(self, label: str, value: Any, depth: int) -> Iterator[str]:
        """Yields markup in which every recorded text has been escaped."""
        self._nodes += 1
        if not (isinstance(value, dict | list) and value):
            yield f'<div>{label}<div class="{type_name(value)}">{self.text(compact(value), _MAX_STRING)}</div></div>'
            return
        noun, brackets = ("member", "{}") if isinstance(value, dict) else ("item", "[]")
        size = counted(len(value), noun).join(brackets)
        is_open = depth == 0 or (depth < 4 and self._nodes + len(value) < _OPEN_NODES)
        yield f'<details{" open" if is_open else ""}><summary>{label}<span class="muted">{size}</span></summary>'
        children = iter(value.items() if isinstance(value, dict) else enumerate(value))
        for index in range(len(value)):
            # Top-level members ignore _MAX_NODES, so that one large member does not hide those after it.
            if index >= _MAX_CHILDREN or depth >= _MAX_DEPTH or (self._nodes >= _MAX_NODES and depth):
                yield str(self.rest((f"{key}: {compact(child)}" for key, child in children), len(value) - index, noun))
                break
            key, child = next(children)
            yield from self._node(f'<div class="key">{self.text(str(key), 200)}</div>: ', child, depth + 1)
        yield "</details>"


def _joined(lines: Iterable[str]) -> Iterator[str]:
    """Joins the lines into pieces of about _FOLD_CHARACTERS."""
    piece: list[str] = []
    size = 0
    for line in lines:
        if piece and size + len(line) > _FOLD_CHARACTERS:
            yield "\n".join(piece)
            piece, size = [], 0
        piece.append(line)
        size += len(line) + 1
    yield "\n".join(piece)
