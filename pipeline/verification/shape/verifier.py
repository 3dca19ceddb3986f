"""The default verifier: the log likelihood ratio that two sets of scans show one face rather than two."""

import hashlib
import math
from typing import Any

import numpy as np

from nasion.pipeline import models
from nasion.pipeline.geometry.face_model import FaceModel
from nasion.pipeline.range_image import RangeImage
from nasion.pipeline.support.arrays import Floats, Ints
from nasion.pipeline.verification.shape import likelihood
from nasion.pipeline.verification.shape.chart import IDENTITY_MODES, chart
from nasion.pipeline.verification.shape.evidence import Weigher

# Raise this when a change to the code makes stored templates stale; a change to the arrays does so by itself.
_REVISION = 2
# A template is the pixel pitch, the turn, the log odds of an expression and of none, then the evidence in each case.
_PIXEL_MM, _TURN_DEGREES, _CASE_ODDS, _CASES = 0, 1, np.s_[2:4], np.s_[4:]
# A reference is the best estimate, its log odds, then the evidence.
_ESTIMATE, _LOG_ODDS, _EVIDENCE = np.s_[:IDENTITY_MODES], IDENTITY_MODES, np.s_[IDENTITY_MODES + 1 :]
# In a large gallery only the likeliest people are scored in full, picked as if each estimate were this far off.
_SHORTLIST, _ESTIMATE_DEVIATION = 16, 0.3
# Two faces that are rare in the same way score high. But what is rare in the model may be common at a site, through its
# people or its lens, so rarity earns no more than this (nats).
_MOST_RARITY = 20.0
# A true likelihood ratio lets strangers past -log(rate) at no more than that rate. Real scans are not quite the
# simulated ones, so a margin is added. It rises with the pixel pitch (mm), since coarse pixels make real strangers
# look alike; and with the scan's information (nats), since a fine scan's own person scores far above it anyway.
_MARGINS, _MARGIN_PIXEL_MM, _MARGIN_INFORMATION = (4.0, 8.5), (2.3, 2.8), (48, 62)
# Two faces turned the same way share the sensor's errors, so a turn (degrees) adds a further margin.
_TURN_MARGINS, _MARGIN_TURN_DEGREES = (0.0, 2.5), (15, 25)
# Half of real scans whose information is this far above the threshold are named; hardly any with less.
_SHORTFALL = 21.0


class DefaultVerifier:
    """A poor scan gives little evidence, so its scores stay near zero."""

    def __init__(self, arrays: dict[str, Any] | None = None) -> None:
        arrays = models.load("verifier") | (arrays or {})
        self._model, self._weigher = FaceModel(arrays), Weigher(arrays)
        digest = hashlib.sha256(b"".join(arrays[name].tobytes() for name in sorted(arrays)))
        self.model_id = f"default{_REVISION}-{digest.hexdigest()[:12]}"

    def template(self, surface: RangeImage) -> Floats:
        drawn = chart(self._model, surface)
        evidence, odds = self._weigher.evidence(drawn)
        view = drawn.pixel_mm, drawn.turn_degrees
        return np.concatenate([view, odds - odds.max(), evidence.ravel()], dtype=np.float32)

    def fit_sensor_mean(self, templates: Floats) -> dict[str, Any]:
        """The arrays that move the average of a site's faces, as its sensor shows them, to the model's mean."""
        shift = np.mean([likelihood.best_estimate(_likelier_case(template)) for template in templates], axis=0)
        return {"sensor_mean": self._weigher.sensor_mean + shift}

    def fuse(self, templates: Floats) -> Floats:
        """Averages the noise of consecutive frames. Their other errors are shared, so they count for about one."""
        fused = templates.mean(axis=0)
        fused[_CASES] *= len(templates) ** 0.1
        return fused

    def reference(self, templates: Floats) -> Floats:
        """Scans of one person share some of their errors, so n of them count for √n."""
        evidence = np.sum([_likelier_case(template) for template in templates], axis=0) * len(templates) ** -0.5
        parts = [likelihood.best_estimate(evidence), likelihood.log_odds(evidence[None]), evidence]
        return np.concatenate(parts, dtype=np.float32)

    def search(self, template: Floats, references: Floats, top: int) -> tuple[Ints, Floats]:
        cases, odds = template[_CASES].reshape(2, -1), template[_CASE_ODDS]
        rows = _shortlist(cases[0], references[:, _ESTIMATE], max(_SHORTLIST, 2 * top))
        enrolled = references[rows, _EVIDENCE]
        joint = np.stack([likelihood.log_odds(enrolled + case) for case in cases], axis=1)
        by_case = joint - likelihood.log_odds(cases) + odds - np.logaddexp(*odds)
        scores = np.logaddexp(*by_case.T) - references[rows, _LOG_ODDS]
        rarity = references[rows, _ESTIMATE] @ likelihood.best_estimate(_likelier_case(template)) / 2
        scores -= np.maximum(rarity - _MOST_RARITY, 0)
        best = np.argsort(-scores, kind="stable")[:top]
        return rows[best], scores[best]

    def threshold(self, template: Floats, false_accept_rate: float) -> float:
        coarse = np.interp(template[_PIXEL_MM], _MARGIN_PIXEL_MM, _MARGINS)
        fine = np.interp(likelihood.information(_likelier_case(template)), _MARGIN_INFORMATION, _MARGINS)
        turned = np.interp(template[_TURN_DEGREES], _MARGIN_TURN_DEGREES, _TURN_MARGINS)
        return float(max(coarse, fine) + turned) - math.log(false_accept_rate)

    def is_telling(self, template: Floats, threshold: float) -> bool:
        return likelihood.information(_likelier_case(template)) > threshold + _SHORTFALL


def _likelier_case(template: Floats) -> Floats:
    return template[_CASES].reshape(2, -1)[template[_CASE_ODDS].argmax()]


def _shortlist(template: Floats, estimates: Floats, count: int) -> Ints:
    if len(estimates) <= count:
        return np.arange(len(estimates))
    precision, pull = (part.astype(np.float32) for part in likelihood.blurred(template, _ESTIMATE_DEVIATION))
    estimates = np.ascontiguousarray(estimates)
    misfit = np.einsum("nk,nk->n", estimates @ (precision / 2) - pull, estimates)
    return np.argpartition(misfit, count)[:count]
