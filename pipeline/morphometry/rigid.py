"""The rigid part of laying one surface onto another, by point-to-plane steps."""

import numpy as np
from scipy.spatial.transform import Rotation

from nasion.pipeline.morphometry.ray_casting import RayCaster
from nasion.pipeline.support.arrays import Floats, cross, rigid, transformed

# Holds a step to about 0.3 radians and 20 mm where the data says little.
POSE_DAMPING = np.array([0.3, 0.3, 0.3, 20, 20, 20]) ** -2.0
_OUTLIER_STEPS_MM = (4, 4, 2, 2, 1, 1, 1)


def align(points: Floats, normals: Floats, target: RayCaster) -> Floats:
    """The rigid 4 × 4 that lays points (n, 3) onto a nearby surface. Parts that differ a lot do not pull on it."""
    move = np.eye(4)
    for outlier_mm in _OUTLIER_STEPS_MM:
        offsets = target.distances_mm(transformed(points, move), normals @ move[:3, :3].T, 3 * outlier_mm)
        rows = pose_rows(points, normals)
        weighted = rows.T * inlier_weights(offsets, outlier_mm)
        move = move @ small_move(
            np.linalg.solve(weighted @ rows + np.diag(POSE_DAMPING), weighted @ np.nan_to_num(offsets))
        )
    return move


def pose_rows(points: Floats, normals: Floats) -> Floats:
    """How far each point moves along its normal for a small turn and shift, (n, 6)."""
    return np.c_[cross(points, normals), normals]


def small_move(step: Floats) -> Floats:
    """The 4 × 4 of a rotation vector followed by a shift, (6,)."""
    return rigid(Rotation.from_rotvec(step[:3]).as_matrix(), step[3:])


def inlier_weights(offsets_mm: Floats, outlier_mm: float) -> Floats:
    """Geman and McClure's weights: 1 at no offset, a quarter at `outlier_mm`, and 0 for NaN."""
    return np.nan_to_num((1 + np.square(offsets_mm / np.float32(outlier_mm))) ** -2)
