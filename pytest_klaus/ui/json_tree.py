"""A JSON value as markup that folds, cut off before it could slow the tab down."""

from collections.abc import Iterator
from typing import Any

from markupsafe import Markup, escape

from pytest_klaus.render.text import clipped, printable_lines
from pytest_klaus.values import compact, counted, type_name

_MAX_NODES = 2000
_MAX_CHILDREN = 200
_MAX_STRING = 1000
_MAX_TEXT = 100_000
_MAX_DEPTH = 40
_OPEN_NODES = 60


def body_markup(value: Any) -> Markup:
    if not isinstance(value, str):
        return Markup(f'<div class="json">{"".join(_Tree().node("", value, 0))}</div>')
    more = f"\n... {counted(len(value) - _MAX_TEXT, 'more character')}" if len(value) > _MAX_TEXT else ""
    return Markup("<pre>{}</pre>").format(printable_lines(value[:_MAX_TEXT].replace("\r\n", "\n")) + more)


class _Tree:
    """Yields markup in which every recorded text has been escaped."""

    def __init__(self) -> None:
        self._nodes = 0

    def node(self, label: str, value: Any, depth: int) -> Iterator[str]:
        self._nodes += 1
        if not (isinstance(value, dict | list) and value):
            text = escape(clipped(compact(value), _MAX_STRING))
            yield f'<div>{label}<span class="{type_name(value)}">{text}</span></div>'
            return
        size = f"{{{counted(len(value), 'member')}}}" if isinstance(value, dict) else f"[{counted(len(value), 'item')}]"
        is_open = depth == 0 or (depth < 4 and self._nodes + len(value) < _OPEN_NODES)
        yield f'<details{" open" if is_open else ""}><summary>{label}<span class="muted">{size}</span></summary>'
        for index, (key, child) in enumerate(value.items() if isinstance(value, dict) else enumerate(value)):
            # The top level always gets its share, however large the members before.
            if index >= _MAX_CHILDREN or depth >= _MAX_DEPTH or (self._nodes >= _MAX_NODES and depth):
                yield f'<div class="muted">... {len(value) - index:,} more</div>'
                break
            yield from self.node(f'<span class="key">{escape(clipped(str(key), 200))}</span>: ', child, depth + 1)
        yield "</details>"
