"""From a rough pose to exact landmarks, by fitting the face model."""

from functools import cache

import numpy as np

from nasion.pipeline import models
from nasion.pipeline.geometry.face_model import FaceModel, Fit
from nasion.pipeline.range_image import RangeImage
from nasion.pipeline.support.arrays import Floats, transformed

# Modes, noise (mm) and outlier distance (mm) of each step: stiff and tolerant first, supple and strict last.
_SCHEDULE = ((12, 3.7, 9.0), (32, 1.5, 4.0), (56, 0.75, 2.5))


@cache
def face_model() -> FaceModel:
    return FaceModel(models.load("landmarks"))


def fit_face(image: RangeImage, to_camera: Floats) -> Fit:
    """`to_camera` is a 4 × 4 guess at the face's axes, good to about 10 mm and 15°."""
    model = face_model()
    fit = model.observe(image, to_camera, np.zeros(0))
    for modes, noise_mm, outlier_mm in _SCHEDULE:
        fit = model.step(image, fit, model.weights(fit, noise_mm, outlier_mm), modes)
    return fit


def fitted_landmarks(fit: Fit) -> Floats:
    """The `LANDMARKS` (9, 3) in camera axes."""
    arrays = models.load("landmarks")
    shifts = fit.coefficients @ arrays["landmark_modes"].reshape(len(fit.coefficients), -1)
    return transformed(arrays["landmarks"] + shifts.reshape(-1, 3), fit.to_camera)
