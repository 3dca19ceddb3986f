"""Text tables: a grid of depths if the rows are long, and otherwise a list of points."""

import re

import numpy as np

from nasion.drivers.formats import point_list
from nasion.drivers.formats.base import Geometry, ReaderInput
from nasion.drivers.formats.depth import depth_image
from nasion.drivers.formats.errors import ScanError, cut_short, damaged
from nasion.drivers.formats.parsing import endings, limits, numbers
from nasion.pipeline.range_image import RangeImage
from nasion.pipeline.support.arrays import Floats

# No list of points has this many columns without a header, and no narrower image shows a face.
_FEWEST_COLUMNS = 32
_MOST_TITLE_LINES = 50
_POINT_HEADER = re.compile(rb"(?i)(?<![a-z])x(?![a-z]).{1,200}?(?<![a-z])y(?![a-z]).{1,200}?(?<![a-z])z(?![a-z])")
_NUMBER = re.compile(rb"[-+]?(?:[\d.]+(?:e[-+]?\d+)?|nan|inf)", re.IGNORECASE)
_COMMENT = re.compile(rb"\s*#(?![A-Z/0]+[!?]|N/A)")
_NEXT_ROW = re.compile(rb"[\r\n]([^\r\n\d]*+\d[^\r\n]*)")


def read(file: ReaderInput) -> Geometry | RangeImage:
    """Read a table of numbers: as a depth image if its rows are long, and otherwise as a point list."""
    text = file.text()
    middle = _NEXT_ROW.search(text, len(text) // 2) or _NEXT_ROW.search(b"\n" + text[: 2**16])
    row = middle[1][: 2**16].strip(b" ") if middle else b""
    delimiter = _delimiter_of(row)
    cells = row.split() if delimiter == b" " else row.rstrip(delimiter).split(delimiter)
    if len(cells) < _FEWEST_COLUMNS or _POINT_HEADER.search(text[:4096]):
        return point_list.read(file)
    limits.PIXELS.check(len(cells) * max(text.count(b"\n"), text.count(b"\r")) // 2)
    return depth_image(file, _grid(text, delimiter))


def _delimiter_of(row: bytes) -> bytes:
    """Commas come last, since they may be decimal. A stray blank or tab parts nothing."""
    if row.count(b", ") + row.count(b'","') >= _FEWEST_COLUMNS // 2:
        return b","
    return next((mark for mark in (b";", b"\t", b"|", b" ") if row.count(mark) >= _FEWEST_COLUMNS // 2), b",")


def _grid(text: bytes, delimiter: bytes) -> Floats:
    """The depths (rows, columns), without a title, or the row and column numbers that pandas and R add."""
    # Lines that are left out stay as empty ones, so that messages count lines as an editor does.
    rows = [b"" if _COMMENT.match(line) else _with_commas(line, delimiter) for line in text.splitlines()]
    titles = next((i for i, row in enumerate(rows[:_MOST_TITLE_LINES]) if _holds_depths(row)), 0)
    rows[:titles] = [b""] * titles
    # Empty cells mean "not measured" if some stand among numbers. Otherwise a spreadsheet padded the table with them.
    if any(b",," in b"," + row.rstrip(b",") for row in rows):
        rows = [row and b",".join(cell or b"nan" for cell in row.split(b",")) for row in rows]
    values, starts = numbers.rows(b"\n".join([*rows, b""]))
    limits.PIXELS.check(len(values))
    lengths = np.diff(starts)
    if len(lengths) < 2:
        raise cut_short("it ends in its first row")
    if len(uneven := np.flatnonzero(lengths != lengths[0])):
        if uneven[0] == len(lengths) - 1 and lengths[-1] < lengths[0]:
            raise endings.half_line()
        raise damaged(f"row {uneven[0] + 1} has {lengths[uneven[0]]} depths, and the first has {lengths[0]}")
    if len(lengths) == 3:
        raise ScanError("it has only three long rows; if they are x, y and z, save it with a point on each line")
    grid = values.reshape(len(lengths), -1)
    has_row_numbers = grid[0, 0] in (0, 1) and (np.diff(grid[:, 0]) == 1).all()
    return grid[:, 1:] if has_row_numbers else grid


def _with_commas(line: bytes, delimiter: bytes) -> bytes:
    """A line with decimal points, no quotes, and a bare comma between its cells."""
    # The parser would take a spreadsheet's error, such as #N/A, for a comment.
    line = line.replace(b"#", b"?")
    if b'"' in line:
        line = re.sub(rb'"([^"]*)"', lambda cell: cell[1].replace(b",", b"."), line)
    if delimiter == b" ":
        return b",".join(line.replace(b",", b".").split())
    if delimiter != b",":
        line = line.replace(b",", b".").replace(delimiter, b",")
    return b",".join(cell.strip() for cell in line.split(b",")) if b" " in line else line


def _holds_depths(row: bytes) -> bool:
    """False for a title, a blank line, and a row of column names or numbers."""
    cells = row.split(b",")
    filled = [cell for cell in cells if cell]
    counts_up = any(filled == [b"%d" % (first + i) for i in range(len(filled))] for first in (0, 1))
    is_numeric = sum(map(bool, map(_NUMBER.fullmatch, filled))) >= 0.9 * len(filled)
    return len(cells) >= _FEWEST_COLUMNS and is_numeric and not (filled and counts_up)
