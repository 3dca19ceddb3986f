"""Stanford PLY: text and both byte orders; polygons, triangle strips, clouds and range grids."""

import re
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numba import boolean, int32, int64, uint8

from nasion.drivers.formats.base import Geometry, ReaderInput
from nasion.drivers.formats.errors import ScanError, cut_short, damaged
from nasion.drivers.formats.parsing import endings, limits, numbers
from nasion.drivers.formats.parsing.polygons import checked, no_such_point, triangulate
from nasion.drivers.formats.units import units_in_comment
from nasion.pipeline.support.arrays import Floats, Ints
from nasion.pipeline.support.compiled import helper, kernel, reads, writes

_OLD_TYPES = {"char": "i1", "uchar": "u1", "short": "i2", "ushort": "u2", "int": "i4", "uint": "u4", "float": "f4"}
_TYPES = {np.dtype(code).name: code for code in [*_OLD_TYPES.values(), "i8", "u8", "f2", "f8"]}
_TYPES |= _OLD_TYPES | {"double": "f8"}
_ORDERS = {"ascii": "", "binary_little_endian": "<", "binary_big_endian": ">"}
_END_OF_HEADER = re.compile(rb"[\r\n]\s{0,8}end_header[ \t]*(\r\n|\n|\r)")
_OUT_OF_RANGE = numbers.NO_SUCH_POINT


@dataclass(frozen=True)
class Property:
    """Only a list has a `count_type`."""

    name: str
    type: str
    count_type: str | None = None


@dataclass(frozen=True)
class Element:
    name: str
    count: int
    properties: list[Property] = field(default_factory=list)


def read(file: ReaderInput) -> Geometry:
    end = _END_OF_HEADER.search(file.content, 0, limits.HEADER_BYTES.most)
    if not end:
        if not file.text()[:64].lstrip().lower().startswith(b"ply"[: len(file.content)]):
            raise damaged("it does not begin with a PLY header")
        limits.HEADER_BYTES.check(len(file.content))
        raise cut_short("its header has no end")
    header = file.content[: end.start()]
    order, elements = _header(header)
    # In a binary file whose lines end in CR alone, an LF after the header is data.
    start = end.end() - (end[1] == b"\r\n" and b"\n" not in header)
    body = _BinaryBody(file.content, start, order) if order else _TextBody(file.text(), start - 3 * (header[0] == 0xEF))
    points: Floats = np.empty((0, 3))
    triangles: Ints = np.empty((0, 3), np.int32)
    lists = {}
    for element in elements:
        if element.name == "vertex":
            points = _points(element, body)
        elif _is_plain_face(element) and len(points) and (found := body.triangles(element)) is not None:
            triangles = checked(found, len(points))
        else:
            lists[element.name] = body.indices(element)
    if body.has_more():
        raise damaged("it holds more than its header counts")
    if len(grid := lists.get("range_grid", ())) and np.max(grid) >= len(points):
        raise no_such_point(len(points))
    if "face" in lists:
        if order and len(lists["face"]) >= 64 and (lists["face"][-64:] == -1).all():
            raise cut_short("it ends in zero bytes")
        triangles = triangulate(points, lists["face"])
    if "tristrips" in lists:
        triangles = np.concatenate([triangles, checked(_unstripped(lists["tristrips"]), len(points))])
    if not order and len(triangles):
        endings.check_last_polygon(file.content, points, triangles)
    elif not order:
        endings.check_last_number(file.content)
    return Geometry(points, triangles, likely_units=units_in_comment(header))


def _header(header: bytes) -> tuple[str, list[Element]]:
    order: str | None = None
    elements: list[Element] = []
    for number, line in enumerate(header.splitlines(), 1):
        try:
            match line.decode("latin-1").lower().split():
                case ["format", name, *_]:
                    order = _ORDERS[name]
                case ["element", name, count, *_] if count.isdecimal():
                    (limits.POINTS if name == "vertex" else limits.TRIANGLES).check(int(count))
                    elements.append(Element(name, int(count)))
                case ["property", "list", count_type, item_type, name, *_]:
                    elements[-1].properties.append(Property(name, _TYPES[item_type], _TYPES[count_type]))
                case ["property", item_type, name, *_]:
                    elements[-1].properties.append(Property(name, _TYPES[item_type]))
                case ["element" | "property", *_]:
                    raise ValueError
        except (LookupError, ValueError) as error:
            raise damaged(f"line {number} of its header is not PLY") from error
    if order is None:
        raise damaged("its header names no format")
    return order, elements


def _is_plain_face(element: Element) -> bool:
    return element.name == "face" and [bool(column.count_type) for column in element.properties] == [True]


def _points(element: Element, body: "_BinaryBody | _TextBody") -> Floats:
    names = [column.name for column in element.properties]
    if not {"x", "y", "z"} <= set(names) or any(column.count_type for column in element.properties):
        raise ScanError(
            "its vertices are not plain rows with x, y and z; export it as OBJ, or without extra attributes"
        )
    columns, points = body.columns(element), np.empty((element.count, 3))
    for axis, name in enumerate("xyz"):
        points[:, axis] = columns[names.index(name)]
    return points


