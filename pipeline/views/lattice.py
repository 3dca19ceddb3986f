"""Recovering a depth image from points that still lie on the rays of its pinhole camera's pixels."""

import numpy as np
from numba import float32, float64, int32

from nasion.pipeline.camera import Camera
from nasion.pipeline.range_image import RangeImage
from nasion.pipeline.support.arrays import Flags, Floats, Ints
from nasion.pipeline.support.compiled import kernel, reads, writes
from nasion.pipeline.views.drawing import MOST_PIXELS

_TOLERANCE_PX = 0.15
_FARTHEST_PX = 30_000


def camera_of(sample: Floats) -> Camera | None:
    """The camera on whose rays the points (n, 3), in camera axes and in any order, all lie."""
    if len(sample) < 256 or sample[:, 2].min() <= 1e-6 * np.abs(sample).max():
        return None
    across, down = _steps(sample[:, 0] / sample[:, 2]), _steps(sample[:, 1] / sample[:, 2])
    return Camera(across[0], down[0], across[1], down[1]) if across and down else None


def own_image(points: Floats, camera: Camera, transform: Floats) -> RangeImage | None:
    """The depth image that the points came from. None if some are off the camera's rays, or if they were thinned."""
    if not 2 / 3 < camera.fx / camera.fy < 3 / 2:
        return None
    pixels = np.empty((2, len(points)), np.int32)
    depths = np.empty(len(points), np.float32)
    count, strays = _locate(
        np.ascontiguousarray(points, np.float64),
        np.ascontiguousarray(transform[:3, :3]),
        camera.as_array(),
        pixels,
        depths,
    )
    if not count or strays > 0.002 * count:
        return None
    columns, rows = pixels[:, :count]
    left, top = int(columns.min()), int(rows.min())
    width, height = int(columns.max()) - left + 1, int(rows.max()) - top + 1
    if width * height > 4 * MOST_PIXELS:
        return None
    depth = np.zeros((height, width), np.float32)
    depth.ravel()[(rows - top) * width + (columns - left)] = depths[:count]
    if _is_thinned(depth > 0):
        return None
    return RangeImage(depth, Camera(camera.fx, camera.fy, camera.cx - left, camera.cy - top), transform)


def _steps(slopes: Floats) -> tuple[float, float] | None:
    """The focal length and centre that make every slope a whole number of pixels."""
    slopes = np.sort(slopes)
    gaps = np.diff(slopes)
    # Points of one column share a slope, so a wide gap lies between two columns, most often neighbouring ones.
    wide = np.sort(gaps)[-40:]
    if not wide[0] > 1e-5:
        return None
    between = np.sort(gaps[gaps > 0.3 * wide[0]])
    step = between[len(between) // 3]
    pixels = np.concatenate([[0], np.cumsum(np.rint(gaps / step))])
    centred = slopes - slopes.mean()
    focal = float(centred @ pixels / (centred @ centred))
    centre = float(pixels.mean() - focal * slopes.mean())
    return (focal, centre) if np.abs(slopes * focal + centre - pixels).max() < _TOLERANCE_PX < focal else None


def _is_thinned(measured: Flags) -> bool:
    count = np.count_nonzero(measured)
    joined = np.count_nonzero(measured[:-1, :-1] & measured[1:, :-1] & measured[:-1, 1:])
    pinholes = np.count_nonzero(measured[:, :-2] & measured[:, 2:] & ~measured[:, 1:-1])
    missing_rows = np.count_nonzero(measured[:-2] & measured[2:] & ~measured[1:-1])
    return bool(joined < 0.7 * count or max(pinholes, missing_rows) > 0.03 * count)


@kernel(reads(float64, 2), reads(float64, 2), reads(float64), writes(int32, 2), writes(float32))
def _locate(points: Floats, axes: Floats, camera: Floats, pixels: Ints, depths: Floats) -> tuple[int, int]:
    count = strays = 0
    for i in range(len(points)):
        x, y, z = points[i, 0], points[i, 1], points[i, 2]
        depth = x * axes[0, 2] + y * axes[1, 2] + z * axes[2, 2]
        nearness = 1 / depth
        u = (x * axes[0, 0] + y * axes[1, 0] + z * axes[2, 0]) * nearness * camera[0] + camera[2]
        v = (x * axes[0, 1] + y * axes[1, 1] + z * axes[2, 1]) * nearness * camera[1] + camera[3]
        column, row = np.rint(u), np.rint(v)
        if depth > 0 and abs(u - column) + abs(v - row) < 2 * _TOLERANCE_PX and abs(u) + abs(v) < _FARTHEST_PX:
            pixels[0, count], pixels[1, count], depths[count] = column, row, depth
            count += 1
        elif depth != 0:
            strays += 1
    return count, strays
