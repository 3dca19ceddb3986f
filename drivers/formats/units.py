"""Working out the unit of length of a mesh or cloud, and scaling it to millimetres."""

import re
from dataclasses import replace

import numpy as np

from nasion.drivers.formats.base import Geometry
from nasion.drivers.formats.errors import ScanError
from nasion.drivers.formats.parsing import limits
from nasion.pipeline.conventions import MM_PER_UNIT, mm_per_unit
from nasion.pipeline.scan import Mesh
from nasion.pipeline.support.arrays import Floats
from nasion.pipeline.views import outline, survey
from nasion.pipeline.views.viewpoints import scanner_distance

UNIT_WORDS = {units: units for units in MM_PER_UNIT} | {"inch": "in", "inches": "in"}
UNIT_WORDS |= {
    f"{prefix}{metre}": units
    for prefix, units in (("milli", "mm"), ("centi", "cm"), ("", "m"))
    for metre in ("metre", "metres", "meter", "meters")
}
_UNITS_COMMENT = re.compile(r"\bunits?\b(?: are| is| in(?= \w))?[ \t:=]+([a-z]+)|\buses ([a-z]+) as units")
# Exporters write numbers larger than this to mark a missing point.
_LARGEST = 1e15
# How large a scan can be, and how far from its scanner it can begin.
_SCAN_MM = (100, 30_000)
_RANGE_MM = (140, 5000)
_LARGEST_USUAL_ROOM_M = 15
_SMALLEST_BUST_IN = 11
_LARGEST_BUST_CM = 60
_LARGEST_PERSON_CM = 160
_LARGEST_SCENE_CM = 1500
# From a closely cropped face to a head with much hair. The ratio of the two is under 2.54, so one unit fits.
_HEAD_WIDTH_MM = (104, 262)
_SURE_WIDTH_MM = (114, 205)
_WIDEST_MASS_MM = 350
# The share of the points that lie on three planes: see `outline.flat_share`.
_LEAST_FLAT_ROOM = 0.3
_FLATTEST_HEAD = 0.45
_FLATTEST_BUST = 0.6


def units_in_comment(content: bytes) -> str | None:
    """Units that the top of a file names. Exporters often write their default there, whatever the data."""
    found = _UNITS_COMMENT.search(content[:1024].decode("latin-1").lower())
    return UNIT_WORDS.get(found[1] or found[2]) if found else None


def in_millimetres(geometry: Geometry, units: str | None, view: str | None) -> Mesh:
    """A file's geometry as a scan. `units` and `view` are the user's, or None to have them worked out."""
    limits.POINTS.check(len(geometry.points))
    points: Floats = np.ascontiguousarray(geometry.points, np.float64)
    mesh = _finite(Mesh(points, geometry.triangles, colours=geometry.colours, texture=geometry.texture))
    if not len(mesh.points):
        raise ScanError("it holds no points; scan and export again")
    stated = units or geometry.units
    units = stated or _worked_out(mesh, geometry.likely_units)
    points = mesh.points if units == "mm" else mesh.points * mm_per_unit(units)
    return replace(mesh, points=points, units=str(units), view=view or "auto", scale_is_guessed=not stated)


def _finite(mesh: Mesh) -> Mesh:
    """Drops the points that are not finite, or so large that they mark a missing value, with their triangles."""
    if np.vdot(mesh.points, mesh.points) < _LARGEST**2:
        return mesh
    usable = np.abs(mesh.points) < _LARGEST
    kept = usable[:, 0] & usable[:, 1] & usable[:, 2]
    whole = kept[mesh.triangles].all(axis=1)
    triangles = (np.cumsum(kept, dtype=np.int32) - 1)[mesh.triangles[whole]] if len(mesh.triangles) else mesh.triangles
    colours = None if mesh.colours is None else np.compress(kept, mesh.colours, axis=0)
    if texture := mesh.texture:
        texture = replace(texture, corners=texture.corners[whole], image_numbers=texture.image_numbers[whole])
    return Mesh(np.compress(kept, mesh.points, axis=0), triangles, colours=colours, texture=texture)


