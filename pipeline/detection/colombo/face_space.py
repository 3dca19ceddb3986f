"""Section 2.4: telling faces from other surfaces by how well eigenfaces reconstruct them."""

from dataclasses import dataclass

import numpy as np

from nasion.pipeline.geometry.pca import principal_components
from nasion.pipeline.support.arrays import Floats

# The paper's T_rv.
RETAINED_VARIANCE = 0.99
# The largest share of a face's pixels that may be missing or hidden.
MOST_UNSEEN = 0.2
# What stands this far in front of the mean face is a hand, a brim or hair.
_OCCLUDING_MM = 18.0
# What each standard deviation along an eigenface adds to the error, in quadrature.
_DEVIATION_MM = 0.12


@dataclass(frozen=True)
class FaceSpace:
    """The mean vector (n,), the eigenfaces (k, n), and the standard deviation (k,) of faces along each."""

    mean: Floats
    basis: Floats
    deviations: Floats

    @classmethod
    def of(cls, vectors: Floats, retained_variance: float = RETAINED_VARIANCE) -> "FaceSpace":
        """The fewest eigenfaces that keep that share of the variance of faces (m, n). Unseen pixels take the mean."""
        unseen = np.isnan(vectors)
        mean = np.nansum(vectors, axis=0) / np.maximum((~unseen).sum(axis=0), 1)
        mean, basis, variances = principal_components(np.where(unseen, mean, vectors))
        kept = np.searchsorted(np.cumsum(variances) / variances.sum(), retained_variance) + 1
        return cls(mean, basis[:kept], np.sqrt(variances[:kept], dtype=np.float32))

    def project(self, vectors: Floats) -> Floats:
        """The paper's omega (t, k) of vectors (t, n). Unseen pixels are refilled from the reconstruction."""
        unseen, centred = np.isnan(vectors), vectors - self.mean
        weights = np.where(unseen, 0, centred) @ self.basis.T
        for _ in range(3):
            weights = np.where(unseen, weights @ self.basis, centred) @ self.basis.T
        return weights

    def reconstruct(self, weights: Floats) -> Floats:
        """Vectors (t, n) from their projections (t, k)."""
        return self.mean + weights @ self.basis

    def reconstruction_error_mm(self, vectors: Floats, weights: Floats) -> Floats:
        """The paper's epsilon (t,), as a root mean square over the pixels seen."""
        seen = np.maximum(np.isfinite(vectors).sum(axis=1), 1)
        return np.sqrt(np.nansum((vectors - self.reconstruct(weights)) ** 2, axis=1) / seen)

    def face_error_mm(self, vectors: Floats) -> Floats:
        """What the classifier thresholds, (t,): epsilon and the distance within the space; infinite if too hidden.

        Epsilon alone passes smooth things such as shoulders, which large enough weights can also rebuild.
        """
        vectors = np.where(vectors > self.mean + _OCCLUDING_MM, np.nan, vectors)
        weights = self.project(vectors)
        within_mm = _DEVIATION_MM * np.linalg.norm(weights / self.deviations, axis=1)
        errors_mm = np.hypot(self.reconstruction_error_mm(vectors, weights), within_mm)
        return np.where(np.isnan(vectors).mean(axis=1) <= MOST_UNSEEN, errors_mm, np.inf)


def error_rates(face_errors: Floats, other_errors: Floats, thresholds: Floats) -> tuple[Floats, Floats]:
    """The shares of false positives and false negatives at each threshold: the paper's table 2."""
    accepted_others = np.searchsorted(np.sort(other_errors), thresholds, side="right")
    accepted_faces = np.searchsorted(np.sort(face_errors), thresholds, side="right")
    return accepted_others / max(len(other_errors), 1), 1 - accepted_faces / len(face_errors)
