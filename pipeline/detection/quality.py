"""Judges a scan of a face: how fit it is for naming and for study, and what its subject can do to improve it."""

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from nasion.pipeline.face import Fitness, Quality
from nasion.pipeline.geometry.face_model import POSE, STEEPEST_COSINE, Fit, face_model
from nasion.pipeline.geometry.least_squares import normal_equations, updated
from nasion.pipeline.geometry.resolution import Resolution
from nasion.pipeline.geometry.stretch import fault_of
from nasion.pipeline.range_image import RangeImage
from nasion.pipeline.support.arrays import Flags, Floats

# A scan further than this outside the fitted face shows something in front of it.
COVERED_MM = 7.0
_ADVISED_BELOW = 0.85
# Sway is measured as a sideways shift in each of these bands down the image, with a prior spread of 3 mm.
_BANDS_MM = np.arange(-90, 91, 30, dtype=np.float32)
_SWAY_PRIOR = np.full(len(_BANDS_MM), 3.0**-2)
# Only the pose and this many of the strongest modes can look like a sway.
_MODES_LIKE_SWAY = 28
# Only depth cameras are this noisy, and they take a whole frame at once.
_NOISE_THAT_HIDES_SWAY_MM = 1.0
# The limits of a scan that is fit for study: two shares of the face, and millimetres.
_MOST_HOLES = 0.2
_MOST_COVER = 0.025
_MOST_SWAY_MM = 0.75
# Scanners lose steep slopes, so a hole counts only where the face is turned to the scanner by more than this cosine.
_SQUARELY_COSINE = 0.45
# A face that is turned by over 25° hides its own far cheek, so cover is looked for only on its near half.
_TURNED_SINE = 0.42


class _Regions(NamedTuple):
    """Which of the model's points lie in the middle of the face, and which anywhere below the brows."""

    middle: Flags
    below_brows: Flags


@cache
def _regions() -> _Regions:
    model = face_model()
    x, y, _ = model.points.T
    return _Regions(np.hypot(x / 58, (y + 5) / 72) < 1, (model.trust > 0.9) & (y < 45))


def agreement(fit: Fit) -> float:
    """The share of the middle of the face, where the scan has it, that lies on the model."""
    offsets = np.abs(fit.offsets_mm[_regions().middle])
    return float(np.count_nonzero(offsets < 4) / (np.count_nonzero(offsets >= 0) or 1))


def assess(image: RangeImage, fit: Fit, resolution: Resolution, glasses: bool) -> Quality:
    """The quality of a fitted face.

    The score is the product of one mark for each thing that can go wrong, and a low mark gives its advice.
    """
    left, up, forward = fit.towards_scanner()
    yaw = math.degrees(math.atan2(-left, forward))
    pitch = math.degrees(math.asin(max(min(-up, 1), -1)))
    detail_mm, noise_mm = resolution
    outside, hidden = _unseen_shares(image, fit)
    sway = sway_mm(fit) * forward**2 if noise_mm < _NOISE_THAT_HIDES_SWAY_MM else 0.0
    marks = [
        ("turn right" if yaw > 0 else "turn left", _mark(abs(yaw), 15, 45, 75)),
        ("chin down" if pitch > 0 else "chin up", _mark(abs(pitch), 15, 38, 65)),
        ("move closer", min(_mark(detail_mm, 3.0, 4.8, 7.0), _mark(noise_mm, 2.6, 4.5, 8.0))),
        ("move to the middle of the view", _mark(outside, 0.01, 0.15, 0.5)),
        ("remove glasses" if glasses else "uncover your face", min(_mark(hidden, 0.15, 0.35, 0.7), 1 - 0.25 * glasses)),
        ("hold still", _mark(sway, 0.55, 1.1, 2.3)),
    ]
    advice = [advice for advice, mark in sorted(marks, key=lambda pair: pair[1]) if mark < _ADVISED_BELOW]
    fault = fault_of(fit.stretch) if any(fit.stretch) else None
    holes, cover = _holes_and_cover(fit)
    found = {
        "holes": holes > _MOST_HOLES,
        "cover": cover > _MOST_COVER or glasses,
        "movement": sway > _MOST_SWAY_MM,
        "scale": fault is not None,
    }
    defects = [defect for defect, is_found in found.items() if is_found]
    fitness = Fitness(not defects, defects, round(holes, 3), round(cover, 3), round(float(sway), 2))
    return Quality(math.prod(mark for _, mark in marks), advice, fault, fitness)


