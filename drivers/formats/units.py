"""Working out what a file's numbers are in."""

import re

import numpy as np

from nasion.drivers.formats import limits
from nasion.drivers.formats.errors import ScanError
from nasion.drivers.formats.scan_file import Geometry
from nasion.pipeline.arrays import Floats, Ints
from nasion.pipeline.conventions import MM_PER_UNIT
from nasion.pipeline.scan import Mesh

UNIT_WORDS = {units: units for units in MM_PER_UNIT} | {"inch": "in", "inches": "in"}
UNIT_WORDS |= {
    f"{prefix}{metre}": units
    for prefix, units in (("milli", "mm"), ("centi", "cm"), ("", "m"))
    for metre in ("metre", "metres", "meter", "meters")
}
_UNITS_COMMENT = re.compile(r"\bunits?\b(?: are| is| in(?= \w))?[ \t:=]+([a-z]+)|\buses ([a-z]+) as units")
_LARGEST = 1e15


def units_in_comment(content: bytes) -> str | None:
    """Units that the top of a file names. Exporters often write their default there, whatever the data."""
    found = _UNITS_COMMENT.search(content[:1024].decode("latin-1").lower())
    return UNIT_WORDS.get(found[1] or found[2]) if found else None


def in_millimetres(geometry: Geometry, units: str | None, view: str | None) -> Mesh:
    limits.POINTS.check(len(geometry.points))
    points, triangles = _finite(np.ascontiguousarray(geometry.points, np.float64), geometry.triangles)
    if not len(points):
        raise ScanError("it holds no points; scan and export again")
    units = units or geometry.units or _worked_out(Mesh(points, triangles), geometry.likely_units)
    return Mesh(points if units == "mm" else points * MM_PER_UNIT[units], triangles, units, view or geometry.view)


def _finite(points: Floats, triangles: Ints) -> tuple[Floats, Ints]:
    """Drops points that are not finite, or so large that they only stand for that, and their triangles."""
    if not len(points) or -_LARGEST < points.min() <= points.max() < _LARGEST:
        return points, triangles
    usable = np.abs(points) < _LARGEST
    kept = usable[:, 0] & usable[:, 1] & usable[:, 2]
    if len(triangles):
        triangles = (np.cumsum(kept, dtype=np.int32) - 1)[triangles[kept[triangles].all(axis=1)]]
    return np.compress(kept, points, axis=0), triangles


def _worked_out(mesh: Mesh, likely: str | None) -> str:
    from nasion.pipeline.views.survey import pieces_of, sample_of

    size = np.ptp(pieces_of(sample_of(mesh))[0], axis=0).max()
    return "mm" if size > 100 else "cm" if size > 15 else "in" if size > 6 else "m"
