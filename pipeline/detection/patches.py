"""Life-size square views of a range image, each looking straight at one point."""

from dataclasses import dataclass

import numpy as np
from numba import float32, float64

from nasion.pipeline.arrays import Floats, cross
from nasion.pipeline.compiled import kernel, reads, writes
from nasion.pipeline.range_image import RangeImage

# Anything this far behind the centre is background, and looks the same as nothing.
DEEPEST_MM = 170.0


def view_axes(points: Floats, up: Floats) -> Floats:
    """Rotations (n, 3, 3) whose columns run right, down and along the ray to each point, with `up` (n, 3) upward."""
    axes = np.empty((len(points), 3, 3))
    ray = axes[:, :, 2] = points / np.sqrt((points * points).sum(axis=1, keepdims=True))
    down = (up * ray).sum(axis=1, keepdims=True) * ray - up
    down = axes[:, :, 1] = down / np.sqrt((down * down).sum(axis=1, keepdims=True) + 1e-12)
    axes[:, :, 0] = cross(down, ray)
    return axes


@dataclass(frozen=True)
class Window:
    side: int
    cell_mm: float

    def patches(self, image: RangeImage, points: Floats, axes: Floats) -> Floats:
        """(n, side, side, 2): each cell's height over the point, and its height over its neighbours."""
        patches = np.empty((len(points), self.side, self.side, 2), np.float32)
        points, axes = np.ascontiguousarray(points, np.float64), np.ascontiguousarray(axes, np.float64)
        _sample(image.depth_mm, image.camera.as_array(), points, axes, self.cell_mm, patches)
        return patches


@kernel(
    reads(float32, 2), reads(float64), reads(float64, 2), reads(float64, 3), float64, writes(float32, 4), fastmath=True
)
def _sample(depth: Floats, camera: Floats, points: Floats, axes: Floats, cell_mm: float, patches: Floats) -> None:
    side = patches.shape[1]
    total, count = np.empty((side + 2, side + 2), np.float32), np.empty((side + 2, side + 2), np.float32)
    for i in range(len(points)):
        p, a = points[i], axes[i]
        distance = p[0] * a[0, 2] + p[1] * a[1, 2] + p[2] * a[2, 2]
        total.fill(0)
        count.fill(0)
        # Four samples a cell, which evens out the sensor's noise and closes pinholes.
        for row in range(2 * side):
            v = (row - side + 0.5) * cell_mm / 2
            x0, y0, z0 = p[0] + v * a[0, 1], p[1] + v * a[1, 1], p[2] + v * a[2, 1]
            for column in range(2 * side):
                u = (column - side + 0.5) * cell_mm / 2
                nearness = 1 / (z0 + u * a[2, 0])
                x = (x0 + u * a[0, 0]) * nearness * camera[0] + camera[2] + 0.5
                y = (y0 + u * a[1, 0]) * nearness * camera[1] + camera[3] + 0.5
                if 0 <= x < depth.shape[1] and 0 <= y < depth.shape[0]:
                    z = depth[np.uint32(y), np.uint32(x)]
                    height = distance * (1 - z * nearness)
                    if z > 0 and height > -DEEPEST_MM:
                        total[(row >> 1) + 1, (column >> 1) + 1] += height
                        count[(row >> 1) + 1, (column >> 1) + 1] += 1
        for row in range(1, side + 1):
            for column in range(1, side + 1):
                total[row, column] /= max(count[row, column], 1)
                count[row, column] = min(count[row, column], 1)
        for row in range(side):
            for column in range(side):
                height, seen = total[row + 1, column + 1], count[row + 1, column + 1]
                around = weight = np.float32(0)
                for down in range(3):
                    for across in range(3):
                        around += total[row + down, column + across]
                        weight += count[row + down, column + across]
                relief = height - around / (weight if weight else np.float32(1))
                patches[i, row, column, 0] = 0.8 + 2.5 * height / (abs(height) + 60) if seen else -1.3
                patches[i, row, column, 1] = 3 * relief / (abs(relief) + 4) if seen else 0
