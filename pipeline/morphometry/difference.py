"""Where the surfaces of two faces differ, in millimetres."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from nasion.pipeline.morphometry.depth_map import GRID, depth_map, in_oval
from nasion.pipeline.morphometry.ray_casting import RayCaster
from nasion.pipeline.morphometry.rigid import align
from nasion.pipeline.scan import Mesh
from nasion.pipeline.support.arrays import Floats, inverted, transformed

_REACH_MM = 15.0
_ALIGNED_POINTS = 2500


@dataclass(frozen=True, repr=False)
class Difference:
    """Two faces laid onto each other. Each array is (rows, columns) on the depth maps' `GRID`, NaN where unknown.

    `first_mm` and `second_mm` are the depth maps. `distances_mm` is how far the second surface lies outside the
    first, along the first's normals. `median_mm` and `p95_mm` sum up its size over the face without the hair.
    """

    first_mm: Floats
    second_mm: Floats
    distances_mm: Floats
    median_mm: float
    p95_mm: float

    def __repr__(self) -> str:
        return f"Difference(median {self.median_mm:.2f} mm, 95% within {self.p95_mm:.2f} mm)"

    def _repr_png_(self) -> bytes:
        return self.picture()

    def picture(self, titles: tuple[str, str] = ("first", "second"), kind: str = "png") -> bytes:
        """Both faces and a coloured map of their distance, as an image file of that kind: png, jpg, svg or pdf."""
        from nasion.pipeline.morphometry.difference_plot import plot

        return plot(self.first_mm, self.second_mm, self.distances_mm, self.p95_mm, titles, kind)


def difference(first: Mesh, second: Mesh) -> Difference:
    """Align two surfaces that are each in their own face axes, and measure the distance between them."""
    heights_mm = depth_map(first)
    seen = np.isfinite(heights_mm)
    points = np.stack([*GRID.positions_mm(), heights_mm], axis=-1)[seen]
    normals = _normals(heights_mm)[seen]
    target = RayCaster(second.points, second.triangles)
    on_face = np.flatnonzero(in_oval(points))
    sample = on_face[:: len(on_face) // _ALIGNED_POINTS + 1]
    move = align(points[sample], normals[sample], target)
    distances_mm = np.full(heights_mm.shape, np.nan, np.float32)
    distances_mm[seen] = target.distances_mm(transformed(points, move), normals @ move[:3, :3].T, _REACH_MM)
    sizes_mm = np.abs(distances_mm[seen][on_face])
    median_mm, p95_mm = np.nanpercentile(sizes_mm, (50, 95)) if np.isfinite(sizes_mm).any() else (np.nan, np.nan)
    second_mm = GRID.heights_mm(transformed(second.points, inverted(move)), second.triangles)
    return Difference(heights_mm, second_mm, distances_mm, float(median_mm), float(p95_mm))


def _normals(heights_mm: Floats) -> Floats:
    """Outward unit normals (rows, columns, 3), from slopes that are averaged over a few millimetres."""
    slopes = np.array(np.gradient(heights_mm, GRID.pitch_mm))
    known = np.isfinite(slopes)
    sums, weights = ndimage.gaussian_filter(np.stack([np.where(known, slopes, 0), known]), 2, axes=(2, 3))
    down, across = sums / np.maximum(weights, 1e-6)
    normals = np.stack([-across, down, np.ones_like(down)], axis=-1)
    return normals / np.linalg.norm(normals, axis=-1, keepdims=True)
