"""A face found in a scan.

Face axes: the origin is the nose tip, +x the subject's left, +y up, +z out of the face.
"""

import math
from dataclasses import dataclass, field
from typing import Annotated

import msgspec
import numpy as np
from msgspec import Meta

from nasion.pipeline.range_image import RangeImage
from nasion.pipeline.scan import Scan
from nasion.pipeline.support.arrays import Floats, Point
from nasion.pipeline.support.notebook import FaceViews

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
# A face's surface is what lies within this radius of this point, in face axes.
SURFACE_RADIUS_MM = 140.0
FACE_MIDDLE = np.array([0, 5, -45.0])
# No two noses come closer, so guesses within this are of one face.
SAME_FACE_MM = 60.0
# An upright face that looks straight into the camera.
_FACING = np.diag([1.0, -1.0, -1.0])


class Pose(msgspec.Struct, frozen=True):
    """Which way a face points, in degrees, as the scanner sees it."""

    yaw: Annotated[float, Meta(description="Positive when the head is turned to the subject's left.")]
    pitch: Annotated[float, Meta(description="Positive when the chin is up.")]
    roll: Annotated[float, Meta(description="Positive when the head leans to the subject's right.")]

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


class Fault(msgspec.Struct, frozen=True):
    """Why a face may be neither named nor enrolled, however clearly it was scanned."""

    kind: Annotated[str, Meta(description="A fixed word for programs: `too_small`, `too_large` or `distorted`.")]
    message: Annotated[str, Meta(description="A sentence that says what is wrong and names the likely cause.")]


class Fitness(msgspec.Struct, frozen=True):
    """Whether a scan is fit for measuring the face in a study. The pose plays no part in it."""

    fit: Annotated[bool, Meta(description="True when there are no defects.")]
    defects: Annotated[list[str], Meta(description="Any of `holes`, `cover`, `movement` and `scale`.")]
    holes: Annotated[float, Meta(description="The share of the face in the scanner's sight that was not measured.")]
    cover: Annotated[float, Meta(description="The share of it that lies behind something, such as a hand.")]
    movement_mm: Annotated[float, Meta(description="How far the head swayed during the scan.")]


class Quality(msgspec.Struct, frozen=True):
    """How good a scan of a face is, and what the subject can do to improve it."""

    score: Annotated[float, Meta(description="How fit the scan is for naming the face, from 0 to 1.")]
    advice: Annotated[list[str], Meta(description="What to do before scanning again, most important first.")]
    fault: Annotated[Fault | None, Meta(description="Set when the face may be neither named nor enrolled.")] = None
    fitness: Annotated[Fitness | None, Meta(description="Fitness for study, or null in an old result.")] = None


@dataclass(frozen=True)
class Face(FaceViews):
    """One face of a scan: where it is, how it is posed and how well it was scanned. Points are in the scan's axes.

    `transform` is the rigid 4 × 4 from face axes to the scan's. `extent` is the box (min, max) around the face.
    `surface` is what was measured within `SURFACE_RADIUS_MM` of the face, held in face axes: all that verification
    needs, and what the gallery keeps. `scan` is the scan that the face was found in.
    """

    score: float
    landmarks: dict[str, Point]
    pose: Pose
    quality: Quality
    extent: tuple[Point, Point]
    transform: Floats
    surface: RangeImage
    scan: Scan | None = field(default=None, compare=False)

    @property
    def nose_tip(self) -> Point:
        return self.landmarks["nose_tip"]

    def __repr__(self) -> str:
        x, y, z = self.nose_tip
        return (
            f"Face(nose at ({x:z.0f}, {y:z.0f}, {z:z.0f}) mm, yaw {self.pose.yaw:z.0f}°, "
            f"pitch {self.pose.pitch:z.0f}°, roll {self.pose.roll:z.0f}°, quality {self.quality.score:.2f})"
        )
