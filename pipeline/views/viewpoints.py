"""Choosing where to view a mesh from: the scanner's position if that is evident, or else in front of each piece."""

import numpy as np

from nasion.pipeline.conventions import DIRECTIONS
from nasion.pipeline.range_image import RangeImage
from nasion.pipeline.scan import Mesh
from nasion.pipeline.support.arrays import Flags, Floats, inverted, rigid, transformed
from nasion.pipeline.views import lattice, survey
from nasion.pipeline.views.drawing import drawn

_DISTANCE_MM = 1200.0
_SCANNER_RANGE_MM = (150.0, 12_000.0)
_SMALLEST_FACE_MM = 70.0
_SMALLEST_ROOM_MM = 1000.0
_LARGEST_ROOM_MM = 1e6
_MOST_PIECES = 12
_WIDEST_SLOPE = 2.0
_CLEAR_BULGE = 0.1
# Columns: the camera's right, down and forward. Up is y, but z when looking along y; +z is a depth camera's own axes.
_AXES = {
    direction: np.column_stack([np.cross(down, forward), down, forward]).astype(np.float64)
    for direction, down, forward in [
        ("-z", (0, -1, 0), (0, 0, -1)),
        ("+z", (0, 1, 0), (0, 0, 1)),
        ("+y", (0, 0, -1), (0, 1, 0)),
        ("-y", (0, 0, -1), (0, -1, 0)),
        ("-x", (0, -1, 0), (-1, 0, 0)),
        ("+x", (0, -1, 0), (1, 0, 0)),
    ]
}


def views_of(mesh: Mesh) -> list[RangeImage]:
    """A range image from each side that a face could be seen from, likeliest first."""
    if not len(mesh.points):
        return []
    sample = survey.sample_of(mesh)
    looking = _seen_from_origin(mesh, sample)
    camera = lattice.camera_of(sample @ _AXES[looking]) if looking else None
    if looking and camera and (image := lattice.own_image(mesh.points, camera, rigid(_AXES[looking], (0, 0, 0)))):
        return [image]
    pieces = _subjects(sample)
    if not pieces:
        return []
    if looking and (camera or mesh.view == looking):
        return [_from_origin(mesh, pieces, looking)]
    directions = [_directions(mesh, piece) for piece in pieces]
    views = []
    if looking and _may_face_origin(pieces[0], directions[0], looking):
        views.append(_from_origin(mesh, pieces, looking))
        # The origin could also be behind the subject. Search from the other side too, unless the surface bulges to it.
        if len(directions[0]) == 2 and survey.bulge(pieces[0] @ _AXES[looking], 2) < -_CLEAR_BULGE:
            return views
        directions = [[other for other in each if other != looking] for each in directions]
    for piece, each in zip(pieces, directions, strict=True):
        views += _from_outside(mesh, piece, each)
    return views


def has_one_side(mesh: Mesh) -> bool:
    """Whether a mesh was scanned from one direction, unlike a whole head."""
    if mesh.view != "auto" or not len(mesh.points):
        return mesh.view != "all"
    sample = survey.sample_of(mesh)
    if (looking := _seen_from_origin(mesh, sample)) and lattice.camera_of(sample @ _AXES[looking]):
        return True
    return all(len(_directions(mesh, piece)) < len(DIRECTIONS) for piece in _subjects(sample)[:1])


def scanner_distance(mesh: Mesh) -> float | None:
    """How far the nearer points are from the scanner, if their rays show that it stood at the origin. Any units do."""
    sample = survey.sample_of(mesh)
    points = sample @ _AXES[_direction_to(survey.middle(sample))]
    return float(survey.middle(points[:, 2], 0.05)) if lattice.camera_of(points) else None


def direction_of(image: RangeImage) -> str:
    """The axis of the scan along which a view looks."""
    return _direction_to(image.transform[:3, 2])


def frontal_view(mesh: Mesh, transform: Floats, radius_mm: float) -> RangeImage:
    """A face from straight in front. `transform` is from face axes to the mesh's."""
    camera = transform @ rigid(_AXES["-z"], (0, 0, _DISTANCE_MM))
    nose = transform[:3, 3]
    spacing = survey.spacing_mm(mesh, nose - radius_mm / 2, nose + radius_mm / 2)
    slopes = np.array([[-1.0, -1.0], [1.0, 1.0]]) * radius_mm / _DISTANCE_MM
    return drawn(
        mesh, camera, slopes, (_DISTANCE_MM - radius_mm, _DISTANCE_MM + 1.5 * radius_mm), _DISTANCE_MM, spacing
    )