def _unstripped(strips: Ints) -> Ints:
    triangles = np.stack([strips[:-2], strips[1:-1], strips[2:]], axis=1)
    return triangles[(triangles >= 0).all(axis=1)]


def _too_few(element: Element) -> ScanError:
    return cut_short(f"it holds fewer than the {element.count:,} {element.name[:20]!a} rows that its header counts")


class _BinaryBody:
    def __init__(self, content: bytes, start: int, order: str) -> None:
        self.content, self.position, self.order = content, start, order

    def columns(self, element: Element) -> Any:
        row = np.dtype([("", self.order + column.type) for column in element.properties])
        start, self.position = self.position, self.position + element.count * row.itemsize
        if self.position > len(self.content):
            raise _too_few(element)
        rows = np.frombuffer(self.content, row, element.count, start)
        return [rows[name] for name in row.names or ()]

    def triangles(self, element: Element) -> Ints | None:
        """The usual faces, all at once; None, and nothing is taken, unless each has three corners."""
        (column,) = element.properties
        index = np.dtype(self.order + column.type)
        row = np.dtype([("count", f"{self.order}{column.count_type}"), ("corners", f"V{3 * index.itemsize}")])
        if index.kind == "f" or self.position + element.count * row.itemsize > len(self.content):
            return None
        rows = np.frombuffer(self.content, row, element.count, self.position)
        if not (rows["count"] == 3).all():
            return None
        self.position += rows.nbytes
        return rows["corners"].copy().view(index).astype(column.type, copy=False).reshape(-1, 3)

    def indices(self, element: Element) -> Ints:
        sizes = [(int((column.count_type or "u0")[1]), int(column.type[1])) for column in element.properties]
        found, used = _indices(element, numbers.as_array(self.content)[self.position :], sizes, self.order == ">")
        self.position += used
        return found

    def has_more(self) -> bool:
        return bool(self.content[self.position :].strip(b"\0\r\n\t "))


class _TextBody:
    def __init__(self, text: bytes, start: int) -> None:
        self.values = numbers.floats(text, start)

    def columns(self, element: Element) -> Any:
        width = len(element.properties)
        rows, self.values = np.split(self.values, [element.count * width])
        if len(rows) < element.count * width:
            raise _too_few(element)
        return rows.reshape(-1, width).T

    def triangles(self, element: Element) -> Ints | None:
        rows, rest = np.split(self.values, [4 * element.count])
        if len(rows) < 4 * element.count or not (rows[::4] == 3).all():
            return None
        self.values = rest
        return np.stack([rows[corner::4] for corner in (1, 2, 3)], axis=1, dtype=np.int32, casting="unsafe")

    def indices(self, element: Element) -> Ints:
        sizes = [(4 * bool(column.count_type), 4) for column in element.properties]
        found, used = _indices(element, self.values.astype("<i4").view(np.uint8), sizes, False)
        self.values = self.values[used // 4 :]
        return found

    def has_more(self) -> bool:
        return len(self.values) > 0


def _indices(element: Element, data: Ints, sizes: list[tuple[int, int]], big_endian: bool) -> tuple[Ints, int]:
    """The lists of points in an element's rows, each ending in -1, and how many bytes the rows take."""
    lists = [i for i, column in enumerate(element.properties) if column.count_type]
    if not lists:
        if (used := element.count * sum(size for _, size in sizes)) > len(data):
            raise _too_few(element)
        return np.empty(0, np.int32), used
    wanted = next((i for i in lists if element.properties[i].name.startswith("vertex_ind")), lists[0])
    found = np.empty(len(data) // sizes[wanted][1] + element.count, np.int32)
    layout, strips = np.array(sizes, np.int64), element.name == "tristrips"
    count, used = _walk(data, element.count, layout, wanted, big_endian, strips, found)
    if used < 0:
        raise _too_few(element)
    return found[:count], used


@helper
def _unsigned(data: Ints, at: int, size: int, big_endian: bool) -> int:
    if size == 1:
        return int64(data[at])
    value = 0
    for i in range(size):
        value = value << 8 | data[np.uint64(at + i if big_endian else at + size - 1 - i)]
    return value


@kernel(reads(uint8), int64, reads(int64, 2), int64, boolean, boolean, writes(int32))
def _walk(data: Ints, rows: int, sizes: Ints, wanted: int, big_endian: bool, strips: bool, found: Ints) -> Any:
    at = count = 0
    for _ in range(rows):
        for column in range(len(sizes)):
            count_size, size = sizes[column, 0], sizes[column, 1]
            if at + count_size > len(data):
                return count, -1
            length = _unsigned(data, at, count_size, big_endian) if count_size else 1
            at += count_size
            if not 0 <= length <= len(data) or at + length * size > len(data):
                return count, -1
            if column == wanted:
                for i in range(length):
                    index = _unsigned(data, at + i * size, size, big_endian)
                    restart = strips and index == 0xFFFFFFFF
                    found[count + i] = -1 if restart else index if 0 <= index < _OUT_OF_RANGE else _OUT_OF_RANGE
                found[count + length] = -1
                count += length + 1
            at += length * size
    return count, at
