"""Finds the places that could be a nose tip, and describes each coarsely. Both work alike at any roll."""

import numpy as np
from numba import float32, float64, int64

from nasion.pipeline.range_image import RangeImage
from nasion.pipeline.support.arrays import Floats
from nasion.pipeline.support.compiled import helper, kernel, reads, writes

# With coarser pixels a nose is under five across, and anything looks like one.
COARSEST_PIXEL_MM = 6.5
NEAREST_MM = 120.0
# A nose tip stands out from a ring of the first radius, and its head ends within the second.
NOSE_RING_MM = 22.0
HEAD_RING_MM = 105.0
# A nose tip bulges by this much across each of four diameters of its ring, and by this much across all together.
_LEAST_BULGE_MM = 3
_TOTAL_BULGE_MM = 88
# A protrusion must stand out more than any other point this near to it.
APART_MM = 8.0
# Protrusions are looked for on a grid of every few pixels. Where its cells are finer than this, only on every fourth.
_FINE_CELL_MM = 1.7
# A large image gets a coarser grid, as long as the cells stay this fine on its farthest surface.
_COARSEST_WIDENED_CELL_MM = 5.0
# The surroundings of a point are sampled on these spokes and rings.
SPOKES = 16
RADII_MM = np.array([6, 12, 19, 27, 36, 47, 60, 76, 95, 118], np.float32)
_ACROSS = np.cos(np.arange(SPOKES) * 2 * np.pi / SPOKES).astype(np.float32)
_DOWN = np.sin(np.arange(SPOKES) * 2 * np.pi / SPOKES).astype(np.float32)
_SPOKE_COS = np.tile(_ACROSS, len(RADII_MM))
_SPOKE_SIN = np.tile(_DOWN, len(RADII_MM))
_SPOKE_X = _SPOKE_COS * RADII_MM.repeat(SPOKES)
_SPOKE_Y = _SPOKE_SIN * RADII_MM.repeat(SPOKES)
_SPOKE_SCALE = 15 + np.float32(0.4) * RADII_MM.repeat(SPOKES)
# The depth that stands for an unmeasured pixel.
_NOTHING = np.float32(1e6)


def protrusions(image: RangeImage) -> Floats:
    """Points (n, 3) in camera axes that stand out from a ring around them, more than their neighbours do."""
    camera = image.camera
    focal_px = min(camera.fx, camera.fy)
    stride = _grid_stride(image.depth_mm, focal_px)
    rows, columns = image.depth_mm[::stride, ::stride].shape
    grid = np.full((rows + 2, columns + 2), _NOTHING, np.float32)
    bulges = np.zeros(grid.shape, np.float32)
    points = np.empty((grid.size, 3), np.float32)
    _ring_test(image.depth_mm, stride, focal_px / stride, COARSEST_PIXEL_MM * focal_px, grid, bulges)
    return points[: _peaks(grid, bulges, camera.as_array() / stride, points)]


def _grid_stride(depth_mm: Floats, focal_px: float) -> int:
    """How many pixels apart the cells of the search grid are."""
    if depth_mm.size <= 640 * 480:
        return 2
    farthest_mm = max(float(depth_mm[::16, ::16].max()), NEAREST_MM)
    return min(max(int(_COARSEST_WIDENED_CELL_MM * focal_px / farthest_mm), 2), 8)


def surroundings(image: RangeImage, points: Floats) -> tuple[Floats, Floats]:
    """Heights on spokes around each point (n, radii × spokes), starting at the angle (n,) where most surface lies."""
    heights = np.empty((len(points), len(RADII_MM), SPOKES), np.float32)
    angles = np.empty(len(points), np.float32)
    _sample_spokes(image.depth_mm, image.camera.as_array(), points, heights, angles)
    return heights.reshape(len(points), len(RADII_MM) * SPOKES), angles


@helper
def _at(grid: Floats, row: int, column: int) -> np.float32:
    """One cell of the grid. Its border is empty, and stands for everything outside."""
    return grid[np.uint32(min(max(row, 0), grid.shape[0] - 1)), np.uint32(min(max(column, 0), grid.shape[1] - 1))]


@helper
def _behind(one: np.float32, opposite: np.float32, z: np.float32) -> np.float32:
    """How far two opposite depths lie behind `z`, together. A slope cancels out."""
    most = np.float32(40)
    return min(one - z, most) + min(opposite - z, most)


