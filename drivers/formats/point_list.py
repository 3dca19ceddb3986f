"""Tables with a point on each line: XYZ, ASC, CSV and PTS, as scanners and spreadsheets save them."""

import csv
import re
from dataclasses import dataclass
from itertools import islice

import numpy as np

from nasion.drivers.formats.base import Geometry, ReaderInput
from nasion.drivers.formats.errors import ScanError, cut_short, damaged, line_at
from nasion.drivers.formats.parsing import endings, limits, numbers
from nasion.drivers.formats.units import UNIT_WORDS, units_in_comment
from nasion.pipeline.support.arrays import Floats

_LINE = re.compile(rb"[^\r\n]+")
_BREAK = re.compile(rb"^|[\r\n]")
_NUMBER = re.compile(r"[-+]?((\d[\d.,]*+|[.,]\d+)([eEdD][-+]?\d+)?|nan|inf)", re.IGNORECASE)
_COLUMN = re.compile(r"(?:(?:points?|pos|position|coord|coordinate|vertex)[\W_]*)?([xyz])(?:[\W_]+([a-z]+))?\W*")
_COUNT = re.compile(rb"[ \t]*(\d{1,12})[ \t]*(?:[\r\n]+|$)")
_IN_HALVES = re.compile(r"-?\d+,\d+(,-?\d+,\d+){2,},?")
# How pandas heads columns that have no names.
_NUMBERED_COLUMNS = re.compile(r",?0,1,2(,3(,4(,5(,6)?)?)?)?")
# How ParaView heads x, y and z, which it writes after the normals and colours.
_NUMBERED_AXIS = re.compile(r"\bpoints[:_]([012])\b")
_ROWS_TO_JUDGE = 16
_LINES_BEFORE_ROWS = 500
_TITLE_LINES = 3
_LONGEST_LINE = 4096


@dataclass(frozen=True)
class Header:
    """What a header line says: the cells of x, y and z, the number of cells, and any units."""

    columns: list[int]
    width: int
    units: str | None


@dataclass(frozen=True)
class Layout:
    """How a table's rows are written, from the byte `start` on.

    `columns` are the cells of x, y and z. `labelled` says that the first of them may be a row number instead.
    """

    start: int
    delimiter: str
    decimal_mark: str
    width: int
    columns: list[int]
    labelled: bool
    units: str | None


def read(file: ReaderInput) -> Geometry:
    text = file.text()
    if len(text) >= 6 * limits.POINTS.most:
        limits.POINTS.check(text.count(b"\n") - text.count(b"\n\n"))
    layout = _layout(text)
    points = _points(text, layout, layout.columns)
    if layout.width >= 6 and len(points) > 100 and _are_normals(points[:: len(points) // 100]):
        raise ScanError("the columns taken for x, y and z hold normals; add a header line that names the right ones")
    if layout.labelled:
        if not (np.diff(points[:, 0]) == 1).all():
            raise ScanError("its first column may be x or a label; add a header line that names the columns x, y and z")
        points = _points(text, layout, [column + 1 for column in layout.columns])
    end = text[-4096:]
    endings.check_last_number(end.replace(b",", b".") if layout.decimal_mark == "," != layout.delimiter else end)
    return Geometry(points, units=layout.units, likely_units=units_in_comment(text[: layout.start]))


def _are_normals(rows: Floats) -> bool:
    return bool(np.mean(np.abs(np.square(rows).sum(axis=1) - 1) < 0.005) > 0.9)


def _cells(line: str, delimiter: str) -> list[str]:
    if delimiter == " ":
        return [cell.strip('"') for cell in line.split()]
    if '"' in line:
        return [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))]
    return [cell.strip() for cell in line.split(delimiter)]


def _delimiter_of(line: str) -> str | None:
    """The delimiter that makes a line a row of three or more numbers. Commas come last, since they may be decimal."""
    for delimiter in filter(line.__contains__, ";\t| ,"):
        cells = [cell for cell in _cells(line, delimiter) if cell]
        if sum(map(bool, map(_NUMBER.fullmatch, cells))) >= 3 and not (delimiter == " " and ", " in line):
            return delimiter
    return None


def _decoded(line: re.Match[bytes]) -> str:
    return line[0][:_LONGEST_LINE].decode(errors="replace").replace("\0", " ")


def _without_comment(line: str) -> str:
    return "" if line.lstrip().startswith("//") or _NUMBERED_COLUMNS.fullmatch(line) else line.partition("#")[0]


