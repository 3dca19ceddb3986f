"""Principal components in the manner of Turk and Pentland."""

import numpy as np

from nasion.pipeline.support.arrays import Floats


def principal_components(vectors: Floats) -> tuple[Floats, Floats, Floats]:
    """The PCA of (m, n) vectors: their mean (n,), unit eigenvectors (k, n) and variances (k,), largest first.

    The eigenvectors come from the m × m products of the vectors, since there are fewer pictures than pixels.
    """
    mean = vectors.mean(axis=0, dtype=np.float64)
    centred = vectors - mean
    sums, mixtures = np.linalg.eigh(centred @ centred.T)
    kept = np.flatnonzero(sums > 1e-9 * sums[-1])[::-1]
    basis = mixtures[:, kept].T @ centred / np.sqrt(sums[kept, None])
    return mean.astype(np.float32), basis.astype(np.float32), sums[kept] / len(vectors)
