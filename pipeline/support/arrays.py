"""Names for the array types that cross module boundaries. Docstrings give the shapes."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Flags = NDArray[np.bool_]
Point = tuple[float, float, float]
_NO_MOVE = np.eye(4)


def transformed(points: Floats, transform: Floats) -> Floats:
    """Points (..., 3) moved by a 4 × 4 transform."""
    return points @ transform[:3, :3].T + transform[:3, 3]


def rigid(rotation: Floats, translation: Floats | Point) -> Floats:
    """The 4 × 4 transform that rotates, then translates."""
    transform = _NO_MOVE.copy()
    transform[:3, :3], transform[:3, 3] = rotation, translation
    return transform


def inverted(transform: Floats) -> Floats:
    """The inverse of a rigid 4 × 4 transform."""
    back = transform[:3, :3].T
    return rigid(back, -back @ transform[:3, 3])


def cross(a: Floats, b: Floats) -> Floats:
    """`np.cross` for (n, 3), without its overhead on a few rows."""
    return a[:, [1, 2, 0]] * b[:, [2, 0, 1]] - a[:, [2, 0, 1]] * b[:, [1, 2, 0]]
