"""The modes into which the verifier splits a chart's relief."""

from typing import Any

import numpy as np
from scipy.sparse.linalg import eigsh
from scipy.spatial.distance import cdist

from nasion.pipeline import models
from nasion.pipeline.geometry.face_model import POSE, FaceModel
from nasion.pipeline.support.arrays import Floats
from nasion.pipeline.verification.shape.chart import IDENTITY_MODES, SIDE
from nasion.pipeline.verification.shape.evidence import WARP_MODES

PEOPLE = 8000
WARP_MM = 0.5
WARP_WIDTH_MM = 35


class ReliefModes:
    """The modes, learned from true reliefs.

    `basis` (cells, k) is pose, a sensor's warp, expression, then identity. `to_identity` (cells, IDENTITY_MODES) takes
    a true relief to its identity coefficients.
    """

    def __init__(self, arrays: dict[str, Any], true_reliefs_mm: Floats) -> None:
        model = FaceModel(models.widened(arrays))
        pose, _, expression = np.split(model.jacobian, [POSE, POSE + IDENTITY_MODES], 1)
        apart = cdist(model.points, model.points, "sqeuclidean").astype(np.float32)
        area = 1 / np.exp(-apart / 32).sum(axis=1)
        warp = _strongest(WARP_MM**2 * np.exp(-apart / 2 / WARP_WIDTH_MM**2), np.sqrt(model.trust * area), WARP_MODES)
        # Cells that a frontal scan sees well weigh most in the choice of modes.
        roots = np.sqrt(model.trust * np.sqrt(area) * (0.3 + model.normals[:, 2].clip(0)))
        unposed = np.eye(SIDE**2, dtype=np.float32) - pose @ np.linalg.pinv(pose * roots[:, None]) * roots
        squares = true_reliefs_mm[:PEOPLE].reshape(-1, SIDE, SIDE)
        reliefs = np.r_[squares, squares[:, :, ::-1]].reshape(-1, SIDE**2) @ unposed.T
        identity, to_identity = _strongest(reliefs.T @ reliefs / len(reliefs), roots, IDENTITY_MODES)
        self.to_identity = unposed.T @ to_identity
        self.basis = np.c_[pose * np.float32([0.3, 0.3, 0.3, 20, 20, 20]), warp[0], expression, identity]


def _strongest(covariance: Floats, roots: Floats, count: int) -> tuple[Floats, Floats]:
    """Modes (cells, count) for standard normal coefficients, and the matrix that takes a sample to those."""
    variances, directions = eigsh(covariance * roots * roots[:, None], count, v0=np.arange(len(roots), dtype="f4"))
    to_coefficients = (roots[:, None] * directions / np.sqrt(variances))[:, ::-1]
    return covariance @ to_coefficients, to_coefficients
