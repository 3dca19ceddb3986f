"""Gaussian evidence about a face's identity coefficients, whose prior is standard normal.

Evidence is a Gaussian likelihood in information form: a precision matrix, and a "pull", which is the precision times
the mean (the information vector). Independent pieces of evidence add.
"""

import numpy as np
from numba import float32, float64

from nasion.pipeline.geometry.least_squares import integrated_out, updated
from nasion.pipeline.support.arrays import Floats
from nasion.pipeline.support.compiled import kernel, reads, writes
from nasion.pipeline.verification.shape.chart import IDENTITY_MODES

_LOWER = np.tril_indices(IDENTITY_MODES)
_PRIOR = np.ones(IDENTITY_MODES)
LENGTH = IDENTITY_MODES + len(_LOWER[0])
# For each entry of the normal equations, its place in packed evidence.
_SQUARE = np.zeros((IDENTITY_MODES + 1, IDENTITY_MODES + 1), int)
_SQUARE[_LOWER] = _SQUARE.T[_LOWER] = np.arange(IDENTITY_MODES, LENGTH)
_SQUARE[-1, :-1] = _SQUARE[:-1, -1] = np.arange(IDENTITY_MODES)


def packed(precision: Floats, pull: Floats) -> Floats:
    """Evidence as one vector: the pull, and then the lower triangle of the precision."""
    return np.concatenate([pull, precision[..., _LOWER[0], _LOWER[1]]], axis=-1, dtype=np.float32)


def unpacked(evidence: Floats) -> tuple[Floats, Floats]:
    """The precision matrix and the pull of `packed` evidence."""
    equations = _equations(evidence)
    return equations[:-1, :-1], equations[-1, :-1]


def best_estimate(evidence: Floats) -> Floats:
    """The likeliest coefficients, given the evidence and the prior."""
    return updated(np.zeros(IDENTITY_MODES), _equations(evidence), _PRIOR)


class Change:
    """How a face's coefficients change: they become `kept` times the earlier ones, plus `noise` times standard normals.

    Both are (IDENTITY_MODES, IDENTITY_MODES) matrices.
    """

    def __init__(self, kept: Floats, noise: Floats) -> None:
        self._causes = np.zeros((IDENTITY_MODES + 1, 2 * IDENTITY_MODES + 1))
        self._causes[:-1, :-1] = np.c_[noise, kept]
        self._causes[-1, -1] = 1

    @classmethod
    def between_days(cls, correlation: Floats) -> "Change":
        """From the symmetric matrix of correlations between a face's coefficients on two days."""
        variances, directions = np.linalg.eigh(np.eye(IDENTITY_MODES) - correlation @ correlation)
        return cls(correlation, directions * np.sqrt(variances.clip(0)))

    def evidence_before(self, evidence: Floats) -> Floats:
        """What evidence about the changed coefficients says about the earlier ones."""
        left, _ = integrated_out(self._causes.T @ _equations(evidence) @ self._causes, _PRIOR)
        return packed(left[:-1, :-1], left[-1, :-1])


def _equations(evidence: Floats) -> Floats:
    """Evidence as normal equations. Their last corner is never used."""
    return evidence.astype(float).take(_SQUARE)


def log_odds(evidence: Floats) -> Floats:
    """The log marginal likelihood of each row (n, LENGTH), up to a term that cancels in a ratio."""
    terms = _terms(evidence)
    return terms[:, 0] - terms[:, 1]


def information(evidence: Floats) -> float:
    """How much the evidence narrows the prior down, in nats: the score that its own person would get at best."""
    return float(_terms(evidence[None])[0, 1])


def _terms(evidence: Floats) -> Floats:
    """The two terms (n, 2) that `_factorise` gives for each row."""
    if evidence.shape[1:] != (LENGTH,):
        raise ValueError(f"evidence has {LENGTH} numbers a row, not {evidence.shape[1:]}")
    terms = np.empty((len(evidence), 2))
    _factorise(np.ascontiguousarray(evidence, np.float32), terms)
    return terms


@kernel(reads(float32, 2), writes(float64, 2), fastmath=True)
def _factorise(evidence: Floats, terms: Floats) -> None:
    """By Gaussian elimination on each row's posterior precision P: pullᵀ P⁻¹ pull / 2, and log det P / 2."""
    system = np.zeros((IDENTITY_MODES, IDENTITY_MODES))
    pull = np.empty(IDENTITY_MODES)
    pivot_row = np.empty(IDENTITY_MODES)
    for person in range(len(evidence)):
        at = IDENTITY_MODES
        for row in range(IDENTITY_MODES):
            pull[row] = evidence[person, row]
            for column in range(row + 1):
                system[row, column] = evidence[person, at + column]
            system[row, row] += 1
            at += row + 1
        fit = volume = 0.0
        for last in range(IDENTITY_MODES - 1, -1, -1):
            pivot = system[last, last]
            fit += pull[last] ** 2 / pivot
            volume += np.log(pivot)
            for column in range(IDENTITY_MODES):
                pivot_row[column] = system[last, column] / pivot
            for row in range(last):
                share = system[last, row]
                pull[row] -= pivot_row[row] * pull[last]
                # Whole rows, though half would do: a fixed length is vectorised, which is quicker.
                for column in range(IDENTITY_MODES):
                    system[row, column] -= share * pivot_row[column]
        terms[person, 0] = fit / 2
        terms[person, 1] = volume / 2
