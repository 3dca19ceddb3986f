"""Drawing triangles into a depth image, nearest surface first."""

import numpy as np
from numba import float32, float64, int32, uint8

from nasion.pipeline.camera import Camera
from nasion.pipeline.support.arrays import Floats, Ints
from nasion.pipeline.support.compiled import kernel, reads, writes

NEAREST_MM = 10.0


def draw_triangles(
    depth_mm: Floats, camera: Camera, points: Floats, triangles: Ints, labels: Ints | None = None, label: int = 0
) -> None:
    """Draw a mesh given in camera axes into `depth_mm` (0 is empty), marking the pixels it wins in `labels`."""
    if labels is not None and labels.shape != depth_mm.shape:
        raise ValueError("labels and depths differ in size")
    marks = np.empty((0, 0), np.uint8) if labels is None else labels
    unwanted = np.empty((0, 0), np.int32), np.empty((0, 0, 3), np.float32)
    _draw(*_checked(points, triangles), camera.as_array(), depth_mm, marks, label, *unwanted)


def visible_triangles(
    camera: Camera, shape: tuple[int, int], points: Floats, triangles: Ints
) -> tuple[Floats, Ints, Floats]:
    """What each pixel shows of a mesh given in camera axes.

    Returns the depths, the triangles' numbers (-1 for none), and the weights (rows, columns, 3) of their corners.
    """
    depth_mm = np.zeros(shape, np.float32)
    seen = np.full(shape, -1, np.int32)
    weights = np.zeros((*shape, 3), np.float32)
    _draw(*_checked(points, triangles), camera.as_array(), depth_mm, np.empty((0, 0), np.uint8), 0, seen, weights)
    return depth_mm, seen, weights


def _checked(points: Floats, triangles: Ints) -> tuple[Floats, Ints]:
    triangles = np.ascontiguousarray(triangles, np.int32)
    # Read as unsigned, a negative index is a very large one, so one pass finds both faults.
    if len(triangles) and triangles.view(np.uint32).max() >= len(points):
        raise ValueError("a triangle names a point that does not exist")
    return np.ascontiguousarray(points, np.float32), triangles


@kernel(
    *(reads(float32, 2), reads(int32, 2), reads(float64)),
    *(writes(float32, 2), writes(uint8, 2), uint8, writes(int32, 2), writes(float32, 3)),
)
def _draw(
    points: Floats,
    triangles: Ints,
    camera: Floats,
    depth: Floats,
    labels: Ints,
    label: int,
    seen: Ints,
    weights: Floats,
) -> None:
    rows, columns = depth.shape
    screen = np.empty((len(points), 3), np.float32)
    # A bit for each edge of the image that a point lies beyond, and one for lying too near or behind.
    sides = np.empty(len(points), np.uint8)
    for i in range(len(points)):
        nearness = 1.0 / points[i, 2] if points[i, 2] > NEAREST_MM else 0.0
        screen[i, 0] = points[i, 0] * nearness * camera[0] + camera[2]
        screen[i, 1] = points[i, 1] * nearness * camera[1] + camera[3]
        screen[i, 2] = nearness
        u, v = screen[i, 0], screen[i, 1]
        sides[i] = (u < -1) | (u > columns) << 1 | (v < -1) << 2 | (v > rows) << 3 | (nearness == 0) << 4
    for t in range(len(triangles)):
        a, b, c = np.uint32(triangles[t, 0]), np.uint32(triangles[t, 1]), np.uint32(triangles[t, 2])
        # Most triangles of a large scan lie wholly to one side of a face's picture.
        if sides[a] & sides[b] & sides[c]:
            continue
        ax, ay, bx, by, cx, cy = screen[a, 0], screen[a, 1], screen[b, 0], screen[b, 1], screen[c, 0], screen[c, 1]
        left, right = max(np.ceil(min(ax, bx, cx) - 1e-3), 0.0), min(np.floor(max(ax, bx, cx) + 1e-3), columns - 1.0)
        top, bottom = max(np.ceil(min(ay, by, cy) - 1e-3), 0.0), min(np.floor(max(ay, by, cy) + 1e-3), rows - 1.0)
        if not (0 <= left <= right < columns and 0 <= top <= bottom < rows):
            continue
        area = (bx - ax) * (cy - ay) - (by - ay) * (cx - ax)
        if area == 0 or min(screen[a, 2], screen[b, 2], screen[c, 2]) <= 0:
            continue
        per_area = 1.0 / area
        for row in range(int(top), int(bottom) + 1):
            for column in range(int(left), int(right) + 1):
                at_b = ((column - ax) * (cy - ay) - (row - ay) * (cx - ax)) * per_area
                at_c = ((row - ay) * (bx - ax) - (column - ax) * (by - ay)) * per_area
                at_a = 1.0 - at_b - at_c
                if at_a >= -1e-3 and at_b >= -1e-3 and at_c >= -1e-3:
                    z = 1.0 / (at_a * screen[a, 2] + at_b * screen[b, 2] + at_c * screen[c, 2])
                    if depth[row, column] == 0 or z < depth[row, column]:
                        depth[row, column] = z
                        if labels.size:
                            labels[row, column] = label
                        if seen.size:
                            seen[row, column] = t
                            weights[row, column, 0] = at_a * screen[a, 2] * z
                            weights[row, column, 1] = at_b * screen[b, 2] * z
                            weights[row, column, 2] = at_c * screen[c, 2] * z
