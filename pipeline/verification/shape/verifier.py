"""The shape verifier: the log likelihood ratio that two sets of scans show one face rather than two."""

import hashlib
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from nasion.pipeline import models
from nasion.pipeline.geometry.face_model import FaceModel
from nasion.pipeline.range_image import RangeImage
from nasion.pipeline.support.arrays import Floats, Ints
from nasion.pipeline.verification.shape import conditions, likelihood, rough
from nasion.pipeline.verification.shape.chart import IDENTITY_MODES, chart
from nasion.pipeline.verification.shape.evidence import Weigher

# Raise this when a change to the code makes stored templates stale; a change to the arrays does so by itself.
_REVISION = 4
# A template is the scan's conditions, the log odds of an expression and of none, then the evidence in each case.
_CONDITIONS = np.s_[: conditions.LENGTH]
_CASE_ODDS = np.s_[conditions.LENGTH : conditions.LENGTH + 2]
_CASES = np.s_[conditions.LENGTH + 2 :]
# A reference is the best estimate, its log odds, the mean conditions of its scans, then the evidence.
_ESTIMATE = np.s_[:IDENTITY_MODES]
_LOG_ODDS = IDENTITY_MODES
_ENROLLED_CONDITIONS = np.s_[IDENTITY_MODES + 1 : IDENTITY_MODES + 1 + conditions.LENGTH]
_EVIDENCE = np.s_[-likelihood.LENGTH :]
# A rough score needs only this much of a reference.
_SUMMARY = np.s_[: -likelihood.LENGTH]
# About this many people, spread over a gallery, show what is typical of it.
_SAMPLED_PEOPLE = 32

# The log weights of the two models of a face, unchanged and changed by another day. Each pair is for scans from one
# sensor set-up, then for scans from different ones.
_UNCHANGED_LOG_WEIGHTS = (0.0, -5.0)
_CHANGED_LOG_WEIGHTS = (-18.0, 0.0)
# Real strangers reach higher ratios under the model of another day than it expects, so they count for this share.
_CHANGED_SHARE = 0.75
# Two faces with the same rare shape score high. But a shape that is rare in the model may be common at a site, so
# rarity adds no more than this many nats.
_MOST_RARITY = 20.0
# A slightly wrong camera file shows first in the size mode, and misplaces all the features of both faces alike. So
# a rare size that two faces share costs them more than it earns.
_SIZE_RARITIES = (2.0, 6.0)
_SIZE_RARITY_NATS = (0.0, 12.0)
# A Gaussian model is too sure that faces differ, so a score below 0 falls only with the logarithm, on this scale.
_DOUBT_NATS = 4.0
# A turned face is less sure still: its scores below 0 are halved at this turn.
_HALVING_TURN_DEGREES = 80.0

# A true likelihood ratio lets strangers past -log(rate) at no more than that rate. Real scans are not quite the
# simulated ones, so a margin is added. It rises for a scan with little detail (mm), on which strangers look alike,
# and for one with much information (nats), whose own person scores far above it anyway.
_DETAILS_MM = (2.3, 3.8, 5.0)
_DETAIL_MARGINS = (3.0, 4.0, 8.5)
_INFORMATION = (50.0, 66.0)
_INFORMATION_MARGINS = (3.0, 8.5)
# A stream gives a stranger many tries, so a template fused from n frames adds this times log(n).
_FRAMES_MARGIN = 0.6
# A turned face has larger errors than the model expects, which adds a further margin.
_MARGIN_TURN_DEGREES = (20, 30, 60)
_TURN_MARGINS = (0.0, 2.0, 4.0)
# Half of real scans whose information is this far above the threshold are named; hardly any with less.
_SHORTFALL = 21.0
# An enrolled person seldom scores below this, at each of the turns above.
_RULED_OUT_SCORES = (-1.5, -4.0, -4.0)


