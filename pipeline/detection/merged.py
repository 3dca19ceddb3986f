"""Tells whether a mesh was merged from several views.

Such a mesh has no line of sight, so its file's axes say nothing of how well the face was scanned.
"""

import numpy as np

from nasion.pipeline.face import FACE_MIDDLE, Face
from nasion.pipeline.scan import Mesh
from nasion.pipeline.support.arrays import inverted, transformed
from nasion.pipeline.views import survey

# One view leaves at most this share of the points near a face this far behind others.
_MOST_HIDDEN_SHARE = 0.015
_HIDDEN_MM = 8.0
_FACE_RADIUS_MM = 100.0
# One view that is turned by more than this loses more than this share of what is seen from the front.
_TURNED_DEGREES = 20.0
_FEW_HOLES = 0.01


def has_hidden_parts(mesh: Mesh, face: Face) -> bool:
    """Whether the mesh holds parts of the face that the view in which it was found could not have seen."""
    if mesh.view != "auto":
        return False
    points = transformed(survey.sample_of(mesh), inverted(face.transform))
    from_middle = points - FACE_MIDDLE
    points = points[np.einsum("ni,ni->n", from_middle, from_middle) < _FACE_RADIUS_MM**2]
    surface = face.surface
    in_view = transformed(points, inverted(surface.transform))
    last = np.subtract(surface.depth_mm.shape[::-1], 2)
    column, row = surface.camera.project(in_view).astype(int).clip(0, last).T
    around = np.stack([surface.depth_mm[row + down, column + across] for down in (0, 1) for across in (0, 1)])
    hidden = around.all(axis=0) & (in_view[:, 2] > around.max(axis=0) + _HIDDEN_MM)
    return bool(np.count_nonzero(hidden) > _MOST_HIDDEN_SHARE * len(points))


def is_turned_by_axes_alone(mesh: Mesh, face: Face) -> bool:
    """Whether the face is turned from a viewpoint that was taken from the file's axes, and not from a scanner."""
    viewpoint = (face.transform @ face.surface.transform)[:3, 3]
    is_scanner = mesh.view != "auto" or np.linalg.norm(viewpoint) < 1
    return not is_scanner and max(abs(face.pose.yaw), abs(face.pose.pitch)) > _TURNED_DEGREES


def is_as_whole(frontal: Face, turned: Face) -> bool:
    """Whether a face has no more holes from the front than from the side, as one view from the side would have."""
    front, side = frontal.quality.fitness, turned.quality.fitness
    return front is not None and side is not None and front.holes <= side.holes + _FEW_HOLES
