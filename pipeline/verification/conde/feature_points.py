"""Section 3.2: SVMs on spin images choose the nose tip and the inner eye corners."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from nasion.pipeline.geometry.pca import principal_components
from nasion.pipeline.range_image import RangeImage
from nasion.pipeline.support.arrays import Floats, Ints
from nasion.pipeline.verification.conde.candidates import TYPICAL_MM, FaceMesh, candidate_areas, mesh_of
from nasion.pipeline.verification.conde.spin_images import spin_images

# A spin image cannot tell a surface from its mirror image, so one SVM serves both eyes.
KINDS = ("nose", "eye", "eye")
SIGMA_MM = 4.0
_MESH_RADIUS_MM = 75.0
_MOST_ASKEW = np.tan(np.radians(8))
_SPIN_COMPONENTS = 24


@dataclass(frozen=True)
class PointSvm:
    """A Gaussian-kernel SVM on spin images (n,), reduced by `projection` (k, n): `vectors` (s, k), `weights` (s,)."""

    mean: Floats
    projection: Floats
    vectors: Floats
    weights: Floats
    bias: Floats

    @classmethod
    def stored(cls, arrays: Mapping[str, Any], kind: str) -> "PointSvm":
        return cls(*(arrays[f"{kind}_{field.name}"] for field in fields(cls)))

    @classmethod
    def train(cls, images: Floats, on_point: Ints) -> "PointSvm":
        from sklearn.svm import SVC

        mean, basis, variances = principal_components(images[:: max(len(images) // 1000, 1)])
        spread = variances[:_SPIN_COMPONENTS] ** 0.25
        projection = (basis[:_SPIN_COMPONENTS] / spread[:, None] / np.linalg.norm(spread) / 2).astype(np.float32)
        svm = SVC(C=3, gamma=1.0, class_weight="balanced").fit((images - mean) @ projection.T, on_point)
        learned = svm.support_vectors_, svm.dual_coef_[0], svm.intercept_
        return cls(mean, projection, *(array.astype(np.float32) for array in learned))

    def decide(self, images: Floats) -> Floats:
        """Score spin images (c, n). A positive score (c,) means that the point is accepted."""
        reduced = (images - self.mean) @ self.projection.T
        squares = (reduced**2).sum(axis=1)[:, None] - 2 * reduced @ self.vectors.T + (self.vectors**2).sum(axis=1)
        return np.exp(-squares) @ self.weights + self.bias


def describe_candidates(cleaned: RangeImage) -> list[tuple[Floats, Floats]]:
    """For the nose and each eye: its candidates (c, 3), in the order in which they are tried, and their spin images."""
    mesh = FaceMesh.of(*mesh_of(cleaned, SIGMA_MM, _MESH_RADIUS_MM))
    described = [(mesh.points[area], spin_images(mesh, area)) for area in candidate_areas(mesh)]
    return [(points, images.reshape(len(points), images[:1].size)) for points, images in described]


def select_point(candidates: Floats, decisions: Floats) -> Floats | None:
    """The first candidate (c, 3) that is accepted, centred among the accepted ones near it. None if there is none."""
    accepted = decisions > 0
    if not accepted.any():
        return None
    candidates, weights = candidates[accepted], decisions[accepted]
    point = candidates[0]
    for _ in range(5):
        near = weights * np.exp(-((candidates - point) ** 2).sum(axis=1) / (2 * 6.0**2))
        point = near @ candidates / near.sum()
    return point


def locate_feature_points(cleaned: RangeImage, arrays: Mapping[str, Any]) -> tuple[Floats, bool]:
    """Nose tip, left and right eye corner (3, 3), and whether all were found. A missing one takes its usual place."""
    points, complete = TYPICAL_MM.copy(), True
    for number, (candidates, images) in enumerate(describe_candidates(cleaned)):
        svm = PointSvm.stored(arrays, KINDS[number])
        point = select_point(candidates, svm.decide(images)) if len(candidates) else None
        if point is None:
            complete = False
        else:
            points[number] = point
    return square_eyes(points), complete


def square_eyes(points: Floats) -> Floats:
    """Level the eyes on either side of the nose, if the feature points (3, 3) contradict the detector's pose.

    They are so close together that 5 mm of error in one would turn the whole depth map by 8 degrees.
    """
    nose, left_eye, right_eye = points
    half = (left_eye - right_eye) / 2
    if np.abs(half[1:]).max() <= _MOST_ASKEW * half[0]:
        return points
    middle, across = np.r_[nose[0], (left_eye + right_eye)[1:] / 2], (np.linalg.norm(half), 0, 0)
    return np.array([nose, middle + across, middle - across])
