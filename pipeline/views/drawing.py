"""A mesh or a cloud as a given camera sees it."""

import math

import numpy as np
from numba import float32, float64

from nasion.pipeline.camera import Camera
from nasion.pipeline.geometry.zbuffer import draw_triangles
from nasion.pipeline.range_image import RangeImage
from nasion.pipeline.scan import Mesh
from nasion.pipeline.support.arrays import Floats, Ints, inverted
from nasion.pipeline.support.compiled import kernel, reads, writes
from nasion.pipeline.views.survey import is_cloud

MOST_PIXELS = 2048 * 1024
_FINEST_PITCH_MM = 1.2
# Coarse scans get a stricter threshold, so a depth camera's exported frame must not be drawn finer than it was taken.
_COARSEST_PITCH_MM = 3.2
# Spacing is measured along the surface, most of which slants away from the camera.
_SLANT = 0.8
# Up to this many pixels a side, coarse scans are drawn finer than their own spacing, which keeps their vertices' shape.
_CHEAP_SIDE_PX = 320


def drawn(
    mesh: Mesh, transform: Floats, slopes: Floats, depths_mm: tuple[float, float], subject_mm: float, spacing_mm: float
) -> RangeImage:
    """A range image of a mesh, about as fine as the mesh itself.

    `transform` places the camera, and `slopes` (2, 2) are the least and the greatest (x/z, y/z) that it takes in.
    Only what lies within `depths_mm` is drawn. `spacing_mm` is that of the scan's points at the depth `subject_mm`.
    """
    span = slopes[1] - slopes[0]
    pitch_mm = min(_SLANT * spacing_mm, max(_COARSEST_PITCH_MM, span.max() * subject_mm / _CHEAP_SIDE_PX))
    focal = min(subject_mm / max(pitch_mm, _FINEST_PITCH_MM), math.sqrt(MOST_PIXELS / span.prod()), 4096 / span.max())
    # The axis passes through a pixel's centre, so that where the frame ends does not move the rays.
    first, last = np.floor(slopes[0] * focal), np.ceil(slopes[1] * focal)
    camera = Camera(float(focal), float(focal), -float(first[0]), -float(first[1]))
    columns, rows = (last - first + 1).astype(int)
    depth = np.zeros((rows, columns), np.float32)
    points = in_camera_axes(mesh, transform, depths_mm)
    spacing_px = min(spacing_mm, 50.0) * focal / subject_mm
    draw_triangles(depth, camera, points, triangles_to_draw(mesh, points, camera, depth.shape, spacing_px, transform))
    return RangeImage(depth, camera, transform)


def in_camera_axes(mesh: Mesh, transform: Floats, depths_mm: tuple[float, float]) -> Floats:
    """A mesh's points for a camera that `transform` places. Those outside `depths_mm` get depth 0, to be skipped."""
    points = np.empty((len(mesh.points), 3), np.float32)
    _to_camera(np.ascontiguousarray(mesh.points, np.float64), inverted(transform), *depths_mm, points)
    return points


def triangles_to_draw(
    mesh: Mesh, points: Floats, camera: Camera, shape: tuple[int, ...], spacing_px: float, transform: Floats
) -> Ints:
    """A mesh's own triangles, or for a cloud those that join the `points` which the camera sees."""
    if not is_cloud(mesh):
        return mesh.triangles
    from nasion.pipeline.views.cloud_surface import surface_of

    return surface_of(points, camera, shape, spacing_px, from_scanner=bool(np.abs(transform[:3, 3]).max() < 1e-3))


@kernel(reads(float64, 2), reads(float64, 2), float64, float64, writes(float32, 2))
def _to_camera(points: Floats, move: Floats, nearest: float, farthest: float, moved: Floats) -> None:
    for i in range(len(points)):
        x, y, z = points[i, 0], points[i, 1], points[i, 2]
        for axis in range(3):
            moved[i, axis] = move[axis, 0] * x + move[axis, 1] * y + move[axis, 2] * z + move[axis, 3]
        if not nearest <= moved[i, 2] <= farthest:
            moved[i, 2] = 0
