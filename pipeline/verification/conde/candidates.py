"""Section 3.1: the mesh of a face, its mean curvature, and three areas that should hold the feature points.

Points are in the face axes that detection gave, which stand in for the paper's nearly frontal subjects.
"""

from dataclasses import dataclass

import numpy as np

from nasion.pipeline import smoothing
from nasion.pipeline.range_image import RangeImage
from nasion.pipeline.support.arrays import Floats, Ints

# The nose tip and the inner corners of the left and right eyes, on the average face.
TYPICAL_MM = np.array([(0.0, 0.0, 0.0), (17.0, 32.0, -36.0), (-17.0, 32.0, -36.0)])
PITCH_MM = 2.4
_SEARCHED_MM = 20.0
_HIGHEST_SHARE = 0.4


@dataclass(frozen=True)
class FaceMesh:
    """The mesh of a face, on which feature points are looked for.

    It has `points` (n, 3) and `triangles` (m, 3), with each point's unit `normals` (n, 3) and share of the area (n,).
    """

    points: Floats
    triangles: Ints
    normals: Floats
    areas_mm2: Floats

    @classmethod
    def of(cls, points: Floats, triangles: Ints) -> "FaceMesh":
        corners = points[triangles]
        facets = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
        sums = _sum_at_corners(triangles, np.broadcast_to(facets[:, None], corners.shape), len(points))
        lengths = np.linalg.norm(sums, axis=1)
        return cls(points, triangles, sums / np.maximum(lengths, 1e-9)[:, None], lengths / 6)


def clean(surface: RangeImage) -> RangeImage:
    """A `Face.surface` without spikes or holes, and no finer than the paper's scanner."""
    return smoothing.fill_holes(smoothing.remove_spikes(smoothing.thin(surface, PITCH_MM)))


def mesh_of(surface: RangeImage, sigma_mm: float, radius_mm: float) -> tuple[Floats, Ints]:
    """Points (n, 3) and triangles (m, 3) of the smoothed surface, up to `radius_mm` from the middle of the nose."""
    smoothed = smoothing.smooth(surface, sigma_mm)
    points, triangles = smoothed.points(), smoothed.triangles(smoothing.JUMP_MM)
    near = np.linalg.norm(points - TYPICAL_MM.mean(axis=0), axis=1) <= radius_mm
    return points[near], (np.cumsum(near, dtype=np.int32) - 1)[triangles[near[triangles].all(axis=1)]]


def discrete_mean_curvature_per_mm(mesh: FaceMesh) -> Floats:
    """H (n,), positive where convex and 0 on borders: how fast a point's area grows as it moves along its normal."""
    corners = mesh.points[mesh.triangles]
    opposite = corners[:, [2, 0, 1]] - corners[:, [1, 2, 0]]
    facets = np.cross(opposite[:, 0], opposite[:, 1])
    facets /= np.maximum(np.linalg.norm(facets, axis=1, keepdims=True), 1e-9)
    growth = _sum_at_corners(mesh.triangles, np.cross(facets[:, None], opposite) / 2, len(mesh.points))
    # The edges opposite a point close into a ring unless the point is on a border.
    inside = np.abs(_sum_at_corners(mesh.triangles, opposite, len(mesh.points))).max(axis=1) < 1e-3
    return inside * (growth * mesh.normals).sum(axis=1) / np.maximum(2 * mesh.areas_mm2, 1e-9)


def high_curvature_points(mesh: FaceMesh, curvature: Floats) -> Ints:
    """The most convex points around the nose and the most concave around the eyes, most curved first."""
    chosen = []
    for place, sign in zip(TYPICAL_MM, (1, -1, -1), strict=True):
        near = np.flatnonzero((np.linalg.norm(mesh.points - place, axis=1) < _SEARCHED_MM) & (curvature != 0))
        chosen.append(near[np.argsort(-sign * curvature[near])[: int(_HIGHEST_SHARE * len(near))]])
    points = np.unique(np.concatenate(chosen))
    return points[np.argsort(-np.abs(curvature[points]))]


def three_clusters(points: Floats) -> Ints:
    """k-means by Euclidean distance: for each point (n, 3), 0 for the nose, 1 the left eye or 2 the right."""
    centres = TYPICAL_MM
    for _ in range(5):
        clusters = np.linalg.norm(points[:, None] - centres, axis=2).argmin(axis=1)
        centres = np.array([points[clusters == k].mean(axis=0) if k in clusters else centres[k] for k in range(3)])
    return clusters


def candidate_areas(mesh: FaceMesh) -> list[Ints]:
    """The points of the nose's, left eye's and right eye's area, each in the order in which they are tried."""
    points = high_curvature_points(mesh, discrete_mean_curvature_per_mm(mesh))
    clusters = three_clusters(mesh.points[points])
    return [points[clusters == k] for k in range(3)]


def _sum_at_corners(triangles: Ints, values: Floats, count: int) -> Floats:
    """Vectors at the triangles' corners (m, 3, 3) added up by point, (count, 3)."""
    return np.stack([np.bincount(triangles.ravel(), values[..., k].ravel(), count) for k in range(3)], axis=1)
