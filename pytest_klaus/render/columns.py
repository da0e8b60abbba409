"""Lays rows out in columns. rich's own Table measures every cell several times, and takes a millisecond a row."""

from collections.abc import Iterator, Sequence
from itertools import zip_longest
from typing import Literal, NamedTuple

from rich.cells import cell_len
from rich.console import Console, ConsoleOptions
from rich.segment import Segment
from rich.style import Style
from rich.text import Text

# A text and its style. It must be printable, and is never read as markup.
Styled = tuple[str, str]
Cell = str | list[Styled]

_GAP = 2
_MIN_FOLDED_WIDTH = 8


class Column(NamedTuple):
    header: str
    # A "name" may wrap to fit the terminal, a "whole" never does, and a "number" is also right-aligned.
    holds: Literal["name", "whole", "number"]


class TextTable:
    def __init__(self, *columns: Column) -> None:
        self._columns = columns
        self._rows: list[tuple[Cell, ...]] = [tuple([(column.header, "dim")] for column in columns)]

    def add_row(self, *cells: Cell) -> None:
        self._rows.append(cells + ("",) * (len(self._columns) - len(cells)))

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> Iterator[Segment]:
        texts = [[cell if isinstance(cell, str) else _plain(cell) for cell in row] for row in self._rows]
        widths = self._fitted([max(map(_width, set(column))) for column in zip(*texts, strict=True)], console.width)
        is_right = [column.holds == "number" for column in self._columns]
        has_colour = console.color_system is not None
        for row, plain in zip(self._rows, texts, strict=True):
            spare = [width - _width(text) for width, text in zip(widths, plain, strict=True)]
            if min(spare) >= 0:
                yield from _line(row if has_colour else plain, spare, is_right)
                continue
            folded = (_folded(cell, width, console) for cell, width in zip(row, widths, strict=True))
            for part in zip_longest(*folded, fillvalue=[]):
                spare = [width - _width(_plain(cell)) for width, cell in zip(widths, part, strict=True)]
                yield from _line(part, spare, is_right)

    def _fitted(self, widths: list[int], room: int) -> list[int]:
        """Narrows the widest "name" columns until the table fits."""
        names = [index for index, column in enumerate(self._columns) if column.holds == "name"]
        for _ in range(sum(widths) + _GAP * (len(widths) - 1) - room if names else 0):
            if widths[widest := max(names, key=widths.__getitem__)] > _MIN_FOLDED_WIDTH:
                widths[widest] -= 1
        return widths


def _plain(cell: list[Styled]) -> str:
    return cell[0][0] if len(cell) == 1 else "".join([text for text, _ in cell])


def _width(text: str) -> int:
    return len(text) if text.isascii() else cell_len(text)


def _folded(cell: Cell, width: int, console: Console) -> list[list[Styled]]:
    pieces = [(cell, "")] if isinstance(cell, str) else cell
    if _width(text := _plain(pieces)) <= width:
        return [pieces]
    return [[(line.plain.rstrip(), pieces[0][1])] for line in Text(text).wrap(console, width, overflow="fold")]


def _line(cells: Sequence[Cell], spare: list[int], is_right: list[bool]) -> Iterator[Segment]:
    """Joins unstyled text into as few segments as possible, since rich is slow per segment."""
    pending = ""
    for cell, room, right in zip(cells, spare, is_right, strict=True):
        if right:
            pending += " " * room
        if isinstance(cell, str):
            pending += cell
        else:
            for text, style in cell:
                if style and text:
                    yield Segment(pending)
                    yield Segment(text, Style.parse(style))
                pending = "" if style and text else pending + text
        pending += " " * (_GAP if right else room + _GAP)
    yield Segment(pending.rstrip() + "\n")
