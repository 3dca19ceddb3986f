"""Fitting one fixed mesh to a face, so that a vertex's number means the same place on everyone.

A statistical model of faces decides where each vertex belongs. The vertices then move along their normals onto the
scan, which adds the detail that the model lacks.
"""

from dataclasses import dataclass, field
from functools import cache

import numpy as np
from scipy import sparse

from nasion.pipeline import models
from nasion.pipeline.morphometry.measurements import STUDY_LANDMARKS
from nasion.pipeline.morphometry.ray_casting import RayCaster
from nasion.pipeline.morphometry.rigid import POSE_DAMPING, inlier_weights, pose_rows, small_move
from nasion.pipeline.scan import Mesh
from nasion.pipeline.support.arrays import Flags, Floats, Point, cross, transformed

# Each step of the model's fit: the error allowed at a vertex and the distance past which the scan is not skin, in mm.
_MODEL_STEPS = (
    (30, 8),
    (15, 6),
    (8, 5),
    (5, 3),
    (3, 2.5),
    (2, 2),
    (1.5, 1.5),
    (1, 1.2),
    (0.7, 1),
    (0.5, 0.8),
    (0.5, 0.8),
)
_EVERY_NTH_VERTEX = 2
# Children and very large heads lie outside the model's own range of sizes.
SIZE_SPREAD = 0.05
# Each step onto the scan: how many times the movement is averaged with its neighbours', and how far it may reach.
_SURFACE_STEPS = ((24, 5.0), (12, 4.0), (6, 3.0), (3, 2.0), (1, 1.5))
_LEAST_EXPRESSION_VARIANCE = 0.003


@dataclass(frozen=True, repr=False)
class TemplateMesh(Mesh):
    """The template mesh on one face, in face axes. Every face has the same `triangles`.

    `measured` (n,) is false at a vertex where the scan has no skin, so that its place is the model's estimate.
    """

    measured: Flags = field(default_factory=lambda: np.empty(0, bool))

    @property
    def landmarks(self) -> dict[str, Point]:
        """The `STUDY_LANDMARKS`, each of which is a vertex."""
        return {name: tuple(self.points[vertex].tolist()) for name, vertex in landmark_vertices().items()}


def landmark_vertices() -> dict[str, int]:
    """The number of each landmark's vertex."""
    return dict(zip(STUDY_LANDMARKS, models.load("template")["landmark_vertices"].tolist(), strict=True))


def fit_template(surface: Mesh) -> TemplateMesh:
    """Fit the template mesh to a face's triangles, given in face axes."""
    model = _model()
    scan = RayCaster(surface.points, surface.triangles)
    points, measured = _move_onto_scan(model, scan, _fit_model(model, scan))
    return TemplateMesh(points, model.triangles.copy(), view="-z", measured=measured)


class _Model:
    """The average mesh, its modes (size, then identity, then expression), and which vertices are neighbours."""

    def __init__(self) -> None:
        arrays = models.load("template")
        self.mean, self.triangles = arrays["mean"], arrays["triangles"]
        self.modes = np.concatenate([SIZE_SPREAD * self.mean[None], arrays["identity"], arrays["expression"]])
        self.expression = slice(-len(arrays["expression"]), None)
        self.sampled_modes = np.ascontiguousarray(self.modes[:, ::_EVERY_NTH_VERTEX].transpose(1, 2, 0))
        corners = self.triangles.ravel()
        self._triangles_at = sparse.csr_array((np.ones(len(corners), "f4"), (corners, np.arange(len(corners)) // 3)))
        neighbours = self._triangles_at @ self._triangles_at.T
        self._averaging = sparse.csr_array(neighbours / neighbours.sum(axis=1)[:, None])

    def shape(self, coefficients: Floats) -> Floats:
        return self.mean + np.tensordot(coefficients.astype(np.float32), self.modes, 1)

    def normals(self, points: Floats, passes: int) -> Floats:
        a, b, c = points.take(self.triangles.T, axis=0)
        normals = self.smoothed(self._triangles_at @ cross(b - a, c - a), passes)
        return normals / np.linalg.norm(normals, axis=1, keepdims=True)

    def smoothed(self, values: Floats, passes: int) -> Floats:
        """Values (n, ...) averaged with their neighbours' that many times."""
        for _ in range(passes):
            values = self._averaging @ values
        return values


@cache
def _model() -> _Model:
    return _Model()


def _fit_model(model: _Model, scan: RayCaster) -> Floats:
    """The model's face (n, 3) that lies nearest the scan, by robust Gauss-Newton steps on its pose and modes."""
    to_face = np.eye(4)
    coefficients = np.zeros(len(model.modes))
    variances = np.ones(len(model.modes))
    for error_mm, outlier_mm in _MODEL_STEPS:
        shape = model.shape(coefficients)
        points, normals = shape[::_EVERY_NTH_VERTEX], model.normals(shape, 1)[::_EVERY_NTH_VERTEX]
        # Rays start outside the model, so that they meet the skin before any surface inside the mouth or nose.
        starts = transformed(points + outlier_mm * normals, to_face)
        offsets = outlier_mm + scan.distances_mm(starts, normals @ to_face[:3, :3].T, 4 * outlier_mm)
        roots = np.sqrt(inlier_weights(offsets, outlier_mm)) / np.float32(error_mm)
        rows = np.c_[pose_rows(points, normals), (normals[:, None] @ model.sampled_modes)[:, 0]] * roots[:, None]
        prior = np.r_[POSE_DAMPING, 1 / variances]
        covariance = np.linalg.inv(rows.T @ rows + np.diag(prior))
        step = covariance @ (rows.T @ (roots * np.nan_to_num(offsets)) - prior * np.r_[np.zeros(6), coefficients])
        to_face = to_face @ small_move(step[:6])
        coefficients += step[6:]
        # A face shows few expressions at a time. A tighter prior on the others keeps the lips and eyelids from sliding.
        if error_mm <= 3:
            shown = coefficients**2 + np.diag(covariance)[6:]
            variances[model.expression] = np.maximum(shown[model.expression], _LEAST_EXPRESSION_VARIANCE)
    return transformed(model.shape(coefficients), to_face).astype(np.float32)


def _move_onto_scan(model: _Model, scan: RayCaster, points: Floats) -> tuple[Floats, Flags]:
    """The vertices moved onto the scan in ever finer steps, and which of them found it. The rest follow smoothly."""
    normals = model.normals(points, 2)
    for passes, reach_mm in _SURFACE_STEPS:
        offsets = scan.distances_mm(points, normals, reach_mm)
        weights = inlier_weights(offsets, reach_mm)[:, None]
        pulls = model.smoothed(
            np.c_[normals * np.nan_to_num(offsets)[:, None], np.ones_like(weights)] * weights, passes
        )
        points = points + pulls[:, :3] / (pulls[:, 3:] + np.float32(0.05))
    return points, np.isfinite(offsets)
