"""The default detector: protrusions, a cascade of networks, then a fitted face model."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from nasion.pipeline import models
from nasion.pipeline.detection.default.cascade import GLANCE_LOGIT, Cascade, Guesses
from nasion.pipeline.detection.default.noses import protrusions
from nasion.pipeline.detection.describe import describe_face
from nasion.pipeline.detection.fine_landmarks import refined_landmarks
from nasion.pipeline.detection.landmarks import fit_face, fitted_landmarks
from nasion.pipeline.detection.overlap import SAME_FACE_MM
from nasion.pipeline.detection.quality import agreement, assess
from nasion.pipeline.face import LANDMARKS, Face
from nasion.pipeline.geometry.face_model import Fit
from nasion.pipeline.range_image import RangeImage
from nasion.pipeline.support.arrays import Floats, rigid

FACE_LOGIT = 2.0
_LEAST_AGREEMENT = 0.55


@dataclass(frozen=True)
class Stages:
    """What each stage lets through, in camera axes. `fits` go with the rows of `looked`."""

    protrusions: Floats
    sieved: Floats
    glanced: Guesses
    looked: Guesses
    fits: list[Fit]


@cache
def _cascade() -> Cascade:
    return Cascade(models.load("detector"))


def stages(image: RangeImage) -> Stages:
    cascade, points = _cascade(), protrusions(image)
    sieved, up = cascade.sieve(image, points)
    glanced = cascade.glance(image, sieved, up).best_apart(GLANCE_LOGIT, 20)
    looked = cascade.look(image, glanced).best_apart(FACE_LOGIT, SAME_FACE_MM)
    fits = [fit_face(image, rigid(turn, tip)) for turn, tip in zip(looked.rotations, looked.tips, strict=True)]
    return Stages(points, sieved, glanced, looked, fits)


def find_faces(image: RangeImage) -> list[Face]:
    found, faces = stages(image), []
    for fit, logit, glasses_logit in zip(found.fits, found.looked.logits, found.looked.glasses_logits, strict=True):
        if agreement(fit) < _LEAST_AGREEMENT:
            continue
        points = refined_landmarks(image, fit, fitted_landmarks(fit))
        to_camera, landmarks = rigid(fit.to_camera[:3, :3], points[0]), dict(zip(LANDMARKS, points, strict=True))
        quality = assess(image, fit, glasses=bool(glasses_logit > 1))
        faces.append(describe_face(image, to_camera, landmarks, 1 / (1 + np.exp(-logit)), quality))
    return faces
