"""Triangles between the points of a cloud that a camera sees.

Each cell of a fine raster is given to its nearest point, and three points whose cells meet make a triangle: a Delaunay
triangulation in linear time. The surface passes through the points themselves, so nothing is blurred or moved.
"""

import numpy as np
from numba import float32, float64, int32

from nasion.pipeline.camera import Camera
from nasion.pipeline.support.arrays import Floats, Ints
from nasion.pipeline.support.compiled import helper, kernel, reads, writes

_CELLS_PER_PX = 1.5
_MARGIN_PX = 4
# A longer edge than this many spacings spans a real hole. A random thinning leaves few gaps so wide.
_LONGEST_EDGE = 3.6
_LONGEST_LOCAL_EDGE = 2.6
_LONGEST_EDGE_MM = 25.0
_STEEPEST = 5.0
_SMALLEST_JUMP_MM = 15.0


def surface_of(points: Floats, camera: Camera, shape: tuple[int, ...], spacing_px: float, from_scanner: bool) -> Ints:
    """Triangles (m, 3) for float32 `points` (n, 3) in camera axes. `from_scanner` says that no point hides another."""
    rows, columns = (int((side + 2 * _MARGIN_PX) * _CELLS_PER_PX) for side in shape)
    focal = camera.fx * _CELLS_PER_PX
    spacing = max(spacing_px, 0.7) * _CELLS_PER_PX
    screen = np.empty((len(points), 3), np.float32)
    numbers = np.empty(len(points), np.int32)
    centre = (np.array([camera.cx, camera.cy]) + _MARGIN_PX) * _CELLS_PER_PX
    screen = screen[: _project(points, focal, *centre, columns, rows, screen, numbers)]
    if not from_scanner:
        for cell in 1.5 * spacing, 3 * spacing, 6 * spacing:
            _hide(screen, cell, focal, np.full((int(rows / cell) + 3, int(columns / cell) + 3), np.inf, np.float32))
    owners = np.full((rows + 2, columns + 2), -1, np.int32)
    _assign_cells(screen, owners, np.full(owners.shape, np.inf, np.float32))
    areas = np.bincount(owners.ravel() + 1, minlength=len(screen) + 1)[1:].astype(np.float32)
    triangles = np.empty((2 * owners.size, 3), np.int32)
    return numbers[triangles[: _join(screen, owners, areas, spacing, focal, triangles)]]


@kernel(reads(float32, 2), float64, float64, float64, float64, float64, writes(float32, 2), writes(int32))
def _project(
    points: Floats, focal: float, cx: float, cy: float, columns: float, rows: float, screen: Floats, numbers: Ints
) -> int:
    count = 0
    for i in range(len(points)):
        u, v = points[i, 0] / points[i, 2] * focal + cx, points[i, 1] / points[i, 2] * focal + cy
        if points[i, 2] > 0 and 0 <= u < columns - 1 and 0 <= v < rows - 1:
            screen[count, 0], screen[count, 1], screen[count, 2], numbers[count] = u, v, points[i, 2], i
            count += 1
    return count


@kernel(writes(float32, 2), float64, float64, writes(float32, 2))
def _hide(screen: Floats, cell: float, focal: float, nearest: Floats) -> None:
    """Gives depth 0 to each point that has much nearer ones on all sides."""
    for i in range(len(screen)):
        row, column = int(screen[i, 1] / cell) + 1, int(screen[i, 0] / cell) + 1
        if screen[i, 2] > 0:
            nearest[row, column] = min(nearest[row, column], screen[i, 2])
    for i in range(len(screen)):
        row, column = int(screen[i, 1] / cell) + 1, int(screen[i, 0] / cell) + 1
        front = screen[i, 2] * (1 - 3 * cell / focal)
        corners = max(nearest[row - 1, column - 1], nearest[row - 1, column + 1])
        corners = max(corners, nearest[row + 1, column - 1], nearest[row + 1, column + 1])
        sides = max(
            nearest[row - 1, column], nearest[row + 1, column], nearest[row, column - 1], nearest[row, column + 1]
        )
        if min(corners, sides) < front:
            screen[i, 2] = 0


@kernel(reads(float32, 2), writes(int32, 2), writes(float32, 2))
def _assign_cells(screen: Floats, owners: Ints, squares: Floats) -> None:
    """Gives every cell but the rim to its nearest point, in one sweep down and one up."""
    rows, columns = owners.shape
    for i in range(len(screen)):
        row, column = int(screen[i, 1]) + 1, int(screen[i, 0]) + 1
        # A negative distance marks a cell that holds a point. Of several, the most central is kept, since keeping the
        # one nearest to the camera would bias the depth.
        square = (screen[i, 0] - column + 0.5) ** 2 + (screen[i, 1] - row + 0.5) ** 2 - 1
        if screen[i, 2] > 0 and square < squares[row, column]:
            owners[row, column], squares[row, column] = i, square
    for step in 1, -1:
        for row in range(1, rows - 1) if step > 0 else range(rows - 2, 0, -1):
            for column in range(1, columns - 1) if step > 0 else range(columns - 2, 0, -1):
                best, least = owners[row, column], squares[row, column]
                if least < 0:
                    continue
                before = row - step
                for other in owners[row, column - step], owners[before, column], owners[before, column + step]:
                    if other >= 0 and other != best:
                        square = (screen[other, 0] - column + 0.5) ** 2 + (screen[other, 1] - row + 0.5) ** 2
                        if square < least:
                            best, least = other, square
                owners[row, column], squares[row, column] = best, least


@helper
def _square(screen: Floats, a: int, b: int) -> float:
    return (screen[a, 0] - screen[b, 0]) ** 2 + (screen[a, 1] - screen[b, 1]) ** 2


@helper
def _is_surface(screen: Floats, areas: Floats, spacing: float, focal: float, a: int, b: int, c: int) -> bool:
    """Whether a triangle spans neither a hole nor a jump. Where points are sparser than usual, so may triangles be."""
    longest = np.sqrt(max(_square(screen, a, b), _square(screen, b, c), _square(screen, c, a)))
    near, far = min(screen[a, 2], screen[b, 2], screen[c, 2]), max(screen[a, 2], screen[b, 2], screen[c, 2])
    longest_mm = longest * near / focal
    local = longest_mm < _LONGEST_EDGE_MM and longest**2 < _LONGEST_LOCAL_EDGE**2 * min(areas[a], areas[b], areas[c])
    return (longest < _LONGEST_EDGE * spacing or local) and far - near < max(_SMALLEST_JUMP_MM, _STEEPEST * longest_mm)


@kernel(reads(float32, 2), reads(int32, 2), reads(float32), float64, float64, writes(int32, 2))
def _join(screen: Floats, owners: Ints, areas: Floats, spacing: float, focal: float, triangles: Ints) -> int:
    count = 0
    for row in range(1, owners.shape[0] - 2):
        for column in range(1, owners.shape[1] - 2):
            a, c = owners[row, column], owners[row + 1, column + 1]
            if a == c:
                continue
            for b in owners[row + 1, column], owners[row, column + 1]:
                if a != b != c and min(a, b, c) >= 0 and _is_surface(screen, areas, spacing, focal, a, b, c):
                    triangles[count, 0], triangles[count, 1], triangles[count, 2] = a, b, c
                    count += 1
    return count
