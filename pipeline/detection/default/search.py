"""The default detector: protrusions, a cascade of networks, then a fitted face model."""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np

from nasion.pipeline import models
from nasion.pipeline.detection.default.cascade import GLANCE_LOGIT, SIEVE_LOGIT, Candidates, Cascade, Guesses
from nasion.pipeline.detection.default.noses import protrusions
from nasion.pipeline.detection.describe import describe_face
from nasion.pipeline.detection.fine_landmarks import refined_landmarks
from nasion.pipeline.detection.landmarks import fit_face, fitted_landmarks
from nasion.pipeline.detection.quality import agreement, assess
from nasion.pipeline.face import LANDMARKS, SAME_FACE_MM, Face
from nasion.pipeline.geometry.face_model import Fit
from nasion.pipeline.geometry.resolution import LASER_NOISE_MM, resolution
from nasion.pipeline.range_image import RangeImage
from nasion.pipeline.support.arrays import Flags, Floats, rigid

# A face needs these log odds from the look, and this share of its middle on the fitted model.
FACE_LOGIT = 2.0
_LEAST_AGREEMENT = 0.55
_GLASSES_LOGIT = 1.0
_SAME_GUESS_MM = 20.0
# Once a face is found, a spare gets a glance only if it is among this many best candidates.
_CANDIDATES_BESIDE_A_FACE = 8
# What lies this near a nose tip, across the line of sight, is that person's hair, neck and shoulders.
_OWN_SURROUNDINGS_MM = 220.0
# The look learned from guesses that are about this good, so a face that has moved or leant further is searched for.
_STAYED_MM = 15.0
_STAYED_COSINE = math.cos(math.radians(15))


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
    """Run every stage on an image."""
    cascade = _cascade()
    points = protrusions(image)
    sieved = cascade.sieve(image, points)
    passed = sieved.logits > SIEVE_LOGIT
    glanced, looked = _guesses(image, sieved, passed)
    # Spare candidates rescue a face that the sieve missed. Once a face is found, only the very best of them get a
    # glance, and none that lie on that person.
    spares = ~passed
    if len(looked.tips):
        spares[_CANDIDATES_BESIDE_A_FACE:] = False
    for tip in looked.tips if spares.any() else ():
        beside = sieved.points[:, :2] * (tip[2] / sieved.points[:, 2:]) - tip[:2]
        spares &= np.hypot(*beside.T) > _OWN_SURROUNDINGS_MM
    if spares.any():
        more_glanced, more_looked = _guesses(image, sieved, spares)
        glanced = glanced.joined(more_glanced)
        looked = looked.joined(more_looked).best_apart(FACE_LOGIT, SAME_FACE_MM)
    return Stages(points, sieved.points, glanced, looked, _fits(image, looked))


def _fits(image: RangeImage, looked: Guesses) -> list[Fit]:
    return [fit_face(image, rigid(turn, tip)) for turn, tip in zip(looked.rotations, looked.tips, strict=True)]


def _guesses(image: RangeImage, sieved: Candidates, chosen: Flags) -> tuple[Guesses, Guesses]:
    """What passes the glance, and then the look, of the chosen candidates."""
    cascade = _cascade()
    glanced = cascade.glance(image, sieved.points[chosen], sieved.up[chosen]).best_apart(GLANCE_LOGIT, _SAME_GUESS_MM)
    return glanced, cascade.look(image, glanced.tips, glanced.rotations[:, :, 1]).best_apart(FACE_LOGIT, SAME_FACE_MM)


def find_faces(image: RangeImage) -> list[Face]:
    """Every face in a range image."""
    found = stages(image)
    return _faces(image, found.looked, found.fits)


def follow_face(image: RangeImage, to_camera: Floats) -> list[Face]:
    """The face that an earlier frame showed at `to_camera`, if it has hardly moved. It needs no glance."""
    tip, up = to_camera[:3, 3], to_camera[:3, 1]
    looked = _cascade().look(image, tip[None], up[None])
    has_stayed = math.dist(looked.tips[0], tip) < _STAYED_MM and looked.rotations[0, :, 1] @ up > _STAYED_COSINE
    return _faces(image, looked, _fits(image, looked)) if has_stayed and looked.logits[0] > FACE_LOGIT else []


def _faces(image: RangeImage, looked: Guesses, fits: list[Fit]) -> list[Face]:
    faces = []
    for fit, logit, glasses_logit in zip(fits, looked.logits, looked.glasses_logits, strict=True):
        if agreement(fit) < _LEAST_AGREEMENT:
            continue
        measured = resolution(image, fit.to_camera)
        points = fitted_landmarks(fit)
        if measured.noise_mm < LASER_NOISE_MM:
            points = refined_landmarks(image, fit, points)
        to_camera = rigid(fit.to_camera[:3, :3], points[0])
        landmarks = dict(zip(LANDMARKS, points, strict=True))
        quality = assess(image, fit, measured, glasses=bool(glasses_logit > _GLASSES_LOGIT))
        faces.append(describe_face(image, to_camera, landmarks, 1 / (1 + math.exp(-logit)), quality))
    return faces
