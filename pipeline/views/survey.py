"""What a sample of a scan's points shows: its separate pieces, their spacing, and the side they were seen from."""

from typing import Any

import numpy as np
from numba import float64, int64

from nasion.pipeline.conventions import DIRECTIONS
from nasion.pipeline.scan import Mesh
from nasion.pipeline.support.arrays import Flags, Floats, Ints
from nasion.pipeline.support.compiled import helper, kernel, reads, writes

_SAMPLES = 4096
_SMALLEST_SHARE = 0.004
_CELLS_ACROSS = 16
_MOST_DOUBLED = 0.15


def spread(count: int, wanted: int) -> Ints:
    """Up to `wanted` row numbers, spread evenly but irregularly, so that they never line up with an image's rows."""
    if count <= wanted:
        return np.arange(count)
    steps = np.arange(wanted)
    return ((steps + (steps**2 * 0.6180339887498949) % 1) * (count / wanted)).astype(np.int64)


def is_cloud(mesh: Mesh) -> bool:
    """Whether a scan is points without a surface. A few triangles among many points are only markers."""
    return 6 * len(mesh.triangles) < len(mesh.points)


def sample_of(mesh: Mesh, count: int = _SAMPLES) -> Floats:
    """Some of a scan's points (n, 3), without those at the very origin, where cameras put what they missed."""
    if is_cloud(mesh):
        rows = spread(len(mesh.points), count)
    else:
        rows = mesh.triangles.ravel()[spread(mesh.triangles.size, count)]
    sample = np.asarray(np.take(mesh.points, rows, axis=0), np.float64)
    measured = (sample[:, 0] != 0) | (sample[:, 1] != 0) | (sample[:, 2] != 0)
    if measured.sum() < count // 2 < len(mesh.points) // 2 and is_cloud(mesh):
        rest = mesh.points[mesh.points.any(axis=1)]
        if len(rest):
            return np.asarray(rest[spread(len(rest), count)], np.float64)
    return sample[measured] if measured.any() else sample


def middle(values: Floats, share: float = 0.5) -> Floats:
    """A quantile along the first axis, several times as fast as numpy's on a small array."""
    rank = min(int(share * len(values)), len(values) - 1)
    return np.partition(values, rank, axis=0)[rank]


def bounds_of(points: Floats) -> tuple[Floats, Floats]:
    """The least and the greatest value on each axis."""
    columns = np.ascontiguousarray(points.T)
    return columns.min(axis=1), columns.max(axis=1)


def size_of(points: Floats) -> float:
    """The longest side of the box around some points."""
    low, high = bounds_of(points)
    return float((high - low).max())


def pieces_of(sample: Floats) -> list[Floats]:
    """The parts of a sample that wide gaps keep apart, most points first, without specks. It works in any units."""
    reach = 0.5 * np.sqrt(middle(np.square(sample - middle(sample)).sum(axis=1)))
    columns = sample.T.copy()
    ends = np.empty(len(sample), np.int64)
    stops = ends[: _link(columns, reach, ends)]
    ordered = np.ascontiguousarray(columns.T)
    sizes = np.diff(stops, prepend=0)
    largest = np.argsort(-sizes, kind="stable")
    if sizes[largest[0]] < 16:
        return [sample]
    return [ordered[stops[i] - sizes[i] : stops[i]] for i in largest if sizes[i] >= _SMALLEST_SHARE * len(sample)]


def spacing_mm(mesh: Mesh, low: Floats, high: Floats) -> float:
    """The usual distance between neighbouring points inside a box."""
    if not is_cloud(mesh):
        corners = _some_triangles(mesh, 512)
        inside = corners[_within(corners[:, 0], low, high)]
        return float(np.sqrt(middle(_doubled_areas(inside if len(inside) else corners))))
    rows = spread(len(mesh.points), 20_000)
    some = np.asarray(mesh.points[rows], np.float64)
    inside = some[_within(some, low, high) & some.any(axis=1)]
    if len(inside) < 32:
        return np.inf
    nearest = np.full((min(len(inside), 48), 17), np.inf)
    _nearest(inside[spread(len(inside), len(nearest))], inside, nearest)
    return float(np.sqrt(np.pi * middle(nearest[:, -1]) / 16 * len(rows) / len(mesh.points)))


def directions_of(mesh: Mesh, piece: Floats) -> list[str]:
    """The directions in which a scanner may have looked at a piece, likeliest first. A closed surface gets all six."""
    low, high = bounds_of(piece)
    points = _even_sample(mesh, low, high)
    if len(points) < 64 or not (cell := float((high - low).max()) / _CELLS_ACROSS):
        return list(DIRECTIONS)
    covered, doubled = np.array([_layers((points - low) / cell, axis) for axis in range(3)]).T
    found = []
    for axis in np.argsort(-covered):
        if covered[axis] >= 0.8 * covered.max() and doubled[axis] <= _MOST_DOUBLED * covered[axis]:
            signs = "-+" if bulge(points, axis) > 0 else "+-"
            found += [sign + "xyz"[axis] for sign in signs]
    return found if 0 < len(found) < len(DIRECTIONS) else list(DIRECTIONS)


