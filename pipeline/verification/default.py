"""The default verifier: the log likelihood ratio that two sets of scans show one face rather than two."""

import hashlib
import math
from typing import Any

import numpy as np

from nasion.pipeline import models
from nasion.pipeline.arrays import Floats, Ints
from nasion.pipeline.fitting import FaceModel
from nasion.pipeline.range_image import RangeImage
from nasion.pipeline.verification import likelihood
from nasion.pipeline.verification.chart import IDENTITY_MODES, chart
from nasion.pipeline.verification.evidence import Weigher

# Raise this when a change to the code makes stored templates stale; a change to the arrays does so by itself.
_REVISION = 1
# A reference is the best estimate, its log odds, then the evidence.
_ESTIMATE, _LOG_ODDS, _EVIDENCE = np.s_[:IDENTITY_MODES], IDENTITY_MODES, np.s_[IDENTITY_MODES + 1 :]
# In a large gallery only the likeliest people are scored in full, picked as if each estimate were this far off.
_SHORTLIST, _ESTIMATE_DEVIATION = 24, 0.4
# A true likelihood ratio lets strangers past -log(rate) at no more than that rate. Real faces and sensors are not
# quite the simulated ones, hence the margin.
_MARGIN = 5.0


class DefaultVerifier:
    """A template is the evidence of `likelihood`. A poor scan has little, so its scores stay near zero."""

    def __init__(self, arrays: dict[str, Any] | None = None) -> None:
        arrays = models.load("verifier") | (arrays or {})
        self._model, self._weigher = FaceModel(arrays), Weigher(arrays)
        self._sensor_mean = arrays.get("sensor_mean", np.zeros(IDENTITY_MODES))
        digest = hashlib.sha256(b"".join(arrays[name].tobytes() for name in sorted(arrays)))
        self.model_id = f"default{_REVISION}-{digest.hexdigest()[:12]}"

    def template(self, surface: RangeImage) -> Floats:
        precision, pull = self._weigher.evidence(chart(self._model, surface))
        return likelihood.packed(precision, pull - precision @ self._sensor_mean)

    def fit_sensor_mean(self, templates: Floats) -> dict[str, Any]:
        """The arrays that move the average of a site's faces, as its sensor shows them, to the model's mean."""
        shift = np.mean([likelihood.best_estimate(template) for template in templates], axis=0)
        return {"sensor_mean": self._sensor_mean + shift}

    def fuse(self, templates: Floats) -> Floats:
        """Consecutive frames share most of their errors, so together they count for little more than one."""
        return templates.sum(axis=0) * np.float32(len(templates) ** -0.8)

    def reference(self, templates: Floats) -> Floats:
        """Scans of one person share some of their errors, so n of them count for √n."""
        evidence = templates.sum(axis=0) * np.float32(len(templates) ** -0.5)
        parts = [likelihood.best_estimate(evidence), likelihood.log_odds(evidence[None]), evidence]
        return np.concatenate(parts, dtype=np.float32)

    def search(self, template: Floats, references: Floats, top: int) -> tuple[Ints, Floats]:
        rows = _shortlist(template, references[:, _ESTIMATE], max(_SHORTLIST, 2 * top))
        joint = likelihood.log_odds(references[rows, _EVIDENCE] + template)
        scores = joint - references[rows, _LOG_ODDS] - likelihood.log_odds(template[None])
        best = np.argsort(-scores, kind="stable")[:top]
        return rows[best], scores[best]

    def threshold(self, template: Floats, false_accept_rate: float) -> float:
        return _MARGIN - math.log(false_accept_rate)

    def is_telling(self, template: Floats, threshold: float) -> bool:
        return likelihood.information(template) > threshold


def _shortlist(template: Floats, estimates: Floats, count: int) -> Ints:
    if len(estimates) <= count:
        return np.arange(len(estimates))
    precision, pull = (part.astype(np.float32) for part in likelihood.blurred(template, _ESTIMATE_DEVIATION))
    estimates = np.ascontiguousarray(estimates)
    misfit = np.einsum("nk,nk->n", estimates @ (precision / 2) - pull, estimates)
    return np.argpartition(misfit, count)[:count]