def _subjects(sample: Floats) -> list[Floats]:
    """The pieces that are of a size to hold a face or, if none is, the main piece."""
    pieces = [piece for piece in survey.pieces_of(sample) if survey.size_of(piece) < _LARGEST_ROOM_MM]
    return [piece for piece in pieces if survey.size_of(piece) >= _SMALLEST_FACE_MM][:_MOST_PIECES] or pieces[:1]


def _directions(mesh: Mesh, piece: Floats) -> list[str]:
    if mesh.view == "auto":
        return survey.directions_of(mesh, piece)
    return list(DIRECTIONS) if mesh.view == "all" else [mesh.view]


def _seen_from_origin(mesh: Mesh, sample: Floats) -> str | None:
    """The direction in which a scanner at the origin would have nearly all of the sample in view."""
    centre = survey.middle(sample)
    direction = _direction_to(centre)
    if mesh.view not in ("auto", direction) or not _SCANNER_RANGE_MM[0] < np.abs(centre).max() < _SCANNER_RANGE_MM[1]:
        return None
    return direction if _in_view(sample @ _AXES[direction]).mean() > 0.9 else None


def _direction_to(point: Floats) -> str:
    axis = int(np.abs(point).argmax())
    return "-+"[int(point[axis] > 0)] + "xyz"[axis]


def _in_view(points: Floats) -> Flags:
    x, y, z = points.T
    return (z > _SCANNER_RANGE_MM[0] * 0.7) & (np.maximum(np.abs(x), np.abs(y)) < _WIDEST_SLOPE * z)


def _may_face_origin(piece: Floats, directions: list[str], looking: str) -> bool:
    if survey.size_of(piece) > _SMALLEST_ROOM_MM:
        return True
    x, y, z = survey.middle(piece) @ _AXES[looking]
    return looking in directions and len(directions) < len(DIRECTIONS) and np.hypot(x, y) < 0.5 * z


def _from_origin(mesh: Mesh, pieces: list[Floats], direction: str) -> RangeImage:
    axes = _AXES[direction]
    points = np.concatenate(pieces) @ axes
    points = points[seen] if (seen := _in_view(points)).any() else np.array([[0, 0, _DISTANCE_MM]])
    subject_mm = float(survey.middle(points[:, 2], 0.02))
    # A scanner's points lie the farther apart the farther away they are.
    main_mm = max(float(survey.middle(pieces[0] @ axes[:, 2])), subject_mm)
    spacing = survey.spacing_mm(mesh, *survey.bounds_of(pieces[0])) * subject_mm / main_mm
    return drawn(mesh, rigid(axes, (0, 0, 0)), _slopes(points), (0.0, _LARGEST_ROOM_MM), subject_mm, spacing)


def _from_outside(mesh: Mesh, piece: Floats, directions: list[str]) -> list[RangeImage]:
    low, high = survey.bounds_of(piece)
    spacing = survey.spacing_mm(mesh, low, high)
    views = []
    for direction in directions:
        axes = _AXES[direction]
        width, height, thickness = np.abs((high - low) @ axes)
        front_mm = max(_DISTANCE_MM - thickness / 4, width, height, _DISTANCE_MM / 2)
        camera = rigid(axes, (low + high) / 2 - axes[:, 2] * (front_mm + thickness / 2))
        margin_mm = 50 + 0.1 * thickness
        depths = (max(front_mm - margin_mm, 0.0), front_mm + thickness + margin_mm)
        views.append(drawn(mesh, camera, _slopes(transformed(piece, inverted(camera))), depths, front_mm, spacing))
    return views


def _slopes(points: Floats) -> Floats:
    """A frame around points in camera axes, with room for those that the sample missed."""
    low, high = survey.bounds_of(points[:, :2] / points[:, 2:])
    margin = 0.03 * (high - low) + 8 / survey.middle(points[:, 2])
    return np.array([low - margin, high + margin])
