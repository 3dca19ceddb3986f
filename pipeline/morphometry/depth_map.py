"""A face seen from straight in front, on a grid that is the same for every face."""

import numpy as np

from nasion.pipeline.face import Face
from nasion.pipeline.geometry.orthographic import Grid
from nasion.pipeline.morphometry.aligned import aligned_surface
from nasion.pipeline.rendering.shading import Rendering, shade
from nasion.pipeline.scan import Mesh
from nasion.pipeline.support.arrays import Flags, Floats, inverted, transformed

GRID = Grid(left_mm=-90.0, top_mm=120.0, columns=181, rows=226, pitch_mm=1.0)


def depth_map(surface: Mesh) -> Floats:
    """The z of a surface in face axes at each pixel of `GRID`, in millimetres. It is NaN where there is no surface."""
    return GRID.heights_mm(surface.points, surface.triangles)


def shaded(heights_mm: Floats, longest_px: int = 2 * GRID.rows) -> Rendering:
    """A depth map as a shaded picture, on which points can be drawn in face axes."""
    return shade(GRID.range_image(heights_mm), longest_px)


def face_picture(face: Face) -> Rendering:
    """A face from straight in front, with a dot on each landmark."""
    picture = shaded(depth_map(aligned_surface(face)))
    picture.draw_points(transformed(np.array(list(face.landmarks.values())), inverted(face.transform)))
    return picture


def in_oval(points: Floats) -> Flags:
    """Which points (..., 3) in face axes lie between forehead, chin and cheeks, where there is seldom hair."""
    return (points[..., 0] / 62) ** 2 + (points[..., 1] / 80) ** 2 < 1