def _worked_out(mesh: Mesh, likely: str | None) -> str:
    """The units that fit the scan's size, the scanner's distance and the width of a head's outline."""
    if _plainly_millimetres(mesh):
        return "mm"
    sample = survey.sample_of(mesh, 1024)
    pieces = survey.pieces_of(sample)
    main = [pieces[0], *(piece for piece in pieces[1:] if len(piece) >= len(sample) / 10)]
    size = survey.size_of(np.concatenate(main))
    usual = "mm" if size >= _SCAN_MM[0] else "m" if size <= _LARGEST_USUAL_ROOM_M else None
    possible = [units for units, mm in MM_PER_UNIT.items() if _SCAN_MM[0] <= size * mm <= _SCAN_MM[1]]
    if usual and (len(possible) < 2 or size > _LARGEST_SCENE_CM):
        return usual
    if (distance := scanner_distance(mesh)) is not None:
        in_range = [units for units in possible if _RANGE_MM[0] <= distance * MM_PER_UNIT[units] <= _RANGE_MM[1]]
        if len(possible := in_range or possible) == 1:
            return possible[0]
    elif min(map(survey.size_of, main)) > _LARGEST_PERSON_CM and likely not in ("cm", "in"):
        return "mm"
    if likely not in possible and not (likely == "mm" and size > _LARGEST_USUAL_ROOM_M):
        likely = None
    # If a main piece is too small for a face in millimetres, a lobe of a head's size is more likely furniture.
    has_small_piece = min(map(survey.size_of, main)) < _LARGEST_BUST_CM
    tried = [units for units in possible if units != "mm" or not has_small_piece]
    by_head = _units_of_head(mesh, tried, may_be_room=usual == "m")
    # A small object whose distance suits a scanner in millimetres may be a figurine, not a head in other units.
    far_off = _RANGE_MM[1] / MM_PER_UNIT["cm"] < np.linalg.norm(survey.middle(sample)) < _RANGE_MM[1]
    if by_head is None:
        is_room = usual == "m" and size < _SMALLEST_BUST_IN and outline.flat_share(pieces[0]) >= _LEAST_FLAT_ROOM
        fits = usual in possible and (usual == "mm" or is_room)
        found = likely or (usual if fits else None)
    elif by_head in (likely, usual) or (
        likely in (None, "m") and not far_off and (usual != "mm" or distance is not None)
    ):
        found = by_head
    else:
        found = None
    if found is None:
        sizes = " or ".join(
            f"{size * MM_PER_UNIT[units]:,.0f} mm across in {units} (--units {units})"
            for units in dict.fromkeys(["mm", *possible])
        )
        raise ScanError(f"its units are in doubt: it is {sizes}; give the right one in the `units` setting")
    return found


def _plainly_millimetres(mesh: Mesh) -> bool:
    """A quick test for the usual case: in any other units, the scan would be too large and too far from its scanner."""
    few = survey.sample_of(mesh, 128)
    ordered = np.sort(few, axis=0)
    tenth = len(few) // 10
    size = (ordered[-1 - tenth] - ordered[tenth]).max()
    return bool(size > _SCAN_MM[0] and np.abs(few).max(axis=1).min() > _RANGE_MM[1] / MM_PER_UNIT["cm"])


def _units_of_head(mesh: Mesh, possible: list[str], may_be_room: bool) -> str | None:
    """The units in which the roundest free-standing part of the outline is as wide as a head, if there are any."""
    for piece in survey.pieces_of(survey.sample_of(mesh, 8192))[:4]:
        if (lobe := outline.head_lobe(piece)) is None:
            continue
        for units in possible:
            if _HEAD_WIDTH_MM[0] <= lobe.width * MM_PER_UNIT[units] <= _HEAD_WIDTH_MM[1] and (
                outline.flat_share(piece) < (_FLATTEST_HEAD if may_be_room else _FLATTEST_BUST)
            ):
                return None if _may_be_no_head(lobe, survey.size_of(piece) / lobe.width, units) else units
    return None


def _may_be_no_head(lobe: outline.Lobe, size_in_widths: float, units: str) -> bool:
    """Whether the lobe could as well be another part of a person in other units.

    What looks like a small face in centimetres may be hair and shoulders in inches. What looks like a head in inches
    may be a shoulder in centimetres.
    """
    width_mm = lobe.width * MM_PER_UNIT[units]
    if units == "cm":
        is_ragged_mass = size_in_widths < 1.7 and lobe.free < 0.95
        return width_mm < (_WIDEST_MASS_MM / 2.54 if is_ragged_mass else _SURE_WIDTH_MM[0])
    return units == "in" and size_in_widths > 3.3 and (width_mm > _SURE_WIDTH_MM[1] or lobe.free < 0.68)
