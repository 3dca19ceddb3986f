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
_NUMBER = re.compile(rb"\d[\d.]*(?:[eE][-+]?\d+)?|nan|inf", re.IGNORECASE)
_POINT_HEADER = re.compile(rb"(?i)(?<![a-z])x(?![a-z]).{1,400}?(?<![a-z])y(?![a-z]).{1,400}?(?<![a-z])z(?![a-z])")
_WORD = re.compile(rb"(?i)(?!nan|inf)(?<![\w.])[a-z]")
_LINE = re.compile(rb"[\r\n]([^\r\n]*[^\r\n,; \t][^\r\n]*)")


def read(file: ReaderInput) -> Geometry | RangeImage:
    text = file.text()
    middle = _LINE.search(text, len(text) // 2) or _LINE.search(b"\n" + text[:4096])
    row = middle[1][: 2**16] if middle else b""
    delimiter = next((mark for mark in (b";", b"\t", b"|") if mark in row), b" " if b" " in row.strip() else b",")
    if b", " in row or b'","' in row:
        delimiter = b","
    cells = len(row.split()) if delimiter == b" " else row.count(delimiter) + 1
    if cells < _FEWEST_COLUMNS or _POINT_HEADER.search(text[:4096]):
        return point_list.read(file)
    return depth_image(file, _grid(text, delimiter))


def _grid(text: bytes, delimiter: bytes) -> Floats:
    """The depths (rows, columns), without a title or the row and column numbers that pandas and R add."""
    lines = [line for line in text.splitlines() if line.strip() and not line.lstrip().startswith(b"#")]
    rows = [_plain(line, delimiter) for line in lines]
    while rows and (_WORD.search(rows[0]) or _is_short(rows[0]) or _counts_up(rows[0])):
        del rows[0]
    while rows and not lines[-1].strip(delimiter + b' "') and len(rows) > 1:
        del rows[-1], lines[-1]
    body = b"\n".join([*rows, b""])
    values, starts = numbers.rows(body)
    limits.PIXELS.check(len(values))
    lengths = np.diff(starts)
    if len(lengths) < 2:
        raise cut_short("it ends in its first row")
    if len(uneven := np.flatnonzero(lengths != lengths[0])):
        if uneven[0] == len(lengths) - 1 and lengths[-1] < lengths[0]:
            raise endings.half_line()
        raise damaged(f"row {uneven[0] + 1} has {lengths[uneven[0]]} depths, and the first has {lengths[0]}")
    grid = values.reshape(len(lengths), -1)
    if grid[0, 0] in (0, 1) and (np.diff(grid[:, 0]) == 1).all():
        grid = grid[:, 1:]
    if (grid < 0).mean() > 0.5 and len(np.unique(grid[grid < 0])) > 1:
        raise ScanError("its rows are too long for points, but most of its numbers are negative, which no depth is")
    return grid


def _plain(line: bytes, delimiter: bytes) -> bytes:
    """A row as numbers with decimal points, parted by commas. An empty cell means that nothing was measured."""
    if b'"' in line:
        line = re.sub(rb'"([^"]*)"', lambda cell: cell[1].replace(b",", b"."), line)
    if delimiter != b",":
        line = line.replace(b",", b".").replace(delimiter, b" " if delimiter == b" " else b",")
    if b",," in line or line.startswith(b","):
        line = b",".join(cell.strip() or b"nan" for cell in line.split(b","))
    elif line.endswith(b","):
        line += b"nan"
    return line


def _is_short(row: bytes) -> bool:
    return len(_NUMBER.findall(row)) < _FEWEST_COLUMNS


def _counts_up(row: bytes) -> bool:
    cells = row.removeprefix(b"nan").replace(b",", b" ").split()
    return any(cells == [b"%d" % number for number in range(first, first + len(cells))] for first in (0, 1))
