"""Section 2.1: mean and Gaussian curvature, and the HK classes.

The surface is depth as a function of x and y, so what bulges towards the scanner has H > 0.
"""

from enum import IntEnum

import numpy as np
from numba import float32, float64

from nasion.pipeline.range_image import RangeImage
from nasion.pipeline.smoothing import JUMP_MM
from nasion.pipeline.support.arrays import Flags, Floats, Ints
from nasion.pipeline.support.compiled import kernel, reads, writes

# Eyes and noses cannot be recognised in points further apart than this.
COARSEST_PITCH_MM = 6.0


class Shape(IntEnum):
    """The classes of the paper's table 1. `NONE` is its middle row and column, and all that thresholds discard."""

    NONE = 0
    HYPERBOLIC_CONCAVE = 1
    HYPERBOLIC_CONVEX = 2
    ELLIPTICAL_CONCAVE = 3
    ELLIPTICAL_CONVEX = 4


def fit_biquadratic(image: RangeImage, reach_mm: float = 3.0) -> Floats:
    """f_x, f_y, f_xy, f_xx and f_yy, (5, rows, columns), by least squares on 3 × 3 points `reach_mm` apart.

    All five are 0 where the neighbours are too few.
    """
    derivatives = np.zeros((5, *image.depth_mm.shape), np.float32)
    _fit(image.camera_grid(), image.camera.fx, reach_mm, JUMP_MM, derivatives)
    return derivatives


def mean_curvature_per_mm(derivatives: Floats) -> Floats:
    """H (rows, columns)."""
    fx, fy, fxy, fxx, fyy = derivatives
    stretch = 1 + fx * fx + fy * fy
    return ((1 + fy * fy) * fxx - 2 * fx * fy * fxy + (1 + fx * fx) * fyy) / (2 * stretch * np.sqrt(stretch))


def gaussian_curvature_per_mm2(derivatives: Floats) -> Floats:
    """K (rows, columns)."""
    fx, fy, fxy, fxx, fyy = derivatives
    return (fxx * fyy - fxy * fxy) / (1 + fx * fx + fy * fy) ** 2


def threshold_curvature(curvature: Floats, least: float) -> Floats:
    """H or K (rows, columns), with 0 wherever its size is below `least`."""
    return curvature * (np.abs(curvature) >= least)


def classify_hk(mean: Floats, gaussian: Floats) -> Ints:
    """The `Shape` of each point (rows, columns), from the signs of H and K."""
    curved: Flags = (mean != 0) & (gaussian != 0)
    return (np.uint8(1) + (mean > 0) + np.uint8(2) * (gaussian > 0)) * curved


@kernel(reads(float32, 3), float64, float64, float64, writes(float32, 3), fastmath=True)
def _fit(grid: Floats, focal_px: float, reach_mm: float, jump_mm: float, derivatives: Floats) -> None:
    rows, columns = grid.shape[:2]
    terms, system = np.ones(7), np.empty((6, 7))
    for row in range(rows):
        for column in range(columns):
            z = grid[row, column, 2]
            if z == 0 or z > COARSEST_PITCH_MM * focal_px:
                continue
            step = max(int(min(reach_mm * focal_px / z, 64.0) + 0.5), 1)
            if min(row, column, rows - 1 - row, columns - 1 - column) < step:
                continue
            system[:] = 0.0
            count = 0
            for i in range(-1, 2):
                for j in range(-1, 2):
                    r, c = row + i * step, column + j * step
                    if abs(grid[r, c, 2] - z) > jump_mm:
                        continue
                    x, y = grid[r, c, 0] - grid[row, column, 0], grid[r, c, 1] - grid[row, column, 1]
                    terms[1], terms[2], terms[3], terms[4], terms[5] = x, y, x * y, x * x / 2, y * y / 2
                    terms[6] = grid[r, c, 2] - z
                    for a in range(6):
                        for b in range(a, 7):
                            system[a, b] += terms[a] * terms[b]
                    count += 1
            if count < 7:
                continue
            # The normal equations are symmetric: eliminate in their upper triangle, then substitute back.
            for a in range(6):
                system[a, a] = 1.0 / max(system[a, a], 1e-9)
                for b in range(a + 1, 6):
                    share = system[a, b] * system[a, a]
                    for k in range(b, 7):
                        system[b, k] -= share * system[a, k]
            for a in range(5, 0, -1):
                for b in range(a + 1, 6):
                    system[a, 6] -= system[a, b] * system[b, 6]
                system[a, 6] *= system[a, a]
                derivatives[a - 1, row, column] = system[a, 6]