@helper
def _bulge(grid: Floats, row: int, column: int, down: int, across: int, z: np.float32) -> np.float32:
    """How much a cell at depth `z` stands out from two opposite cells."""
    return _behind(_at(grid, row + down, column + across), _at(grid, row - down, column - across), z)


@kernel(reads(float32, 2), int64, float32, float32, writes(float32, 2), writes(float32, 2), fastmath=True)
def _ring_test(
    depth: Floats, stride: int, focal_cells: np.float32, farthest_mm: np.float32, grid: Floats, bulges: Floats
) -> None:
    """Fills `grid` with every `stride`-th pixel, and `bulges` with how much each stands out."""
    for row in range(grid.shape[0] - 2):
        for column in range(grid.shape[1] - 2):
            z = depth[np.uint64(stride * row), np.uint64(stride * column)]
            grid[row + 1, column + 1] = z if z > 0 else _NOTHING
    listed = np.empty(grid.shape[1], np.int32)
    radii = np.empty(grid.shape[1], np.int32)
    passes = np.empty(grid.shape[1], np.int32)
    ends = np.empty((2, grid.shape[1]), np.uint32)
    sides = np.empty((2, grid.shape[1]), np.float32)
    last_column = np.int32(grid.shape[1] - 1)
    fine_mm = np.float32(_FINE_CELL_MM) * focal_cells
    ring = np.float32(NOSE_RING_MM) * focal_cells
    for row in range(1, grid.shape[0] - 1):
        # The ring's radius in cells, or 0 for a cell that is passed over. This loop is vectorised.
        for column in range(grid.shape[1]):
            z = grid[row, column]
            is_tested = (z > NEAREST_MM) & (z < farthest_mm) & ((z >= fine_mm) | ((row | column) & 3 == 0))
            radii[column] = np.int32(ring / z + np.float32(0.5)) if is_tested else np.int32(0)
        # Most cells fail across the row. That test is split into plain loops, so that its arithmetic is vectorised.
        for column in range(grid.shape[1]):
            ends[0, column] = min(max(np.int32(column) - radii[column], 0), last_column)
            ends[1, column] = min(max(np.int32(column) + radii[column], 0), last_column)
        for column in range(grid.shape[1]):
            sides[0, column], sides[1, column] = grid[row, ends[0, column]], grid[row, ends[1, column]]
        for column in range(grid.shape[1]):
            passes[column] = _behind(sides[0, column], sides[1, column], grid[row, column]) > np.float32(
                _LEAST_BULGE_MM
            )
        # The rest are listed, which needs no unpredictable branch.
        count = 0
        for column in range(grid.shape[1]):
            listed[np.uint64(count)] = column
            count += passes[column]
        for i in range(count):
            column = listed[i]
            z = _at(grid, row, column)
            straight = radii[np.uint32(column)]
            slanted = int(ring / z * np.float32(0.707) + np.float32(0.5))
            a, b = _bulge(grid, row, column, 0, straight, z), _bulge(grid, row, column, straight, 0, z)
            c, d = _bulge(grid, row, column, slanted, slanted, z), _bulge(grid, row, column, slanted, -slanted, z)
            least = min(min(a, b), min(c, d))
            total = a + b + c + d
            bulges[row, np.uint32(column)] = (
                total + least + least if (least > _LEAST_BULGE_MM) & (total > _TOTAL_BULGE_MM) else 0
            )


@helper
def _beats(bulge: np.float32, z: np.float32, other_bulge: np.float32, other_z: np.float32) -> np.bool:
    """Whether a cell stands out more than another on the same surface."""
    return (bulge > other_bulge) & (abs(z - other_z) < np.float32(25))


@helper
def _is_peak(grid: Floats, bulges: Floats, row: int, column: int, reach: int) -> bool:
    for y in range(max(row - reach, 0), min(row + reach + 1, grid.shape[0])):
        beaten = np.False_
        for x in range(max(column - reach, 0), min(column + reach + 1, grid.shape[1])):
            beaten |= _beats(bulges[y, x], grid[y, x], bulges[row, column], grid[row, column])
        if beaten:
            return False
    return True


@helper
def _is_on_head(grid: Floats, row: int, column: int, per_mm: float) -> bool:
    """Whether a cell may lie on a head, which ends nearby, unlike a wall, and has surface around, unlike a speck."""
    z = grid[row, column]
    falls = 0
    attached = 0
    for spoke in range(0, SPOKES, 2):
        across, down = _ACROSS[spoke] * per_mm, _DOWN[spoke] * per_mm
        falls += int(_at(grid, row + int(down * HEAD_RING_MM), column + int(across * HEAD_RING_MM)) - z > 45)
        attached += int(abs(_at(grid, row + int(down * 45), column + int(across * 45)) - z) < 70)
    return falls >= 2 and attached >= 2


