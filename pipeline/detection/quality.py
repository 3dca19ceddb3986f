"""How fit a scan is for naming its face, and what its subject can do about it."""

import math
from functools import cache

import numpy as np

from nasion.pipeline.detection.landmarks import face_model
from nasion.pipeline.face import Quality
from nasion.pipeline.geometry.face_model import POSE, STEEPEST_COSINE, Fit
from nasion.pipeline.range_image import RangeImage
from nasion.pipeline.support.arrays import Flags, transformed

# A scan further than this outside the fitted face shows something in front of it.
COVERED_MM = 7.0
_ADVISED_BELOW = 0.85
_BANDS_MM = np.arange(-90, 91, 30, dtype=np.float32)
_SWAY_PRIOR = np.full(len(_BANDS_MM), 3.0**-2)
_YIELDING_MODES = 28


@cache
def _middle() -> Flags:
    """The model's points between brows and chin."""
    x, y, _ = face_model().points.T
    return np.hypot(x / 58, (y + 5) / 72) < 1


def agreement(fit: Fit) -> float:
    """The share of the middle of the face, where the scan has it, that lies on the model."""
    offsets = np.abs(fit.offsets_mm[_middle()])
    return float(np.count_nonzero(offsets < 4) / (np.count_nonzero(offsets >= 0) or 1))


def sway_mm(fit: Fit) -> float:
    """How far the head swayed sideways during a laser's sweep: the spread of a shift that varies down the image.

    Faces are nearly symmetric, so no face's shape explains such a shift. Nodding cannot be told from shape.
    """
    model = face_model()
    used = np.flatnonzero((np.abs(fit.offsets_mm) < 3) & (model.trust > 0.9) & (fit.cosines > 0.4))
    if len(used) < 60:
        return 0.0
    offsets, down = fit.offsets_mm[used], model.points[used] @ fit.to_camera[1, :3].astype(np.float32)
    noise_mm = float(np.abs(offsets).mean()) + 0.01
    bands = np.exp(-np.square((down[:, None] - _BANDS_MM) / 24))
    # The pose and the strongest modes may give way; the rest hardly look like a sway.
    rows = np.concatenate([bands * model.normals[used, :1], model.jacobian[used, : POSE + _YIELDING_MODES]], axis=1)
    prior = np.concatenate([_SWAY_PRIOR, model.prior[: POSE + _YIELDING_MODES]]) * (3.6 * noise_mm) ** 2
    pull = offsets @ rows
    pull[-_YIELDING_MODES:] -= (3.6 * noise_mm) ** 2 * fit.coefficients[:_YIELDING_MODES]
    step = np.linalg.solve(rows.T @ rows + np.diag(prior), pull)
    sway, down = bands @ step[: len(_BANDS_MM)], down - down.mean()
    # A steady drift is only a roll; and noise alone looks like some sway.
    return float(np.std(sway - down * (sway @ down) / (down @ down + 1))) / max(noise_mm / 0.75, 1)


def assess(image: RangeImage, fit: Fit, glasses: bool) -> Quality:
    """The score is the product of one mark for each thing that can go wrong; a low mark gives advice."""
    left, up, forward = fit.towards_scanner()
    yaw, pitch = math.degrees(math.atan2(-left, forward)), math.degrees(math.asin(max(min(-up, 1), -1)))
    pixel_mm = fit.to_camera[2, 3] / min(image.camera.fx, image.camera.fy)
    facing = _middle() & (fit.cosines > STEEPEST_COSINE)
    offsets, count = fit.offsets_mm[facing], np.count_nonzero(facing) or 1
    pixels = image.camera.project(transformed(face_model().points[facing], fit.to_camera))
    outside = np.count_nonzero(((pixels < 0) | (pixels > image.depth_mm.shape[::-1])).any(axis=1)) / count
    hidden = np.count_nonzero(~(offsets < COVERED_MM)) / count - outside
    marks = [
        ("turn right" if yaw > 0 else "turn left", _mark(abs(yaw), 15, 45, 75)),
        ("chin down" if pitch > 0 else "chin up", _mark(abs(pitch), 15, 38, 65)),
        ("move closer", _mark(pixel_mm, 3.0, 4.8, 7.0)),
        ("move to the middle of the view", _mark(outside, 0.01, 0.15, 0.5)),
        ("remove glasses" if glasses else "uncover your face", min(_mark(hidden, 0.15, 0.35, 0.7), 1 - 0.25 * glasses)),
        ("hold still", _mark(sway_mm(fit) * forward**2, 0.55, 1.1, 2.3)),
    ]
    advice = [advice for advice, mark in sorted(marks, key=lambda pair: pair[1]) if mark < _ADVISED_BELOW]
    return Quality(math.prod(mark for _, mark in marks), advice)


def _mark(fault: float | np.floating, harmless: float, halving: float, ruinous: float) -> float:
    if fault <= harmless:
        return 1.0
    return float(np.interp(fault, (harmless, halving, ruinous), (1, 0.5, 0.05)))
