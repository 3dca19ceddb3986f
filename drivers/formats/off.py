"""Geomview's OFF, with or without colours and normals."""

import re

import numpy as np

from nasion.drivers.formats.base import Geometry, ReaderInput
from nasion.drivers.formats.errors import ScanError, cut_short, damaged
from nasion.drivers.formats.parsing import endings, limits, numbers
from nasion.drivers.formats.parsing.polygons import no_such_point, triangulate
from nasion.pipeline.support.arrays import Floats, Ints

_GAP = rb"(?:\s|#[^\r\n]*+)*+"
_HEADER = re.compile(_GAP + rb"(?:(?:ST)?C?N?C?OFF)?" + _GAP + rb"(\d{1,12})\s+(\d{1,12})[^\r\n]*")


def read(file: ReaderInput) -> Geometry:
    text = file.text()
    if not (header := _HEADER.match(text)):
        if len(text) < 32:
            raise cut_short("its header is not whole")
        raise ScanError("it has no header of a three-dimensional text OFF file; export it as PLY or OBJ")
    point_count, polygon_count = int(header[1]), int(header[2])
    limits.POINTS.check(point_count)
    limits.TRIANGLES.check(polygon_count)
    values, starts = numbers.rows(text, header.end())
    lengths = np.diff(starts)
    stated = point_count + polygon_count
    if len(lengths) != stated:
        raise (cut_short if len(lengths) < stated else damaged)(
            f"it holds {len(lengths):,} lines for {stated:,} stated"
        )
    sizes = values[starts[point_count:-1]]
    short = np.concatenate([lengths[:point_count] < 3, ~((sizes >= 0) & (sizes < lengths[point_count:]))])
    if short.any():
        raise endings.half_line() if short.argmax() == stated - 1 else damaged("a line holds too few numbers")
    points = np.stack([values[axis:][starts[:point_count]] for axis in range(3)], axis=1)
    triangles = triangulate(points, _corners(values, starts[point_count:-1], sizes.astype(np.int32), point_count))
    if polygon_count:
        endings.check_last_polygon(text, points, triangles)
    else:
        endings.check_last_number(text)
    return Geometry(points, triangles)


def _corners(values: Floats, starts: Ints, sizes: Ints, point_count: int) -> Ints:
    """Each polygon's line without any colour, its leading count replaced by -1."""
    firsts = np.cumsum(sizes + 1) - (sizes + 1)
    total = int(sizes.sum()) + len(sizes)
    if len(starts) and total == len(values) - starts[0]:
        corners = values[starts[0] :]
    else:
        corners = values[np.arange(total) + np.repeat(starts - firsts, sizes + 1)]
    corners[firsts] = 0
    if total and not 0 <= corners.min() <= corners.max() < point_count:
        raise no_such_point(point_count)
    corners[firsts] = -1
    return corners.astype(np.int32)
