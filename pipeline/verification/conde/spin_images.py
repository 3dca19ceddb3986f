"""Section 3, equation 1: Johnson's spin images."""

import numpy as np
from numba import float32

from nasion.pipeline.support.arrays import Floats, Ints
from nasion.pipeline.support.compiled import kernel, reads, writes
from nasion.pipeline.verification.conde.candidates import FaceMesh

BIN_MM = 5.0
ALPHA_BINS = 10
BETA_BINS = 16
LOWEST_BETA_MM = -45.0


def spin_images(mesh: FaceMesh, origins: Ints) -> Floats:
    """(origins, beta, alpha): the area of the mesh by height along each origin's normal and distance from it.

    Each ring is divided by its own area, so that the far rings do not outweigh the near ones.
    """
    images = np.zeros((len(origins), BETA_BINS, ALPHA_BINS), np.float32)
    arrays = mesh.points[origins], mesh.normals[origins], mesh.points, mesh.areas_mm2
    _accumulate(*(np.ascontiguousarray(array, np.float32) for array in arrays), images)
    return images / (2 * np.pi * BIN_MM**2 * np.maximum(np.arange(ALPHA_BINS, dtype=np.float32), 1 / 6))


@kernel(reads(float32, 2), reads(float32, 2), reads(float32, 2), reads(float32), writes(float32, 3))
def _accumulate(origins: Floats, normals: Floats, points: Floats, areas_mm2: Floats, images: Floats) -> None:
    for o in range(len(origins)):
        for p in range(len(points)):
            x, y, z = points[p, 0] - origins[o, 0], points[p, 1] - origins[o, 1], points[p, 2] - origins[o, 2]
            beta = normals[o, 0] * x + normals[o, 1] * y + normals[o, 2] * z
            alpha = np.sqrt(max(x * x + y * y + z * z - beta * beta, 0.0))
            down, across = (beta - LOWEST_BETA_MM) / BIN_MM, alpha / BIN_MM
            if 0 <= down < BETA_BINS - 1 and across < ALPHA_BINS - 1:
                row, column = int(down), int(across)
                lower, right = (down - row) * areas_mm2[p], across - column
                images[o, row, column] += (areas_mm2[p] - lower) * (1 - right)
                images[o, row, column + 1] += (areas_mm2[p] - lower) * right
                images[o, row + 1, column] += lower * (1 - right)
                images[o, row + 1, column + 1] += lower * right
