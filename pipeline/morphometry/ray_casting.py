"""Finding where short rays meet a triangle mesh."""

import numpy as np
from numba import float32, float64, int32, int64

from nasion.pipeline.support.arrays import Floats, Ints
from nasion.pipeline.support.compiled import helper, kernel, reads, writes

_MOST_CELLS_A_SIDE = 128


class RayCaster:
    """Finds where rays meet a mesh. Its triangles are sorted into a grid of cubes, so that a ray tests few of them."""

    def __init__(self, points: Floats, triangles: Ints) -> None:
        self._points = np.ascontiguousarray(points, np.float32)
        self._triangles = np.ascontiguousarray(triangles, np.int32)
        self._corner = np.zeros(3)
        self._cell_mm = 1.0
        self._shape = np.ones(3, np.int64)
        if len(triangles):
            axes = np.ascontiguousarray(self._points.T)
            self._corner = axes.min(axis=1).astype(np.float64)
            size_mm = axes.max(axis=1) - self._corner
            # Cubes somewhat larger than the triangles keep each triangle in only a few of them.
            triangle_mm = _triangle_size(self._points, self._triangles)
            self._cell_mm = max(1.5 * triangle_mm, size_mm.max() / _MOST_CELLS_A_SIDE, 1e-3)
            self._shape = (size_mm / self._cell_mm).astype(np.int64) + 1
        self._starts, self._members = _sort_into_cells(
            self._points, self._triangles, self._corner, self._cell_mm, self._shape
        )

    def distances_mm(self, origins: Floats, directions: Floats, reach_mm: float) -> Floats:
        """How far each origin (n, 3) must move along its unit direction to lie on the mesh.

        The nearest crossing counts, and is negative if it lies behind the origin. It is NaN if none is within reach.
        """
        distances = np.empty(len(origins), np.float32)
        _cast(
            self._points,
            self._triangles,
            self._corner,
            self._cell_mm,
            self._shape,
            self._starts,
            self._members,
            np.ascontiguousarray(origins, np.float32),
            np.ascontiguousarray(directions, np.float32),
            reach_mm,
            distances,
        )
        return distances


@kernel(reads(float32, 2), reads(int32, 2))
def _triangle_size(points: Floats, triangles: Ints) -> float:
    """The cubic mean of the triangles' widths. A wide triangle touches many cells, so it has to count for more."""
    total = 0.0
    for t in range(len(triangles)):
        width = 0.0
        for axis in range(3):
            a, b, c = points[triangles[t, 0], axis], points[triangles[t, 1], axis], points[triangles[t, 2], axis]
            width = max(width, max(a, b, c) - min(a, b, c))
        total += width**3
    return (total / len(triangles)) ** (1 / 3)


@helper
def _cell_span(points: Floats, corners: Ints, axis: int, start_mm: float, cell_mm: float) -> tuple[int, int]:
    """The first cell that a triangle touches along one axis, and the cell after its last."""
    a, b, c = points[corners[0], axis], points[corners[1], axis], points[corners[2], axis]
    return int((min(a, b, c) - start_mm) / cell_mm), int((max(a, b, c) - start_mm) / cell_mm) + 1


@kernel(reads(float32, 2), reads(int32, 2), reads(float64), float64, reads(int64))
def _sort_into_cells(points: Floats, triangles: Ints, corner: Floats, cell_mm: float, shape: Ints) -> tuple[Ints, Ints]:
    """A counting sort. Cell i holds the triangles `members[starts[i] : starts[i + 1]]`."""
    starts = np.zeros(shape[0] * shape[1] * shape[2] + 1, np.int32)
    members = np.empty(0, np.int32)
    for is_counting in (True, False):
        for t in range(len(triangles)):
            x0, x1 = _cell_span(points, triangles[t], 0, corner[0], cell_mm)
            y0, y1 = _cell_span(points, triangles[t], 1, corner[1], cell_mm)
            z0, z1 = _cell_span(points, triangles[t], 2, corner[2], cell_mm)
            for x in range(x0, x1):
                for y in range(y0, y1):
                    for z in range(z0, z1):
                        cell = (x * shape[1] + y) * shape[2] + z
                        if is_counting:
                            starts[cell] += 1
                        else:
                            starts[cell] -= 1
                            members[starts[cell]] = t
        if is_counting:
            for cell in range(1, len(starts)):
                starts[cell] += starts[cell - 1]
            members = np.empty(starts[-1], np.int32)
    return starts, members


@helper
def _crossing(points: Floats, corners: Ints, origin: Floats, direction: Floats) -> float:
    """Möller and Trumbore's test: the signed distance along a line to a triangle, or infinity if it misses."""
    a, b, c = points[corners[0]], points[corners[1]], points[corners[2]]
    ux, uy, uz = b[0] - a[0], b[1] - a[1], b[2] - a[2]
    vx, vy, vz = c[0] - a[0], c[1] - a[1], c[2] - a[2]
    dx, dy, dz = direction[0], direction[1], direction[2]
    sx, sy, sz = origin[0] - a[0], origin[1] - a[1], origin[2] - a[2]
    px, py, pz = dy * vz - dz * vy, dz * vx - dx * vz, dx * vy - dy * vx
    qx, qy, qz = sy * uz - sz * uy, sz * ux - sx * uz, sx * uy - sy * ux
    scale = 1 / (ux * px + uy * py + uz * pz)
    along_u = (sx * px + sy * py + sz * pz) * scale
    along_v = (dx * qx + dy * qy + dz * qz) * scale
    # The margin keeps a ray from slipping between two triangles.
    if along_u >= -1e-4 and along_v >= -1e-4 and along_u + along_v <= 1 + 1e-4:
        return float((vx * qx + vy * qy + vz * qz) * scale)
    return np.inf


@kernel(
    reads(float32, 2),
    reads(int32, 2),
    reads(float64),
    float64,
    reads(int64),
    reads(int32),
    reads(int32),
    reads(float32, 2),
    reads(float32, 2),
    float64,
    writes(float32),
)
def _cast(
    points: Floats,
    triangles: Ints,
    corner: Floats,
    cell_mm: float,
    shape: Ints,
    starts: Ints,
    members: Ints,
    origins: Floats,
    directions: Floats,
    reach_mm: float,
    distances: Floats,
) -> None:
    """Walk each ray from cell to cell, forwards and then backwards, until no nearer crossing can follow."""
    for ray in range(len(origins)):
        origin, direction = origins[ray], directions[ray]
        nearest = np.inf
        for sign in (1.0, -1.0):
            walked_mm = 0.0
            while walked_mm < min(abs(nearest), reach_mm):
                cell = 0
                is_inside = True
                step_mm = np.inf
                for axis in range(3):
                    slope = sign * direction[axis]
                    place = (origin[axis] + walked_mm * slope - corner[axis]) / cell_mm
                    index = np.floor(place)
                    is_inside &= 0 <= index < shape[axis]
                    cell = cell * shape[axis] + (int(index) if is_inside else 0)
                    if abs(slope) > 0:
                        step_mm = min(step_mm, (index + (slope > 0) - place) * cell_mm / slope)
                if is_inside:
                    for member in range(starts[cell], starts[cell + 1]):
                        distance = _crossing(points, triangles[members[member]], origin, direction)
                        if abs(distance) < abs(nearest):
                            nearest = distance
                walked_mm += step_mm + 1e-4
        distances[ray] = nearest if abs(nearest) <= reach_mm else np.nan
