"""A scan laid out on the face model's square grid of points, where every cell is the same place on every face."""

import math
from typing import NamedTuple

import numpy as np

from nasion.pipeline.geometry.face_model import POSE, FaceModel, Step
from nasion.pipeline.range_image import RangeImage
from nasion.pipeline.support.arrays import Floats, inverted

SIDE = 52
IDENTITY_MODES = 64
CHANNELS = 9
_STEPS = Step(16, 4.5, 10.0), Step(84, 3.0, 6.0), Step(84, 3.0, 5.0)
_SPREAD_MM = 2.0
_PLACES = np.stack(np.meshgrid(np.abs(np.linspace(-2, 2, SIDE)) - 1, np.linspace(-1, 1, SIDE)), axis=-1)


class Chart(NamedTuple):
    """`relief_mm` (SIDE²,) is the scan's height over the mean face. `clues` (SIDE, SIDE, CHANNELS) tell how good it is.

    `closeness` (SIDE²,) is 1 where the scan lies on the fitted face, and 0 where it is far off or missing.
    `turn_degrees` is how far the face points away from the scanner.
    """

    relief_mm: Floats
    closeness: Floats
    clues: Floats
    pixel_mm: float
    turn_degrees: float


def chart(model: FaceModel, surface: RangeImage) -> Chart:
    fit = model.fit(surface, inverted(surface.transform), _STEPS, _SPREAD_MM)
    seen = ~np.isnan(fit.offsets_mm)
    offsets, coefficients = np.where(seen, fit.offsets_mm, 0), fit.coefficients.astype(np.float32)
    identity = model.jacobian[:, POSE : POSE + IDENTITY_MODES] @ coefficients[:IDENTITY_MODES]
    expression = model.jacobian[:, POSE + IDENTITY_MODES :] @ coefficients[IDENTITY_MODES:]
    relief = identity + expression + np.clip(offsets, -20, 20)
    pixel_mm = fit.to_camera[2, 3] / surface.camera.fx
    clues = np.empty((SIDE, SIDE, CHANNELS), np.float32)
    flat = clues.reshape(-1, CHANNELS)
    for channel, (values, scale_mm) in enumerate([(offsets, 1.5), (offsets, 12), (relief, 6), (expression, 3)]):
        flat[:, channel] = 3 * values / (np.abs(values) + scale_mm)
    flat[:, 4], flat[:, 5] = seen, fit.cosines
    flat[:, 6] = np.log(np.clip(pixel_mm, 1.37, 6.8) / 2.5)
    clues[..., 7:] = _PLACES
    left, up, forward = fit.towards_scanner()
    turn_degrees = math.degrees(math.atan2(math.hypot(left, up), forward))
    return Chart(relief, seen * model.trust / (1 + np.square(offsets / 5)), clues, pixel_mm, turn_degrees)
