"""A face found in a scan.

Face axes: the origin is the nose tip, +x the subject's left, +y up, +z out of the face.
"""

import math
from dataclasses import dataclass

import msgspec
import numpy as np

from nasion.pipeline.range_image import RangeImage
from nasion.pipeline.support.arrays import Floats, Point

LANDMARKS = (
    "nose_tip",
    "nasion",
    "left_eye_inner",
    "right_eye_inner",
    "left_eye_outer",
    "right_eye_outer",
    "left_mouth",
    "right_mouth",
    "chin",
)
SURFACE_RADIUS_MM = 140.0
# An upright face that looks straight into the camera.
_FACING = np.diag([1.0, -1.0, -1.0])


class Pose(msgspec.Struct, frozen=True):
    """Degrees, as the scanner sees the face. Positive: turned to the subject's left, chin up, head to their right."""

    yaw: float
    pitch: float
    roll: float

    def rotation(self) -> Floats:
        """The 3 × 3 from face axes to camera axes. Roll comes last, so a scanner on its side changes roll alone."""
        (cy, sy), (cp, sp), (cr, sr) = (
            (math.cos(angle), math.sin(angle)) for angle in map(math.radians, (self.yaw, self.pitch, self.roll))
        )
        yaw = np.array([[cy, 0, sy], [0, 1, 0], [-sy, 0, cy]])
        pitch = np.array([[1, 0, 0], [0, cp, sp], [0, -sp, cp]])
        roll = np.array([[cr, -sr, 0], [sr, cr, 0], [0, 0, 1]])
        return _FACING @ roll @ pitch @ yaw

    @classmethod
    def of(cls, rotation: Floats) -> "Pose":
        """The inverse of `rotation()`."""
        turn = _FACING @ rotation
        yaw, pitch = math.atan2(-turn[2, 0], turn[2, 2]), -math.asin(min(max(turn[2, 1], -1.0), 1.0))
        return cls(*map(math.degrees, (yaw, pitch, math.atan2(-turn[0, 1], turn[1, 1]))))


class Quality(msgspec.Struct, frozen=True):
    """How fit the scan is for naming its face, from 0 to 1, and what the subject can do to better it."""

    score: float
    advice: list[str]


@dataclass(frozen=True)
class Face:
    """Points are millimetres in the scan's own axes.

    `transform` is the rigid 4 × 4 from face axes to the scan's. `extent` is the box (min, max) around the face.
    `surface` is what was measured within `SURFACE_RADIUS_MM` of the face, held in face axes: all that verification
    needs, and what the gallery keeps.
    """

    score: float
    landmarks: dict[str, Point]
    pose: Pose
    quality: Quality
    extent: tuple[Point, Point]
    transform: Floats
    surface: RangeImage
