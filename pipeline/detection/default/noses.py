"""Places that could be a nose tip, and a coarse description of each. Both are the same at any roll."""

import numpy as np
from numba import float32, float64

from nasion.pipeline.range_image import RangeImage
from nasion.pipeline.support.arrays import Floats
from nasion.pipeline.support.compiled import helper, kernel, reads, writes

# With coarser pixels a nose is under five across, and anything looks like one.
COARSEST_PIXEL_MM = 6.5
_FINE_PIXEL_MM = 1.7
NEAREST_MM = 120.0
NOSE_RING_MM = 22.0
HEAD_RING_MM = 105.0
APART_MM = 8.0
SPOKES = 16
RADII_MM = np.array([6, 12, 19, 27, 36, 47, 60, 76, 95, 118], np.float32)
_ACROSS = np.cos(np.arange(SPOKES) * 2 * np.pi / SPOKES).astype(np.float32)
_DOWN = np.sin(np.arange(SPOKES) * 2 * np.pi / SPOKES).astype(np.float32)
_SPOKE_COS, _SPOKE_SIN = np.tile(_ACROSS, len(RADII_MM)), np.tile(_DOWN, len(RADII_MM))
_SPOKE_X, _SPOKE_Y = _SPOKE_COS * RADII_MM.repeat(SPOKES), _SPOKE_SIN * RADII_MM.repeat(SPOKES)
_SPOKE_SCALE = 15 + np.float32(0.4) * RADII_MM.repeat(SPOKES)
_NOTHING = np.float32(1e6)


