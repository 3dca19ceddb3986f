"""The default verifier: one log likelihood ratio from a face's shape and its picture.

A template or reference is a picture's embedding followed by the shape verifier's own. Two faces are compared on what
both have, so with no picture on either side the score is exactly the shape's.
"""

import math
from collections.abc import Collection

import numpy as np

from nasion.pipeline.methods import Review, ShortCut
from nasion.pipeline.models import pretrained
from nasion.pipeline.range_image import RangeImage
from nasion.pipeline.report import Evidence
from nasion.pipeline.support.arrays import Floats, Ints
from nasion.pipeline.verification.picture import embedding
from nasion.pipeline.verification.picture.embedding import CLEAR_STRENGTH, DIRECTION, INFRARED, STRENGTH
from nasion.pipeline.verification.shape import conditions, rough
from nasion.pipeline.verification.shape.verifier import DefaultVerifier

# Raise this when a change to the layout, the crop's use or the embedding makes stored templates stale.
_REVISION = 1
_PICTURE = np.s_[: embedding.LENGTH]
_SHAPE = np.s_[embedding.LENGTH :]

# The picture's log likelihood ratio is a straight line in its likeness, and 0 at the even likeness.
_NATS_PER_LIKENESS = 45.0
_EVEN_LIKENESS = 0.27
# A weak picture, such as a profile, scores lower against its own person and against look-alikes too. So at each
# strength it is given this many nats. Two weak pictures resemble each other anyway, so the other one's strength
# decides what share of that counts.
_WEAKNESS_NATS = ((9.0, 12.0), (3.0, 0.0))
_WEAKNESS_SHARE = ((10.0, 11.0), (0.0, 1.0))
# Between colour and infrared, own and strangers' pictures both score lower, and this many nats make up for it.
_MIXED_KINDS_NATS = 1.5
# The nats that each shape score adds. Most strangers score under -3, and above 0 the picture has said most of it.
_SHAPE_NATS = ((-30.0, 0.0, 20.0), (-26.7, 3.3, 10.3))
# A scan too coarse to tell strangers apart scores about 0 on everyone. At each detail (mm), this much is taken back.
_COARSENESS_NATS = ((4.0, 5.5), (0.0, 3.3))
# The log chance, at each strength, that a picture misleads, so that only the shape should be believed.
_MISLEADING = ((7.0, 12.0), (0.0, -10.0))
# A person seldom scores this low against their own shape, while a stranger who faces the camera usually does.
_CONTRADICTING_SHAPE = -6.5
# A clear picture shows a stranger if its best ratio is below this many nats.
_RULED_OUT_NATS = 4.0
# At most this many enrolled people show how strangers score.
_COHORT = 256


def has_picture(template: Floats) -> bool:
    """Whether a template or reference of `FusedVerifier` holds a usable picture."""
    return bool(template[STRENGTH])


