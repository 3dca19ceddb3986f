"""Wavefront OBJ. Materials and textures are never opened."""

import re

import numpy as np

from nasion.drivers.formats.base import Geometry, ReaderInput
from nasion.drivers.formats.errors import cut_short, damaged, line_at, not_a_number
from nasion.drivers.formats.parsing import endings, limits, numbers
from nasion.drivers.formats.parsing.polygons import triangulate
from nasion.drivers.formats.units import units_in_comment
from nasion.pipeline.support.arrays import Floats, Ints

# As MeshLab and Open3D write them.
_STATED_COUNTS = re.compile(
    rb"^# (?:Vertices|number of vertices): (\d{1,12})\s+# (?:Faces|number of triangles): (\d{1,12})", re.MULTILINE
)


def read(file: ReaderInput) -> Geometry:
    text = file.text()
    points, corners = vertex_lines(text, b"v")
    _check_last_line(text)
    triangles = triangulate(points, corners)
    endings.check_last_polygon(text, points, triangles)
    stated = _STATED_COUNTS.search(text[:4096])
    if (
        stated
        and b"# End of File" not in text[-256:]
        and (len(points) < int(stated[1]) or len(triangles) < int(stated[2]))
    ):
        raise cut_short(f"its header promises {int(stated[1]):,} points and {int(stated[2]):,} polygons")
    if not len(corners) and re.search(rb"[\r\n]vt\s", text[-4096:]):
        raise cut_short("it has texture coordinates and no polygons")
    return Geometry(points, triangles, likely_units=units_in_comment(text))


def vertex_lines(text: bytes, keyword: bytes) -> tuple[Floats, Ints]:
    """The points (n, 3) on lines that start with `keyword`, and the corners on those that start with `f`."""
    if len(text) >= len(b"v 0 0 0\n") * limits.POINTS.most:
        limits.POINTS.check(text.count(keyword + b" "))
        limits.TRIANGLES.check(text.count(b"\nf "))
    coordinates = np.empty(min(len(text) // 2, 3 * (limits.POINTS.most + 1)))
    corners = numbers.room_for(len(text), np.int32)
    count, corner_count, fault = numbers.keyword_lines(
        numbers.as_array(text), numbers.as_array(keyword), coordinates, corners
    )
    limits.POINTS.check(count // 3)
    if fault == len(text):
        raise endings.half_line()
    if fault >= 0 and text[fault] in b"\r\n":
        raise damaged(f"{line_at(text, fault)} has fewer than three coordinates")
    if fault >= 0:
        raise not_a_number(text, fault)
    return coordinates[:count].reshape(-1, 3), corners[:corner_count]


def _check_last_line(text: bytes) -> None:
    lines = endings.last_lines(text)
    keyword, *words = (lines[-1].partition(b"#")[0].split() if lines else None) or [b""]
    if keyword == b"f":
        shapes = {tuple(bool(part) for part in word.split(b"/")) for word in words}
        if len(words) < 3 or len(shapes) > 1:
            raise endings.half_line()
    elif keyword in (b"v", b"vn", b"vt"):
        endings.check_last_number(text)
