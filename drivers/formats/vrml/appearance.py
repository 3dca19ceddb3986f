"""The textures and colours of VRML shapes, in either version."""

from typing import NamedTuple

import numpy as np

from nasion.drivers.formats.base import ReaderInput
from nasion.drivers.formats.colours import as_colours, texture_image, texture_of
from nasion.drivers.formats.errors import damaged, moved_texture
from nasion.drivers.formats.parsing import limits, numbers
from nasion.drivers.formats.parsing.placement import PlacedMesh
from nasion.drivers.formats.parsing.polygons import corner_positions
from nasion.drivers.formats.references import MOST_FILES, as_name
from nasion.drivers.formats.vrml.syntax import Numbers, Word
from nasion.pipeline.support.arrays import Floats, Ints


class Appearance(NamedTuple):
    """The fields that colour a shape, each as the parser left it, or None.

    `image` is an inline image or a file's address. A list of `..._corners` is laid out as the shape's `coordIndex` is,
    which stands in for it where it is missing.
    """

    image: object = None
    texture_coordinates: object = None
    texture_corners: object = None
    texture_is_moved: bool = False
    colours: object = None
    colour_corners: object = None


class Painter:
    """Gives shapes their textures and colours. Each list and image is read once, however often it is used."""

    def __init__(self, file: ReaderInput, text: bytes) -> None:
        self._file = file
        self._text = text
        self._images: dict[Numbers | Word, bytes | None] = {}
        self._rows: dict[tuple[Numbers, int], Floats] = {}
        self._colours: dict[Numbers, Ints] = {}
        self._corners: dict[tuple[Numbers, Numbers], Ints] = {}

    def painted(self, shape: PlacedMesh, corners: object, appearance: Appearance) -> PlacedMesh:
        """A shape with its texture, or else with its colours. `corners` is its `coordIndex`."""
        if not self._file.pictures:
            return shape
        with self._file.optional("its texture"):
            coordinates = appearance.texture_coordinates
            if len(shape.triangles) and isinstance(coordinates, Numbers) and (image := self._image(appearance.image)):
                if appearance.texture_is_moved:
                    raise moved_texture()
                texture_corners = self._per_triangle(shape, corners, appearance.texture_corners)
                return shape._replace(texture=texture_of([image], self._table(coordinates, 2), texture_corners))
        with self._file.optional("its colour"):
            if isinstance(appearance.colours, Numbers):
                if appearance.colours not in self._colours:
                    self._colours[appearance.colours] = as_colours(self._table(appearance.colours, 3))
                colour_corners = self._per_triangle(shape, corners, appearance.colour_corners)
                return shape._replace(colours=_per_point(shape, self._colours[appearance.colours], colour_corners))
        return shape

    def _image(self, source: object) -> bytes | None:
        if not isinstance(source, Numbers | Word):
            return None
        if source not in self._images and len(self._images) < MOST_FILES:
            self._images[source] = None
            if isinstance(source, Numbers):
                self._images[source] = _as_image_file(numbers.packed_pixels(self._text, *source))
            elif address := as_name(source.text):
                self._images[source] = texture_image(self._file, address)
        return self._images.get(source)

    def _table(self, found: Numbers, width: int) -> Floats:
        if (found, width) not in self._rows:
            numbers.check_count(self._text, *found, limits.TRIANGLES, 3 * width)
            values = numbers.floats(self._text, *found)
            if len(values) % width:
                raise damaged(f"a list does not have {width} numbers in each row")
            self._rows[found, width] = values.reshape(-1, width).astype(np.float32)
        return self._rows[found, width]

    def _per_triangle(self, shape: PlacedMesh, corners: object, others: object) -> Ints:
        """Indices (m, 3) for the shape's triangles, from a list that is laid out as its `corners` are."""
        if not (isinstance(corners, Numbers) and isinstance(others, Numbers)):
            return shape.triangles
        if (corners, others) not in self._corners:
            # Most scanners write the same list twice, and comparing the text is far quicker than parsing it.
            is_same = self._text.startswith(memoryview(self._text)[slice(*others)], corners.start, corners.stop)
            if is_same and not self._text[corners.start + others.stop - others.start : corners.stop].strip():
                return shape.triangles
            points = numbers.indices(self._text, *corners)
            indices = numbers.indices(self._text, *others)
            positions = corner_positions(shape.points, points)
            if positions.max(initial=-1) >= len(indices):
                raise damaged("it has fewer indices than its polygons have corners")
            self._corners[corners, others] = indices[positions]
        return self._corners[corners, others]


def _per_point(shape: PlacedMesh, colours: Ints, corners: Ints) -> Ints | None:
    if corners is shape.triangles:
        return colours[: len(shape.points)] if len(colours) >= len(shape.points) else None
    if not 0 <= corners.min(initial=0) <= corners.max(initial=0) < len(colours):
        raise damaged("an index is out of range")
    found = np.zeros(shape.points.shape, np.uint8)
    found[shape.triangles] = colours[corners]
    return found


def _as_image_file(values: Ints) -> bytes | None:
    """An `image` field as a PPM file. It holds the size, the bytes in a pixel, then the pixels, bottom row first."""
    columns, rows, depth = [*values[:3].tolist(), 0, 0, 0][:3]
    if not columns * rows:
        return None
    if min(columns, rows) < 0 or not 1 <= depth <= 4 or len(values) != 3 + columns * rows:
        raise damaged(f"an image of {columns:,} × {rows:,} holds {len(values) - 3:,} pixels")
    pixel_bytes = values[3:].astype("<i4", copy=False).view(np.uint8).reshape(rows, columns, 4)[::-1]
    # The first byte written is the highest. It is red or, in an image of one or two bytes, grey.
    channels = [depth - 1] * 3 if depth < 3 else [depth - 1, depth - 2, depth - 3]
    pixels = np.stack([pixel_bytes[..., channel] for channel in channels], axis=2)
    return b"P6 %d %d 255\n" % (columns, rows) + pixels.tobytes()
