"""Placing the landmarks of the nose and eyes more exactly on a laser-grade scan.

The detector's model covers the whole face coarsely. This one covers only the nose and eyes, in finer detail.
"""

from functools import cache

import numpy as np

from nasion.pipeline import models
from nasion.pipeline.geometry.face_model import FaceModel, Fit, Step
from nasion.pipeline.range_image import RangeImage
from nasion.pipeline.support.arrays import Floats, rigid

# The nose tip, the nasion and the four eye corners come first among the `LANDMARKS`.
UPPER_LANDMARKS = 6
# A scan is fine enough if half of it lies this near the coarse model. A depth camera's noise alone is larger.
_FINE_MM = 0.7
# The noise and the outlier distance of each step, in millimetres.
_STEPS = ((2.0, 3.0), (1.0, 2.0), (0.6, 1.2), (0.5, 1.0))


@cache
def _model() -> FaceModel:
    return FaceModel(models.load("template_upper_face"))


def refined_landmarks(image: RangeImage, coarse: Fit, landmarks: Floats) -> Floats:
    """Improve the `LANDMARKS` (9, 3) that the `coarse` fit gave, in camera axes, if the scan is fine enough."""
    offsets_mm = np.abs(coarse.offsets_mm)
    if 2 * np.count_nonzero(offsets_mm < _FINE_MM) <= np.count_nonzero(offsets_mm >= 0):
        return landmarks
    arrays = models.load("template_upper_face")
    to_camera = rigid(coarse.to_camera[:3, :3], landmarks[0])
    steps = tuple(Step(len(arrays["modes"]), noise_mm, outlier_mm) for noise_mm, outlier_mm in _STEPS)
    fit = _model().fit(image, to_camera, steps, stretch=coarse.stretch)
    upper = arrays["landmarks"] + np.tensordot(fit.coefficients, arrays["landmark_modes"], 1)
    return np.concatenate([fit.placed(upper), landmarks[UPPER_LANDMARKS:]])
