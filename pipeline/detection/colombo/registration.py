"""Section 2.3: the surface behind a face triangle, in a standard position and cropped."""

import numpy as np

from nasion.pipeline.detection.colombo.triangles import triangle_normals
from nasion.pipeline.geometry.orthographic import Grid
from nasion.pipeline.range_image import RangeImage
from nasion.pipeline.smoothing import JUMP_MM, thin
from nasion.pipeline.support.arrays import Flags, Floats, inverted, transformed

GRID = Grid(left_mm=-51.0, top_mm=69.0, columns=35, rows=31, pitch_mm=3.0)
_REACH_MM = 90.0
# Ridge, bridge, forehead, brows, cheeks and upper lip of a registered face.
_ROUGH_FACE_MM = np.array(
    [(0, 18, -11), (0, 36, -21), (0, 60, -20), (30, 51, -26), (-30, 51, -26), (33, 3, -28), (-33, 3, -28), (0, -21, -9)]
)


def rigid_mask() -> Flags:
    """The pixels of `GRID` that expressions leave alone: an ellipse over the brows, eyes and nose."""
    x, y = GRID.positions_mm()
    return np.hypot(x / 52, (y - 24) / 46) <= 1


MASK = rigid_mask()


def reference_systems(triangles: Floats) -> Floats:
    """The rigid (t, 4, 4) from face axes to camera axes for triangles (t, 3, 3): the inverse of the paper's T."""
    u, w = triangles[:, 1] - triangles[:, 2], triangle_normals(triangles)
    u, w = u / np.linalg.norm(u, axis=1, keepdims=True), w / np.linalg.norm(w, axis=1, keepdims=True)
    v = np.cross(w, u)
    systems = np.tile(np.eye(4), (len(triangles), 1, 1))
    # The triangle leans back from the nose tip to the eyes. The turn of 45 degrees about x stands the face upright.
    systems[:, :3] = np.stack([u, (v + w) / np.sqrt(2), (w - v) / np.sqrt(2), triangles[:, 0]], axis=2)
    return systems


def shortlist(image: RangeImage, triangles: Floats, most: int = 120) -> Floats:
    """The `most` triangles behind which the surface is most like a face. A noisy room gives thousands."""
    if len(triangles) <= most:
        return triangles
    systems = reference_systems(triangles)
    expected = _ROUGH_FACE_MM @ systems[:, :3, :3].transpose(0, 2, 1) + triangles[:, :1]
    misfit_mm = np.abs(depths_behind_mm(image, expected) - expected[..., 2]).clip(max=20).sum(axis=1)
    return triangles[np.sort(np.argsort(misfit_mm)[:most])]


def depths_behind_mm(image: RangeImage, points: Floats) -> Floats:
    """The image's depth (...) on the line of sight to each point (..., 3) in camera axes."""
    pixels = np.rint(image.camera.project(points)).clip(0, np.subtract(image.depth_mm.shape[::-1], 1)).astype(np.intp)
    return image.depth_mm[pixels[..., 1], pixels[..., 0]]


def register(image: RangeImage, triangles: Floats) -> Floats:
    """The registered range image behind each triangle (t, 3, 3): (t, rows, columns) heights, NaN where unseen."""
    registered = np.empty((len(triangles), GRID.rows, GRID.columns), np.float32)
    systems = reference_systems(triangles)
    noses, owners = np.unique(triangles[:, 0], axis=0, return_inverse=True)
    for number, nose in enumerate(noses):
        around = thin(image.window(nose, _REACH_MM), 1.5 * GRID.pitch_mm)
        points, facets = around.camera_grid()[around.depth_mm > 0], around.triangles(JUMP_MM)
        for t in np.flatnonzero(owners == number):
            registered[t] = GRID.heights_mm(transformed(points, inverted(systems[t])), facets)
    return registered


def crop_with_mask(registered: Floats) -> Floats:
    """Registered images (t, rows, columns) as vectors (t, n) of the pixels in `MASK`, row by row."""
    return registered[:, MASK]
