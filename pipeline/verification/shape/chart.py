"""Lays a scan out on a square grid of the face model's points, in which a cell is the same place on every face."""

from typing import NamedTuple

import numpy as np

from nasion.pipeline.geometry.face_model import POSE, FaceModel, Step
from nasion.pipeline.geometry.resolution import resolution
from nasion.pipeline.range_image import RangeImage
from nasion.pipeline.support.arrays import Floats, inverted

SIDE = 52
IDENTITY_MODES = 64
CHANNELS = 9
_STEPS = Step(16, 4.5, 10.0), Step(84, 3.0, 6.0), Step(84, 3.0, 5.0)
# Each cell averages the scan over this distance.
_SPREAD_MM = 2.0
# Where each cell lies, from the midline outwards and from top to bottom.
_PLACES = np.stack(np.meshgrid(np.abs(np.linspace(-2, 2, SIDE)) - 1, np.linspace(-1, 1, SIDE)), axis=-1)


class Chart(NamedTuple):
    """A scan on the grid.

    `relief_mm` (SIDE²,) is the scan's height over the mean face. `closeness` (SIDE²,) is 1 where the scan lies on the
    fitted face, and 0 where it is far off or missing. `clues` (SIDE, SIDE, CHANNELS) are the inputs from which a
    network judges each cell. `detail_mm` is the distance between the scan's independent measurements, and
    `towards_scanner` the unit vector from the face to the scanner: left, up and forward.
    """

    relief_mm: Floats
    closeness: Floats
    clues: Floats
    detail_mm: float
    towards_scanner: tuple[float, float, float]


def chart(model: FaceModel, surface: RangeImage, is_quick: bool = False) -> Chart:
    """The chart of a `Face.surface`. A quick one leaves out the last step of the fit, which moves it least."""
    fit = model.fit(surface, inverted(surface.transform), _STEPS[:-1] if is_quick else _STEPS, _SPREAD_MM)
    seen = ~np.isnan(fit.offsets_mm)
    offsets = np.where(seen, fit.offsets_mm, 0)
    coefficients = fit.coefficients.astype(np.float32)
    identity = model.jacobian[:, POSE : POSE + IDENTITY_MODES] @ coefficients[:IDENTITY_MODES]
    expression = model.jacobian[:, POSE + IDENTITY_MODES :] @ coefficients[IDENTITY_MODES:]
    relief = identity + expression + np.clip(offsets, -20, 20)
    detail_mm = resolution(surface, fit.to_camera).detail_mm
    clues = np.empty((SIDE, SIDE, CHANNELS), np.float32)
    flat = clues.reshape(-1, CHANNELS)
    for channel, (values, scale_mm) in enumerate([(offsets, 1.5), (offsets, 12), (relief, 6), (expression, 3)]):
        flat[:, channel] = 3 * values / (np.abs(values) + scale_mm)
    flat[:, 4] = seen
    flat[:, 5] = fit.cosines
    flat[:, 6] = np.log(np.clip(detail_mm, 1.37, 6.8) / 2.5)
    clues[..., 7:] = _PLACES
    closeness = seen * model.trust / (1 + np.square(offsets / 5))
    return Chart(relief, closeness, clues, detail_mm, fit.towards_scanner())
