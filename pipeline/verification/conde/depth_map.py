"""Sections 3 and 4: a face normalised in pose and size by its three points, as a picture of grey levels."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from nasion.pipeline import smoothing
from nasion.pipeline.geometry.orthographic import Grid
from nasion.pipeline.range_image import RangeImage
from nasion.pipeline.support.arrays import Floats, Ints, transformed
from nasion.pipeline.verification.conde.candidates import PITCH_MM, TYPICAL_MM, clean, mesh_of
from nasion.pipeline.verification.conde.feature_points import locate_feature_points

GRID = Grid(left_mm=-57.0, top_mm=75.0, columns=39, rows=46, pitch_mm=3.0)
_X_MM, _Y_MM = GRID.positions_mm()
OVAL = np.abs(_X_MM / 58) ** 2.5 + np.abs((_Y_MM - 8) / 69) ** 2.5 <= 1
Z_MIN_MM = -80.0
Z_MAX_MM = 10.0
_MESH_RADIUS_MM = 125.0
_MOST_UNSEEN = 0.15


@dataclass(frozen=True)
class DepthMap:
    """A normalised face as grey levels.

    `grey` holds the `OVAL`'s pixels (n,), NaN where unseen. `located` says that all three points were found.
    """

    grey: Floats
    located: bool
    roughness_mm: float

    @property
    def usable(self) -> bool:
        """Whether the map is sound enough to name anyone by."""
        return self.located and bool(np.isnan(self.grey).mean() <= _MOST_UNSEEN)


def normalise(points: Floats) -> Floats:
    """The 4 × 4 that turns, moves and scales three feature points (3, 3) to where the average face has them."""
    (axes, size), (typical_axes, typical_size) = _frame(points), _frame(TYPICAL_MM)
    transform = np.eye(4)
    transform[:3, :3] = typical_axes.T @ axes * (typical_size / size)
    transform[:3, 3] = -transform[:3, :3] @ points[0]
    return transform


def interpolate_facets(points: Floats, triangles: Ints) -> Floats:
    """z (rows, columns) on the plane of the facet behind each pixel. A hidden pixel takes its mirror image's."""
    heights_mm = GRID.heights_mm(points, triangles)
    return np.where(np.isnan(heights_mm), heights_mm[:, ::-1], heights_mm)


def grey_levels(heights_mm: Floats) -> Floats:
    """Equation 2: whole numbers from 0 at `Z_MIN_MM` to 255 at `Z_MAX_MM`; the nose tip is 226."""
    return np.floor((heights_mm - Z_MIN_MM) * 255 / (Z_MAX_MM - Z_MIN_MM)).clip(0, 255)


def depth_map(surface: RangeImage, arrays: Mapping[str, Any]) -> DepthMap:
    """Every step from a `Face.surface` to its linear depth map."""
    cleaned = clean(surface)
    roughness_mm = smoothing.roughness_mm(smoothing.thin(surface, PITCH_MM))
    features, located = locate_feature_points(cleaned, arrays)
    points, triangles = mesh_of(cleaned, min(1.5 + roughness_mm, 3.0), _MESH_RADIUS_MM)
    heights_mm = interpolate_facets(transformed(points, normalise(features)), triangles)
    return DepthMap(grey_levels(heights_mm[OVAL]), located, roughness_mm)


def _frame(points: Floats) -> tuple[Floats, float]:
    """A triangle's axes as rows, the first along the eyes, and its perimeter."""
    nose, left_eye, right_eye = points
    across, normal = left_eye - right_eye, np.cross(left_eye - nose, right_eye - nose)
    axes = np.stack([across, np.cross(normal, across), normal])
    perimeter_mm = np.linalg.norm(points - points[[1, 2, 0]], axis=1).sum()
    return axes / np.maximum(np.linalg.norm(axes, axis=1, keepdims=True), 1e-9), float(perimeter_mm)