@kernel(reads(float32, 2), writes(float32, 2), reads(float64), writes(float32, 2), fastmath=True)
def _peaks(grid: Floats, bulges: Floats, camera: Floats, points: Floats) -> int:
    """Fills `points` with the peaks of `bulges` that may lie on a head, and counts them. `camera` is the grid's."""
    count = 0
    columns = np.empty(grid.shape[1], np.int64)
    is_unbeaten = np.empty(grid.shape[1], np.int32)
    for row in range(1, grid.shape[0] - 1):
        # Most cells are beaten by one of the eight beside them, and this loop is vectorised.
        for left in range(grid.shape[1] - 2):
            bulge, z = bulges[row, left + 1], grid[row, left + 1]
            beaten = bulge <= 0
            for down in range(3):
                for across in range(3):
                    beside = np.uint64(row - 1 + down), np.uint64(left + across)
                    beaten |= _beats(bulges[beside], grid[beside], bulge, z)
            is_unbeaten[left + 1] = not beaten
        # Listed without a branch, since which cells are left is unpredictable.
        listed = 0
        for column in range(1, grid.shape[1] - 1):
            columns[np.uint64(listed)] = column
            listed += is_unbeaten[np.uint64(column)]
        for column in columns[:listed]:
            z = grid[row, column]
            per_mm = camera[0] / z
            if _is_peak(grid, bulges, row, column, max(int(APART_MM * per_mm + 0.5), 1)):
                # Raised a little, so that an equal neighbour is not a second peak.
                bulges[row, column] += 0.01
                if _is_on_head(grid, row, column, per_mm):
                    points[count, 0] = (column - 1 - camera[2]) * z / camera[0]
                    points[count, 1] = (row - 1 - camera[3]) * z / camera[1]
                    points[count, 2] = z
                    count += 1
    return count


@kernel(reads(float32, 2), reads(float64), reads(float32, 2), writes(float32, 3), writes(float32), fastmath=True)
def _sample_spokes(depth: Floats, camera: Floats, points: Floats, heights: Floats, angles: Floats) -> None:
    rows, columns = np.float32(depth.shape[0]), np.float32(depth.shape[1])
    pixels = depth.reshape(-1)
    plain = np.empty(len(_SPOKE_X), np.float32)
    places = np.empty(len(_SPOKE_X), np.int32)
    twice = np.empty((len(RADII_MM), 2 * SPOKES), np.float32)
    for i in range(len(points)):
        z = points[i, 2]
        across, down = np.float32(camera[0] / z), np.float32(camera[1] / z)
        x0, y0 = np.float32(points[i, 0] * across + camera[2] + 0.5), np.float32(points[i, 1] * down + camera[3] + 0.5)
        # Three plain loops, so that the arithmetic around the look-ups is vectorised.
        for k in range(len(plain)):
            x, y = x0 + _SPOKE_X[k] * across, y0 + _SPOKE_Y[k] * down
            inside = (x >= 0) & (x < columns) & (y >= 0) & (y < rows)
            places[k] = np.int32(y) * np.int32(columns) + np.int32(x) if inside else -1
        for k in range(len(plain)):
            plain[k] = pixels[min(np.uint32(places[k]), np.uint32(len(pixels) - 1))]
        mass_x = mass_y = np.float32(0)
        for k in range(len(plain)):
            behind = min(plain[k] - z if (plain[k] > 0) & (places[k] >= 0) else _NOTHING, np.float32(150))
            plain[k] = np.float32(0.6) - (behind + behind) / (abs(behind) + _SPOKE_SCALE[k])
            mass_x, mass_y = mass_x + plain[k] * _SPOKE_COS[k], mass_y + plain[k] * _SPOKE_SIN[k]
        angles[i] = np.arctan2(mass_y, mass_x)
        first = int(angles[i] * SPOKES / (2 * np.pi) + SPOKES + 0.5) & (SPOKES - 1)
        # Each ring is written out twice, so that any starting spoke is one plain copy.
        for ring in range(len(RADII_MM)):
            for spoke in range(SPOKES):
                twice[ring, spoke] = twice[ring, spoke + SPOKES] = plain[np.uint64(ring * SPOKES + spoke)]
        for ring in range(len(RADII_MM)):
            for spoke in range(SPOKES):
                heights[i, ring, spoke] = twice[ring, np.uint64(first + spoke)]
