"""Data rows: from CSV as spreadsheets save it, or from JSON or YAML."""

import csv
import io
import re
from pathlib import Path
from typing import Any

from pytest_klaus.base.errors import DefinitionError, Place, Problem
from pytest_klaus.base.values import counted, parse_json
from pytest_klaus.flow.discovery import SUFFIXES
from pytest_klaus.flow.source import Node, read_text, read_yaml

Row = dict[str, Any]

_DELIMITERS = ",;\t"
_EXCEL_HINT = r"sep=(.)\r?\n"


def load_rows(path: Path) -> list[Row]:
    problems: list[Problem] = []
    suffix = path.suffix.lower()
    if suffix in (".csv", ".tsv", ".txt"):
        rows = _csv_rows(path, problems)
    elif suffix == ".json" and _is_table(parsed := parse_json(read_text(path))):
        rows = parsed
    elif suffix in (".json", *SUFFIXES):
        rows = rows_of(read_yaml(path, problems), problems)
    else:
        raise DefinitionError.at(Place(path), "a data file must be CSV, JSON or YAML", "save it as .csv")
    if not rows and not problems:
        problems.append(Problem(Place(path), "the file has no rows, so nothing would be tested"))
    if problems:
        raise DefinitionError(problems)
    return rows


def _is_table(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(row, dict) for row in value)


def rows_of(node: Node, problems: list[Problem]) -> list[Row]:
    if not isinstance(node.value, list | None):
        problems.append(Problem(node.place, "data must be a list of rows"))
        return []
    rows = []
    for row in node.children():
        if isinstance(row.value, dict):
            rows.append({name: _cell(cell, problems) for name, cell in row.value.items()})
        else:
            problems.append(Problem(row.place, "a row must be a mapping of names to values"))
    return rows


def _cell(node: Node, problems: list[Problem]) -> Any:
    """Digits with a leading zero or plus are a postcode or a phone number, and stay text."""
    return node.typed if re.fullmatch(r"[0+]\d+", node.typed or "") else node.to_json(problems)


def _csv_rows(path: Path, problems: list[Problem]) -> list[Row]:
    text = read_text(path)
    lines = io.StringIO(text, newline="").readlines()

    def place(number: int) -> Place:
        return Place(path, number, 1, lines[number - 1].rstrip("\r\n"))

    hint = re.match(_EXCEL_HINT, text)
    skipped = 1 if hint else 0
    delimiter = hint[1] if hint else _delimiter(lines)
    reader = csv.reader(lines[skipped:], delimiter=delimiter, skipinitialspace=True, strict=True)
    table = []
    start = skipped + 1
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells):
                table.append((start, cells))
            start = skipped + reader.line_num + 1
    except csv.Error as error:
        raise DefinitionError.at(place(start), f"invalid CSV: {error}", "check the quotes in this row") from None
    if not table:
        return []
    (header_line, header), *body = table
    names = [name.strip() for name in header]
    for name in {name for name in names if name and names.count(name) > 1}:
        problems.append(Problem(place(header_line), f'two columns are named "{name}"'))
    width = max(index for index, name in enumerate(names, 1) if name)
    for number, cells in body:
        if len(cells) < width or any(cell.strip() for cell in cells[len(names) :]):
            message = f"this row has {counted(len(cells), 'cell')}, but the header on line {header_line} has {width}"
            problems.append(Problem(place(number), message))
        elif any(cell.strip() and not name for name, cell in zip(names, cells, strict=False)):
            remedy = "the first row must name every column"
            problems.append(Problem(place(header_line), "a column with values has no name", remedy))
        elif [cell.strip() for cell in cells] == names:
            problems.append(Problem(place(number), "this row repeats the header", "remove it"))
    return [{name: cell for name, cell in zip(names, cells, strict=False) if name} for _, cells in body]


def _delimiter(lines: list[str]) -> str:
    """The delimiter that the header uses most. csv.Sniffer would pick a letter in a file with one column."""
    header = next((line for line in lines if line.strip(_DELIMITERS + " \r\n")), "")
    return max(_DELIMITERS, key=re.sub(r'"[^"]*"', "", header).count)
