"""Life-size square views of a range image, each looking straight at one point."""

from dataclasses import dataclass

import numpy as np
from numba import float32, float64

from nasion.pipeline.range_image import RangeImage
from nasion.pipeline.support.arrays import Floats
from nasion.pipeline.support.compiled import helper, kernel, reads, writes

# Anything this far behind the centre is background, and looks the same as nothing.
DEEPEST_MM = 170.0


def axes_along(z: Floats, y: Floats) -> Floats:
    """Rotations (n, 3, 3) whose third columns run along `z` (n, 3), and whose second are as near as can be to `y`."""
    axes = np.empty((len(z), 3, 3))
    _fill_axes(np.ascontiguousarray(z, np.float64), np.ascontiguousarray(y, np.float64).reshape(len(z), 3), axes)
    return axes


def view_axes(points: Floats, up: Floats) -> Floats:
    """Rotations (n, 3, 3) whose columns run right, down and along the ray to each point, with `up` (n, 3) upward."""
    return axes_along(points, -up)


@dataclass(frozen=True)
class Window:
    """The size of a patch: `side` cells across, each `cell_mm` wide."""

    side: int
    cell_mm: float

    def patches(self, image: RangeImage, points: Floats, axes: Floats) -> Floats:
        """A patch around each point, (n, side + 2, side + 2, 2) with a border of zeros.

        The channels are each cell's height over the point, and its height over its neighbours.
        """
        patches = np.empty((len(points), self.side + 2, self.side + 2, 2), np.float32)
        camera, points, axes = (np.ascontiguousarray(a, np.float32) for a in (image.camera.as_array(), points, axes))
        _sample(image.depth_mm, camera, points, axes, self.cell_mm, patches)
        return patches


@kernel(reads(float64, 2), reads(float64, 2), writes(float64, 3))
def _fill_axes(z: Floats, y: Floats, axes: Floats) -> None:
    for i in range(len(z)):
        length = np.sqrt(z[i, 0] * z[i, 0] + z[i, 1] * z[i, 1] + z[i, 2] * z[i, 2])
        along = (y[i, 0] * z[i, 0] + y[i, 1] * z[i, 1] + y[i, 2] * z[i, 2]) / length
        squares = 1e-12
        for k in range(3):
            axes[i, k, 2] = z[i, k] / length
            axes[i, k, 1] = y[i, k] - along * axes[i, k, 2]
            squares += axes[i, k, 1] * axes[i, k, 1]
        for k in range(3):
            axes[i, k, 1] /= np.sqrt(squares)
        for k in range(3):
            a, b = (k + 1) % 3, (k + 2) % 3
            axes[i, k, 0] = axes[i, a, 1] * axes[i, b, 2] - axes[i, b, 1] * axes[i, a, 2]


@helper
def _add_neighbours(values: Floats, width: int, sums: Floats) -> None:
    """The 3 × 3 sums of a flat image, away from its first and last rows."""
    for cell in range(len(values) - 2 * width - 2):
        total = np.float32(0)
        for down in range(3):
            for across in range(3):
                total += values[np.uint64(cell + down * width + across)]
        sums[np.uint64(cell + width + 1)] = total


@kernel(
    reads(float32, 2), reads(float32), reads(float32, 2), reads(float32, 3), float32, writes(float32, 4), fastmath=True
)
def _sample(depth: Floats, camera: Floats, points: Floats, axes: Floats, cell_mm: float, patches: Floats) -> None:
    """Every loop is flat and in single precision, so that all but the look-up itself is vectorised."""
    framed = patches.shape[1]
    cells = framed * framed
    pixels = depth.reshape(-1)
    one = np.float32(1)
    rows, columns = np.float32(depth.shape[0]), np.float32(depth.shape[1])
    fx, fy, cx, cy = camera[0], camera[1], camera[2] + one / 2, camera[3] + one / 2
    work = np.zeros((7, cells), np.float32)
    places = np.empty(cells, np.int32)
    across, down, inner, nearness, found, total, count = work[0], work[1], work[2], work[3], work[4], work[5], work[6]
    for row in range(1, framed - 1):
        for column in range(1, framed - 1):
            cell = row * framed + column
            across[cell], down[cell] = (column - framed / 2) * cell_mm, (row - framed / 2) * cell_mm
            inner[cell] = 1
    for i in range(len(points)):
        ux, uy, uz = axes[i, 0, 0], axes[i, 1, 0], axes[i, 2, 0]
        vx, vy, vz = axes[i, 0, 1], axes[i, 1, 1], axes[i, 2, 1]
        distance = points[i, 0] * axes[i, 0, 2] + points[i, 1] * axes[i, 1, 2] + points[i, 2] * axes[i, 2, 2]
        total.fill(0)
        count.fill(0)
        # Four samples a cell, which evens out the sensor's noise and closes pinholes.
        for corner in range(4):
            u, v = np.float32(0.25 + corner % 2 / 2) * cell_mm, np.float32(0.25 + corner // 2 / 2) * cell_mm
            x0, y0, z0 = points[i, 0] + u * ux + v * vx, points[i, 1] + u * uy + v * vy, points[i, 2] + u * uz + v * vz
            for cell in range(cells):
                u, v = across[cell], down[cell]
                near = one / (z0 + u * uz + v * vz)
                x, y = (x0 + u * ux + v * vx) * near * fx + cx, (y0 + u * uy + v * vy) * near * fy + cy
                inside = (x >= 0) & (x < columns) & (y >= 0) & (y < rows)
                places[cell] = np.int32(y) * np.int32(columns) + np.int32(x) if inside else 0
                nearness[cell] = near * inner[cell] if inside else np.float32(0)
            for cell in range(cells):
                found[cell] = pixels[min(np.uint32(places[cell]), np.uint32(len(pixels) - 1))]
            for cell in range(cells):
                ratio = found[cell] * nearness[cell]
                height = distance * (one - ratio)
                seen = (ratio > 0) & (height > np.float32(-DEEPEST_MM))
                total[cell] += height if seen else np.float32(0)
                count[cell] += one if seen else np.float32(0)
        for cell in range(cells):
            total[cell], count[cell] = total[cell] / max(count[cell], one), min(count[cell], one)
        around, weight = found, nearness
        _add_neighbours(total, framed, around)
        _add_neighbours(count, framed, weight)
        patch = patches[i].reshape(-1)
        for cell in range(cells):
            height = total[cell]
            relief = height - around[cell] / max(weight[cell], one)
            level = np.float32(0.8) + np.float32(2.5) * height / (abs(height) + np.float32(60))
            patch[2 * cell] = inner[cell] * (level if count[cell] else np.float32(-1.3))
            patch[2 * cell + 1] = count[cell] * np.float32(3) * relief / (abs(relief) + np.float32(4))