class FusedVerifier:
    """Compares faces on the kinds of evidence in `uses`. Templates have one layout, whichever those are."""

    def __init__(self, shape: DefaultVerifier, uses: Collection[Evidence] = ("shape", "picture")) -> None:
        self.shape = shape
        self._uses_shape = "shape" in uses
        self._uses_picture = "picture" in uses

    @property
    def model_id(self) -> str:
        picture_model = f"/sface-{pretrained.SHA256[:12]}" if self._can_embed() else ""
        return f"{self.shape.model_id}-fused{_REVISION}{picture_model}"

    def template(self, surface: RangeImage) -> Floats:
        return self.quick_template(surface, None)

    def quick_template(self, surface: RangeImage, short_cut: ShortCut | None) -> Floats:
        """See `nasion.pipeline.methods.template_of`."""
        crop = surface.picture if surface.picture and short_cut != "no_picture" and self._can_embed() else None
        picture = embedding.embed(crop, one_view=bool(short_cut), mirrored=short_cut == "mirrored_view")
        return np.concatenate([picture, self.shape.template(surface, for_own_track=short_cut == "no_picture")])

    def fuse(self, templates: Floats) -> Floats:
        return np.concatenate([embedding.combined(templates[:, _PICTURE]), self.shape.fuse(templates[:, _SHAPE])])

    def reference(self, templates: Floats) -> Floats:
        return np.concatenate([embedding.combined(templates[:, _PICTURE]), self.shape.reference(templates[:, _SHAPE])])

    def search(self, template: Floats, references: Floats, top: int) -> tuple[Ints, Floats]:
        if self._uses_shape and not self._compares_pictures(template):
            return self.shape.search(template[_SHAPE], references[:, _SHAPE], top)
        rows = rough.shortlist(len(references), top, lambda: self._roughly_scored(template, references))
        shortlisted = references[rows]
        scores = self._scores(template, shortlisted, self._shape_scores(template, shortlisted))
        best = np.argsort(-scores, kind="stable")[:top]
        return rows[best], scores[best]

    def threshold(self, template: Floats, false_accept_rate: float) -> float:
        return self.shape.threshold(template[_SHAPE], false_accept_rate)

    def is_telling(self, template: Floats, threshold: float) -> bool:
        by_picture = self._uses_picture and template[STRENGTH] >= CLEAR_STRENGTH
        return bool(by_picture) or (self._uses_shape and self.shape.is_telling(template[_SHAPE], threshold))

    def review(self, template: Floats, references: Floats, rows: list[int], score: float, threshold: float) -> Review:
        """See `nasion.pipeline.methods.review`."""
        candidates = references[rows]
        if not (self._compares_pictures(template) and candidates[:, STRENGTH].any()):
            if not self._uses_shape:
                return Review(rules_out=False, evidence=[], objection="there is no picture to compare")
            return Review(rules_out=self._shape_rules_out(template, score, threshold))
        shape_scores = self._shape_scores(template, candidates)
        disagreement = self._disagreement(template, candidates, shape_scores, threshold)
        if not has_picture(candidates[0]):
            return Review(self._shape_rules_out(template, score, threshold), objection=disagreement)
        adjusted = float(self._scores(template, candidates[:1], shape_scores[:1], _cohort(references, rows[0]))[0])
        if adjusted >= threshold and shape_scores[0] < _CONTRADICTING_SHAPE:
            disagreement = disagreement or "the picture shows an enrolled person, but the shape is not theirs"
        if self._uses_shape and adjusted < threshold <= shape_scores[0]:
            disagreement = disagreement or "the shape matches an enrolled person, but the picture does not"
        is_clear = min(template[STRENGTH], candidates[0, STRENGTH]) >= CLEAR_STRENGTH
        is_low = adjusted - self._margin(template) < _RULED_OUT_NATS
        return Review(
            rules_out=is_low and (bool(is_clear) or self._shape_rules_out(template, shape_scores.max(), threshold)),
            evidence=["shape", "picture"] if self._uses_shape else ["picture"],
            threshold_shift=score - adjusted,
            objection=disagreement,
        )

    def _disagreement(self, template: Floats, candidates: Floats, shape_scores: Floats, threshold: float) -> str | None:
        """Why to name nobody, if shape and picture each match somebody by itself, and no one person matches both."""
        by_shape = (shape_scores >= threshold) & self._uses_shape
        picture_scores = _picture_nats(template, candidates) + self._margin(template)
        by_picture = (picture_scores >= threshold) & (candidates[:, STRENGTH] > 0)
        if by_shape.any() and by_picture.any() and not (by_shape & by_picture).any():
            return "the picture and the shape show different enrolled people"
        return None

    def _can_embed(self) -> bool:
        return self._uses_picture and pretrained.is_available()

    def _compares_pictures(self, template: Floats) -> bool:
        return self._uses_picture and has_picture(template)

    def _shape_rules_out(self, template: Floats, score: float, threshold: float) -> bool:
        return self._uses_shape and self.shape.rules_out(template[_SHAPE], score, threshold)

    def _margin(self, template: Floats) -> float:
        """How far the threshold lies above -log(rate). That margin is for shape alone, so a picture's score gets it."""
        return self.threshold(template, 1 / math.e) - 1

    def _roughly_scored(self, template: Floats, references: Floats) -> tuple[Ints, Floats]:
        """The rows that are most alike by picture or by shape, with their fused scores from rough shape scores."""
        rows = rough.best_rows(references[:, DIRECTION] @ template[DIRECTION], rough.PRESELECTED)
        shape_scores: Floats = np.zeros(len(rows))
        if self._uses_shape:
            rows = np.union1d(rows, self.shape.preselected(template[_SHAPE], references[:, _SHAPE]))
            shape_scores = self.shape.rough_scores(template[_SHAPE], references[:, _SHAPE], rows)
        return rows, self._scores(template, references[rows, _PICTURE], shape_scores)

    def _shape_scores(self, template: Floats, references: Floats) -> Floats:
        """The shape verifier's score of every reference, in their order."""
        if not self._uses_shape:
            return np.zeros(len(references))
        return self.shape.scores(template[_SHAPE], references[:, _SHAPE])

    def _scores(self, template: Floats, references: Floats, shape: Floats, cohort: Floats | None = None) -> Floats:
        """The fused scores, on the scale of the shape's, so that one threshold serves with and without pictures."""
        strength = np.minimum(template[STRENGTH], references[:, STRENGTH])
        by_picture = _picture_nats(template, references, cohort) + self._margin(template)
        if not self._uses_shape:
            return np.where(strength > 0, by_picture, -_NATS_PER_LIKENESS)
        coarseness = np.interp(template[_SHAPE][conditions.DETAIL_MM], *_COARSENESS_NATS)
        by_both = by_picture + np.interp(shape, *_SHAPE_NATS) - coarseness
        by_shape = shape + np.interp(strength, *_MISLEADING)
        return np.where(strength > 0, np.maximum(by_both, by_shape), shape)


def _picture_nats(template: Floats, references: Floats, cohort: Floats | None = None) -> Floats:
    likeness = embedding.likeness(template[_PICTURE], references[:, _PICTURE], cohort)
    weaker = np.minimum(template[STRENGTH], references[:, STRENGTH])
    stronger = np.maximum(template[STRENGTH], references[:, STRENGTH])
    allowance = np.interp(weaker, *_WEAKNESS_NATS) * np.interp(stronger, *_WEAKNESS_SHARE)
    allowance += _MIXED_KINDS_NATS * np.abs(template[INFRARED] - references[:, INFRARED])
    return _NATS_PER_LIKENESS * (likeness - _EVEN_LIKENESS) + allowance


def _cohort(references: Floats, candidate_row: int) -> Floats:
    """The embeddings of up to `_COHORT` enrolled people other than the candidate, spread over the gallery."""
    rows = np.arange(0, len(references), math.ceil(len(references) / _COHORT))
    others = references[rows[rows != candidate_row], _PICTURE]
    return others[others[:, STRENGTH] > 0]
