"""Keeps the best of several guesses at one face."""

import numpy as np
from numba import float64, int64

from nasion.pipeline.support.arrays import Floats, Ints
from nasion.pipeline.support.compiled import kernel, reads, writes


def best_apart(points: Floats, scores: Floats, least_score: float, apart_mm: float) -> Ints:
    """The rows that pass `least_score` and have no better one kept within `apart_mm`, best first."""
    (passing,) = (scores > least_score).nonzero()
    rows = passing[(-scores[passing]).argsort(kind="stable")]
    return rows[: _keep_apart(np.ascontiguousarray(points, float).reshape(len(scores), 3), apart_mm, rows)]


@kernel(reads(float64, 2), float64, writes(int64))
def _keep_apart(points: Floats, apart_mm: float, rows: Ints) -> int:
    """Moves to the front of `rows` those that are apart from every earlier one that was kept, and counts them."""
    kept = 0
    for row in rows:
        is_apart = True
        for other in rows[:kept]:
            x, y, z = (
                points[row, 0] - points[other, 0],
                points[row, 1] - points[other, 1],
                points[row, 2] - points[other, 2],
            )
            is_apart &= x * x + y * y + z * z > apart_mm * apart_mm
        rows[kept] = row
        kept += is_apart
    return kept
