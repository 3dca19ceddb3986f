"""Conde's method as a `Verifier`. A template is 150 components and three marks of quality."""

import hashlib
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from nasion.pipeline import models
from nasion.pipeline.errors import NasionError
from nasion.pipeline.range_image import RangeImage
from nasion.pipeline.smoothing import ROUGH_MM
from nasion.pipeline.support.arrays import Floats, Ints
from nasion.pipeline.verification.conde.cohort import fit_subspace
from nasion.pipeline.verification.conde.depth_map import DepthMap, depth_map
from nasion.pipeline.verification.conde.equalisation import parse_equalisation
from nasion.pipeline.verification.conde.subspace import COMPONENTS, Subspace, svm_scores, train_person_svm

# Raise this when a change to the code alters templates.
_REVISION = 2
_ROUGH, _ODDNESS, _USABLE = range(COMPONENTS, COMPONENTS + 3)
# Real strangers score higher than simulated ones: they share whatever sets their sensor apart from the cohort's.
# The wider margin is for rough scans and for odd ones, as a depth camera's are even when it smooths them.
_MARGINS = (0.08, 0.25)
_FROM_ODDNESS = (0.65, 0.9)
# No score is this high, since components and normals are at most of unit length.
_OUT_OF_REACH = 2.0


class CondeVerifier:
    """Compares faces by Conde's method.

    `arrays` come from `fit`. An `equalisation` other than the shipped one refits the subspace to the cohort.
    """

    def __init__(self, arrays: Mapping[str, Any] | None = None, equalisation: str | None = None) -> None:
        self._arrays = {**models.load("conde"), **(arrays or {})}
        if equalisation and str(parse_equalisation(equalisation)) != self.equalisation:
            if arrays:
                raise NasionError(f"this model was fitted with the equalisation {self.equalisation}: fit it again")
            self._arrays |= fit_subspace(self._arrays, equalisation)
        self._arrays |= {name: self._arrays[name].astype(np.float32) for name in ("basis", "strangers")}
        self._subspace = Subspace.stored(self._arrays)
        digest = hashlib.sha256()
        for name in sorted(self._arrays.keys() - {"cohort_steps"}):
            digest.update(self._arrays[name].tobytes())
        self.model_id = f"conde-{_REVISION}-{digest.hexdigest()[:12]}"

    @property
    def equalisation(self) -> str:
        return str(self._arrays["equalisation"].tobytes(), "ascii")

    def template(self, surface: RangeImage) -> Floats:
        return self.template_of(depth_map(surface, self._arrays))

    def template_of(self, found: DepthMap) -> Floats:
        components, oddness = self._subspace.project(found.grey)
        return np.r_[components, found.roughness_mm > ROUGH_MM, oddness, found.usable].astype(np.float32)

    def fuse(self, templates: Floats) -> Floats:
        """Average the frames' templates. That averages their scores, so more frames never raise a stranger's score."""
        templates = _usable(templates)
        return np.r_[templates[:, :COMPONENTS].mean(axis=0), templates[:, COMPONENTS:].max(axis=0)]

    def reference(self, templates: Floats) -> Floats:
        return train_person_svm(_usable(templates)[:, :COMPONENTS], self._arrays["strangers"])

    def search(self, template: Floats, references: Floats, top: int) -> tuple[Ints, Floats]:
        scores = svm_scores(template[:COMPONENTS], references)
        best = np.argsort(-scores)[:top]
        return best, scores[best]

    def threshold(self, template: Floats, false_accept_rate: float) -> float:
        rough = int(template[_ROUGH])
        one_in_1000, per_decade, _ = self._arrays["score_statistics"][rough].tolist()
        # Look-alikes make the tail heavier than a normal curve's: it falls tenfold in about equal steps.
        threshold = one_in_1000 + per_decade * math.log10(1e-3 / false_accept_rate)
        threshold += _margin(template)
        return threshold if template[_USABLE] else max(threshold, _OUT_OF_REACH)

    def is_telling(self, template: Floats, threshold: float) -> bool:
        """Whether an enrolled person would often pass on such a scan. An unusual face does not count as poor."""
        rough = int(template[_ROUGH])
        _, per_decade, own = self._arrays["score_statistics"][rough].tolist()
        threshold -= _margin(template) - _MARGINS[rough]
        return bool((own + per_decade) * np.linalg.norm(template[:COMPONENTS]) >= threshold)


def _margin(template: Floats) -> float:
    return max(_MARGINS[int(template[_ROUGH])], float(np.interp(template[_ODDNESS], _FROM_ODDNESS, _MARGINS)))


def _usable(templates: Floats) -> Floats:
    """The templates whose three points were found, or all if none were."""
    return templates[templates[:, _USABLE] == templates[:, _USABLE].max()]
