"""Stanford PLY: text and both byte orders; polygons, triangle strips, clouds and range grids; colours and textures."""

import re
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numba import boolean, int32, int64, uint8

from nasion.drivers.formats.base import Geometry, ReaderInput
from nasion.drivers.formats.colours import as_colours, texture_image, texture_of
from nasion.drivers.formats.errors import ScanError, cut_short, damaged
from nasion.drivers.formats.parsing import endings, limits, numbers
from nasion.drivers.formats.parsing.polygons import checked, no_such_point, triangulate
from nasion.drivers.formats.references import ply_textures
from nasion.drivers.formats.units import units_in_comment
from nasion.pipeline.scan import Texture
from nasion.pipeline.support.arrays import Floats, Ints
from nasion.pipeline.support.compiled import helper, kernel, reads, writes

_OLD_TYPES = {"char": "i1", "uchar": "u1", "short": "i2", "ushort": "u2", "int": "i4", "uint": "u4", "float": "f4"}
_TYPES = {np.dtype(code).name: code for code in [*_OLD_TYPES.values(), "i8", "u8", "f2", "f8"]}
_TYPES |= _OLD_TYPES | {"double": "f8"}
_ORDERS = {"ascii": "", "binary_little_endian": "<", "binary_big_endian": ">"}
_END_OF_HEADER = re.compile(rb"[\r\n]\s{0,8}end_header[ \t]*(\r\n|\n|\r)")
_OUT_OF_RANGE = numbers.NO_SUCH_POINT
_COLOUR_NAMES = [("red", "green", "blue"), ("diffuse_red", "diffuse_green", "diffuse_blue"), ("r", "g", "b")]
_TEXTURE_NAMES = [("s", "t"), ("u", "v"), ("texture_u", "texture_v")]

# An element's values by property: (rows,) for a plain property, and (rows, length) for a list.
Columns = dict[str, Any]


@dataclass(frozen=True)
class Property:
    """One column of an element. A list has a `count_type`, in which each row gives the list's length."""

    name: str
    type: str
    count_type: str | None = None


@dataclass(frozen=True)
class Element:
    """A table in the file, such as the vertices or the faces."""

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
    vertices: Columns = {}
    faces: Columns = {}
    for element in elements:
        if element.name == "vertex":
            vertices = _vertex_columns(element, body)
            points = np.stack([vertices[axis] for axis in "xyz"], axis=1, dtype=np.float64)
        elif element.name == "face" and len(points) and (found := _triangle_columns(element, body)):
            faces = found
            triangles = checked(faces["corners"], len(points))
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
    geometry = Geometry(points, triangles, likely_units=units_in_comment(header))
    if not file.pictures:
        return geometry
    return replace(geometry, colours=_colours(vertices), texture=_texture(file, vertices, faces, triangles))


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


def _vertex_columns(element: Element, body: "_BinaryBody | _TextBody") -> Columns:
    names = [column.name for column in element.properties]
    if not {"x", "y", "z"} <= set(names) or any(column.count_type for column in element.properties):
        raise ScanError(
            "its vertices are not plain rows with x, y and z; export it as OBJ, or without extra attributes"
        )
    if (columns := body.columns(element, [0] * len(names))) is None:
        raise _too_few(element)
    # Of two properties with one name, the first counts.
    return dict(zip(names[::-1], columns[::-1], strict=True))


def _triangle_columns(element: Element, body: "_BinaryBody | _TextBody") -> Columns | None:
    """The usual faces, all at once, with their points as "corners". None unless every face is a triangle."""
    lists = [column for column in element.properties if column.count_type and column.name != "texcoord"]
    if len(lists) != 1 or lists[0].type.startswith("f"):
        return None
    names = ["corners" if column is lists[0] else column.name for column in element.properties]
    lengths = [(3 if column is lists[0] else 6) if column.count_type else 0 for column in element.properties]
    if (columns := body.columns(element, lengths)) is None:
        return None
    faces = dict(zip(names, columns, strict=True))
    corners = columns[element.properties.index(lists[0])]
    return faces | {"corners": corners.astype(np.int32 if corners.dtype.kind == "f" else lists[0].type, copy=False)}


