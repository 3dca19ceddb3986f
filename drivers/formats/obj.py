"""Wavefront OBJ, with its vertices' colours or the textures that its MTL files name."""

import posixpath
import re
from contextlib import suppress

import numpy as np

from nasion.drivers.formats import references
from nasion.drivers.formats.base import Geometry, ReaderInput
from nasion.drivers.formats.colours import as_colours, named_file, texture_image, texture_of
from nasion.drivers.formats.errors import ScanError, cut_short, damaged, line_at, not_a_number
from nasion.drivers.formats.parsing import endings, limits, numbers
from nasion.drivers.formats.parsing.polygons import corner_positions, triangulate
from nasion.drivers.formats.units import units_in_comment
from nasion.pipeline.scan import Texture
from nasion.pipeline.support.arrays import Floats, Ints

# As MeshLab and Open3D write them.
_STATED_COUNTS = re.compile(
    rb"^# (?:Vertices|number of vertices): (\d{1,12})\s+# (?:Faces|number of triangles): (\d{1,12})", re.MULTILINE
)
_FIRST_VERTEX = re.compile(rb"(?:^|[\r\n])[ \t]*v[ \t]([^\r\n#]*)")
_MATERIAL_NAME = re.compile(rb"usemtl([^\r\n]{0,1024})")


def read(file: ReaderInput) -> Geometry:
    text = file.text()
    points, colours, corners = _vertices(text, file.pictures)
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
    texture = None
    if file.pictures and len(triangles):
        with file.optional("its texture"):
            texture = _texture(file, text, points, corners)
    return Geometry(points, triangles, likely_units=units_in_comment(text), colours=colours, texture=texture)


def _vertices(text: bytes, with_colours: bool) -> tuple[Floats, Ints | None, Ints]:
    """The points, the colours that many scanners write after each point, and the polygons' corners."""
    first = _FIRST_VERTEX.search(text, 0, 2**16) if with_colours else None
    if first and len(first[1].split()) >= 6:
        # If some line has no colour, the points are read again without.
        with suppress(ScanError):
            rows, corners = vertex_lines(text, b"v", 6)
            return np.ascontiguousarray(rows[:, :3]), as_colours(rows[:, 3:]), corners
    points, corners = vertex_lines(text, b"v")
    return points, None, corners


def _texture(file: ReaderInput, text: bytes, points: Floats, corners: Ints) -> Texture | None:
    if b"vt" not in text or not (images := _material_images(file, text)):
        return None
    coordinates, texture_corners = vertex_lines(text, b"vt", 2)
    if len(texture_corners) != len(corners):
        raise damaged("a polygon's texture indices do not match its points")
    positions = corner_positions(points, corners)
    # Each polygon's end mark tells where its `usemtl` line is.
    marks, mark_of_polygon = np.unique(texture_corners[corners < 0], return_inverse=True)
    materials = list(images)
    numbers_of_marks = []
    for mark in marks.tolist():
        line = _MATERIAL_NAME.match(text, -2 - mark) if mark < -1 else None
        # Some exporters define one material and never select it.
        name = line[1].strip() if line else materials[0] if len(materials) == 1 == len(marks) else b""
        numbers_of_marks.append(materials.index(name) if name in images else -1)
    polygon_of_triangle = np.cumsum(corners < 0)[positions[:, 0]]
    image_numbers = np.array(numbers_of_marks, np.int32)[mark_of_polygon[polygon_of_triangle]]
    return texture_of(list(images.values()), coordinates, texture_corners[positions], image_numbers)


def _material_images(file: ReaderInput, text: bytes) -> dict[bytes, bytes | None]:
    """The image file of each material that has a texture, by the material's name."""
    images: dict[bytes, bytes | None] = {}
    for address in references.material_files(text):
        if len(images) >= references.MOST_FILES:
            break
        name, content = named_file(file, address)
        limits.MATERIAL_BYTES.check(len(content))
        textures = references.material_textures(content)
        by_address = {
            each: texture_image(file, each, posixpath.dirname(name)) for each in dict.fromkeys(textures.values())
        }
        images |= {material: by_address[each] for material, each in textures.items()}
    return images


def vertex_lines(text: bytes, keyword: bytes, width: int = 3) -> tuple[Floats, Ints]:
    """The numbers (n, width) on lines that start with `keyword`, and the corners on those that start with `f`."""
    if len(text) >= len(b"v 0 0 0\n") * limits.POINTS.most:
        limits.POINTS.check(text.count(keyword + b" "))
        limits.TRIANGLES.check(text.count(b"\nf "))
    coordinates = np.empty(min(len(text) // 2, width * (limits.POINTS.most + 1)))
    corners = numbers.room_for(len(text), np.int32)
    count, corner_count, fault = numbers.keyword_lines(
        numbers.as_array(text), numbers.as_array(keyword), width, keyword == b"vt", coordinates, corners
    )
    limits.POINTS.check(count // width)
    if fault == len(text):
        raise endings.half_line()
    if fault >= 0 and text[fault] in b"\r\n":
        raise damaged(f"{line_at(text, fault)} has fewer than {'two' if width == 2 else 'three'} coordinates")
    if fault >= 0:
        raise not_a_number(text, fault)
    return coordinates[:count].reshape(-1, width), corners[:corner_count]


def _check_last_line(text: bytes) -> None:
    lines = endings.last_lines(text)
    keyword, *words = (lines[-1].partition(b"#")[0].split() if lines else None) or [b""]
    if keyword == b"f":
        shapes = {tuple(bool(part) for part in word.split(b"/")) for word in words}
        if len(words) < 3 or len(shapes) > 1:
            raise endings.half_line()
    elif keyword in (b"v", b"vn", b"vt"):
        endings.check_last_number(text)
