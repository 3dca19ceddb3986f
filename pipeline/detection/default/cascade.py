"""Narrows protrusions down to faces and their poses, with three networks of rising size: sieve, glance and look."""

from typing import Any, NamedTuple

import numpy as np

from nasion.pipeline.detection.default.noses import surroundings
from nasion.pipeline.detection.default.patches import Window, axes_along, view_axes
from nasion.pipeline.detection.overlap import best_apart
from nasion.pipeline.models.network import Network
from nasion.pipeline.range_image import RangeImage
from nasion.pipeline.support.arrays import Floats, Ints

GLANCE = Window(32, 6.5)
LOOK = Window(48, 4.5)
# The columns of the glance's and the look's outputs.
LOGIT = 0
OFFSET = np.s_[1:4]
FORWARD = np.s_[4:7]
UP = np.s_[7:10]
GLASSES = 10
OUTPUTS = 11
OFFSET_UNIT_MM = 20.0
# The log odds that pass each stage.
SIEVE_LOGIT = -1.0
GLANCE_LOGIT = -2.5
# This many of the best points that fail the sieve are kept all the same.
_SPARES = 24
# Below these log odds a point is not kept even as a spare.
_HOPELESS_LOGIT = -7.0
_CANDIDATES_APART_MM = 24.0


class Candidates(NamedTuple):
    """Points (n, 3) that could be nose tips, with the log odds of each and a first guess (n, 3) at which way is up."""

    logits: Floats
    points: Floats
    up: Floats


class Guesses(NamedTuple):
    """Nose tips (n, 3) and rotations (n, 3, 3) from face axes to camera axes, with the log odds of each."""

    logits: Floats
    tips: Floats
    rotations: Floats
    glasses_logits: Floats

    def take(self, rows: Ints) -> "Guesses":
        return Guesses(*(column[rows] for column in self))

    def joined(self, other: "Guesses") -> "Guesses":
        return Guesses(*(np.concatenate(columns) for columns in zip(self, other, strict=True)))

    def best_apart(self, least_logit: float, apart_mm: float) -> "Guesses":
        return self.take(best_apart(self.tips, self.logits, least_logit, apart_mm))


_NO_GUESSES = Guesses(np.empty(0), np.empty((0, 3)), np.empty((0, 3, 3)), np.empty(0))


def towards(angles: Floats) -> Floats:
    """Unit vectors (n, 3) in the image plane, at these angles."""
    vectors = np.zeros((len(angles), 3), angles.dtype)
    vectors[:, 0], vectors[:, 1] = np.cos(angles), np.sin(angles)
    return vectors


class Cascade:
    """The three networks, from the arrays of the shipped `detector` model."""

    def __init__(self, arrays: dict[str, Any]) -> None:
        self._sieve, self._glance, self._look = (Network(arrays, name) for name in ("sieve", "glance", "look"))

    def sieve(
        self, image: RangeImage, points: Floats, least_logit: float = SIEVE_LOGIT, spare: int = _SPARES
    ) -> Candidates:
        """The points whose surroundings could be a face, best first.

        All that pass are kept, so that clutter crowds out no face. So are the `spare` best of the rest.
        """
        logits = np.empty(len(points), np.float32)
        angles = np.empty(len(points), np.float32)
        for rows in _batches(len(points), 480):
            heights, angles[rows] = surroundings(image, points[rows])
            logits[rows] = self._sieve(heights)[:, LOGIT]
        if spare:
            least_logit = np.sort(logits[logits <= least_logit])[-spare - 1 :].min(initial=least_logit) - 1e-6
        kept = best_apart(points, logits, max(least_logit, _HOPELESS_LOGIT), _CANDIDATES_APART_MM)
        return Candidates(logits[kept], points[kept], towards(angles[kept]))

    def glance(self, image: RangeImage, points: Floats, up: Floats) -> Guesses:
        """A first pose for each point, whichever way up its face is."""
        return _guess(self._glance, GLANCE, image, points, up)

    def look(self, image: RangeImage, tips: Floats, up: Floats) -> Guesses:
        """A closer look at each guess of a nose tip, centred and turned upright."""
        return _guess(self._look, LOOK, image, tips, up)


def _batches(count: int, size: int) -> list[slice]:
    """Small batches stay in the processor's cache."""
    return [slice(start, start + size) for start in range(0, count, size)]


def _guess(network: Network, window: Window, image: RangeImage, points: Floats, up: Floats) -> Guesses:
    if not len(points):
        return _NO_GUESSES
    axes = view_axes(points, up)
    outputs = np.empty((len(points), OUTPUTS))
    for rows in _batches(len(points), 12):
        outputs[rows] = network(window.patches(image, points[rows], axes[rows]))
    rotations = axes @ axes_along(outputs[:, FORWARD], outputs[:, UP])
    tips = points + (axes @ outputs[:, OFFSET, None])[..., 0] * OFFSET_UNIT_MM
    return Guesses(outputs[:, LOGIT], tips, rotations, outputs[:, GLASSES])
