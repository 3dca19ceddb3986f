"""Refines a rough pose to exact landmarks, by fitting the face model."""

from functools import cache

import numpy as np

from nasion.pipeline import models
from nasion.pipeline.geometry.face_model import POSE, Fit, Step, face_model
from nasion.pipeline.geometry.stretch import misfit, stretched_fit
from nasion.pipeline.range_image import RangeImage
from nasion.pipeline.support.arrays import Floats

# The first step has few modes and tolerates outliers. The last has all the modes and is strict.
_STEPS = Step(12, 3.7, 9.0), Step(32, 1.5, 4.0), Step(56, 0.75, 2.5)
# Measuring a face's size takes time, so it is done only where the fitted shape is both large or small, and far from
# the scan: where its log size times its mean distance in millimetres exceeds this.
_SUSPECT_MM = 0.18
# The size of a face that is turned by over 50° cannot be told from the hair behind it.
_MEASURABLE_COSINE = 0.64
# A stretch is believed only if it leaves less than this share of the misfit.
_CLEARLY_BETTER = 0.82
# The model's own modes cover faces up to this log size away from the mean.
_SIZE_WITHIN_MODES = 0.15


def fit_face(image: RangeImage, to_camera: Floats) -> Fit:
    """Fit the face model. `to_camera` is a 4 × 4 guess at the face's axes, good to about 10 mm and 15°.

    The fit has a stretch only if the face is far from an adult's in size or proportions.
    """
    model = face_model()
    fit = model.fit(image, to_camera, _STEPS)
    if fit.towards_scanner()[2] < _MEASURABLE_COSINE:
        return fit
    distances_mm = np.minimum(np.abs(fit.offsets_mm[~np.isnan(fit.offsets_mm)]), 10)
    if abs(_size_per_mode() @ fit.coefficients) * distances_mm.sum() <= _SUSPECT_MM * len(distances_mm):
        return fit
    rough = stretched_fit(image, to_camera)
    if abs(rough.stretch.size) < _SIZE_WITHIN_MODES and abs(rough.stretch.depth) < 2 * _SIZE_WITHIN_MODES:
        return fit
    stretched = model.fit(image, rough.to_camera, _STEPS, stretch=rough.stretch)
    return stretched if misfit(stretched) < _CLEARLY_BETTER * misfit(fit) else fit


def fitted_landmarks(fit: Fit) -> Floats:
    """The `LANDMARKS` (9, 3) in camera axes."""
    arrays = models.load("landmarks")
    shifts = fit.coefficients @ arrays["landmark_modes"].reshape(len(fit.coefficients), -1)
    return fit.placed(arrays["landmarks"] + shifts.reshape(-1, 3))


@cache
def _size_per_mode() -> Floats:
    """How much each mode adds to the log size of a face that is seen from the front."""
    model = face_model()
    columns = np.c_[model.stretch_columns(np.eye(4)), model.jacobian[:, :POSE]]
    weighted = columns.T * model.trust * model.normals[:, 2].clip(0)
    return np.linalg.solve(weighted @ columns, weighted @ model.jacobian[:, POSE:])[0]
