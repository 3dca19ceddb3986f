"""Keeps the best of several guesses at one face."""

import math
from itertools import repeat

import numpy as np

from nasion.pipeline.support.arrays import Floats, Ints

# No two noses come closer, so guesses within this are of one face.
SAME_FACE_MM = 60.0


def best_apart(points: Floats, scores: Floats, least_score: float, apart_mm: float) -> Ints:
    """The rows that pass `least_score` and have no better one kept within `apart_mm`, best first."""
    passing = np.flatnonzero(scores > least_score)
    left = passing[np.argsort(-scores[passing], kind="stable")]
    kept: dict[int, list[float]] = {}
    for row, point in zip(left.tolist(), points[left].tolist(), strict=True):
        if min(map(math.dist, repeat(point), kept.values()), default=math.inf) > apart_mm:
            kept[row] = point
    return np.array(list(kept), int)
