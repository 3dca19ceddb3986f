"""Tables with a point on each line: XYZ, ASC, CSV and PTS, as scanners and spreadsheets save them."""

import csv
import re
from dataclasses import dataclass
from itertools import islice

import numpy as np

from nasion.drivers.formats import endings, limits, numbers
from nasion.drivers.formats.errors import ScanError, cut_short, damaged, line_at
from nasion.drivers.formats.scan_file import Geometry, ScanFile
from nasion.drivers.formats.units import UNIT_WORDS, units_in_comment
from nasion.pipeline.arrays import Floats

_LINE = re.compile(rb"[^\r\n]+")
_NUMBER = re.compile(r"[-+]?((\d[\d.,]*+|[.,]\d+)([eEdD][-+]?\d+)?|nan|inf)", re.IGNORECASE)
_COLUMN = re.compile(r"(?:(?:points?|pos|position|coord|coordinate|vertex)[\W_]*)?([xyz])(?:[\W_]+([a-z]+))?\W*")
_COUNT = re.compile(rb"[ \t]*(\d{1,12})[ \t]*(?:[\r\n]+|$)")
_LINES_TO_JUDGE = 200


@dataclass(frozen=True)
class Layout:
    """`columns` are the cells of x, y and z; `named` tells whether a header said so."""

    start: int
    delimiter: str
    decimal_mark: str
    width: int
    columns: list[int]
    named: bool
    units: str | None


def read(file: ScanFile) -> Geometry:
    text = file.text()
    limits.POINTS.check(text.count(b"\n") - _LINES_TO_JUDGE if len(text) > 6 * limits.POINTS.most else 0)
    layout = _layout(text)
    points = _points(text, layout, layout.columns)
    if not layout.named and layout.width > 3 and len(points) > 3 and (np.diff(points[:, 0]) == 1).all():
        points = _points(text, layout, [1, 2, 3])  # The first column numbers the rows.
    endings.check_last_number(text.replace(b",", b".") if layout.decimal_mark == "," != layout.delimiter else text)
    return Geometry(points, units=layout.units, likely_units=units_in_comment(text[: layout.start]))


def _cells(line: str, delimiter: str) -> list[str]:
    if delimiter == " ":
        return [cell.strip('"') for cell in line.split()]
    return [cell.strip() for cell in next(csv.reader([line[:65536]], delimiter=delimiter, skipinitialspace=True))]


def _delimiter_of(line: str) -> str | None:
    """What parts a line into a row of a table, if anything does. Commas come last, since they may be decimal."""
    for delimiter in ";\t| ,":
        cells = _cells(line, delimiter)
        filled = [cell for cell in cells if cell]
        numeric = [cell for cell in filled if _NUMBER.fullmatch(cell)]
        if delimiter == " " and (any(cell.endswith(",") for cell in cells) or len(numeric) < len(filled) - 1):
            continue
        if len(numeric) >= 3:
            return delimiter
    return None


def _layout(text: bytes) -> Layout:
    found = list(islice(_LINE.finditer(text, 0, limits.HEADER_BYTES.most), _LINES_TO_JUDGE))
    lines = [line[0].decode(errors="replace") for line in found]
    bare = ["" if line.lstrip().startswith("//") else line.partition("#")[0] for line in lines]
    delimiters = [_delimiter_of(line) for line in bare]
    if not any(delimiters):
        if len(lines) <= 2 and not text.endswith(b"\n"):
            raise endings.half_line()
        raise ScanError("it has no lines with x, y and z as plain numbers; export a point a line, such as 1.5,-2,1200")
    delimiter = max(filter(None, delimiters), key=delimiters.count)
    first = delimiters.index(delimiter)
    rows = [_cells(line, delimiter) for line, each in zip(bare, delimiters, strict=True) if each == delimiter]
    width = max(i + 1 for row in rows for i, cell in enumerate(row) if cell)
    header = next(filter(None, (_header(line, delimiter, width) for line in reversed(lines[:first]))), None)
    columns, units = header or (_unnamed_columns(rows), None)
    # Broken rows at the top must not pass for a title.
    while (
        first and re.fullmatch(r"[-+\d.,;\s\"]+", bare[first - 1]) and len(_cells(bare[first - 1], delimiter)) >= width
    ):
        first -= 1
    if first and _COUNT.fullmatch(found[first - 1][0]):
        first -= 1
    mark = _decimal_mark([row[i] for row in rows for i in columns if i < len(row)])
    return Layout(found[first].start(), delimiter, mark, max(width, max(columns) + 1), columns, bool(header), units)