def bulge(points: Floats, axis: int) -> float:
    """How far the middle of a surface stands out from its rim along an axis, as a share of its radius."""
    centred = points - points.mean(axis=0)
    across = np.delete(centred, axis, axis=1)
    squares = np.square(across).sum(axis=1)
    terms = np.column_stack([squares, across, np.ones(len(points))])
    return float(-np.linalg.lstsq(terms, centred[:, axis])[0][0] * np.sqrt(2 * squares.mean()))


def _within(points: Floats, low: Floats, high: Floats) -> Flags:
    inside = (points >= low) & (points <= high)
    return inside[:, 0] & inside[:, 1] & inside[:, 2]


def _some_triangles(mesh: Mesh, count: int) -> Floats:
    """The corners (count, 3, 3) of triangles from all over a mesh. `take` is several times as fast as indexing."""
    return np.take(mesh.points, np.take(mesh.triangles, spread(len(mesh.triangles), count), axis=0), axis=0)


def _doubled_areas(corners: Floats) -> Floats:
    return np.linalg.norm(np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]), axis=1)


def _even_sample(mesh: Mesh, low: Floats, high: Floats) -> Floats:
    """Points spread over the surface inside a box. They go by area, since the back of a head has few triangles."""
    if is_cloud(mesh):
        points = sample_of(mesh, 2 * _SAMPLES)
        return points[_within(points, low, high)]
    corners = _some_triangles(mesh, _SAMPLES)
    corners = np.compress(_within(corners[:, 0], low, high), corners, axis=0)
    if not len(corners):
        return corners[:, 0]
    areas = np.cumsum(_doubled_areas(corners))
    steps = np.arange(_SAMPLES)
    chosen = np.take(corners, np.searchsorted(areas, steps / _SAMPLES * areas[-1]), axis=0)
    far = np.sqrt(steps * 0.7548776662 % 1)[:, None]
    side = (steps * 0.5698402910 % 1)[:, None]
    points = chosen[:, 0] * (1 - far) + (chosen[:, 1] * side + chosen[:, 2] * (1 - side)) * far
    return points[_within(points, low, high)]


def _layers(cells: Floats, axis: int) -> tuple[int, int]:
    """Looking along an axis: how many cells hold points, and how many of those hold two layers."""
    stride = 4 * _CELLS_ACROSS
    column = np.floor(cells[:, axis - 1]) * stride + np.floor(cells[:, axis - 2])
    gaps = np.diff(np.sort(column * stride + cells[:, axis]))
    return 1 + int((gaps > stride / 2).sum()), int(((gaps > 2.5) & (gaps <= stride / 2)).sum())


@helper
def _is_within(points: Floats, i: int, j: Any, reach: float) -> bool:
    x, y, z = points[0, j] - points[0, i], points[1, j] - points[1, i], points[2, j] - points[2, i]
    return x * x + y * y + z * z <= reach * reach


@kernel(writes(float64, 2), float64, writes(int64))
def _link(points: Floats, reach: float, ends: Ints) -> int:
    """Reorders points (3, n) so that those linked by steps within `reach` stand together; notes each group's end."""
    groups = found = 0
    count = points.shape[1]
    for i in range(count):
        found = max(found, i + 1)
        # Most points reach no new ones, and this loop, which only counts, compiles to vector instructions.
        reached = 0
        for j in range(found, count):
            reached += _is_within(points, i, np.uint64(j), reach)
        for j in range(found, count if reached else 0):
            if _is_within(points, i, j, reach):
                for axis in range(3):
                    points[axis, found], points[axis, j] = points[axis, j], points[axis, found]
                found += 1
        if found == i + 1:
            ends[groups] = found
            groups += 1
    return groups


@kernel(reads(float64, 2), reads(float64, 2), writes(float64, 2))
def _nearest(probes: Floats, points: Floats, squares: Floats) -> None:
    """Each probe's smallest squared distances to the points, in order."""
    last = squares.shape[1] - 1
    for i in range(len(probes)):
        x, y, z = probes[i, 0], probes[i, 1], probes[i, 2]
        for j in range(len(points)):
            square = (points[j, 0] - x) ** 2 + (points[j, 1] - y) ** 2 + (points[j, 2] - z) ** 2
            if square < squares[i, last]:
                place = last
                while place > 0 and squares[i, place - 1] > square:
                    squares[i, place] = squares[i, place - 1]
                    place -= 1
                squares[i, place] = square