def _stacked(columns: Columns, choices: list[Any]) -> Any:
    """The first of several sets of properties that the vertices have, side by side; None if they have none."""
    names = next((names for names in choices if set(names) <= columns.keys()), None)
    return names and np.stack([columns[name] for name in names], axis=1)


def _colours(vertices: Columns) -> Ints | None:
    values = _stacked(vertices, _COLOUR_NAMES)
    return None if values is None else as_colours(values)


def _texture(file: ReaderInput, vertices: Columns, faces: Columns, triangles: Ints) -> Texture | None:
    """Texture coordinates stand with each face, as MeshLab writes them, or with each vertex."""
    if not (addresses := ply_textures(file.content)):
        return None
    image_numbers = 0
    if "texcoord" in faces and faces["texcoord"].shape == (len(triangles), 6):
        coordinates = faces["texcoord"].reshape(-1, 2)
        corners: Ints = np.arange(len(coordinates), dtype=np.int32).reshape(-1, 3)
        if "texnumber" in faces:
            image_numbers = faces["texnumber"].astype(np.int32)
    elif (coordinates := _stacked(vertices, _TEXTURE_NAMES)) is not None:
        corners = triangles
    else:
        file.warnings.append("its texture is not used: it has no coordinates for its vertices or for triangles")
        return None
    return texture_of([texture_image(file, address) for address in addresses], coordinates, corners, image_numbers)


def _unstripped(strips: Ints) -> Ints:
    triangles = np.stack([strips[:-2], strips[1:-1], strips[2:]], axis=1)
    return triangles[(triangles >= 0).all(axis=1)]


def _too_few(element: Element) -> ScanError:
    return cut_short(f"it holds fewer than the {element.count:,} {element.name[:20]!a} rows that its header counts")


class _BinaryBody:
    """The elements of a binary file, read one after another."""

    def __init__(self, content: bytes, start: int, order: str) -> None:
        self.content = content
        self.position = start
        self.order = order

    def columns(self, element: Element, lengths: list[int]) -> list[Any] | None:
        """Each property's values, if every list has the length given for it (0 for no list). Else reads nothing."""
        fields = []
        for i, (column, length) in enumerate(zip(element.properties, lengths, strict=True)):
            if length:
                fields.append((f"length {i}", f"{self.order}{column.count_type}"))
            # Numpy copies a list far quicker as one block of bytes than as numbers.
            fields.append((str(i), f"V{length * int(column.type[1])}" if length else self.order + column.type))
        row = np.dtype(fields)
        if self.position + element.count * row.itemsize > len(self.content):
            return None
        rows = np.frombuffer(self.content, row, element.count, self.position)
        if any(length and (rows[f"length {i}"] != length).any() for i, length in enumerate(lengths)):
            return None
        self.position += rows.nbytes
        return [
            rows[str(i)].copy().view(self.order + column.type).reshape(-1, length) if length else rows[str(i)]
            for i, (column, length) in enumerate(zip(element.properties, lengths, strict=True))
        ]

    def indices(self, element: Element) -> Ints:
        sizes = [(int((column.count_type or "u0")[1]), int(column.type[1])) for column in element.properties]
        found, used = _indices(element, numbers.as_array(self.content)[self.position :], sizes, self.order == ">")
        self.position += used
        return found

    def has_more(self) -> bool:
        return bool(self.content[self.position :].strip(b"\0\r\n\t "))


class _TextBody:
    """The elements of a text file, read one after another, with the methods of `_BinaryBody`."""

    def __init__(self, text: bytes, start: int) -> None:
        self.values = numbers.floats(text, start)

    def columns(self, element: Element, lengths: list[int]) -> list[Any] | None:
        starts = np.cumsum([0, *(1 + length for length in lengths)])
        values, rest = np.split(self.values, [element.count * starts[-1]])
        if len(values) < element.count * starts[-1]:
            return None
        rows = values.reshape(-1, starts[-1])
        cells = list(zip(starts, lengths, strict=False))
        if any(length and (rows[:, start] != length).any() for start, length in cells):
            return None
        self.values = rest
        return [rows[:, start + 1 : start + 1 + length] if length else rows[:, start] for start, length in cells]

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
    layout = np.array(sizes, np.int64)
    strips = element.name == "tristrips"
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
