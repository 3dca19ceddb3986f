"""Finds the samples of a person that are unlike their others, so that one wrong sample cannot cost them their name."""

import numpy as np

from nasion.pipeline.methods import Verifier, review
from nasion.pipeline.support.arrays import Flags, Floats

# Two scans are unlike if this share of strangers' scans would score higher.
UNLIKE_RATE = 0.05


def agreeing_samples(verifier: Verifier, templates: Floats) -> Flags:
    """Which of a person's templates (n, length), oldest first, belong in their reference. At least one does.

    Samples that may show one person, directly or through others, form a group. The largest group is the person.
    Between groups of one size, one that shows enough of the face goes first, and then the one with the oldest sample.
    """
    count = len(templates)
    if count == 1:
        return np.ones(1, bool)
    references = np.stack([verifier.reference(template[None]) for template in templates])
    linked = np.eye(count, dtype=bool)
    telling = np.zeros(count, bool)
    for sample, template in enumerate(templates):
        threshold = verifier.threshold(template, UNLIKE_RATE)
        rows, scores = verifier.search(template, references, count)
        for row, score in zip(rows.tolist(), scores.tolist(), strict=True):
            linked[sample, row] |= score >= threshold or not _differs(verifier, template, references[row], score)
        telling[sample] = verifier.is_telling(template, threshold)
    linked |= linked.T
    # Each squaring doubles the length of the chains of likeness that are followed.
    for _ in range(count.bit_length()):
        linked = linked @ linked
    return max(linked, key=lambda group: (group.sum(), telling[group].any()))


def _differs(verifier: Verifier, template: Floats, reference: Floats, score: float) -> bool:
    """Whether a score is too low even for the same person on another day."""
    # With no threshold to reach, a poor scan is judged by its score like any other.
    return review(verifier, template, reference[None], [0], score, -np.inf).rules_out
