"""Three networks, each larger than the last, that narrow protrusions down to faces and their poses."""

from typing import Any, NamedTuple

import numpy as np

from nasion.pipeline.detection.default.noses import surroundings
from nasion.pipeline.detection.default.patches import Window, view_axes
from nasion.pipeline.detection.overlap import best_apart
from nasion.pipeline.models.network import Network
from nasion.pipeline.range_image import RangeImage
from nasion.pipeline.support.arrays import Floats, Ints, cross

GLANCE, LOOK = Window(32, 6.5), Window(48, 4.5)
# The columns of what the glance and the look put out.
LOGIT, OFFSET, FORWARD, UP, GLASSES, OUTPUTS = 0, np.s_[1:4], np.s_[4:7], np.s_[7:10], 10, 11
OFFSET_UNIT_MM = 20.0
SIEVE_LOGIT, GLANCE_LOGIT = -1.0, -2.5
_HOPELESS_LOGIT = -7.0


class Guesses(NamedTuple):
    """Nose tips (n, 3) and rotations (n, 3, 3) from face axes to camera axes, with the log odds of each."""

    logits: Floats
    tips: Floats
    rotations: Floats
    glasses_logits: Floats

    def take(self, rows: Ints) -> "Guesses":
        return Guesses(*(column[rows] for column in self))

    def best_apart(self, least_logit: float, apart_mm: float) -> "Guesses":
        return self.take(best_apart(self.tips, self.logits, least_logit, apart_mm))


def towards(angles: Floats) -> Floats:
    """Directions (n, 3) across the image."""
    return np.stack([np.cos(angles), np.sin(angles), np.zeros_like(angles)], axis=1)


class Cascade:
    def __init__(self, arrays: dict[str, Any]) -> None:
        self._sieve, self._glance, self._look = (Network(arrays, name) for name in ("sieve", "glance", "look"))

    def sieve(
        self, image: RangeImage, points: Floats, least_logit: float = SIEVE_LOGIT, spare: int = 8
    ) -> tuple[Floats, Floats]:
        """The points whose surroundings could be a face, and the way in which most of each one's surface lies.

        All that pass are kept, so that clutter crowds out no face; and the `spare` best are, pass or not.
        """
        logits, angles = np.empty((2, len(points)), np.float32)
        for rows in _batches(len(points), 192):
            heights, angles[rows] = surroundings(image, points[rows])
            logits[rows] = self._sieve(heights)[:, LOGIT]
        if spare:
            least_logit = min(least_logit, np.sort(logits)[-spare - 1 :].min(initial=np.inf) - 1e-6)
        kept = best_apart(points, logits, max(least_logit, _HOPELESS_LOGIT), 24)
        return points[kept], towards(angles[kept])

    def glance(self, image: RangeImage, points: Floats, up: Floats) -> Guesses:
        """A first pose for each point, whichever way up its face is."""
        return _guess(self._glance, GLANCE, image, points, up)

    def look(self, image: RangeImage, guesses: Guesses) -> Guesses:
        """A closer look at each guess, centred and turned upright."""
        return _guess(self._look, LOOK, image, guesses.tips, guesses.rotations[:, :, 1])


def _batches(count: int, size: int) -> list[slice]:
    """Small batches stay in the processor's cache."""
    return [slice(start, start + size) for start in range(0, count, size)]


def _guess(network: Network, window: Window, image: RangeImage, points: Floats, up: Floats) -> Guesses:
    axes, outputs = view_axes(points, up), np.empty((len(points), OUTPUTS))
    for rows in _batches(len(points), 12):
        outputs[rows] = network(window.patches(image, points[rows], axes[rows]))
    forward = outputs[:, FORWARD] / np.linalg.norm(outputs[:, FORWARD], axis=1, keepdims=True)
    left = cross(outputs[:, UP], forward)
    left /= np.linalg.norm(left, axis=1, keepdims=True)
    rotations = axes @ np.stack([left, cross(forward, left), forward], axis=2)
    tips = points + (axes @ outputs[:, OFFSET, None])[..., 0] * OFFSET_UNIT_MM
    return Guesses(outputs[:, LOGIT], tips, rotations, outputs[:, GLASSES])