def _header(line: str, delimiter: str, width: int) -> tuple[list[int], str | None] | None:
    """The cells that a line names x, y and z, and the units that it gives them."""
    line = re.sub(r"\s+(?=[(\[])", "", line.lower().lstrip("#/% "))
    for names in _cells(line, delimiter), re.split(r"[\s,;]+", line.strip()):
        matches = [(i, match) for i, name in enumerate(names) if (match := _COLUMN.fullmatch(name))]
        axes = [(match[1], i, UNIT_WORDS.get(match[2])) for i, match in matches if match[2] in (None, *UNIT_WORDS)]
        if {axis for axis, _, _ in axes} != set("xyz") or any(name.endswith(":") for name in names[:1]):
            continue
        if len(axes) > 3:
            raise ScanError("its header names x, y or z twice; keep one column for each")
        if len(units := {units for _, _, units in axes} - {None}) > 1:
            raise ScanError("its header gives x, y and z different units; export them in one")
        # R writes no name above the row numbers.
        if len(names) == width - 1 and line.startswith('"'):
            return [i + 1 for _, i, _ in sorted(axes)], next(iter(units), None)
        return [i for _, i, _ in sorted(axes)], next(iter(units), None)
    return None


def _unnamed_columns(rows: list[list[str]]) -> list[int]:
    columns = [i for i, cell in enumerate(rows[0]) if _NUMBER.fullmatch(cell)]
    whole = [all(row[i].isdecimal() for row in rows if i < len(row)) for i in columns]
    counts_rows = (
        whole[0] and len({int(row[columns[0]][:18]) - i for i, row in enumerate(rows) if row[columns[0] :]}) == 1
    )
    if len(columns) > 3 and whole[0] and not counts_rows and not all(whole) and whole.index(False) + 3 <= len(columns):
        raise ScanError("its first column may be x or a label; add a header line that names the columns x, y and z")
    return columns[:3]


def _decimal_mark(cells: list[str]) -> str:
    with_comma = [cell for cell in cells if "," in cell]
    if len(with_comma) <= sum("." in cell for cell in cells):
        return "."
    if len(with_comma) < len(cells) * 0.9 and all(
        re.fullmatch(r"[-+]?[1-9]\d{0,2},\d{3}", cell) for cell in with_comma
    ):
        raise ScanError(f"the comma in {with_comma[0]!a} may mark decimals or thousands; save plain numbers")
    return ","


def _points(text: bytes, layout: Layout, columns: list[int]) -> Floats:
    """All rows. In a PTS file a line with one number counts the rows that follow it."""
    axis_of_cell = np.full(layout.width, -1, np.int64)
    axis_of_cell[columns] = 0, 1, 2
    points = np.empty((min(len(text) // 3, limits.POINTS.most) + 1, 3))
    count, position, blocks = 0, layout.start, 0
    while position < len(text):
        if stated := _COUNT.match(text, position):
            position, blocks = stated.end(), blocks + 1
            limits.POINTS.check(int(stated[1]))
            limits.NODES.check(blocks)
        added, position, fault = numbers.table_rows(
            numbers.as_array(text),
            position,
            ord(layout.delimiter),
            ord(layout.decimal_mark),
            axis_of_cell,
            points[count:],
        )
        limits.POINTS.check(count := count + added)
        if position < len(text) and not (stated and _COUNT.match(text, position)):
            raise _bad_row(text, position, fault, layout)
        if stated and added != int(stated[1]):
            raise (cut_short if added < int(stated[1]) else damaged)(f"it holds {added:,} of {int(stated[1]):,} points")
    return points[:count]


def _bad_row(text: bytes, line: int, fault: int, layout: Layout) -> ScanError:
    if re.fullmatch(rb"[^\r\n]*", text[line : line + 4096]) and (fault < 0 or not text[fault : fault + 1].isalpha()):
        return endings.half_line()
    if fault < 0:
        return damaged(f"{line_at(text, line)} does not have the {layout.width} columns of the other lines")
    cell = _cells(text[fault : fault + 40].splitlines()[0].decode(errors="replace"), layout.delimiter)[:1]
    return ScanError(
        f"{line_at(text, line)} has {''.join(cell)!a} where a coordinate belongs; "
        "save plain numbers, without thousands marks, units or notes"
    )
