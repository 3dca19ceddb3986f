"""Quick approximations to the shape's likelihood ratios, which pick the people of a large gallery to score in full.

An exact ratio needs each person's own precision matrix. If everybody is taken to have the gallery's typical one, a
ratio is a quadratic form in the person's best estimate, which costs a thousandth as much.
"""

import math
from collections.abc import Callable

import numpy as np

from nasion.pipeline.geometry.least_squares import integrated_out
from nasion.pipeline.support.arrays import Floats, Ints
from nasion.pipeline.support.products import quadratic_forms
from nasion.pipeline.verification.shape import likelihood
from nasion.pipeline.verification.shape.chart import IDENTITY_MODES

# Of a larger gallery, only this many people by each kind of evidence get a rough score.
PRESELECTED = 3000
# Rough scores cost as much as this many exact ones.
_ROUGH_COST = 12
_FACE = np.s_[:IDENTITY_MODES]
_ESTIMATE = np.s_[IDENTITY_MODES:-1]


def best_rows(scores: Floats, count: int) -> Ints:
    """The rows of the `count` highest scores, in their own order."""
    return np.sort(np.argpartition(scores, -count)[-count:]) if count < len(scores) else np.arange(len(scores))


def shortlist(people: int, top: int, roughly_scored: Callable[[], tuple[Ints, Floats]]) -> Ints:
    """The rows to score in full for the `top` best of a gallery, given a way to get some rows with rough scores."""
    count = max(2 * top, math.ceil(2 * math.log2(people + 1)))
    if people <= count + _ROUGH_COST or count > PRESELECTED:
        return np.arange(people)
    rows, scores = roughly_scored()
    return rows[best_rows(scores, count)]


class TypicalPerson:
    """The precision that is typical of a sample (n, likelihood.LENGTH) of enrolled people's evidence."""

    def __init__(self, sample: Floats) -> None:
        # Poor scans count for more, since a precision that is too high would rule their own people out.
        weights = 1 / (1 + np.abs(sample[:, IDENTITY_MODES:]).sum(axis=1))
        evidence = weights @ sample / weights.sum()
        self._precision, _ = likelihood.unpacked(evidence)
        self._information = likelihood.information(evidence)

    def form(self, evidence: Floats) -> Floats:
        """The form, for `log_ratios`, of a probe's evidence against such a person. Forms may be averaged."""
        precision, pull = likelihood.unpacked(evidence)
        posterior = self._precision + np.eye(IDENTITY_MODES)
        # The unknowns are the face's true coefficients and the enrolled estimate. Only the lower triangle is read.
        equations = np.zeros((2 * IDENTITY_MODES + 1,) * 2)
        equations[_FACE, _FACE] = precision + self._precision
        equations[_ESTIMATE, _FACE] = -posterior
        equations[_ESTIMATE, _ESTIMATE] = posterior
        equations[-1, _FACE] = pull
        left, log_determinant = integrated_out(equations, np.ones(IDENTITY_MODES))
        left[-1, -1] += log_determinant + 2 * (likelihood.log_odds(evidence[None])[0] - self._information)
        return (np.tril(left) + np.tril(left, -1).T).astype(np.float32)


def log_ratios(form: Floats, estimates: Floats) -> Floats:
    """The rough log likelihood ratio for each of some people's best estimates (n, IDENTITY_MODES)."""
    return quadratic_forms(estimates, form[:-1, :-1] / -2, form[-1, :-1]) - form[-1, -1] / 2