def protrusions(image: RangeImage) -> Floats:
    """Points (n, 3) in camera axes that stand out from a ring around them, more than their neighbours do."""
    camera, (rows, columns) = image.camera.as_array(), image.depth_mm.shape
    half = np.full(((rows + 1) // 2 + 2, (columns + 1) // 2 + 2), _NOTHING, np.float32)
    bulges, points = np.zeros_like(half), np.empty((half.size, 3), np.float32)
    _ring_test(image.depth_mm, min(camera[0], camera[1]) / 2, half, bulges)
    return points[: _peaks(half, bulges, camera, points)]


def surroundings(image: RangeImage, points: Floats) -> tuple[Floats, Floats]:
    """Heights on spokes around each point (n, radii × spokes), starting at the angle (n,) where most surface lies."""
    heights = np.empty((len(points), len(RADII_MM), SPOKES), np.float32)
    angles = np.empty(len(points), np.float32)
    _sample_spokes(image.depth_mm, image.camera.as_array(), points, heights, angles)
    return heights.reshape(len(points), len(RADII_MM) * SPOKES), angles


@helper
def _at(half: Floats, row: int, column: int) -> np.float32:
    """The frame around `half` is empty, and stands for everything outside."""
    return half[np.uint32(min(max(row, 0), half.shape[0] - 1)), np.uint32(min(max(column, 0), half.shape[1] - 1))]


@helper
def _bulge(half: Floats, row: int, column: int, down: int, across: int, z: np.float32) -> np.float32:
    """How far two opposite pixels lie behind `z`, together. A slope cancels out."""
    most = np.float32(40)
    return min(_at(half, row + down, column + across) - z, most) + min(_at(half, row - down, column - across) - z, most)


@kernel(reads(float32, 2), float32, writes(float32, 2), writes(float32, 2), fastmath=True)
def _ring_test(depth: Floats, focal_px: np.float32, half: Floats, bulges: Floats) -> None:
    """Fills `half` with every other pixel, and `bulges` with how much each stands out."""
    for row in range(half.shape[0] - 2):
        for column in range(half.shape[1] - 2):
            z = depth[2 * row, 2 * column]
            half[row + 1, column + 1] = z if z > 0 else _NOTHING
    for row in range(1, half.shape[0] - 1):
        for column in range(1, half.shape[1] - 1):
            z = half[row, column]
            # Where a nose is dozens of pixels across, one in sixteen is enough.
            if z < _FINE_PIXEL_MM * focal_px and (row | column) & 3:
                continue
            if NEAREST_MM < z < 2 * COARSEST_PIXEL_MM * focal_px:
                radius = np.float32(NOSE_RING_MM) * focal_px / z
                straight, slanted = int(radius + np.float32(0.5)), int(radius * np.float32(0.707) + np.float32(0.5))
                a, b = _bulge(half, row, column, 0, straight, z), _bulge(half, row, column, straight, 0, z)
                c, d = _bulge(half, row, column, slanted, slanted, z), _bulge(half, row, column, slanted, -slanted, z)
                least, total = min(a, b, c, d), a + b + c + d
                bulges[row, column] = total + least + least if (least > 3) & (total > 48) else 0


@helper
def _is_peak(half: Floats, bulges: Floats, row: int, column: int, reach: int) -> bool:
    for y in range(max(row - reach, 0), min(row + reach + 1, half.shape[0])):
        beaten = False
        for x in range(max(column - reach, 0), min(column + reach + 1, half.shape[1])):
            beaten |= (bulges[y, x] > bulges[row, column]) & (abs(half[y, x] - half[row, column]) < 25)
        if beaten:
            return False
    return True


@helper
def _is_on_head(half: Floats, row: int, column: int, per_mm: float) -> bool:
    """A head falls away on some side, unlike a noisy wall; and a speck has nothing beside it."""
    z, falls, attached = half[row, column], 0, 0
    for spoke in range(0, SPOKES, 2):
        across, down = _ACROSS[spoke] * per_mm, _DOWN[spoke] * per_mm
        falls += int(_at(half, row + int(down * HEAD_RING_MM), column + int(across * HEAD_RING_MM)) - z > 45)
        attached += int(abs(_at(half, row + int(down * 45), column + int(across * 45)) - z) < 70)
    return falls >= 2 and attached >= 2


@kernel(reads(float32, 2), writes(float32, 2), reads(float64), writes(float32, 2), fastmath=True)
def _peaks(half: Floats, bulges: Floats, camera: Floats, points: Floats) -> int:
    count, columns = 0, np.empty(half.shape[1], np.int64)
    for row in range(1, half.shape[0] - 1):
        # Listed without a branch, since which pixels bulge is unpredictable.
        listed = 0
        for column in range(1, half.shape[1] - 1):
            columns[listed] = column
            listed += int(bulges[row, column] > 0)
        for column in columns[:listed]:
            z = half[row, column]
            per_mm = camera[0] / (2 * z)
            if _is_peak(half, bulges, row, column, max(int(APART_MM * per_mm + 0.5), 1)):
                # It wins its ties from now on.
                bulges[row, column] += 0.01
                if _is_on_head(half, row, column, per_mm):
                    points[count, 0] = (2 * column - 2 - camera[2]) * z / camera[0]
                    points[count, 1] = (2 * row - 2 - camera[3]) * z / camera[1]
                    points[count, 2] = z
                    count += 1
    return count


@kernel(reads(float32, 2), reads(float64), reads(float32, 2), writes(float32, 3), writes(float32), fastmath=True)
def _sample_spokes(depth: Floats, camera: Floats, points: Floats, heights: Floats, angles: Floats) -> None:
    rows, columns, pixels = np.float32(depth.shape[0]), np.float32(depth.shape[1]), depth.reshape(-1)
    plain, places = np.empty(len(_SPOKE_X), np.float32), np.empty(len(_SPOKE_X), np.int32)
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
        first = int(angles[i] * SPOKES / (2 * np.pi) + SPOKES + 0.5)
        for ring in range(len(RADII_MM)):
            for spoke in range(SPOKES):
                heights[i, ring, spoke] = plain[np.uint32(ring * SPOKES + ((first + spoke) & (SPOKES - 1)))]