def _some_rows(text: bytes) -> tuple[str, list[list[str]]]:
    """The delimiter, and the cells of rows from all over the file: the first rows often hold only zeros."""
    for wanted in _ROWS_TO_JUDGE, _LINES_BEFORE_ROWS:
        starts = range(0, len(text), len(text) // wanted if len(text) > 64 * _ROWS_TO_JUDGE else 2)
        found = [_LINE.search(text, gap.end()) for start in starts if (gap := _BREAK.search(text, start, start + 9999))]
        lines = [_without_comment(_decoded(line)) for line in {line.start(): line for line in found if line}.values()]
        if any(delimiters := [_delimiter_of(line) for line in lines]):
            best = max(filter(None, delimiters), key=delimiters.count)
            return best, [_cells(line, best) for line, each in zip(lines, delimiters, strict=True) if each == best]
    if len(text) < 200 and text.count(b"\n") < 2:
        raise cut_short("it ends before its first point")
    raise ScanError(
        "it has no lines with all of x, y and z as plain numbers, without thousands marks or units; "
        "export a point a line, such as 1.5,-2,1200"
    )


def _layout(text: bytes) -> Layout:
    delimiter, rows = _some_rows(text)
    widths = [max(i + 1 for i, cell in enumerate(row) if cell) for row in rows]
    width = max(widths, key=widths.count)
    start, header = _preamble(text, delimiter, width)
    if (
        delimiter == ","
        and not (header and header.width >= width)
        and all(_IN_HALVES.fullmatch(",".join(row)) for row in rows)
    ):
        raise ScanError("its commas may part columns or mark decimals; save it with decimal points, or with semicolons")
    columns, labelled = (header.columns, False) if header else _unnamed_columns(rows)
    mark = _decimal_mark([row[i] for row in rows for i in columns if i < len(row)])
    return Layout(
        start, delimiter, mark, max(width, max(columns) + 1), columns, labelled, header.units if header else None
    )


def _is_row(line: str, delimiter: str, width: int) -> bool:
    """Whether a line is a row. One with a bad cell counts, so that it is refused and not taken for a title."""
    cells = _cells(line, delimiter)
    numeric = sum(bool(re.match(r"\W?\W?\d|nan$", cell, re.IGNORECASE)) for cell in cells)
    return _delimiter_of(line) == delimiter or (len(cells) == width and numeric >= 2)


def _preamble(text: bytes, delimiter: str, width: int) -> tuple[int, Header | None]:
    """Where the rows or their count begin, and what any header above them says."""
    header = count = None
    for line in islice(_LINE.finditer(text), _LINES_BEFORE_ROWS):
        if _is_row(_without_comment(_decoded(line)), delimiter, width):
            # A title with a date in it looks like a row, until a header follows.
            below = islice(_LINE.finditer(text, line.end()), _TITLE_LINES)
            if header or not any(_header(_decoded(other), delimiter, width) for other in below):
                return (count or line).start(), header
        count = line if _COUNT.fullmatch(line[0]) else None
        header = _header(_decoded(line), delimiter, width) or header
    raise ScanError(f"it has no point in its first {_LINES_BEFORE_ROWS} lines; remove what stands above the points")


def _header(line: str, delimiter: str, width: int) -> Header | None:
    """The cells that a line names x, y and z, and the units that it gives them."""
    line = _NUMBERED_AXIS.sub(lambda found: "xyz"[int(found[1])], line.lower())
    if "z" not in line:
        return None
    line = re.sub(r"\s+(?=[(\[])", "", line.lstrip("#/% "))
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
        unnamed = len(names) == width - 1 and line.startswith('"')
        return Header([i + unnamed for _, i, _ in sorted(axes)], len(names) + unnamed, next(iter(units), None))
    return None


def _unnamed_columns(rows: list[list[str]]) -> tuple[list[int], bool]:
    """The first three columns of numbers. The flag tells that whole numbers stand before three other columns."""
    columns = [i for i, cell in enumerate(rows[len(rows) // 2]) if _NUMBER.fullmatch(cell)]
    whole = [all(row[i].isdecimal() for row in rows if i < len(row)) for i in columns]
    return columns[:3], whole[0] and not all(whole) and whole.index(False) + 3 <= len(columns)


def _decimal_mark(cells: list[str]) -> str:
    """Whether these numbers are written with a decimal point or a decimal comma."""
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
    count = 0
    position = layout.start
    blocks = 0
    while position < len(text):
        if stated := _COUNT.match(text, position):
            position = stated.end()
            blocks = blocks + 1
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