def sway_mm(fit: Fit) -> float:
    """How far the head swayed sideways during a laser's sweep: the spread of a shift that varies down the image.

    Faces are nearly symmetric, so no face's shape explains such a shift. Nodding cannot be told from shape.
    """
    model = face_model()
    distances = np.abs(fit.offsets_mm)
    used = (distances < 3) & (model.trust > 0.9) & (fit.cosines > 0.4)
    count = np.count_nonzero(used)
    if count < 60:
        return 0.0
    noise_mm = float(distances[used].sum()) / count + 0.01
    down = model.points @ fit.to_camera[1, :3].astype(np.float32)
    bands = np.exp(-np.square((down[:, None] - _BANDS_MM) / 24))
    unknowns = POSE + _MODES_LIKE_SWAY
    weights = used * np.float32((3.6 * noise_mm) ** -2)
    equations = normal_equations(model.jacobian, unknowns, fit.offsets_mm, weights, bands * model.normals[:, :1])
    current = np.concatenate([np.zeros(len(_BANDS_MM) + POSE), fit.coefficients[:_MODES_LIKE_SWAY]])
    shifts = updated(current, equations, np.concatenate([_SWAY_PRIOR, model.prior[:unknowns]]))[: len(_BANDS_MM)]
    sway = _centred((bands @ shifts.astype(np.float32))[used])
    down = _centred(down[used])
    # A steady drift down the image is only a roll of the head, so it is taken out.
    variance = (sway @ sway - (sway @ down) ** 2 / (down @ down + 1)) / count
    # Noise alone looks like some sway, so a noisy scan's is scaled down.
    return math.sqrt(max(float(variance), 0)) / max(noise_mm / 0.75, 1)


def _centred(values: Floats) -> Floats:
    return values - values.sum() / len(values)


def _unseen_shares(image: RangeImage, fit: Fit) -> tuple[float, float]:
    """The shares of the middle of the face that are outside the image, and inside it but missing or covered."""
    facing = _regions().middle & (fit.cosines > STEEPEST_COSINE)
    count = np.count_nonzero(facing) or 1
    unseen = np.count_nonzero(facing & ~(fit.offsets_mm < COVERED_MM))
    if unseen <= 0.01 * count:
        return 0.0, float(unseen / count)
    x, y, z = fit.placed(face_model().points[facing & np.isnan(fit.offsets_mm)]).T
    camera = image.camera
    rows, columns = image.depth_mm.shape
    beside = np.abs(x / z * camera.fx + (camera.cx - columns / 2)) > columns / 2
    outside = np.count_nonzero(beside | (np.abs(y / z * camera.fy + (camera.cy - rows / 2)) > rows / 2))
    return float(outside / count), float((unseen - outside) / count)


def _holes_and_cover(fit: Fit) -> tuple[float, float]:
    """Of the face below the brows that is turned to the scanner, the shares that are missing and covered."""
    region = _regions().below_brows
    squarely = region & (fit.cosines > _SQUARELY_COSINE)
    holes = np.count_nonzero(squarely & np.isnan(fit.offsets_mm)) / (np.count_nonzero(squarely) or 1)
    in_sight = np.count_nonzero(region & (fit.cosines > STEEPEST_COSINE))
    left = fit.towards_scanner()[0]
    if abs(left) > _TURNED_SINE:
        region = region & (face_model().points[:, 0] * left > 0)
    covered = np.flatnonzero(region & (fit.offsets_mm > COVERED_MM))
    if not len(covered):
        return float(holes), 0.0
    # The nose hides part of a cheek or lip, which is no cover.
    along_sight = (fit.offsets_mm[covered] / fit.cosines[covered])[:, None] * fit.towards_scanner()
    x, y, z = (face_model().points[covered] + along_sight).T
    by_nose = np.count_nonzero((np.abs(x) < 24) & (np.abs(y - 15) < 35) & (z < 6))
    return float(holes), float((len(covered) - by_nose) / in_sight)


def _mark(amount: float, harmless: float, halving: float, ruinous: float) -> float:
    """1 up to the `harmless` amount of a flaw, 0.5 at the `halving` amount, and 0.05 from the `ruinous` one."""
    if amount <= harmless:
        return 1.0
    return float(np.interp(amount, (harmless, halving, ruinous), (1, 0.5, 0.05)))
