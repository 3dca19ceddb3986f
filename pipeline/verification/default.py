"""The default verifier: the likelihood ratio that two scans fit one face."""

import hashlib
import math
from typing import Any

import numpy as np

from nasion.pipeline import models
from nasion.pipeline.arrays import Floats, Ints, inverted
from nasion.pipeline.fitting import POSE, FaceModel
from nasion.pipeline.range_image import RangeImage

K = 64
_SCHEDULE = ((12, 5, 12), (40, 3, 8), (116, 2.5, 6), (116, 2.5, 5))
_UPPER = np.triu_indices(K)


def _opened(packed: Floats) -> tuple[Floats, Floats]:
    precision = np.zeros((*packed.shape[:-1], K, K))
    precision[..., _UPPER[0], _UPPER[1]] = precision[..., _UPPER[1], _UPPER[0]] = packed[..., K:]
    return precision + np.eye(K), packed[..., :K].astype(float)


def _log_evidence(packed: Floats) -> Floats:
    precision, pull = _opened(packed)
    return ((np.linalg.solve(precision, pull[..., None])[..., 0] * pull).sum(-1) - np.linalg.slogdet(precision)[1]) / 2


class DefaultVerifier:
    def __init__(self, arrays: dict[str, Any] | None = None) -> None:
        arrays = models.load("verifier") | (arrays or {})
        self._model, self._sensor_mean = FaceModel(arrays), arrays["sensor_mean"]
        self.model_id = "default-" + hashlib.sha256(arrays["modes"].tobytes()).hexdigest()[:12]

    def template(self, surface: RangeImage) -> Floats:
        model = self._model
        fit = model.observe(surface, inverted(surface.transform), np.zeros(0))
        for modes, noise_mm, outlier_mm in _SCHEDULE:
            weights = model.weights(fit, noise_mm, outlier_mm)
            fit = model.step(surface, fit, weights, modes)
        weights = model.weights(fit, 2.5, 5)
        seen = np.flatnonzero(weights)
        rows = model.jacobian[seen]
        rows = np.c_[rows, fit.offsets_mm[seen] + rows[:, POSE:] @ fit.coefficients] * np.sqrt(weights[seen, None])
        gram = rows.T @ rows
        kept, other = np.r_[POSE : POSE + K, -1], np.r_[:POSE, POSE + K : len(gram) - 1]
        cross = gram[np.ix_(other, kept)]
        nuisance = gram[np.ix_(other, other)] + np.diag(model.prior[other])
        left = gram[np.ix_(kept, kept)] - cross.T @ np.linalg.solve(nuisance, cross)
        return np.r_[left[:K, K] - left[:K, :K] @ self._sensor_mean, left[_UPPER]].astype(np.float32)

    def fit_sensor_mean(self, templates: Floats) -> dict[str, Any]:
        precision, pull = _opened(templates)
        return {"sensor_mean": self._sensor_mean + np.linalg.solve(precision, pull[..., None]).mean(axis=0)[:, 0]}

    def fuse(self, templates: Floats) -> Floats:
        return templates.mean(axis=0)

    def reference(self, templates: Floats) -> Floats:
        return templates.sum(axis=0) / np.float32(math.sqrt(len(templates)))

    def search(self, template: Floats, references: Floats, top: int) -> tuple[Ints, Floats]:
        scores = _log_evidence(references + template) - _log_evidence(references) - _log_evidence(template)
        rows = np.argsort(-scores)[:top]
        return rows, scores[rows]

    def threshold(self, template: Floats, false_accept_rate: float) -> float:
        return 3 - math.log(false_accept_rate)

    def is_telling(self, template: Floats, threshold: float) -> bool:
        return bool(np.linalg.slogdet(_opened(template)[0])[1] / 2 > threshold)