class DefaultVerifier:
    """Compares faces by their shape. A poor scan gives little evidence, so its scores stay near zero."""

    def __init__(self, arrays: dict[str, Any] | None = None) -> None:
        arrays = models.load("verifier") | models.load("other_day") | (arrays or {})
        self._model = FaceModel(arrays)
        self._weigher = Weigher(arrays)
        self._another_day = likelihood.Change.between_days(arrays["day_correlation"].astype(float))
        digest = hashlib.sha256(b"".join(arrays[name].tobytes() for name in sorted(arrays)))
        self.model_id = f"default{_REVISION}-{digest.hexdigest()[:12]}"

    def template(self, surface: RangeImage, for_own_track: bool = False) -> Floats:
        """A template `for_own_track` is quicker, and may only be compared with earlier frames of the same stream."""
        drawn = chart(self._model, surface, is_quick=for_own_track)
        evidence, odds = self._weigher.evidence(drawn)
        parts = [conditions.conditions_of(surface, drawn, for_own_track), odds - odds.max(), evidence.ravel()]
        return np.concatenate(parts, dtype=np.float32)

    def fit_sensor_mean(self, templates: Floats) -> dict[str, Any]:
        """The arrays that move the average of a site's faces, as its sensor shows them, to the model's mean."""
        shift = np.mean([likelihood.best_estimate(_likelier_case(template)) for template in templates], axis=0)
        return {"sensor_mean": self._weigher.sensor_mean + shift}

    def fuse(self, templates: Floats) -> Floats:
        """Averages the noise of consecutive frames. Their other errors are shared, so they count as one."""
        fused = templates.mean(axis=0)
        fused[conditions.LOG_FRAMES] += math.log(len(templates))
        return fused

    def reference(self, templates: Floats) -> Floats:
        """Scans of one person share some of their errors, so n of them count for √n."""
        evidence = np.sum([_likelier_case(template) for template in templates], axis=0) * len(templates) ** -0.5
        estimate = likelihood.best_estimate(evidence)
        parts = [estimate, likelihood.log_odds(evidence[None]), templates[:, _CONDITIONS].mean(axis=0), evidence]
        return np.concatenate(parts, dtype=np.float32)

    def search(self, template: Floats, references: Floats, top: int) -> tuple[Ints, Floats]:
        def roughly_scored() -> tuple[Ints, Floats]:
            rows = self.preselected(template, references)
            return rows, self.rough_scores(template, references, rows)

        rows = rough.shortlist(len(references), top, roughly_scored)
        scores = self.scores(template, references[rows])
        best = np.argsort(-scores, kind="stable")[:top]
        return rows[best], scores[best]

    def threshold(self, template: Floats, false_accept_rate: float) -> float:
        coarse = np.interp(template[conditions.DETAIL_MM], _DETAILS_MM, _DETAIL_MARGINS)
        fine = np.interp(likelihood.information(_likelier_case(template)), _INFORMATION, _INFORMATION_MARGINS)
        turned = np.interp(template[conditions.TURN_DEGREES], _MARGIN_TURN_DEGREES, _TURN_MARGINS)
        streamed = _FRAMES_MARGIN * template[conditions.LOG_FRAMES]
        return float(max(coarse, fine) + turned + streamed) - math.log(false_accept_rate)

    def is_telling(self, template: Floats, threshold: float) -> bool:
        return likelihood.information(_likelier_case(template)) > threshold + _SHORTFALL

    def rules_out(self, template: Floats, score: float, threshold: float) -> bool:
        """Whether a best `score` under the threshold shows a stranger, and not an enrolled person on a poor scan."""
        limit = np.interp(template[conditions.TURN_DEGREES], _MARGIN_TURN_DEGREES, _RULED_OUT_SCORES)
        return bool(score < limit) and self.is_telling(template, threshold)

    def preselected(self, template: Floats, references: Floats) -> Ints:
        """The rows that are worth a rough score. They are picked by one blend of the two models of a face."""
        if len(references) <= rough.PRESELECTED:
            return np.arange(len(references))
        sample = _sample_of(references)
        typical = rough.TypicalPerson(sample[:, _EVIDENCE])
        likelier = _likelier_case(template)
        change = float(conditions.set_up_change(template[_CONDITIONS], sample[:, _ENROLLED_CONDITIONS]).mean())
        form = (1 - change) * typical.form(likelier) + change * typical.form(
            self._another_day.evidence_before(likelier)
        )
        return rough.best_rows(rough.log_ratios(form, references[:, _ESTIMATE]), rough.PRESELECTED)

    def rough_scores(self, template: Floats, references: Floats, rows: Ints) -> Floats:
        """The scores of some rows, usually to within a nat or two."""
        typical = rough.TypicalPerson(_sample_of(references)[:, _EVIDENCE])
        summaries = references[rows, _SUMMARY]
        return self._scores(
            template, summaries, lambda case: rough.log_ratios(typical.form(case), summaries[:, _ESTIMATE])
        )

    def scores(self, template: Floats, references: Floats) -> Floats:
        """The score of every reference, in their order."""
        return self._scores(template, references, lambda case: _log_ratios(case, references))

    def _scores(self, template: Floats, references: Floats, log_ratios: Callable[[Floats], Floats]) -> Floats:
        """`log_ratios` compares some evidence with every reference."""
        cases = template[_CASES].reshape(2, -1)
        odds = template[_CASE_ODDS] - np.logaddexp(*template[_CASE_ODDS])
        likelier = _likelier_case(template)
        with_expression, neutral = map(log_ratios, cases)
        probe = template[_CONDITIONS]
        enrolled = references[:, _ENROLLED_CONDITIONS]
        change = conditions.set_up_change(probe, enrolled)
        unchanged = np.logaddexp(with_expression + odds[0], neutral + odds[1])
        ratios = unchanged + np.interp(change, (0, 1), _UNCHANGED_LOG_WEIGHTS)
        if not conditions.is_for_own_track(probe):
            changed = log_ratios(self._another_day.evidence_before(likelier))
            changed = np.minimum(changed, _CHANGED_SHARE * changed)
            ratios = np.logaddexp(ratios, changed + np.interp(change, (0, 1), _CHANGED_LOG_WEIGHTS))
        rarities = references[:, _ESTIMATE] * likelihood.best_estimate(likelier) / 2
        unearned = conditions.shared_error_nats(probe, enrolled)
        unearned += np.interp(rarities[:, 0], _SIZE_RARITIES, _SIZE_RARITY_NATS)
        unearned += np.maximum(rarities.sum(axis=1) - _MOST_RARITY, 0)
        # A shared error makes a likeness worth little, but is no evidence that two faces differ.
        scores = np.maximum(ratios - unearned, np.minimum(ratios, np.log1p(np.abs(ratios))))
        doubted = -_DOUBT_NATS * np.log1p(np.abs(scores) / _DOUBT_NATS)
        return np.where(scores > 0, scores, doubted / (1 + probe[conditions.TURN_DEGREES] / _HALVING_TURN_DEGREES))


def _log_ratios(evidence: Floats, references: Floats) -> Floats:
    """For each reference, the log likelihood ratio that it and the evidence are about the same coefficients."""
    joint = likelihood.log_odds(references[:, _EVIDENCE] + evidence)
    return joint - likelihood.log_odds(evidence[None]) - references[:, _LOG_ODDS]


def _sample_of(references: Floats) -> Floats:
    return references[:: math.ceil(len(references) / _SAMPLED_PEOPLE)]


def _likelier_case(template: Floats) -> Floats:
    return template[_CASES].reshape(2, -1)[template[_CASE_ODDS].argmax()]
