"""Gaussian evidence about a face's identity coefficients, whose prior is standard normal.

Evidence is a Gaussian likelihood in information form: a precision matrix, and a "pull", which is the precision times
the mean (the information vector). Independent pieces of evidence add.
"""

import numpy as np
from numba import float32, float64

from nasion.pipeline.support.arrays import Floats
from nasion.pipeline.support.compiled import kernel, reads, writes
from nasion.pipeline.verification.shape.chart import IDENTITY_MODES

_LOWER = np.tril_indices(IDENTITY_MODES)
_IDENTITY = np.eye(IDENTITY_MODES)
LENGTH = IDENTITY_MODES + len(_LOWER[0])


def packed(precision: Floats, pull: Floats) -> Floats:
    """Evidence as one vector: the pull, and then the lower triangle of the precision."""
    return np.concatenate([pull, precision[..., _LOWER[0], _LOWER[1]]], axis=-1, dtype=np.float32)


def unpacked(evidence: Floats) -> tuple[Floats, Floats]:
    """The precision matrix and the pull of `packed` evidence."""
    precision = np.empty_like(_IDENTITY)
    precision[_LOWER] = precision.T[_LOWER] = evidence[IDENTITY_MODES:]
    return precision, evidence[:IDENTITY_MODES].astype(float)


def best_estimate(evidence: Floats) -> Floats:
    """The likeliest coefficients, given the evidence and the prior."""
    precision, pull = unpacked(evidence)
    return np.linalg.solve(precision + _IDENTITY, pull)


def blurred(evidence: Floats, deviation: float) -> tuple[Floats, Floats]:
    """The precision and pull that are left about coefficients which differ from these by `deviation` each."""
    precision, pull = unpacked(evidence)
    left = np.linalg.solve(_IDENTITY + deviation**2 * precision, np.c_[precision, pull])
    return left[:, :-1], left[:, -1]


def on_another_day(evidence: Floats, correlation: Floats) -> Floats:
    """The evidence that is left about the same face's coefficients on another day.

    `correlation` (IDENTITY_MODES, IDENTITY_MODES) is the symmetric matrix of correlations between two days.
    """
    precision, pull = unpacked(evidence)
    change = _IDENTITY - correlation @ correlation
    left = correlation @ np.linalg.solve(_IDENTITY + precision @ change, np.column_stack([precision, pull]))
    return packed(left[:, :-1] @ correlation, left[:, -1])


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
