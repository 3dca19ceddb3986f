"""Measures the detail and the noise that a scan of a face really has, whatever its pixel pitch.

Resampling and smoothing make pixels finer without adding detail. A sensor's noise gives them away: noise is
independent only between points that were measured separately, so differences between pixels keep growing with their
distance until that distance reaches the sensor's true pitch.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import float32, int64

from nasion.pipeline.range_image import RangeImage
from nasion.pipeline.support.arrays import Floats
from nasion.pipeline.support.compiled import kernel, reads

# A scan with less noise than this is of a laser scanner's grade.
LASER_NOISE_MM = 0.7
# The middle of the face in face axes, and how far around it is sampled, at about this many points across.
_MIDDLE = np.array([0.0, 10.0, -20.0, 1.0])
_RADIUS_MM = 50.0
_SAMPLES_ACROSS = 28
# Fourth differences leave out most of a face's own shape. What is left grows with the square of the distance.
_FACE_DIFFERENCE_PER_MM2 = 0.09
# Independent noise of 1 mm gives fourth differences of this typical size.
_DIFFERENCE_PER_MM = 5.66
# Beyond this distance the face's own shape hides the noise.
_LONGEST_MM = 4.5
_MOST_LAGS = 6
# Points count as independent once their differences reach this share of the largest, less a tolerance.
_INDEPENDENT_SHARE = 0.8
_TOLERANCE_MM = 0.5


class Resolution(NamedTuple):
    """How finely a scan was measured.

    `detail_mm` is the distance between independent measurements, and `noise_mm` their standard deviation.
    """

    detail_mm: float
    noise_mm: float


def resolution(image: RangeImage, to_camera: Floats) -> Resolution:
    """The resolution on a face. `to_camera` is the 4 × 4 from face axes to camera axes."""
    x, y, z, _ = (to_camera @ _MIDDLE).tolist()
    camera = image.camera
    pixel_mm = float(to_camera[2, 3]) / min(camera.fx, camera.fy)
    row = round(y / z * camera.fy + camera.cy)
    column = round(x / z * camera.fx + camera.cx)
    radius = int(_RADIUS_MM / pixel_mm)
    longest = max(min(int(_LONGEST_MM / pixel_mm), max(image.depth_mm.shape)), 2)
    lags = range(1, longest + 1, math.ceil(longest / _MOST_LAGS))
    noises = [
        _typical_difference(image.depth_mm, row, column, radius, lag) - _FACE_DIFFERENCE_PER_MM2 * (lag * pixel_mm) ** 2
        for lag in lags
    ]
    largest = max(*noises, 0)
    independent = _INDEPENDENT_SHARE * largest - _TOLERANCE_MM
    lag = float(np.interp(independent, np.maximum.accumulate(noises), lags)) if noises[0] < independent else 1
    return Resolution(lag * pixel_mm, largest / _DIFFERENCE_PER_MM)


@kernel(reads(float32, 2), int64, int64, int64, int64, fastmath=True)
def _typical_difference(depth: Floats, row: int, column: int, radius: int, lag: int) -> float:
    """The typical size of fourth differences over `lag` pixels, in a square. Roots are averaged, to discount edges."""
    stride = 2 * radius // _SAMPLES_ACROSS | 1
    total = 0.0
    count = 0
    for y in range(max(row - radius, 2 * lag), min(row + radius, depth.shape[0] - 2 * lag), stride):
        for x in range(max(column - radius, 2 * lag), min(column + radius, depth.shape[1] - 2 * lag), stride):
            down = lag * (count & 1)
            across = lag - down
            a, b = depth[y - 2 * down, x - 2 * across], depth[y - down, x - across]
            d, e = depth[y + down, x + across], depth[y + 2 * down, x + 2 * across]
            nearest = min(min(min(a, b), min(d, e)), depth[y, x])
            if nearest > 0 and abs(a - e) < 60:
                total += math.sqrt(abs(a + e - 4 * (b + d) + 6 * depth[y, x]))
                count += 1
    return (total / max(count, 1)) ** 2
