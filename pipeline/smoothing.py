"""Cleans a range image before its curvature is taken. Sizes are millimetres, whatever the pixels' pitch."""

from dataclasses import replace

import numpy as np
from numba import float32, float64

from nasion.pipeline.camera import Camera
from nasion.pipeline.range_image import RangeImage
from nasion.pipeline.support.arrays import Floats
from nasion.pipeline.support.compiled import kernel, reads, writes

# Neighbours further apart in depth than this lie on different surfaces.
JUMP_MM = 25.0
# Laser scanners' `roughness_mm` is below this, and most depth cameras' above.
ROUGH_MM = 0.6


def thin(image: RangeImage, pitch_mm: float) -> RangeImage:
    """Keep every n-th row and column, so that nine tenths of the points stay at most `pitch_mm` apart."""
    sample = image.depth_mm[::4, ::4]
    if not sample.any():
        return image
    camera = image.camera
    stride = int(pitch_mm * min(camera.fx, camera.fy) / np.percentile(sample[sample > 0], 90))
    if stride < 2:
        return image
    camera = Camera(camera.fx / stride, camera.fy / stride, camera.cx / stride, camera.cy / stride)
    return RangeImage(np.ascontiguousarray(image.depth_mm[::stride, ::stride]), camera, image.transform)


def remove_spikes(image: RangeImage) -> RangeImage:
    """Drop the points that stand apart from nearly all their neighbours."""
    depth = image.depth_mm.copy()
    _remove_spikes(image.depth_mm, image.camera.fx, depth)
    return replace(image, depth_mm=depth)


def fill_holes(image: RangeImage, widest_mm: float = 35.0) -> RangeImage:
    """Interpolate across holes, along rows and columns; the shorter crossing counts for more."""
    depth = image.depth_mm
    total, weight = np.zeros_like(depth), np.zeros_like(depth)
    _bridge_rows(depth, widest_mm * image.camera.fx, total, weight)
    total, weight = _transposed(total), _transposed(weight)
    _bridge_rows(_transposed(depth), widest_mm * image.camera.fy, total, weight)
    return replace(image, depth_mm=depth + _transposed(total / np.maximum(weight, np.float32(1e-12))))


def smooth(image: RangeImage, sigma_mm: float) -> RangeImage:
    """A Gaussian filter that stops at holes and at the edges of objects."""
    depth = image.depth_mm
    for focal_px in image.camera.fx, image.camera.fy:
        smoothed = np.zeros_like(depth)
        _smooth_rows(depth, sigma_mm * focal_px, smoothed)
        depth = _transposed(smoothed)
    return replace(image, depth_mm=depth)


def roughness_mm(image: RangeImage) -> float:
    """The sensor's noise: how far the typical point lies from the mean of its four neighbours. Edges do not count."""
    depth = image.depth_mm
    middle = depth[1:-1, 1:-1]
    above, below, left, right = depth[:-2, 1:-1], depth[2:, 1:-1], depth[1:-1, :-2], depth[1:-1, 2:]
    inside = (middle > 0) & (above > 0) & (below > 0) & (left > 0) & (right > 0)
    offsets = np.abs((above + below + left + right) / 4 - middle)[inside]
    if not len(offsets):
        return 0.0
    # Not the median: between a depth camera's steps most offsets are exactly 0.
    kept = min(int(np.count_nonzero(middle)) * 4 // 5, len(offsets) * 9 // 10)
    return float(np.partition(offsets, kept)[: kept + 1].mean())


def _transposed(values: Floats) -> Floats:
    return np.ascontiguousarray(values.T)


@kernel(reads(float32, 2), float64, writes(float32, 2))
def _remove_spikes(depth: Floats, focal_px: float, cleaned: Floats) -> None:
    for row in range(1, depth.shape[0] - 1):
        for column in range(1, depth.shape[1] - 1):
            z = depth[row, column]
            reach, near = 2.0 + 2.0 * z / focal_px, 0
            for i in range(row - 1, row + 2):
                for j in range(column - 1, column + 2):
                    near += abs(depth[i, j] - z) <= reach
            if near < 3:
                cleaned[row, column] = 0


@kernel(reads(float32, 2), float64, writes(float32, 2), writes(float32, 2))
def _bridge_rows(depth: Floats, widest_px_mm: float, total: Floats, weight: Floats) -> None:
    """`widest_px_mm` divided by a depth is the widest gap there in pixels."""
    for row in range(depth.shape[0]):
        last = -1
        for column in range(depth.shape[1]):
            z = depth[row, column]
            if z == 0:
                continue
            gap = column - last
            if last >= 0 and gap > 1 and gap * z <= widest_px_mm and abs(z - depth[row, last]) <= 2 * JUMP_MM:
                for j in range(last + 1, column):
                    total[row, j] += (z + (depth[row, last] - z) * (column - j) / gap) / (gap * gap)
                    weight[row, j] += 1.0 / (gap * gap)
            last = column


@kernel(reads(float32, 2), float64, writes(float32, 2), fastmath=True)
def _smooth_rows(depth: Floats, sigma_px_mm: float, smoothed: Floats) -> None:
    """Taps are taken in pairs, one each side, so that a slope keeps its place up to an edge."""
    columns = depth.shape[1]
    for row in range(depth.shape[0]):
        for column in range(columns):
            z = depth[row, column]
            if z == 0:
                continue
            sigma_px = sigma_px_mm / z
            decay = np.exp(-0.5 / (sigma_px * sigma_px))
            total, weights, weight, factor, left, right = 1.0 * z, 1.0, 1.0, decay, z, z
            for tap in range(1, min(int(min(2.5 * sigma_px + 0.5, 64.0)), column, columns - 1 - column) + 1):
                if max(abs(depth[row, column - tap] - left), abs(depth[row, column + tap] - right)) > JUMP_MM:
                    break
                left, right = depth[row, column - tap], depth[row, column + tap]
                weight *= factor
                factor *= decay * decay
                total += weight * (left + right)
                weights += 2 * weight
            smoothed[row, column] = total / weights
